#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "base/numbers.hpp"
#include "base/text.hpp"
#include "rules/table.hpp"

namespace tensorpath::rules {
namespace {

/// The sizes that tie a softmax to the matmuls around it.
struct Scores {
  double heads = 0;
  std::int64_t queries = 0;
  std::int64_t keys = 0;

  auto operator<=>(const Scores&) const = default;
};

std::optional<Scores> scores_in(const Site& site) {
  const Tensor* tensor = site.op == nullptr || site.op->inputs.empty()
                             ? nullptr
                             : &*std::ranges::max_element(site.op->inputs, {}, &Tensor::elements);
  if (tensor == nullptr || tensor->dims.size() < 3) return std::nullopt;
  const Sizes& dims = tensor->dims;
  return Scores{product(Sizes(dims.begin(), dims.end() - 2)), dims[dims.size() - 2], dims.back()};
}

/// The width of a head, if this matmul makes or uses the scores or their gradient.
std::optional<std::int64_t> head_width(const Site& site, const Scores& scores) {
  const Matmul* matmul = site.matmul();
  if (matmul == nullptr || static_cast<double>(matmul->batch) != scores.heads) return std::nullopt;
  std::multiset<std::int64_t> sizes{matmul->m, matmul->n, matmul->k};
  for (const std::int64_t size : {scores.queries, scores.keys}) {
    if (sizes.extract(size).empty()) return std::nullopt;
  }
  constexpr std::int64_t widest_fused_head = 256;
  return *sizes.begin() <= widest_fused_head ? std::optional(*sizes.begin()) : std::nullopt;
}

void blame_attention(const Context& context, const Scores& scores, Draft& draft) {
  std::vector<const Site*> parts;
  const Site* matmul_site = nullptr;
  std::array<double, 2> softmaxes{};  // forward and backward
  double forward_matmuls = 0;
  for (const Site& site : context.sites) {
    const auto calls = static_cast<double>(site.calls);
    if (head_width(site, scores)) {
      matmul_site = &site;
      forward_matmuls += site.pass() == Pass::forward ? calls : 0;
    } else if (site.kind == OpKind::matmul || scores_in(site) != scores) {
      continue;
    }
    if (site.kind == OpKind::softmax) softmaxes[index_of(site.pass())] += calls;
    parts.push_back(&site);
  }
  if (matmul_site == nullptr || forward_matmuls < 2) return;
  for (const Site* part : parts)
    draft.blame(*part, context.cost ? std::optional(Estimate()) : std::nullopt);
  if (!context.cost) return;
  const Attention fused{scores.heads, static_cast<double>(scores.queries),
                        static_cast<double>(scores.keys),
                        static_cast<double>(head_width(*matmul_site, scores).value_or(1))};
  for (const Site& site : context.sites) {
    // The matmuls need each head packed, and the fused kernel does not.
    const bool packs_heads =
        site.kind == OpKind::copy && site.op->inputs.size() == 2 &&
        site.op->inputs[0].type == site.op->inputs[1].type && site.op->inputs[0].dims.size() == 4 &&
        site.op->inputs[0].elements() == fused.heads * fused.keys * fused.width;
    if (packs_heads) draft.also_change(site, Estimate(0.25 * site.time_us, 0.7));
  }
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    // Dropout and masks slow the fused kernel, and a causal mask speeds it up.
    draft.add_cost(context.cost->attention(fused, pass, matmul_site->type).widened(0.35) *
                   softmaxes[index_of(pass)]);
  }
}

Outcome check_unfused_attention(const Context& context) {
  if (!context.has_tensor_cores()) return {};
  std::set<Scores> candidates;
  Draft draft(context);
  for (const Site& site : context.sites) {
    const std::optional<Scores> scores =
        site.kind == OpKind::softmax ? scores_in(site) : std::nullopt;
    if (scores && scores->queries > 1) candidates.insert(*scores);
    if (site.op != nullptr && site.op->in_math_attention && site.op->inputs.empty())
      draft.blame(site, std::nullopt);
  }
  for (const Scores& scores : candidates) blame_attention(context, scores, draft);
  if (draft.empty() || !draft.pays()) return {};
  draft.why = fmt::format(
      "Attention runs as separate matmuls, softmax and masks, for {}. Each writes the whole matrix "
      "of scores to memory; a fused kernel never does.",
      context.describe_share(draft.time_us()));
  if (std::ranges::any_of(context.sites, [](const Site& site) {
        return site.op != nullptr && site.op->in_math_attention;
      })) {
    draft.fix = {
        "scaled_dot_product_attention took its math fallback. Call it under "
        "torch.nn.attention.sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION), and PyTorch says why."};
  } else {
    draft.fix = {
        "F.scaled_dot_product_attention(q, k, v); in Transformers, attn_implementation=\"sdpa\""};
  }
  draft.check = "The fused kernel does not return the attention weights.";
  return {{draft}};
}

}  // namespace

const Rule unfused_attention{
    .id = "unfused-attention",
    .summary = "attention as separate matmuls and softmax",
    .cause =
        "Written out, attention stores a matrix of queries by keys for every head, and reads it "
        "again for the scale, the mask, the softmax and the dropout. A fused kernel keeps it on "
        "the chip.",
    .fires =
        "For a softmax whose sizes match two batched matmuls, with every op on tensors of that "
        "shape. Without shapes, only for the math fallback of scaled_dot_product_attention.",
    .saving = "Their measured time, less the model's time for fused attention.",
    .fix = "Use the framework's fused attention.",
    .check = check_unfused_attention,
};

}  // namespace tensorpath::rules

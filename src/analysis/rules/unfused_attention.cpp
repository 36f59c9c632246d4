#include <fmt/format.h>

#include <algorithm>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/support/rocm.hpp"
#include "analysis/rules/support/written_attention.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

Outcome check_unfused_attention(const Context& context) {
  if (!context.has_tensor_cores() && !has_matrix_cores(context)) return {};
  FindingBuilder draft(context);
  for (const Site& site : context.sites) {
    if (site.op != nullptr && site.op->in_math_attention && site.op->inputs.empty())
      draft.blame(site, std::nullopt);
  }
  for (const WrittenAttention& attention : find_written_attention(context)) {
    attention.fuse(context, attention.type, draft);
    std::ranges::move(attention.fusions(context), std::back_inserter(draft.fusions));
  }
  if (draft.empty() || !draft.pays()) return {};
  draft.why = fmt::format(
      "Attention runs as separate matmuls, softmax and masks, for {}. Each writes the whole matrix "
      "of scores to memory; a fused kernel never does.",
      context.describe_share(draft.time_us()));
  draft.prescribe(remedies::fuse_attention(context));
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
    .example = {.before = "y = (q @ k.mT / math.sqrt(q.size(-1))).softmax(-1) @ v",
                .after = "y = F.scaled_dot_product_attention(q, k, v)"},
    .check = check_unfused_attention,
    .reach = {.amd = true},
    .needs = {.of = Needs::Of::attention, .shapes = true},
};

}  // namespace tensorpath::rules

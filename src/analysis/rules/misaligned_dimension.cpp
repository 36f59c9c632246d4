#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/support/what_if.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

using remedies::advised_multiple;
using Sites = std::vector<const Site*>;

/// The size to pad, 0 if a stride or an unrecorded size is at fault, or nothing if all is aligned.
std::optional<std::int64_t> size_at_fault(const Context& context, const Site& site) {
  const bool shows = narrow_loads(site) > 0 ||
                     (is_16_bit(site.type) && site.on_plain_cores() && site.has(Role::matmul));
  const Matmul* matmul = site.matmul();
  if (matmul == nullptr) return shows ? std::optional(0) : std::nullopt;
  const bool has_strides =
      context.profile.is_predicted() || !site.op->inputs.back().strides.empty();
  if (!has_strides && !shows) return std::nullopt;
  for (const std::int64_t size :
       has_strides ? matmul->contiguous_sizes() : Sizes{matmul->n, matmul->k, matmul->m}) {
    if (size % grid_of(site.type) != 0) return size > 1 ? std::optional(size) : std::nullopt;
  }
  return narrow_loads(site) > 0 ? std::optional(0) : std::nullopt;
}

std::optional<Estimate> time_when_padded(const Context& context, const Site& site) {
  if (!context.cost) return std::nullopt;
  if (site.matmul() == nullptr && site.on_plain_cores())
    return time_in_form(context, site, site.form());
  if (site.matmul() == nullptr)
    return context.cost->typical_padding_ratio(site.type, narrow_loads(site)) * site.time_us;
  Matmul matmul = *site.matmul();
  for (std::int64_t* size : {&matmul.m, &matmul.n, &matmul.k}) *size = padded(*size, site.type);
  matmul.a_stride = matmul.b_stride = 0;
  return (context.cost->matmul(matmul, site.type) * static_cast<double>(site.calls))
      .at_most(site.time_us);
}

std::string what_cublas_did(const Context& context, const Site& site) {
  if (context.profile.is_predicted())
    return site.on_plain_cores() ? "will keep off the Tensor Cores"
                                 : "cannot use its fastest kernels";
  if (const int elements = narrow_loads(site)) {
    return fmt::format("fell back to a Tensor Core kernel with {}-byte loads",
                       elements * bytes_per_element(site.type));
  }
  return site.on_plain_cores() ? "kept them off the Tensor Cores"
                               : "could not use its fastest kernels";
}

/// "4097, 4099, 4101 and 47 more"
std::string name_sizes(const std::vector<std::int64_t>& sizes) {
  constexpr std::size_t most_named = 3;
  std::vector<std::string> names;
  for (std::size_t i = 0; i < std::min(sizes.size(), most_named); ++i)
    names.push_back(std::to_string(sizes[i]));
  if (sizes.size() > most_named) names.push_back(fmt::format("{} more", sizes.size() - most_named));
  return join_list(names);
}

FindingBuilder pad_matmuls(const Context& context, const Sites& sites) {
  FindingBuilder draft(context);
  for (const Site* site : sites) draft.blame(*site, time_when_padded(context, *site));
  return draft;
}

/// A `size` of 0 stands for a stride, or a size that was not recorded.
void describe_matmuls(const Context& context, std::string_view dimension, std::int64_t size,
                      FindingBuilder& draft) {
  const Site& worst = draft.worst();
  draft.why =
      fmt::format("{} {} {}, not a multiple of {}, so cuBLAS {}.{}",
                  count_of(draft.calls(), "matmul"), draft.calls() == 1 ? "has" : "have", dimension,
                  advised_multiple, what_cublas_did(context, worst), draft.describe_rate());
  draft.prescribe(remedies::pad_matmuls(context, size, worst.type));
  if (size == 0 && worst.on_plain_cores() && size_at_fault(context, worst) == 0) {
    draft.why = fmt::format(
        "16-bit matmuls take {} on ordinary cores. cuBLAS does that for sizes that are not "
        "multiples of 8, for very thin shapes and, before version 11, unless tensor math is on.",
        context.describe_share(draft.time_us()));
    draft.fix = {
        "Make the batch and each layer's features multiples of 8, or use CUDA 11 or later.",
        "If you call cuBLAS 10 or older yourself: cublasSetMathMode(handle, "
        "CUBLAS_TENSOR_OP_MATH)"};
  }
  if (narrow_loads(worst) > 0)
    draft.check = fmt::format("Profile again: the kernel's name should no longer end in align{}.",
                              narrow_loads(worst));
}

std::map<std::int64_t, Sites> matmuls_by_odd_size(const Context& context) {
  std::map<std::int64_t, Sites> by_size;
  for (const Site& site : context.sites) {
    const bool supported =
        site.type == DataType::fp16 ||
        (context.has_tf32() && (site.type == DataType::bf16 || site.type == DataType::tf32));
    if (site.kind != OpKind::matmul || !supported) continue;
    if (const std::optional<std::int64_t> size = size_at_fault(context, site))
      by_size[*size].push_back(&site);
  }
  return by_size;
}

void check_matmuls(const Context& context, Outcome& outcome) {
  const std::map<std::int64_t, Sites> by_size = matmuls_by_odd_size(context);
  std::vector<FindingBuilder> drafts;
  drafts.reserve(by_size.size());
  for (const auto& [size, sites] : by_size) drafts.push_back(pad_matmuls(context, sites));
  const std::vector<Grouping> groupings = choose_grouping(drafts);
  Sites rest;
  std::vector<std::int64_t> rest_sizes;
  std::size_t place = 0;
  for (const auto& [size, sites] : by_size) {
    if (groupings[place] == Grouping::alone) {
      describe_matmuls(
          context, size > 0 ? fmt::format("a dimension of {}", size) : "a size, stride or offset",
          size, drafts[place]);
      outcome.findings.push_back(std::move(drafts[place]));
    } else if (groupings[place] == Grouping::together) {
      rest.insert(rest.end(), sites.begin(), sites.end());
      if (size > 0) rest_sizes.push_back(size);
    }
    ++place;
  }
  FindingBuilder together = pad_matmuls(context, rest);
  if (rest_sizes.empty() || !together.pays()) return;
  describe_matmuls(context, fmt::format("an odd dimension ({})", name_sizes(rest_sizes)), 0,
                   together);
  together.fix = {fmt::format(
      "Pad each of these sizes with zeros to a multiple of {0}. If they are sequence lengths, pad "
      "every batch and mask the padding, as a tokenizer does with pad_to_multiple_of={0}.",
      advised_multiple)};
  outcome.findings.push_back(std::move(together));
}

/// The sites that change with one channel count.
struct OnChannels {
  Sites convolutions;
  Sites others;
};

std::map<std::int64_t, OnChannels> sites_by_odd_channels(const Context& context) {
  std::map<std::int64_t, OnChannels> by_count;
  for (const Site& site : context.sites) {
    const Convolution* conv = site.convolution();
    if (conv == nullptr || conv->groups > 1 || site.bypasses_library() ||
        (!is_16_bit(site.type) && site.type != DataType::tf32))
      continue;
    for (const std::int64_t channels : std::set{conv->in_channels, conv->out_channels}) {
      if (can_widen(channels, site.type)) by_count[channels].convolutions.push_back(&site);
    }
  }
  for (const Site& site : context.sites) {
    const Tensor* input = site.largest_input();
    if (site.multiplies() || input == nullptr || input->dims.size() <= 3) continue;
    if (const auto found = by_count.find(input->dims[1]); found != by_count.end())
      found->second.others.push_back(&site);
  }
  return by_count;
}

/// `wider` has the new count for each old one.
FindingBuilder widen_channels(const Context& context, const CostModel& cost,
                              const std::map<std::int64_t, OnChannels>& by_count,
                              const std::map<std::int64_t, std::int64_t>& wider) {
  FindingBuilder draft(context);
  std::set<const Site*> convolutions;
  for (const auto& [from, to] : wider)
    convolutions.insert(by_count.at(from).convolutions.begin(),
                        by_count.at(from).convolutions.end());
  for (const Site* site : convolutions) {
    Convolution wide = *site->convolution();
    for (std::int64_t* channels : {&wide.in_channels, &wide.out_channels}) {
      if (const auto found = wider.find(*channels); found != wider.end()) *channels = found->second;
    }
    const Estimate ratio =
        cost.convolution(wide, site->form()) / cost.convolution(*site->convolution(), site->form());
    draft.blame(*site, ratio * site->time_in(is_library_work), is_library_work);
  }
  // Everything else on those tensors grows with them.
  for (const auto& [from, to] : wider) {
    const double growth = static_cast<double>(to) / static_cast<double>(from);
    for (const Site* site : by_count.at(from).others)
      draft.also_change(*site, Estimate(site->time_us * growth, 0.05));
  }
  return draft;
}

std::string why_channels(const Context& context, std::string_view counts,
                         const FindingBuilder& draft) {
  return fmt::format("Convolutions with {} channels, not a multiple of {}, take {}: {}.{}", counts,
                     advised_multiple, context.describe_share(draft.time_us()),
                     context.profile.is_predicted() && draft.worst().on_plain_cores()
                         ? "cuDNN will keep them off the Tensor Cores"
                         : "cuDNN pads them in extra passes, or uses narrower loads",
                     draft.describe_rate());
}

void check_convolutions(const Context& context, const CostModel& cost, Outcome& outcome) {
  const std::map<std::int64_t, OnChannels> by_count = sites_by_odd_channels(context);
  const auto likely = [](const FindingBuilder& draft) {
    return draft.saving().value_or(Saving{}).likely;
  };
  std::vector<FindingBuilder> drafts;
  std::vector<Remedy::Resize> resizes;
  for (const auto& [channels, sites] : by_count) {
    // cuDNN's best kernels want multiples of 32, which can be worth the extra work.
    FindingBuilder by_8 =
        widen_channels(context, cost, by_count, {{channels, round_up(channels, 8)}});
    FindingBuilder by_32 =
        widen_channels(context, cost, by_count, {{channels, round_up(channels, 32)}});
    const bool wider_pays = likely(by_32) > likely(by_8);
    resizes.push_back({channels, round_up(channels, wider_pays ? 32 : 8)});
    drafts.push_back(std::move(wider_pays ? by_32 : by_8));
  }
  const std::vector<Grouping> groupings = choose_grouping(drafts);
  std::map<std::int64_t, std::int64_t> rest;
  std::vector<std::int64_t> rest_counts;
  for (std::size_t i = 0; i < drafts.size(); ++i) {
    const auto [from, to] = resizes[i];
    if (groupings[i] == Grouping::together) {
      rest[from] = round_up(from, advised_multiple);
      rest_counts.push_back(from);
    }
    if (groupings[i] != Grouping::alone) continue;
    FindingBuilder& draft = drafts[i];
    draft.why = why_channels(context, std::to_string(from), draft);
    draft.fix = {
        fmt::format("Give those {}D convolutions {} channels in place of {}; zero the new weights "
                    "to keep a trained model's results.",
                    draft.worst().convolution()->kernel.size(), to, from)};
    draft.remedy = {.resize = resizes[i]};
    outcome.findings.push_back(std::move(draft));
  }
  FindingBuilder together = widen_channels(context, cost, by_count, rest);
  if (together.empty() || !together.pays()) return;
  together.why = why_channels(context, name_sizes(rest_counts), together);
  together.fix = {fmt::format(
      "Round each of these channel counts up to a multiple of {}; zero the new weights to keep a "
      "trained model's results.",
      advised_multiple)};
  together.remedy = {.aligned = true};
  outcome.findings.push_back(std::move(together));
}

Outcome check_misaligned_dimension(const Context& context) {
  Outcome outcome;
  if (!context.has_tensor_cores()) return outcome;
  check_matmuls(context, outcome);
  if (context.cost) check_convolutions(context, *context.cost, outcome);
  return outcome;
}

}  // namespace

const Rule misaligned_dimension{
    .id = "misaligned-dimension",
    .summary = "a size or stride off the 16-byte grid",
    .cause =
        "The fast kernels load 16 bytes at a time, so sizes that lie along memory must be "
        "multiples of 8 in 16 bits, and of 4 in TF32. Before cuBLAS 11 anything else missed the "
        "Tensor Cores; since then it gets a slow kernel whose name ends in align1 or align2. A "
        "linear layer's features count, but not its batch.",
    .fires =
        "For 16-bit and TF32 matmuls, and for convolutions with more than 4 channels. A few large "
        "sizes get a finding each, and the others one together. Without shapes, for kernels named "
        "for narrow loads, and 16-bit matmuls on ordinary cores.",
    .saving =
        "The model's time for the padded shape. For channels it includes the growth of the layers "
        "in between.",
    .fix =
        "Round the size up, such as a vocabulary of 50257 to 50304, and ignore or mask the extra "
        "outputs.",
    .example = {.before = "head = nn.Linear(768, 50257)\n"
                          "logits = head(x)",
                .after = "head = nn.Linear(768, 50304)\n"
                         "logits = head(x)[..., :50257]"},
    .check = check_misaligned_dimension,
    .reach = {.needs_times = false},
    .needs = {.shapes = true},
};

}  // namespace tensorpath::rules

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/support/thin_products.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

/// What a site should take on fp8 weights with one scale for each tensor, where that can be told.
/// Half the bytes and twice the rate keep about half the time, however many the rows, and the input
/// must first be scaled. `scripts/bench serving --fit` prints the constants, from an H200.
std::optional<Estimate> time_on_fp8_weights(const Context& context, const Site& site) {
  constexpr double fixed_us = 4.47;
  constexpr double kept = 0.514;
  constexpr double bytes_per_input = 7.37;
  constexpr std::int64_t multiple = 16;
  const std::optional<Rates>& rates = context.device.rates;
  const Matmul* shape = site.matmul();
  if (shape == nullptr || !is_16_bit(site.type) || !context.cost || !rates ||
      rates->fp8_tflops <= 0 || shape->n % multiple != 0 || shape->k % multiple != 0)
    return std::nullopt;
  const double scaling_us =
      bytes_per_input * product({shape->m, shape->k}) / (1e3 * rates->memory_gbs);
  return Estimate(
      (kept * site.time_us) + ((fixed_us + scaling_us) * static_cast<double>(site.calls)), 0.05);
}

double weights_of(const Site& site) { return product({site.matmul()->n, site.matmul()->k}); }

/// A layer's time in decoding or in prefill, once it is converted.
using Fp8Times = std::map<const Site*, Estimate>;

Fp8Times times_on_fp8_weights(const Context& context, const std::vector<ThinProduct>& thin) {
  std::vector<ThinProduct> wide = thin;
  std::erase_if(wide, [](const ThinProduct& product) { return product.has_narrow_weights; });
  std::vector<const Site*> sites = find_prefill(context, wide);
  for (const ThinProduct& product : wide) sites.push_back(product.site);
  Fp8Times times;
  for (const Site* site : sites) {
    if (std::optional<Estimate> after = time_on_fp8_weights(context, *site))
      times.emplace(site, *std::move(after));
  }
  return times;
}

/// The layers from some count of weights on, so that one filter names them. 0 if none gains.
double least_weights_for_fp8(const Fp8Times& times) {
  constexpr double doubt = 0.1;  // a smaller gain is within the model's error
  std::map<double, double, std::greater<>> gain_by_weights;
  for (const auto& [site, after] : times)
    gain_by_weights[weights_of(*site)] += site->time_us - ((1 + doubt) * after.us());
  double least = 0;
  double gain_us = 0;
  double best_us = 0;
  for (const auto& [weights, us] : gain_by_weights) {
    gain_us += us;
    if (gain_us > best_us) std::tie(best_us, least) = std::pair(gain_us, weights);
  }
  return least;
}

/// With no layer converted, the saving is unknown.
FindingBuilder blame_thin_products(const Context& context, const std::vector<ThinProduct>& thin,
                                   Fp8Times converted = {}) {
  FindingBuilder draft(context);
  const bool converts = !converted.empty();
  for (const ThinProduct& product : thin) {
    const auto entry = converted.extract(product.site);
    const Estimate after = entry ? entry.mapped() : Estimate(product.site->time_us, 0);
    draft.blame(*product.site, converts ? std::optional(after) : std::nullopt);
  }
  for (const auto& [prefill, after] : converted) draft.also_change(*prefill, after);
  return draft;
}

/// Weight-only kernels were not measured, so they get only the bound that their bytes set.
std::string how_to_shrink_weights(const Context& context, const std::vector<ThinProduct>& thin) {
  constexpr double bytes_saved = 0.75;
  constexpr double least_kernel_us = 1.5;
  double wide_us = 0;
  for (const ThinProduct& product : thin) {
    const double floor_us = least_kernel_us * static_cast<double>(product.site->calls);
    wide_us += product.has_narrow_weights ? 0 : std::max(product.site->time_us - floor_us, 0.0);
  }
  return fmt::format("4-bit weights save at most {}, with kernels made for few rows: {}.",
                     format_time(bytes_saved * wide_us),
                     context.device.is_amd()
                         ? "a checkpoint from AMD's Quark in vLLM or SGLang, with AITER on"
                         : "an AWQ or GPTQ checkpoint in vLLM or SGLang, or torchao's "
                           "Int4WeightOnlyConfig");
}

std::string why_thin(const Context& context, const std::vector<ThinProduct>& thin, double thin_us) {
  return fmt::format(
      "Matmuls with a few rows, as in decoding, take {}. Each reads all its weights for little "
      "arithmetic, so faster matrix units would not help.{}{}",
      context.describe_share(thin_us), describe_bandwidth(context, thin),
      describe_decoding(context, thin));
}

constexpr std::string_view multiply_more_rows =
    "Decode more sequences at once, or speculatively: more rows cost next to nothing.";

/// A classifier's last layer is thin too, so it takes more than on a GPU to be the cause.
Outcome check_thin_products_on_cpu(const Context& context) {
  constexpr double least_share = 0.33;
  const std::vector<ThinProduct> thin = find_thin_products(context);
  FindingBuilder draft = blame_thin_products(context, thin);
  if (context.share(draft.time_us()) < least_share) {
    const double unshaped_us = context.time_where(
        [](const Site& site) { return site.kind == OpKind::matmul && site.matmul() == nullptr; });
    if (context.framework != Framework::pytorch || context.share(unshaped_us) < least_share)
      return {};
    return {
        .notes = {fmt::format("Matmuls with no shapes take {}, and may be waiting for memory. A "
                              "trace with record_shapes=True would tell.",
                              context.describe_share(unshaped_us))}};
  }
  draft.why = why_thin(context, thin, draft.time_us());
  if (draft.worst().type == DataType::fp32 &&
      (context.framework == Framework::pytorch || context.framework == Framework::onnxruntime)) {
    draft.fix = {remedies::quantize_dynamically(context)};
    draft.check = "Compare the outputs, as the weights are then int8.";
  }
  draft.fix.emplace_back(multiply_more_rows);
  return {{draft}};
}

Outcome check_memory_bound_matmul(const Context& context) {
  constexpr double least_share = 0.15;
  if (context.device.cpu) return check_thin_products_on_cpu(context);
  if (context.device.vendor == Vendor::other) return {};
  const std::vector<ThinProduct> thin = find_thin_products(context);
  double thin_us = 0;
  double wide_us = 0;
  for (const ThinProduct& product : thin) {
    thin_us += product.site->time_us;
    wide_us += product.has_narrow_weights ? 0 : product.site->time_us;
  }
  if (context.share(thin_us) < least_share) return {};
  Fp8Times converted;
  if (context.framework == Framework::pytorch) converted = times_on_fp8_weights(context, thin);
  const double least_weights = least_weights_for_fp8(converted);
  std::erase_if(converted,
                [&](const auto& entry) { return weights_of(*entry.first) < least_weights; });
  if (least_weights == 0 || !blame_thin_products(context, thin, converted).pays())
    converted.clear();
  FindingBuilder draft = blame_thin_products(context, thin, converted);
  draft.why = why_thin(context, thin, thin_us);
  constexpr double least_streaming_us = 8;
  if (const double mean_us = thin_us / static_cast<double>(draft.calls());
      mean_us < least_streaming_us)
    draft.why += fmt::format(" At {} each, they are too short even to keep the memory busy.",
                             format_time(mean_us));
  if (!converted.empty()) {
    draft.fix.push_back(
        fmt::format("from torchao import quantization as q; q.quantize_(model, "
                    "q.Float8DynamicActivationFloat8WeightConfig(), lambda m, name: isinstance(m, "
                    "torch.nn.Linear) and m.weight.numel() >= {:.0f}); model.compile()",
                    least_weights));
    draft.check =
        "The saving is that of fp8 in those layers: smaller ones would get slower. Measure the "
        "model's quality before and after.";
  }
  draft.fix.emplace_back(multiply_more_rows);
  if (2 * wide_us > thin_us) draft.fix.push_back(how_to_shrink_weights(context, thin));
  return {{draft}};
}

}  // namespace

const Rule memory_bound_matmul{
    .id = "memory-bound-matmul",
    .summary = "decoding and other thin products, at the speed of memory",
    .cause =
        "A linear layer reads all its weights however few rows it multiplies. Below about a "
        "hundred rows that takes longer than the arithmetic, on any unit.",
    .fires =
        "In inference, where such matmuls take 15% of kernel time, or a third of a CPU's. Without "
        "shapes, matrix-vector kernels and those with thin tiles count. With shapes it gives the "
        "bandwidth reached, the time for each token, and prefill beside decoding.",
    .saving =
        "With shapes, on an NVIDIA GPU with fp8: the measured time, less that of PyTorch's fp8 "
        "matmul in the layers that are large enough to gain, in prefill too. Batching and 4-bit "
        "weights are not estimated.",
    .fix = "Multiply more rows at once, or store the weights in fewer bits.",
    .example = {.before = "y = [model(row) for row in x.split(1)]", .after = "y = model(x)"},
    .check = check_memory_bound_matmul,
    .reach = {.cpu = true, .amd = true},
    .needs = {.of = Needs::Of::matmuls, .shapes = true, .device = false},
};

}  // namespace tensorpath::rules

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/support/thin_products.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

/// One call of PyTorch's fp8 matmul with a scale for each row, and of the kernel that scales its
/// input. Its tiles are 128 x 128 however few the rows, so a narrow layer leaves most SMs idle and
/// gets slower, and so does a last wave of few tiles. The fewer of a tile's rows exist, the more
/// slowly it loads. `scripts/bench serving --fit` prints the constants, from single ops on an H200.
double thin_fp8_us(const Matmul& matmul, const Rates& rates, int sms) {
  constexpr std::int64_t tile = 128;
  constexpr double fixed_us = 4.53;
  constexpr double wave_us = 0.257;
  constexpr double least_share = 0.6;
  constexpr double share_of_rows = 0.348;
  constexpr double crowding = 0.599;
  constexpr double scaled_per_us = 12816;
  const double filled = std::min(product({matmul.m}) / tile, 1.0);
  const double gbs = (least_share + (share_of_rows * filled * filled)) * rates.memory_gbs;
  const double tile_us = 2 * product({sms, tile, tile, matmul.k}) / (1e6 * rates.fp8_tflops);
  const double memory_us = product({sms, tile, matmul.k}) / (1e3 * gbs);
  const auto time_of_wave = [&](double busy) {
    return busy > 0 ? wave_us + std::max(tile_us, memory_us * std::pow(busy, crowding)) : 0;
  };
  const double waves = product({round_up(matmul.n, tile) / tile}) / sms;
  const double full = std::floor(waves);
  return fixed_us + (product({matmul.k}) / scaled_per_us) + (full * time_of_wave(1)) +
         time_of_wave(waves - full);
}

/// What a product should take on fp8 weights, where that can be told.
std::optional<Estimate> time_on_fp8_weights(const Context& context, const ThinProduct& thin) {
  constexpr std::int64_t multiple = 16;
  const std::optional<Rates>& rates = context.device.rates;
  const Matmul* shape = thin.shape;
  if (shape == nullptr || !is_16_bit(thin.site->type) || thin.has_narrow_weights || !context.cost ||
      !rates || rates->fp8_tflops <= 0 || context.device.sms <= 0 || shape->n % multiple != 0 ||
      shape->k % multiple != 0)
    return std::nullopt;
  return Estimate(thin_fp8_us(*shape, *rates, context.device.sms), 0.06) *
         static_cast<double>(thin.site->calls);
}

/// The layers from some width on, so that one filter names them. 0 if none gains.
std::int64_t least_width_for_fp8(const Context& context, std::vector<ThinProduct> thin) {
  std::erase_if(thin, [](const ThinProduct& product) { return product.shape == nullptr; });
  std::ranges::sort(thin, std::greater{}, [](const ThinProduct& one) { return one.shape->n; });
  constexpr double doubt = 0.1;  // a smaller gain is within the model's error
  std::int64_t least = 0;
  double gain_us = 0;
  double best_us = 0;
  for (std::size_t i = 0; i < thin.size(); ++i) {
    if (const std::optional<Estimate> after = time_on_fp8_weights(context, thin[i]))
      gain_us += thin[i].site->time_us - ((1 + doubt) * after->us());
    const bool ends_width = i + 1 == thin.size() || thin[i + 1].shape->n < thin[i].shape->n;
    if (ends_width && gain_us > best_us)
      std::tie(best_us, least) = std::pair(gain_us, thin[i].shape->n);
  }
  return least;
}

FindingBuilder blame_thin_products(const Context& context, const std::vector<ThinProduct>& thin,
                                   std::int64_t least_width) {
  FindingBuilder draft(context);
  for (const ThinProduct& product : thin) {
    std::optional<Estimate> after = time_on_fp8_weights(context, product);
    if (!after || product.shape->n < least_width) after = Estimate(product.site->time_us, 0);
    draft.blame(*product.site, least_width > 0 ? after : std::nullopt);
  }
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
  FindingBuilder draft = blame_thin_products(context, thin, 0);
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
  std::int64_t least_width =
      context.framework == Framework::pytorch ? least_width_for_fp8(context, thin) : 0;
  if (!blame_thin_products(context, thin, least_width).pays()) least_width = 0;
  FindingBuilder draft = blame_thin_products(context, thin, least_width);
  draft.why = why_thin(context, thin, thin_us);
  constexpr double least_streaming_us = 8;
  if (const double mean_us = thin_us / static_cast<double>(draft.calls());
      mean_us < least_streaming_us)
    draft.why += fmt::format(" At {} each, they are too short even to keep the memory busy.",
                             format_time(mean_us));
  if (least_width > 0) {
    draft.fix.push_back(fmt::format(
        "from torchao import quantization as q; q.quantize_(model, "
        "q.Float8DynamicActivationFloat8WeightConfig(granularity=q.PerRow()), lambda m, name: "
        "getattr(m, \"out_features\", 0) >= {}); model.compile()",
        least_width));
    draft.check =
        "The saving is that of fp8 in those layers: narrower ones would get slower. Measure the "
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
        "matmul in the layers that are wide enough to gain. Batching and 4-bit weights are not "
        "estimated.",
    .fix = "Multiply more rows at once, or store the weights in fewer bits.",
    .example = {.before = "y = [model(row) for row in x.split(1)]", .after = "y = model(x)"},
    .check = check_memory_bound_matmul,
    .reach = {.cpu = true, .amd = true},
    .needs = {.of = Needs::Of::matmuls, .shapes = true, .device = false},
};

}  // namespace tensorpath::rules

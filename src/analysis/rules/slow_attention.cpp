#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/classify/name_table.hpp"
#include "analysis/classify/plain_name.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"

namespace tensorpath::rules {
namespace {

/// As data/kernel_names.tsv names them.
enum class OldAttention : std::uint8_t { flash_2, memory_efficient, other };

std::optional<OldAttention> old_attention_in(const Kernel& kernel) {
  constexpr std::array<std::string_view, 3> names{"flash-2", "memory-efficient", "other"};
  if (kernel.role != Role::attention) return std::nullopt;
  return enum_named<OldAttention>(names, look_up("attention", plain_name(kernel.name)));
}

struct AttentionCall {
  OldAttention family = OldAttention::other;
  bool backward = false;
  std::optional<double> length;
  std::optional<double> width;  ///< Of one head.
  bool causal = false;
  bool masked = false;  ///< By a tensor, which FlashAttention does not take.
};

/// Nothing for a newer kernel, or for decoding, which waits for memory with any kernel.
std::optional<AttentionCall> old_call_of(const Site& site) {
  static const Pattern named_width(R"(kernel_traits(?:<(?:\(int\))?|ILi)(\d{2,3}))");
  constexpr double least_queries = 64;
  constexpr double least_call_us = 25;
  constexpr double most_width = 256;  // that FlashAttention and cuDNN take
  const Use& main = site.uses.front();
  const std::optional<OldAttention> family = old_attention_in(*main.kernel);
  if (!family) return std::nullopt;
  const std::string& name = main.kernel->name;
  AttentionCall call{*family, contains(name, "_bwd_") || contains(name, "cutlassB")};
  if (const auto found = named_width.search(name)) call.width = parse_number<double>((*found)[1]);
  if (site.op == nullptr || !site.op->attention) {
    const bool is_long = main.time_us >= least_call_us * static_cast<double>(main.launches);
    return is_long || call.backward ? std::optional(call) : std::nullopt;
  }
  const Attention& shape = *site.op->attention;
  if (shape.queries < least_queries || shape.width > most_width) return std::nullopt;
  call.length = shape.keys;
  call.width = shape.width;
  // A causal mask halves the arithmetic, which is four operations for each of these when forward.
  const double products = shape.heads * shape.queries * shape.keys * shape.width;
  call.causal = site.op->other_flops && *site.op->other_flops < (call.backward ? 6 : 3) * products;
  // The mask follows the queries, keys and values, which follow the gradient.
  const std::vector<Tensor>& inputs = site.op->inputs;
  const std::size_t place = call.backward ? 4 : 3;
  call.masked =
      *family == OldAttention::memory_efficient && inputs.size() > place &&
      inputs[place].dims.size() == 4 &&
      static_cast<double>(inputs[place].dims[2]) == shape.queries &&
      static_cast<double>(inputs[place].dims[3]) == shape.keys &&
      (!call.backward || (inputs.size() > place + 1 && inputs[place + 1].dims.size() == 4));
  return call;
}

/// cuDNN's time over that of an older kernel.
struct CudnnRatio {
  double when_long = 1;
  double when_short = 1;  ///< At 256 keys.
};

/// The kernels are compiled for a few widths of head, and pad to the next.
struct RatiosAtWidth {
  double width = 0;
  CudnnRatio forward;
  CudnnRatio backward;
};

struct CudnnRatios {
  /// Added for a forward pass that is not causal, over keys that do not fill their last tile.
  double when_ragged = 0;
  std::array<RatiosAtWidth, 6> by_width;
};

// `scripts/bench serving --fit` prints both, from single ops on an H200.
constexpr CudnnRatios over_flash_2{.when_ragged = 0.11,
                                   .by_width = {{
                                       {32, {0.88, 0.60}, {0.88, 0.94}},
                                       {64, {0.63, 0.52}, {0.62, 0.77}},
                                       {80, {0.61, 0.61}, {0.58, 0.70}},
                                       {96, {0.66, 0.68}, {0.61, 0.79}},
                                       {128, {0.50, 0.54}, {0.53, 0.73}},
                                       {256, {0.45, 0.69}, {0.62, 0.86}},
                                   }}};
constexpr CudnnRatios over_memory_efficient{.when_ragged = 0.02,
                                            .by_width = {{
                                                {32, {0.29, 0.50}, {0.24, 0.46}},
                                                {64, {0.27, 0.47}, {0.21, 0.53}},
                                                {80, {0.26, 0.36}, {0.20, 0.40}},
                                                {96, {0.26, 0.37}, {0.19, 0.48}},
                                                {128, {0.26, 0.37}, {0.20, 0.47}},
                                                {256, {0.21, 0.43}, {0.08, 0.24}},
                                            }}};

double cudnn_ratio(OldAttention family, const AttentionCall& call) {
  constexpr double typical_length = 2048;
  constexpr double short_length = 256;
  constexpr double tile = 128;
  const auto& [when_ragged, by_width] =
      family == OldAttention::flash_2 ? over_flash_2 : over_memory_efficient;
  const RatiosAtWidth& row = *std::ranges::lower_bound(
      by_width.begin(), by_width.end() - 1, call.width.value_or(128), {}, &RatiosAtWidth::width);
  const CudnnRatio& ratio = call.backward ? row.backward : row.forward;
  const double length = call.length.value_or(typical_length);
  const bool is_ragged = !call.backward && !call.causal && std::fmod(length, tile) > 0;
  return std::lerp(ratio.when_long, ratio.when_short, 2 * short_length / (short_length + length)) +
         (is_ragged ? when_ragged : 0);
}

/// An H20 has so few Tensor Cores that Ampere's instructions can fill them.
bool needs_asynchronous_kernels(const Context& context) {
  constexpr double least_lead = 8;
  const std::optional<Rates>& rates = context.device.rates;
  return context.can.has(Feature::asynchronous_matrix) &&
         (!rates || rates->fp16_tflops > least_lead * rates->fp32_tflops);
}

std::optional<Estimate> attention_time_after(const AttentionCall& call, bool to_cudnn,
                                             double before_us) {
  if (call.family == OldAttention::other || call.masked) return std::nullopt;
  const double ratio =
      cudnn_ratio(call.family, call) / (to_cudnn ? 1 : cudnn_ratio(OldAttention::flash_2, call));
  return Estimate(before_us * ratio, call.length ? 0.08 : 0.2).at_most(before_us);
}

std::vector<std::string> how_to_switch_attention(const Context& context, bool to_cudnn) {
  const std::string call = fmt::format(
      "with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.{}_ATTENTION): ...",
      to_cudnn ? "CUDNN" : "FLASH");
  if (!to_cudnn)
    return {call, "It takes no attn_mask: pass is_causal=True, or pack the sequences, instead."};
  if (context.framework == Framework::jax)
    return {R"(jax.nn.dot_product_attention(q, k, v, implementation="cudnn"))"};
  return {call, fmt::format("Where flash_attn or a serving engine calls it, choose "
                            "FlashAttention {} there.",
                            context.can.generation == "Hopper" ? 3 : 4)};
}

Outcome check_slow_attention(const Context& context) {
  if (!context.has_tf32()) return {};
  const bool to_cudnn = needs_asynchronous_kernels(context);
  FindingBuilder draft(context);
  for (const Site& site : context.sites) {
    const std::optional<AttentionCall> call = old_call_of(site);
    if (!call) continue;
    const bool to_flash = call->family == OldAttention::memory_efficient && !call->masked;
    if (!to_cudnn && !to_flash) continue;
    // All of an attention op is the back end's work, its fills and copies too.
    draft.blame(site, attention_time_after(*call, to_cudnn, site.time_us));
  }
  if (draft.empty() || !draft.pays()) return {};
  constexpr std::array<std::string_view, 3> titles{
      "FlashAttention-2", "the memory-efficient kernel", "a kernel for Ampere"};
  const OldAttention family =
      old_attention_in(*draft.worst().uses.front().kernel).value_or(OldAttention::other);
  draft.why = fmt::format(
      "Attention runs as {}, for {}. {}", titles[index_of(family)],
      context.describe_share(draft.time_us()),
      to_cudnn
          ? fmt::format("It lacks the asynchronous instructions with which {} reaches its peak.{}",
                        context.can.generation,
                        context.device.architecture > 0
                            ? ""
                            : " The other kernels show the GPU to be at least that new.")
          : "FlashAttention-2 shares the same work better among the GPU's warps.");
  draft.fix = how_to_switch_attention(context, to_cudnn);
  draft.check = to_cudnn ? "cuDNN compiles a kernel for each new shape, so pad sequences to a few "
                           "lengths."
                         : "Profile again: flash_fwd_kernel should replace fmha_cutlass.";
  return {{draft}};
}

}  // namespace

const Rule slow_attention{
    .id = "slow-attention",
    .summary = "a fused attention kernel of an older generation than the GPU",
    .cause =
        "FlashAttention-2 and the memory-efficient kernel use Ampere's instructions. Hopper and "
        "data-centre Blackwell reach their peak only with asynchronous ones, as in cuDNN and "
        "FlashAttention 3 and 4.",
    .fires =
        "For those kernels in 16 bits on such a GPU, but for the H20; and for the memory-efficient "
        "kernel without a mask on any other from Ampere on. Not for decoding.",
    .saving =
        "The measured time, scaled by the ratio between the kernels on Hopper for that pass, "
        "length and width of head. Not estimated under a mask.",
    .fix = "Choose the back end that fits the GPU.",
    .example = {.before = "y = model(x)",
                .after = "from torch.nn.attention import SDPBackend, sdpa_kernel\n\n"
                         "with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):\n"
                         "    y = model(x)"},
    .check = check_slow_attention,
    .needs = {.of = Needs::Of::attention},
};

}  // namespace tensorpath::rules

#include <fmt/format.h>

#include <algorithm>

#include "analysis/rules/support/slow_algorithm.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

std::string why_cudnn_fell_back(const Context& context, const FindingBuilder& draft) {
  if (ran_in_plain_fp32(context, draft)) return "fp32 keeps cuDNN off its Tensor Core kernels.";
  const Site& site = draft.worst();
  const Convolution* conv = site.convolution();
  const bool is_3d = conv != nullptr
                         ? conv->kernel.size() > 2
                         : std::ranges::any_of(context.sites, [](const Site& other) {
                             const std::string& name = other.uses.front().kernel->name;
                             return other.has(Role::general_convolution) &&
                                    (contains(name, "convolveNd") || contains(name, "3dconv"));
                           });
  if (site.op != nullptr && site.op->deterministic == true) {
    return "cudnn.deterministic is on, which rules out many of its faster kernels.";
  }
  if (is_grouped_channels_last(context, site)) {
    return "These are grouped convolutions in channels last, a layout in which cuDNN has tuned "
           "kernels for only some group sizes.";
  }
  if (conv != nullptr && conv->in_channels / conv->groups < 8) {
    return fmt::format("With {} per group, cuDNN rates its Tensor Core kernels slower.",
                       count_of(conv->in_channels / conv->groups, "input channel"));
  }
  if (is_3d && !context.has_tf32()) {
    return "These are 3D convolutions: cuDNN 7 tuned those for Volta only, and 8.0.3 added Turing, "
           "so upgrade an older cuDNN first.";
  }
  return "cuDNN falls back to them when no tuned kernel fits: odd channel counts, dilation, "
         "groups, too little workspace, or a fallback mode of its heuristics.";
}

Outcome check_miopen_fallback(const Context& context) {
  FindingBuilder draft(context);
  for (const Site& site : context.sites) {
    if (!site.depthwise()) draft.blame(site, std::nullopt, with_role(Role::general_convolution));
  }
  if (draft.empty() || !draft.pays()) return {};
  draft.why = fmt::format(
      "{} is MIOpen's last resorts: naive convolutions, or copies of every patch into a matrix. It "
      "also runs them while it searches for a better kernel.",
      context.describe_share(draft.time_us()));
  draft.fix = {
      "If the profile holds the first steps, skip them, or search less with MIOPEN_FIND_MODE=FAST.",
      "Otherwise upgrade ROCm, above all for 3D layers, and set torch.backends.cudnn.benchmark = "
      "True."};
  draft.check = "Profile again: igemm or Composable Kernel's kernels should take their place.";
  return {{draft}};
}

Outcome check_generic_convolution(const Context& context) {
  if (context.device.is_amd()) return check_miopen_fallback(context);
  std::optional<FindingBuilder> draft = blame_algorithm(context, Role::general_convolution);
  if (!draft) return {};
  draft->why = fmt::format(
      "{} is cuDNN's general convolution kernels, which use ordinary cores even on 16-bit data.{} "
      "{}",
      context.describe_share(draft->time_us()), draft->describe_rate(),
      why_cudnn_fell_back(context, *draft));
  return {{*draft}};
}

}  // namespace

const Rule generic_convolution{
    .id = "generic-convolution",
    .summary = "cuDNN's general kernels, even in half precision",
    .cause =
        "Kernels such as implicit_convolve_sgemm, dgrad_engine, wgrad_alg0_engine and fp16_scudnn "
        "accept any problem, and use ordinary cores whatever the data type.",
    .fires =
        "For those kernels, on a GPU that has Tensor Cores. Trials by an autotuner do not count.",
    .saving =
        "The model's time for the same convolutions on Tensor Cores. Unknown without their shapes.",
    .fix =
        "As for fft-convolution, but grouped layers that are channels-last go channels-first. For "
        "3D convolution on Turing, use cuDNN 8.0.3 or later. In ONNX Runtime from 1.20, "
        "cudnn_conv_algo_search DEFAULT means cuDNN's fallback heuristics: use HEURISTIC or "
        "EXHAUSTIVE.",
    .example = {.before = "torch.backends.cudnn.benchmark = False",
                .after = "torch.backends.cudnn.benchmark = True"},
    .check = check_generic_convolution,
    .reach = {.needs_times = false, .amd = true},
    .needs = {.of = Needs::Of::convolutions, .units = true},
};

}  // namespace tensorpath::rules

#include <fmt/format.h>

#include <algorithm>

#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"
#include "hardware/catalogue/catalogue.hpp"

namespace tensorpath::rules {
namespace {

/// For a model that has not run, so that no kernel's name tells what the library chose.
void warn_of_fp16(const Context& context, double fp16_us, FindingBuilder& draft) {
  draft.title = "fp16 is slow on this GPU, which has no Tensor Cores";
  draft.why = fmt::format(
      "fp16 matrix work takes {}. {}", context.describe_share(fp16_us),
      context.can.has(Feature::emulated_matrix)
          ? fmt::format("The {} shares compute capability 7.5 with GPUs that have Tensor Cores, so "
                        "the libraries can choose kernels for those, which it runs 4 to 10 times "
                        "slower than fp32.",
                        shorten(context.device.name, 60))
          : fmt::format("The {} has next to no fp16 arithmetic: a kernel that uses it is far "
                        "slower than in fp32, and one that converts to fp32 gains only memory.",
                        shorten(context.device.name, 60)));
  draft.fix = {"Run the model in fp32, channels first."};
  draft.check = "`tensorpath explain` on a profile shows which kernels the libraries chose.";
}

Outcome check_no_matrix_units(const Context& context) {
  if (context.device.tensor_cores != false || context.sites.empty()) return {};
  FindingBuilder draft(context);
  draft.title = fmt::format("This GPU has no {}", matrix_units_of(context.device.vendor));
  double emulated_us = 0;
  for (const Site& site : context.sites) {
    if (site.multiplies()) draft.blame(site, std::nullopt);
    emulated_us += site.time_in([](const Kernel& kernel) { return kernel.named_for_matrix_units; });
  }
  if (context.device.is_amd()) {
    draft.why = fmt::format("The {} has none, so nothing here missed them.",
                            shorten(context.device.name, 60));
    draft.fix = {"Nothing to change on this GPU. Matrix Cores start with the MI100 and RDNA 3."};
    return {{draft}};
  }
  const auto time_of = [&](DataType type) {
    return context.time_where(
        [&](const Site& site) { return site.multiplies() && site.type == type; });
  };
  if (context.profile.is_predicted() && has_slow_fp16(context.device) &&
      time_of(DataType::fp16) > 0) {
    warn_of_fp16(context, time_of(DataType::fp16), draft);
    return {{draft}};
  }
  const bool turing = context.can.has(Feature::emulated_matrix);
  draft.why = fmt::format(
      "The {} has no Tensor Cores{}, so nothing here missed them. The usual advice would not help, "
      "and can hurt.",
      shorten(context.device.name, 60),
      turing ? ", though it shares compute capability 7.5 with GPUs that do" : "");
  if (turing && emulated_us > 0) {
    draft.why += fmt::format(
        " Kernels written for Tensor Cores take {}; this GPU runs them several times slower than "
        "its ordinary ones.",
        context.describe_share(emulated_us));
    draft.fix = context.advise({
        {Framework::pytorch,
         "Keep the model channels-first, and time it in fp32 and with "
         "torch.backends.cudnn.benchmark = True"},
        {Framework::tensorflow, "keras.mixed_precision.set_global_policy(\"float32\")"},
        {Framework::mxnet, "MXNET_CUDA_ALLOW_TENSOR_CORE=0, with layout=\"NCHW\""},
        {Framework::cudnn, "CUDNN_TENSOR_NCHW with CUDNN_DEFAULT_MATH, not CUDNN_TENSOR_OP_MATH"},
    });
  } else if (time_of(DataType::bf16) > 0 ||
             (has_slow_fp16(context.device) && !turing && time_of(DataType::fp16) > 0)) {
    draft.why += " Nor has it fast arithmetic for this work's 16-bit type.";
    draft.fix = {"Time the model in fp32."};
  } else {
    draft.fix = {
        "Nothing to change on this GPU. Tensor Cores start with Volta and the RTX 20 series."};
  }
  return {{draft}};
}

}  // namespace

const Rule no_matrix_units{
    .id = "no-matrix-units",
    .summary = "the device has none, so the usual advice would hurt",
    .cause =
        "Pascal and older GPUs have no Tensor Cores. Nor do the GTX 16 series and the other TU116 "
        "and TU117 chips, though they report the same compute capability as a T4 and accept the "
        "same kernels.",
    .fires =
        "On such a device. The rules that advise mixed precision, padding or channels-last then "
        "stay silent.",
    .saving = "Not estimated.",
    .fix =
        "Use fp32, but on a P100 or a Jetson, whose fp16 is fast. Leave tensor math off and keep "
        "channels first. On one GTX 1650, fp16 with channels last ran 10 times slower than fp32 "
        "(LeelaChessZero/lc0, pull request 849).",
    .example = {.before = "model.to(torch.float16, memory_format=torch.channels_last)",
                .after = "model.to(torch.float32, memory_format=torch.contiguous_format)"},
    .check = check_no_matrix_units,
    .reach = {.layers = true, .needs_times = false, .amd = true},
    .needs = {.of = Needs::Of::nothing},
};

}  // namespace tensorpath::rules

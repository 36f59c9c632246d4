#include "rules/slow_algorithm.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "rules/common_advice.hpp"
#include "rules/what_if.hpp"

namespace tensorpath {
namespace {

/// A complex matmul is part of a convolution only where cuDNN runs, and not in a physics code.
bool runs_cudnn(const Context& context) {
  return std::ranges::any_of(context.profile.kernels, [](const Kernel& kernel) {
    return contains(kernel.name, "cudnn") || contains(kernel.name, "gcgemm") ||
           contains(kernel.name, "fft2d_") || contains(kernel.name, "fft1d_");
  });
}

bool is_plain_fp32(const Context& context, const Site& site) {
  if (site.type != DataType::unknown)
    return site.type == DataType::fp32 && !context.tf32_is_on(OpKind::convolution);
  const auto time_in_type = [&](auto is_type) {
    return context.time_where([&](const Site& other) {
      return other.kind == OpKind::convolution && is_type(other.type);
    });
  };
  return time_in_type([](DataType type) { return type == DataType::fp32; }) >
         time_in_type([](DataType type) { return is_16_bit(type) || type == DataType::tf32; });
}

std::optional<Estimate> time_on_tensor_cores(const Context& context, const Site& site,
                                             double part_us) {
  if (site.convolution() == nullptr) return std::nullopt;
  Form form{site.type, Layout::channels_last};
  if (is_32_bit(site.type)) form.type = context.has_tf32() ? DataType::tf32 : DataType::fp16;
  if (is_plain_fp32(context, site)) form.layout = site.layout();
  const std::optional<Estimate> whole = time_in_form(context, site, form);
  const double whole_us = site.time_in(is_library_work);
  if (!whole || whole_us <= 0) return std::nullopt;
  return (*whole * (part_us / whole_us)).at_most(part_us);
}

}  // namespace

bool ran_in_plain_fp32(const Context& context, const Draft& draft) {
  return is_plain_fp32(context, draft.worst());
}

std::optional<Draft> blame_algorithm(const Context& context, Role role) {
  // With no device named, a GPU with Tensor Cores is likelier than not, unless Maxwell's kernels
  // ran.
  const bool undecided = context.device.nvidia && context.least_architecture == 0;
  if (!(context.has_tensor_cores() || undecided) || (role == Role::fft && !runs_cudnn(context)))
    return std::nullopt;
  Draft draft(context);
  for (const Site& site : context.sites) {
    if (site.kind != OpKind::convolution || !site.has(role) || site.depthwise()) continue;
    if (site.type == DataType::fp64 || (site.type == DataType::bf16 && !context.has_tf32()))
      continue;
    draft.blame(site, time_on_tensor_cores(context, site, site.time_in(with_role(role))),
                with_role(role));
  }
  if (draft.empty() || !draft.pays()) return std::nullopt;
  // ONNX Runtime's fallback mode picks these kernels in any type, so its option always comes first.
  if (ran_in_plain_fp32(context, draft) && context.framework != Framework::onnxruntime) {
    draft.fix =
        context.has_tf32()
            ? allow_tf32(context, false, true)
            : std::vector<std::string>{"Run them in fp16; see `tensorpath rules full-precision`."};
    draft.remedy = {.type = context.has_tf32() ? DataType::tf32 : DataType::fp16};
    return draft;
  }
  draft.remedy = {.layout = Layout::channels_last, .means = Means::tuned};
  draft.fix = context.advise({
      {Framework::pytorch,
       "torch.backends.cudnn.benchmark = True; model.to(memory_format=torch.channels_last)"},
      {Framework::tensorflow, "TF_CUDNN_USE_AUTOTUNE=1 TF_CUDNN_WORKSPACE_LIMIT_IN_MB=8192"},
      {Framework::mxnet, "MXNET_CUDNN_AUTOTUNE_DEFAULT=2, with layout=\"NHWC\" "},
      {Framework::onnxruntime,
       "the CUDA provider's option cudnn_conv_algo_search=HEURISTIC or EXHAUSTIVE, not DEFAULT"},
      {Framework::cudnn, "CUDNN_TENSOR_OP_MATH, CUDNN_TENSOR_NHWC and ALGO_IMPLICIT_PRECOMP_GEMM"},
  });
  const Convolution* conv = draft.worst().convolution();
  if (conv != nullptr && conv->kernel.size() == 3) {
    for (std::string& line : draft.fix)
      replace_all(line, "torch.channels_last", "torch.channels_last_3d");
  }
  if (conv == nullptr && context.framework != Framework::onnxruntime)
    draft.fix.insert(
        draft.fix.begin(),
        "Make channel counts multiples of 8, keep channels last, and let cuDNN time its choices:");
  return draft;
}

}  // namespace tensorpath

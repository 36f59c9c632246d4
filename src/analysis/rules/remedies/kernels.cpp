#include <fmt/format.h>

#include "analysis/rules/remedies/catalogue.hpp"

namespace tensorpath::remedies {

Prescription tune_cudnn(const Context& context, std::optional<Layout> layout) {
  const auto by_layout = [&](const std::string& last, const std::string& first) {
    if (!layout) return std::string();
    return layout == Layout::channels_last ? last : first;
  };
  Prescription tuning;
  tuning.remedy = {.layout = layout, .chooser = KernelChooser::tuned};
  tuning.fix = context.advise({
      {Framework::pytorch, "torch.backends.cudnn.benchmark = True" +
                               by_layout("; " + pytorch_channels_last(context),
                                         "; model.to(memory_format=torch.contiguous_format); x = "
                                         "x.contiguous()")},
      {Framework::tensorflow, "TF_CUDNN_USE_AUTOTUNE=1 TF_CUDNN_WORKSPACE_LIMIT_IN_MB=8192" +
                                  by_layout("", ", with data_format=\"channels_first\"")},
      {Framework::mxnet, "MXNET_CUDNN_AUTOTUNE_DEFAULT=2" +
                             by_layout(", with layout=\"NHWC\"", ", with layout=\"NCHW\"")},
      {Framework::onnxruntime,
       "the CUDA provider's option cudnn_conv_algo_search=HEURISTIC or EXHAUSTIVE, not DEFAULT" +
           by_layout("", "; and prefer_nhwc=0")},
      {Framework::jax, "XLA_FLAGS=--xla_gpu_autotune_level=4"},
      {Framework::cudnn,
       "CUDNN_TENSOR_OP_MATH" + by_layout(" and CUDNN_TENSOR_NHWC", " and CUDNN_TENSOR_NCHW") +
           ", with the algorithm that cudnnFindConvolutionForwardAlgorithm or its like finds"},
  });
  return tuning;
}

Prescription use_own_convolution(bool is_one) {
  std::string line = is_one ? fmt::format(
                                  "Run it on tensorpath's kernels, which is the saving above: {}, "
                                  "inside any autocast that you use.",
                                  accelerate_call)
                            : fmt::format(
                                  "Run them on tensorpath's kernels, in the same layout. That is "
                                  "the saving above: {} in PyTorch, inside any autocast that you "
                                  "use, or tensorpath::conv::plan in C++.",
                                  accelerate_call);
  return {.fix = {std::move(line)}, .remedy = Remedy{.chooser = KernelChooser::own}};
}

}  // namespace tensorpath::remedies

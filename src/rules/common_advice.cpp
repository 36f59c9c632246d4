#include "rules/common_advice.hpp"

namespace tensorpath {

std::vector<std::string> allow_tf32(const Context& context, bool matmuls, bool convolutions) {
  const auto as_needed = [&](std::string_view for_matmuls, std::string_view for_convolutions) {
    return std::string(matmuls ? for_matmuls : "")
        .append(matmuls && convolutions ? "; " : "")
        .append(convolutions ? for_convolutions : "");
  };
  return context.advise({
      {Framework::pytorch, as_needed("torch.backends.cuda.matmul.allow_tf32 = True",
                                     "torch.backends.cudnn.allow_tf32 = True")},
      {Framework::tensorflow, "tf.config.experimental.enable_tensor_float_32_execution(True)"},
      {Framework::mxnet, "MXNET_CUDA_ALLOW_TENSOR_CORE=1, in a build for CUDA 11 or later"},
      {Framework::onnxruntime, "the CUDA provider's option use_tf32=1"},
      {Framework::jax,
       "drop precision=\"highest\" and jax_default_matmul_precision: the default is TF32"},
      {Framework::cudnn, as_needed("cublasSetMathMode(handle, CUBLAS_TF32_TENSOR_OP_MATH)",
                                   "CUDNN_DEFAULT_MATH, not CUDNN_FMA_MATH")},
  });
}

}  // namespace tensorpath

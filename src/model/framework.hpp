#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/names.hpp"

namespace tensorpath {

/// `cudnn` is a program that calls cuDNN and cuBLAS itself.
enum class Framework : std::uint8_t {
  unknown,
  pytorch,
  tensorflow,
  mxnet,
  onnxruntime,
  cudnn,
  jax
};

inline constexpr std::array<std::string_view, 7> framework_ids{
    "unknown", "pytorch", "tensorflow", "mxnet", "onnxruntime", "cudnn", "jax"};

inline std::string_view title_of(Framework framework) {
  constexpr std::array<std::string_view, 7> titles{
      "", "PyTorch", "TensorFlow", "MXNet", "ONNX Runtime", "cuDNN, cuBLAS", "JAX"};
  return titles[index_of(framework)];
}

}  // namespace tensorpath

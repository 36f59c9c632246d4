#pragma once

#include <cstdint>

#include "kernels/common/program.hpp"

namespace tensorpath::layers {

/// Any tensor but the two of weights may be null. With no variance there is no norm.
struct FoldArguments {
  const void* weights = nullptr;
  const void* bias = nullptr;
  const void* mean = nullptr;
  const void* variance = nullptr;
  const void* scale = nullptr;
  const void* shift = nullptr;
  void* folded_weights = nullptr;  ///< [output][tap][input]
  void* folded_bias = nullptr;
  std::uint32_t inputs = 0;  ///< Of one output channel.
  std::uint32_t taps = 0;
  std::uint32_t input_stride = 0;
  std::uint32_t tap_stride = 0;
  float epsilon = 0;
  bool wide_weights = false;  ///< The weights and the bias are fp32, whatever the results' type.
  bool wide_norm = false;     ///< Likewise the norm's four.
};

/// A filter's change of type and layout, with a frozen batch norm folded in. Launch it with a block
/// for each output channel.
Result<ProgramRecipe> fold_recipe(conv::Type type, const conv::GpuTarget& target);

}  // namespace tensorpath::layers

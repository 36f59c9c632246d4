#pragma once

#include <cstdint>

#include "kernels/common/program.hpp"

namespace tensorpath::layers {

/// With s the sum of a pixel's squares, each result is the activation of
///
///     input * factor / sqrt(max(s * share + epsilon, least)) * scale + shift
///
/// All tensors have one type, are dense, and are aligned to 16 bytes.
struct PixelNormArguments {
  const void* input = nullptr;  ///< [pixel][channel]
  const void* scale = nullptr;  ///< For each channel, or null for ones.
  const void* shift = nullptr;  ///< The same, or null for zeros.
  void* result = nullptr;
  std::uint64_t pixels = 0;
  float share = 1;
  float epsilon = 0;
  float least = 0;
  float factor = 1;
  float slope = 1;  ///< Below zero, unless the activation is SiLU.
  bool silu = false;
};

/// An RMS norm over the channels of each pixel, as video decoders write it out by hand.
struct PixelNorm {
  std::int64_t channels = 0;
  conv::Type type = conv::Type::fp16;

  [[nodiscard]] Result<ProgramRecipe> recipe(const conv::GpuTarget& target) const;
  [[nodiscard]] std::int64_t blocks(std::int64_t pixels) const;

 private:
  [[nodiscard]] std::int64_t vector() const;
  [[nodiscard]] std::int64_t lanes() const;
};

}  // namespace tensorpath::layers

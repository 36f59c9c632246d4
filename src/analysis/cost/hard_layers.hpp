#pragma once

#include <cstdint>
#include <vector>

#include "core/model/op.hpp"

// Convolutions of the kinds that cuDNN and PyTorch are reported to run badly.
namespace tensorpath {

/// Under this, starting an op takes about as long as the op.
inline constexpr double least_telling_us = 20;

/// If several fit a layer, the first.
enum class Hardship : std::uint8_t {
  none,
  huge,
  patches,
  long_filter,
  depthwise,
  grouped,
  dilated
};

Hardship hardship_of(const Convolution& conv);

/// How PyTorch may be made to run such a layer, with the same results.
enum class Way : std::uint8_t { channels_first, channels_last, linear, fft, without_cudnn, slabs };

inline Way way_written(const Convolution& conv) {
  return conv.layout == Layout::channels_last ? Way::channels_last : Way::channels_first;
}

/// Those that were measured for layers like this one.
std::vector<Way> ways_to_run(const Convolution& conv);

struct HardTime {
  double us = 0;
  double high_us = 0;  ///< Four such layers in five take less.
};

/// The forward pass, in 16 bits or with TF32 allowed, on a GPU where it has this limit.
HardTime hard_layer_time(const Convolution& conv, DataType type, Way way, double limit_us);

}  // namespace tensorpath

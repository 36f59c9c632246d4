#pragma once

#include <optional>

#include "kernels/conv_cpu/blocking.hpp"

// A strided data gradient has several results for each output of its forward form: one for each
// phase, which is a remainder of the stride. Without a stride there is one phase.
namespace tensorpath::conv::host {

/// Between neighbouring results.
inline Index result_stride(const Axis& a) { return a.out_stride / a.spread.phases; }

/// Of the result that output `at` has in this phase. It may lie outside the tensor.
inline Index result_at(const Axis& a, Index at, Index phase) {
  return (at * a.spread.phases) + phase - a.spread.skipped;
}

inline Index results_along(const Axis& a) { return a.spread.phases > 1 ? a.spread.size : a.out; }

/// The offset of the weight that a tap has in this phase, if it has one.
inline std::optional<Index> weight_at(const Axis& a, Index tap, Index phase) {
  if (a.spread.phases == 1) return tap * a.weight_stride;
  const Index real = phase + ((a.taps - 1 - tap) * a.spread.phases);
  return real < a.spread.taps ? std::optional(real * a.weight_stride) : std::nullopt;
}

/// The same over all axes, with taps and phases each numbered from the depth to the width.
inline std::optional<Index> weight_at(const Correlation& layer, Index tap, Index phase) {
  Index offset = layer.weight_start;
  for (int i = width_axis; i > 0; --i) {
    const Axis& a = layer.axes[i];
    const std::optional<Index> own =
        weight_at(a, take_digit(tap, a.taps), take_digit(phase, a.spread.phases));
    if (!own) return std::nullopt;
    offset += *own;
  }
  return offset;
}

}  // namespace tensorpath::conv::host

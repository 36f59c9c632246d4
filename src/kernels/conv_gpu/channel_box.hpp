#pragma once

#include <string>

#include "kernels/common/recipe.hpp"

// The host's side of kernels/channel_box.cuh.
namespace tensorpath::conv {

/// As in kernels/common.cuh.
struct ChannelBox {
  bool of_output = false;
  Point extent{};
  Index vector = 1;
  Index lead = 0;
  Index row_pitch = 0;
  Index plane_pitch = 0;
  Index skew = 0;
  Index skewed_rows = 1;

  [[nodiscard]] Index bytes() const { return extent[0] * extent[1] * plane_pitch; }
  [[nodiscard]] std::string constant(std::string_view name) const;
};

/// The matrix form of a layer that can be computed one channel at a time; or why it cannot.
std::variant<Correlation, Refusal> depthwise_form(const Task& task, Instructions instructions);

/// How many thread blocks fit one multiprocessor. `registers` are a thread's.
Index resident_blocks(const GpuTarget& target, Index warps, Index registers, Index shared_bytes);

/// The input that a tile of outputs reads along all axes but the width.
Point reach_of(const Correlation& layer, const Point& tile);
/// How many tiles cover each axis.
Point tile_counts(const Correlation& layer, const Point& tile);

}  // namespace tensorpath::conv

#pragma once

#include <string>
#include <vector>

#include "kernels/common/recipe.hpp"

// The host's side of kernels/box_loader.cuh.
namespace tensorpath::conv {

enum class CopyMethod : std::uint8_t { tma, async, gather, transpose };

/// A box of a tensor's pixels, with some of their channels, and its image in shared memory.
struct Box {
  int element_bytes = 2;
  bool of_output = false;
  Point size{};
  Point stride{};
  Index channels = 0;
  Index channel_stride = 1;
  Index block_channels = 0;
  Point extent{1, 1, 1, 1};
  Point step{1, 1, 1, 1};
  Index fold = 1;
  Index fold_step = 1;
  Index chunks = 0;
  CopyMethod copy = CopyMethod::gather;
  Index across = 1;       ///< Pixels in one load along the width, to transpose.
  Index lead = 0;         ///< The most of them that lie before the box.
  bool swizzled = false;  ///< Only with TMA.
  bool holds = false;
  Index least_pixels = 0;  ///< Room to leave, where products read past the box.
  Index longest_run = 8;   ///< As in Coverage.
  Index second_channels = 0;
  Index second_frames = 0;
  int frame_axis = 0;
  int sample_axis = -1;  ///< If samples have values of their own.

  [[nodiscard]] Index pixels() const { return volume(extent); }
  /// The widest aligned copy, up to 16 bytes.
  [[nodiscard]] Index unit_bytes() const;
  /// The most pixels that an aligned access along the width can have, up to 16 bytes.
  [[nodiscard]] Index row_vector() const;
  [[nodiscard]] Index row_bytes() const;
  [[nodiscard]] Index slab_bytes() const;
  [[nodiscard]] Index bytes() const { return slab_bytes() * (chunks * 16 / row_bytes()); }
  [[nodiscard]] bool allows_tma(const GpuTarget& target) const;
  /// Whether TMA takes a row of pixels as one row, which it can where a pixel is one chunk.
  [[nodiscard]] bool is_flat() const;
  /// This box with each way of loading it but TMA. Its first columns are `starts` plus multiples
  /// of `period`.
  [[nodiscard]] std::vector<Box> plain_copies(const std::vector<Index>& starts, Index period) const;
  /// The same, and TMA where wgmma will read the box.
  [[nodiscard]] std::vector<Box> copies(const std::vector<Index>& starts, Index period,
                                        const GpuTarget& target, Instructions instructions) const;
  [[nodiscard]] bool passes_registers() const {
    return copy == CopyMethod::gather || copy == CopyMethod::transpose;
  }
  /// Of one channel, where it is transposed.
  [[nodiscard]] Index row_loads() const;
  [[nodiscard]] std::string describe() const;
  /// Real channels in a pixel of the box.
  [[nodiscard]] Index elements() const;
  [[nodiscard]] Index held_registers(Index threads) const;
  [[nodiscard]] std::string constant(std::string_view name) const;
  /// Of the first tensor, or of the second that a block joins to it.
  [[nodiscard]] std::optional<cuda::TensorMapShape> tensor_map(bool second = false) const;
  /// Whether `threads` can do to `boxes` of these what the task does to its input.
  [[nodiscard]] bool serves(const Task& task, Index threads, Index boxes) const;
  /// The same box of the layer at other sizes, if its loads are still aligned.
  [[nodiscard]] std::optional<Box> resized(const Correlation& layer, const GpuTarget& target) const;
};

/// The most positions `step` apart that TMA loads along one axis.
inline Index tma_extent_limit(Index step) { return step <= 8 ? 256 / step : 1; }

/// One pixel of a layer's input or output, whose blocks have `merged` groups each.
Box input_box(const Correlation& layer, int element_bytes, Index merged);
Box output_box(const Correlation& layer, int element_bytes, Index merged);

/// How the taps of one axis reach into boxes, for outputs that are `spacing` apart. A stride needs
/// a box for each remainder, so that a tap's inputs are adjacent in shared memory.
struct InputReach {
  struct Tap {
    Index box;
    Index shift;
  };

  Index spacing = 1;
  Index step = 1;
  std::vector<Index> starts;  ///< Of each box.
  std::vector<Tap> taps;
  Index halo = 0;

  /// Where the boxes of an axis's first tile start.
  [[nodiscard]] std::vector<Index> origins(const Axis& axis) const;
  /// What all tiles' starts are a multiple of.
  [[nodiscard]] Index period(const Axis& axis, Index tile) const {
    return (spacing > 1 ? 1 : tile) * axis.stride;
  }
};

/// The ways to cover an axis: outputs side by side, one residue class of the dilation at a time,
/// or a box for each tap.
std::vector<InputReach> reaches_of(const Axis& axis);
/// For an axis whose taps were folded into the channels.
InputReach folded_reach(const Axis& axis);

/// How many tiles cover an axis.
inline Index tiles_along(const Axis& axis, Index spacing, Index tile) {
  return spacing >= axis.out ? axis.out : spacing * divide_up(divide_up(axis.out, spacing), tile);
}

}  // namespace tensorpath::conv

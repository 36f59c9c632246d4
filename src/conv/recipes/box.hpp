#pragma once

#include <string>
#include <vector>

#include "conv/recipes/recipe.hpp"

// The host's side of kernels/box_loader.cuh.
namespace tensorpath::conv {

enum class Copy : std::uint8_t { tma, async, gather };

/// A box of a tensor's pixels, with some of their channels, and its image in shared memory.
struct Box {
  int element_bytes = 2;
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
  Copy copy = Copy::gather;
  bool swizzled = false;  ///< Only with TMA, and only for wgmma.
  bool holds = false;
  Index least_pixels = 0;  ///< Room to leave, where products read past the box.

  [[nodiscard]] Index pixels() const { return extent[0] * extent[1] * extent[2] * extent[3]; }
  /// The widest aligned copy, up to 16 bytes.
  [[nodiscard]] Index unit_bytes() const;
  [[nodiscard]] Index row_bytes() const;
  [[nodiscard]] Index slab_bytes() const;
  [[nodiscard]] Index bytes() const { return slab_bytes() * (chunks * 16 / row_bytes()); }
  [[nodiscard]] bool can_copy(Copy way, const Target& target) const;
  /// Real channels in a pixel of the box.
  [[nodiscard]] Index elements() const;
  [[nodiscard]] Index held_registers(Index threads) const;
  [[nodiscard]] std::string constant(std::string_view name) const;
  [[nodiscard]] std::optional<cuda::TensorMapShape> tensor_map() const;
};

/// One pixel of a layer's input or output, whose blocks have `merged` groups each.
Box input_box(const Correlation& layer, int element_bytes, Index merged);
Box output_box(const Correlation& layer, int element_bytes, Index merged);

std::string_view name_of(Copy copy);

/// How the taps of one axis reach into boxes, for outputs that are `spacing` apart. A stride needs
/// a box for each remainder, so that a tap's inputs are adjacent in shared memory.
struct Reach {
  struct Tap {
    Index box;
    Index shift;
  };

  Index spacing = 1;
  Index step = 1;
  std::vector<Index> starts;  ///< Of each box.
  std::vector<Tap> taps;
  Index halo = 0;
};

/// The ways to cover an axis: outputs side by side, one residue class of the dilation at a time,
/// or a box for each tap.
std::vector<Reach> reaches_of(const Axis& axis);
/// For an axis whose taps were folded into the channels.
Reach folded_reach(const Axis& axis);

/// How many tiles cover an axis.
inline Index tiles_along(const Axis& axis, Index spacing, Index tile) {
  return spacing >= axis.out ? axis.out : spacing * divide_up(divide_up(axis.out, spacing), tile);
}

}  // namespace tensorpath::conv

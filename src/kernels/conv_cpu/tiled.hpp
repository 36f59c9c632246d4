#pragma once

#include <string>

#include "kernels/conv_cpu/blocking.hpp"
#include "kernels/conv_cpu/schemes.hpp"

// The `winograd` implementation. A thread transforms a block of tiles over two axes,
// multiplies each position of the tiles by its own matrix of weights, and transforms the sums back.
// The taps of a third axis, the depth, are part of those sums: the block moves along it, and keeps
// the transformed planes that the next step needs again.
namespace tensorpath::conv::host {

/// An axis cut into tiles. A tile's outputs are a dilation apart, so `dilation` tiles interleave to
/// fill a band of the axis. With a stride of 2, the even and the odd taps each meet their own phase
/// of the input, at a stride of 1, and the two count as more input channels.
struct TiledAxis {
  Axis axis;
  int scheme = 0;

  [[nodiscard]] Index phases() const { return axis.stride; }
  [[nodiscard]] Index outputs() const { return schemes[scheme].outputs; }
  [[nodiscard]] Index points() const { return schemes[scheme].points(); }
  [[nodiscard]] Index band() const { return outputs() * axis.dilation; }
  [[nodiscard]] Index tiles() const {
    return (axis.out / band() * axis.dilation) + std::min(axis.out % band(), axis.dilation);
  }
  /// A tile's first output.
  [[nodiscard]] Index start(Index tile) const {
    if (axis.dilation == 1) return tile * outputs();
    return (tile / axis.dilation * band()) + (tile % axis.dilation);
  }
  [[nodiscard]] Index outputs_in(Index tile) const {
    return Inside(start(tile), axis.dilation, outputs(), axis.out).count();
  }

  /// The outputs that share a witness: all of a tile's, or half.
  [[nodiscard]] Index sharers() const {
    return outputs() > schemes[scheme].taps ? outputs() / 2 : outputs();
  }
  /// Whether the odd phase too has enough taps for their windows to overlap.
  [[nodiscard]] bool phases_overlap() const { return axis.taps / axis.stride >= sharers(); }
  /// Two points of a tile of `count` outputs, one of which is in each window; near the middle, to
  /// miss the padding. They differ where they can, so that no single pixel vouches for the tile.
  [[nodiscard]] std::array<std::uint8_t, 2> witnesses(Index count) const {
    const Index shift = divide_up(std::max<Index>((axis.taps / axis.stride) - sharers(), 0), 2);
    const Index second = std::max(count - 1 + shift, std::min<Index>(points() - 1, 1));
    const Index first = std::clamp<Index>(second - 1, 0, sharers() - 1 + shift);
    return {static_cast<std::uint8_t>(first), static_cast<std::uint8_t>(second)};
  }
};

struct TiledBlock {
  Index column, columns, row, rows;  ///< In tiles.
  Classes::Stretch planes;
  Index out, outputs, group;
};

struct TiledDesign {
  HostRequest request;
  Correlation layer;
  std::array<Axis, 2> images;  ///< Those that no tap moves along.
  Axis depth;
  TiledAxis height, width;

  // The block. Its columns of tiles are whole bands, or lie within one.
  Index planes = 1, rows = 1, columns = 1, inputs = 1, outputs = 1;

  [[nodiscard]] Index lanes() const { return request.kernels->lanes; }
  [[nodiscard]] Index positions() const { return height.points() * width.points(); }
  [[nodiscard]] Index phases() const { return height.phases() * width.phases(); }
  /// A first layer's few channels leave room for all phases side by side, in one block.
  [[nodiscard]] bool merges_phases() const {
    return phases() > 1 && phases() * layer.in <= block_channels;
  }
  [[nodiscard]] Index separate_phases() const { return merges_phases() ? 1 : phases(); }
  [[nodiscard]] Index slots() const { return depth.taps * separate_phases(); }
  [[nodiscard]] Index tile_rows() const { return images[0].out * images[1].out * height.tiles(); }
  [[nodiscard]] Index pieces_of_row() const;
  /// The first items, which have the first channels.
  [[nodiscard]] Index pixel_blocks() const;
  [[nodiscard]] Index items() const {
    return layer.groups * divide_up(layer.out, outputs) * pixel_blocks();
  }
  [[nodiscard]] TiledBlock block_of(Index item) const;
  /// Where a block's first channel starts in one of its output planes.
  [[nodiscard]] Index target_of(const TiledBlock& block, Index plane) const;
  /// Other tensors than dense fp32 channels pass through a thread's stage.
  [[nodiscard]] bool stages_input() const;
  [[nodiscard]] bool stages_output() const;

  // The scratch, in floats. An odd number of cache lines spreads the positions over the cache's
  // sets.
  [[nodiscard]] Index block_pitch() const {
    return divide_up(rows * columns, 4) * 4 * block_channels;
  }
  [[nodiscard]] Index position_pitch(Index channels) const {
    return (block_pitch() * divide_up(channels, block_channels)) + block_channels;
  }
  [[nodiscard]] Index slot_pitch() const { return positions() * position_pitch(inputs); }
  [[nodiscard]] Index sums_floats() const { return positions() * position_pitch(outputs); }
  [[nodiscard]] Index stage_pitch() const {
    return (columns * width.points() * block_channels) + block_channels;
  }
  [[nodiscard]] Index stage_floats() const {
    return stages_input() || stages_output() ? height.points() * stage_pitch() : 0;
  }
  [[nodiscard]] Index segment_count() const { return slots() * divide_up(inputs, block_channels); }
  [[nodiscard]] Index margin_count() const { return slots() * rows * columns; }
  [[nodiscard]] Index scratch_bytes() const;
  [[nodiscard]] std::string scheme_name() const;
  [[nodiscard]] std::string describe() const;

  // Packed weights: for each group its bias, and then [position][pair of vectors][step][lane].
  [[nodiscard]] Index padded_outputs() const { return divide_up(layer.out, lanes()) * lanes(); }
  [[nodiscard]] Index steps() const { return layer.in * depth.taps * phases(); }
  [[nodiscard]] Index position_floats() const {
    return (padded_outputs() * steps()) + block_channels;
  }
  [[nodiscard]] Index group_floats() const {
    return padded_outputs() + (positions() * position_floats());
  }
  // The plain weights follow: a cache line that starts with 1 if they are uneven, and
  // for each group its bias, and then [depth][height][width][input][output].
  [[nodiscard]] Index uneven_at() const { return layer.groups * group_floats(); }
  [[nodiscard]] Index plain_at(Index group) const {
    return uneven_at() + block_channels +
           (group * padded_outputs() * (1 + (layer.taps() * layer.in)));
  }
  /// The first channel of the last vector. Written directly, it ends at the last channel and
  /// overlaps the one before, as storing part of a vector is slow without AVX-512.
  [[nodiscard]] Index last_vector() const {
    return stages_output() ? padded_outputs() - lanes() : std::max<Index>(layer.out - lanes(), 0);
  }
  [[nodiscard]] Index channel_of(Index lane) const {
    return std::min(lane / lanes() * lanes(), last_vector()) + (lane % lanes());
  }
};

/// The task with its axes and schemes chosen, or why there are none.
std::variant<TiledDesign, Refusal> tiled_form(const HostRequest& request);

/// At most `wanted` tiles of a row, as whole bands or as equal parts of one.
Index columns_within(const TiledAxis& width, Index wanted);

/// The weights' transform for one phase, as a factor for each of its taps at each position.
class TapFactors {
 public:
  TapFactors(const TiledDesign& design, Index phase);

  /// Those of the following taps come right after.
  [[nodiscard]] const float* of(Index row, Index column) const {
    return &factors_[((row * columns) + column) * positions_];
  }

  static constexpr Index most_positions = Index{most_points} * most_points;
  Index top, left;  ///< The phase's first tap.
  Index rows, columns;
  std::array<float, most_positions> largest{};  ///< The magnitude at each position.

 private:
  Index positions_;
  std::array<float, most_positions * most_positions> factors_;
};

/// A block has no more tiles than this.
inline constexpr Index most_tiles = 192;

class TiledRunner final : public BlockRunner {
 public:
  explicit TiledRunner(TiledDesign design) : design_(std::move(design)) {}

  [[nodiscard]] std::size_t packed_bytes() const override;
  [[nodiscard]] std::size_t workspace_bytes() const override;
  void pack(const void* weights, const void* bias, void* packed,
            cuda::Stream stream) const override;
  void run_block(const void* first, const void* second, void* result, const Extras& extras,
                 void* workspace, cuda::Stream stream) const override;

 private:
  TiledDesign design_;
};

}  // namespace tensorpath::conv::host

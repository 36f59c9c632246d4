#pragma once

#include <array>

#include "kernels/conv_cpu/tiled.hpp"

namespace tensorpath::conv::host {

/// The output, or one phase of the input, as the tiles of a block see it.
class TiledSide {
 public:
  static constexpr Index output = -1;
  TiledSide() = default;
  TiledSide(const TiledDesign& design, Index phase);

  [[nodiscard]] bool is_staged() const { return staged_; }
  [[nodiscard]] Index channel_stride() const { return channel_stride_; }
  [[nodiscard]] Index pixel_step() const { return width_.step; }

  /// Lists the block's tiles: in a plane of the tensor, or each row of them on the stage.
  void locate(const TiledBlock& block);
  /// Of some of those.
  [[nodiscard]] Transform transform(Index first_tile, Index tiles, Index channels) const;

  /// Calls `visit` with each stretch of neighbouring pixels in a row of the block's tiles: its
  /// offset in a plane, its length, and its offset on the stage.
  template <typename Visit>
  void for_each_stretch(const TiledBlock& b, Index number, Visit visit) const {
    const Row tiles = row(b.row + number);
    const Index dilation = d_->width.axis.dilation;
    const Index left = d_->width.start(b.column) - width_.pad;
    const bool dense = d_->columns >= dilation;
    const Index length = dense ? ((divide_up(b.columns, dilation) - 1) * d_->width.band()) +
                                     (width_.extent * dilation)
                               : b.columns;
    for (Index part = 0; part < (dense ? 1 : width_.extent); ++part) {
      const Index start = left + (part * dilation);
      const Inside pixels(start, 1, length, width_.size);
      for (Index point = tiles.points.first; point < tiles.points.end && pixels.count() > 0;
           ++point) {
        visit(
            tiles.offset + (point * row_step()) + ((start + pixels.first) * width_.step),
            pixels.count(),
            (point * d_->stage_pitch()) + (((part * d_->columns) + pixels.first) * block_channels));
      }
    }
  }

  /// Copies some channels of a row of the block's tiles from a plane to the stage.
  void stage(const TiledBlock& block, Index row, const std::byte* plane, Index channels,
             float* to) const;
  /// Asks for the block's pixels in a plane.
  void fetch(const TiledBlock& block, const std::byte* plane, Index channels,
             Lookahead& lookahead) const;

 private:
  /// An axis of this side, at a stride of 1.
  struct Line {
    Index size, step, pad;
    Index extent;  ///< Of a tile.
    Index origin;
    std::array<std::uint8_t, 2> witnesses;  ///< Of a whole tile.
  };
  /// A row of tiles.
  struct Row {
    Index offset;  ///< Of its first point's row, which may be in the padding, in column 0.
    Inside points;
    Index top;
  };

  static Line line_of(const TiledAxis& tiled, Index phase);
  static std::array<std::uint8_t, 2> witnesses_of(const TiledAxis& tiled, const Line& line,
                                                  Index first_point);
  [[nodiscard]] Row row(Index number) const;
  [[nodiscard]] Index row_step() const { return d_->height.axis.dilation * height_.step; }
  /// On the stage, the gaps that a wide dilation leaves between a block's tiles are closed.
  [[nodiscard]] Index staged_dilation() const {
    return std::min(d_->width.axis.dilation, d_->columns);
  }

  const TiledDesign* d_ = nullptr;
  bool is_input_ = false;
  bool staged_ = false;
  Index channel_stride_ = 0;
  Index tiles_down_ = 0;
  Line height_{}, width_{};
  std::array<Spot, most_tiles> spots_;
};

}  // namespace tensorpath::conv::host

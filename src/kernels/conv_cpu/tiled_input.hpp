#pragma once

#include "kernels/conv_cpu/tiled_side.hpp"

namespace tensorpath::conv::host {

/// Transforms the input of a block's tiles, one plane after another. Each tap of the depth has a
/// slot for each phase, in which a plane's points stay for as long as they are needed.
class TiledInput {
 public:
  /// `margins` may be null.
  TiledInput(const TiledDesign& design, const void* input, float* points, float* stage,
             Margins* margins);

  void locate(const TiledBlock& block);
  /// Some channels of the planes that an output plane reads; if it `keeps`, but for those that the
  /// plane before it read.
  void transform(const TiledBlock& block, Index plane, Index channel, bool keeps) const;
  /// Asks for what that will read.
  void fetch(const TiledBlock& block, Index plane, Index channel, bool keeps,
             Lookahead& lookahead) const;

  /// Calls `visit` with the slot, the input plane and the number of each tap from `first` on that
  /// is no padding.
  template <typename Visit>
  void for_each_plane(const TiledBlock& b, Index plane, Index first, Visit visit) const {
    const Axis& depth = d_.depth;
    const Index start = ((b.planes.first + (plane * planes_.spacing)) * depth.stride) - depth.pad;
    const Inside taps(start, depth.dilation, depth.taps, depth.in);
    for (Index tap = std::max(first, taps.first); tap < taps.end; ++tap)
      visit(((plane * planes_.advance) + tap) % depth.taps, start + (tap * depth.dilation), tap);
  }

  [[nodiscard]] Margins* margins_of(Index slot) const {
    return margins_ + (slot * d_.rows * d_.columns);
  }

 private:
  [[nodiscard]] Index first_new_tap(Index plane, bool keeps) const {
    return keeps && plane > 0 ? d_.depth.taps - planes_.advance : 0;
  }
  [[nodiscard]] Index source_of(const TiledBlock& b, Index channel, Index at) const {
    return (at * d_.depth.in_stride) +
           (((b.group * d_.layer.in) + channel) * d_.layer.in_channel_stride);
  }
  [[nodiscard]] Screen screen_of(Index slot) const;
  void transform_plane(const TiledBlock& b, const TiledSide& in, Index first, Index slot,
                       Index at) const;

  const TiledDesign& d_;
  const Task& task_;
  Classes planes_;
  std::array<TiledSide, 4> in_;
  const void* input_;
  float* points_;
  float* stage_;
  Margins* margins_;
};

}  // namespace tensorpath::conv::host

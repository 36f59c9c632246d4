#pragma once

#include <optional>

#include "kernels/conv_cpu/blocking.hpp"

// A convolution as a matrix product. Its rows are the output pixels, numbered through the batch.
// Its steps are the taps, and within each tap the channels of one group.
namespace tensorpath::conv::host {

/// At least `floats`, and an odd number of cache lines, so that rows spread over the cache's sets.
inline Index odd_pitch(Index floats) {
  return (divide_up(floats, block_channels) | 1) * block_channels;
}

/// Calls `visit` with each stretch of the pixels that lies along the width: where it starts, its
/// length, and the number of pixels before it.
template <typename Visit>
void for_each_line(const Correlation& layer, IndexRange pixels, Visit visit) {
  Point at{};
  Index rest = pixels.first;
  for (int i = width_axis; i >= 0; --i) at[i] = take_digit(rest, layer.axes[i].out);
  for (Index done = 0; done < pixels.count;) {
    const Index length = std::min(pixels.count - done, layer.axes[width_axis].out - at[width_axis]);
    visit(at, length, done);
    done += length;
    at[width_axis] = 0;
    for (int i = width_axis - 1; i >= 0 && ++at[i] == layer.axes[i].out; --i) at[i] = 0;
  }
}

/// Some pixels' inputs at some steps, in fp32.
struct WindowMatrix {
  const float* values;
  Index pixel_stride, step_stride;
  bool is_padding = false;  ///< All of it.
  Index run = 0, jump = 0;  ///< As in PanelProduct.
};

/// Reads the windows of a layer's input.
class Windows {
 public:
  Windows(const HostRequest& request, const Correlation& layer);

  /// Whether inner_part() may be called: each row of taps is dense, and the lines are long.
  [[nodiscard]] bool have_inner_parts() const;
  [[nodiscard]] Index stage_floats(Index pixels, Index steps) const;
  /// An estimate, for each pixel.
  [[nodiscard]] double copy_cycles() const;

  [[nodiscard]] WindowMatrix read(const void* input, Index group, IndexRange pixels,
                                  IndexRange steps, float* stage) const;
  /// Those of a line's pixels whose windows meet no padding, and all their steps, in place.
  [[nodiscard]] std::pair<IndexRange, WindowMatrix> inner_part(const void* input, const Point& at,
                                                               Index length) const;
  /// Asks for what read() will need.
  void fetch(const void* input, Index group, IndexRange pixels, IndexRange steps,
             Lookahead& lookahead) const;

 private:
  /// Neighbouring pixels at neighbouring steps, and where they start in the input.
  struct Patch {
    IndexRange pixels, steps;
    std::optional<Index> source;  ///< Nothing in the padding.
  };

  template <typename Visit>
  void for_each_patch(Index group, IndexRange pixels, IndexRange steps, Visit visit) const;
  template <typename Visit>
  void along_width(Index source, Index column, IndexRange pixels, IndexRange steps,
                   Index first_step, Visit& visit) const;

  Correlation layer_;
  Type type_;
  Index element_bytes_;
  const Kernels* kernels_;
  bool by_pixel_;    ///< On the stage as in the input, a pixel's steps lie side by side.
  bool joins_taps_;  ///< So do the taps along the width.
  bool in_place_;    ///< The input is such a matrix already, and needs no stage.
};

}  // namespace tensorpath::conv::host

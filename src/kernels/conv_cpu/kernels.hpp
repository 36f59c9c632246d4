#pragma once

#include <array>
#include <cstdint>
#include <numbers>
#include <span>
#include <string_view>

#include "kernels/conv_cpu/lookahead.hpp"

// The inner loops, compiled once for each instruction set. They compute in fp32. Strides and
// offsets are in elements.
namespace tensorpath::conv::host {

/// Channels are kept in blocks of a cache line, whatever the length of a vector.
inline constexpr Index block_channels = 16;

/// A matrix copy that may transpose. The target's inner axis is dense.
struct MatrixCopy {
  const void* from;
  Index from_outer, from_inner;
  void* to;
  Index to_outer;
  Index outer, inner;
};

/// Output rows of one or a few channels, from planes of input that have their padding in them.
struct RowSweep {
  const float* input;
  Index input_row;  ///< From the first tap of an output row to that of the next.
  const std::int32_t* offsets;
  Index steps;      ///< Rows: offsets. Columns: planes, each with `tall + low` offsets.
  Index tall, low;  ///< Columns: the runs of taps of the kernel's height, and of one fewer.
  const float* weights;
  const float* bias;
  const float* partial;  ///< If not null, the sums start from here and not from the bias.
  Index partial_channel, partial_row;
  float* output;
  Index output_channel, output_row;
  Index channels, rows, columns;
  bool relu;
  Lookahead* lookahead;
};

/// Where a tile starts, which may be in the padding, and which of its points exist.
struct Spot {
  Index offset;
  std::uint8_t first_row, end_row, first_column, end_column;
  /// The window of each of the tile's results holds one of the pixels where these cross. They
  /// are in order.
  std::array<std::uint8_t, 2> witness_rows, witness_columns;

  [[nodiscard]] bool holds(int row, int column) const {
    return row >= first_row && row < end_row && column >= first_column && column < end_column;
  }
};

/// A tile drowns a window if its energy, the sum of its squares, is over this many times as large.
inline constexpr float drowning_ratio = 0x1p12F;

/// For each of a tile's witnesses, its energy times that ratio, less the tile's, on some scale.
/// Where none is negative or infinite, no window drowns.
using Margins = std::array<float, 4>;

/// Where the transform of the input leaves those.
struct Screen {
  Margins* margins;  ///< Null if they are not wanted.
  bool resume;       ///< It adds to them.
  Index witness_channels;
};

/// Tiles of pixels with dense channels, and their points as [position][block][tile][channel].
struct Transform {
  std::span<const Spot> spots;
  int row_scheme, column_scheme;
  Index row_stride, column_stride;
  Index channels;
  Index position_stride, block_stride;
};

struct BiasAndActivation {
  const float* bias;
  Index
      last_vector;  ///< Its first channel: it overlaps the one before, to end at the last channel.
  bool relu;
};

/// Up to a block of channels of one plane.
struct Segment {
  std::int32_t input, weights, count;
};

/// One position's tiles times one or two vectors of output channels.
struct TileProduct {
  const float* input;
  const float* weights;
  std::span<const Segment> segments;
  float* sums;
  Index second_vector;
  Index tiles;  ///< A multiple of 4.
  bool resume;
  const float* next_weights;
  Index next_lines;  ///< Of those, to fetch in each segment.
  Lookahead* lookahead;
};

/// Adds `count` values times as many rows of weights to `outputs` sums, in whole vectors.
struct Accumulation {
  const float* values;
  Index count;
  const float* weights;
  Index row_floats;
  float* sums;
  Index outputs;
};

struct FilterTap {
  Index input, weights;
};

/// Neighbouring pixels of a depthwise layer, with at least a vector of dense channels.
struct Filter {
  const void* input;
  Index input_step;
  void* output;
  Index output_step;
  const float* weights;  ///< Each vector of channels has its bias, and then its taps.
  Index vector_floats;
  std::span<const FilterTap> taps;  ///< Of the first pixel. To slide, only the first of each row.
  Index pixels, vectors;
  Index last_vector;  ///< No vector starts at a later channel.
  bool relu;
  Lookahead* lookahead;
};

/// A sliding filter needs so many pixels in a row.
inline constexpr int sliding_pixels = 7;

/// Adds to each tap's sum the products of a patch of gradients with the inputs at that tap. Each
/// pixel is one vector.
struct PatchCorrelation {
  const float* inputs;
  std::span<const Index> offsets;  ///< Of the taps.
  Index input_row, input_step;
  const float* gradients;
  Index rows, columns;
  float* sums;
  Index sums_step;
  Lookahead* lookahead;
};

/// Of one pass over a patch.
inline constexpr int correlated_taps = 9;

/// Between two calls of a product's lookahead.
inline constexpr Index panel_steps = 16;

/// sums = bias + left x right. The bias and the rows of `right` are read in whole vectors.
struct PanelProduct {
  const float* left = nullptr;
  Index left_row = 0, left_step = 0;
  Index left_run = 0, left_jump = 0;  ///< Unless 0, `left` jumps after each run of so many steps.
  const float* right = nullptr;
  Index right_step = 0;
  const float* bias = nullptr;  ///< Null for zeros.
  float* sums = nullptr;
  Index sums_row = 0;
  Index rows = 0, columns = 0, steps = 0;
  bool relu = false;
  bool resumes = false;  ///< It starts from what `sums` holds, and not from the bias.
  bool adds = false;     ///< The result is added to what `sums` holds.
  Lookahead* lookahead = nullptr;
};

/// Of the equal panels, at most `vectors` wide, that cover the columns.
inline Index panel_width(Index columns, Index lanes, Index vectors) {
  const Index needed = divide_up(columns, lanes);
  return needed <= vectors ? needed * lanes : divide_up(needed, divide_up(needed, vectors)) * lanes;
}

/// Rows of values that an activation, or its derivative, changes in place.
struct Pointwise {
  void* values = nullptr;
  const void* others =
      nullptr;  ///< What is added first, if anything; for a derivative, the inputs.
  Index rows = 1, pitch = 0, length = 0;
  Activation activation = Activation::none;
  float slope = 0;
  const float* frequencies = nullptr;  ///< Snake's, as are the gains.
  const float* gains = nullptr;
  bool row_is_channel = false;  ///< Or else a row has one pixel's channels.
};

/// The standard normal density at 0.
inline constexpr float normal_peak =
    std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;

struct Kernels {
  using Sweeper = void (*)(const RowSweep&);
  struct Rows {
    int channels, vectors;
    Sweeper sweep;
  };
  struct Columns {
    int rows, taps;
    Sweeper sweep;
  };
  struct Slide {
    int taps, stride;
    /// Of fp32 and of bf16. It takes a whole row, whose padding is at most half of the taps.
    std::array<void (*)(const Filter&, Index pad, Index width), 2> run;
  };

  std::string_view name;
  int lanes;
  int panel_vectors;
  std::array<int, 2> product_tiles;  ///< Of one pass over one vector, and over two.
  std::span<const Rows> rows;
  std::span<const Columns> columns;
  std::array<void (*)(const MatrixCopy&), 2> widen, narrow;  ///< Of fp32 and of bf16.
  void (*clear)(float* rows, Index pitch, Index count, Index floats);
  /// The largest magnitude, of fp32 and of bf16. It is infinite for a NaN.
  std::array<float (*)(const void* values, Index count), 2> largest;
  /// In each vector, lane `i` takes lane `sources[i]`.
  void (*shuffle)(const float* from, const std::int32_t* sources, Index count, float* to);
  /// It reads whole vectors, but never from `readable` on.
  void (*to_points)(const Transform&, const float* pixels, Index readable, float* points,
                    const Screen&);
  void (*to_pixels)(const Transform&, const float* points, const BiasAndActivation&, float* pixels);
  /// The transpose of to_pixels(). A tile's points have their channels side by side.
  void (*to_gradient_points)(const Transform&, const float* pixels, float* points,
                             Index tile_pitch);
  std::array<void (*)(const TileProduct&), 2> multiply;
  void (*multiply_panels)(const PanelProduct&);
  void (*accumulate)(const Accumulation&);
  void (*add_energy)(const Accumulation&);        ///< The same with the square of each product.
  std::array<void (*)(const Filter&), 2> filter;  ///< Of fp32 and of bf16.
  std::span<const Slide> slides;
  void (*correlate)(const PatchCorrelation&);
  std::array<void (*)(const Pointwise&), 2> activate;  ///< Of fp32 and of bf16.
  void (*gate)(const Pointwise&);
};

/// Those that this CPU can run, the widest first. Empty in a build without Highway.
std::span<const Kernels> available_kernels();

}  // namespace tensorpath::conv::host

#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "tensorpath/conv.hpp"

namespace tensorpath::conv {

using Index = std::int64_t;
/// Batch, depth, height and width. A problem with fewer axes has sizes of 1 on the left.
using Point = std::array<Index, 4>;
inline constexpr int width_axis = 3;

/// As in kernels/common.cuh. With several phases, the axis's `out_stride` spans them all.
struct PhaseSpread {
  Index phases = 1;
  Index skipped = 0;
  Index size = 0;
  Index taps = 0;
};

/// Output `o` reads input `o * stride + tap * dilation - pad`. Strides of tensors are in elements.
struct Axis {
  Index in = 1;
  Index out = 1;
  Index taps = 1;
  Index stride = 1;
  Index dilation = 1;
  Index pad = 0;
  Index in_stride = 0;
  Index out_stride = 0;
  Index weight_stride = 0;
  PhaseSpread spread;
  bool varies = false;   ///< The kernel must serve other lengths too.
  bool samples = false;  ///< It is the batch, and each sample has a scale or statistics of its own.
  Index cached = 0;      ///< So many of the inputs come first, from the second tensor.

  [[nodiscard]] Index span() const { return ((taps - 1) * dilation) + 1; }
};

/// A forward convolution over strided tensors.
struct Correlation {
  std::array<Axis, 4> axes;
  Index groups = 1;
  Index in = 1;  ///< Channels of one group, as is `out`.
  Index out = 1;
  Index second_channels = 0;  ///< The last so many of all the inputs are the second tensor's.
  Index longest_run = 8;      ///< As in Coverage.
  Index in_channel_stride = 1;
  Index out_channel_stride = 1;
  Index weight_start = 0;
  Index weight_group_stride = 0;
  Index weight_in_stride = 0;
  Index weight_out_stride = 0;

  [[nodiscard]] Index taps() const;
  [[nodiscard]] Index phases() const;
  [[nodiscard]] Index in_elements() const;
  [[nodiscard]] Index out_elements() const;
  [[nodiscard]] Index weight_elements() const { return groups * in * out * taps(); }
};

/// Which sizes a task's kernels serve.
struct Coverage {
  bool any_size = false;
  Index longest_run = 8;  ///< They count on rows whose lengths are multiples of at most this.
};

/// A checked problem and pass. A transposed convolution is the data gradient of a plain one, so
/// `layer` is always plain, and `pass` is the pass of that.
struct Task {
  Correlation layer;
  Point padding_after{};
  int rank = 0;
  Pass pass = Pass::forward;
  bool swaps_operands = false;  ///< The caller's first tensor is dy, and the second is x.
  Type type = Type::fp16;
  Layout layout = Layout::channels_first;  ///< Of the weights, and of x and y unless they differ.
  Layout x_layout = Layout::channels_first;
  Layout y_layout = Layout::channels_first;
  bool bias = false;
  bool relu = false;  ///< It comes after all else but the statistics.
  bool strict = false;
  Coverage coverage;
  Before before;    ///< Makes `layer`'s input. In a data gradient, the result goes back through it.
  After after;      ///< With no ReLU. A data gradient has only the statistics, for `before.scale`.
  Problem problem;  ///< As it was given, to make related tasks from.
  Pass asked = Pass::forward;  ///< Likewise.

  /// Whether `before` has a scale or an activation.
  [[nodiscard]] bool is_pointwise_before() const {
    return before.scale != Per::none || before.activation != Activation::none;
  }
  /// Whether they change the input.
  [[nodiscard]] bool prepares() const {
    return is_pointwise_before() && asked != Pass::data_gradient;
  }
  /// Whether their derivative multiplies the result.
  [[nodiscard]] bool gates() const { return is_pointwise_before() && asked == Pass::data_gradient; }
  [[nodiscard]] bool joins() const { return before.second_channels + before.second_frames > 0; }
  /// Whether pixels of the input are repeated, as padding or by upsampling.
  [[nodiscard]] bool repeats() const {
    return !before.upsampling.empty() || before.padding != PaddingMode::zeros;
  }
  [[nodiscard]] bool changes_input() const { return prepares() || joins() || repeats(); }
  /// By more than the bias and the ReLU.
  [[nodiscard]] bool changes_result() const {
    return gates() || after.residual || after.norm != ChannelNorm::none ||
           after.activation != Activation::none;
  }
  [[nodiscard]] bool has_statistics() const { return after.statistics != Per::none; }
  [[nodiscard]] bool changes_layout() const { return x_layout != y_layout; }
  /// A layer with at most a bias and a ReLU.
  [[nodiscard]] bool is_plain() const {
    return !changes_input() && !changes_result() && !has_statistics() && !changes_layout();
  }
  /// The sets of channels that the statistics have.
  [[nodiscard]] Index statistics_samples() const {
    return after.statistics == Per::sample ? layer.axes[0].in : 1;
  }
  /// Of the problem's input, once `before` has made it.
  [[nodiscard]] Index input_elements() const {
    return problem.transposed ? layer.out_elements() : layer.in_elements();
  }

  [[nodiscard]] int element_bytes() const {
    return type == Type::tf32 || type == Type::fp32 ? 4 : 2;
  }
  /// Elements in 16 bytes.
  [[nodiscard]] int chunk() const { return 16 / element_bytes(); }
  /// Whether the second operand is an image too, which is not packed.
  [[nodiscard]] bool reduces() const { return pass == Pass::weight_gradient; }
  [[nodiscard]] Index first_elements() const;
  [[nodiscard]] Index second_elements() const {
    return reduces() ? layer.out_elements() : layer.weight_elements();
  }
  [[nodiscard]] Index result_elements() const;
  [[nodiscard]] Index result_channels() const;
  [[nodiscard]] Index tensor_bytes() const {
    return (layer.in_elements() + layer.out_elements() + layer.weight_elements()) * element_bytes();
  }
  /// Different for every two tasks that differ.
  [[nodiscard]] std::string key() const;
};

Result<Task> make_task(const Problem& given, Pass pass, bool strict, Coverage coverage = {});
/// The same pass with the same options. Throws a Failure if the problem is impossible.
Task task_like(const Task& task, const Problem& problem);

/// A setting that may be empty, or have one entry for all axes.
inline Index value_on(const std::vector<Index>& values, std::size_t axis, Index otherwise) {
  return values.empty() ? otherwise : values[values.size() == 1 ? 0 : axis];
}
inline Index padding_after_on(const Problem& problem, std::size_t axis) {
  return value_on(problem.padding_after, axis, value_on(problem.padding, axis, 0));
}

inline Index divide_up(Index a, Index b) { return (a + b - 1) / b; }
/// The size of the fewest equal pieces of `length` that are at most `most` long.
inline Index even_share(Index length, Index most) {
  return divide_up(length, divide_up(length, most));
}
inline Index floor_mod(Index a, Index b) { return ((a % b) + b) % b; }
inline Index volume(const Point& sizes) { return sizes[0] * sizes[1] * sizes[2] * sizes[3]; }

}  // namespace tensorpath::conv

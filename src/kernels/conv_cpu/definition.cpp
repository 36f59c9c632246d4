#include "kernels/conv_cpu/definition.hpp"

#include <cstring>

#include "kernels/conv_cpu/blocking.hpp"
#include "kernels/conv_cpu/elements.hpp"

namespace tensorpath::conv::host {
namespace {

struct Coordinates {
  Point at{};
  Index channel = 0;
};

/// Of the `index`th element in memory of a dense tensor with these sizes.
Coordinates coordinates_of(Index index, const Task& task, Index channels, Index Axis::* size) {
  Coordinates found;
  if (task.layout == Layout::channels_last) found.channel = take_digit(index, channels);
  for (int axis = width_axis; axis > 0; --axis)
    found.at[axis] = take_digit(index, task.layer.axes[axis].*size);
  if (task.layout == Layout::channels_first) found.channel = take_digit(index, channels);
  found.at[0] = index;
  return found;
}

/// Terms along one axis: where the first has its two factors, and the steps to the next one's.
struct Terms {
  Index count = 0;
  Index left = 0, left_step = 0;
  Index right = 0, right_step = 0;
};

/// The inputs that output `at` reads, and their taps.
Terms inputs_of(const Axis& a, Index at) {
  const Index start = (at * a.stride) - a.pad;
  const Inside taps(start, a.dilation, a.taps, a.in);
  return {taps.count(), (start + (taps.first * a.dilation)) * a.in_stride, a.dilation * a.in_stride,
          taps.first * a.weight_stride, a.weight_stride};
}

/// The outputs that read input `at`, and their taps.
Terms outputs_of(const Axis& a, Index at) {
  const Classes classes(a);
  for (Index tap = 0; tap < std::min(a.taps, classes.advance); ++tap) {
    const Index reach = at + a.pad - (tap * a.dilation);
    if (reach % a.stride != 0) continue;
    // Later taps meet earlier outputs, so these are counted from the axis's end.
    const Inside met(a.out - 1 - (reach / a.stride), classes.spacing,
                     divide_up(a.taps - tap, classes.advance), a.out);
    return {met.count(), ((reach / a.stride) - (met.first * classes.spacing)) * a.out_stride,
            -classes.spacing * a.out_stride,
            (tap + (met.first * classes.advance)) * a.weight_stride,
            classes.advance * a.weight_stride};
  }
  return {};
}

/// The inputs that a tap reads, and their outputs.
Terms readers_of(const Axis& a, Index tap) {
  const Index start = (tap * a.dilation) - a.pad;
  const Inside outputs(start, a.stride, a.out, a.in);
  return {outputs.count(), (start + (outputs.first * a.stride)) * a.in_stride,
          a.stride * a.in_stride, outputs.first * a.out_stride, a.out_stride};
}

/// Adds the terms of four nested axes to `sum`. It stops at a NaN, which would stay.
double add_terms(double sum, const std::array<Terms, 4>& axes, const void* left, const void* right,
                 Type type) {
  const Terms& inner = axes[3];
  for (Index row = 0; row < axes[0].count * axes[1].count * axes[2].count; ++row) {
    Index l = inner.left;
    Index r = inner.right;
    for (Index axis = 2, rest = row; axis >= 0; --axis) {
      const Index step = take_digit(rest, axes[axis].count);
      l += axes[axis].left + (step * axes[axis].left_step);
      r += axes[axis].right + (step * axes[axis].right_step);
    }
    for (Index i = 0; i < inner.count; ++i, l += inner.left_step, r += inner.right_step) {
      if (std::isnan(sum)) return sum;
      sum += double{element_at(left, l, type)} * element_at(right, r, type);
    }
  }
  return sum;
}

double pixel_sum(const Task& task, const void* source, const void* plain, Index index) {
  const Correlation& l = task.layer;
  const bool forward = task.pass == Pass::forward;
  const auto [at, channel] =
      coordinates_of(index, task, task.result_channels(), forward ? &Axis::out : &Axis::in);
  const Index own = forward ? l.out : l.in;
  const Index other = forward ? l.in : l.out;
  const Index source_stride = forward ? l.in_channel_stride : l.out_channel_stride;
  const Terms channels{other,
                       (at[0] * (forward ? l.axes[0].in_stride : l.axes[0].out_stride)) +
                           (channel / own * other * source_stride),
                       source_stride,
                       (channel / own * l.weight_group_stride) +
                           (channel % own * (forward ? l.weight_out_stride : l.weight_in_stride)),
                       forward ? l.weight_in_stride : l.weight_out_stride};
  const auto taps = forward ? inputs_of : outputs_of;
  std::array axes{taps(l.axes[1], at[1]), taps(l.axes[2], at[2]), taps(l.axes[3], at[3]), channels};
  if (axes[2].count > other) std::swap(axes[2], axes[3]);
  const double bias = task.bias ? element_at(plain, l.weight_elements() + channel, task.type) : 0;
  return add_terms(bias, axes, source, plain, task.type);
}

double weight_sum(const Task& task, const void* x, const void* dy, Index index) {
  const Correlation& l = task.layer;
  auto [tap, in] = coordinates_of(index, task, l.in, &Axis::taps);
  const Index out = std::exchange(tap[0], 0);
  std::array<Terms, 4> axes;
  std::ranges::transform(l.axes, tap, axes.begin(), readers_of);
  axes[0].left += ((out / l.out * l.in) + in) * l.in_channel_stride;
  axes[0].right += out * l.out_channel_stride;
  return add_terms(0, axes, x, dy, task.type);
}

}  // namespace

Index plain_bytes(const Task& task) {
  if (task.pass == Pass::weight_gradient) return 0;
  return (task.layer.weight_elements() + task.result_channels()) * task.element_bytes();
}

void keep_plain(const Task& task, const void* weights, const void* bias, void* plain) {
  const Index count = task.layer.weight_elements();
  std::memcpy(plain, weights, count * task.element_bytes());
  if (task.bias) {
    std::memcpy(address_of(plain, count, task), bias,
                task.result_channels() * task.element_bytes());
  }
}

void define_result(const Task& task, const void* first, const void* second, void* result,
                   Index index) {
  const double sum = task.pass == Pass::weight_gradient ? weight_sum(task, first, second, index)
                                                        : pixel_sum(task, first, second, index);
  set_element(result, index, task.type, task.relu && sum < 0 ? 0 : static_cast<float>(sum));
}

}  // namespace tensorpath::conv::host

// The definition of each pass, one result at a time. It accepts everything, and is slow.

#include <cstring>

#include "conv/host/backend.hpp"
#include "conv/host/elements.hpp"

namespace tensorpath::conv::host {
namespace {

/// The coordinates of the `number`th point of a box with these sizes.
Point point_of(Index number, const Correlation& layer, Index Axis::* size) {
  Point point{};
  for (int axis = width_axis; axis >= 0; --axis) {
    point[axis] = number % (layer.axes[axis].*size);
    number /= layer.axes[axis].*size;
  }
  return point;
}

Index count_of_points(const Correlation& layer, Index Axis::* size) {
  Index count = 1;
  for (const Axis& axis : layer.axes) count *= axis.*size;
  return count;
}

Index offset_of(const Point& point, const Correlation& layer, Index Axis::* stride) {
  Index offset = 0;
  for (int axis = 0; axis <= width_axis; ++axis) offset += point[axis] * (layer.axes[axis].*stride);
  return offset;
}

/// The input that a tap of an output reads; nothing in the padding.
std::optional<Index> input_reached(const Correlation& layer, Point point, const Point& tap) {
  for (int i = 0; i <= width_axis; ++i) {
    const Axis& a = layer.axes[i];
    point[i] = (point[i] * a.stride) + (tap[i] * a.dilation) - a.pad;
    if (point[i] < 0 || point[i] >= a.in) return std::nullopt;
  }
  return offset_of(point, layer, &Axis::in_stride);
}

/// The output that reads an input with a tap, if there is one.
std::optional<Index> output_reaching(const Correlation& layer, Point point, const Point& tap) {
  for (int i = 0; i <= width_axis; ++i) {
    const Axis& a = layer.axes[i];
    const Index strides = point[i] + a.pad - (tap[i] * a.dilation);
    point[i] = strides / a.stride;
    if (strides < 0 || strides % a.stride != 0 || point[i] >= a.out) return std::nullopt;
  }
  return offset_of(point, layer, &Axis::out_stride);
}

class DirectRunner final : public Runner {
 public:
  explicit DirectRunner(const Request& request) : task_(request.task), threads_(request.threads) {}

  [[nodiscard]] std::size_t packed_bytes() const override {
    if (task_.pass == Pass::weight_gradient) return 0;
    return (task_.layer.weight_elements() + task_.result_channels()) * task_.element_bytes();
  }
  [[nodiscard]] std::size_t workspace_bytes() const override { return 0; }

  void pack(const void* weights, const void* bias, void* packed,
            cuda::Stream /*stream*/) const override {
    const Index count = task_.layer.weight_elements();
    std::memcpy(packed, weights, count * task_.element_bytes());
    if (task_.bias) {
      std::memcpy(address_of(packed, count, task_), bias,
                  task_.result_channels() * task_.element_bytes());
    }
  }

  void run(const void* first, const void* second, void* result, void* /*workspace*/,
           cuda::Stream /*stream*/) const override {
    const Index results = task_.result_elements();
#pragma omp parallel for num_threads(threads_)
    for (Index number = 0; number < results; ++number) {
      if (task_.pass == Pass::weight_gradient) {
        sum_weight(number, first, second, result);
      } else {
        sum_pixel(number, first, second, result);
      }
    }
  }

 private:
  [[nodiscard]] double at(const void* tensor, Index offset) const {
    return element_at(tensor, offset, task_.type);
  }

  void sum_pixel(Index number, const void* source, const void* weights, void* result) const {
    const Correlation& l = task_.layer;
    const bool forward = task_.pass == Pass::forward;
    const Index own = forward ? l.out : l.in;
    const Index other = forward ? l.in : l.out;
    const Index channel = number % task_.result_channels();
    const Point pixel =
        point_of(number / task_.result_channels(), l, forward ? &Axis::out : &Axis::in);
    const Index source_stride = forward ? l.in_channel_stride : l.out_channel_stride;
    const Index weight_stride = forward ? l.weight_in_stride : l.weight_out_stride;
    const Index first_weight =
        (channel / own * l.weight_group_stride) +
        (channel % own * (forward ? l.weight_out_stride : l.weight_in_stride));
    double sum = task_.bias ? at(weights, l.weight_elements() + channel) : 0;
    for (Index t = 0; t < l.taps(); ++t) {
      const Point tap = point_of(t, l, &Axis::taps);
      const auto reached = forward ? input_reached(l, pixel, tap) : output_reaching(l, pixel, tap);
      if (!reached) continue;
      const Index weight = first_weight + offset_of(tap, l, &Axis::weight_stride);
      for (Index c = 0; c < other; ++c) {
        sum += at(source, *reached + (((channel / own * other) + c) * source_stride)) *
               at(weights, weight + (c * weight_stride));
      }
    }
    const Index place = offset_of(pixel, l, forward ? &Axis::out_stride : &Axis::in_stride) +
                        (channel * (forward ? l.out_channel_stride : l.in_channel_stride));
    set_element(result, place, task_.type, task_.relu && sum < 0 ? 0 : static_cast<float>(sum));
  }

  void sum_weight(Index number, const void* input, const void* gradient, void* result) const {
    const Correlation& l = task_.layer;
    const Point tap = point_of(number % l.taps(), l, &Axis::taps);
    const Index in = number / l.taps() % l.in;
    const Index out = number / l.taps() / l.in;
    const Index pixels = count_of_points(l, &Axis::out);
    double sum = 0;
    for (Index p = 0; p < pixels; ++p) {
      const Point pixel = point_of(p, l, &Axis::out);
      const std::optional<Index> reached = input_reached(l, pixel, tap);
      if (!reached) continue;
      sum += at(input, *reached + (((out / l.out * l.in) + in) * l.in_channel_stride)) *
             at(gradient, offset_of(pixel, l, &Axis::out_stride) + (out * l.out_channel_stride));
    }
    set_element(result,
                (out * l.weight_out_stride) + (in * l.weight_in_stride) +
                    offset_of(tap, l, &Axis::weight_stride),
                task_.type, static_cast<float>(sum));
  }

  Task task_;
  int threads_;
};

}  // namespace

Offer offer_direct(const Request& request) {
  return std::vector<Candidate>{
      {"", 0, [request] { return std::make_unique<DirectRunner>(request); }}};
}

}  // namespace tensorpath::conv::host

#include "kernels/conv_cpu/windows.hpp"

#include "core/base/numbers.hpp"
#include "kernels/common/rewrite.hpp"

namespace tensorpath::conv::host {

Windows::Windows(const HostRequest& request, const Correlation& layer)
    : layer_(layer),
      type_(request.task.type),
      element_bytes_(request.task.element_bytes()),
      kernels_(request.kernels) {
  const Axis& width = layer.axes[width_axis];
  by_pixel_ = layer.in_channel_stride == 1 && (layer.in > 1 || width.taps >= 8);
  joins_taps_ = by_pixel_ && width.taps > 1 && width.dilation == 1 && width.in_stride == layer.in;
  in_place_ = type_ == Type::fp32 && by_pixel_ && layer.taps() == 1 && is_pointwise(width) &&
              pixels_of(layer) == width.out && std::ranges::all_of(layer.axes, is_pointwise);
}

bool Windows::have_inner_parts() const {
  return type_ == Type::fp32 && joins_taps_ && layer_.axes[1].taps == 1 && layer_.groups == 1 &&
         layer_.axes[width_axis].out >= 24;
}

std::pair<IndexRange, WindowMatrix> Windows::inner_part(const void* input, const Point& at,
                                                        Index length) const {
  const auto& [batch, depth, height, width] = layer_.axes;
  const Index plane = (at[1] * depth.stride) - depth.pad;
  const Index row = (at[2] * height.stride) - height.pad;
  const Index left = (at[width_axis] * width.stride) - width.pad;
  const Inside whole(left, width.stride, length, width.in - width.taps + 1);
  if (plane < 0 || plane >= depth.in || row < 0 || row + height.span() > height.in ||
      whole.count() == 0)
    return {};
  const Index source = (at[0] * batch.in_stride) + (plane * depth.in_stride) +
                       (row * height.in_stride) +
                       ((left + (whole.first * width.stride)) * width.in_stride);
  const Index run = width.taps * layer_.in;
  return {{whole.first, whole.count()},
          {static_cast<const float*>(input) + source, width.stride * width.in_stride, 1, false, run,
           height.taps > 1 ? (height.dilation * height.in_stride) - run : 0}};
}

Index Windows::stage_floats(Index pixels, Index steps) const {
  if (in_place_) return 0;
  return by_pixel_ ? pixels * odd_pitch(steps) : steps * odd_pitch(pixels);
}

double Windows::copy_cycles() const {
  if (in_place_) return 0;
  const Axis& width = layer_.axes[width_axis];
  const Index run = joins_taps_ ? layer_.in * width.taps : layer_.in;
  const double runs = product({layer_.taps(), layer_.in}) / static_cast<double>(run);
  const double each = 30 / static_cast<double>(std::min<Index>(width.out, 64));
  if (by_pixel_)
    return runs * (each + 1 + (1.5 * static_cast<double>(divide_up(run, kernels_->lanes))));
  const double element = width.stride > 2 ? 1 : static_cast<double>(width.stride) / kernels_->lanes;
  return runs * (each + (static_cast<double>(run) * ((2 * element) + (each / 8))));
}

/// `steps` lie within one row of taps, which starts at `first_step`. `source` is that row's first
/// input, and `column` the first pixel's place along the width.
template <typename Visit>
void Windows::along_width(Index source, Index column, IndexRange pixels, IndexRange steps,
                          Index first_step, Visit& visit) const {
  const Axis& a = layer_.axes[width_axis];
  const auto by_taps = [&](IndexRange some) {
    if (some.count == 0) return;
    const Index left = ((column + some.first - pixels.first) * a.stride) - a.pad;
    Index tap = steps.first == first_step ? 0 : (steps.first - first_step) / layer_.in;
    for (Index start = first_step + (tap * layer_.in); start < steps.end();
         start += layer_.in, ++tap) {
      const IndexRange own = overlap(steps, {start, layer_.in});
      const Index from = left + (tap * a.dilation);
      const Inside inside(from, a.stride, some.count, a.in);
      if (inside.first > 0) visit(Patch{{some.first, inside.first}, own, {}});
      if (inside.count() > 0) {
        visit(Patch{{some.first + inside.first, inside.count()},
                    own,
                    source + ((from + (inside.first * a.stride)) * a.in_stride) +
                        ((own.first - start) * layer_.in_channel_stride)});
      }
      if (inside.end < some.count)
        visit(Patch{{some.first + inside.end, some.count - inside.end}, own, {}});
    }
  };
  const Index left = (column * a.stride) - a.pad;
  const Inside whole(left, a.stride, joins_taps_ ? pixels.count : 0, a.in - a.taps + 1);
  by_taps({pixels.first, whole.first});
  if (whole.count() > 0) {
    visit(Patch{
        {pixels.first + whole.first, whole.count()},
        steps,
        source + ((left + (whole.first * a.stride)) * a.in_stride) + steps.first - first_step});
  }
  by_taps({pixels.first + whole.end, pixels.count - whole.end});
}

/// A patch's pixels are counted from the first of `pixels`.
template <typename Visit>
void Windows::for_each_patch(Index group, IndexRange pixels, IndexRange steps, Visit visit) const {
  const Axis& batch = layer_.axes[0];
  const Axis& depth = layer_.axes[1];
  const Axis& height = layer_.axes[2];
  const Index row_steps = layer_.axes[width_axis].taps * layer_.in;
  const Index first_row = steps.first / row_steps;
  const std::array first_taps{first_row / height.taps, first_row % height.taps};
  for_each_line(layer_, pixels, [&](const Point& at, Index length, Index before) {
    auto [z, y] = first_taps;
    for (Index start = first_row * row_steps; start < steps.end(); start += row_steps) {
      const IndexRange own = overlap(steps, {start, row_steps});
      const Index plane = (at[1] * depth.stride) + (z * depth.dilation) - depth.pad;
      const Index row = (at[2] * height.stride) + (y * height.dilation) - height.pad;
      if (plane < 0 || plane >= depth.in || row < 0 || row >= height.in) {
        visit(Patch{{before, length}, own, {}});
      } else {
        along_width((at[0] * batch.in_stride) + (plane * depth.in_stride) +
                        (row * height.in_stride) + (group * layer_.in * layer_.in_channel_stride),
                    at[width_axis], {before, length}, own, start, visit);
      }
      if (++y == height.taps) y = 0, ++z;
    }
  });
}

WindowMatrix Windows::read(const void* input, Index group, IndexRange pixels, IndexRange steps,
                           float* stage) const {
  const Axis& width = layer_.axes[width_axis];
  const Index apart = width.stride * width.in_stride;
  if (in_place_) {
    return {static_cast<const float*>(input) + (pixels.first * apart) + (group * layer_.in) +
                steps.first,
            apart, 1};
  }
  const Index pitch = odd_pitch(by_pixel_ ? steps.count : pixels.count);
  WindowMatrix matrix{stage, by_pixel_ ? pitch : 1, by_pixel_ ? 1 : pitch, true};
  const auto widen = kernels_->widen[type_ == Type::bf16 ? 1 : 0];
  for_each_patch(group, pixels, steps, [&](const Patch& patch) {
    float* const to = stage + (patch.pixels.first * matrix.pixel_stride) +
                      ((patch.steps.first - steps.first) * matrix.step_stride);
    const Index outer = by_pixel_ ? patch.pixels.count : patch.steps.count;
    const Index inner = by_pixel_ ? patch.steps.count : patch.pixels.count;
    if (!patch.source) {
      kernels_->clear(to, pitch, outer, inner);
      return;
    }
    matrix.is_padding = false;
    widen({static_cast<const std::byte*>(input) + (*patch.source * element_bytes_),
           by_pixel_ ? apart : layer_.in_channel_stride, by_pixel_ ? 1 : apart, to, pitch, outer,
           inner});
  });
  return matrix;
}

void Windows::fetch(const void* input, Index group, IndexRange pixels, IndexRange steps,
                    Lookahead& lookahead) const {
  const Axis& width = layer_.axes[width_axis];
  const Index apart = width.stride * width.in_stride * element_bytes_;
  for_each_patch(group, pixels, steps, [&](const Patch& patch) {
    // The few pixels at an edge share their cache lines with others.
    if (!patch.source || (patch.pixels.count < 3 && width.taps > 1)) return;
    const std::byte* const from =
        static_cast<const std::byte*>(input) + (*patch.source * element_bytes_);
    if (layer_.in_channel_stride == 1) {
      lookahead.add(from, patch.steps.count * element_bytes_, patch.pixels.count, apart);
    } else if (apart <= 64) {
      lookahead.add(from, patch.pixels.count * apart, patch.steps.count,
                    layer_.in_channel_stride * element_bytes_);
    }
  });
}

}  // namespace tensorpath::conv::host

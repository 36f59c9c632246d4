#include "conv/recipes/box.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/numbers.hpp"
#include "conv/recipes/source.hpp"
#include "model/device.hpp"

namespace tensorpath::conv {
namespace {

Reach reach_with(const Axis& axis, Index spacing, bool box_per_tap) {
  Reach reach{.spacing = spacing, .step = spacing * axis.stride};
  for (Index tap = 0; tap < axis.taps; ++tap) {
    const Index offset = tap * axis.dilation;
    const Index start = box_per_tap ? offset : offset % reach.step;
    const Index box = std::ranges::find(reach.starts, start) - reach.starts.begin();
    if (std::cmp_equal(box, reach.starts.size())) reach.starts.push_back(start);
    reach.halo = (offset - start) / reach.step;
    reach.taps.push_back({box, reach.halo});
  }
  return reach;
}

}  // namespace

Index Box::unit_bytes() const {
  if (channel_stride != 1) return 0;
  Index elements = std::gcd(channels, block_channels);
  for (int axis = 0; axis <= width_axis; ++axis) {
    if (size[axis] > 1) elements = std::gcd(elements, stride[axis]);
  }
  return std::gcd(elements * element_bytes, Index{16});
}

Index Box::row_bytes() const { return swizzled ? std::gcd(chunks * 16, Index{128}) : 16; }

Index Box::slab_bytes() const {
  const Index rows = std::max(pixels(), least_pixels);
  if (copy == Copy::tma) return round_up(rows, 8) * row_bytes();
  // Eight threads write the chunks of a few pixels at once. This skew puts them in different banks.
  return (round_up(rows, 8) + (copy == Copy::async ? divide_up(8, chunks) % 8 : 0)) * 16;
}

bool Box::can_copy(Copy way, const Target& target) const {
  if (way == Copy::gather) return unit_bytes() < 8;
  if (way == Copy::async) return unit_bytes() >= 4;
  if (target.architecture != architecture::hopper || unit_bytes() < 16 || fold > 1) return false;
  // It would fill a last chunk with the next block's channels, and a NaN there would leak in.
  if (block_channels < channels && block_channels * element_bytes % (chunks * 16) != 0) return false;
  for (int axis = 0; axis <= width_axis; ++axis) {
    if (extent[axis] > 1 && (step[axis] > 8 || extent[axis] * step[axis] > 256)) return false;
    if (stride[axis] * element_bytes >= Index{1} << 40) return false;
  }
  return true;
}

Index Box::elements() const { return std::min(block_channels * fold, chunks * 16 / element_bytes); }

Index Box::held_registers(Index threads) const { return divide_up(pixels(), threads) * elements(); }

std::string Box::constant(std::string_view name) const {
  return fmt::format(
      "struct {} {{\n  static constexpr Box box{{Copy::{}, {{{}}}, {{{}}}, {{{}}}, {{{}}}, {}, {}, "
      "{}, {}, {}, {}, {}, {}, {}, {}}};\n  static constexpr bool holds = {};\n}};\n",
      name, name_of(copy), fmt::join(size, ", "), fmt::join(stride, ", "), fmt::join(extent, ", "),
      fmt::join(step, ", "), channels, channel_stride, block_channels, fold, fold_step, chunks,
      row_bytes(), slab_bytes(), copy == Copy::async ? unit_bytes() : 16, bytes(), holds);
}

std::optional<cuda::TensorMapShape> Box::tensor_map() const {
  if (copy != Copy::tma) return std::nullopt;
  cuda::TensorMapShape map{.element_bytes = element_bytes};
  map.sizes[0] = channels;
  map.box[0] = row_bytes() / element_bytes;
  map.steps[0] = 1;
  for (int i = 1; i <= 4; ++i) {
    const int axis = 4 - i;
    map.sizes[i] = size[axis];
    map.stride_bytes[i - 1] = (size[axis] > 1 ? stride[axis] : channels) * element_bytes;
    map.steps[i] = extent[axis] > 1 ? step[axis] : 1;
    map.box[i] = extent[axis] * map.steps[i];
  }
  return map;
}

Box input_box(const Correlation& layer, int element_bytes, Index merged) {
  Box box{.element_bytes = element_bytes,
          .channels = layer.groups * layer.in,
          .channel_stride = layer.in_channel_stride,
          .block_channels = merged * layer.in,
          .fold_step = layer.axes[width_axis].dilation};
  for (int axis = 0; axis <= width_axis; ++axis) {
    box.size[axis] = layer.axes[axis].in;
    box.stride[axis] = layer.axes[axis].in_stride;
  }
  return box;
}

Box output_box(const Correlation& layer, int element_bytes, Index merged) {
  Box box{.element_bytes = element_bytes,
          .channels = layer.groups * layer.out,
          .channel_stride = layer.out_channel_stride,
          .block_channels = merged * layer.out};
  for (int axis = 0; axis <= width_axis; ++axis) {
    box.size[axis] = layer.axes[axis].out;
    box.stride[axis] = layer.axes[axis].out_stride;
  }
  return box;
}

std::string_view name_of(Copy copy) {
  if (copy == Copy::tma) return "tma";
  return copy == Copy::async ? "async" : "gather";
}

std::vector<Reach> reaches_of(const Axis& axis) {
  std::vector<Reach> reaches{reach_with(axis, 1, false)};
  const Index classes = axis.dilation / std::gcd(axis.dilation, axis.stride);
  if (classes > 1) reaches.push_back(reach_with(axis, classes, false));
  if (reaches[0].halo > 32 * (axis.taps - 1)) reaches.push_back(reach_with(axis, 1, true));
  return reaches;
}

Reach folded_reach(const Axis& axis) { return reach_with({.stride = axis.stride}, 1, false); }

}  // namespace tensorpath::conv

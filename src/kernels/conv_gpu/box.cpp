#include "kernels/conv_gpu/box.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/base/numbers.hpp"
#include "core/model/device.hpp"
#include "kernels/common/source.hpp"

namespace tensorpath::conv {
namespace {

std::string_view name_of(CopyMethod copy) {
  return std::array{"tma", "async", "gather", "transpose"}.at(static_cast<std::size_t>(copy));
}

InputReach reach_with(const Axis& axis, Index spacing, bool box_per_tap) {
  InputReach reach{.spacing = spacing, .step = spacing * axis.stride};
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

Index Box::row_vector() const {
  if (stride[width_axis] != 1) return 1;
  Index elements =
      std::gcd(std::gcd(size[width_axis], longest_run), channels > 1 ? channel_stride : 0);
  for (int axis = 0; axis < width_axis; ++axis) {
    if (size[axis] > 1) elements = std::gcd(elements, stride[axis]);
  }
  return std::gcd(elements, Index{16 / element_bytes});
}

Index Box::row_bytes() const {
  const Index joint = second_channels > 0 ? (channels - second_channels) * element_bytes : 0;
  return swizzled ? std::gcd(std::gcd(chunks * 16, joint), Index{128}) : 16;
}

Index Box::slab_bytes() const {
  const Index rows = std::max(pixels(), least_pixels);
  if (copy == CopyMethod::tma) return round_up(rows, 8) * row_bytes();
  // Eight threads write the chunks of a few pixels at once. This skew puts them in different banks.
  const Index skew = copy == CopyMethod::async ? divide_up(8, chunks) % 8 : 1;
  return (round_up(rows, 8) + skew) * 16;
}

bool Box::allows_tma(const GpuTarget& target) const {
  if (target.architecture != architecture::hopper || unit_bytes() < 16 || fold > 1) return false;
  if (second_channels * element_bytes % 16 != 0 || (second_frames > 0 && extent[frame_axis] > 1))
    return false;
  // It would fill a last chunk with the next block's channels, and a NaN there would leak in.
  if (block_channels < channels && block_channels * element_bytes % (chunks * 16) != 0)
    return false;
  for (int axis = 0; axis <= width_axis; ++axis) {
    if (extent[axis] > tma_extent_limit(step[axis])) return false;
    if (stride[axis] * element_bytes >= Index{1} << 40) return false;
  }
  return true;
}

bool Box::is_flat() const {
  return copy == CopyMethod::tma && channels * element_bytes == 16 && chunks == 1 &&
         stride[width_axis] == channels && step[width_axis] == 1 && second_frames == 0 &&
         extent[width_axis] * channels <= 256 && size[width_axis] < Index{1} << 27;
}

Index Box::elements() const { return std::min(block_channels * fold, chunks * 16 / element_bytes); }

std::vector<Box> Box::plain_copies(const std::vector<Index>& starts, Index period) const {
  std::vector<Box> all;
  const auto add = [&](CopyMethod way) -> Box& {
    Box& box = all.emplace_back(*this);
    box.copy = way;
    box.swizzled = box.holds = false;
    box.across = 1;
    box.lead = 0;
    return box;
  };
  if (unit_bytes() >= 4) add(CopyMethod::async);
  if (unit_bytes() < 8) add(CopyMethod::gather);
  for (Index count = row_vector(); fold == 1 && count > step[width_axis]; count /= 2) {
    Box& box = add(CopyMethod::transpose);
    box.across = count;
    const Index known = std::gcd(period, count);
    for (const Index start : starts)
      box.lead = std::max(box.lead, count - known + floor_mod(start, known));
  }
  return all;
}

std::vector<Box> Box::copies(const std::vector<Index>& starts, Index period,
                             const GpuTarget& target, Instructions instructions) const {
  std::vector<Box> all = plain_copies(starts, period);
  if (instructions == Instructions::wgmma && allows_tma(target)) {
    all.push_back(all.front());
    all.back().copy = CopyMethod::tma;
    all.back().swizzled = true;
  }
  return all;
}

Index Box::row_loads() const {
  const Index columns = lead + ((extent[width_axis] - 1) * step[width_axis]) + 1;
  return pixels() / extent[width_axis] * divide_up(columns, across);
}

Index Box::held_registers(Index threads) const {
  if (copy == CopyMethod::transpose) return divide_up(row_loads() * chunks, threads) * 4 * across;
  return divide_up(pixels(), threads) * elements();
}

std::string Box::describe() const {
  return fmt::format("{}{}{}", name_of(copy), across > 1 ? fmt::format(" of {}", across) : "",
                     fold > 1 ? " folded" : "");
}

std::string Box::constant(std::string_view name) const {
  return fmt::format(
      "struct {} {{\n  static constexpr Box box{{Copy::{}, {}, {{{}}}, {{{}}}, {}, {}, {}, {}, {}, "
      "{}, {}, {}, {}, {}}};\n  static constexpr bool holds = {}, flat = {};\n"
      "  static constexpr int frame_axis = {}, sample_axis = {};\n}};\n",
      name, name_of(copy), of_output, fmt::join(extent, ", "), fmt::join(step, ", "), channels,
      block_channels, fold, fold_step, chunks, row_bytes(), slab_bytes(),
      copy == CopyMethod::async ? unit_bytes() : std::max<Index>(across * element_bytes, 4), lead,
      bytes(), holds, is_flat(), frame_axis, sample_axis);
}

std::optional<cuda::TensorMapShape> Box::tensor_map(bool second) const {
  if (copy != CopyMethod::tma || (second && second_channels + second_frames == 0))
    return std::nullopt;
  // The sizes and strides are those of the two tensors joined.
  const auto part = [&](Index whole, Index seconds) {
    return second && seconds > 0 ? seconds : whole - seconds;
  };
  const Index own_channels = part(channels, second_channels);
  const Index own_frames = part(size[frame_axis], second_frames);
  cuda::TensorMapShape map{.element_bytes = element_bytes, .swizzled = row_bytes() > 16};
  map.sizes[0] = own_channels;
  map.box[0] = row_bytes() / element_bytes;
  map.steps[0] = 1;
  for (int i = 1; i <= 4; ++i) {
    const int axis = 4 - i;
    Index apart = size[axis] > 1 ? stride[axis] : channels;
    if (second_channels > 0) apart = apart / channels * own_channels;
    if (axis < frame_axis && size[axis] > 1) apart = apart / size[frame_axis] * own_frames;
    map.sizes[i] = axis == frame_axis ? own_frames : size[axis];
    map.stride_bytes[i - 1] = apart * element_bytes;
    map.steps[i] = extent[axis] > 1 ? step[axis] : 1;
    map.box[i] = extent[axis] * map.steps[i];
  }
  if (is_flat()) {
    map.sizes[0] *= std::exchange(map.sizes[1], 1);
    map.box[0] *= std::exchange(map.box[1], 1);
  }
  return map;
}

bool Box::serves(const Task& task, Index threads, Index boxes) const {
  if (task.joins() && copy != CopyMethod::tma) return false;
  if (sample_axis >= 0 && extent[sample_axis] > 1) return false;
  if (!task.prepares()) return true;
  // As in BoxPreparer.
  const Index at_once = row_bytes() > 16 ? threads / chunks / 8 * 8 : threads / chunks;
  // TMA would round to TF32 before a shift, which may cancel the digits that are left.
  return fold == 1 && task.type != Type::tf32 && at_once > 0 &&
         boxes * divide_up(pixels(), at_once) <= 32;
}

std::optional<Box> Box::resized(const Correlation& layer, const GpuTarget& target) const {
  const Box tensor = (of_output ? output_box : input_box)(layer, element_bytes, 1);
  Box other = *this;
  other.size = tensor.size;
  other.stride = tensor.stride;
  other.channel_stride = tensor.channel_stride;
  const bool aligned = other.row_vector() % across == 0 &&
                       (copy != CopyMethod::async || other.unit_bytes() >= unit_bytes()) &&
                       (copy != CopyMethod::tma || other.allows_tma(target)) &&
                       other.is_flat() == is_flat();
  return aligned ? std::optional(other) : std::nullopt;
}

Box input_box(const Correlation& layer, int element_bytes, Index merged) {
  Box box{.element_bytes = element_bytes,
          .channels = layer.groups * layer.in,
          .channel_stride = layer.in_channel_stride,
          .block_channels = merged * layer.in,
          .fold_step = layer.axes[width_axis].dilation,
          .longest_run = layer.longest_run,
          .second_channels = layer.second_channels};
  for (int axis = 0; axis <= width_axis; ++axis) {
    const Axis& a = layer.axes[axis];
    box.size[axis] = a.in;
    box.stride[axis] = a.in_stride;
    if (a.samples) box.sample_axis = axis;
    if (a.cached > 0) box.frame_axis = axis;
    box.second_frames += a.cached;
  }
  return box;
}

Box output_box(const Correlation& layer, int element_bytes, Index merged) {
  Box box{.element_bytes = element_bytes,
          .of_output = true,
          .channels = layer.groups * layer.out,
          .channel_stride = layer.out_channel_stride,
          .block_channels = merged * layer.out,
          .longest_run = layer.longest_run};
  for (int axis = 0; axis <= width_axis; ++axis) {
    const Axis& a = layer.axes[axis];
    box.size[axis] = a.spread.phases > 1 ? a.spread.size : a.out;
    box.stride[axis] = a.out_stride / a.spread.phases;
  }
  return box;
}

std::vector<Index> InputReach::origins(const Axis& axis) const {
  std::vector<Index> all = starts;
  for (Index& start : all) start -= axis.pad;
  return all;
}

std::vector<InputReach> reaches_of(const Axis& axis) {
  std::vector<InputReach> reaches{reach_with(axis, 1, false)};
  const Index classes = axis.dilation / std::gcd(axis.dilation, axis.stride);
  if (classes > 1) reaches.push_back(reach_with(axis, classes, false));
  if (reaches[0].halo > 32 * (axis.taps - 1)) reaches.push_back(reach_with(axis, 1, true));
  return reaches;
}

InputReach folded_reach(const Axis& axis) { return reach_with({.stride = axis.stride}, 1, false); }

}  // namespace tensorpath::conv

#include "kernels/conv_gpu/channel_box.hpp"

#include <algorithm>

#include "core/base/numbers.hpp"
#include "kernels/common/rewrite.hpp"
#include "kernels/common/source.hpp"
#include "kernels/conv_gpu/cycles.hpp"

namespace tensorpath::conv {

std::string ChannelBox::constant(std::string_view name) const {
  return fmt::format(
      "struct {} {{\n  static constexpr ChannelBox box{{{}, {{{}}}, {}, {}, {}, {}, {}, "
      "{}}};\n}};\n",
      name, of_output, fmt::join(extent, ", "), vector, lead, row_pitch, plane_pitch, skew,
      skewed_rows);
}

std::variant<Correlation, Refusal> depthwise_form(const Task& task, Instructions instructions) {
  if (task.changes_input() || task.gates() || task.after.residual ||
      task.after.norm != ChannelNorm::none)
    return Refusal{"of a block's steps, it takes only an activation after it, and statistics"};
  auto form = matrix_form(task, instructions);
  const auto* layer = std::get_if<Correlation>(&form);
  if (layer == nullptr) return form;
  const Axis& width = layer->axes[width_axis];
  if (layer->in > 1 || layer->out > 4 || width.in_stride != 1 || width.out_stride != 1 ||
      layer->phases() > 1)
    return Refusal{"it is for channels-first depthwise layers"};
  if (std::ranges::any_of(layer->axes,
                          [](const Axis& a) { return a.span() > 256 || a.stride > 16; }))
    return Refusal{"the kernel reaches too far"};
  if (layer->axes[1].samples || layer->axes[2].samples)
    return Refusal{"its tiles would span samples"};
  return form;
}

Index resident_blocks(const GpuTarget& target, Index warps, Index registers, Index shared_bytes) {
  return std::min({target.shared_bytes / (shared_bytes + 1024),
                   register_budget(256) * 8 / round_up(registers, 8) / round_up(warps, 4),
                   32 / warps, Index{8}});
}

Point reach_of(const Correlation& layer, const Point& tile) {
  Point all{};
  for (int axis = 0; axis < width_axis; ++axis)
    all[axis] = ((tile[axis] - 1) * layer.axes[axis].stride) + layer.axes[axis].span();
  return all;
}

Point tile_counts(const Correlation& layer, const Point& tile) {
  Point all{};
  for (int axis = 0; axis <= width_axis; ++axis)
    all[axis] = divide_up(layer.axes[axis].out, tile[axis]);
  return all;
}

}  // namespace tensorpath::conv

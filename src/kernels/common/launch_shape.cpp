#include "kernels/common/launch_shape.hpp"

#include <algorithm>
#include <bit>

namespace tensorpath::conv {
namespace {

/// A number under 2^31 times the low half, shifted down by the high half, is its quotient.
Index reciprocal_of(Index divisor) {
  if (divisor >= Index{1} << 31) return 0;
  const Index shift = 31 + static_cast<Index>(std::bit_width<std::uint64_t>(divisor - 1));
  return (shift << 32) | divide_up(Index{1} << shift, divisor);
}

}  // namespace

KernelSizes::KernelSizes(const Task& task) : given{task.problem.batch, 1, 1, 1} {
  for (int axis = 0; axis <= width_axis; ++axis) {
    x[axis] = task.layer.axes[axis].in;
    y[axis] = task.layer.axes[axis].out;
  }
  std::ranges::copy(task.problem.input, given.end() - task.rank);
}

KernelSizes::KernelSizes(const Task& task, const Correlation& tiled, const Point& tile_counts)
    : KernelSizes(task) {
  for (int axis = 0; axis <= width_axis; ++axis) {
    const Axis& a = tiled.axes[axis];
    in[axis] = a.in;
    out[axis] = a.out;
    in_stride[axis] = a.in_stride;
    out_stride[axis] = a.out_stride;
    spread_size[axis] = a.spread.size;
    reciprocals[axis] = reciprocal_of(tile_counts[axis]);
  }
  in_channel_stride = tiled.in_channel_stride;
  out_channel_stride = tiled.out_channel_stride;
  counts = tile_counts;
}

KernelSizes KernelSizes::opened(const Correlation& tiled) const {
  KernelSizes all = *this;
  for (int axis = 0; axis <= width_axis; ++axis) {
    all.x[axis] = all.y[axis] = all.given[axis] = open;
    if (!tiled.axes[axis].varies) continue;
    all.in[axis] = all.out[axis] = all.spread_size[axis] = open;
    all.counts[axis] = all.reciprocals[axis] = open;
    // Along the width, the layout alone sets the strides.
    if (axis < width_axis) all.in_stride[axis] = all.out_stride[axis] = open;
  }
  if (in_channel_stride > 1) all.in_channel_stride = open;
  if (out_channel_stride > 1) all.out_channel_stride = open;
  all.items = all.ctas = all.planes = all.sample_items = all.records = open;
  return all;
}

bool KernelSizes::admits(const KernelSizes& launched) const {
  return std::ranges::equal(std::bit_cast<Flat>(*this), std::bit_cast<Flat>(launched),
                            [](Index fixed, Index size) { return fixed == open || fixed == size; });
}

void LaunchShape::add_weight_sums(Index sums, Index ctas) {
  sizes.ctas = ctas;
  workspace_bytes = ctas * sums * 4;
  finish = {divide_up(sums, finish_runs(sums) * 128), 256, 1024 + (256 * 16)};
}

void LaunchShape::add_statistics(const Task& task, Index records) {
  if (!task.has_statistics()) return;
  constexpr Index channels_at_once = 4;  // as in kernels/statistics.cuh
  const Index samples = task.statistics_samples();
  sizes.records = records / samples;
  workspace_bytes = records * task.result_channels() * 8;
  const auto threads = static_cast<int>(std::bit_ceil<std::uint64_t>(
      std::clamp<Index>(sizes.records * channels_at_once / 8, 32, 1024)));
  finish = {samples * divide_up(task.result_channels(), channels_at_once), threads, threads * 16};
}

}  // namespace tensorpath::conv

#pragma once

#include <array>
#include <optional>

#include "hardware/cuda/driver.hpp"
#include "kernels/common/task.hpp"

// All of a launch that depends on the batch and the spatial sizes.
namespace tensorpath::conv {

/// As Sizes in kernels/launch.cuh.
struct KernelSizes {
  /// Of the axes that the tiles walk along.
  Point in{}, out{}, in_stride{}, out_stride{}, spread_size{};
  Index in_channel_stride = 0, out_channel_stride = 0;
  Point counts{}, reciprocals{};
  Index items = 0, ctas = 0, planes = 0;
  Index sample_items = 0,
        records = 0;  ///< The items and the partial sums of one set of statistics.
  /// Of the convolution's two tensors, and of the input as it is given.
  Point x{}, y{}, given{};

  using Flat = std::array<Index, 47>;
  static constexpr Index open = -1;

  KernelSizes() = default;
  explicit KernelSizes(const Task& task);
  KernelSizes(const Task& task, const Correlation& tiled, const Point& tile_counts);

  /// With `open` for each that a kernel for any size takes from its launch.
  [[nodiscard]] KernelSizes opened(const Correlation& tiled) const;
  /// Whether a kernel that was compiled with these can be launched with those.
  [[nodiscard]] bool admits(const KernelSizes& launched) const;
};

struct LaunchShape {
  KernelSizes sizes;
  cuda::Grid convolve;
  cuda::Grid finish;  ///< Runs after `convolve`, if it has blocks.
  Index workspace_bytes = 0;
  std::optional<cuda::TensorMapShape> first_map;
  std::optional<cuda::TensorMapShape> second_map;
  double cycles = 0;  ///< A rough estimate.

  /// Makes room for `records` partial statistics of each channel, and has `finish` add them up.
  void add_statistics(const Task& task, Index records);
  /// Makes room for `ctas` parts of a weight gradient, of `sums` floats each, likewise.
  void add_weight_sums(Index sums, Index ctas);
};

/// The runs of 128 sums that a block of kernels/weight_sums.cuh takes. Many sums mean few parts,
/// which one thread can add up alone.
inline Index finish_runs(Index sums) {
  if (sums >= 1 << 20) return 8;
  return sums >= 1 << 17 ? 4 : 1;
}

/// As Launch in kernels/launch.cuh.
struct LaunchArguments {
  KernelSizes sizes;
  Extras extras;
};

}  // namespace tensorpath::conv

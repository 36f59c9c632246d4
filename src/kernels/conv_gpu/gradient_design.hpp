#pragma once

#include <array>
#include <optional>
#include <string>

#include "kernels/conv_gpu/blocking.hpp"

namespace tensorpath::conv {

/// One way to run kernels/weight_gradient.cuh.
struct GradientDesign {
  Task task;
  GpuTarget target;
  Instructions instructions;
  Correlation layer;
  /// Along this axis the taps move over dy and not over x, so that one load of x serves them all.
  std::optional<int> shift_axis;
  std::array<InputReach, 4> reaches;
  Blocking blocking;
  Point tile{1, 1, 1, 1};
  Box x;
  Box dy;
  /// A band is octets of x that meet the same octets of dy; on the diagonal, only those.
  Index bands = 1;
  Index band_in = 0;
  Index band_out = 0;
  bool diagonal = false;
  Index pairs = 0;  ///< Of strips, in a job.
  Index warps = 8;
  Index loaders = 0;  ///< Further warps, which only load.
  Index sharers = 1;
  Index parts = 1;
  Index batch = 1;  ///< Steps whose products wgmma runs without a wait.
  Index stages = 2;
  Index ctas = 1;
  double cycles = 0;

  [[nodiscard]] bool uses_wgmma() const { return instructions == Instructions::wgmma; }
  /// Warps that multiply the same octets of dy together.
  [[nodiscard]] Index team() const { return uses_wgmma() ? 4 : 1; }
  [[nodiscard]] Index shifts() const { return shift_axis ? layer.axes[*shift_axis].taps : 1; }
  /// Those that the strips stand for.
  [[nodiscard]] Index taps() const { return layer.taps() / x.fold / shifts(); }
  /// Octets of sums beside each pair of strips.
  [[nodiscard]] Index columns() const { return shifts() * band_out; }
  /// Chunks in an octet, which is eight channels.
  [[nodiscard]] Index octet() const { return 8 / task.chunk(); }
  [[nodiscard]] Index steps() const { return volume(tile) / 16 * octet(); }
  /// Those that a thread needs for each pair, and besides, with wgmma's batch at 1.
  [[nodiscard]] Index pair_registers() const {
    return (4 * columns()) + octet() + (uses_wgmma() ? 4 : 0);
  }
  [[nodiscard]] Index other_registers() const { return uses_wgmma() ? 36 : 64 + (2 * columns()); }
  [[nodiscard]] Index loading_threads() const { return 32 * (loaders > 0 ? loaders : warps); }
  [[nodiscard]] Index boxes() const;
  [[nodiscard]] Index stage_bytes() const;
  /// What the sharers need to add their sums up.
  [[nodiscard]] Index meeting_bytes() const { return sharers > 1 ? block_sums() * 4 : 0; }
  /// An axis as the tiles walk along it.
  [[nodiscard]] Axis walked(int axis) const;
  [[nodiscard]] std::string describe() const;
  [[nodiscard]] Recipe recipe() const;

  /// Shares the items out, and estimates the whole. False if they are too many to count.
  bool choose_ctas();

 private:
  [[nodiscard]] Index slices() const {
    return divide_up(x.block_channels * x.fold, x.chunks * task.chunk());
  }
  [[nodiscard]] Index blocks() const { return blocking.blocks(layer) * slices() * parts; }
  [[nodiscard]] Index block_sums() const { return warps / sharers * pairs * columns() * 128; }
  [[nodiscard]] Index sums() const { return blocks() * block_sums(); }
  [[nodiscard]] Index barriers_at() const {
    return std::max(stages * stage_bytes(), meeting_bytes());
  }
  [[nodiscard]] Index dy_at() const;
  /// The octets in one wgmma, which must be evenly spaced.
  [[nodiscard]] Index product_octets() const;
  [[nodiscard]] double product_cycles() const;
  [[nodiscard]] Point counts() const;
  [[nodiscard]] std::string strip(Index flat_tap, Index which) const;
  [[nodiscard]] std::string tables() const;
  [[nodiscard]] LaunchShape shape() const;
  [[nodiscard]] std::optional<LaunchShape> shape_for(const Task& other) const;
};

}  // namespace tensorpath::conv

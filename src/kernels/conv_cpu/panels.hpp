#pragma once

#include <string>
#include <vector>

#include "kernels/conv_cpu/windows.hpp"

// The `gemm` implementation's forward pass and data gradient: the windows of a block of pixels,
// times one panel of the weights after another. The columns are the phases, and within each phase
// the output channels of one group.
namespace tensorpath::conv::host {

/// The columns whose sums fit the registers.
struct Panel {
  IndexRange columns;
  std::vector<IndexRange> steps;  ///< Those that have a weight in one of its phases.
  Index start = 0;  ///< In a group's packed weights: its bias, and a row for each such step.
  Index pitch = 0;
};

struct PanelDesign {
  HostRequest request;
  Correlation layer;
  Index pixels = 1, panels = 1;  ///< Of an item.
  Index panel_count = 1;
  bool prefetches = false;

  [[nodiscard]] Index steps() const { return layer.taps() * layer.in; }
  [[nodiscard]] Index columns() const { return layer.phases() * layer.out; }
  /// Whether a panel has several phases, so that some multiply by zeros that they do not have.
  [[nodiscard]] bool mixes_phases() const {
    return layer.phases() > 1 && layer.out < request.kernels->lanes;
  }
  [[nodiscard]] Index panel_columns() const {
    return panel_width(mixes_phases() ? columns() : layer.out, request.kernels->lanes,
                       request.kernels->panel_vectors);
  }
  /// The steps that are staged at once.
  [[nodiscard]] Index chunk() const { return even_part(steps(), 576, block_channels); }
  /// Whether only the windows that meet the padding are staged.
  [[nodiscard]] bool reads_inner_parts() const {
    return layer.phases() == 1 && chunk() >= steps() && Windows(request, layer).have_inner_parts();
  }
  [[nodiscard]] bool stages_output() const {
    return request.task.type != Type::fp32 || layer.out_channel_stride != 1 || layer.phases() > 1;
  }
  [[nodiscard]] Index sums_pitch() const {
    return odd_pitch(std::min(columns(), panels * panel_columns()));
  }
  [[nodiscard]] Index sums_floats() const { return stages_output() ? pixels * sums_pitch() : 0; }
  /// For the phases of the width, side by side.
  [[nodiscard]] Index line_floats() const {
    return layer.phases() > 1 ? pixels * layer.axes[width_axis].spread.phases * layer.out : 0;
  }
  [[nodiscard]] Index items() const {
    return layer.groups * divide_up(panel_count, panels) * divide_up(pixels_of(layer), pixels);
  }
  [[nodiscard]] Index scratch_bytes() const;
  [[nodiscard]] std::string describe() const;
};

class PanelRunner final : public BlockRunner {
 public:
  explicit PanelRunner(PanelDesign design);

  [[nodiscard]] std::size_t packed_bytes() const override;
  [[nodiscard]] std::size_t workspace_bytes() const override;
  void pack(const void* weights, const void* bias, void* packed,
            cuda::Stream stream) const override;
  void run_block(const void* first, const void* second, void* result, const Extras& extras,
                 void* workspace, cuda::Stream stream) const override;

 private:
  void pack_panel(const Panel& panel, Index group, const void* weights, float* rows) const;

  PanelDesign d_;
  Windows windows_;
  std::vector<Panel> panels_;
  Index group_floats_ = 0;
};

}  // namespace tensorpath::conv::host

#include "kernels/conv_cpu/tiled_input.hpp"

#include "kernels/conv_cpu/elements.hpp"

namespace tensorpath::conv::host {

TiledInput::TiledInput(const TiledDesign& design, const void* input, float* points, float* stage,
                       Margins* margins)
    : d_(design),
      task_(design.request.task),
      planes_(design.depth),
      input_(input),
      points_(points),
      stage_(stage),
      margins_(margins) {
  for (Index phase = 0; phase < d_.phases(); ++phase) in_[phase] = TiledSide(design, phase);
}

void TiledInput::locate(const TiledBlock& block) {
  for (Index phase = 0; phase < d_.separate_phases(); ++phase) in_[phase].locate(block);
}

void TiledInput::transform(const TiledBlock& block, Index plane, Index channel, bool keeps) const {
  for_each_plane(
      block, plane, first_new_tap(plane, keeps), [&](Index slot, Index at, Index /*tap*/) {
        for (Index phase = 0; phase < d_.separate_phases(); ++phase)
          transform_plane(block, in_[phase], channel, (slot * d_.separate_phases()) + phase, at);
      });
}

void TiledInput::fetch(const TiledBlock& block, Index plane, Index channel, bool keeps,
                       Lookahead& lookahead) const {
  for_each_plane(
      block, plane, first_new_tap(plane, keeps), [&](Index /*slot*/, Index at, Index /*tap*/) {
        // The phases of the width share their cache lines, unless a pixel fills lines of its own.
        const Index step = d_.width.axis.in_stride < block_channels ? d_.width.phases() : 1;
        for (Index phase = 0; phase < d_.phases(); phase += step) {
          in_[phase].fetch(block, address_of(input_, source_of(block, channel, at), task_),
                           std::min(d_.inputs, d_.layer.in - channel), lookahead);
        }
      });
}

/// Of a slot's first tile, for one channel of each phase that the slot holds.
Screen TiledInput::screen_of(Index slot) const {
  if (margins_ == nullptr) return {};
  const bool all = d_.height.phases_overlap() && d_.width.phases_overlap();
  if (d_.merges_phases()) return {margins_of(slot), false, all ? d_.phases() : 1};
  return {margins_of(slot), false, all || slot % d_.phases() == 0 ? 1 : 0};
}

void TiledInput::transform_plane(const TiledBlock& b, const TiledSide& in, Index first, Index slot,
                                 Index at) const {
  const Index channels = std::min(d_.inputs, d_.layer.in - first);
  float* const points = points_ + (slot * d_.slot_pitch());
  const auto screen = [one = screen_of(slot)](Index tile, Index from, Index count) {
    return one.margins == nullptr
               ? one
               : Screen{one.margins + tile, from > 0, one.witness_channels * count};
  };
  if (!in.is_staged()) {
    const Index source = source_of(b, first, at);
    d_.request.kernels->to_points(
        in.transform(0, b.rows * b.columns, channels), static_cast<const float*>(input_) + source,
        task_.first_elements() - source, points, screen(0, first, channels));
    return;
  }
  for (Index row = 0; row < b.rows; ++row) {
    for (Index channel = 0; channel < channels; channel += block_channels) {
      const Index count = std::min(block_channels, channels - channel);
      const Index source = source_of(b, first + channel, at);
      const std::span<const TiledSide> sides =
          d_.merges_phases() ? std::span(in_).first(d_.phases()) : std::span(&in, 1);
      if (d_.merges_phases()) std::fill_n(stage_, d_.stage_floats(), 0.0F);
      float* lanes = stage_;
      for (const TiledSide& side : sides) {
        side.stage(b, row, address_of(input_, source, task_), count, lanes);
        lanes += count;
      }
      d_.request.kernels->to_points(
          in.transform(row * b.columns, b.columns, count * std::ssize(sides)), stage_,
          d_.stage_floats(),
          points + (channel / block_channels * d_.block_pitch()) +
              (row * b.columns * block_channels),
          screen(row * b.columns, first + channel, count));
    }
  }
}

}  // namespace tensorpath::conv::host

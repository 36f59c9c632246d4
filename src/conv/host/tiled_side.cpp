#include "conv/host/tiled_side.hpp"

namespace tensorpath::conv::host {

Side::Side(const TiledDesign& design, Index phase)
    : d_(&design),
      is_input_(phase != output),
      staged_(is_input_ ? design.stages_input() : design.stages_output()),
      channel_stride_(is_input_ ? design.layer.in_channel_stride : design.layer.out_channel_stride),
      height_(line_of(design.height, is_input_ ? phase / design.width.phases() : output)),
      width_(line_of(design.width, is_input_ ? phase % design.width.phases() : output)) {}

Side::Line Side::line_of(const TiledAxis& tiled, Index phase) {
  const Axis& a = tiled.axis;
  if (phase == output) return {a.out, a.out_stride, 0, tiled.outputs(), 0};
  const Index first = floor_mod(phase - a.pad, a.stride);
  return {divide_up(a.in - first, a.stride), a.in_stride * a.stride,
          (first - phase + a.pad) / a.stride, tiled.points(), first * a.in_stride};
}

Side::Row Side::row(Index number) const {
  const auto stride = is_input_ ? &Axis::in_stride : &Axis::out_stride;
  const Index top = d_->height.start(take_digit(number, d_->height.tiles())) - height_.pad;
  const Index inner = take_digit(number, d_->images[1].out);
  return {(number * (d_->images[0].*stride)) + (inner * (d_->images[1].*stride)) + height_.origin +
              width_.origin + (top * height_.step),
          {top, d_->height.axis.dilation, height_.extent, height_.size}};
}

void Side::locate(const TiledBlock& block) {
  const Index dilation = staged_dilation();
  for (Index i = 0; i < block.columns; ++i) {
    const Index left = d_->width.start(block.column + i) - width_.pad;
    const Inside columns(left, d_->width.axis.dilation, width_.extent, width_.size);
    const Index place = (i / dilation * dilation * d_->width.outputs()) + (i % dilation);
    spots_[i] = {staged_ ? place * block_channels : left * width_.step, 0, 0,
                 static_cast<std::uint8_t>(columns.first), static_cast<std::uint8_t>(columns.end)};
  }
  // The first row is the pattern for all, so it comes last.
  for (Index number = block.rows - 1; number >= 0; --number) {
    const Row tiles = row(block.row + number);
    for (Index i = 0; i < block.columns; ++i) {
      Spot& spot = spots_[(number * block.columns) + i] = spots_[i];
      spot.offset += staged_ ? 0 : tiles.offset;
      spot.first_row = tiles.points.first;
      spot.end_row = tiles.points.end;
      // The phases' edges differ, so the stage has their padding in it.
      if (is_input_ && d_->merges_phases())
        spot = {spot.offset, 0, static_cast<std::uint8_t>(height_.extent), 0,
                static_cast<std::uint8_t>(width_.extent)};
    }
  }
}

Transform Side::transform(Index first_tile, Index tiles, Index channels) const {
  return {std::span(spots_).subspan(first_tile, tiles),
          d_->height.scheme,
          d_->width.scheme,
          staged_ ? d_->stage_pitch() : row_step(),
          staged_ ? staged_dilation() * block_channels : d_->width.axis.dilation * width_.step,
          channels,
          d_->position_pitch(is_input_ ? d_->inputs : d_->outputs),
          d_->block_pitch()};
}

}  // namespace tensorpath::conv::host

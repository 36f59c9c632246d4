#include "kernels/conv_cpu/tiled_side.hpp"

namespace tensorpath::conv::host {

TiledSide::TiledSide(const TiledDesign& design, Index phase)
    : d_(&design),
      is_input_(phase != output),
      staged_(is_input_ ? design.stages_input() : design.stages_output()),
      channel_stride_(is_input_ ? design.layer.in_channel_stride : design.layer.out_channel_stride),
      tiles_down_(design.height.tiles()),
      height_(line_of(design.height, is_input_ ? phase / design.width.phases() : output)),
      width_(line_of(design.width, is_input_ ? phase % design.width.phases() : output)) {}

TiledSide::Line TiledSide::line_of(const TiledAxis& tiled, Index phase) {
  const Axis& a = tiled.axis;
  if (phase == output) return {a.out, a.out_stride, 0, tiled.outputs(), 0};
  const Index first = floor_mod(phase - a.pad, a.stride);
  return {divide_up(a.in - first, a.stride),
          a.in_stride * a.stride,
          (first - phase + a.pad) / a.stride,
          tiled.points(),
          first * a.in_stride,
          tiled.witnesses(tiled.outputs())};
}

inline std::array<std::uint8_t, 2> TiledSide::witnesses_of(const TiledAxis& tiled, const Line& line,
                                                           Index first_point) {
  const Axis& a = tiled.axis;
  const Index left = a.out - (first_point + line.pad);
  return left > tiled.band() - a.dilation ? line.witnesses
                                          : tiled.witnesses(divide_up(left, a.dilation));
}

TiledSide::Row TiledSide::row(Index number) const {
  const auto stride = is_input_ ? &Axis::in_stride : &Axis::out_stride;
  const Index top = d_->height.start(take_digit(number, tiles_down_)) - height_.pad;
  const Index inner = take_digit(number, d_->images[1].out);
  return {(number * (d_->images[0].*stride)) + (inner * (d_->images[1].*stride)) + height_.origin +
              width_.origin + (top * height_.step),
          {top, d_->height.axis.dilation, height_.extent, height_.size},
          top};
}

void TiledSide::locate(const TiledBlock& block) {
  const Index dilation = d_->width.axis.dilation;
  const Index interleaved = staged_dilation();
  // The phases' edges differ, so the stage has their padding in it.
  const bool padded = is_input_ && d_->merges_phases();
  for (Index number = 0; number < block.rows; ++number) {
    const Row tiles = row(block.row + number);
    const Inside rows = padded ? Inside(0, 1, height_.extent, height_.extent) : tiles.points;
    Spot spot{.first_row = static_cast<std::uint8_t>(rows.first),
              .end_row = static_cast<std::uint8_t>(rows.end),
              .witness_rows = witnesses_of(d_->height, height_, tiles.top)};
    // A block's columns are whole bands, or lie within one.
    Index band_left = d_->width.start(block.column) - width_.pad;
    for (Index first = 0; first < block.columns;
         first += interleaved, band_left += d_->width.band()) {
      for (Index i = 0; i < std::min(interleaved, block.columns - first); ++i) {
        const Index left = band_left + i;
        const Inside columns = padded ? Inside(0, 1, width_.extent, width_.extent)
                                      : Inside(left, dilation, width_.extent, width_.size);
        spot.offset = staged_ ? ((first * d_->width.outputs()) + i) * block_channels
                              : tiles.offset + (left * width_.step);
        spot.first_column = columns.first;
        spot.end_column = columns.end;
        spot.witness_columns = witnesses_of(d_->width, width_, left);
        spots_[(number * block.columns) + first + i] = spot;
      }
    }
  }
}

void TiledSide::stage(const TiledBlock& block, Index row, const std::byte* plane, Index channels,
                      float* to) const {
  const Task& task = d_->request.task;
  const auto widen = d_->request.kernels->widen[task.type == Type::bf16 ? 1 : 0];
  for_each_stretch(block, row, [&](Index offset, Index pixels, Index place) {
    widen({plane + (offset * task.element_bytes()), pixel_step(), channel_stride_, to + place,
           block_channels, pixels, channels});
  });
}

void TiledSide::fetch(const TiledBlock& block, const std::byte* plane, Index channels,
                      Lookahead& lookahead) const {
  const Index size = d_->request.task.element_bytes();
  for (Index row = 0; row < block.rows; ++row) {
    for_each_stretch(block, row, [&](Index offset, Index pixels, Index /*place*/) {
      if (channel_stride_ == 1) {
        lookahead.add(plane + (offset * size), channels * size, pixels, pixel_step() * size);
      } else if (pixel_step() <= 2) {
        lookahead.add(plane + (offset * size), pixels * pixel_step() * size, channels,
                      channel_stride_ * size);
      }
    });
  }
}

Transform TiledSide::transform(Index first_tile, Index tiles, Index channels) const {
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

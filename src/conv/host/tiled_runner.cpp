// Works through the blocks of `winograd` and `gemm`.

#include <algorithm>
#include <array>

#include "base/numbers.hpp"
#include "conv/host/elements.hpp"
#include "conv/host/parallel.hpp"
#include "conv/host/tiled.hpp"

namespace tensorpath::conv::host {
namespace {

struct TiledBlock {
  Index column, columns, row, rows;  ///< In tiles.
  Classes::Stretch planes;
  Index out, outputs, group;
};

/// The input or the output, as the tiles of one block see it.
class Side {
 public:
  /// A row of the block's tiles.
  struct Row {
    Index offset;  ///< Of its first point's row, which may be in the padding, in column 0.
    Inside points;
  };
  /// Neighbouring pixels of a row, and where they are on the stage.
  struct Span {
    Index column, count, place;
  };

  Side(const TiledDesign& d, bool input)
      : channel_stride(input ? d.layer.in_channel_stride : d.layer.out_channel_stride),
        staged(input ? d.stages_input() : d.stages_output()),
        d_(d),
        input_(input),
        stride_(input ? &Axis::in_stride : &Axis::out_stride),
        size_(input ? &Axis::in : &Axis::out) {}

  const Index channel_stride;
  const bool staged;

  [[nodiscard]] Index row_step() const {
    return d_.height.axis.dilation * (d_.height.axis.*stride_);
  }
  [[nodiscard]] Index pixel_step() const { return d_.width.axis.*stride_; }

  [[nodiscard]] Row row(Index number) const {
    const Axis& axis = d_.height.axis;
    const Index top = first_of(d_.height, take_digit(number, d_.height.tiles()));
    const Index inner = take_digit(number, d_.images[1].out);
    return {(number * (d_.images[0].*stride_)) + (inner * (d_.images[1].*stride_)) +
                (top * (axis.*stride_)),
            {top, axis.dilation, extent(d_.height), axis.*size_}};
  }

  /// On the stage, the gaps that a wide dilation leaves between a block's tiles are closed.
  [[nodiscard]] Index staged_dilation() const {
    return std::min(d_.width.axis.dilation, d_.columns);
  }

  template <typename Visit>
  void for_each_span(const TiledBlock& b, Visit visit) const {
    const Index dilation = d_.width.axis.dilation;
    const Index left = first_of(d_.width, b.column);
    const auto clipped = [&](Index start, Index count, Index place) {
      const Inside inside(start, 1, count, d_.width.axis.*size_);
      if (inside.count() > 0)
        visit(Span{start + inside.first, inside.count(), place + inside.first});
    };
    if (d_.columns >= dilation) {
      const Index bands = divide_up(b.columns, dilation);
      clipped(left, ((bands - 1) * d_.width.band()) + (extent(d_.width) * dilation), 0);
      return;
    }
    for (Index point = 0; point < extent(d_.width); ++point)
      clipped(left + (point * dilation), b.columns, point * d_.columns);
  }

  /// Lists the block's tiles: in a plane of the tensor, or each row of them on the stage.
  void locate(const TiledBlock& b) {
    const Axis& width = d_.width.axis;
    const Index dilation = staged_dilation();
    for (Index i = 0; i < b.columns; ++i) {
      const Index left = first_of(d_.width, b.column + i);
      const Inside columns(left, width.dilation, extent(d_.width), width.*size_);
      const Index place = (i / dilation * dilation * d_.width.outputs()) + (i % dilation);
      spots_[i] = {staged ? place * block_channels : left * pixel_step(), 0, 0,
                   static_cast<std::uint8_t>(columns.first),
                   static_cast<std::uint8_t>(columns.end)};
    }
    for (Index r = b.rows - 1; r >= 0; --r) {
      const Row tiles = row(b.row + r);
      for (Index i = 0; i < b.columns; ++i) {
        Spot& spot = spots_[(r * b.columns) + i] = spots_[i];
        spot.offset += staged ? 0 : tiles.offset;
        spot.first_row = tiles.points.first;
        spot.end_row = tiles.points.end;
      }
    }
  }

  [[nodiscard]] Transform transform(Index first_tile, Index tiles, Index channels) const {
    return {std::span(spots_).subspan(first_tile, tiles),
            d_.height.scheme,
            d_.width.scheme,
            staged ? d_.stage_pitch() : row_step(),
            staged ? staged_dilation() * block_channels : d_.width.axis.dilation * pixel_step(),
            channels,
            d_.position_pitch(input_ ? d_.inputs : d_.outputs),
            d_.block_pitch()};
  }

 private:
  [[nodiscard]] Index extent(const TiledAxis& tiled) const {
    return input_ ? tiled.points() : tiled.outputs();
  }
  [[nodiscard]] Index first_of(const TiledAxis& tiled, Index tile) const {
    return tiled.start(tile) - (input_ ? tiled.axis.pad : 0);
  }

  const TiledDesign& d_;
  bool input_;
  Index Axis::* stride_;
  Index Axis::* size_;
  std::array<Spot, most_tiles> spots_;
};

class TiledWorker {
 public:
  TiledWorker(const TiledDesign& design, const void* input, const float* packed, void* output,
              std::byte* scratch)
      : d_(design),
        task_(design.request.task),
        kernels_(*design.request.kernels),
        planes_(design.depth),
        in_(design, true),
        out_(design, false),
        input_(input),
        packed_(packed),
        output_(output),
        points_(reinterpret_cast<float*>(scratch)),
        sums_(points_ + (d_.depth.taps * d_.slot_pitch())),
        stage_(sums_ + d_.sums_floats()),
        segments_(reinterpret_cast<Segment*>(stage_ + d_.stage_floats())),
        items_(d_.items()),
        streams_(is_worth_streaming(design.request, output) &&
                 (out_.staged
                      ? d_.width.axis.dilation <= d_.columns && d_.lanes() == block_channels &&
                            d_.width.axis.out % block_channels == 0 &&
                            d_.columns * d_.width.outputs() % block_channels == 0
                      : d_.layer.out % block_channels == 0)) {}

  void run(Index item) {
    const TiledBlock block = block_of(item);
    in_.locate(block);
    out_.locate(block);
    for (Index plane = 0; plane < block.planes.length; ++plane) {
      for (Index channel = 0; channel < d_.layer.in; channel += d_.inputs) {
        for_each_new_plane(
            block, plane, [&](Index slot, Index at) { transform_input(block, channel, slot, at); });
        look_ahead(item, block, plane, channel);
        multiply(block, plane, channel);
      }
      transform_output(block, plane);
    }
  }

  void finish() const { kernels_.finish_streaming(); }

 private:
  [[nodiscard]] TiledBlock block_of(Index item) const {
    TiledBlock b{};
    const Index piece = take_digit(item, d_.pieces_of_row());
    const Index band = std::max(d_.width.axis.dilation, d_.columns);
    const Index pieces = divide_up(band, d_.columns);
    b.column = (piece / pieces * band) + (piece % pieces * d_.columns);
    b.columns = std::min({d_.columns, band - (b.column % band), d_.width.tiles() - b.column});
    b.row = take_digit(item, divide_up(d_.tile_rows(), d_.rows)) * d_.rows;
    b.rows = std::min(d_.rows, d_.tile_rows() - b.row);
    b.planes = planes_.stretch(d_.depth, take_digit(item, planes_.stretches(d_.planes)), d_.planes);
    // These come last, so that a thread stays with its share of the weights.
    b.out = take_digit(item, divide_up(d_.layer.out, d_.outputs)) * d_.outputs;
    b.outputs = std::min(d_.outputs, d_.layer.out - b.out);
    b.group = item;
    return b;
  }

  /// Calls `visit` with the slot and the input plane of each tap from `first` on that is no
  /// padding.
  template <typename Visit>
  void for_each_plane(const TiledBlock& b, Index plane, Index first, Visit visit) const {
    const Axis& depth = d_.depth;
    const Index start = ((b.planes.first + (plane * planes_.spacing)) * depth.stride) - depth.pad;
    const Inside taps(start, depth.dilation, depth.taps, depth.in);
    for (Index tap = std::max(first, taps.first); tap < taps.end; ++tap)
      visit(((plane * planes_.advance) + tap) % depth.taps, start + (tap * depth.dilation), tap);
  }

  template <typename Visit>
  void for_each_new_plane(const TiledBlock& b, Index plane, Visit visit) const {
    const bool keeps = plane > 0 && d_.inputs == d_.layer.in;
    for_each_plane(b, plane, keeps ? d_.depth.taps - planes_.advance : 0,
                   [&](Index slot, Index at, Index /*tap*/) { visit(slot, at); });
  }

  /// Calls `visit` with the offset in a plane, the length and the place on the stage of each
  /// stretch of pixels in a row of tiles.
  template <typename Visit>
  void for_each_stretch(const Side& side, const TiledBlock& b, Index row, Visit visit) const {
    const Side::Row tiles = side.row(b.row + row);
    side.for_each_span(b, [&](const Side::Span& span) {
      for (Index point = tiles.points.first; point < tiles.points.end; ++point) {
        visit(tiles.offset + (point * side.row_step()) + (span.column * side.pixel_step()),
              span.count, stage_ + (point * d_.stage_pitch()) + (span.place * block_channels));
      }
    });
  }

  [[nodiscard]] Index source_of(const TiledBlock& b, Index channel, Index at) const {
    return (at * d_.depth.in_stride) + (((b.group * d_.layer.in) + channel) * in_.channel_stride);
  }

  [[nodiscard]] Index target_of(const TiledBlock& b, Index plane) const {
    return ((b.planes.first + (plane * planes_.spacing)) * d_.depth.out_stride) +
           (((b.group * d_.layer.out) + b.out) * out_.channel_stride);
  }

  void transform_input(const TiledBlock& b, Index first, Index slot, Index at) const {
    const Index channels = std::min(d_.inputs, d_.layer.in - first);
    float* const points = points_ + (slot * d_.slot_pitch());
    if (!in_.staged) {
      const Index source = source_of(b, first, at);
      kernels_.to_points(in_.transform(0, b.rows * b.columns, channels),
                         static_cast<const float*>(input_) + source,
                         task_.first_elements() - source, points);
      return;
    }
    const auto widen = kernels_.widen[task_.type == Type::bf16 ? 1 : 0];
    for (Index row = 0; row < b.rows; ++row) {
      for (Index channel = 0; channel < channels; channel += block_channels) {
        const Index count = std::min(block_channels, channels - channel);
        const Index source = source_of(b, first + channel, at);
        for_each_stretch(in_, b, row, [&](Index offset, Index pixels, float* place) {
          widen({address_of(input_, source + offset, task_), in_.pixel_step(), in_.channel_stride,
                 place, block_channels, pixels, count});
        });
        kernels_.to_points(in_.transform(row * b.columns, b.columns, count), stage_,
                           d_.stage_floats(),
                           points + (channel / block_channels * d_.block_pitch()) +
                               (row * b.columns * block_channels));
      }
    }
  }

  void transform_output(const TiledBlock& b, Index plane) const {
    const float* const bias = packed_ + (b.group * d_.group_floats()) + b.out;
    const Index target = target_of(b, plane);
    if (!out_.staged) {
      kernels_.to_pixels(out_.transform(0, b.rows * b.columns, b.outputs), sums_,
                         {bias, d_.last_vector() - b.out, task_.relu, streams_},
                         static_cast<float*>(output_) + target);
      return;
    }
    const auto narrow = kernels_.narrow[task_.type == Type::bf16 ? 1 : 0];
    for (Index row = 0; row < b.rows; ++row) {
      for (Index channel = 0; channel < b.outputs; channel += block_channels) {
        const Index count = std::min(block_channels, b.outputs - channel);
        kernels_.to_pixels(out_.transform(row * b.columns, b.columns, round_up(count, d_.lanes())),
                           sums_ + (channel / block_channels * d_.block_pitch()) +
                               (row * b.columns * block_channels),
                           {bias + channel, block_channels, task_.relu, false}, stage_);
        for_each_stretch(out_, b, row, [&](Index offset, Index pixels, const float* place) {
          void* const to =
              address_of(output_, target + (channel * out_.channel_stride) + offset, task_);
          if (out_.channel_stride == 1) {
            narrow({place, block_channels, 1, to, out_.pixel_step(), pixels, count});
          } else {
            narrow({place, 1, block_channels, to, out_.channel_stride, count, pixels, streams_});
          }
        });
      }
    }
  }

  void fetch(const Side& side, const TiledBlock& b, const std::byte* plane, Index channels) {
    const Index size = task_.element_bytes();
    for (Index row = 0; row < b.rows; ++row) {
      for_each_stretch(side, b, row, [&](Index offset, Index pixels, const float* /*place*/) {
        if (side.channel_stride == 1) {
          lookahead_.add(plane + (offset * size), channels * size, pixels,
                         side.pixel_step() * size);
        } else if (side.pixel_step() == 1) {
          lookahead_.add(plane + (offset * size), pixels * size, channels,
                         side.channel_stride * size);
        }
      });
    }
  }

  /// Asks for this step's output, and the input of the step after it.
  void look_ahead(Index item, TiledBlock b, Index plane, Index channel) {
    lookahead_.clear();
    channel += d_.inputs;
    if (channel >= d_.layer.in) {
      if (!streams_) fetch(out_, b, address_of(output_, target_of(b, plane), task_), b.outputs);
      channel = 0;
      ++plane;
    }
    if (plane == b.planes.length) {
      if (item + 1 == items_) return;
      b = block_of(item + 1);
      plane = 0;
    }
    for_each_new_plane(b, plane, [&](Index /*slot*/, Index at) {
      fetch(in_, b, address_of(input_, source_of(b, channel, at), task_),
            std::min(d_.inputs, d_.layer.in - channel));
    });
  }

  [[nodiscard]] std::span<const Segment> list_segments(const TiledBlock& b, Index plane,
                                                       Index first, Index channels) const {
    Segment* end = segments_;
    for (Index channel = 0; channel < channels; channel += block_channels) {
      const Index count = std::min(block_channels, channels - channel);
      for_each_plane(b, plane, 0, [&](Index slot, Index /*at*/, Index tap) {
        *end++ = {static_cast<std::int32_t>((slot * d_.slot_pitch()) +
                                            (channel / block_channels * d_.block_pitch())),
                  static_cast<std::int32_t>(((first + channel) * d_.depth.taps) + (tap * count)),
                  static_cast<std::int32_t>(count)};
      });
    }
    return {segments_, end};
  }

  void multiply(const TiledBlock& b, Index plane, Index first) {
    const Index lanes = d_.lanes();
    const Index channels = std::min(d_.inputs, d_.layer.in - first);
    const Index outputs = round_up(b.outputs, lanes);
    const Index input_pitch = d_.position_pitch(d_.inputs);
    const Index sums_pitch = d_.position_pitch(d_.outputs);
    const Index block_pitch = d_.block_pitch();
    const Index position_floats = d_.padded_outputs() * d_.steps();
    const float* const weights =
        packed_ + (b.group * d_.group_floats()) + d_.padded_outputs() + (b.out * d_.steps());
    Product p{.segments = list_segments(b, plane, first, channels),
              .second_vector = lanes == block_channels ? block_pitch : lanes,
              .tiles = round_up(b.rows * b.columns, 4),
              .resume = first > 0,
              .lookahead = &lookahead_};
    // The tiles that only fill the last four must hold no subnormals, which are slow.
    for (Index position = 0; p.tiles > b.rows * b.columns && position < d_.positions();
         ++position) {
      for (const Segment& segment : p.segments) {
        float* const tiles = points_ + (position * input_pitch) + segment.input;
        std::fill(tiles + (b.rows * b.columns * block_channels), tiles + (p.tiles * block_channels),
                  0.0F);
      }
    }
    const Index visits = std::max<Index>(std::ssize(p.segments), 1) *
                         divide_up(p.tiles, kernels_.product_tiles[outputs > lanes ? 1 : 0]);
    lookahead_.pace(visits * d_.positions() * divide_up(outputs, 2 * lanes));
    const Index weight_bytes = 4 * d_.positions() * d_.steps() * outputs;
    if (weight_bytes + d_.scratch_bytes() > d_.request.cache_bytes * 3 / 4)
      p.next_lines = divide_up(channels * d_.depth.taps * std::min(outputs, 2 * lanes),
                               block_channels * visits);

    const auto lanes_from = [&](Index out) { return std::min(2 * lanes, outputs - out); };
    for (Index position = 0; position < d_.positions(); ++position) {
      p.input = points_ + (position * input_pitch);
      for (Index out = 0; out < outputs; out += 2 * lanes) {
        const bool wraps = out + (2 * lanes) >= outputs;
        const Index next = wraps ? 0 : out + (2 * lanes);
        p.weights = weights + (position * position_floats) + (out * d_.steps());
        p.next_weights = weights +
                         ((position + (wraps ? 1 : 0)) % d_.positions() * position_floats) +
                         (next * d_.steps()) + (first * d_.depth.taps * lanes_from(next));
        p.sums = sums_ + (position * sums_pitch) + (out / block_channels * block_pitch) +
                 (out % block_channels);
        kernels_.multiply[lanes_from(out) > lanes ? 1 : 0](p);
      }
    }
  }

  const TiledDesign& d_;
  const Task& task_;
  const Kernels& kernels_;
  Classes planes_;
  Side in_, out_;
  const void* input_;
  const float* packed_;
  void* output_;
  float* points_;
  float* sums_;
  float* stage_;
  Segment* segments_;
  Index items_;
  bool streams_;
  Lookahead lookahead_;
};

int tiled_threads(const TiledDesign& d) {
  return static_cast<int>(std::min<Index>(d.request.threads, d.items()));
}

}  // namespace

std::size_t TiledRunner::workspace_bytes() const {
  return (tiled_threads(design_) * design_.scratch_bytes()) + workspace_slack;
}

void TiledRunner::run(const void* first, const void* second, void* result, void* workspace,
                      cuda::Stream /*stream*/) const {
  work_through<TiledWorker>(design_.items(), tiled_threads(design_), workspace,
                            design_.scratch_bytes(), design_, first,
                            static_cast<const float*>(second), result);
}

}  // namespace tensorpath::conv::host

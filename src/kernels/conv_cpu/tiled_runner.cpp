// Works through the blocks of `winograd`.

#include <algorithm>
#include <array>
#include <bit>

#include "core/base/numbers.hpp"
#include "kernels/conv_cpu/epilogue.hpp"
#include "kernels/conv_cpu/parallel.hpp"
#include "kernels/conv_cpu/tiled_input.hpp"
#include "kernels/conv_cpu/tiled_mender.hpp"

namespace tensorpath::conv::host {
namespace {

/// Whether none is negative, infinite or NaN. Two at a time: an exponent of all ones carries into
/// the sign.
bool are_clear(const Margins& margins) {
  constexpr std::uint64_t units = 0x0080'0000'0080'0000;
  const auto [low, high] = std::bit_cast<std::array<std::uint64_t, 2>>(margins);
  return ((low | (low + units) | high | (high + units)) & (units << 8)) == 0;
}

class TiledWorker {
 public:
  TiledWorker(const TiledDesign& design, const void* input, const float* packed, void* output,
              const HostEpilogue& epilogue, std::byte* scratch)
      : d_(design),
        task_(design.request.task),
        kernels_(*design.request.kernels),
        planes_(design.depth),
        out_(design, TiledSide::output),
        input_(input),
        packed_(packed),
        output_(output),
        epilogue_(epilogue),
        points_(reinterpret_cast<float*>(scratch)),
        sums_(points_ + (d_.slots() * d_.slot_pitch())),
        stage_(sums_ + d_.sums_floats()),
        margins_(reinterpret_cast<Margins*>(stage_ + d_.stage_floats())),
        segments_(reinterpret_cast<Segment*>(margins_ + d_.margin_count())),
        items_(d_.items()),
        in_(design, input, points_, stage_, margins_) {}

  void run(Index item) {
    const TiledBlock block = d_.block_of(item);
    in_.locate(block);
    out_.locate(block);
    for (Index plane = 0; plane < block.planes.length; ++plane) {
      for (Index channel = 0; channel < d_.layer.in; channel += d_.inputs) {
        in_.transform(block, plane, channel, keeps_planes());
        look_ahead(item, block, plane, channel);
        multiply(block, plane, channel);
      }
      transform_output(block, plane);
      mend_tiles(block, plane);
      if (!epilogue_.is_idle()) finish(block, plane);
    }
  }

 private:
  [[nodiscard]] bool keeps_planes() const { return d_.inputs == d_.layer.in; }

  /// Of all the planes and phases that an output plane reads. It may return `totals`.
  [[nodiscard]] const Margins* total_margins(const TiledBlock& b, Index plane,
                                             Margins* totals) const {
    const Index tiles = b.rows * b.columns;
    const Index phases = d_.separate_phases();
    const Margins* sums = nullptr;
    in_.for_each_plane(b, plane, 0, [&](Index slot, Index /*at*/, Index /*tap*/) {
      for (Index phase = 0; phase < phases; ++phase) {
        const Margins* const more = in_.margins_of((slot * phases) + phase);
        for (Index tile = 0; sums != nullptr && tile < tiles; ++tile) {
          Margins sum{};
          std::ranges::transform(sums[tile], more[tile], sum.begin(), std::plus());
          totals[tile] = sum;
        }
        sums = sums == nullptr ? more : totals;
      }
    });
    return sums;
  }

  /// Those that their margins do not clear.
  void mend_tiles(const TiledBlock& b, Index plane) const {
    std::array<Margins, most_tiles> totals;
    const Margins* const margins = total_margins(b, plane, totals.data());
    const bool uneven = packed_[d_.uneven_at()] != 0;
    // A plane that reads only padding has none, and its results are the bias.
    for (Index tile = 0; margins != nullptr && tile < b.rows * b.columns; ++tile) {
      if (!uneven && are_clear(margins[tile])) continue;
      TileMender(d_, b, tile, b.planes.first + (plane * planes_.spacing), input_, packed_, output_,
                 sums_)
          .mend();
    }
  }

  void transform_output(const TiledBlock& b, Index plane) const {
    const float* const bias = packed_ + (b.group * d_.group_floats()) + b.out;
    const Index target = d_.target_of(b, plane);
    if (!out_.is_staged()) {
      kernels_.to_pixels(out_.transform(0, b.rows * b.columns, b.outputs), sums_,
                         {bias, d_.last_vector() - b.out, task_.relu},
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
                           {bias + channel, block_channels, task_.relu}, stage_);
        out_.for_each_stretch(b, row, [&](Index offset, Index pixels, Index place) {
          void* const to =
              address_of(output_, target + (channel * out_.channel_stride()) + offset, task_);
          if (out_.channel_stride() == 1) {
            narrow({stage_ + place, block_channels, 1, to, out_.pixel_step(), pixels, count});
          } else {
            narrow({stage_ + place, 1, block_channels, to, out_.channel_stride(), count, pixels});
          }
        });
      }
    }
  }

  void finish(const TiledBlock& b, Index plane) const {
    const Index target = d_.target_of(b, plane);
    for (Index row = 0; row < b.rows; ++row) {
      out_.for_each_stretch(b, row, [&](Index offset, Index pixels, Index /*place*/) {
        epilogue_.apply(target + offset, pixels, out_.pixel_step(), b.outputs);
      });
    }
  }

  /// Asks for this step's output, and the input of the step after it.
  void look_ahead(Index item, TiledBlock b, Index plane, Index channel) {
    lookahead_.clear();
    channel += d_.inputs;
    if (channel >= d_.layer.in) {
      out_.fetch(b, address_of(output_, d_.target_of(b, plane), task_), b.outputs, lookahead_);
      if (const std::byte* residual = epilogue_.residual_at(d_.target_of(b, plane)))
        out_.fetch(b, residual, b.outputs, lookahead_);
      channel = 0;
      ++plane;
    }
    if (plane == b.planes.length) {
      if (item + 1 == items_) return;
      b = d_.block_of(item + 1);
      plane = 0;
    }
    in_.fetch(b, plane, channel, keeps_planes(), lookahead_);
  }

  [[nodiscard]] std::span<const Segment> list_segments(const TiledBlock& b, Index plane,
                                                       Index first, Index channels) const {
    const Index slot_pitch = d_.slot_pitch();
    const Index block_pitch = d_.block_pitch();
    Segment* end = segments_;
    for (Index channel = 0; channel < channels; channel += block_channels) {
      const Index count = std::min(block_channels, channels - channel);
      in_.for_each_plane(b, plane, 0, [&](Index slot, Index /*at*/, Index tap) {
        for (Index phase = 0; phase < d_.separate_phases(); ++phase) {
          const Index input = (((slot * d_.separate_phases()) + phase) * slot_pitch) +
                              (channel / block_channels * block_pitch);
          const Index weights = ((first + channel) * d_.depth.taps * d_.phases()) +
                                (((tap * d_.phases()) + phase) * count);
          *end++ = {static_cast<std::int32_t>(input), static_cast<std::int32_t>(weights),
                    static_cast<std::int32_t>(d_.merges_phases() ? count * d_.phases() : count)};
        }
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
    const Index position_floats = d_.position_floats();
    const float* const weights =
        packed_ + (b.group * d_.group_floats()) + d_.padded_outputs() + (b.out * d_.steps());
    TileProduct p{.segments = list_segments(b, plane, first, channels),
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
      p.next_lines =
          divide_up(channels * d_.depth.taps * d_.phases() * std::min(outputs, 2 * lanes),
                    block_channels * visits);

    const auto lanes_from = [&](Index out) { return std::min(2 * lanes, outputs - out); };
    for (Index position = 0; position < d_.positions(); ++position) {
      p.input = points_ + (position * input_pitch);
      for (Index out = 0; out < outputs; out += 2 * lanes) {
        const bool wraps = out + (2 * lanes) >= outputs;
        const Index next = wraps ? 0 : out + (2 * lanes);
        p.weights = weights + (position * position_floats) + (out * d_.steps());
        p.next_weights =
            weights + ((position + (wraps ? 1 : 0)) % d_.positions() * position_floats) +
            (next * d_.steps()) + (first * d_.depth.taps * d_.phases() * lanes_from(next));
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
  TiledSide out_;
  const void* input_;
  const float* packed_;
  void* output_;
  const HostEpilogue& epilogue_;
  float* points_;
  float* sums_;
  float* stage_;
  Margins* margins_;
  Segment* segments_;
  Index items_;
  TiledInput in_;
  Lookahead lookahead_;
};

}  // namespace

std::size_t TiledRunner::workspace_bytes() const {
  return (threads_of(design_) * design_.scratch_bytes()) + workspace_slack;
}

void TiledRunner::run_block(const void* first, const void* second, void* result,
                            const Extras& extras, void* workspace, cuda::Stream /*stream*/) const {
  work_through<TiledWorker>(
      design_.items(), threads_of(design_), workspace, design_.scratch_bytes(), design_, first,
      static_cast<const float*>(second), result, HostEpilogue(design_.request, extras, result));
}

}  // namespace tensorpath::conv::host

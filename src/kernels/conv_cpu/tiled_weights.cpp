// Transforms and packs the weights of `winograd`.

#include "kernels/conv_cpu/elements.hpp"
#include "kernels/conv_cpu/tiled.hpp"

namespace tensorpath::conv::host {
namespace {

/// One tap's plain weights for some input channels. Gives the largest magnitude, which is infinite
/// for a NaN.
float keep_tap(const TiledDesign& d, const void* weights, Index group, Index tap,
               IndexRange channels, float* plain) {
  const Correlation& l = d.layer;
  const Task& task = d.request.task;
  const Index pitch = d.padded_outputs();
  Index from =
      l.weight_start + (group * l.weight_group_stride) + (channels.first * l.weight_in_stride);
  Index rest = tap;
  for (const Axis* axis : {&d.width.axis, &d.height.axis, &d.depth})
    from += take_digit(rest, axis->taps) * axis->weight_stride;
  float* const rows = plain + ((1 + (tap * l.in) + channels.first) * pitch);
  d.request.kernels->clear(rows + l.out, pitch, channels.count, pitch - l.out);
  d.request.kernels->widen[task.type == Type::bf16 ? 1 : 0](
      {address_of(weights, from, task), l.weight_in_stride, l.weight_out_stride, rows, pitch,
       channels.count, l.out});
  return d.request.kernels->largest[0](rows, channels.count * pitch);
}

/// G w G' of some input channels, from their plain weights.
void transform_taps(const TiledDesign& d, const TapFactors& factors, Index slot,
                    IndexRange channels, const float* plain, float* packed) {
  const Axis& height = d.height.axis;
  const Axis& width = d.width.axis;
  const Index pitch = d.padded_outputs();
  const Index lanes = d.lanes();
  const Index step = (channels.first * d.depth.taps * d.phases()) + (slot * channels.count);
  // One pair of vectors, as [tap][channel][lane].
  std::array<float, Index{most_points} * most_points * block_channels * 2 * block_channels> taps;
  for (Index first = 0; first < pitch; first += 2 * lanes) {
    const Index pair = std::min(2 * lanes, pitch - first);
    const Index floats = channels.count * pair;
    for (Index i = 0; i < factors.rows * factors.columns; ++i) {
      const Index y = factors.top + (i / factors.columns * height.stride);
      const Index x = factors.left + (i % factors.columns * width.stride);
      const Index tap = (((slot / d.phases() * height.taps) + y) * width.taps) + x;
      const float* const rows = plain + ((1 + (tap * d.layer.in) + channels.first) * pitch);
      for (Index lane = 0; lane < pair; lane += lanes) {
        d.request.kernels->widen[0]({rows + d.channel_of(first + lane), pitch, 1,
                                     &taps[(i * floats) + lane], pair, channels.count, lanes});
      }
    }
    d.request.kernels->multiply_panels(
        {.left = factors.of(0, 0),
         .left_row = 1,
         .left_step = d.positions(),
         .right = taps.data(),
         .right_step = floats,
         .sums = packed + pitch + (first * d.steps()) + (step * pair),
         .sums_row = d.position_floats(),
         .rows = d.positions(),
         .columns = floats,
         .steps = factors.rows * factors.columns});
  }
}

/// The transform also mixes a filter's taps. A huge one would drown the others in the results for
/// which it meets only padding or zeros.
bool are_uneven(const TiledDesign& d, const float* packed, float largest) {
  constexpr float ordinary = 16;
  constexpr float overflowing = 0x1p24F;
  if (largest <= ordinary || largest >= overflowing) return largest > ordinary;
  const Index tap_floats = d.layer.in * d.padded_outputs();
  for (Index tap = 0; tap < d.layer.taps(); ++tap) {
    float peak = 0;
    for (Index group = 0; group < d.layer.groups; ++group) {
      const float* const first = packed + d.plain_at(group) + d.padded_outputs();
      peak = std::max(peak, d.request.kernels->largest[0](first + (tap * tap_floats), tap_floats));
    }
    if (peak > 0 && largest * largest > drowning_ratio * peak * peak) return true;
  }
  return false;
}

void pack_bias(const TiledDesign& d, const void* bias, Index group, float* packed) {
  const Task& task = d.request.task;
  const auto of = [&](Index out) {
    return task.bias && out < d.layer.out ? element_at(bias, (group * d.layer.out) + out, task.type)
                                          : 0;
  };
  for (Index lane = 0; lane < d.padded_outputs(); ++lane) {
    packed[(group * d.group_floats()) + lane] = of(d.channel_of(lane));
    packed[d.plain_at(group) + lane] = of(lane);
  }
}

}  // namespace

TapFactors::TapFactors(const TiledDesign& d, Index phase)
    : top(phase / d.width.phases()),
      left(phase % d.width.phases()),
      rows(divide_up(d.height.axis.taps - top, d.height.phases())),
      columns(divide_up(d.width.axis.taps - left, d.width.phases())),
      positions_(d.positions()) {
  const Matrix& down = schemes[d.height.scheme].weights;
  const Matrix& across = schemes[d.width.scheme].weights;
  const Index points = d.width.points();
  for (Index tap = 0; tap < rows * columns; ++tap) {
    for (Index position = 0; position < positions_; ++position) {
      const auto factor = static_cast<float>(down[position / points][tap / columns] *
                                             across[position % points][tap % columns]);
      factors_[(tap * positions_) + position] = factor;
      largest[position] = std::max(largest[position], std::abs(factor));
    }
  }
}

std::size_t TiledRunner::packed_bytes() const { return 4 * design_.plain_at(design_.layer.groups); }

void TiledRunner::pack(const void* weights, const void* bias, void* packed,
                       cuda::Stream /*stream*/) const {
  const TiledDesign& d = design_;
  auto* const floats = static_cast<float*>(packed);
  for (Index group = 0; group < d.layer.groups; ++group) pack_bias(d, bias, group, floats);
  std::vector<TapFactors> factors;
  factors.reserve(d.phases());
  for (Index phase = 0; phase < d.phases(); ++phase) factors.emplace_back(d, phase);
  const Index blocks = divide_up(d.layer.in, block_channels);
  float largest = 0;
#pragma omp parallel for num_threads(d.request.threads) reduction(max : largest)
  for (Index number = 0; number < d.layer.groups * blocks; ++number) {
    const Index group = number / blocks;
    const IndexRange channels = part_of(d.layer.in, block_channels, number % blocks);
    float* const plain = floats + d.plain_at(group);
    for (Index tap = 0; tap < d.layer.taps(); ++tap)
      largest = std::max(largest, keep_tap(d, weights, group, tap, channels, plain));
    for (Index slot = 0; slot < d.depth.taps * d.phases(); ++slot)
      transform_taps(d, factors[slot % d.phases()], slot, channels, plain,
                     floats + (group * d.group_floats()));
  }
  floats[d.uneven_at()] = are_uneven(d, floats, largest) ? 1 : 0;
}

}  // namespace tensorpath::conv::host

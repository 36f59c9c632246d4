// Chooses the axes, the schemes and the blocks of `winograd`.

#include <fmt/format.h>

#include <bit>
#include <optional>
#include <set>

#include "core/base/numbers.hpp"
#include "kernels/common/rewrite.hpp"
#include "kernels/conv_cpu/tiled.hpp"
#include "kernels/conv_cpu/weight_sums.hpp"

namespace tensorpath::conv::host {
namespace {

/// A strided axis with one tap and no padding is a dense one with a longer step.
Axis without_needless_stride(Axis a) {
  if (a.taps == 1 && a.pad == 0 && (a.out - 1) * a.stride < a.in) {
    a.in_stride *= std::exchange(a.stride, 1);
    a.in = a.out;
  }
  return a;
}

/// Each tile of each scheme, and the weights, cost a product at each position. The threads have no
/// say in this, as the schemes decide how results round.
double products_of(const TiledDesign& d) {
  return static_cast<double>(d.positions()) * static_cast<double>(d.depth.taps * d.phases()) *
         (product({d.tile_rows(), d.width.tiles(), d.depth.out}) + 24);
}

/// With `height` as the second tiled axis, if the other two allow it.
std::optional<TiledDesign> with_axes(TiledDesign d, int height) {
  d.width.axis = without_needless_stride(d.layer.axes[width_axis]);
  d.height.axis = without_needless_stride(d.layer.axes[height]);
  bool has_depth = false;
  for (int i = 0, images = 0; i < width_axis; ++i) {
    if (i == height) continue;
    const Axis axis = without_needless_stride(d.layer.axes[i]);
    if (is_pointwise(axis)) {
      d.images[images++] = axis;
    } else if (std::exchange(has_depth, true)) {
      return std::nullopt;
    } else {
      d.depth = axis;
    }
  }
  return d;
}

bool suits(const TiledAxis& tiled) {
  const Axis& a = tiled.axis;
  return (a.stride == 1 || (a.stride == 2 && a.dilation == 1 && a.taps > 2)) &&
         divide_up(a.taps, a.stride) == schemes[tiled.scheme].taps;
}

std::optional<TiledDesign> choose_schemes(const TiledDesign& start) {
  constexpr int count = schemes.size();
  std::optional<TiledDesign> best;
  for (int height = width_axis - 1; height >= 0; --height) {
    std::optional<TiledDesign> d = with_axes(start, height);
    for (int pair = 1; d && pair < count * count; ++pair) {
      d->height.scheme = pair / count;
      d->width.scheme = pair % count;
      if (suits(d->height) && suits(d->width) && (!best || products_of(*d) < products_of(*best)))
        best = d;
    }
  }
  return best;
}

/// Moving one plane of a block's pixels through the stage, `points` of each tile.
double staging_cycles(const TiledDesign& d, Index rows, Index points, Index channels) {
  const Index dilation = std::min(d.width.axis.dilation, d.columns);
  const Index span = ((d.columns - dilation) * d.width.outputs()) + (dilation * points);
  // Each channel's short stretch of a row is a new stream to the memory.
  return product({d.rows, rows}) *
         ((6 * product({round_up(span, d.lanes()), divide_up(channels, d.lanes())})) +
          (12 * static_cast<double>(channels)));
}

/// Of an item that has `planes` output planes.
double item_cycles(const TiledDesign& d) {
  const Index tiles = d.rows * d.columns;
  const Index outputs = std::min(d.outputs, d.layer.out);
  const Index chunks = divide_up(d.layer.in, d.inputs);
  const Index advance = std::min(Classes(d.depth).advance, d.depth.taps);
  const Index transformed = d.phases() * (chunks > 1 ? d.planes * d.depth.taps
                                                     : ((d.planes - 1) * advance) + d.depth.taps);
  const double line = static_cast<double>(d.lanes()) / 16;
  const double sums =
      product({d.planes, d.positions(), round_up(tiles, 4), divide_up(outputs, d.lanes())});
  const Index together = d.phases() / d.separate_phases();
  const double points = product(
      {transformed / together, d.positions(), tiles, divide_up(together * d.layer.in, d.lanes())});
  // A lone vector of outputs, or a few tiles, leave the multipliers waiting for loads.
  const double step = (d.outputs <= d.lanes() ? 0.6 : 0.5) * (1 + (1 / static_cast<double>(tiles)));
  double cycles =
      (sums * ((step * static_cast<double>(d.steps())) + (2 * static_cast<double>(chunks)))) +
      (points * (3 + (4 * line))) + (sums * (1 + (2 * line))) +
      (60 * product({d.planes, chunks, d.positions(), divide_up(d.outputs, 2 * d.lanes())})) +
      (200 * product({transformed, chunks, d.rows}));
  if (d.stages_input())
    cycles += static_cast<double>(transformed) *
              staging_cycles(d, d.height.points(), d.width.points(), d.layer.in);
  if (d.stages_output())
    cycles += static_cast<double>(d.planes) *
              staging_cycles(d, d.height.outputs(), d.width.outputs(), outputs);

  // What does not fit the core's cache comes from the shared one. The weights come in a straight
  // line, and so faster than the scratch.
  const auto cache = static_cast<double>(d.request.cache_bytes);
  const auto scratch = static_cast<double>(d.scratch_bytes());
  const double weights = 4 * product({d.positions(), d.steps(), d.outputs});
  const auto missing = [&](double bytes) { return std::clamp((bytes / cache) - 0.4, 0.0, 1.0); };
  cycles += (weights / 16) * (0.3 + (static_cast<double>(d.planes) * missing(weights + scratch)));
  cycles += (scratch / 10) * (1 + (scratch / most_scratch_bytes)) * product({d.planes, chunks}) *
            missing(scratch + std::min(weights, cache / 4));
  return cycles;
}

/// Offers each way to split the channels, and gives the least estimate of the layer on one thread.
double try_channels(TiledDesign d, HostShortlist<TiledDesign>& shortlist) {
  const Index unit = std::max(2 * d.lanes(), block_channels);
  std::set<Index> output_parts;
  for (Index wanted = unit; wanted < 2 * std::max(d.layer.out, unit); wanted *= 2) {
    const Index part = std::min(even_part(d.layer.out, wanted, unit), d.padded_outputs());
    // The last vector must not reach into another item's channels.
    if (part >= d.layer.out || d.last_vector() >= (d.layer.out - 1) / part * part)
      output_parts.insert(part);
  }
  double least = std::numeric_limits<double>::infinity();
  for (const Index outputs : output_parts) {
    for (const Index inputs : {d.layer.in, Index{512}, Index{256}, Index{128}, Index{64}}) {
      d.outputs = outputs;
      d.inputs =
          std::min(d.layer.in, even_part(d.layer.in, inputs + block_channels - 1, block_channels));
      if (product({d.slots(), d.inputs + d.outputs, d.positions(), d.block_pitch()}) > 1e12 ||
          d.scratch_bytes() > most_scratch_bytes)
        continue;
      d.planes = Classes(d.depth).longest;
      least = std::min(least, item_cycles(d) * static_cast<double>(d.items()));
      d.planes = stretch_length(d.depth, d.items() / Classes(d.depth).count, d.request.threads);
      shortlist.offer(std::bit_width(static_cast<std::uint64_t>(d.scratch_bytes())),
                      item_cycles(d) * rounds_of(d.items(), d.request.threads), d);
    }
  }
  return least;
}

}  // namespace

Index TiledDesign::pieces_of_row() const {
  const Index dilation = width.axis.dilation;
  if (columns >= dilation) return divide_up(width.tiles(), columns);
  return (width.tiles() / dilation * divide_up(dilation, columns)) +
         divide_up(width.tiles() % dilation, columns);
}

Index TiledDesign::pixel_blocks() const {
  return Classes(depth).stretches(planes) * divide_up(tile_rows(), rows) * pieces_of_row();
}

TiledBlock TiledDesign::block_of(Index item) const {
  TiledBlock b{};
  const Index piece = take_digit(item, pieces_of_row());
  const Index band = std::max(width.axis.dilation, columns);
  const Index pieces = divide_up(band, columns);
  b.column = (piece / pieces * band) + (piece % pieces * columns);
  b.columns = std::min({columns, band - (b.column % band), width.tiles() - b.column});
  b.row = take_digit(item, divide_up(tile_rows(), rows)) * rows;
  b.rows = std::min(rows, tile_rows() - b.row);
  b.planes =
      Classes(depth).stretch(depth, take_digit(item, Classes(depth).stretches(planes)), planes);
  // These come last, so that a thread stays with its share of the weights.
  b.out = take_digit(item, divide_up(layer.out, outputs)) * outputs;
  b.outputs = std::min(outputs, layer.out - b.out);
  b.group = item;
  return b;
}

Index TiledDesign::target_of(const TiledBlock& block, Index plane) const {
  return ((block.planes.first + (plane * Classes(depth).spacing)) * depth.out_stride) +
         (((block.group * layer.out) + block.out) * layer.out_channel_stride);
}

bool TiledDesign::stages_input() const {
  return request.task.type != Type::fp32 || (layer.in_channel_stride != 1 && layer.in > 1) ||
         merges_phases();
}

bool TiledDesign::stages_output() const {
  return request.task.type != Type::fp32 || layer.out_channel_stride != 1;
}

Index TiledDesign::scratch_bytes() const {
  return round_up((4 * ((slots() * slot_pitch()) + sums_floats() + stage_floats())) +
                      (margin_count() * Index{sizeof(Margins)}) +
                      (segment_count() * Index{sizeof(Segment)}),
                  64);
}

std::string TiledDesign::scheme_name() const {
  return fmt::format("F({}x{}, {}x{})", height.outputs(), width.outputs(),
                     schemes[height.scheme].taps, schemes[width.scheme].taps);
}

std::string TiledDesign::describe() const {
  return fmt::format("{}, {}, blocks of {}x{}x{} tiles from {} to {} channels, {} KiB a thread",
                     request.kernels->name, scheme_name(), planes, rows, columns, inputs,
                     std::min(outputs, layer.out), divide_up(scratch_bytes(), 1024));
}

Index columns_within(const TiledAxis& width, Index wanted) {
  const Index tiles = width.tiles();
  const Index dilation = width.axis.dilation;
  if (tiles <= wanted && tiles <= dilation) return tiles;
  return dilation > wanted ? even_part(std::min(dilation, tiles), wanted)
                           : even_part(tiles, wanted, dilation);
}

std::variant<TiledDesign, Refusal> tiled_form(const HostRequest& request) {
  if (request.task.strict) return Refusal{"it mixes the pixels of a tile, which is not strict"};
  const auto form =
      request.task.pass == Pass::weight_gradient ? phased_form(request) : forward_form(request);
  if (const auto* refusal = std::get_if<Refusal>(&form)) return *refusal;
  const std::optional<TiledDesign> d = choose_schemes({request, std::get<Correlation>(form)});
  if (!d) return Refusal{"it needs 2 to 5 taps, or 3 to 10 at stride 2; the width may have one"};
  if (d->layer.groups > 1 && d->layer.out < 4)
    return Refusal{"a group has under 4 output channels"};
  return *d;
}

Offer offer_winograd(const HostRequest& request) {
  if (request.task.pass == Pass::weight_gradient) return offer_winograd_for_weights(request);
  auto form = tiled_form(request);
  if (const auto* refusal = std::get_if<Refusal>(&form)) return *refusal;
  auto& d = std::get<TiledDesign>(form);
  HostShortlist<TiledDesign> shortlist;
  double least = std::numeric_limits<double>::infinity();
  for (const Index tiles : {4, 8, 12, 16, 24, 32, 36, 48, 64, 72, 96, 144, 192}) {
    for (const Index wanted : {tiles, tiles / 2, tiles / 4}) {
      d.columns = columns_within(d.width, wanted);
      d.rows = even_part(d.tile_rows(), tiles / d.columns);
      least = std::min(least, try_channels(d, shortlist));
    }
  }
  return shortlist.candidates<TiledRunner>(least);
}

}  // namespace tensorpath::conv::host

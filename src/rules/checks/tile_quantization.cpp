#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/numbers.hpp"
#include "base/text.hpp"
#include "rules/table.hpp"

namespace tensorpath::rules {
namespace {

struct Tiling {
  std::int64_t tile_m = 0;
  std::int64_t tile_n = 0;
  double tiles = 0;
  double waves = 0;
  double filled = 0;  ///< The part of the waves' tile slots that holds results.
};

Tiling tiling_with(const Matmul& matmul, std::int64_t tile_m, std::int64_t tile_n, int sms) {
  const double tiles = product(
      {matmul.batch, round_up(matmul.m, tile_m) / tile_m, round_up(matmul.n, tile_n) / tile_n});
  const double waves = std::ceil(tiles / sms);
  return {tile_m, tile_n, tiles, waves,
          product({matmul.batch, matmul.m, matmul.n}) / (waves * product({sms, tile_m, tile_n}))};
}

/// Only where the launch had one block per tile: split-K and persistent kernels fill the GPU
/// anyway.
std::optional<Tiling> tiling_of(const Site& site, int sms) {
  const Use& main = site.uses.front();
  const auto [first, second] = main.kernel->tile;
  if (site.matmul() == nullptr || first == 0 || main.launches != site.calls) return std::nullopt;
  // Libraries differ in which of the two sizes comes first.
  for (const Tiling& tiling : {tiling_with(*site.matmul(), second, first, sms),
                               tiling_with(*site.matmul(), first, second, sms)}) {
    if (tiling.tiles == product({main.grid[0], main.grid[1], main.grid[2]})) return tiling;
  }
  return std::nullopt;
}

/// The nearest m or n below this one that takes a wave less, if that gives up at most a tenth.
std::optional<Matmul> trimmed(const Matmul& matmul, const Tiling& tiling, int sms) {
  for (const auto& [trim_m, trim_n] : {std::pair{true, false}, {false, true}, {true, true}}) {
    Matmul smaller = matmul;
    if (trim_m) smaller.m = (matmul.m - 1) / tiling.tile_m * tiling.tile_m;
    if (trim_n) smaller.n = (matmul.n - 1) / tiling.tile_n * tiling.tile_n;
    if (smaller.flops() >= 0.9 * matmul.flops() &&
        tiling_with(smaller, tiling.tile_m, tiling.tile_n, sms).waves < tiling.waves)
      return smaller;
  }
  return std::nullopt;
}

Outcome check_tile_quantization(const Context& context) {
  constexpr double mostly_empty = 0.6;
  const int sms = context.device.sms;
  if (!context.cost || sms == 0) return {};
  Outcome outcome;
  for (const Site& site : context.sites) {
    const std::optional<Tiling> tiling = tiling_of(site, sms);
    if (!tiling || tiling->filled >= mostly_empty) continue;
    const Matmul& matmul = *site.matmul();
    const std::optional<Matmul> smaller = trimmed(matmul, *tiling, sms);
    if (!smaller) continue;
    // Fewer waves help only as far as the model allows: a thin matmul waits for memory instead.
    const double waves_left =
        tiling_with(*smaller, tiling->tile_m, tiling->tile_n, sms).waves / tiling->waves;
    const Estimate modelled =
        context.cost->matmul(*smaller, site.type) * static_cast<double>(site.calls);
    Draft draft(context);
    draft.blame(
        site,
        Estimate(std::max(site.time_us * waves_left, modelled.us()), 0.15).at_most(site.time_us));
    if (!draft.pays()) continue;
    draft.why = fmt::format(
        "A result of {} x {} makes {:.0f} tiles of {} x {}, which is {:.0f} waves on {} SMs with "
        "only {} of their slots filled.{}",
        matmul.m, matmul.n, tiling->tiles, tiling->tile_m, tiling->tile_n, tiling->waves, sms,
        format_share(tiling->filled), draft.describe_rate());
    draft.fix = {
        fmt::format("Trim the batch or the layer so that the result is {} x {}, or grow it: the "
                    "last wave is paid for anyway.",
                    smaller->m, smaller->n)};
    draft.remedy = {.trimmed = {{smaller->m, smaller->n}}};
    outcome.findings.push_back(std::move(draft));
  }
  return outcome;
}

}  // namespace

const Rule tile_quantization{
    .id = "tile-quantization",
    .summary = "tiles or waves mostly empty",
    .cause =
        "A matmul runs as tiles of a fixed size, in waves of one tile per SM. A size just past a "
        "multiple of the tile can add a whole wave that is nearly empty.",
    .fires =
        "When under 60% of the waves' slots hold results, and giving up at most a tenth of the "
        "work removes a wave. It needs shapes, a tile size in the kernel's name, and a grid of one "
        "block per tile.",
    .saving = "The wave that goes away, but never past the model's time for the smaller shape.",
    .fix = "Trim the size to a multiple of the tile, or grow it to use the wave.",
    .check = check_tile_quantization,
};

}  // namespace tensorpath::rules

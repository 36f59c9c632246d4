// Chooses the blocks of `gemm`.

#include <fmt/format.h>

#include "core/base/numbers.hpp"
#include "kernels/conv_cpu/mended.hpp"
#include "kernels/conv_cpu/panels.hpp"
#include "kernels/conv_cpu/weight_sums.hpp"

namespace tensorpath::conv::host {
namespace {

/// The share of the taps that a phase has, on average.
double share_of_taps(const PanelDesign& d) {
  double share = 1;
  for (const Axis& a : d.layer.axes) {
    if (a.spread.phases > 1 && !d.mixes_phases())
      share *= static_cast<double>(a.spread.taps) / product({a.taps, a.spread.phases});
  }
  return share;
}

double item_cycles(const PanelDesign& d) {
  const Index lanes = d.request.kernels->lanes;
  const Index columns = std::min(d.columns(), d.panels * d.panel_columns());
  const double vectors = product({divide_up(columns, lanes)});
  const double weights = vectors * static_cast<double>(d.steps()) * share_of_taps(d);
  const auto pixels = static_cast<double>(round_up(d.pixels, 2));
  const double step = d.panel_columns() > lanes ? 0.5 : 0.6;
  // What does not fit the core's cache comes from the shared one, for every item.
  const double held =
      (4 * weights * static_cast<double>(lanes)) + (4 * product({d.pixels, d.chunk() + columns}));
  const double missing =
      std::clamp((held / static_cast<double>(d.request.cache_bytes)) - 0.5, 0.0, 1.0);
  const double inputs = product({d.layer.in, d.request.task.element_bytes()}) / 32;
  const double copying =
      Windows(d.request, d.layer).copy_cycles() / (d.reads_inner_parts() ? 4 : 1);
  // Two threads that write to one cache line take it from each other.
  const double sharing = columns < d.columns() && d.layer.out % block_channels != 0 ? 100 : 0;
  return 1000 + (pixels * sharing) + (weights * ((pixels * step) + 0.5 + (2 * missing))) +
         (pixels * (copying + inputs + (vectors * (d.stages_output() ? 5 : 2))));
}

}  // namespace

Index PanelDesign::scratch_bytes() const {
  return round_up(
      4 * (Windows(request, layer).stage_floats(pixels, chunk()) + sums_floats() + line_floats()),
      64);
}

std::string PanelDesign::describe() const {
  return fmt::format("{}, blocks of {} pixels and {} columns{}", request.kernels->name, pixels,
                     std::min(columns(), panels * panel_columns()),
                     prefetches ? ", prefetched" : "");
}

Offer offer_gemm(const HostRequest& request) {
  if (request.task.pass == Pass::weight_gradient) return offer_gemm_for_weights(request);
  const auto form = phased_form(request);
  if (const auto* refusal = std::get_if<Refusal>(&form)) return *refusal;
  PanelDesign d{request, std::get<Correlation>(form)};
  const Correlation& l = d.layer;
  d.panel_count = d.mixes_phases() ? divide_up(d.columns(), d.panel_columns())
                                   : l.phases() * divide_up(l.out, d.panel_columns());
  HostShortlist<PanelDesign> shortlist;
  double least = std::numeric_limits<double>::infinity();
  for (const Index pixels : {48, 192, 768}) {
    d.pixels = std::min(even_part(pixels_of(l), pixels, 24), pixels_of(l));
    // An item has all the phases, as their results interleave.
    for (Index wanted = d.panel_count; wanted > 0; wanted = l.phases() > 1 ? 0 : wanted / 2) {
      d.panels = even_part(d.panel_count, wanted);
      if (d.scratch_bytes() > most_scratch_bytes) continue;
      const double cycles = item_cycles(d);
      least = std::min(least, cycles * static_cast<double>(d.items()));
      for (const bool prefetches : {false, true}) {
        d.prefetches = prefetches;
        shortlist.offer(pixels + (prefetches ? 1 : 0),
                        cycles * rounds_of(d.items(), request.threads), d);
      }
    }
  }
  return mended(shortlist.candidates<PanelRunner>(
                    least + (static_cast<double>(request.task.tensor_bytes()) / 32)),
                request, d.mixes_phases() ? Exposed::everything : Exposed::weights);
}

}  // namespace tensorpath::conv::host

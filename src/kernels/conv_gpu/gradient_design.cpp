// The host's side of kernels/weight_gradient.cuh: the warps' jobs, and what a design costs.

#include "kernels/conv_gpu/gradient_design.hpp"

#include <algorithm>

#include "core/base/numbers.hpp"
#include "kernels/common/rewrite.hpp"
#include "kernels/common/source.hpp"
#include "kernels/conv_gpu/cycles.hpp"

namespace tensorpath::conv {
namespace {

/// The pattern of a swizzled box repeats after this many bytes.
constexpr Index swizzle_period = 1024;

}  // namespace

Index GradientDesign::boxes() const {
  Index count = 1;
  for (const InputReach& reach : reaches) count *= std::ssize(reach.starts);
  return count;
}

Index GradientDesign::dy_at() const { return round_up(boxes() * x.bytes(), swizzle_period); }

Index GradientDesign::stage_bytes() const { return dy_at() + round_up(dy.bytes(), swizzle_period); }

Axis GradientDesign::walked(int axis) const {
  Axis a = layer.axes[axis];
  if (axis == shift_axis) a.out = a.in;
  return a;
}

Index GradientDesign::product_octets() const {
  return band_out * 16 == dy.row_bytes() ? columns() : band_out;
}

Point GradientDesign::counts() const {
  Point all{};
  for (int axis = 0; axis <= width_axis; ++axis)
    all[axis] = tiles_along(walked(axis), dy.step[axis], tile[axis]);
  return all;
}

std::string GradientDesign::describe() const {
  return fmt::format(
      "tile {}, spacing {}, {} boxes of {} chunks by {}, {} by {}{}, {} x {} warps of {} x {}, {} "
      "stages{}{}{}",
      fmt::join(tile, "x"), fmt::join(dy.step, "x"), boxes(), x.chunks, x.describe(),
      blocking.describe(), dy.describe(),
      shift_axis ? fmt::format(", shifted along axis {}", *shift_axis) : "", parts, warps,
      pairs * 16, columns() * 8, stages, loaders > 0 ? fmt::format(", {} loaders", loaders) : "",
      sharers > 1 ? fmt::format(", {} sharers", sharers) : "",
      batch > 1 ? fmt::format(", batches of {}", batch) : "");
}

std::string GradientDesign::strip(Index flat_tap, Index which) const {
  Point tap{};
  Index box = 0;
  Index pixel = 0;
  for (int axis = width_axis; axis >= 0; --axis) {
    tap[axis] = flat_tap % std::ssize(reaches[axis].taps);
    flat_tap /= std::ssize(reaches[axis].taps);
  }
  for (int axis = 0; axis <= width_axis; ++axis) {
    box = (box * std::ssize(reaches[axis].starts)) + reaches[axis].taps[tap[axis]].box;
    pixel = (pixel * x.extent[axis]) + reaches[axis].taps[tap[axis]].shift;
  }
  const Index byte = which * octet() * 16;
  return fmt::format("{{{}, {}, {{{}}}}}, ",
                     (box * x.bytes()) + (byte / x.row_bytes() * x.slab_bytes()) +
                         (pixel * x.row_bytes()) + (byte % x.row_bytes()),
                     which, fmt::join(tap, ","));
}

std::string GradientDesign::tables() const {
  std::string text = "constexpr Point BOX_STARTS[] = {";
  for (Index box = 0; box < boxes(); ++box) {
    Point start{};
    Index rest = box;
    for (int axis = width_axis; axis >= 0; --axis) {
      start[axis] = reaches[axis].starts[rest % std::ssize(reaches[axis].starts)];
      rest /= std::ssize(reaches[axis].starts);
    }
    text += fmt::format("{{{{{}}}}}, ", fmt::join(start, ", "));
  }
  text += "};\nconstexpr Strip STRIPS[] = {";
  const Index per_band = round_up(divide_up(taps() * band_in, 2 * pairs), team());
  std::vector<Index> job_octets;
  for (Index job = 0; job < parts * warps / sharers; ++job) {
    const Index band = job / per_band;
    job_octets.push_back(band < bands ? band * band_out : 0);
    for (Index i = 0; i < 2 * pairs; ++i) {
      const Index index = (job % per_band * 2 * pairs) + i;
      const bool idle = band >= bands || index >= taps() * band_in;
      text += idle ? "{0, -1}, "
                   : strip(index / band_in, (diagonal ? band * band_in : 0) + (index % band_in));
    }
  }
  return text +
         fmt::format("}};\nconstexpr int JOB_OCTETS[] = {{{}}};\n", fmt::join(job_octets, ", "));
}

double GradientDesign::product_cycles() const {
  const auto count = [](Index value) { return static_cast<double>(value); };
  const double rounds = count(divide_up(steps(), sharers * batch));
  const double octets = count(columns());
  if (!uses_wgmma()) {
    return rounds * count(warps) *
           overlapped(1.56 * count(pairs) * octets, count(4 * pairs) + (2 * octets) + 4);
  }
  // As in product_demand(), but the rows are loaded once for all of a pair's instructions, none of
  // which takes under 14 cycles. A team's allowance to load them, and for the wait, is 140.
  const double instructions_cycles = count(14 * columns() / product_octets());
  const double own = count(batch * pairs) *
                     overlapped(std::max(4 * octets, instructions_cycles), 16 + (2 * octets));
  return rounds * overlapped(count(warps / 4) * own, own + 140);
}

bool GradientDesign::choose_ctas() {
  const Index items = volume(counts());
  if (items >= Index{1} << 30 || sums() >= Index{1} << 31) return false;
  const Index threads = loading_threads();
  Demand loads;
  loads.add(load_demand(x, threads).add(prepare_demand(x, task, threads)),
            static_cast<double>(boxes()));
  loads.add(load_demand(dy, threads));
  if (x.copy != CopyMethod::tma || dy.copy != CopyMethod::tma || task.prepares())
    loads.issue *= static_cast<double>(threads) / 128;
  double trips = 0;  // to memory and back, by loads that pass through registers
  for (const Box* box : {&x, &dy}) {
    if (box->passes_registers())
      trips += 1000.0 * static_cast<double>(divide_up(box->held_registers(threads), 32) *
                                            (box == &x ? boxes() : 1));
  }
  const double busy = product_cycles() + loads.shared;
  double item =
      300 + (loaders > 0 ? overlapped(overlapped(busy, trips + (2 * loads.issue)), loads.memory)
                         : overlapped(busy + loads.issue, loads.memory) + trips);
  item = overlapped(item, 1500.0 / static_cast<double>(stages - 1));

  cycles = 0;
  for (const Index waves : {1, 2, 3}) {
    const Index tried = std::clamp<Index>(waves * target.sms / blocks(), 1, items);
    const double total =
        (static_cast<double>(divide_up(tried * blocks(), target.sms)) *
         (3000 + loads.memory + (static_cast<double>(divide_up(items, tried)) * item))) +
        (static_cast<double>(tried * sums()) / 2 / target.sms);
    if (cycles > 0 && total >= cycles) continue;
    cycles = total;
    ctas = tried;
  }
  cycles = overlapped(cycles, memory_floor(task, target));
  return true;
}

LaunchShape GradientDesign::shape() const {
  LaunchShape made{.sizes = {task, layer, counts()},
                   .convolve = {ctas * blocks(), static_cast<int>((warps + loaders) * 32),
                                static_cast<int>(barriers_at() + (stages * 8))},
                   .first_map = x.tensor_map(),
                   .second_map = dy.tensor_map(),
                   .cycles = cycles};
  made.sizes.items = volume(counts());
  made.add_weight_sums(sums(), ctas);
  return made;
}

std::optional<LaunchShape> GradientDesign::shape_for(const Task& other) const {
  const std::optional<Correlation> form = form_like(layer, other, instructions);
  if (!form) return std::nullopt;
  const std::optional<Box> input = x.resized(*form, target);
  const std::optional<Box> gradient = dy.resized(*form, target);
  if (!input || !gradient) return std::nullopt;
  GradientDesign d = *this;
  d.task = other;
  d.layer = *form;
  d.x = *input;
  d.dy = *gradient;
  return d.choose_ctas() ? std::optional(d.shape()) : std::nullopt;
}

Recipe GradientDesign::recipe() const {
  Recipe made = start_recipe("gradient", task, target, instructions);
  made.body += axes_constant(layer) + blocking.constant(layer) + x.constant("Input") +
               dy.constant("Gradient") + tables() + array_constant("TILE", tile) +
               array_constant("SPACING", dy.step);
  made.body += constants({{"BOXES", boxes()},
                          {"SLICES", slices()},
                          {"PARTS", parts},
                          {"WARPS", warps},
                          {"LOADERS", loaders},
                          {"SHARERS", sharers},
                          {"PAIRS", pairs},
                          {"SHIFT_AXIS", shift_axis.value_or(0)},
                          {"SHIFTS", shifts()},
                          {"OUT_OCTETS", band_out},
                          {"PRODUCT_OCTETS", product_octets()},
                          {"BATCH", batch},
                          {"STAGES", stages},
                          {"Y_AT", dy_at()},
                          {"STAGE_BYTES", stage_bytes()},
                          {"BARRIERS_AT", barriers_at()}});
  if (uses_wgmma()) {
    made.wgmma_shapes = {product_octets() * 8};
    made.wgmma_sums_rows = true;
  }
  made.shape = shape();
  made.reshape = std::bind_front(&GradientDesign::shape_for, *this);
  add_definition(made, task, layer);
  made.body += fmt::format("{}{}{}", data::box_loader_cuh, data::gradient_products_cuh,
                           data::weight_gradient_cuh);
  add_weight_sums(made, sums());
  return made;
}

}  // namespace tensorpath::conv

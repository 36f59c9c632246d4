// Which designs of kernels/weight_gradient.cuh fit a layer.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "core/base/numbers.hpp"
#include "kernels/common/rewrite.hpp"
#include "kernels/conv_gpu/cycles.hpp"
#include "kernels/conv_gpu/gradient_design.hpp"

namespace tensorpath::conv {
namespace {

/// Each method settles some choices in every way that fits, and hands on to the next.
class GradientSearch {
 public:
  Shortlist<GradientDesign> shortlist;

  void choose_shift(GradientDesign d) {
    choose_reaches(d);
    for (const int axis : {2, 1}) {
      const Axis& a = d.layer.axes[axis];
      if (a.taps == 1 || a.stride > 1) continue;
      d.shift_axis = axis;
      choose_reaches(d);
    }
  }

 private:
  void choose_reaches(GradientDesign& d) {
    for (const bool dense_width : {true, false}) {
      if (!dense_width && d.layer.axes[width_axis].dilation == 1) break;
      for (const Index merged : merges_of(d.layer, d.task)) {
        for (int axis = 0; axis <= width_axis; ++axis) {
          const Axis& a = d.layer.axes[axis];
          const std::vector<InputReach> all = reaches_of(a);
          d.reaches[axis] = all[std::min<std::size_t>(1, all.size() - 1)];
          if (axis == width_axis && dense_width) d.reaches[axis] = all.size() > 2 ? all[2] : all[0];
          if (axis == d.shift_axis) d.reaches[axis] = {a.dilation, a.dilation, {a.pad}, {{0, 0}}};
        }
        d.blocking.merged = merged;
        choose_channels(d, 1);
        d.reaches[width_axis] = folded_reach(d.layer.axes[width_axis]);
        if (dense_width && can_fold(d.layer, d.task, merged))
          choose_channels(d, d.layer.axes[width_axis].taps);
      }
    }
  }

  void choose_channels(GradientDesign& d, Index fold) {
    constexpr Index most_boxes = 27;
    if (d.boxes() > most_boxes) return;
    d.x = input_box(d.layer, d.task.element_bytes(), d.blocking.merged);
    d.dy = output_box(d.layer, d.task.element_bytes(), d.blocking.merged);
    d.x.fold = fold;
    for (int axis = 0; axis <= width_axis; ++axis) {
      d.x.step[axis] = d.reaches[axis].step;
      d.dy.step[axis] = d.reaches[axis].spacing;
    }
    const Index in_octets = divide_up(d.x.block_channels * fold, 8);
    const Index out_octets = divide_up(d.dy.block_channels, 8);
    // The fewest groups that end on an octet's edge on both sides.
    const Index groups =
        std::max(8 / std::gcd<Index>(d.layer.in, 8), 8 / std::gcd<Index>(d.layer.out, 8));
    d.diagonal = fold == 1 && d.blocking.merged > groups;
    if (d.diagonal) {
      d.band_in = groups * d.layer.in / 8;
      d.band_out = groups * d.layer.out / 8;
      d.bands = divide_up(out_octets, d.band_out);
      d.x.chunks = round_up(in_octets, d.band_in) * d.octet();
      choose_jobs(d);
      return;
    }
    for (const Index most_in : {2, 4, 8, 16, 32}) {
      // TMA is fast only with long rows, and a row is a power of two.
      d.band_in = even_share(in_octets, most_in);
      if (d.band_in < in_octets) d.band_in = round_up(d.band_in, most_in / 2);
      d.x.chunks = d.band_in * d.octet();
      for (const Index most_out : {2, 4, 8, 16, 32}) {
        d.bands = most_out > 8 && !d.uses_wgmma() ? most_out / 8 : 1;
        d.band_out = even_share(out_octets, most_out / d.bands);
        choose_jobs(d);
        if (most_out >= out_octets) break;
      }
      if (most_in >= in_octets) break;
    }
  }

  void choose_jobs(GradientDesign& d) {
    if (d.columns() > (d.uses_wgmma() ? 32 : 12)) return;
    d.dy.chunks = d.bands * d.band_out * d.octet();
    d.blocking.width = d.dy.chunks * d.task.chunk();
    // Here a job is a team's.
    const Index band_pairs = divide_up(d.taps() * d.band_in, 2 * d.team());
    for (const Index warps : {8, 12, 16, 20}) {
      const Index most = (register_budget(warps * 32) - d.other_registers()) / d.pair_registers();
      if (most < 1 || (warps > 16 && !d.uses_wgmma())) continue;
      const Index teams = warps / d.team();
      const Index fewest_jobs = d.bands * divide_up(band_pairs, most);
      d.warps = warps;
      d.parts = divide_up(fewest_jobs, teams);
      // Fewer sharers have smaller jobs, which may waste less.
      for (d.sharers = std::max<Index>(teams / fewest_jobs, 1); d.sharers > 0; --d.sharers) {
        if (teams % d.sharers != 0) continue;
        d.pairs = divide_up(band_pairs, d.parts * teams / d.sharers / d.bands);
        if (d.parts <= 16) choose_tile(d);
        if (d.parts * teams / d.sharers * d.pairs == d.bands * band_pairs) break;
      }
    }
  }

  void choose_tile(GradientDesign& d) {
    for (const Index run : {8, 16, 32, 64, 128, 256}) {
      if (run > 8 && run / 2 >= length_of(d, width_axis)) break;
      for (Point most{1, 1, 1, run}; volume(most) <= 1024; most[axis_to_grow(d, most)] *= 2) {
        for (int axis = 0; axis <= width_axis; ++axis)
          d.tile[axis] = even_share(length_of(d, axis), most[axis]);
        d.tile[width_axis] = round_up(d.tile[width_axis], 8);
        if (!has_whole_steps(d)) d.tile = most;
        for (int axis = 0; axis <= width_axis; ++axis) {
          d.x.extent[axis] = d.tile[axis] + d.reaches[axis].halo;
          d.dy.extent[axis] = d.tile[axis] + (axis == d.shift_axis ? d.shifts() - 1 : 0);
        }
        if (d.x.pixels() * 32 > d.target.shared_bytes) break;
        if (has_whole_steps(d)) choose_copies(d);
      }
    }
  }

  /// The pixels that one set of tiles covers.
  static Index length_of(const GradientDesign& d, int axis) {
    return divide_up(d.walked(axis).out, d.dy.step[axis]);
  }

  /// A step is 16 pixels that lie side by side in dy's box, so none may span its halo.
  static bool has_whole_steps(const GradientDesign& d) {
    Index pixels = 1;
    for (int axis = d.shift_axis.value_or(0); axis <= width_axis; ++axis) pixels *= d.tile[axis];
    return pixels % 16 == 0;
  }

  /// The one along which a tile twice as long needs the fewest pixels in all.
  static int axis_to_grow(const GradientDesign& d, const Point& most) {
    const auto growth = [&](int axis) {
      if (d.layer.axes[axis].samples) return HUGE_VAL;
      const Index length = length_of(d, axis);
      if (most[axis] >= length) return 2.0;
      const Index halo = axis == d.shift_axis ? d.shifts() - 1 : d.reaches[axis].halo;
      const auto pixels = [&](Index tile) {
        return static_cast<double>(divide_up(length, tile) * (even_share(length, tile) + halo));
      };
      return pixels(2 * most[axis]) / pixels(most[axis]);
    };
    return std::ranges::min({2, 1, 0}, {}, growth);
  }

  /// The cheapest way to load a box. TMA may add chunks of zeros, for longer rows.
  static Box best_copy(const GradientDesign& d, const Box& box, const std::vector<Index>& starts,
                       Index period) {
    std::vector<Box> all = box.plain_copies(starts, period);
    Box by_tma = all.front();
    by_tma.copy = CopyMethod::tma;
    by_tma.swizzled = d.task.type != Type::tf32;
    if (by_tma.allows_tma(d.target)) all.push_back(by_tma);
    const bool is_odd = box.chunks > 1 && box.chunks % 2 == 1;
    if (by_tma.swizzled && is_odd && box.chunks * 8 >= box.channels) {
      by_tma.chunks = round_up(box.chunks, 4);
      if (by_tma.allows_tma(d.target)) all.push_back(by_tma);
    }
    return std::ranges::min(all, {}, [&](const Box& one) {
      const Demand demand = load_demand(one, d.warps * 32);
      if (one.copy == CopyMethod::tma) return demand.memory / 8;
      return (demand.memory / 8) + demand.shared +
             (demand.issue * static_cast<double>(d.warps) / 4) +
             (one.passes_registers() ? 1000 : 0);
    });
  }

  void choose_copies(GradientDesign& d) {
    const Axis& width = d.layer.axes[width_axis];
    const InputReach& reach = d.reaches[width_axis];
    const std::pair plain(d.x, d.dy);
    d.x = best_copy(d, d.x, reach.origins(width), reach.period(width, d.tile[width_axis]));
    d.dy = best_copy(d, d.dy, {0}, reach.period({}, d.tile[width_axis]));
    const bool by_tma = d.x.copy == CopyMethod::tma && d.dy.copy == CopyMethod::tma;
    for (const Index loaders : {0, 4, 8}) {
      d.loaders = loaders;
      estimate(d);
      if (by_tma || d.task.prepares()) break;
    }
    std::tie(d.x, d.dy) = plain;
  }

  void estimate(GradientDesign& d) {
    const Index spare = register_budget((d.warps + d.loaders) * 32) - d.other_registers() -
                        (d.pairs * d.pair_registers());
    if (spare < 0) return;
    d.batch = d.uses_wgmma() ? std::min<Index>(1 + (spare / (4 * d.pairs)), 4) : 1;
    while (d.batch > 1 && d.steps() % (d.batch * d.sharers) != 0) --d.batch;
    const Index room = d.target.shared_bytes - 64;
    // Enough loads in flight to cover the latency of device memory.
    const Index wanted = std::clamp<Index>(131072 / d.stage_bytes(), 4, 8);
    d.stages = std::min(wanted, room / d.stage_bytes());
    // wgmma finds a band only from the start of a row.
    const bool aligned = !d.uses_wgmma() || d.bands == 1 || d.band_out * 16 % d.dy.row_bytes() == 0;
    if (d.stages < 2 || d.meeting_bytes() > room || !aligned ||
        !d.x.serves(d.task, d.warps * 32, d.boxes()) || !d.choose_ctas())
      return;
    shortlist.offer(
        {d.layer.axes[width_axis].out, d.dy.step[width_axis], d.x.fold, d.blocking.merged,
         d.band_in, d.blocking.width, d.shifts(), d.warps, d.loaders},
        d);
  }
};

}  // namespace

Sketches sketch_weight_gradient(const Task& task, const GpuTarget& target,
                                Instructions instructions) {
  if (task.pass != Pass::weight_gradient) return Refusal{"it has only the weight gradient"};
  if (task.joins() || (task.prepares() && task.swaps_operands))
    return Refusal{"it joins no inputs, and prepares none of a transposed layer"};
  if (instructions == Instructions::wgmma && task.type == Type::tf32)
    return Refusal{"wgmma cannot transpose TF32"};
  const auto form = matrix_form(task, instructions);
  if (const auto* refusal = std::get_if<Refusal>(&form)) return *refusal;
  const auto& layer = std::get<Correlation>(form);
  GradientSearch search;
  if (layer.taps() <= 4096) {
    search.choose_shift({task, target, instructions, layer});
    const std::optional<Correlation> wrapped = wrapped_into_rows(layer);
    if (wrapped && !task.prepares()) search.choose_shift({task, target, instructions, *wrapped});
  }
  return search.shortlist.sketches("the kernel's reach does not fit in shared memory");
}

}  // namespace tensorpath::conv

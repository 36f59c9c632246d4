// The host's side of kernels/gemm.cuh: which designs fit a layer, and their constants.

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/base/numbers.hpp"
#include "kernels/common/rewrite.hpp"
#include "kernels/common/source.hpp"
#include "kernels/conv_gpu/cycles.hpp"
#include "kernels/conv_gpu/resized.hpp"

namespace tensorpath::conv {
namespace {

/// The taps that an axis's tiles cannot skip, summed over those tiles.
double taps_met(const Axis& axis, Index tile, bool folded) {
  const Index tiles = divide_up(axis.out, tile);
  if (folded || axis.taps == 1) return static_cast<double>(tiles);
  const Index samples = std::min<Index>(tiles, 64);
  Index met = 0;
  for (Index i = 0; i < samples; ++i) {
    const Index first = i * tiles / samples * tile;
    const Index low = (first * axis.stride) - axis.pad;
    const Index high = ((std::min(first + tile, axis.out) - 1) * axis.stride) - axis.pad;
    met += std::max<Index>(
        std::min(axis.taps, divide_up(std::max<Index>(axis.in - low, 0), axis.dilation)) -
            divide_up(std::max<Index>(-high, 0), axis.dilation),
        0);
  }
  return static_cast<double>(met) * static_cast<double>(tiles) / static_cast<double>(samples);
}

/// The same, and a little for each tile.
double loads_along(const Axis& axis, Index tile, bool folded) {
  return taps_met(axis, tile, folded) + (0.01 * static_cast<double>(divide_up(axis.out, tile)));
}

struct GemmDesign {
  Task task;
  GpuTarget target;
  Instructions instructions;
  Correlation layer;
  Blocking blocking;
  Box box;
  Index tiles = 1;  ///< Of each of the two warpgroups.
  Index stages = 0;
  bool persistent = true;
  double loads = 0;  ///< Of the box, to cover the layer.
  double cycles = 0;

  [[nodiscard]] Index slices() const {
    return divide_up(box.block_channels * box.fold, box.chunks * task.chunk());
  }
  [[nodiscard]] Index step_bytes() const { return box.chunks * 16 * blocking.width; }

  [[nodiscard]] Epilogue epilogue() const {
    return {layer, task, blocking, tiles, box.extent[width_axis]};
  }

  [[nodiscard]] Point counts() const {
    Point all{};
    for (int axis = 0; axis <= width_axis; ++axis)
      all[axis] = divide_up(layer.axes[axis].out, box.extent[axis]);
    return all;
  }

  [[nodiscard]] Index items() const { return volume(counts()) * blocking.blocks(layer); }

  [[nodiscard]] std::string describe() const {
    return fmt::format("tile {} of {}, {} chunks by {}, {}, {} stages{}",
                       fmt::join(box.extent, "x"), tiles * 128, box.chunks, box.describe(),
                       blocking.describe(), stages, persistent ? ", persistent" : "");
  }

  [[nodiscard]] Index stages_in_use() const { return instructions == Instructions::wgmma ? 2 : 1; }
  [[nodiscard]] double item_cycles() const;

  [[nodiscard]] double cycles_for(double each_item) const {
    const auto waves = static_cast<double>(divide_up(items(), target.sms));
    return overlapped(3000 + (waves * (each_item + (persistent ? 0 : 1000))),
                      memory_floor(task, target));
  }

  [[nodiscard]] LaunchShape shape() const;
  [[nodiscard]] std::optional<LaunchShape> shape_for(const Task& other) const;
  [[nodiscard]] Recipe recipe() const;
};

double GemmDesign::item_cycles() const {
  Demand step = load_demand(box, 256);
  step.add({.memory = static_cast<double>(step_bytes()) / 32,
            .issue = box.copy == CopyMethod::tma ? 40 : static_cast<double>(step_bytes()) / 1024});
  step.add(prepare_demand(box, task, 256));
  step.memory *= 0.7;  // many multiprocessors read the same lines at once
  step.issue *= 3;
  step.add(product_demand(instructions, tiles, blocking.width), static_cast<double>(box.chunks));
  const Index ahead = box.passes_registers() ? 1 : stages - stages_in_use();
  const double step_cycles = overlapped(step.cycles(), 1500.0 / static_cast<double>(ahead)) + 50;
  const Demand store =
      store_demand(layer, task, blocking, epilogue(), std::min(box.extent[width_axis], 16 * tiles));
  return (step_cycles * loads * static_cast<double>(slices() * blocking.blocks(layer)) /
          static_cast<double>(items())) +
         (2 * static_cast<double>(tiles) * (store.memory + store.issue)) + 500;
}

LaunchShape GemmDesign::shape() const {
  LaunchShape made{.sizes = {task, layer, counts()},
                   .convolve = {persistent ? std::min<Index>(items(), target.sms) : items()},
                   .first_map = box.tensor_map(),
                   .second_map = box.tensor_map(true),
                   .cycles = cycles};
  made.sizes.items = items();
  made.sizes.ctas = made.convolve.blocks;
  made.add_statistics(task, volume(counts()) * layer.phases() * 8);
  return made;
}

std::optional<LaunchShape> GemmDesign::shape_for(const Task& other) const {
  std::optional<GemmDesign> resized = resized_design(*this, other);
  if (!resized || resized->items() >= Index{1} << 30) return std::nullopt;
  GemmDesign& d = *resized;
  d.loads = 1;
  for (int axis = 0; axis <= width_axis; ++axis)
    d.loads *=
        loads_along(d.layer.axes[axis], box.extent[axis], box.fold > 1 && axis == width_axis);
  d.cycles = d.cycles_for(d.item_cycles());
  return d.shape();
}

Recipe GemmDesign::recipe() const {
  const Index weights_at = stages * box.bytes();
  const Index staging_at = weights_at + (stages * step_bytes());
  const Index barriers_at = staging_at + (8 * epilogue().staging_bytes);
  Recipe made = start_recipe("gemm", task, target, instructions);
  made.body += axes_constant(layer) + blocking.constant(layer) + epilogue().constant(layer) +
               box.constant("Input") + array_constant("TILE", box.extent);
  made.body += constants({{"TILES", tiles},
                          {"COLUMNS", blocking.width},
                          {"SLICES", slices()},
                          {"STAGES", stages},
                          {"WEIGHTS_AT", weights_at},
                          {"STAGING_AT", staging_at},
                          {"BARRIERS_AT", barriers_at}});
  if (instructions == Instructions::wgmma) made.wgmma_shapes = {blocking.width};
  made.shape = shape();
  made.shape.convolve.shared_bytes = static_cast<int>(barriers_at + (stages * 8));
  made.reshape = std::bind_front(&GemmDesign::shape_for, *this);
  made.packed_bytes = blocking.blocks(layer) *
                      ((layer.taps() / box.fold * slices() * step_bytes()) + (blocking.width * 4));
  made.pack = strided_grid(made.packed_bytes / 16, target);
  add_definition_and_weights(made, task, layer);
  made.body += fmt::format("{}{}{}{}{}", data::box_loader_cuh, data::blocks_cuh, data::product_cuh,
                           data::epilogue_cuh, data::gemm_cuh);
  add_statistics(made, task, true);
  return made;
}

/// A box of output pixels, and the loads of it that cover the layer.
struct GemmTile {
  Point extent;
  double loads = 0;
};

/// The box of at most `pixels` that needs the fewest loads, with `run` pixels side by side if the
/// width has as many.
GemmTile best_gemm_tile(const Correlation& layer, Index pixels, Index run, bool folded,
                        bool for_tma) {
  std::array<std::vector<std::pair<Index, double>>, 4> options;
  for (int i = 0; i <= width_axis; ++i) {
    const Axis& axis = layer.axes[i];
    const Index longest = std::min({axis.samples || axis.cached > 0 ? 1 : axis.out, pixels,
                                    for_tma ? tma_extent_limit(axis.stride) : pixels});
    const Index shortest = i == width_axis ? std::min(run, longest) : 1;
    for (Index tile = shortest; tile <= longest; ++tile) {
      if (tile == longest || std::has_single_bit(static_cast<std::uint64_t>(tile)) ||
          (axis.out < 256 && tile == divide_up(axis.out, divide_up(axis.out, tile)))) {
        options[i].emplace_back(tile, loads_along(axis, tile, folded && i == width_axis));
      }
    }
    std::ranges::reverse(options[i]);
  }
  GemmTile best;
  for (const auto& [w, w_loads] : options[3]) {
    for (const auto& [h, h_loads] : options[2]) {
      for (const auto& [d, d_loads] : options[1]) {
        const auto n = std::ranges::find_if(
            options[0], [room = pixels / (w * h * d)](const auto& o) { return o.first <= room; });
        if (n == options[0].end()) continue;
        const double loads = w_loads * h_loads * d_loads * n->second;
        if (best.loads == 0 || loads < 0.995 * best.loads) best = {{n->first, d, h, w}, loads};
      }
    }
  }
  return best;
}

class GemmSearch {
 public:
  Shortlist<GemmDesign> shortlist;

  void choose_tile(GemmDesign d) {
    const Index run = d.layer.in_channel_stride == 1 && d.layer.out_channel_stride == 1 ? 1 : 32;
    for (const Index merged : merges_of(d.layer, d.task)) {
      d.blocking.merged = merged;
      d.box = input_box(d.layer, d.task.element_bytes(), merged);
      if (can_fold(d.layer, d.task, merged) && !d.task.changes_input())
        d.box.fold = d.layer.axes[width_axis].taps;
      for (int axis = 0; axis <= width_axis; ++axis) d.box.step[axis] = d.layer.axes[axis].stride;
      for (d.tiles = 1; d.tiles <= 2; ++d.tiles) {
        for (const bool for_tma : {true, false}) {
          const GemmTile tile =
              best_gemm_tile(d.layer, d.tiles * 128, run, d.box.fold > 1, for_tma);
          d.box.extent = tile.extent;
          d.box.least_pixels = d.tiles * 128;
          d.loads = tile.loads;
          choose_channels(d);
        }
      }
    }
  }

 private:
  void choose_channels(GemmDesign& d) {
    const Index needed = round_up(divide_up(d.box.block_channels * d.box.fold, d.task.chunk()), 2);
    for (const Index chunks : {2, 4, 6, 8, 10, 12}) {
      if (chunks > needed) return;
      d.box.chunks = chunks;
      for (const Index width : widths_of(d.blocking.merged * d.layer.out, 8)) {
        d.blocking.width = width;
        if (d.tiles * width > (d.instructions == Instructions::wgmma ? 384 : 256) ||
            !d.blocking.serves(d.layer, d.task))
          continue;
        const Axis& axis = d.layer.axes[width_axis];
        const Index period =
            std::gcd(d.box.extent[width_axis] * axis.stride, axis.taps > 1 ? axis.dilation : 0);
        for (const Box& box : d.box.copies({-axis.pad}, period, d.target, d.instructions)) {
          d.box = box;
          d.box.holds =
              box.passes_registers() && d.box.held_registers(256) + (d.tiles * width / 2) <= 176;
          if (box.serves(d.task, 256, 1)) choose_stages(d);
        }
      }
    }
  }

  void choose_stages(GemmDesign& d) {
    const Index room = d.target.shared_bytes - 64 - (8 * d.epilogue().staging_bytes);
    d.stages = std::min<Index>(room / (d.box.bytes() + d.step_bytes()), 8);
    if (d.stages <= d.stages_in_use() || d.items() >= Index{1} << 30) return;
    const double item_cycles = d.item_cycles();
    for (const bool persistent : {true, false}) {
      // Left to the hardware, tiles that skip different taps are dealt out more evenly.
      if (!persistent && (d.items() <= d.target.sms || item_cycles < 20000)) continue;
      d.persistent = persistent;
      d.cycles = d.cycles_for(item_cycles);
      shortlist.offer({d.blocking.merged, d.blocking.width, d.tiles, static_cast<Index>(d.box.copy),
                       persistent ? 1 : 0},
                      d);
    }
  }
};

}  // namespace

Sketches sketch_gemm(const Task& task, const GpuTarget& target, Instructions instructions) {
  if (task.pass == Pass::weight_gradient) return Refusal{"it has no weight gradient"};
  const auto form = matrix_form(task, instructions);
  if (const auto* refusal = std::get_if<Refusal>(&form)) return *refusal;
  if (task.prepares() && std::get<Correlation>(form).taps() > 1)
    return Refusal{"each tap would scale and activate the same pixels again"};
  GemmSearch search;
  search.choose_tile({task, target, instructions, std::get<Correlation>(form)});
  return search.shortlist.sketches(task.is_plain() ? "there are too many tiles to count in 32 bits"
                                                   : "no design takes the block's steps");
}

}  // namespace tensorpath::conv

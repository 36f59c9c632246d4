// The host's side of kernels/halo.cuh: which designs fit a layer, and their constants.

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/base/numbers.hpp"
#include "kernels/common/rewrite.hpp"
#include "kernels/common/source.hpp"
#include "kernels/conv_gpu/cycles.hpp"
#include "kernels/conv_gpu/resized.hpp"

namespace tensorpath::conv {
namespace {

struct HaloDesign {
  Task task;
  GpuTarget target;
  Instructions instructions;
  Correlation layer;
  int stream = 0;
  int row = 0;
  InputReach rows;
  InputReach columns;
  Blocking blocking;
  Box box;
  Index tiles = 1;
  Point tile{1, 1, 1, 1};
  Index teams = 1;
  Index stages = 2;
  Index ctas = 1;  ///< For each block.
  double cycles = 0;

  [[nodiscard]] const Axis& streamed() const { return layer.axes[stream]; }
  [[nodiscard]] Index common() const { return std::gcd(streamed().stride, streamed().dilation); }
  /// Input planes from one output plane to the next, in one residue class of the dilation.
  [[nodiscard]] Index lap() const { return streamed().stride / common(); }
  [[nodiscard]] Index phases() const { return std::min(lap(), streamed().taps); }
  [[nodiscard]] Index slots(Index phase) const { return divide_up(streamed().taps - phase, lap()); }
  [[nodiscard]] Index columns_in(Index phase) const {
    return round_up(slots(phase) * blocking.width, 8);
  }
  [[nodiscard]] Index boxes() const { return std::ssize(rows.starts) * std::ssize(columns.starts); }
  [[nodiscard]] Index pairs() const {
    return divide_up(std::ssize(rows.taps) * std::ssize(columns.taps) * box.chunks, 2);
  }
  [[nodiscard]] Index stage_bytes() const { return boxes() * box.bytes(); }

  /// Outputs of one warp that lie side by side.
  [[nodiscard]] Index run() const {
    return columns.spacing > 1 ? 1 : tiles * (tile[row] > 1 ? 8 : 16);
  }
  [[nodiscard]] Epilogue epilogue() const { return {layer, task, blocking, tiles, run()}; }

  [[nodiscard]] Index packed_bytes() const {
    Index bytes = blocking.width * 4;
    for (Index phase = 0; phase < phases(); ++phase) bytes += pairs() * columns_in(phase) * 32;
    return bytes;
  }

  [[nodiscard]] Point spacing() const {
    Point all{1, 1, 1, columns.spacing};
    all[row] = rows.spacing;
    all[stream] = streamed().dilation / common();
    return all;
  }

  [[nodiscard]] Point counts() const {
    Point all = spacing();
    for (int axis = 0; axis <= width_axis; ++axis)
      all[axis] = tiles_along(layer.axes[axis], all[axis], tile[axis]);
    return all;
  }

  [[nodiscard]] Index items() const { return volume(counts()); }

  [[nodiscard]] std::string describe() const {
    return fmt::format(
        "tile {} along axis {}, spacing {}, {} boxes by {}, {}, {} teams x {} stages",
        fmt::join(tile, "x"), stream, fmt::join(spacing(), "x"), boxes(), box.describe(),
        blocking.describe(), teams, stages);
  }

  [[nodiscard]] std::string tables() const;
  [[nodiscard]] LaunchShape shape() const;
  [[nodiscard]] std::optional<LaunchShape> shape_for(const Task& other) const;
  [[nodiscard]] Recipe recipe() const;
};

/// Cuts the stream into items, and estimates the whole.
bool choose_grid(HaloDesign& d) {
  Demand lap{.issue = 60 + (static_cast<double>(d.tiles * d.columns_in(0)) / 2)};
  double products = 0;
  for (Index phase = 0; phase < d.phases(); ++phase) {
    const Demand product = product_demand(d.instructions, d.tiles, d.columns_in(phase));
    lap.add(product, static_cast<double>(d.pairs()));
    lap.add(load_demand(d.box, 128).add(prepare_demand(d.box, d.task, 128)),
            static_cast<double>(d.boxes()));
    products += (product.shared * static_cast<double>(d.pairs())) + 200;
  }
  const Demand store = store_demand(d.layer, d.task, d.blocking, d.epilogue(), d.run());
  lap.add(store, static_cast<double>(d.tiles));
  const double trip = 1500.0 * static_cast<double>(d.phases());
  double alone = products + (3 * lap.issue) + (store.memory * static_cast<double>(d.tiles));
  const bool waits = d.box.passes_registers() && !d.box.holds;
  alone =
      waits ? alone +
                  (trip * static_cast<double>(divide_up(d.box.held_registers(128), 32) * d.boxes()))
            : overlapped(alone, trip / static_cast<double>(d.stages - 1));
  const auto round_of = [&](Index teams) {
    return teams == 0 ? 0 : overlapped(static_cast<double>(teams) * lap.cycles(), alone);
  };
  const double full_round = round_of(d.teams);

  const Index blocks = d.blocking.blocks(d.layer);
  const Index planes = divide_up(d.streamed().out, d.spacing()[d.stream]);
  const double start = 3000 + (static_cast<double>(d.packed_bytes()) / 24);
  Index best_length = 0;
  for (Index pieces = 1, last = 0; last != 1; pieces += 1 + (pieces / 8)) {
    const Index length = divide_up(planes, pieces);
    if (std::exchange(last, length) == length) continue;
    if (length > 1 && d.streamed().samples && d.task.after.statistics == Per::sample) continue;
    d.tile[d.stream] = length;
    const Index items = d.items();
    const Index laps = length + (length == planes && d.streamed().pad > 0 ? 0 : d.slots(0) - 1);
    for (const Index waves : {1, 2, 3}) {
      const Index ctas = std::clamp<Index>(waves * d.target.sms / blocks, 1, items);
      const Index each = divide_up(items, ctas);
      const Index rounds = each / d.teams;
      const double cycles =
          static_cast<double>(divide_up(ctas * blocks, d.target.sms)) *
          (start + ((static_cast<double>(laps) + 0.1) *
                    ((static_cast<double>(rounds) * full_round) + round_of(each % d.teams))));
      if (items < Index{1} << 30 && (best_length == 0 || cycles < d.cycles)) {
        best_length = length;
        d.cycles = cycles;
        d.ctas = ctas;
      }
      if (d.target.sms % blocks <= d.target.sms / 16) break;
    }
  }
  d.tile[d.stream] = best_length;
  d.cycles = overlapped(d.cycles, memory_floor(d.task, d.target));
  return best_length > 0;
}

std::string HaloDesign::tables() const {
  std::string text = "constexpr Point BOX_STARTS[] = {";
  for (const Index down : rows.starts) {
    for (const Index across : columns.starts) {
      Point start{0, 0, 0, across};
      start[row] = down;
      text += fmt::format("{{{{{}}}}}, ", fmt::join(start, ", "));
    }
  }
  std::vector<Point> pieces;  // offset, row tap, column tap, chunk
  for (Index r = 0; r < std::ssize(rows.taps); ++r) {
    for (Index c = 0; c < std::ssize(columns.taps); ++c) {
      const Index which = (rows.taps[r].box * std::ssize(columns.starts)) + columns.taps[c].box;
      const Index pixel = (rows.taps[r].shift * box.extent[width_axis]) + columns.taps[c].shift;
      for (Index byte = 0; byte < box.chunks * 16; byte += 16) {
        pieces.push_back({(which * box.bytes()) + (byte / box.row_bytes() * box.slab_bytes()) +
                              (pixel * box.row_bytes()) + (byte % box.row_bytes()),
                          r, c, byte / 16});
      }
    }
  }
  // The distance between the two chunks of a product cannot be negative.
  std::ranges::sort(pieces);
  if (pieces.size() % 2 != 0) pieces.push_back({pieces.back()[0], 0, 0, -1});
  text += "};\nconstexpr Piece PIECES[] = {";
  for (const Point& piece : pieces) text += fmt::format("{{{}}}, ", fmt::join(piece, ", "));
  return text + "};\n";
}

LaunchShape HaloDesign::shape() const {
  LaunchShape made{.sizes = {task, layer, counts()},
                   .convolve = {ctas * blocking.blocks(layer), static_cast<int>(teams * 128)},
                   .first_map = box.tensor_map(),
                   .second_map = box.tensor_map(true),
                   .cycles = cycles};
  made.sizes.items = items();
  made.sizes.ctas = ctas;
  made.sizes.planes = tile[stream];
  made.sizes.sample_items = items() / task.statistics_samples();
  made.add_statistics(task, task.statistics_samples() *
                                std::min(made.sizes.sample_items, teams * ctas) * layer.phases() *
                                4);
  return made;
}

std::optional<LaunchShape> HaloDesign::shape_for(const Task& other) const {
  std::optional<HaloDesign> resized = resized_design(*this, other);
  return resized && choose_grid(*resized) ? std::optional(resized->shape()) : std::nullopt;
}

Recipe HaloDesign::recipe() const {
  const Index weights_at = teams * stages * stage_bytes();
  const Index staging_at = weights_at + packed_bytes();
  const Index barriers_at = staging_at + (teams * 4 * epilogue().staging_bytes);
  Recipe made = start_recipe("halo", task, target, instructions);
  made.body += axes_constant(layer) + blocking.constant(layer) + epilogue().constant(layer) +
               box.constant("Input") + tables() + array_constant("TILE", tile) +
               array_constant("SPACING", spacing());
  made.body += constants({{"STREAM", stream},
                          {"ROW", row},
                          {"LAP", lap()},
                          {"BOXES", boxes()},
                          {"TILES", tiles},
                          {"COLUMNS", columns_in(0)},
                          {"TEAMS", teams},
                          {"STAGES", stages},
                          {"WEIGHTS_AT", weights_at},
                          {"STAGING_AT", staging_at},
                          {"BARRIERS_AT", barriers_at}});
  if (instructions == Instructions::wgmma) {
    made.wgmma_shapes = {columns_in(0)};
    if (columns_in(phases() - 1) != columns_in(0))
      made.wgmma_shapes.push_back(columns_in(phases() - 1));
  }
  made.shape = shape();
  made.shape.convolve.shared_bytes = static_cast<int>(barriers_at + (teams * stages * 8));
  made.reshape = std::bind_front(&HaloDesign::shape_for, *this);
  made.packed_bytes = blocking.blocks(layer) * packed_bytes();
  made.pack = strided_grid(made.packed_bytes / 16, target);
  add_definition_and_weights(made, task, layer);
  made.body += fmt::format("{}{}{}{}{}", data::box_loader_cuh, data::blocks_cuh, data::product_cuh,
                           data::epilogue_cuh, data::halo_cuh);
  add_statistics(made, task, true);
  return made;
}

/// Each method settles some choices in every way that fits, and hands on to the next.
class HaloSearch {
 public:
  Shortlist<HaloDesign> shortlist;

  void choose_axes(HaloDesign d) {
    for (d.stream = 0; d.stream < width_axis; ++d.stream) {
      for (d.row = 0; d.row < width_axis; ++d.row) {
        if (d.row == d.stream) continue;
        const Axis& outer = d.layer.axes[3 - d.row - d.stream];
        if (outer.taps > 1 || (d.streamed().out == 1 && d.streamed().taps == 1 && outer.out > 1))
          continue;
        for (const InputReach& rows : reaches_of(d.layer.axes[d.row])) {
          d.rows = rows;
          choose_columns(d);
        }
      }
    }
  }

 private:
  static constexpr Index most_boxes = 16;
  static constexpr Index most_pairs = 256;

  void choose_columns(HaloDesign& d) {
    const Axis& width = d.layer.axes[width_axis];
    for (const Index merged : merges_of(d.layer, d.task)) {
      d.blocking.merged = merged;
      for (const InputReach& columns : reaches_of(width)) {
        d.columns = columns;
        choose_channels(d, 1);
      }
      d.columns = folded_reach(width);
      if (can_fold(d.layer, d.task, merged)) choose_channels(d, width.taps);
    }
  }

  void choose_channels(HaloDesign& d, Index fold) {
    d.box = input_box(d.layer, d.task.element_bytes(), d.blocking.merged);
    d.box.fold = fold;
    d.box.chunks = divide_up(d.box.block_channels * fold, d.task.chunk());
    if (d.boxes() > most_boxes || d.pairs() * d.phases() > most_pairs) return;
    for (const Index width : widths_of(d.blocking.merged * d.layer.out, d.phases() > 1 ? 8 : 4)) {
      d.blocking.width = width;
      if (d.columns_in(0) > 256 || d.packed_bytes() > d.target.shared_bytes ||
          !d.blocking.serves(d.layer, d.task))
        continue;
      for (d.tiles = 1; d.tiles <= 4 && d.tiles * d.columns_in(0) <= 384; ++d.tiles) {
        choose_copy(d, 1);
        if (d.layer.axes[d.row].out > 1) choose_copy(d, 8);
      }
    }
  }

  void choose_copy(HaloDesign& d, Index height) {
    d.tile = {1, 1, 1, d.tiles * 64 / height};
    d.tile[d.row] = height;
    d.box.extent[d.row] = height + d.rows.halo;
    d.box.extent[width_axis] = d.tile[width_axis] + d.columns.halo;
    d.box.step[d.row] = d.rows.step;
    d.box.step[width_axis] = d.columns.step;
    if (d.box.pixels() * 32 > d.target.shared_bytes) return;
    const Axis& width = d.layer.axes[width_axis];
    for (const Box& box :
         d.box.copies(d.columns.origins(width), d.columns.period(width, d.tile[width_axis]),
                      d.target, d.instructions)) {
      d.box = box;
      if (box.serves(d.task, 128, d.boxes())) choose_teams(d);
    }
  }

  /// What a block's steps take beside the sums: the knobs and a batch of chunks before the
  /// products, or loads after them, and all along two sums for each of a thread's channels.
  static Index block_registers(const HaloDesign& d) {
    const Index passing = std::max(d.task.prepares() ? 32 : 0, d.task.changes_result() ? 16 : 0);
    return passing + (d.task.has_statistics() ? d.blocking.width / 2 : 0);
  }

  void choose_teams(HaloDesign& d) {
    const Index sums = d.tiles * d.columns_in(0) / 2;
    const Index held = d.boxes() * d.box.held_registers(128);
    const Index registers = sums + (d.box.copy == CopyMethod::tma ? 32 : 52) +
                            (d.instructions == Instructions::wgmma ? 0 : 12 + (4 * d.tiles)) +
                            block_registers(d);
    const Index staging = 4 * d.epilogue().staging_bytes;
    for (const Index teams : {1, 2, 3, 4, 6, 8}) {
      const Index spare = register_budget(teams * 128) - registers;
      const Index room = ((d.target.shared_bytes - d.packed_bytes()) / teams) - staging - 64;
      if (spare < (d.box.passes_registers() ? std::min<Index>(held, 24) : 0) ||
          room < 2 * d.stage_bytes())
        return;
      d.teams = teams;
      d.box.holds = d.box.passes_registers() && held <= std::min<Index>(spare, 72);
      // Enough loads in flight to cover the latency of device memory.
      const Index wanted = std::min<Index>(6, 2 + (49152 / (teams * d.stage_bytes())));
      d.stages = d.box.passes_registers() ? 2 : std::min(wanted, room / d.stage_bytes());
      if (!choose_grid(d)) continue;
      shortlist.offer({d.layer.axes[width_axis].out, d.slots(0), d.tile[d.row], d.rows.spacing,
                       d.columns.spacing, d.boxes(), d.box.fold, d.blocking.merged,
                       d.blocking.width, static_cast<Index>(d.box.copy), d.tiles},
                      d);
    }
  }
};

}  // namespace

Sketches sketch_halo(const Task& task, const GpuTarget& target, Instructions instructions) {
  if (task.pass == Pass::weight_gradient) return Refusal{"it has no weight gradient"};
  const auto form = matrix_form(task, instructions);
  if (const auto* refusal = std::get_if<Refusal>(&form)) return *refusal;
  const auto& layer = std::get<Correlation>(form);
  HaloSearch search;
  if (std::ranges::all_of(layer.axes, [](const Axis& axis) { return axis.taps <= 512; })) {
    search.choose_axes({task, target, instructions, layer});
    if (const std::optional<Correlation> wrapped = wrapped_into_rows(layer))
      search.choose_axes({task, target, instructions, *wrapped});
  }
  return search.shortlist.sketches(
      task.is_plain() ? "the weights and two input tiles do not fit in shared memory"
                      : "no design that fits in shared memory takes the block's steps");
}

}  // namespace tensorpath::conv

// The host's side of kernels/toeplitz_gradient.cuh: which designs fit a layer, and their constants.

#include <algorithm>

#include "core/base/numbers.hpp"
#include "kernels/common/rewrite.hpp"
#include "kernels/common/source.hpp"
#include "kernels/conv_gpu/channel_box.hpp"
#include "kernels/conv_gpu/cycles.hpp"

namespace tensorpath::conv {
namespace {

struct DiagonalsDesign {
  Task task;
  GpuTarget target;
  Instructions instructions;
  Correlation layer;
  Index x_vector = 1;
  Index dy_vector = 1;
  Index row_taps = 1;
  Index rows = 1;
  Point tile{1, 1, 1, 1};
  Index sharers = 1;
  Index resident = 1;  ///< Thread blocks on one multiprocessor.
  Index ctas = 1;      ///< For each channel.
  double cycles = 0;

  [[nodiscard]] const Axis& width() const { return layer.axes[width_axis]; }
  [[nodiscard]] const Axis& height() const { return layer.axes[2]; }
  [[nodiscard]] Index channels() const { return layer.groups * layer.out; }
  [[nodiscard]] Index lead() const { return floor_mod(-width().pad, x_vector); }
  /// Runs of 16 columns of x that a unit reads.
  [[nodiscard]] Index windows() const {
    return divide_up(lead() + (7 * width().stride) + width().span(), 16);
  }
  [[nodiscard]] Index jobs() const {
    return layer.axes[1].taps * divide_up(height().taps, row_taps) * windows();
  }
  [[nodiscard]] Index warps() const { return jobs() * sharers; }
  /// The sets of 16 units and `rows` rows in a tile.
  [[nodiscard]] Index pieces() const {
    return divide_up(tile[0] * tile[1] * tile[3] / 8, 16) * (tile[2] / rows);
  }
  [[nodiscard]] Index channel_sums() const { return round_up(layer.taps(), 4); }

  /// Its planes are padded, so that units go on through the banks where the last plane's stop.
  [[nodiscard]] ChannelBox padded(ChannelBox box, Index stride) const {
    box.row_pitch = box.extent[width_axis] * 2;
    const Index least = box.extent[2] * box.row_pitch;
    box.plane_pitch = least + floor_mod((tile[3] * 2 * stride) - least, 128);
    return box;
  }

  [[nodiscard]] ChannelBox x() const {
    Point extent = reach_of(layer, tile);
    extent[2] += (round_up(height().taps, row_taps) - height().taps) * height().dilation;
    extent[3] = ((tile[3] - 8) * width().stride) + (16 * windows());
    return padded({false, extent, x_vector, lead()}, width().stride);
  }

  [[nodiscard]] ChannelBox dy() const { return padded({true, tile, dy_vector}, 1); }

  [[nodiscard]] Index shared_bytes() const {
    return std::max(x().bytes() + dy().bytes(), warps() * row_taps * 512);
  }

  [[nodiscard]] std::string describe() const {
    return fmt::format("tile {}, {} x {} warps of {} rows and {} taps, loads of {}",
                       fmt::join(tile, "x"), jobs(), sharers, rows, row_taps, x_vector);
  }

  [[nodiscard]] LaunchShape shape() const {
    LaunchShape made{.sizes = {task, layer, tile_counts(layer, tile)},
                     .convolve = {ctas * channels(), static_cast<int>(warps() * 32),
                                  static_cast<int>(shared_bytes())},
                     .cycles = cycles};
    made.sizes.items = volume(made.sizes.counts);
    made.add_weight_sums(channels() * channel_sums(), ctas);
    return made;
  }

  bool choose_ctas();
  [[nodiscard]] std::optional<LaunchShape> shape_for(const Task& other) const;
  [[nodiscard]] Recipe recipe() const;
};

/// Shares the tiles out, and estimates the whole as toeplitz.cpp does.
bool DiagonalsDesign::choose_ctas() {
  const auto count = [](Index value) { return static_cast<double>(value); };
  const Index items = volume(tile_counts(layer, tile));
  if (items >= Index{1} << 30 || channels() * channel_sums() >= Index{1} << 31) return false;
  const double turns = count(round_up(pieces(), sharers) * jobs());
  const double products = turns * count(rows * row_taps);
  const Index x_rows = std::min(
      rows * row_taps, ((rows - 1) * height().stride) + ((row_taps - 1) * height().dilation) + 1);
  const double reads = turns * count((4 * x_rows * width().stride) + (2 * rows));
  const double x_pixels = count(volume(x().extent));
  const double loads =
      ((x_pixels / count(x_vector)) + (count(volume(tile)) / count(dy_vector))) / 32;
  const double bytes = 2 * (x_pixels + count(volume(tile)));
  const double compute = overlapped(1.56 * products, reads + (2 * loads));
  const double issue =
      (products + (reads / 3) + (10 * loads) + (30 * turns) + count(40 * warps())) / 4;
  const double busy = overlapped(overlapped(compute, issue), bytes / 28);
  const double alone =
      1500 + (bytes / 48) + ((compute + issue) * std::max(1.0, 6 / count(warps())));
  const double ending = 500 + count(row_taps * warps() * 8);

  cycles = 0;
  for (const Index waves : {1, 2, 3, 4, 6}) {
    const Index most = std::clamp<Index>(waves * target.sms * resident / channels(), 1, items);
    const Index each = divide_up(items, most);
    const Index tried = divide_up(items, each);
    const Index on_one = divide_up(tried * channels(), target.sms);
    const double total =
        6000 + overlapped(count(on_one) * ((count(each) * busy) + ending),
                          count(divide_up(on_one, resident)) * ((count(each) * alone) + ending));
    if (cycles > 0 && total >= cycles) continue;
    cycles = total;
    ctas = tried;
  }
  cycles = overlapped(cycles, memory_floor(task, target));
  return true;
}

std::optional<LaunchShape> DiagonalsDesign::shape_for(const Task& other) const {
  const std::optional<Correlation> form = form_like(layer, other, instructions);
  if (!form) return std::nullopt;
  DiagonalsDesign d = *this;
  d.task = other;
  d.layer = *form;
  const bool aligned = input_box(d.layer, 2, 1).row_vector() >= x_vector &&
                       output_box(d.layer, 2, 1).row_vector() >= dy_vector;
  return aligned && d.choose_ctas() ? std::optional(d.shape()) : std::nullopt;
}

Recipe DiagonalsDesign::recipe() const {
  Recipe made = start_recipe("toeplitz", task, target, instructions);
  made.body += axes_constant(layer) + Blocking{.width = 1}.constant(layer) +
               array_constant("TILE", tile) + x().constant("Input") + dy().constant("Gradient");
  made.body += constants({{"CHANNELS", channels()},
                          {"CHANNEL_SUMS", channel_sums()},
                          {"ROWS", rows},
                          {"ROW_TAPS", row_taps},
                          {"WINDOWS", windows()},
                          {"JOBS", jobs()},
                          {"SHARERS", sharers},
                          {"RESIDENT", resident},
                          {"Y_AT", x().bytes()}});
  made.shape = shape();
  made.reshape = std::bind_front(&DiagonalsDesign::shape_for, *this);
  add_definition(made, task, layer);
  made.body += fmt::format("{}{}", data::channel_box_cuh, data::toeplitz_gradient_cuh);
  add_weight_sums(made, channels() * channel_sums());
  return made;
}

/// Each method settles some choices in every way that fits, and hands on to the next.
class DiagonalsSearch {
 public:
  Shortlist<DiagonalsDesign> shortlist;

  void choose_jobs(DiagonalsDesign d) {
    d.dy_vector = output_box(d.layer, 2, 1).row_vector();
    const Index widest = input_box(d.layer, 2, 1).row_vector();
    Index fewest_windows = most_warps + 1;
    for (d.x_vector = widest; d.x_vector >= std::min<Index>(widest, 2); d.x_vector /= 2) {
      // Narrower loads are worth it only for fewer windows.
      if (d.windows() >= fewest_windows) continue;
      fewest_windows = d.windows();
      for (const Index most : {16, 32}) {
        d.row_taps = even_share(d.height().taps, most);
        if (d.jobs() <= most_warps) choose_tile(d);
        if (most >= d.height().taps) break;
      }
    }
  }

 private:
  static constexpr Index most_warps = 16;

  void choose_tile(DiagonalsDesign& d) {
    const Index all_runs = divide_up(d.width().out, 8);
    for (Index most_runs = 2; most_runs <= 128; most_runs *= 2) {
      d.tile[3] = 8 * even_share(all_runs, most_runs);
      for (const Index most_rows : {8, 16, 32}) {
        d.rows = even_share(d.height().out, most_rows);
        if (d.rows * d.row_taps > 512) break;
        const Index all_segments = divide_up(d.height().out, d.rows);
        for (Index most = 1; most < 2 * all_segments && most <= 8; most *= 2) {
          d.tile[2] = d.rows * even_share(all_segments, most);
          choose_planes(d);
        }
        if (most_rows >= d.height().out) break;
      }
      if (most_runs >= all_runs) break;
    }
  }

  void choose_planes(DiagonalsDesign& d) {
    const Index depth = d.layer.axes[1].out;
    for (Index most = 1; most < 2 * depth && most <= 64; most *= 2) {
      d.tile[1] = std::min(most, depth);
      const Index samples = most >= depth ? std::min<Index>(d.layer.axes[0].out, 16) : 1;
      for (d.tile[0] = 1; d.tile[0] <= samples; d.tile[0] *= 2) {
        for (const Index warps : {Index{8}, most_warps}) {
          d.sharers = even_share(d.pieces(), std::max<Index>(warps / d.jobs(), 1));
          estimate(d);
        }
      }
    }
  }

  void estimate(DiagonalsDesign& d) {
    const Index held_rows = std::min(d.rows, d.row_taps * d.height().dilation);
    const Index registers = (4 * d.row_taps) + (2 * held_rows) + 40;
    d.resident = resident_blocks(d.target, d.warps(), registers, d.shared_bytes());
    if (d.resident < 1 || !d.choose_ctas()) return;
    shortlist.offer(
        {d.x_vector, d.row_taps, d.rows, d.warps() > 8 ? 1 : 0, std::min<Index>(d.resident, 4)}, d);
  }
};

}  // namespace

Sketches sketch_toeplitz_gradient(const Task& task, const GpuTarget& target,
                                  Instructions instructions) {
  if (task.type == Type::tf32) return Refusal{"it has no weight gradient in TF32"};
  const auto form = depthwise_form(task, instructions);
  if (const auto* refusal = std::get_if<Refusal>(&form)) return *refusal;
  DiagonalsSearch search;
  search.choose_jobs({task, target, instructions, std::get<Correlation>(form)});
  return search.shortlist.sketches("the kernel reaches too far");
}

}  // namespace tensorpath::conv

// The host's side of kernels/toeplitz.cuh: which designs fit a layer, and their constants.

#include <algorithm>
#include <numeric>

#include "core/base/numbers.hpp"
#include "kernels/common/rewrite.hpp"
#include "kernels/common/source.hpp"
#include "kernels/conv_gpu/channel_box.hpp"
#include "kernels/conv_gpu/cycles.hpp"

namespace tensorpath::conv {
namespace {

struct ToeplitzDesign {
  Task task;
  GpuTarget target;
  Instructions instructions;
  Correlation layer;
  Index load_vector = 1;
  Index runs = 1;
  Index stack = 1;
  Point tile{1, 1, 1, 1};
  Index warps = 4;
  Index resident = 1;  ///< Thread blocks on one multiprocessor.
  double cycles = 0;

  [[nodiscard]] const Axis& width() const { return layer.axes[width_axis]; }
  [[nodiscard]] Index channels() const { return layer.groups * layer.out; }
  /// Columns loaded before the first that is needed, to start on an aligned address.
  [[nodiscard]] Index lead() const { return floor_mod(-width().pad, load_vector); }
  /// Chunks of input that a run of 8 outputs reads.
  [[nodiscard]] Index band() const {
    return divide_up(lead() + (7 * width().stride) + width().span(), task.chunk());
  }
  [[nodiscard]] Index chunks_for(Index columns) const {
    return ((columns - 8) * width().stride / task.chunk()) + band();
  }
  [[nodiscard]] Index jobs() const {
    return divide_up(tile[0] * tile[1] * tile[2] / stack, 16) * (tile[3] / 8 / runs);
  }
  [[nodiscard]] Index row_pitch() const { return chunks_for(tile[3]) * 16; }
  [[nodiscard]] Index stack_rows() const { return stack * layer.axes[2].stride; }
  /// The rows of one ldmatrix are a stack apart, and this puts them in different banks.
  [[nodiscard]] Index skew() const { return stack_rows() * row_pitch() % 32 == 0 ? 16 : 0; }
  [[nodiscard]] Index staging_pitch() const { return (8 * runs * task.element_bytes()) | 16; }

  [[nodiscard]] Point extent() const {
    Point all = reach_of(layer, tile);
    all[width_axis] = chunks_for(tile[3]) * task.chunk();
    return all;
  }

  /// Padded so that the next plane's rows go on through the banks where this one's stop.
  [[nodiscard]] Index plane_pitch() const {
    const Index rows = extent()[2];
    const Index least = (rows * row_pitch()) + ((rows - 1) / stack_rows() * skew());
    return least +
           floor_mod((tile[2] / stack * ((stack_rows() * row_pitch()) + skew())) - least, 128);
  }

  [[nodiscard]] Index packed_bytes() const {
    const Index table = (band() * task.chunk()) + (7 * width().stride);
    return round_up((layer.taps() / width().taps * table) + 1, 4) * 4;
  }

  [[nodiscard]] Index weights_at() const { return extent()[0] * extent()[1] * plane_pitch(); }
  [[nodiscard]] Index shared_bytes() const {
    return weights_at() + packed_bytes() + (warps * 16 * staging_pitch());
  }

  [[nodiscard]] Point counts() const { return tile_counts(layer, tile); }

  [[nodiscard]] std::string describe() const {
    return fmt::format("tile {}, {} warps of {} x {}, band of {} chunks, loads of {}",
                       fmt::join(tile, "x"), warps, 16 * stack, 8 * runs, band(), load_vector);
  }

  [[nodiscard]] Index blocks() const { return volume(counts()) * channels(); }
  [[nodiscard]] Index store_vector() const {
    return output_box(layer, task.element_bytes(), 1).row_vector();
  }

  [[nodiscard]] LaunchShape shape() const {
    LaunchShape made{
        .sizes = {task, layer, counts()},
        .convolve = {blocks(), static_cast<int>(warps * 32), static_cast<int>(shared_bytes())},
        .cycles = cycles};
    made.add_statistics(task, volume(counts()) * warps);
    return made;
  }

  [[nodiscard]] std::optional<LaunchShape> shape_for(const Task& other) const;
  [[nodiscard]] Recipe recipe() const;
};

double cycles_of(const ToeplitzDesign& d) {
  const Axis& height = d.layer.axes[2];
  const auto count = [](Index value) { return static_cast<double>(value); };
  const Index planes = d.jobs() * d.layer.axes[1].taps;
  const double products = count(planes * height.taps * d.stack * d.runs * (d.band() + 1)) / 2;
  const Index rows =
      std::min(d.stack * height.taps, ((d.stack - 1) * height.stride) + height.span());
  const double reads = count(
      planes * ((rows * round_up(d.chunks_for(8 * d.runs), 2) * 2) + (height.taps * d.band())));
  const double loads = count(volume(d.extent())) / count(32 * d.load_vector);
  const double stores = count(d.jobs() * d.stack * d.runs);
  const double bytes = count((volume(d.extent()) + volume(d.tile)) * d.task.element_bytes());
  const double compute = overlapped(1.35 * products, reads + (6 * stores));
  const double issue =
      (products + (reads / 4) + (10 * loads) + (12 * stores) + count(60 * d.warps)) / 4;
  const double busy = overlapped(overlapped(compute, issue + (2 * loads)), bytes / 28);
  const double alone =
      2000 + (bytes / 48) + ((compute + issue) * std::max(1.0, 6 / count(d.warps)));
  return overlapped(3000 + alone +
                        (count(divide_up(d.blocks(), d.target.sms)) *
                         overlapped(busy, alone / count(d.resident))),
                    memory_floor(d.task, d.target));
}

std::optional<LaunchShape> ToeplitzDesign::shape_for(const Task& other) const {
  const std::optional<Correlation> form = form_like(layer, other, instructions);
  if (!form) return std::nullopt;
  ToeplitzDesign d = *this;
  d.task = other;
  d.layer = *form;
  if (input_box(d.layer, task.element_bytes(), 1).row_vector() < load_vector ||
      d.store_vector() < store_vector() || d.blocks() >= Index{1} << 31)
    return std::nullopt;
  d.cycles = cycles_of(d);
  return d.shape();
}

Recipe ToeplitzDesign::recipe() const {
  Recipe made = start_recipe("toeplitz", task, target, instructions);
  made.body += axes_constant(layer) + Blocking{.width = 1}.constant(layer) +
               array_constant("TILE", tile) +
               ChannelBox{false,       extent(),      load_vector, lead(),
                          row_pitch(), plane_pitch(), skew(),      stack_rows()}
                   .constant("Plane");
  made.body += constants({{"CHANNELS", channels()},
                          {"STORE_VECTOR", store_vector()},
                          {"BAND", band()},
                          {"RUNS", runs},
                          {"STACK", stack},
                          {"WARPS", warps},
                          {"RESIDENT", resident},
                          {"STAGING_PITCH", staging_pitch()},
                          {"WEIGHTS_AT", weights_at()},
                          {"STAGING_AT", weights_at() + packed_bytes()}});
  made.shape = shape();
  made.reshape = std::bind_front(&ToeplitzDesign::shape_for, *this);
  made.packed_bytes = channels() * packed_bytes();
  made.pack = strided_grid(made.packed_bytes / 4, target);
  add_definition_and_weights(made, task, layer);
  made.body +=
      fmt::format("{}{}{}", data::box_loader_cuh, data::channel_box_cuh, data::toeplitz_cuh);
  add_statistics(made, task, true);
  return made;
}

/// Each method settles some choices in every way that fits, and hands on to the next.
class ToeplitzSearch {
 public:
  Shortlist<ToeplitzDesign> shortlist;

  void choose_width(ToeplitzDesign d) {
    const Index widest = input_box(d.layer, d.task.element_bytes(), 1).row_vector();
    const Index all_runs = divide_up(d.width().out, 8);
    Index narrowest_band = 17;
    for (d.load_vector = widest; d.load_vector >= std::min<Index>(widest, d.task.chunk() / 4);
         d.load_vector /= 2) {
      // Narrower loads are worth it only for a narrower band.
      if (d.band() >= narrowest_band) continue;
      narrowest_band = d.band();
      for (d.runs = 1; d.runs <= 8; ++d.runs) {
        if (d.runs != even_share(all_runs, d.runs)) continue;
        for (const Index strips : {1, 2, 4}) {
          d.tile[3] = strips * d.runs * 8;
          if (strips * d.runs >= std::min<Index>(all_runs, 4)) choose_height(d);
          if (strips * d.runs >= all_runs) break;
        }
      }
    }
  }

 private:
  void choose_height(ToeplitzDesign& d) {
    const Axis& height = d.layer.axes[2];
    for (const Index stack : {1, 2, 4}) {
      d.stack = stack;
      if (stack * d.runs * height.taps * d.band() > 3000 || stack * d.runs > 32) return;
      const Index all = divide_up(height.out, stack);
      for (Index most = 4; most <= 128; most *= 2) {
        d.tile[2] = stack * even_share(all, most);
        choose_planes(d);
        if (most >= all) break;
      }
      if (height.taps == 1) return;
    }
  }

  void choose_planes(ToeplitzDesign& d) {
    for (d.tile[1] = 1; d.tile[1] < 2 * d.layer.axes[1].out && d.tile[1] <= 64; d.tile[1] *= 2) {
      const bool may_span = d.tile[1] >= d.layer.axes[1].out && !d.layer.axes[0].samples;
      for (d.tile[0] = 1; d.tile[0] <= (may_span ? std::min<Index>(d.layer.axes[0].out, 16) : 1);
           d.tile[0] *= 2) {
        d.warps = even_share(d.jobs(), 8);
        if (d.warps > 1 || volume(d.counts()) == 1) estimate(d);
      }
    }
  }

  void estimate(ToeplitzDesign& d) {
    const Index row_chunks = d.chunks_for(8 * d.runs);
    const Index registers = (4 * d.stack * d.runs) + (2 * row_chunks) + (2 * d.stack * d.band()) +
                            (d.task.has_statistics() ? 32 : 28);
    d.resident = resident_blocks(d.target, d.warps, registers, d.shared_bytes());
    if (d.resident < 1 || d.blocks() >= Index{1} << 31) return;

    d.cycles = cycles_of(d);
    shortlist.offer({d.load_vector, d.runs, d.stack, std::min<Index>(d.resident, 4)}, d);
  }
};

}  // namespace

Sketches sketch_toeplitz(const Task& task, const GpuTarget& target, Instructions instructions) {
  if (task.pass == Pass::weight_gradient)
    return sketch_toeplitz_gradient(task, target, instructions);
  const auto form = depthwise_form(task, instructions);
  if (const auto* refusal = std::get_if<Refusal>(&form)) return *refusal;
  ToeplitzSearch search;
  search.choose_width({task, target, instructions, std::get<Correlation>(form)});
  return search.shortlist.sketches("the kernel reaches too far");
}

}  // namespace tensorpath::conv

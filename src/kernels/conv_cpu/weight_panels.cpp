// The weight gradient of `gemm`: the windows of x, transposed, times dy. At a stride of 1 it is
// also the windows of dy under the mirrored filter times x, which is better where dy has few
// channels.

#include <fmt/format.h>

#include "core/base/numbers.hpp"
#include "kernels/common/rewrite.hpp"
#include "kernels/conv_cpu/elements.hpp"
#include "kernels/conv_cpu/mended.hpp"
#include "kernels/conv_cpu/weight_sums.hpp"

namespace tensorpath::conv::host {
namespace {

/// They are summed from zero and then added, which also keeps a long sum accurate.
constexpr Index chunk_pixels = 128;

struct WeightPanelDesign {
  HostRequest request;
  WeightSums sums;
  bool mirrored = false;
  Index rows = 1, columns = 1;  ///< Of an item.

  [[nodiscard]] const Correlation& layer() const { return sums.layer; }
  [[nodiscard]] Index chunks() const { return divide_up(pixels_of(layer()), chunk_pixels); }
  [[nodiscard]] Index panel_columns() const {
    return panel_width(layer().out, request.kernels->lanes, request.kernels->panel_vectors);
  }
  [[nodiscard]] Index items() const {
    return sums.slices * layer().groups * divide_up(sums.group_rows(), rows) *
           divide_up(layer().out, columns);
  }
  [[nodiscard]] Index scratch_bytes() const {
    return 4 * ((chunk_pixels * panel_columns()) +
                Windows(request, layer()).stage_floats(chunk_pixels, rows));
  }
  [[nodiscard]] std::string describe() const {
    return fmt::format("{}, windows of {}, {} slices in blocks of {} by {} weights",
                       request.kernels->name, mirrored ? "dy" : "x", sums.slices, rows,
                       std::min(columns, layer().out));
  }

  [[nodiscard]] double item_cycles() const {
    const Index lanes = request.kernels->lanes;
    const double vectors = product({divide_up(std::min(columns, layer().out), lanes)});
    const double share = static_cast<double>(rows) / static_cast<double>(sums.group_rows());
    const double reading =
        share * (Windows(request, layer()).copy_cycles() + (static_cast<double>(layer().in) / 6));
    const double held = 4 * product({rows, columns + (2 * chunk_pixels)});
    const double step = (panel_columns() > lanes ? 0.52 : 0.62) +
                        (held > 0.7 * static_cast<double>(request.cache_bytes) ? 0.05 : 0);
    const double pixels =
        static_cast<double>(pixels_of(layer())) / static_cast<double>(sums.slices);
    return (pixels + 60) *
           (reading + (vectors * (4 + (step * static_cast<double>(round_up(rows, 4))))));
  }
};

class WeightPanelWorker {
 public:
  WeightPanelWorker(const WeightPanelDesign& design, const void* x, const void* dy, float* sums,
                    std::byte* scratch)
      : d_(design),
        layer_(design.layer()),
        kernels_(*design.request.kernels),
        windows_(design.request, layer_),
        windowed_(design.mirrored ? dy : x),
        other_(design.mirrored ? x : dy),
        sums_(sums),
        pitch_(design.panel_columns()),
        panel_(reinterpret_cast<float*>(scratch)),
        stage_(panel_ + (chunk_pixels * pitch_)) {
    // The lanes past the last column must hold no subnormals, which are slow.
    kernels_.clear(panel_, 0, 1, chunk_pixels * pitch_);
  }

  void run(Index item) {
    const Index all_rows = d_.sums.group_rows();
    const IndexRange rows =
        part_of(all_rows, d_.rows, take_digit(item, divide_up(all_rows, d_.rows)));
    const IndexRange columns =
        part_of(layer_.out, d_.columns, take_digit(item, divide_up(layer_.out, d_.columns)));
    const Index group = take_digit(item, layer_.groups);
    const IndexRange chunks = d_.sums.share_of(item, d_.chunks());
    float* const sums = sums_ + d_.sums.index_of(item, group, rows.first, columns.first);
    const Index padding = columns.end() == layer_.out ? d_.sums.pitch() - layer_.out : 0;
    kernels_.clear(sums, d_.sums.pitch(), rows.count, columns.count + padding);
    for (Index chunk = chunks.first; chunk < chunks.end(); ++chunk) {
      const IndexRange pixels = part_of(pixels_of(layer_), chunk_pixels, chunk);
      const WindowMatrix left = windows_.read(windowed_, group, pixels, rows, stage_);
      if (left.is_padding) continue;
      lookahead_.clear();
      if (chunk + 1 < chunks.end())
        fetch(group, part_of(pixels_of(layer_), chunk_pixels, chunk + 1), rows, columns);
      for (Index column = 0; column < columns.count; column += pitch_) {
        const Index count = std::min(pitch_, columns.count - column);
        stage_panel(group, pixels, {columns.first + column, count});
        kernels_.multiply_panels({.left = left.values,
                                  .left_row = left.step_stride,
                                  .left_step = left.pixel_stride,
                                  .right = panel_,
                                  .right_step = pitch_,
                                  .sums = sums + column,
                                  .sums_row = d_.sums.pitch(),
                                  .rows = rows.count,
                                  .columns = count,
                                  .steps = pixels.count,
                                  .adds = true,
                                  .lookahead = &lookahead_});
      }
    }
  }

 private:
  /// Calls `visit` with each stretch of the other tensor's pixels that are evenly spaced: its
  /// start, the space, its length, and the number of pixels before it.
  template <typename Visit>
  void for_each_stretch(Index group, IndexRange pixels, Index column, Visit visit) const {
    const Task& task = d_.request.task;
    const Index first = ((group * layer_.out) + column) * layer_.out_channel_stride;
    if (layer_.out_channel_stride == 1) {
      const Index apart = layer_.groups * layer_.out;
      visit(address_of(other_, first + (pixels.first * apart), task), apart, pixels.count, 0);
      return;
    }
    // Channels-first, and each sample's pixels are dense.
    const Index image = layer_.out_channel_stride;
    for (Index pixel = pixels.first; pixel < pixels.end();) {
      const Index length = std::min(image - (pixel % image), pixels.end() - pixel);
      visit(
          address_of(other_,
                     first + (pixel / image * image * layer_.groups * layer_.out) + (pixel % image),
                     task),
          1, length, pixel - pixels.first);
      pixel += length;
    }
  }

  void stage_panel(Index group, IndexRange pixels, IndexRange columns) const {
    const auto widen = kernels_.widen[d_.request.task.type == Type::bf16 ? 1 : 0];
    for_each_stretch(group, pixels, columns.first,
                     [&](const void* from, Index apart, Index length, Index before) {
                       widen({from, apart, layer_.out_channel_stride, panel_ + (before * pitch_),
                              pitch_, length, columns.count});
                     });
  }

  void fetch(Index group, IndexRange pixels, IndexRange rows, IndexRange columns) {
    const Index size = d_.request.task.element_bytes();
    for_each_stretch(group, pixels, columns.first,
                     [&](const void* from, Index apart, Index length, Index /*before*/) {
                       if (layer_.out_channel_stride == 1) {
                         lookahead_.add(from, columns.count * size, length, apart * size);
                       } else {
                         lookahead_.add(from, length * size, columns.count,
                                        layer_.out_channel_stride * size);
                       }
                     });
    windows_.fetch(windowed_, group, pixels, rows, lookahead_);
    lookahead_.pace(divide_up(rows.count, 8) * (chunk_pixels / panel_steps) *
                    divide_up(columns.count, pitch_));
  }

  const WeightPanelDesign& d_;
  const Correlation& layer_;
  const Kernels& kernels_;
  Windows windows_;
  const void* windowed_;
  const void* other_;
  float* sums_;
  Index pitch_;
  float* panel_;
  float* stage_;
  Lookahead lookahead_;
};

WeightPanelDesign in_one_block(const HostRequest& request, const Correlation& layer,
                               bool mirrored) {
  WeightPanelDesign d{request, {layer}, mirrored, layer.taps() * layer.in, layer.out};
  d.sums.cut_into(pixels_of(layer) / 2048);
  return d;
}

}  // namespace

Offer offer_gemm_for_weights(const HostRequest& request) {
  const auto form = phased_form(request);
  if (const auto* refusal = std::get_if<Refusal>(&form)) return *refusal;
  WeightPanelDesign d = in_one_block(request, std::get<Correlation>(form), false);
  const auto whole = [](WeightPanelDesign design) {
    design.request.cache_bytes = std::numeric_limits<Index>::max();  // it must not change the sums
    return design.item_cycles() * static_cast<double>(design.items());
  };
  HostRequest backwards = request;
  backwards.task.pass = Pass::data_gradient;
  if (const auto mirrored = forward_form(backwards);
      std::holds_alternative<Correlation>(mirrored)) {
    const WeightPanelDesign other = in_one_block(request, std::get<Correlation>(mirrored), true);
    if (whole(other) < 0.95 * whole(d)) d = other;
  }
  HostShortlist<WeightPanelDesign> shortlist;
  double least = std::numeric_limits<double>::infinity();
  for (const Index rows : {96, 192, 384, 768}) {
    for (const Index panels : {1, 2, 4, 8, 16}) {
      d.rows = std::min(even_part(d.sums.group_rows(), rows, 48), d.sums.group_rows());
      d.columns = even_part(d.layer().out, panels * d.panel_columns(), d.panel_columns());
      least = std::min(least, d.item_cycles() * static_cast<double>(d.items()));
      shortlist.offer(rows, d.item_cycles() * rounds_of(d.items(), request.threads), d);
    }
  }
  return mended(
      shortlist.candidates<PlainWeightRunner<WeightPanelDesign, WeightPanelWorker>>(least), request,
      Exposed::everything);
}

}  // namespace tensorpath::conv::host

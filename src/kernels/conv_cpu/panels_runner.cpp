// Packs the panels of `gemm`, and works through its blocks.

#include "core/base/numbers.hpp"
#include "kernels/conv_cpu/epilogue.hpp"
#include "kernels/conv_cpu/panels.hpp"
#include "kernels/conv_cpu/parallel.hpp"
#include "kernels/conv_cpu/phases.hpp"

namespace tensorpath::conv::host {
namespace {

std::vector<IndexRange> steps_with_weights(const Correlation& l, IndexRange columns) {
  std::vector<IndexRange> steps;
  for (Index tap = 0; tap < l.taps(); ++tap) {
    bool is_used = false;
    for (Index phase = columns.first / l.out; phase * l.out < columns.end(); ++phase)
      is_used = is_used || weight_at(l, tap, phase).has_value();
    if (!is_used) continue;
    if (steps.empty() || steps.back().end() != tap * l.in) steps.push_back({tap * l.in, 0});
    steps.back().count += l.in;
  }
  return steps;
}

class PanelWorker {
 public:
  struct Operands {
    const void* input;
    const float* packed;
    Index group_floats;
    void* output;
    HostEpilogue epilogue;
  };

  PanelWorker(const PanelDesign& design, const Windows& windows, std::span<const Panel> panels,
              const Operands& operands, std::byte* scratch)
      : d_(design),
        task_(design.request.task),
        kernels_(*design.request.kernels),
        windows_(windows),
        panels_(panels),
        given_(operands),
        chunk_(design.chunk()),
        items_(design.items()),
        sums_pitch_(design.sums_pitch()),
        inner_parts_(design.reads_inner_parts()),
        sums_(reinterpret_cast<float*>(scratch)),
        stage_(sums_ + d_.sums_floats()),
        line_(stage_ + windows.stage_floats(d_.pixels, chunk_)) {}

  void run(Index item) {
    const PixelBlock b = block_of(item);
    for (Index chunk = 0; chunk * chunk_ < d_.steps(); ++chunk) {
      const IndexRange steps = part_of(d_.steps(), chunk_, chunk);
      if (d_.prefetches) look_ahead(item, b, steps);
      Index done = 0;
      const auto stage_up_to = [&](Index end) {
        if (end == done) return;
        const IndexRange pixels{b.pixels.first + done, end - done};
        const WindowMatrix left = windows_.read(given_.input, b.group, pixels, steps, stage_);
        for (const Panel& panel : b.panels) multiply(b, {done, pixels.count}, panel, steps, left);
      };
      for_each_line(d_.layer, inner_parts_ ? b.pixels : IndexRange{},
                    [&](const Point& at, Index length, Index before) {
                      const auto [inner, left] = windows_.inner_part(given_.input, at, length);
                      if (inner.count == 0) return;
                      stage_up_to(before + inner.first);
                      done = before + inner.end();
                      for (const Panel& panel : b.panels)
                        multiply(b, {before + inner.first, inner.count}, panel, steps, left);
                    });
      stage_up_to(b.pixels.count);
    }
    if (d_.stages_output()) {
      write(b);
    } else {
      given_.epilogue.apply(target_of(b), b.pixels.count, d_.layer.groups * d_.layer.out,
                            b.columns().count);
    }
  }

 private:
  struct PixelBlock {
    IndexRange pixels;
    std::span<const Panel> panels;
    Index group;

    [[nodiscard]] IndexRange columns() const {
      return {panels.front().columns.first,
              panels.back().columns.end() - panels.front().columns.first};
    }
  };

  [[nodiscard]] PixelBlock block_of(Index item) const {
    const Index all = pixels_of(d_.layer);
    // The panels come last, so that a thread stays with its share of the weights.
    const Index group = take_digit(item, d_.layer.groups);
    const IndexRange pixels = part_of(all, d_.pixels, take_digit(item, divide_up(all, d_.pixels)));
    const IndexRange panels = part_of(d_.panel_count, d_.panels, item);
    return {pixels, panels_.subspan(panels.first, panels.count), group};
  }

  /// Where the output's channels are dense, and it has one phase.
  [[nodiscard]] Index target_of(const PixelBlock& b) const {
    return (((b.pixels.first * d_.layer.groups) + b.group) * d_.layer.out) + b.columns().first;
  }

  /// Asks for the next chunk's input, and where that starts an item, for its output.
  void look_ahead(Index item, PixelBlock b, IndexRange steps) {
    lookahead_.clear();
    const Index visits =
        divide_up(b.pixels.count, 8) * divide_up(steps.count, panel_steps) * std::ssize(b.panels);
    const bool is_last = steps.end() == d_.steps();
    if (is_last && item + 1 == items_) return;
    if (is_last) b = block_of(item + 1);
    windows_.fetch(given_.input, b.group, b.pixels,
                   part_of(d_.steps(), chunk_, is_last ? 0 : steps.end() / chunk_), lookahead_);
    if (is_last && d_.layer.out_channel_stride == 1 && d_.layer.phases() == 1) {
      const Index size = task_.element_bytes();
      const std::byte* const output = address_of(given_.output, target_of(b), task_);
      for (const std::byte* tensor : {output, given_.epilogue.residual_at(target_of(b))}) {
        if (tensor != nullptr)
          lookahead_.add(tensor, b.columns().count * size, b.pixels.count,
                         d_.layer.groups * d_.layer.out * size);
      }
    }
    lookahead_.pace(visits / d_.layer.phases());
  }

  /// `rows` are some of the block's pixels, counted from its first.
  void multiply(const PixelBlock& b, IndexRange rows, const Panel& panel, IndexRange steps,
                const WindowMatrix& left) {
    const float* const bias = given_.packed + (b.group * given_.group_floats) + panel.start;
    const bool staged = d_.stages_output();
    const Index pitch = staged ? sums_pitch_ : d_.layer.groups * d_.layer.out;
    PanelProduct p{.left_row = left.pixel_stride,
                   .left_step = left.step_stride,
                   .left_run = left.run,
                   .left_jump = left.jump,
                   .right_step = panel.pitch,
                   .bias = bias,
                   .sums = (staged ? sums_ : static_cast<float*>(given_.output) + target_of(b)) +
                           (rows.first * pitch) + panel.columns.first - b.columns().first,
                   .sums_row = pitch,
                   .rows = rows.count,
                   .columns = panel.columns.count,
                   .lookahead = d_.prefetches ? &lookahead_ : nullptr};
    const auto add = [&](Index first, Index end, Index row, bool is_last) {
      p.left = left.values + ((first - steps.first) * left.step_stride);
      p.right = bias + ((1 + row) * panel.pitch);
      p.resumes = row > 0;
      p.steps = end - first;
      p.relu = task_.relu && is_last;
      kernels_.multiply_panels(p);
    };
    if (panel.steps.empty()) add(steps.first, steps.first, 0, true);
    Index row = 0;
    for (const IndexRange& run : panel.steps) {
      if (const IndexRange own = overlap(run, steps); own.count > 0)
        add(own.first, own.end(), row + own.first - run.first,
            own.end() == panel.steps.back().end());
      row += run.count;
    }
  }

  /// Neighbouring results along the width, with their channels side by side.
  void write_line(const float* from, Index pitch, Index count, Index channels, Index target) const {
    const Correlation& l = d_.layer;
    const auto narrow = kernels_.narrow[task_.type == Type::bf16 ? 1 : 0];
    void* const to = address_of(given_.output, target, task_);
    const Index apart = result_stride(l.axes[width_axis]);
    if (l.out_channel_stride != 1) {
      narrow({from, 1, pitch, to, l.out_channel_stride, channels, count});
    } else if (pitch == channels && apart == channels) {
      narrow({from, 0, 1, to, 0, 1, count * channels});
    } else {
      narrow({from, pitch, 1, to, apart, count, channels});
    }
    given_.epilogue.apply(target, count, apart, channels);
  }

  /// Of the pixels from `at` on along the width.
  void write_phases(const float* sums, const Point& at, Index length, Index target) const {
    const Correlation& l = d_.layer;
    const auto& [batch, depth, height, width] = l.axes;
    const Index together = width.spread.phases * l.out;
    const Index left = result_at(width, at[width_axis], 0);
    const Inside inside(left, 1, length * width.spread.phases, results_along(width));
    for (Index z = 0; z < depth.spread.phases; ++z) {
      for (Index y = 0; y < height.spread.phases; ++y, sums += together) {
        const Index plane = result_at(depth, at[1], z);
        const Index row = result_at(height, at[2], y);
        if (plane < 0 || plane >= results_along(depth) || row < 0 || row >= results_along(height))
          continue;
        kernels_.widen[0]({sums, sums_pitch_, 1, line_, together, length, together});
        write_line(line_ + (inside.first * l.out), l.out, inside.count(), l.out,
                   target + (at[0] * batch.out_stride) + (plane * result_stride(depth)) +
                       (row * result_stride(height)) +
                       ((left + inside.first) * result_stride(width)));
      }
    }
  }

  void write(const PixelBlock& b) const {
    const Correlation& l = d_.layer;
    const Index first = ((b.group * l.out) + b.columns().first) * l.out_channel_stride;
    for_each_line(l, b.pixels, [&](const Point& at, Index length, Index before) {
      const float* const sums = sums_ + (before * sums_pitch_);
      if (l.phases() > 1) {
        write_phases(sums, at, length, first);
        return;
      }
      Index target = first;
      for (int i = 0; i <= width_axis; ++i) target += at[i] * l.axes[i].out_stride;
      write_line(sums, sums_pitch_, length, b.columns().count, target);
    });
  }

  const PanelDesign& d_;
  const Task& task_;
  const Kernels& kernels_;
  const Windows& windows_;
  std::span<const Panel> panels_;
  Operands given_;
  Index chunk_, items_, sums_pitch_;
  bool inner_parts_;
  float* sums_;
  float* stage_;
  float* line_;
  Lookahead lookahead_;
};

}  // namespace

PanelRunner::PanelRunner(PanelDesign design)
    : d_(std::move(design)), windows_(d_.request, d_.layer) {
  const Index run = d_.mixes_phases() ? d_.columns() : d_.layer.out;
  for (Index first = 0; first < d_.columns();) {
    const IndexRange columns{first, std::min(d_.panel_columns(), run - (first % run))};
    Panel panel{columns, steps_with_weights(d_.layer, columns), group_floats_,
                round_up(columns.count, d_.request.kernels->lanes)};
    group_floats_ += panel.pitch;
    for (const IndexRange& steps : panel.steps) group_floats_ += steps.count * panel.pitch;
    panels_.push_back(std::move(panel));
    first = columns.end();
  }
}

std::size_t PanelRunner::packed_bytes() const { return 4 * d_.layer.groups * group_floats_; }

std::size_t PanelRunner::workspace_bytes() const {
  return (threads_of(d_) * d_.scratch_bytes()) + workspace_slack;
}

void PanelRunner::pack_panel(const Panel& panel, Index group, const void* weights,
                             float* rows) const {
  const Correlation& l = d_.layer;
  const Task& task = d_.request.task;
  const Kernels& kernels = *d_.request.kernels;
  for (const IndexRange& steps : panel.steps) {
    for (Index tap = steps.first / l.in; tap * l.in < steps.end();
         ++tap, rows += l.in * panel.pitch) {
      kernels.clear(rows + panel.columns.count, panel.pitch, l.in,
                    panel.pitch - panel.columns.count);
      for (Index column = panel.columns.first; column < panel.columns.end();) {
        const Index out = column % l.out;
        const Index count = std::min(l.out - out, panel.columns.end() - column);
        float* const to = rows + column - panel.columns.first;
        if (const std::optional<Index> at = weight_at(l, tap, column / l.out)) {
          kernels.widen[task.type == Type::bf16 ? 1 : 0](
              {address_of(weights,
                          *at + (group * l.weight_group_stride) + (out * l.weight_out_stride),
                          task),
               l.weight_in_stride, l.weight_out_stride, to, panel.pitch, l.in, count});
        } else {
          kernels.clear(to, panel.pitch, l.in, count);
        }
        column += count;
      }
    }
  }
}

void PanelRunner::pack(const void* weights, const void* bias, void* packed,
                       cuda::Stream /*stream*/) const {
  const Correlation& l = d_.layer;
  const Task& task = d_.request.task;
#pragma omp parallel for num_threads(d_.request.threads) if (l.weight_elements() > 1 << 14)
  for (Index number = 0; number < l.groups * d_.panel_count; ++number) {
    const Index group = number / d_.panel_count;
    const Panel& panel = panels_[number % d_.panel_count];
    float* const start = static_cast<float*>(packed) + (group * group_floats_) + panel.start;
    std::fill_n(start, panel.pitch, 0.0F);
    for (Index i = 0; task.bias && i < panel.columns.count; ++i)
      start[i] = element_at(bias, (group * l.out) + ((panel.columns.first + i) % l.out), task.type);
    pack_panel(panel, group, weights, start + panel.pitch);
  }
}

void PanelRunner::run_block(const void* first, const void* second, void* result,
                            const Extras& extras, void* workspace, cuda::Stream /*stream*/) const {
  work_through<PanelWorker>(
      d_.items(), threads_of(d_), workspace, d_.scratch_bytes(), d_, windows_, std::span(panels_),
      PanelWorker::Operands{first, static_cast<const float*>(second), group_floats_, result,
                            HostEpilogue(d_.request, extras, result)});
}

}  // namespace tensorpath::conv::host

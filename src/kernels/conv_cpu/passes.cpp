// A block's steps as passes over the tensors. Each reads a few pixels into fp32, with their
// channels side by side, so one loop serves both types and layouts.

#include <algorithm>
#include <vector>

#include "kernels/common/stages.hpp"
#include "kernels/conv_cpu/backend.hpp"
#include "kernels/conv_cpu/elements.hpp"
#include "kernels/conv_cpu/pointwise.hpp"

namespace tensorpath::conv::host {
namespace {

constexpr Index strip_pixels = 32;

/// A dense tensor's sizes.
struct ImageBatch {
  Type type;
  Layout layout;
  Index channels;
  Index pixels;

  [[nodiscard]] Index index_of(Index sample, Index pixel) const {
    return (sample * channels * pixels) +
           (pixel * (layout == Layout::channels_last ? channels : 1));
  }

  void read(const void* tensor, Index sample, Index pixel, float* values) const {
    const Index at = index_of(sample, pixel);
    as_constants([&](Type known, Index apart) {
      for (Index c = 0; c < channels; ++c) values[c] = element_at(tensor, at + (c * apart), known);
    });
  }

  void write(void* tensor, Index sample, Index pixel, const float* values) const {
    const Index at = index_of(sample, pixel);
    as_constants([&](Type known, Index apart) {
      for (Index c = 0; c < channels; ++c) set_element(tensor, at + (c * apart), known, values[c]);
    });
  }

 private:
  /// So that the compiler makes vector loops of the usual cases.
  template <typename Loop>
  void as_constants(Loop loop) const {
    if (layout == Layout::channels_first) {
      loop(type, pixels);
    } else if (type == Type::bf16) {
      loop(Type::bf16, 1);
    } else {
      loop(Type::fp32, 1);
    }
  }
};

class HostPass : public BlockRunner {
 public:
  explicit HostPass(const HostRequest& request)
      : task_(request.task), threads_(request.threads), kernels_(request.kernels) {}

  [[nodiscard]] std::size_t packed_bytes() const override { return 0; }
  [[nodiscard]] std::size_t workspace_bytes() const override { return 0; }
  void pack(const void* /*weights*/, const void* /*bias*/, void* /*packed*/,
            cuda::Stream /*stream*/) const override {}

 protected:
  [[nodiscard]] ImageBatch results(Layout layout) const {
    return {task_.type, layout, task_.result_channels(),
            task_.result_elements() / task_.result_channels() / task_.problem.batch};
  }
  [[nodiscard]] ImageBatch results() const {
    return results(task_.pass == Pass::forward ? task_.y_layout : task_.x_layout);
  }

  /// Calls `work` with each sample and pixel, and two rows of scratch for its channels.
  template <typename Work>
  void each_pixel(const ImageBatch& images, Work work) const {
    const Index strips = divide_up(images.pixels, strip_pixels);
#pragma omp parallel num_threads(threads_)
    {
      std::vector<float> values(images.channels);
      std::vector<float> others(images.channels);
#pragma omp for schedule(static)
      for (Index strip = 0; strip < task_.problem.batch * strips; ++strip) {
        const Index first = strip % strips * strip_pixels;
        for (Index pixel = first; pixel < std::min(first + strip_pixels, images.pixels); ++pixel)
          work(strip / strips, pixel, std::span(values), std::span(others));
      }
    }
  }

  [[nodiscard]] Index first_scale(Index sample) const {
    return task_.before.scale == Per::sample ? sample * task_.problem.in_channels : 0;
  }

  void scale(std::span<float> values, const Extras& extras, Index sample) const {
    if (task_.before.scale == Per::none) return;
    const Index first = first_scale(sample);
    for (Index c = 0; c < std::ssize(values); ++c)
      values[c] = (values[c] * extras.scale[first + c]) + extras.shift[first + c];
  }

  /// From the gradient of what the convolution read, to that of the scaled input.
  void go_back(std::span<float> gradients, std::span<float> inputs, const Extras& extras,
               Index sample) const {
    scale(inputs, extras, sample);
    const Before& b = task_.before;
    if (kernels_ == nullptr) {
      gate(gradients, inputs.data(), b.activation, b.slope, extras.snake_before);
    } else {
      kernels_->gate(
          pointwise(gradients, inputs.data(), b.activation, b.slope, extras.snake_before));
    }
  }

  void go_through(std::span<float> values, Activation activation, float slope,
                  const float* snake) const {
    if (kernels_ == nullptr) {
      activate(values, activation, slope, snake);
    } else if (activation != Activation::none) {
      kernels_->activate[0](pointwise(values, nullptr, activation, slope, snake));
    }
  }

  static Pointwise pointwise(std::span<float> values, const float* others, Activation activation,
                             float slope, const float* snake) {
    return {values.data(),
            others,
            1,
            0,
            std::ssize(values),
            activation,
            slope,
            snake,
            activation == Activation::snake ? snake + values.size() : nullptr};
  }

  Task task_;
  int threads_;
  const Kernels* kernels_;
};

class BeforePass final : public HostPass {
 public:
  using HostPass::HostPass;

  void run_block(const void* first, const void* /*second*/, void* result, const Extras& extras,
                 void* /*workspace*/, cuda::Stream /*stream*/) const override {
    const Problem& p = task_.problem;
    const Before& before = task_.before;
    const ImageBatch made{p.type, p.layout, p.in_channels,
                          task_.input_elements() / p.in_channels / p.batch};
    Index frame = 1;
    for (std::size_t axis = 1; axis < p.input.size(); ++axis) frame *= p.input[axis];
    const Index cached = before.second_frames * frame;
    const ImageBatch own{p.type, p.layout, p.in_channels - before.second_channels,
                         p.input[0] * frame};
    const ImageBatch frames{p.type, p.layout, p.in_channels, cached};
    const ImageBatch skip{p.type, p.layout, before.second_channels, own.pixels};
    each_pixel(made, [&](Index sample, Index pixel, std::span<float> values, std::span<float>) {
      const Index from = task_.repeats() ? source_of(pixel) : pixel;
      if (from < cached) {
        frames.read(extras.second, sample, from, values.data());
      } else {
        own.read(first, sample, from - cached, values.data());
        skip.read(extras.second, sample, from, values.data() + own.channels);
      }
      scale(values, extras, sample);
      go_through(values, before.activation, before.slope, extras.snake_before);
      made.write(result, sample, pixel, values.data());
    });
  }

 private:
  /// The pixel of the joined inputs that upsampling and padding put in this place.
  [[nodiscard]] Index source_of(Index pixel) const {
    const Problem& p = task_.problem;
    const Before& before = task_.before;
    Index source = 0;
    Index pitch = 1;
    for (int i = task_.rank - 1; i >= 0; --i) {
      const Index made = task_.layer.axes[4 - task_.rank + i].in;
      const Index length = p.input[i] + (i == 0 ? before.second_frames : 0);
      const Index times = value_on(before.upsampling, i, 1);
      const Index last = (length * times) - 1;
      Index at =
          (pixel % made) - (before.padding == PaddingMode::zeros ? 0 : value_on(p.padding, i, 0));
      if (before.padding == PaddingMode::reflect) at = last - std::abs(last - std::abs(at));
      source += std::clamp<Index>(at, 0, last) / times * pitch;
      pitch *= length;
      pixel /= made;
    }
    return source;
  }
};

class AfterPass final : public HostPass {
 public:
  using HostPass::HostPass;

  [[nodiscard]] std::size_t packed_bytes() const override {
    return task_.result_channels() * sizeof(float);
  }

  void pack(const void* /*weights*/, const void* bias, void* packed,
            cuda::Stream /*stream*/) const override {
    for (Index c = 0; c < task_.result_channels(); ++c)
      static_cast<float*>(packed)[c] = task_.bias ? element_at(bias, c, task_.type) : 0;
  }

  void run_block(const void* first, const void* second, void* result, const Extras& extras,
                 void* /*workspace*/, cuda::Stream /*stream*/) const override {
    const ImageBatch sums = results(task_.layout);
    const ImageBatch made = results();
    each_pixel(
        made, [&](Index sample, Index pixel, std::span<float> values, std::span<float> others) {
          sums.read(first, sample, pixel, values.data());
          if (task_.gates() || task_.after.residual)
            made.read(task_.gates() ? extras.input : extras.residual, sample, pixel, others.data());
          if (task_.gates()) {
            go_back(values, others, extras, sample);
            for (Index c = 0; task_.before.scale != Per::none && c < made.channels; ++c)
              values[c] *= extras.scale[first_scale(sample) + c];
          } else {
            for (Index c = 0; c < made.channels; ++c)
              values[c] += static_cast<const float*>(second)[c] + others[c];
            if (task_.after.norm != ChannelNorm::none) normalize(values, extras);
            go_through(values, task_.relu ? Activation::relu : task_.after.activation,
                       task_.after.slope, extras.snake_after);
          }
          made.write(result, sample, pixel, values.data());
        });
  }

 private:
  void normalize(std::span<float> values, const Extras& extras) const {
    const auto count = static_cast<float>(values.size());
    float mean = 0;
    if (task_.after.norm == ChannelNorm::layer) {
      for (const float value : values) mean += value;
      mean /= count;
    }
    float squares = 0;
    for (const float value : values) squares += (value - mean) * (value - mean);
    const float factor = 1 / std::sqrt((squares / count) + task_.after.epsilon);
    for (std::size_t c = 0; c < values.size(); ++c) {
      values[c] = ((values[c] - mean) * factor * extras.norm_scale[c]) +
                  (extras.norm_shift != nullptr ? extras.norm_shift[c] : 0);
    }
  }
};

/// Slices of each sample are summed in fp64, and then added in order, whatever the threads.
class StatisticsPass final : public HostPass {
 public:
  using HostPass::HostPass;

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return task_.problem.batch * slices() * task_.result_channels() * 2 * sizeof(double);
  }

  void run_block(const void* first, const void* /*second*/, void* /*result*/, const Extras& extras,
                 void* workspace, cuda::Stream /*stream*/) const override {
    const ImageBatch images = results();
    const Index records = task_.problem.batch * slices();
    auto* const sums = static_cast<double*>(workspace);
#pragma omp parallel for num_threads(threads_)
    for (Index record = 0; record < records; ++record)
      add_up(first, extras, record, sums + (2 * record * images.channels));
    const Index each = records / task_.statistics_samples();
    const Index pixels = images.pixels * task_.problem.batch / task_.statistics_samples();
    for (Index at = 0; at < task_.statistics_samples() * images.channels; ++at) {
      double one = 0;
      double other = 0;
      for (Index i = 0; i < each; ++i) {
        const double* record = sums + (2 * ((at / images.channels * each) + i) * images.channels);
        one += record[at % images.channels];
        other += record[images.channels + (at % images.channels)];
      }
      if (!task_.gates()) {
        one /= static_cast<double>(pixels);
        other = std::max((other / static_cast<double>(pixels)) - (one * one), 0.0);
      }
      extras.statistics[2 * at] = static_cast<float>(one);
      extras.statistics[(2 * at) + 1] = static_cast<float>(other);
    }
  }

 private:
  [[nodiscard]] Index slices() const {
    constexpr Index most_records = 256;
    return std::min(divide_up(results().pixels, strip_pixels),
                    divide_up(most_records, task_.problem.batch));
  }

  void add_up(const void* tensor, const Extras& extras, Index record, double* sums) const {
    const ImageBatch images = results();
    const Index sample = record / slices();
    const Index length = divide_up(images.pixels, slices());
    const Index first = record % slices() * length;
    std::vector<float> values(images.channels);
    std::vector<float> inputs(images.channels);
    std::vector<float> scaled;
    std::fill_n(sums, 2 * images.channels, 0);
    for (Index pixel = first; pixel < std::min(first + length, images.pixels); ++pixel) {
      images.read(tensor, sample, pixel, values.data());
      if (task_.gates()) {
        images.read(extras.input, sample, pixel, inputs.data());
        scaled = inputs;
        go_back(values, scaled, extras, sample);
      }
      const std::vector<float>& factors = task_.gates() ? inputs : values;
      for (Index c = 0; c < images.channels; ++c) {
        sums[c] += values[c];
        sums[images.channels + c] += double{values[c]} * factors[c];
      }
    }
  }
};

template <typename Kind>
SharedRunner shared_pass(const HostRequest& request) {
  return shared_runner([request] { return std::make_unique<Kind>(request); });
}

}  // namespace

Offer offer_with_passes(const HostImplementation& implementation, const HostRequest& request) {
  const Task& task = request.task;
  if (task.is_plain()) return implementation.offer(request);
  const bool fuses = implementation.has_epilogue && task.changes_result() && !task.gates() &&
                     task.after.norm == ChannelNorm::none && !task.changes_layout();
  const SeparatePasses staging{.before = task.changes_input(),
                               .after = !fuses && (task.changes_result() || task.changes_layout()),
                               .statistics = task.has_statistics(),
                               .layout = task.changes_layout()};
  HostRequest core = request;
  core.task = core_of(task, staging);
  if (fuses) {
    core.steps = task.after;
    if (task.relu) core.steps.activation = Activation::relu;
    Problem plain = core.task.problem;
    plain.after = {};
    plain.relu = false;
    core.task = task_like(task, plain);
  }
  return with_passes(implementation.offer(core), task, staging,
                     {shared_pass<BeforePass>(request), shared_pass<AfterPass>(request),
                      shared_pass<StatisticsPass>(request)});
}

}  // namespace tensorpath::conv::host

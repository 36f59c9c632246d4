// The `depthwise` implementation's forward pass and data gradient. It copies nothing, which is what
// counts in a small kernel.

#include <fmt/format.h>

#include "core/base/numbers.hpp"
#include "kernels/conv_cpu/epilogue.hpp"
#include "kernels/conv_cpu/phases.hpp"
#include "kernels/conv_cpu/weight_sums.hpp"

namespace tensorpath::conv::host {
namespace {

struct DepthwiseDesign {
  HostRequest request;
  Correlation layer;
  const Kernels::Slide* slide = nullptr;  ///< Null if none suits the width.
  Index rows = 1, vectors = 1;            ///< Of an item.
  bool prefetches = false;

  [[nodiscard]] Index lanes() const { return request.kernels->lanes; }
  [[nodiscard]] Index all_vectors() const { return divide_up(layer.groups, lanes()); }
  /// The last vector overlaps the one before it, so it is never an item's only one.
  [[nodiscard]] Index chunks() const {
    return std::max<Index>(layer.groups / lanes() / vectors, 1);
  }
  [[nodiscard]] Index items() const {
    return layer.axes[0].out * layer.axes[1].out * divide_up(layer.axes[2].out, rows) * chunks();
  }
  /// Packed weights have, for each vector of channels, its bias and then [phase][tap].
  [[nodiscard]] Index vector_floats() const {
    return (1 + (layer.phases() * layer.taps())) * lanes();
  }
  [[nodiscard]] Index scratch_bytes() const {
    return round_up(layer.taps() * Index{sizeof(FilterTap)}, 64);
  }
  [[nodiscard]] std::string describe() const {
    return fmt::format("{}, blocks of {} rows of {} channels{}", request.kernels->name, rows,
                       std::min(vectors * lanes(), layer.groups), prefetches ? ", prefetched" : "");
  }
};

class DepthwiseWorker {
 public:
  DepthwiseWorker(const DepthwiseDesign& design, const void* input, const float* packed,
                  void* output, const HostEpilogue& epilogue, std::byte* scratch)
      : d_(design),
        layer_(design.layer),
        task_(design.request.task),
        input_(input),
        packed_(packed),
        output_(output),
        epilogue_(epilogue),
        taps_(reinterpret_cast<FilterTap*>(scratch)),
        // The pixels whose taps along the width are all inside.
        middle_(-width().pad, width().stride, width().out, width().in - width().span() + 1) {}

  void run(Index item) {
    const Axis& height = layer_.axes[2];
    const IndexRange rows =
        part_of(height.out, d_.rows, take_digit(item, divide_up(height.out, d_.rows)));
    const Index chunk = take_digit(item, d_.chunks());
    const Index plane = take_digit(item, layer_.axes[1].out);
    const Index first = chunk * d_.vectors;
    const IndexRange vectors{first,
                             chunk + 1 < d_.chunks() ? d_.vectors : d_.all_vectors() - first};
    for (Index row = rows.first; row < rows.end(); ++row) {
      if (d_.prefetches) fetch({item, plane, row + 1, 0}, vectors);
      if (d_.slide != nullptr) {
        filter({item, plane, row, 0}, {}, width().out, vectors);
        continue;
      }
      for (Index number = 0; number < layer_.phases(); ++number) {
        Point phase{};
        for (Index i = width_axis, rest = number; i > 0; --i)
          phase[i] = take_digit(rest, layer_.axes[i].spread.phases);
        filter_row({item, plane, row, 0}, phase, vectors);
      }
    }
  }

 private:
  [[nodiscard]] const Axis& width() const { return layer_.axes[width_axis]; }

  /// Asks for a row's results, and for the inputs that the row before it did not read.
  void fetch(const Point& at, IndexRange vectors) {
    const auto& [batch, depth, height, across] = layer_.axes;
    lookahead_.clear();
    const Index size = task_.element_bytes();
    const Index channel = vectors.first * d_.lanes();
    const auto ask = [&](const void* tensor, Index elements, Index start, Index pixels,
                         Index apart) {
      if (start >= 0 && start + ((pixels - 1) * apart) < elements)
        lookahead_.add(address_of(tensor, start, task_), vectors.count * d_.lanes() * size, pixels,
                       apart * size);
    };
    const Index plane = (at[1] * depth.stride) + depth.span() - 1 - depth.pad;
    for (Index back = std::min(height.stride, height.span()); back > 0; --back) {
      const Index row = (at[2] * height.stride) + height.span() - back - height.pad;
      ask(input_, task_.first_elements(),
          channel + (at[0] * batch.in_stride) + (plane * depth.in_stride) +
              (row * height.in_stride),
          across.in, across.in_stride);
    }
    for (Index phase = 0; phase < height.spread.phases; ++phase) {
      ask(output_, task_.result_elements(),
          channel + (at[0] * batch.out_stride) +
              (result_at(depth, at[1], 0) * result_stride(depth)) +
              (result_at(height, at[2], phase) * result_stride(height)),
          results_along(across), result_stride(across));
    }
    lookahead_.pace(layer_.phases() * vectors.count *
                    divide_up(across.out, Index{2} * sliding_pixels));
  }

  void filter_row(Point at, const Point& phase, IndexRange vectors) {
    for (int i = 1; i < width_axis; ++i) {
      const Index result = result_at(layer_.axes[i], at[i], phase[i]);
      if (result < 0 || result >= results_along(layer_.axes[i])) return;
    }
    const Inside columns(result_at(width(), 0, phase[width_axis]), width().spread.phases,
                         width().out, results_along(width()));
    for (Index& column = at[width_axis] = columns.first; column < columns.end;) {
      const bool is_middle = column >= middle_.first && column < middle_.end;
      const Index pixels = is_middle ? std::min(middle_.end, columns.end) - column : 1;
      filter(at, phase, pixels, vectors);
      column += pixels;
    }
  }

  /// The taps that a phase has, and that are inside for output `at`.
  [[nodiscard]] static Inside taps_of(const Axis& a, Index at, Index phase) {
    Inside taps((at * a.stride) - a.pad, a.dilation, a.taps, a.in);
    if (taps.first == 0 && taps.end > 0 && !weight_at(a, 0, phase)) taps.first = 1;
    return taps;
  }

  /// Of pixels from `first` on, which have the same taps inside unless the filter slides.
  void filter(const Point& first, const Point& phase, Index pixels, IndexRange vectors) {
    const Index lanes = d_.lanes();
    const Index channel = vectors.first * lanes;
    Index source = channel;
    Index target = channel;
    Index phase_number = 0;
    for (int i = 0; i <= width_axis; ++i) {
      const Axis& a = layer_.axes[i];
      source += ((first[i] * a.stride) - a.pad) * a.in_stride;
      target += result_at(a, first[i], phase[i]) * result_stride(a);
      phase_number = (phase_number * a.spread.phases) + phase[i];
    }
    const auto offset = [&](int i, Index tap) {
      return tap * layer_.axes[i].dilation * layer_.axes[i].in_stride;
    };
    const auto along = [&](int i) { return taps_of(layer_.axes[i], first[i], phase[i]); };
    const std::array taps{along(1), along(2), d_.slide != nullptr ? Inside(0, 1, 1, 1) : along(3)};
    FilterTap* end = taps_;
    for (Index z = taps[0].first; z < taps[0].end; ++z) {
      for (Index y = taps[1].first; y < taps[1].end; ++y) {
        for (Index x = taps[2].first; x < taps[2].end; ++x) {
          const Index tap = (((z * layer_.axes[2].taps) + y) * width().taps) + x;
          *end++ = {source + offset(1, z) + offset(2, y) + offset(3, x),
                    (1 + (phase_number * layer_.taps()) + tap) * lanes};
        }
      }
    }
    const Filter f{.input = input_,
                   .input_step = (d_.slide != nullptr ? 1 : width().stride) * width().in_stride,
                   .output = address_of(output_, target, task_),
                   .output_step = width().out_stride,
                   .weights = packed_ + (vectors.first * d_.vector_floats()),
                   .vector_floats = d_.vector_floats(),
                   .taps = {taps_, end},
                   .pixels = pixels,
                   .vectors = vectors.count,
                   .last_vector = layer_.groups - lanes - channel,
                   .relu = task_.relu,
                   .lookahead = &lookahead_};
    const int type = task_.type == Type::bf16 ? 1 : 0;
    if (d_.slide != nullptr) {
      d_.slide->run[type](f, width().pad, width().in);
    } else {
      d_.request.kernels->filter[type](f);
    }
    epilogue_.apply(target, pixels, f.output_step,
                    std::min(vectors.count * lanes, layer_.groups - channel));
  }

  const DepthwiseDesign& d_;
  const Correlation& layer_;
  const Task& task_;
  const void* input_;
  const float* packed_;
  void* output_;
  const HostEpilogue& epilogue_;
  FilterTap* taps_;
  Inside middle_;
  Lookahead lookahead_;
};

class DepthwiseRunner final : public BlockRunner {
 public:
  explicit DepthwiseRunner(DepthwiseDesign design) : d_(std::move(design)) {}

  [[nodiscard]] std::size_t packed_bytes() const override {
    return 4 * d_.all_vectors() * d_.vector_floats();
  }
  [[nodiscard]] std::size_t workspace_bytes() const override {
    return (threads_of(d_) * d_.scratch_bytes()) + workspace_slack;
  }

  void pack(const void* weights, const void* bias, void* packed,
            cuda::Stream /*stream*/) const override {
    const Correlation& l = d_.layer;
    const Task& task = d_.request.task;
    for (Index row = 0; row <= l.phases() * l.taps(); ++row) {
      const std::optional<Index> tap =
          row > 0 ? weight_at(l, (row - 1) % l.taps(), (row - 1) / l.taps()) : std::nullopt;
      for (Index vector = 0; vector < d_.all_vectors(); ++vector) {
        float* const to =
            static_cast<float*>(packed) + (vector * d_.vector_floats()) + (row * d_.lanes());
        const Index first = std::min(vector * d_.lanes(), l.groups - d_.lanes());
        for (Index lane = 0; lane < d_.lanes(); ++lane) {
          to[lane] = row == 0 && task.bias ? element_at(bias, first + lane, task.type) : 0;
          if (tap)
            to[lane] =
                element_at(weights, *tap + ((first + lane) * l.weight_group_stride), task.type);
        }
      }
    }
  }

  void run_block(const void* first, const void* second, void* result, const Extras& extras,
                 void* workspace, cuda::Stream /*stream*/) const override {
    work_through<DepthwiseWorker>(d_.items(), threads_of(d_), workspace, d_.scratch_bytes(), d_,
                                  first, static_cast<const float*>(second), result,
                                  HostEpilogue(d_.request, extras, result));
  }

 private:
  DepthwiseDesign d_;
};

const Kernels::Slide* slide_for(const Correlation& layer, const Kernels& kernels) {
  const Axis& a = layer.axes[width_axis];
  const Index after = ((a.out - 1) * a.stride) + a.taps - a.pad - a.in;
  if (layer.phases() > 1 || a.dilation > 1 || a.out < sliding_pixels ||
      std::max(a.pad, after) > a.taps / 2)
    return nullptr;
  for (const Kernels::Slide& slide : kernels.slides) {
    if (slide.taps == a.taps && slide.stride == a.stride) return &slide;
  }
  return nullptr;
}

}  // namespace

Offer offer_depthwise(const HostRequest& request) {
  if (request.task.pass == Pass::weight_gradient) return offer_depthwise_for_weights(request);
  const auto form = phased_form(request);
  if (const auto* refusal = std::get_if<Refusal>(&form)) return *refusal;
  DepthwiseDesign d{request, std::get<Correlation>(form)};
  const Correlation& l = d.layer;
  if (l.in > 1 || l.out > 1 || l.groups < d.lanes() || l.in_channel_stride != 1 ||
      l.out_channel_stride != 1)
    return Refusal{"it takes channels-last depthwise layers with a vector of channels or more"};
  d.slide = slide_for(l, *request.kernels);
  HostShortlist<DepthwiseDesign> shortlist;
  const Index rows = l.axes[0].out * l.axes[1].out * l.axes[2].out;
  for (const Index channels : {l.groups, Index{128}, Index{32}}) {
    d.vectors = divide_up(std::min(channels, l.groups), d.lanes());
    d.rows = even_part(l.axes[2].out, rows * d.chunks() / (Index{4} * request.threads));
    for (const bool prefetches : {true, false}) {
      d.prefetches = prefetches;
      if (d.scratch_bytes() <= most_scratch_bytes)
        shortlist.offer((2 * channels) + (prefetches ? 1 : 0),
                        (prefetches ? 1 : 1.1) + (8 / static_cast<double>(channels)), d);
    }
  }
  const double vectors = product({rows, l.axes[3].out, d.all_vectors()});
  return shortlist.candidates<DepthwiseRunner>(
      ((d.slide != nullptr ? 0.55 : 0.8) * vectors *
       static_cast<double>(request.task.layer.taps())) +
      (static_cast<double>(request.task.tensor_bytes()) / 16));
}

}  // namespace tensorpath::conv::host

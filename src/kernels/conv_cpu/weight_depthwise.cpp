// The weight gradient of `depthwise`, for small groups too. Lanes are the channels of dy. A patch
// of each tensor is staged with one vector for each pixel, and x's has its padding in it.

#include <fmt/format.h>

#include "core/base/numbers.hpp"
#include "kernels/conv_cpu/elements.hpp"
#include "kernels/conv_cpu/mended.hpp"
#include "kernels/conv_cpu/weight_sums.hpp"

namespace tensorpath::conv::host {
namespace {

Index inputs_under(const Axis& a, Index outputs) { return ((outputs - 1) * a.stride) + a.span(); }

struct WeightDepthwiseDesign {
  HostRequest request;
  Correlation layer;
  WeightSums sums;              ///< As if all outputs were one group.
  Index rows = 1, columns = 1;  ///< Of a patch.
  Index vectors = 1;            ///< Of an item.

  [[nodiscard]] Index lanes() const { return request.kernels->lanes; }
  [[nodiscard]] Index patches() const {
    return layer.axes[0].out * layer.axes[1].out * divide_up(layer.axes[2].out, rows) *
           divide_up(layer.axes[3].out, columns);
  }
  [[nodiscard]] Index all_vectors() const { return divide_up(sums.layer.out, lanes()); }
  [[nodiscard]] Index items() const { return sums.slices * divide_up(all_vectors(), vectors); }
  [[nodiscard]] Index input_pitch() const { return inputs_under(layer.axes[3], columns) * lanes(); }
  [[nodiscard]] Index input_floats() const {
    return inputs_under(layer.axes[2], rows) * input_pitch();
  }
  /// Whether each lane's input must be picked from those of its group.
  [[nodiscard]] bool shuffles() const { return layer.out > 1; }
  [[nodiscard]] Index scratch_bytes() const {
    return round_up(4 * ((rows * columns * lanes()) + ((shuffles() ? 2 : 1) * input_floats())), 64);
  }
  [[nodiscard]] std::string describe() const {
    return fmt::format("{}, {} slices of {}x{} patches, {} channels at a time",
                       request.kernels->name, sums.slices, rows, columns, vectors * lanes());
  }
};

class WeightDepthwiseWorker {
 public:
  WeightDepthwiseWorker(const WeightDepthwiseDesign& design, const void* x, const void* dy,
                        float* sums, std::byte* scratch)
      : d_(design),
        layer_(design.layer),
        task_(design.request.task),
        kernels_(*design.request.kernels),
        x_(x),
        dy_(dy),
        sums_(sums),
        gradients_(reinterpret_cast<float*>(scratch)),
        inputs_(gradients_ + (d_.rows * d_.columns * d_.lanes())) {
    // The lanes past the last channel must hold no subnormals, which are slow.
    kernels_.clear(gradients_, 0, 1, d_.scratch_bytes() / 4);
    const auto& [batch, depth, height, width] = layer_.axes;
    for (Index y = 0; y < height.taps; ++y) {
      for (Index tap = 0; tap < width.taps; ++tap)
        offsets_.push_back((y * height.dilation * d_.input_pitch()) +
                           (tap * width.dilation * d_.lanes()));
    }
  }

  void run(Index item) {
    const IndexRange vectors = part_of(d_.all_vectors(), d_.vectors,
                                       take_digit(item, divide_up(d_.all_vectors(), d_.vectors)));
    const Index first = vectors.first * d_.lanes();
    const Index end =
        vectors.end() == d_.all_vectors() ? d_.sums.pitch() : vectors.end() * d_.lanes();
    kernels_.clear(sums_ + d_.sums.index_of(item, 0, 0, first), d_.sums.pitch(),
                   d_.sums.group_rows(), end - first);
    const IndexRange patches = d_.sums.share_of(item, d_.patches());
    for (Index number = patches.first; number < patches.end(); ++number) {
      lookahead_.clear();
      if (number + 1 < patches.end()) fetch(patch_of(number + 1), vectors);
      const ImagePatch patch = patch_of(number);
      for (Index vector = vectors.first; vector < vectors.end(); ++vector)
        add(patch, channels_of({vector, 1}), item);
    }
  }

 private:
  struct ImagePatch {
    IndexRange columns, rows;
    Index plane, sample;
  };

  [[nodiscard]] ImagePatch patch_of(Index number) const {
    const auto along = [&](const Axis& a, Index size) {
      return part_of(a.out, size, take_digit(number, divide_up(a.out, size)));
    };
    return {along(layer_.axes[3], d_.columns), along(layer_.axes[2], d_.rows),
            take_digit(number, layer_.axes[1].out), number};
  }

  [[nodiscard]] IndexRange channels_of(IndexRange vectors) const {
    const Index first = vectors.first * d_.lanes();
    return {first, std::min(vectors.count * d_.lanes(), d_.sums.layer.out - first)};
  }

  [[nodiscard]] IndexRange inputs_of(IndexRange channels) const {
    return {channels.first / layer_.out * layer_.in, channels.count / layer_.out * layer_.in};
  }

  [[nodiscard]] const std::byte* gradient_row(const ImagePatch& p, Index row, Index channel) const {
    const auto& [batch, depth, height, width] = layer_.axes;
    return address_of(dy_,
                      (p.sample * batch.out_stride) + (p.plane * depth.out_stride) +
                          ((p.rows.first + row) * height.out_stride) +
                          (p.columns.first * width.out_stride) +
                          (channel * layer_.out_channel_stride),
                      task_);
  }

  /// The patch's pixels in x, and those of them that are no padding.
  struct InputPatch {
    Index top, left, rows, columns;
    Inside own_rows, own_columns;
  };

  [[nodiscard]] InputPatch under(const ImagePatch& p) const {
    const auto& [batch, depth, height, width] = layer_.axes;
    const Index top = (p.rows.first * height.stride) - height.pad;
    const Index left = (p.columns.first * width.stride) - width.pad;
    const Index rows = inputs_under(height, p.rows.count);
    const Index columns = inputs_under(width, p.columns.count);
    return {top, left, rows, columns, {top, 1, rows, height.in}, {left, 1, columns, width.in}};
  }

  /// Of the first pixel of a row that is no padding.
  [[nodiscard]] const std::byte* input_row(const ImagePatch& p, const InputPatch& in, Index plane,
                                           Index row, Index channel) const {
    const auto& [batch, depth, height, width] = layer_.axes;
    return address_of(x_,
                      (p.sample * batch.in_stride) + (plane * depth.in_stride) +
                          ((in.top + row) * height.in_stride) +
                          ((in.left + in.own_columns.first) * width.in_stride) +
                          (channel * layer_.in_channel_stride),
                      task_);
  }

  /// Calls `visit` with each tap of the depth that is no padding, and its plane.
  template <typename Visit>
  void for_each_plane(const ImagePatch& p, Visit visit) const {
    const Axis& depth = layer_.axes[1];
    const Index start = (p.plane * depth.stride) - depth.pad;
    const Inside taps(start, depth.dilation, depth.taps, depth.in);
    for (Index tap = taps.first; tap < taps.end; ++tap) visit(tap, start + (tap * depth.dilation));
  }

  void fetch(const ImagePatch& p, IndexRange vectors) {
    const Axis& width = layer_.axes[3];
    const Index size = task_.element_bytes();
    const auto ask = [&](const std::byte* row, Index pixels, Index apart, Index channels,
                         Index channel_stride) {
      if (channel_stride == 1) {
        lookahead_.add(row, channels * size, pixels, apart * size);
      } else {
        lookahead_.add(row, pixels * apart * size, channels, channel_stride * size);
      }
    };
    const IndexRange channels = channels_of(vectors);
    for (Index row = 0; row < p.rows.count; ++row) {
      ask(gradient_row(p, row, channels.first), p.columns.count, width.out_stride, channels.count,
          layer_.out_channel_stride);
    }
    const InputPatch in = under(p);
    const IndexRange inputs = inputs_of(channels);
    Index newest = -1;
    for_each_plane(p, [&](Index /*tap*/, Index plane) { newest = plane; });
    for (Index row = in.own_rows.first;
         newest >= 0 && in.own_columns.count() > 0 && row < in.own_rows.end; ++row) {
      ask(input_row(p, in, newest, row, inputs.first), in.own_columns.count(), width.in_stride,
          inputs.count, layer_.in_channel_stride);
    }
    lookahead_.pace(vectors.count * layer_.in * layer_.axes[1].taps *
                    divide_up(std::ssize(offsets_), correlated_taps) * p.rows.count);
  }

  void stage_inputs(const ImagePatch& p, Index plane, IndexRange inputs) const {
    const InputPatch in = under(p);
    const Index lanes = d_.lanes();
    const Index pitch = d_.input_pitch();
    const Index end_row = in.own_columns.count() > 0 ? in.own_rows.end : in.own_rows.first;
    kernels_.clear(inputs_, pitch, in.own_rows.first, in.columns * lanes);
    kernels_.clear(inputs_ + (end_row * pitch), pitch, in.rows - end_row, in.columns * lanes);
    kernels_.clear(inputs_, pitch, in.rows, in.own_columns.first * lanes);
    kernels_.clear(inputs_ + (in.own_columns.end * lanes), pitch, in.rows,
                   (in.columns - in.own_columns.end) * lanes);
    for (Index row = in.own_rows.first; row < end_row; ++row) {
      widen({input_row(p, in, plane, row, inputs.first), layer_.axes[3].in_stride,
             layer_.in_channel_stride, inputs_ + (row * pitch) + (in.own_columns.first * lanes),
             lanes, in.own_columns.count(), inputs.count});
    }
  }

  void widen(const MatrixCopy& copy) const {
    kernels_.widen[task_.type == Type::bf16 ? 1 : 0](copy);
  }

  void add(const ImagePatch& p, IndexRange channels, Index slice) {
    const Axis& height = layer_.axes[2];
    const Axis& width = layer_.axes[3];
    const Index lanes = d_.lanes();
    for (Index row = 0; row < p.rows.count; ++row) {
      widen({gradient_row(p, row, channels.first), width.out_stride, layer_.out_channel_stride,
             gradients_ + (row * p.columns.count * lanes), lanes, p.columns.count, channels.count});
    }
    float* const picked = inputs_ + (d_.shuffles() ? d_.input_floats() : 0);
    for_each_plane(p, [&](Index tap, Index plane) {
      stage_inputs(p, plane, inputs_of(channels));
      for (Index in = 0; in < layer_.in; ++in) {
        if (d_.shuffles()) {
          std::array<std::int32_t, block_channels> sources{};
          for (Index lane = 0; lane < lanes; ++lane)
            sources[lane] = static_cast<std::int32_t>((lane / layer_.out * layer_.in) + in);
          kernels_.shuffle(inputs_, sources.data(), d_.input_floats(), picked);
        }
        const Index row = (tap * std::ssize(offsets_) * layer_.in) + in;
        kernels_.correlate({picked, offsets_, height.stride * d_.input_pitch(),
                            width.stride * lanes, gradients_, p.rows.count, p.columns.count,
                            sums_ + d_.sums.index_of(slice, 0, row, channels.first),
                            layer_.in * d_.sums.pitch(), &lookahead_});
      }
    });
  }

  const WeightDepthwiseDesign& d_;
  const Correlation& layer_;
  const Task& task_;
  const Kernels& kernels_;
  const void* x_;
  const void* dy_;
  float* sums_;
  float* gradients_;
  float* inputs_;
  std::vector<Index> offsets_;
  Lookahead lookahead_;
};

}  // namespace

Offer offer_depthwise_for_weights(const HostRequest& request) {
  const auto form = phased_form(request);
  if (const auto* refusal = std::get_if<Refusal>(&form)) return *refusal;
  const auto& l = std::get<Correlation>(form);
  const Index lanes = request.kernels->lanes;
  if (l.groups == 1 || l.in > l.out || lanes % l.out != 0 || l.out == lanes)
    return Refusal{"it takes groups that divide a vector, with no more inputs than outputs"};
  WeightDepthwiseDesign d{request, l, {l}};
  d.sums.layer.out *= std::exchange(d.sums.layer.groups, 1);
  const auto& [batch, depth, height, width] = l.axes;
  d.columns = even_part(width.out, std::max<Index>(64, 2 * width.span()));
  d.rows =
      even_part(height.out, std::max({Index{4}, 256 / d.columns / height.stride, height.span()}));
  if (product({inputs_under(height, d.rows), d.input_pitch(), 12}) > most_scratch_bytes)
    return Refusal{"its smallest block needs over 8 MiB of scratch"};
  d.sums.cut_into(std::min(d.patches(), pixels_of(l) / 256));
  HostShortlist<WeightDepthwiseDesign> shortlist;
  for (const Index channels : {l.in_channel_stride == 1 ? 256 : 16, 64}) {
    d.vectors = even_part(d.all_vectors(), channels / lanes);
    shortlist.offer(channels,
                    rounds_of(d.items(), request.threads) * static_cast<double>(d.vectors), d);
  }
  const double plane = (0.6 * product({d.rows, d.columns, l.in,
                                       round_up(height.taps * width.taps, correlated_taps)})) +
                       (product({2 + l.in, d.input_floats()}) / static_cast<double>(lanes));
  const double cycles = (plane * product({d.patches(), depth.taps, d.all_vectors()})) +
                        (static_cast<double>(request.task.tensor_bytes()) / 16);
  return mended(
      shortlist.candidates<PlainWeightRunner<WeightDepthwiseDesign, WeightDepthwiseWorker>>(cycles),
      request, Exposed::everything);
}

}  // namespace tensorpath::conv::host

// The weight gradient of `winograd`. Tiles of x are transformed as in the forward pass, and tiles
// of dy by the transpose of the output's transform. Their products are summed at each position, and
// only those sums go back through the transpose of the weights' transform.

#include <fmt/format.h>

#include "core/base/numbers.hpp"
#include "kernels/conv_cpu/definition.hpp"
#include "kernels/conv_cpu/elements.hpp"
#include "kernels/conv_cpu/tiled_input.hpp"
#include "kernels/conv_cpu/weight_screen.hpp"

namespace tensorpath::conv::host {
namespace {

struct WeightTileDesign {
  HostRequest request;
  TiledDesign tiles;
  /// The spare tap has the energy of the sums that each pair of channels' taps were made from.
  WeightSums sums;

  [[nodiscard]] Index items() const {
    const Correlation& l = tiles.layer;
    return sums.slices * l.groups * divide_up(l.in, tiles.inputs) * divide_up(l.out, tiles.outputs);
  }
  [[nodiscard]] Index tile_count() const { return tiles.rows * tiles.columns; }
  // The scratch, in floats. The points of dy are [position][tile][channel], and the products are
  // [slot][position][input][output].
  [[nodiscard]] Index gradient_pitch() const {
    return (tile_count() * tiles.outputs) + block_channels;
  }
  [[nodiscard]] Index product_pitch() const {
    return (tiles.inputs * tiles.outputs) + block_channels;
  }
  [[nodiscard]] Index product_floats() const {
    return tiles.slots() * tiles.positions() * product_pitch();
  }
  [[nodiscard]] Index scratch_bytes() const {
    return 4 * ((tiles.slots() * tiles.slot_pitch()) + (tiles.positions() * gradient_pitch()) +
                product_floats() + tiles.stage_floats());
  }
  [[nodiscard]] std::string describe() const {
    return fmt::format("{}, {}, {} slices of {}x{} tiles from {} to {} channels, {} KiB a thread",
                       request.kernels->name, tiles.scheme_name(), sums.slices, tiles.rows,
                       tiles.columns, tiles.inputs, tiles.outputs,
                       divide_up(scratch_bytes(), 1024));
  }

  [[nodiscard]] double item_cycles() const {
    const TiledDesign& t = tiles;
    const Index lanes = t.lanes();
    const double outputs = product({t.outputs / lanes});
    const double inputs = product(
        {divide_up(t.inputs, lanes), t.phases(), std::min(Classes(t.depth).advance, t.depth.taps)});
    const double products = outputs * product({t.slots(), t.inputs});
    const double missing = std::clamp(
        (static_cast<double>(scratch_bytes()) / static_cast<double>(request.cache_bytes)) - 0.7,
        0.0, 1.0);
    const double tile = (0.52 * products) + ((t.stages_input() ? 10 : 6) * (inputs + outputs));
    const double steps = product({t.pixel_blocks(), t.planes}) / static_cast<double>(sums.slices);
    return static_cast<double>(t.positions()) *
           ((steps *
             ((tile * static_cast<double>(tile_count())) + (products * (1 + (4 * missing))))) +
            (12 * products));
  }
};

class WeightTileWorker {
 public:
  WeightTileWorker(const WeightTileDesign& design, const void* x, const void* dy, float* sums,
                   std::byte* scratch)
      : d_(design),
        t_(design.tiles),
        kernels_(*design.request.kernels),
        dy_(dy),
        sums_(sums),
        points_(reinterpret_cast<float*>(scratch)),
        gradients_(points_ + (t_.slots() * t_.slot_pitch())),
        products_(gradients_ + (t_.positions() * d_.gradient_pitch())),
        stage_(products_ + d_.product_floats()),
        in_(t_, x, points_, stage_, nullptr),
        out_(t_, TiledSide::output) {}

  void run(Index item) {
    const Correlation& l = t_.layer;
    const IndexRange inputs =
        part_of(l.in, t_.inputs, take_digit(item, divide_up(l.in, t_.inputs)));
    const IndexRange outputs =
        part_of(l.out, t_.outputs, take_digit(item, divide_up(l.out, t_.outputs)));
    const Index group = take_digit(item, l.groups);
    const IndexRange blocks = d_.sums.share_of(item, t_.pixel_blocks());
    const auto block_of = [&](Index number) {
      TiledBlock b = t_.block_of(number);
      b.out = outputs.first, b.outputs = outputs.count, b.group = group;
      return b;
    };
    kernels_.clear(products_, 0, 1, d_.product_floats());
    for (Index number = blocks.first; number < blocks.end(); ++number) {
      const TiledBlock b = block_of(number);
      in_.locate(b);
      out_.locate(b);
      for (Index plane = 0; plane < b.planes.length; ++plane) {
        in_.transform(b, plane, inputs.first, true);
        transform_gradient(b, plane);
        lookahead_.clear();
        if (plane + 1 < b.planes.length) {
          fetch(b, plane + 1, inputs);
        } else if (number + 1 < blocks.end()) {
          fetch(block_of(number + 1), 0, inputs);
        }
        multiply(b, plane, inputs.count);
      }
    }
    finish(sums_ + d_.sums.index_of(item, group, inputs.first, outputs.first), inputs.count,
           round_up(outputs.count, block_channels));
  }

 private:
  void fetch(const TiledBlock& b, Index plane, IndexRange inputs) {
    if (b.planes.length == 0) return;
    in_.fetch(b, plane, inputs.first, true, lookahead_);
    out_.fetch(b, address_of(dy_, t_.target_of(b, plane), d_.request.task), b.outputs, lookahead_);
    lookahead_.pace(t_.slots() * t_.positions() * divide_up(inputs.count, 8) *
                    divide_up(b.rows * b.columns, panel_steps));
  }

  void transform_gradient(const TiledBlock& b, Index plane) const {
    const Task& task = d_.request.task;
    const Index source = t_.target_of(b, plane);
    const auto transform = [&](Index first, Index tiles, Index channels, const float* pixels,
                               float* points) {
      Transform t = out_.transform(first, tiles, channels);
      t.position_stride = d_.gradient_pitch();
      kernels_.to_gradient_points(t, pixels, points + (first * t_.outputs), t_.outputs);
    };
    if (!out_.is_staged()) {
      transform(0, b.rows * b.columns, b.outputs, static_cast<const float*>(dy_) + source,
                gradients_);
      return;
    }
    for (Index row = 0; row < b.rows; ++row) {
      for (Index channel = 0; channel < b.outputs; channel += block_channels) {
        const Index count = std::min(block_channels, b.outputs - channel);
        out_.stage(b, row, address_of(dy_, source + (channel * out_.channel_stride()), task), count,
                   stage_);
        transform(row * b.columns, b.columns, count, stage_, gradients_ + channel);
      }
    }
  }

  void multiply(const TiledBlock& b, Index plane, Index inputs) {
    PanelProduct p{.left_row = 1,
                   .left_step = block_channels,
                   .right_step = t_.outputs,
                   .sums_row = t_.outputs,
                   .columns = round_up(b.outputs, t_.lanes()),
                   .steps = b.rows * b.columns,
                   .adds = true,
                   .lookahead = &lookahead_};
    const Index input_pitch = t_.position_pitch(t_.inputs);
    const Index slot_pitch = t_.slot_pitch();
    const Index block_pitch = t_.block_pitch();
    const Index positions = t_.positions();
    const Index phases = t_.phases();
    const Index product_pitch = d_.product_pitch();
    planes_.clear();
    in_.for_each_plane(b, plane, 0, [&](Index slot, Index /*at*/, Index tap) {
      for (Index phase = 0; phase < phases; ++phase)
        planes_.emplace_back(((slot * phases) + phase) * slot_pitch,
                             ((tap * phases) + phase) * positions * product_pitch);
    });
    for (Index position = 0; position < positions; ++position) {
      p.right = gradients_ + (position * d_.gradient_pitch());
      for (const auto& [points, products] : planes_) {
        for (Index channel = 0; channel < inputs; channel += block_channels) {
          p.left = points_ + points + (position * input_pitch) +
                   (channel / block_channels * block_pitch);
          p.sums = products_ + products + (position * product_pitch) + (channel * t_.outputs);
          p.rows = std::min(block_channels, inputs - channel);
          kernels_.multiply_panels(p);
        }
      }
    }
  }

  /// Turns the products into the taps of one slice.
  void finish(float* sums, Index inputs, Index outputs) const {
    const Axis& height = t_.height.axis;
    const Axis& width = t_.width.axis;
    const Index pitch = d_.sums.pitch();
    const Index tap_floats = t_.layer.in * pitch;
    float* const energies = sums + (t_.layer.taps() * tap_floats);
    kernels_.clear(energies, pitch, inputs, outputs);
    for (Index slot = 0; slot < t_.slots(); ++slot) {
      const TapFactors factors(t_, slot % t_.phases());
      const float* const products = products_ + (slot * t_.positions() * d_.product_pitch());
      for (Index in = 0; in < inputs; ++in) {
        for (Index row = 0; row < factors.rows; ++row) {
          const Index tap =
              (((slot / t_.phases() * height.taps) + factors.top + (row * height.stride)) *
               width.taps) +
              factors.left;
          kernels_.multiply_panels({.left = factors.of(row, 0),
                                    .left_row = t_.positions(),
                                    .left_step = 1,
                                    .right = products + (in * t_.outputs),
                                    .right_step = d_.product_pitch(),
                                    .sums = sums + (tap * tap_floats) + (in * pitch),
                                    .sums_row = width.stride * tap_floats,
                                    .rows = factors.columns,
                                    .columns = outputs,
                                    .steps = t_.positions()});
        }
        kernels_.add_energy({factors.largest.data(), t_.positions(), products + (in * t_.outputs),
                             d_.product_pitch(), energies + (in * pitch), outputs});
      }
    }
  }

  const WeightTileDesign& d_;
  const TiledDesign& t_;
  const Kernels& kernels_;
  const void* dy_;
  float* sums_;
  float* points_;
  float* gradients_;
  float* products_;
  float* stage_;
  TiledInput in_;
  TiledSide out_;
  std::vector<std::pair<Index, Index>> planes_;  ///< Where each has its points and its products.
  Lookahead lookahead_;
};

class WeightTileRunner final : public WeightRunner<WeightTileDesign> {
 public:
  explicit WeightTileRunner(const WeightTileDesign& design)
      : WeightRunner(design),
        exact_(std::get<std::vector<Candidate>>(offer_gemm_for_weights(design.request))
                   .front()
                   .build()) {}

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return std::max(WeightRunner::workspace_bytes(), exact_->workspace_bytes());
  }

  void run(const void* first, const void* second, void* result, void* workspace,
           cuda::Stream stream) const override {
    const float* const totals = add_up<WeightTileWorker>(first, second, workspace);
    const std::optional<std::vector<Index>> drowned =
        drowned_weights(d_.sums, totals, d_.request.threads);
    if (!drowned) {
      exact_->run(first, second, result, workspace, stream);
      return;
    }
    d_.sums.write(totals, result, d_.request);
#pragma omp parallel for num_threads(d_.request.threads) if (drowned->size() > 1)
    for (const Index index : *drowned) define_result(d_.request.task, first, second, result, index);
  }

 private:
  std::unique_ptr<Runner> exact_;
};

bool has_idle_tap(const Axis& a) {
  for (Index tap = 0; tap < a.taps; ++tap) {
    if (Inside((tap * a.dilation) - a.pad, a.stride, a.out, a.in).count() == 0) return true;
  }
  return false;
}

}  // namespace

Offer offer_winograd_for_weights(const HostRequest& request) {
  const auto tiled = tiled_form(request);
  if (const auto* refusal = std::get_if<Refusal>(&tiled)) return *refusal;
  WeightTileDesign d{request, std::get<TiledDesign>(tiled)};
  TiledDesign& t = d.tiles;
  const Correlation& l = t.layer;
  if (std::min(l.in, l.out) < 8 || t.merges_phases()) return Refusal{"it has too few channels"};
  if (std::ranges::any_of(l.axes, has_idle_tap)) return Refusal{"a tap reads only padding"};

  // The tiles and the slices decide how the sums round, so neither follows the threads or the
  // cache.
  const Index tiles = t.slots() > 1 ? 24 : 48;
  t.columns = columns_within(t.width, tiles / 2);
  t.rows = even_part(t.tile_rows(), tiles / t.columns);
  t.planes = even_part(Classes(t.depth).longest, 32);
  d.sums = {l, 1};
  d.sums.layer.axes = {Axis{}, t.depth, t.height.axis, t.width.axis};
  d.sums.cut_into(std::min(t.pixel_blocks(), pixels_of(l) / 8192));

  HostShortlist<WeightTileDesign> shortlist;
  double least = std::numeric_limits<double>::infinity();
  for (const Index inputs : {16, 32, 64, 128}) {
    for (const Index outputs : {16, 32, 64, 128}) {
      t.inputs = std::min(l.in, even_part(l.in, inputs, block_channels));
      t.outputs = even_part(l.out, outputs, block_channels);
      if (product({t.slots(), t.positions(), t.inputs, t.outputs}) > 1e12 ||
          d.scratch_bytes() > most_scratch_bytes)
        continue;
      least = std::min(least, d.item_cycles() * static_cast<double>(d.items()));
      shortlist.offer((t.inputs << 16) + t.outputs,
                      d.item_cycles() * rounds_of(d.items(), request.threads), d);
    }
  }
  return shortlist.candidates<WeightTileRunner>(least);
}

}  // namespace tensorpath::conv::host

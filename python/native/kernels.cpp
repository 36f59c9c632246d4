// Plans that take raw addresses. tensorpath._accelerate checks each tensor against its plan first.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <vector>

#include "bindings.hpp"
#include "core/base/disk_cache.hpp"
#include "core/base/numbers.hpp"
#include "core/model/experiment.hpp"
#include "kernels/conv_cpu/machine.hpp"
#include "kernels/norm/fold.hpp"
#include "kernels/norm/norm.hpp"
#include "kernels/norm/pixel_norm.hpp"
#include "kernels/norm/resize.hpp"
#include "kernels/plan/plan.hpp"
#include "launch.hpp"

namespace tensorpath::python {
namespace {

using Sizes = std::vector<std::int64_t>;
using Addresses = std::span<void* const>;
using ActivationAndSlope = std::pair<std::uint8_t, float>;
using Unlocked = nanobind::call_guard<nanobind::gil_scoped_release>;

void throw_if(const std::optional<Error>& error) {
  if (error) throw std::runtime_error(error->message);
}

template <typename Value>
Value value_of(const Result<Value>& result) {
  if (const auto* error = std::get_if<Error>(&result)) throw_if(*error);
  return std::get<Value>(result);
}

conv::Layout layout_if(bool channels_last) {
  return channels_last ? conv::Layout::channels_last : conv::Layout::channels_first;
}

/// A type of its own, as nanobind binds each type once.
struct RawConvolution {
  conv::Plan plan;
  conv::Problem problem;
  conv::Options options;

  [[nodiscard]] const conv::Verdict& winner() const {
    return *std::ranges::find(plan.verdicts(), true, &conv::Verdict::chosen);
  }
};

/// It packs on every call, since nothing tells of a change made through `weight.data`. The scratch
/// has the packed weights, and then the workspace.
Launch convolution_launch(const RawConvolution& made) {
  enum : std::uint8_t { first, second, bias, residual, cached, result, scratch, count };
  const std::size_t packed_bytes =
      round_up(static_cast<std::int64_t>(made.plan.packed_bytes()), 256);
  const int operand = made.options.pass == conv::Pass::weight_gradient ? second : scratch;
  return {count, packed_bytes + made.plan.workspace_bytes(),
          [=, plan = made.plan](Addresses of, void* stream) {
            throw_if(plan.pack(of[second], of[bias], of[scratch], stream));
            throw_if(plan.run(of[first], of[operand], of[result],
                              {.second = of[cached], .residual = of[residual]},
                              static_cast<std::byte*>(of[scratch]) + packed_bytes, stream));
          }};
}

/// What one convolution's design gives at other sizes.
struct OtherSizes {
  RawConvolution design;

  [[nodiscard]] std::optional<RawConvolution> at(const Sizes& input, const Sizes& output) const {
    conv::Problem problem = design.problem;
    if (input.size() != problem.input.size() + 2 || output.size() != input.size())
      return std::nullopt;
    problem.batch = input[0];
    problem.input.assign(input.begin() + 2, input.end());
    const Result<conv::Plan> plan = design.plan.resized(problem.batch, problem.input);
    if (std::holds_alternative<Error>(plan)) return std::nullopt;
    const RawConvolution made{std::get<conv::Plan>(plan), problem, design.options};
    const bool fits =
        input[1] == problem.in_channels && output[0] == problem.batch &&
        output[1] == problem.out_channels &&
        value_of(conv::output_size(problem)) == Sizes(output.begin() + 2, output.end());
    return fits && made.winner().implementation != "direct" ? std::optional(made) : std::nullopt;
  }
};

void bind_raw_convolution(nanobind::module_& module) {
  nanobind::class_<OtherSizes>(module, "OtherSizes").def("at", &OtherSizes::at, Unlocked());
  nanobind::class_<RawConvolution>(module, "Convolution")
      .def(
          "__init__",
          [](RawConvolution* made, const Sizes& input, const Sizes& output, const Sizes& kernel,
             const Sizes& stride, const Sizes& dilation, const Sizes& padding,
             const Sizes& padding_after, const Sizes& output_padding, std::int64_t groups,
             bool transposed, std::uint8_t type, bool channels_last, bool bias, bool relu,
             std::int64_t cached_frames, ActivationAndSlope before, const Sizes& upsampling,
             bool residual, ActivationAndSlope after, std::uint8_t pass, bool tuned, int threads) {
            if (input.size() < 3 || output.size() != input.size())
              throw std::runtime_error("the input and the output need the same 3 axes or more");
            const conv::Problem problem{input[0],
                                        input[1],
                                        output[1],
                                        Sizes(input.begin() + 2, input.end()),
                                        kernel,
                                        stride,
                                        dilation,
                                        padding,
                                        padding_after,
                                        groups,
                                        transposed,
                                        output_padding,
                                        static_cast<conv::Type>(type),
                                        layout_if(channels_last),
                                        bias,
                                        relu,
                                        {.second_frames = cached_frames,
                                         .activation = static_cast<conv::Activation>(before.first),
                                         .slope = before.second,
                                         .upsampling = upsampling},
                                        {.residual = residual,
                                         .activation = static_cast<conv::Activation>(after.first),
                                         .slope = after.second}};
            if (value_of(conv::output_size(problem)) != Sizes(output.begin() + 2, output.end()))
              throw std::runtime_error(
                  "the layer's output has another size than its settings give");
            const conv::Options options{
                .pass = static_cast<conv::Pass>(pass),
                .tuning = tuned ? conv::Tuning::quick : conv::Tuning::none,
                .device = threads > 0 ? conv::Device::host : conv::Device::gpu,
                .threads = threads};
            new (made) RawConvolution{value_of(conv::plan(problem, options)), problem, options};
          },
          Unlocked())
      .def_prop_ro("implementation",
                   [](const RawConvolution& c) { return c.winner().implementation; })
      .def(
          "for_other_sizes",
          [](const RawConvolution& c) {
            return OtherSizes{
                {value_of(conv::design_for_other_sizes(c.problem, c.options, c.winner())),
                 c.problem, c.options}};
          },
          Unlocked())
      .def("launch", &convolution_launch);
}

Launch normalization_launch(const layers::Normalizer& normalizer, float epsilon, float slope,
                            std::int64_t batch, std::int64_t pixels) {
  enum : std::uint8_t { input, scale, shift, gradient, statistics, result, side, scratch, count };
  return {count, normalizer.workspace_bytes(batch, pixels), [=](Addresses of, void* stream) {
            normalizer.run({of[input], of[gradient], of[scale], of[shift], of[result],
                            of[normalizer.is_backward() ? statistics : side], of[side], of[scratch],
                            epsilon, slope, batch, pixels},
                           stream);
          }};
}

void bind_normalization(nanobind::module_& module) {
  nanobind::class_<layers::Normalizer>(module, "Normalization")
      .def(
          "__init__",
          [](layers::Normalizer* made, std::int64_t batch, std::int64_t channels,
             std::int64_t pixels, std::int64_t groups, std::uint8_t type, bool channels_last,
             bool wide_output, std::uint8_t activation, bool backward) {
            const layers::Norm norm{batch,
                                    channels,
                                    pixels,
                                    groups,
                                    static_cast<conv::Type>(type),
                                    layout_if(channels_last),
                                    wide_output,
                                    static_cast<layers::NormActivation>(activation),
                                    backward};
            new (made) layers::Normalizer(norm);
          },
          Unlocked())
      .def("launch", &normalization_launch);
}

struct Resize {
  layers::Program program;
};

Launch resize_launch(const Resize& resize, std::uint64_t rows) {
  enum : std::uint8_t { input, result, scratch, count };
  return {count, 0, [=](Addresses of, void* stream) {
            const layers::ResizeArguments arguments{of[input], of[result], rows};
            resize.program.run(&arguments, stream);
          }};
}

void bind_resize(nanobind::module_& module) {
  nanobind::class_<Resize>(module, "Resize")
      .def(
          "__init__",
          [](Resize* made, std::int64_t from, std::int64_t to, std::uint8_t type) {
            new (made) Resize{layers::Program(
                std::bind_front(layers::resize_recipe, from, to, static_cast<conv::Type>(type)))};
          },
          Unlocked())
      .def("launch", &resize_launch);
}

struct Fold {
  layers::Program program;
};

Launch fold_launch(const Fold& fold, std::int64_t outputs, std::uint32_t inputs, std::uint32_t taps,
                   bool channels_last, float epsilon, bool wide_weights, bool wide_norm) {
  enum : std::uint8_t {
    weights,
    bias,
    mean,
    variance,
    scale,
    shift,
    folded,
    folded_bias,
    scratch,
    count
  };
  return {count, 0, [=](Addresses of, void* stream) {
            const layers::FoldArguments arguments{of[weights],
                                                  of[bias],
                                                  of[mean],
                                                  of[variance],
                                                  of[scale],
                                                  of[shift],
                                                  of[folded],
                                                  of[folded_bias],
                                                  inputs,
                                                  taps,
                                                  channels_last ? 1 : taps,
                                                  channels_last ? inputs : 1,
                                                  epsilon,
                                                  wide_weights,
                                                  wide_norm};
            fold.program.run(&arguments, stream, {&outputs, 1});
          }};
}

void bind_fold(nanobind::module_& module) {
  nanobind::class_<Fold>(module, "Fold")
      .def(
          "__init__",
          [](Fold* made, std::uint8_t type) {
            new (made) Fold{layers::Program(
                std::bind_front(layers::fold_recipe, static_cast<conv::Type>(type)))};
          },
          Unlocked())
      .def("launch", &fold_launch);
}

struct PixelNormalization {
  layers::PixelNorm norm;
  layers::Program program;
};

Launch pixel_norm_launch(const PixelNormalization& made, std::int64_t pixels, float share,
                         float epsilon, float least, float factor, float slope, bool silu) {
  enum : std::uint8_t { input, scale, shift, result, scratch, count };
  return {count, 0, [=](Addresses of, void* stream) {
            const layers::PixelNormArguments arguments{
                of[input], of[scale], of[shift], of[result], static_cast<std::uint64_t>(pixels),
                share,     epsilon,   least,     factor,     slope,
                silu};
            const std::int64_t blocks = made.norm.blocks(pixels);
            made.program.run(&arguments, stream, {&blocks, 1});
          }};
}

void bind_pixel_norm(nanobind::module_& module) {
  nanobind::class_<PixelNormalization>(module, "PixelNorm")
      .def(
          "__init__",
          [](PixelNormalization* made, std::int64_t channels, std::uint8_t type) {
            const layers::PixelNorm norm{channels, static_cast<conv::Type>(type)};
            new (made) PixelNormalization{
                norm, layers::Program(std::bind_front(&layers::PixelNorm::recipe, norm))};
          },
          Unlocked())
      .def("launch", &pixel_norm_launch);
}

}  // namespace

void bind_kernels(nanobind::module_ module) {
  bind_torch_operator(module);
  bind_raw_convolution(module);
  bind_normalization(module);
  bind_resize(module);
  bind_fold(module);
  bind_pixel_norm(module);
  module.def("padded", [](std::int64_t features, int element_bytes) {
    return padded(features, element_bytes == 2 ? DataType::fp16 : DataType::fp32);
  });
  module.def("cpu_name", &conv::host::cpu_name);
  module.def("find_in_cache", [](const std::string& key) { return DiskCache().find(key); });
  module.def("keep_in_cache", [](const std::string& key, const std::string& value) {
    DiskCache().keep(key, value);
  });
  // PyTorch keeps its operators, and so their plans, until after the interpreter has gone.
  nanobind::set_leak_warnings(false);
}

}  // namespace tensorpath::python

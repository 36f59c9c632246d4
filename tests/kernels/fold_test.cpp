// A filter's change of layout, with a frozen batch norm folded in.

#include "kernels/norm/fold.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "support.hpp"

namespace tensorpath::conv::testing {
namespace {

constexpr std::int64_t folded_outputs = 3;
constexpr std::uint32_t folded_inputs = 37;
constexpr std::uint32_t folded_taps = 9;
constexpr std::size_t folded_row = std::size_t{folded_inputs} * folded_taps;

std::vector<double> folded_on_emulator(const layers::FoldArguments& arguments, Type type,
                                       const std::string& tensors) {
  const auto recipe = std::get<layers::ProgramRecipe>(layers::fold_recipe(type, hopper));
  return decode(bytes_of_text(run_emulated(recipe.code, "fold_main.cuh",
                                           text_of(arguments) + text_of(folded_outputs) + tensors)),
                type);
}

TEST(EmulatedFold, FoldsAWideNormIntoChannelsFirstWeights) {
  const std::vector<double> weights = random_values(folded_outputs * folded_row, Type::fp16, 1);
  const std::vector<double> bias{0.5, -1, 2};
  const std::vector<double> mean{1, 0.25, -2};
  const std::vector<double> variance{3.5, 0.5, 15.5};
  const std::vector<double> scale{1, -0.5, 2};
  const std::vector<double> shift{0, 1, -0.125};
  std::vector<double> expected(weights.size() + folded_outputs);
  for (std::size_t out = 0; out < folded_outputs; ++out) {
    const double factor = scale[out] / std::sqrt(variance[out] + 0.5);
    for (std::size_t at = 0; at < folded_row; ++at) {
      expected[(out * folded_row) + (at % folded_taps * folded_inputs) + (at / folded_taps)] =
          weights[(out * folded_row) + at] * factor;
    }
    expected[weights.size() + out] = ((bias[out] - mean[out]) * factor) + shift[out];
  }
  std::string tensors = text_of(weights, Type::fp16) + text_of(bias, Type::fp16);
  for (const auto& each : {mean, variance, scale, shift}) tensors += text_of(each, Type::fp32);
  const void* const given = &tensors;
  const layers::FoldArguments arguments{.weights = given,
                                        .bias = given,
                                        .mean = given,
                                        .variance = given,
                                        .scale = given,
                                        .shift = given,
                                        .inputs = folded_inputs,
                                        .taps = folded_taps,
                                        .input_stride = folded_taps,
                                        .tap_stride = 1,
                                        .epsilon = 0.5F,
                                        .wide_norm = true};
  EXPECT_THAT(folded_on_emulator(arguments, Type::fp16, tensors),
              ::testing::Pointwise(::testing::DoubleNear(1e-6), expected));
}

TEST(EmulatedFold, OnlyNarrowsChannelsLastWeightsWithoutANorm) {
  std::vector<double> weights = random_values(folded_outputs * folded_row, Type::bf16, 2);
  const layers::FoldArguments arguments{.weights = weights.data(),
                                        .inputs = folded_inputs,
                                        .taps = folded_taps,
                                        .input_stride = 1,
                                        .tap_stride = folded_inputs,
                                        .wide_weights = true};
  const std::vector<double> found =
      folded_on_emulator(arguments, Type::bf16, text_of(weights, Type::fp32));
  weights.resize(weights.size() + folded_outputs);
  EXPECT_EQ(found, weights);
}

}  // namespace
}  // namespace tensorpath::conv::testing

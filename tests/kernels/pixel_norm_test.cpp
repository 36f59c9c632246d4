// The RMS norm over each pixel's channels.

#include "kernels/norm/pixel_norm.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "core/base/failure.hpp"
#include "hardware/cuda/nvrtc.hpp"
#include "kernels/norm/fold.hpp"
#include "support.hpp"

namespace tensorpath::conv::testing {
namespace {

/// The first pixel is all zeros.
void expect_normed_pixels(const layers::PixelNorm& norm, layers::PixelNormArguments arguments,
                          bool affine, double tolerance) {
  const auto channels = static_cast<std::size_t>(norm.channels);
  std::vector<double> values = random_values(arguments.pixels * channels, norm.type, 1);
  std::fill_n(values.begin(), channels, 0);
  const std::vector<double> scale = random_values(channels, norm.type, 2);
  const std::vector<double> shift = random_values(channels, norm.type, 3);
  std::vector<double> expected;
  for (std::size_t start = 0; start < values.size(); start += channels) {
    double squares = 0;
    for (std::size_t c = 0; c < channels; ++c) squares += values[start + c] * values[start + c];
    const double root = std::sqrt(
        std::max<double>((squares * arguments.share) + arguments.epsilon, arguments.least));
    for (std::size_t c = 0; c < channels; ++c) {
      const double plain = values[start + c] * arguments.factor / root;
      const double y = affine ? (plain * scale[c]) + shift[c] : plain;
      const double leaky = y < 0 ? y * arguments.slope : y;
      expected.push_back(arguments.silu ? y / (1 + std::exp(-y)) : leaky);
    }
  }
  if (affine) arguments.scale = arguments.shift = scale.data();
  std::string input = text_of(arguments) +
                      text_of(norm.blocks(static_cast<std::int64_t>(arguments.pixels))) +
                      text_of(values, norm.type);
  if (affine) input += text_of(scale, norm.type) + text_of(shift, norm.type);
  const auto recipe = std::get<layers::ProgramRecipe>(norm.recipe(hopper));
  EXPECT_THAT(
      decode(bytes_of_text(run_emulated(recipe.code, "pixel_norm_main.cuh", input)), norm.type),
      ::testing::Pointwise(::testing::DoubleNear(tolerance), expected));
}

TEST(EmulatedPixelNorm, DividesByALengthWithAFloorAndAppliesSilu) {
  expect_normed_pixels({96, Type::bf16}, {.pixels = 71, .least = 1e-24F, .factor = 9, .silu = true},
                       true, 0x1p-6);
}

TEST(EmulatedPixelNorm, TakesOddChannelsAndAnEpsilon) {
  expect_normed_pixels({21, Type::fp16}, {.pixels = 40, .share = 1.0F / 21, .epsilon = 0.1F}, false,
                       0x1p-9);
}

TEST(EmulatedPixelNorm, SharesAWidePixelAmongAWholeWarp) {
  expect_normed_pixels({644, Type::fp32},
                       {.pixels = 9, .share = 1.0F / 644, .epsilon = 1e-6F, .slope = 0.2F}, true,
                       1e-5);
}

TEST(PixelNorm, CompilesForTheGpuAsTheFoldDoes) {
  try {
    cuda::compiler_version();
  } catch (const Failure& missing) {
    GTEST_SKIP() << missing.what();
  }
  for (const auto& made :
       {layers::PixelNorm{96, Type::bf16}.recipe(hopper),
        layers::PixelNorm{5, Type::fp16}.recipe(hopper), layers::fold_recipe(Type::fp32, hopper)}) {
    const Recipe& code = std::get<layers::ProgramRecipe>(made).code;
    EXPECT_EQ(kernels_in(cuda::compile(code.source(), hopper.architecture)),
              (std::map<std::string, bool>{{code.name, false}}));
  }
}

TEST(PixelNorm, RefusesMoreChannelsThanAWarpHolds) {
  EXPECT_TRUE(std::holds_alternative<Error>(layers::PixelNorm{2056, Type::fp16}.recipe(hopper)));
}

}  // namespace
}  // namespace tensorpath::conv::testing

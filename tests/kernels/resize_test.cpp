// The copy between padded and unpadded rows.

#include "kernels/norm/resize.hpp"

#include <gtest/gtest.h>

#include "core/base/failure.hpp"
#include "hardware/cuda/nvrtc.hpp"
#include "support.hpp"

namespace tensorpath::conv::testing {
namespace {

TEST(EmulatedResize, CutsRowsOrFillsThemWithZeros) {
  const std::uint64_t rows = 203;
  for (const auto& [from, to, type] :
       {std::tuple{29U, 32U, Type::bf16}, {40U, 37U, Type::fp16}, {8U, 3U, Type::fp32}}) {
    const std::vector<double> values = random_values(rows * from, type, 1);
    std::vector<double> expected(rows * to);
    for (std::size_t i = 0; i < expected.size(); ++i)
      expected[i] = i % to < from ? values[(i / to * from) + (i % to)] : 0;
    const std::string input = text_of(rows) + text_of(values, type);
    const auto recipe =
        std::get<layers::ProgramRecipe>(layers::resize_recipe(from, to, type, hopper));
    const std::string printed = run_emulated(recipe.code, "resize_main.cuh", input);
    EXPECT_EQ(decode(bytes_of_text(printed), type), expected) << from << " to " << to;
  }
}

TEST(Resize, CompilesUnderTheNameThatIsLaunched) {
  try {
    cuda::compiler_version();
  } catch (const Failure& missing) {
    GTEST_SKIP() << missing.what();
  }
  const auto recipe =
      std::get<layers::ProgramRecipe>(layers::resize_recipe(29, 32, Type::fp32, hopper));
  const std::string symbol = recipe.code.symbol(recipe.launches.at(0).kernel);
  EXPECT_EQ(symbol, "tensorpath_resize_fp32");
  EXPECT_EQ(kernels_in(cuda::compile(recipe.code.source(), hopper.architecture)),
            (std::map<std::string, bool>{{symbol, false}}));
}

}  // namespace
}  // namespace tensorpath::conv::testing

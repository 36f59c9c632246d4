// Huge and non-finite values on the emulator: each kernel that multiplies by zeros of its own.

#include <gtest/gtest.h>

#include <cmath>

#include "support.hpp"

namespace tensorpath::conv::testing {
namespace {

struct SpoiltCase {
  const char* name;
  const char* implementation;
  const char* wanted;  ///< Part of the configuration that the case is about.
  Problem problem;
  Pass pass = Pass::forward;
  bool in_second = false;  ///< The weights are spoilt, or dy.
};

void PrintTo(const SpoiltCase& c, std::ostream* out) { *out << c.name; }

class EmulatedHugeValues : public ::testing::TestWithParam<SpoiltCase> {};

TEST_P(EmulatedHugeValues, ReachOnlyTheResultsThatDependOnThem) {
  const SpoiltCase& c = GetParam();
  Example example(c.problem, c.pass);
  if (c.in_second) {
    example.second.front() = HUGE_VAL;
    example.second.back() = std::nan("");
    example.solve();
  } else {
    example.first.back() = -HUGE_VAL;
    example.spoil_pixel(1);
  }
  const Task task = task_of(c.problem, c.pass);
  const std::vector<Sketch> sketches = sketches_of(c.implementation, task, shrunk(hopper));
  const auto sketch = std::ranges::find_if(sketches, [&](const Sketch& one) {
    return one.configuration.find(c.wanted) != std::string::npos;
  });
  ASSERT_NE(sketch, sketches.end());
  EXPECT_EQ(example.fault_in(emulate(example, task, sketch->recipe())), "")
      << sketch->configuration;
}

INSTANTIATE_TEST_SUITE_P(
    Kernels, EmulatedHugeValues,
    ::testing::Values(
        SpoiltCase{"MergedGroups", "halo-wgmma", "groups", layer(2, 12, 12, {9, 12}, 3, 1, 2, 12)},
        SpoiltCase{"FilledTaps", "gemm-wgmma", "", layer(1, 8, 16, {11, 14}, 3, 2),
                   Pass::data_gradient},
        SpoiltCase{"WeightsOnPadding", "halo-mma", "",
                   layer(1, 5, 20, {7, 9}, 3, 1, 1, 1, Type::tf32), Pass::forward, true},
        SpoiltCase{"Band", "toeplitz-mma", "",
                   layer(2, 3, 3, {11, 24}, 3, 1, 1, 3, Type::bf16, Layout::channels_first)},
        SpoiltCase{"Diagonals", "toeplitz-mma", "",
                   layer(2, 3, 3, {11, 24}, 3, 1, 1, 3, Type::bf16, Layout::channels_first),
                   Pass::weight_gradient},
        SpoiltCase{"Shifts", "gradient-wgmma", "shifted", layer(2, 8, 8, {5, 9}, 3),
                   Pass::weight_gradient, true},
        SpoiltCase{"TileEdges", "gradient-mma", "", layer(2, 8, 8, {5, 9}, 3),
                   Pass::weight_gradient},
        SpoiltCase{"GradientOnPadding", "gradient-mma", "", layer(1, 8, 8, {70}, 3),
                   Pass::weight_gradient, true}),
    [](const auto& c) { return c.param.name; });

// The emulator's results start as NaNs, as if cuDNN had spoilt them all.
TEST(EmulatedSequels, MendEveryResult) {
  const Problem problem = layer(2, 4, 6, {5, 7}, 3, 2, 1, 2, Type::fp16, Layout::channels_first);
  for (const Pass pass : {Pass::forward, Pass::data_gradient, Pass::weight_gradient}) {
    Example example(problem, pass);
    example.spoil_pixel(2);
    const Task task = task_of(problem, pass);
    const Recipe recipe =
        pass == Pass::forward ? bias_relu_recipe(task, true) : mend_recipe(task, shrunk(hopper));
    EXPECT_EQ(example.fault_in(emulate(example, task, recipe)), "") << static_cast<int>(pass);
  }
}

}  // namespace
}  // namespace tensorpath::conv::testing

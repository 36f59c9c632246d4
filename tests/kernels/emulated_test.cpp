// The kernels' own source, compiled for the CPU and run in tests/kernels/emulator.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "support.hpp"

namespace tensorpath::conv::testing {
namespace {

struct EmulatedCase {
  const char* name;
  const char* implementation;
  const char* wanted;  ///< Part of the configuration that the case is about.
  Problem problem;
  Pass pass = Pass::forward;
  GpuTarget target = hopper;
};

void PrintTo(const EmulatedCase& c, std::ostream* out) { *out << c.name; }

class Emulated : public ::testing::TestWithParam<EmulatedCase> {};

TEST_P(Emulated, MatchesTheReference) {
  const EmulatedCase& c = GetParam();
  const Task task = task_of(c.problem, c.pass);
  const Example example(c.problem, c.pass);
  for (const Sketch& sketch : sketches_of(c.implementation, task, shrunk(c.target))) {
    if (sketch.configuration.find(c.wanted) == std::string::npos) continue;
    EXPECT_EQ(example.fault_in(emulate(example, task, sketch.recipe())), "")
        << sketch.configuration;
    return;
  }
  FAIL() << "no configuration has " << c.wanted;
}

INSTANTIATE_TEST_SUITE_P(
    Kernels, Emulated,
    ::testing::Values(
        EmulatedCase{"DilatedVolume", "halo-wgmma", "tma", layer(1, 32, 24, {6, 11, 19}, 3, 1, 2)},
        EmulatedCase{"StridedStem", "halo-wgmma", "folded", layer(3, 3, 21, {17, 22}, 5, 2)},
        EmulatedCase{"Depthwise", "halo-mma", "groups", layer(2, 20, 20, {9, 12}, 3, 1, 1, 20),
                     Pass::forward, turing},
        EmulatedCase{"ChannelsFirst", "halo-mma", "gather",
                     layer(2, 6, 10, {7, 13}, 3, 1, 1, 1, Type::tf32, Layout::channels_first),
                     Pass::data_gradient, ampere},
        EmulatedCase{"SkippedTaps", "gemm-wgmma", "tma",
                     layer(4, 48, 40, {13, 13}, 3, 1, 9, 1, Type::bf16)},
        EmulatedCase{"StridedGroups", "gemm-mma", "async", layer(2, 36, 20, {300}, 4, 3, 1, 2),
                     Pass::forward, blackwell},
        EmulatedCase{"Gradient", "gradient-mma", "tma", layer(2, 16, 24, {5, 9, 10}, 3, 2),
                     Pass::weight_gradient},
        EmulatedCase{"Diagonal", "gradient-mma", "groups", layer(2, 22, 22, {9, 12}, 3, 1, 2, 22),
                     Pass::weight_gradient, ampere},
        EmulatedCase{"ShiftedGradient", "gradient-wgmma", "by tma, shifted",
                     layer(1, 32, 32, {4, 7, 10}, 3, 1, 2), Pass::weight_gradient},
        EmulatedCase{"StridedGradient", "gradient-wgmma", "loaders",
                     layer(2, 5, 72, {9, 24}, 3, 2, 1, 1, Type::bf16, Layout::channels_first),
                     Pass::weight_gradient},
        EmulatedCase{"OneChunk", "halo-wgmma", "tma", layer(2, 8, 16, {9, 21}, 3)},
        EmulatedCase{"Diagonals", "toeplitz-mma", "",
                     layer(3, 3, 6, {3, 11, 24}, 5, 1, 1, 3, Type::fp16, Layout::channels_first),
                     Pass::weight_gradient},
        EmulatedCase{
            "WholeImagesBack",
            "gemm-wgmma",
            "",
            {.batch = 9, .in_channels = 3, .out_channels = 24, .input = {2, 7}, .kernel = {2, 7}},
            Pass::data_gradient},
        EmulatedCase{"Toeplitz", "toeplitz-mma", "",
                     layer(3, 3, 6, {3, 11, 24}, 5, 1, 1, 3, Type::fp16, Layout::channels_first)},
        EmulatedCase{"Transposing", "halo-wgmma", "transpose",
                     layer(1, 20, 20, {11, 24}, 3, 1, 1, 1, Type::bf16, Layout::channels_first)},
        EmulatedCase{"Phases", "halo-wgmma", "", layer(2, 8, 16, {11, 14}, 3, 2),
                     Pass::data_gradient},
        EmulatedCase{"Tf32Gradient", "gradient-mma", "",
                     layer(2, 12, 9, {7, 16}, 3, 1, 1, 1, Type::tf32, Layout::channels_first),
                     Pass::weight_gradient},
        EmulatedCase{"Patches",
                     "gemm-wgmma",
                     "",
                     {.batch = 2,
                      .in_channels = 3,
                      .out_channels = 24,
                      .input = {16, 40},
                      .kernel = {8},
                      .stride = {8},
                      .bias = true}},
        EmulatedCase{"Direct", "direct", "", layer(2, 4, 6, {7, 9}, 3, 2, 2, 2),
                     Pass::data_gradient}),
    [](const auto& c) { return c.param.name; });

TEST(EmulatedRandom, ProblemsMatchTheReference) {
  const std::array targets{hopper, hopper, ampere, turing};
  const std::array<std::vector<const char*>, 2> names{
      {{"halo-wgmma", "gemm-wgmma", "halo-wgmma", "halo-mma", "gemm-mma", "halo-mma", "direct"},
       {"gradient-mma", "gradient-wgmma", "gradient-mma", "gradient-wgmma", "direct"}}};
  std::uint32_t done = 0;
  for (std::uint32_t seed = 1 + ::testing::GTEST_FLAG(random_seed); done < problem_count(4);
       ++seed) {
    const Problem problem = random_problem(seed, 1e6);
    const auto pass = static_cast<Pass>(seed % 3);
    const std::vector<const char*>& fitting = names[pass == Pass::weight_gradient ? 1 : 0];
    const bool banded = problem.groups == problem.in_channels &&
                        problem.layout == Layout::channels_first && seed % 4 > 0;
    const char* name = banded ? "toeplitz-mma" : fitting[seed / 3 % fitting.size()];
    const Task task = task_of(problem, pass);
    const std::vector<Sketch> sketches = sketches_of(name, task, shrunk(targets[seed / 5 % 4]));
    // A thread block for each weight is too slow here, as its threads have to take turns.
    const bool slow = name == std::string("direct") && pass == Pass::weight_gradient &&
                      task.result_elements() > 200;
    if (sketches.empty() || slow) continue;
    const Sketch& sketch = sketches[seed / 7 % std::min<std::size_t>(sketches.size(), 12)];
    SCOPED_TRACE(
        fmt::format("seed {}, {}: {}; {}", seed, name, describe(problem), sketch.configuration));
    Example example(problem, pass, seed);
    if (seed % 2 == 0) example.spoil(seed);
    EXPECT_NO_THROW(EXPECT_EQ(example.fault_in(emulate(example, task, sketch.recipe())), ""));
    ++done;
  }
}

}  // namespace
}  // namespace tensorpath::conv::testing

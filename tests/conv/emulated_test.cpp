// The kernels' own source, compiled for the CPU and run in tests/emulator.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <limits>

#include "../emulator/machine.hpp"
#include "support.hpp"

namespace tensorpath::conv::testing {
namespace {

/// So few multiprocessors that each thread block has several items, even of a small problem.
Target shrunk(Target target) {
  target.sms = 2;
  return target;
}

std::vector<double> emulate(const Example& example, const Task& task, Recipe recipe) {
  recipe.macros += fmt::format("#define PACKS {:d}\n#define FINISHES {:d}\n",
                               recipe.pack.blocks > 0, recipe.finish.blocks > 0);
  Bytes first = encode(example.first, task.type);
  Bytes second = encode(example.second, task.type);
  const Bytes bias = encode(example.bias, task.type);
  if (task.swaps_operands) std::swap(first, second);
  if (recipe.pack.blocks == 0 && task.bias) {
    second.resize(plain_bias_offset(task));
    second.insert(second.end(), bias.begin(), bias.end());
  }
  const auto grid = [](const cuda::Grid& g) {
    return emulator::Grid{g.blocks, g.threads, g.shared_bytes};
  };
  const auto map = [](const std::optional<cuda::TensorMapShape>& m) {
    return m ? emulator::Map{m->element_bytes, m->sizes, m->stride_bytes, m->box, m->steps}
             : emulator::Map{};
  };
  recipe.pack.blocks = std::min<Index>(recipe.pack.blocks, 2);
  const emulator::Job job{grid(recipe.convolve),  grid(recipe.pack),
                          grid(recipe.finish),    {map(recipe.first_map), map(recipe.second_map)},
                          std::ssize(first),      std::ssize(second),
                          std::ssize(bias),       recipe.packed_bytes,
                          recipe.workspace_bytes, task.result_elements() * task.element_bytes()};
  std::string input(reinterpret_cast<const char*>(&job), sizeof job);
  for (const Bytes& tensor : {first, second, bias})
    input.append(reinterpret_cast<const char*>(tensor.data()), tensor.size());
  const std::string result = run_emulated(recipe, "main.cuh", input);
  const auto bytes = std::as_bytes(std::span(result));
  return decode({bytes.begin(), bytes.end()}, task.type);
}

struct EmulatedCase {
  const char* name;
  const char* implementation;
  const char* wanted;  ///< Part of the configuration that the case is about.
  Problem problem;
  Pass pass = Pass::forward;
  Target target = hopper;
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

Problem layer(Index batch, Index in, Index out, std::vector<Index> input, Index taps,
              Index stride = 1, Index dilation = 1, Index groups = 1, Type type = Type::fp16,
              Layout layout = Layout::channels_last) {
  return {.batch = batch,
          .in_channels = in,
          .out_channels = out,
          .input = std::move(input),
          .kernel = {taps},
          .stride = {stride},
          .dilation = {dilation},
          .padding = {dilation * (taps / 2)},
          .groups = groups,
          .type = type,
          .layout = layout,
          .bias = true,
          .relu = true};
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

TEST(EmulatedStrict, KeepsNanAndInfinityWhereTheyBelong) {
  Problem problem = layer(1, 9, 12, {9, 14}, 3, 2, 1, 3);
  problem.relu = false;
  Example example(problem, Pass::forward);
  example.first[(((4 * 14) + 6) * 9) + 1] = std::numeric_limits<double>::quiet_NaN();
  example.first[(((7 * 14) + 13) * 9) + 4] = std::numeric_limits<double>::infinity();
  example.solve();
  const Task task = task_of(problem, Pass::forward, true);
  const Sketch sketch = sketches_of("halo-wgmma", task, shrunk(hopper)).at(0);
  EXPECT_EQ(example.fault_in(emulate(example, task, sketch.recipe())), "");
}

TEST(EmulatedRandom, ProblemsMatchTheReference) {
  const std::array targets{hopper, hopper, ampere, turing};
  const std::array<std::vector<const char*>, 2> names{
      {{"halo-wgmma", "gemm-wgmma", "halo-wgmma", "halo-mma", "gemm-mma", "halo-mma", "direct"},
       {"gradient-mma", "gradient-mma", "gradient-mma", "direct"}}};
  std::uint32_t done = 0;
  for (std::uint32_t seed = 1 + ::testing::GTEST_FLAG(random_seed); done < problem_count(4);
       ++seed) {
    const Problem problem = random_problem(seed, 1e6);
    const auto pass = static_cast<Pass>(seed % 3);
    const std::vector<const char*>& fitting = names[pass == Pass::weight_gradient ? 1 : 0];
    const bool banded = problem.groups == problem.in_channels &&
                        problem.layout == Layout::channels_first && pass != Pass::weight_gradient &&
                        seed % 4 > 0;
    const char* name = banded ? "toeplitz-mma" : fitting[seed / 3 % fitting.size()];
    const Task task = task_of(problem, pass, seed % 11 == 0);
    const std::vector<Sketch> sketches = sketches_of(name, task, shrunk(targets[seed / 5 % 4]));
    // A thread block for each weight is too slow here, as its threads have to take turns.
    const bool slow = name == std::string("direct") && pass == Pass::weight_gradient &&
                      task.result_elements() > 200;
    if (sketches.empty() || slow) continue;
    const Sketch& sketch = sketches[seed / 7 % std::min<std::size_t>(sketches.size(), 12)];
    SCOPED_TRACE(
        fmt::format("seed {}, {}: {}; {}", seed, name, describe(problem), sketch.configuration));
    const Example example(problem, pass, seed);
    EXPECT_NO_THROW(EXPECT_EQ(example.fault_in(emulate(example, task, sketch.recipe())), ""));
    ++done;
  }
}

}  // namespace
}  // namespace tensorpath::conv::testing

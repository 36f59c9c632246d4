// Blocks and other sizes, in tests/kernels/emulator.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cmath>

#include "block_reference.hpp"
#include "kernels/conv_gpu/upsampled_filter.hpp"
#include "support.hpp"

namespace tensorpath::conv::testing {
namespace {

Problem block(Problem problem, Before before, After after) {
  problem.relu = false;
  problem.before = std::move(before);
  problem.after = after;
  return problem;
}

Task task_for_any_size(const Problem& problem, Pass pass, Index longest_run = 8) {
  return std::get<Task>(make_task(problem, pass, false, {true, longest_run}));
}

/// Has a recipe launch for other sizes, as its runner would. False if it does not serve them.
bool resize(Recipe& recipe, const Task& task) {
  const std::optional<LaunchShape> shape = recipe.shape_for(task);
  if (!shape) return false;
  const LaunchShape planned = std::exchange(recipe.shape, *shape);
  recipe.shape.convolve = {shape->convolve.blocks, planned.convolve.threads,
                           planned.convolve.shared_bytes};
  recipe.shape.finish = {shape->finish.blocks, planned.finish.threads, planned.finish.shared_bytes};
  return true;
}

std::string fault_of_fused(const BlockExample& example, const Task& task, const Recipe& recipe) {
  const auto [results, statistics] =
      emulate({example.first, example.second, example.bias, example.extras, task.result_elements()},
              task, recipe);
  return example.fault_in(results, statistics);
}

struct FusedCase {
  const char* name;
  const char* implementation;
  const char* wanted;  ///< Part of the configuration that the case is about.
  Problem problem;
  Pass pass = Pass::forward;
  std::vector<Index>
      other_input;  ///< If it is given, the kernel runs at this size, with one more sample.
};

void PrintTo(const FusedCase& c, std::ostream* out) { *out << c.name; }

class EmulatedBlock : public ::testing::TestWithParam<FusedCase> {};

TEST_P(EmulatedBlock, MatchesTheReferenceAndKeepsANanInPlace) {
  const FusedCase& c = GetParam();
  const bool resized = !c.other_input.empty();
  Problem problem = c.problem;
  const Task planned = resized ? task_for_any_size(problem, c.pass) : task_of(problem, c.pass);
  for (const Sketch& sketch : sketches_of(c.implementation, planned, shrunk(hopper))) {
    if (sketch.configuration.find(c.wanted) == std::string::npos) continue;
    Recipe recipe = sketch.recipe();
    if (resized) {
      ++problem.batch;
      problem.input = c.other_input;
      ASSERT_TRUE(resize(recipe, task_for_any_size(problem, c.pass))) << sketch.configuration;
    }
    const BlockExample example(problem, c.pass, 2, std::nan(""));
    EXPECT_EQ(fault_of_fused(example, task_of(problem, c.pass), recipe), "")
        << sketch.configuration;
    return;
  }
  FAIL() << "no configuration has " << c.wanted;
}

INSTANTIATE_TEST_SUITE_P(
    Kernels, EmulatedBlock,
    ::testing::Values(
        FusedCase{"SkipNormAndStatistics",
                  "halo-wgmma",
                  "tma",
                  block(layer(1, 48, 16, {3, 8, 10}, 3),
                        {.second_channels = 32,
                         .scale = Per::sample,
                         .activation = Activation::leaky_relu},
                        {.statistics = Per::sample}),
                  Pass::forward,
                  {4, 5, 11}},
        FusedCase{
            "CachedFramesAndNorm", "gemm-wgmma", "tma",
            block(layer(2, 16, 20, {2, 5, 9}, 3, 1, 1, 1, Type::bf16), {.second_frames = 2},
                  {.residual = true, .norm = ChannelNorm::layer, .activation = Activation::silu})},
        FusedCase{"IntoChannelsFirst",
                  "gemm-mma",
                  "async",
                  block(layer(2, 40, 24, {6, 16}, 1), {.activation = Activation::snake},
                        {.activation = Activation::gelu,
                         .statistics = Per::batch,
                         .layout = Layout::channels_first}),
                  Pass::forward,
                  {7, 24}},
        FusedCase{"BackThroughANorm", "halo-mma", "groups",
                  block(layer(2, 12, 12, {9, 11}, 3, 2, 1, 3),
                        {.scale = Per::sample, .activation = Activation::silu}, {}),
                  Pass::data_gradient},
        FusedCase{"WeightsBehindANorm",
                  "gradient-mma",
                  "tma",
                  block(layer(1, 16, 8, {9, 10}, 3),
                        {.scale = Per::sample, .activation = Activation::relu}, {}),
                  Pass::weight_gradient,
                  {5, 19}},
        FusedCase{"Depthwise",
                  "toeplitz-mma",
                  "",
                  block(layer(1, 3, 3, {9, 16}, 5, 1, 1, 3, Type::fp16, Layout::channels_first), {},
                        {.activation = Activation::snake}),
                  Pass::forward,
                  {20, 40}},
        FusedCase{"DepthwiseSampleStatistics",
                  "toeplitz-mma",
                  "",
                  block(layer(1, 3, 3, {5, 9, 16}, 3, 1, 1, 3, Type::fp16, Layout::channels_first),
                        {}, {.activation = Activation::gelu, .statistics = Per::sample}),
                  Pass::forward,
                  {11, 20, 40}},
        FusedCase{"DepthwiseBatchStatistics", "toeplitz-mma", "",
                  block(layer(5, 2, 4, {19, 21}, 5, 2, 1, 2, Type::bf16, Layout::channels_first),
                        {}, {.statistics = Per::batch})},
        FusedCase{"Repeating",
                  "direct",
                  "",
                  block(layer(1, 3, 2, {3, 4}, 3),
                        {.second_frames = 1, .upsampling = {2}, .padding = PaddingMode::reflect},
                        {.residual = true}),
                  Pass::forward,
                  {2, 5}}),
    [](const auto& c) { return c.param.name; });

TEST(EmulatedRandom, FusedBlocksMatchTheReferenceAtOtherSizes) {
  std::uint32_t done = 0;
  for (std::uint32_t seed = 1 + ::testing::GTEST_FLAG(random_seed); done < problem_count(2);
       ++seed) {
    const auto pass = static_cast<Pass>(seed % 4 % 3);
    const Problem planned = random_block(seed, pass, 5e5);
    const char* name = pass == Pass::weight_gradient
                           ? std::array{"gradient-mma", "gradient-wgmma"}[seed / 4 % 2]
                           : std::array{"halo-wgmma", "gemm-wgmma", "halo-mma", "gemm-mma",
                                        "halo-wgmma"}[seed / 4 % 5];
    const bool any_size = seed % 3 > 0;
    const std::vector<Sketch> sketches = sketches_of(
        name,
        any_size ? task_for_any_size(planned, pass, seed % 3 == 1 ? 1 : 8) : task_of(planned, pass),
        shrunk(hopper));
    if (sketches.empty()) continue;
    const Sketch& sketch = sketches[seed / 7 % std::min<std::size_t>(sketches.size(), 8)];
    const Problem problem = any_size ? at_other_sizes(planned, seed) : planned;
    Recipe recipe = sketch.recipe();
    if (any_size && !resize(recipe, task_for_any_size(problem, pass))) continue;
    SCOPED_TRACE(fmt::format("seed {}, pass {}, {}: {}; {}", seed, seed % 4 % 3, name,
                             describe_block(problem), sketch.configuration));
    const BlockExample example(problem, pass, seed, seed % 5 < 2 ? std::nan("") : 0);
    EXPECT_NO_THROW(EXPECT_EQ(fault_of_fused(example, task_of(problem, pass), recipe), ""));
    ++done;
  }
}

TEST(EmulatedRandom, PassesMatchTheReferenceAtOtherSizes) {
  std::uint32_t done = 0;
  for (std::uint32_t seed = 1 + ::testing::GTEST_FLAG(random_seed); done < problem_count(3);
       ++seed) {
    const std::uint32_t kind = done % 3;
    const Pass pass = kind > 0 && seed % 3 == 0 ? Pass::data_gradient : Pass::forward;
    const Problem planned = random_block(seed, pass, 3e5);
    const Problem problem = at_other_sizes(planned, seed);
    const Task task = task_for_any_size(problem, pass);
    if (!std::array{task.changes_input(), task.changes_result(), task.has_statistics()}[kind])
      continue;
    Recipe recipe = std::array{before_pass_recipe, after_pass_recipe, statistics_pass_recipe}[kind](
        task_for_any_size(planned, pass), shrunk(hopper));
    if (!resize(recipe, task)) continue;
    SCOPED_TRACE(fmt::format("seed {}, {}: {}", seed, recipe.name, describe_block(problem)));
    const BlockExample example(problem, pass, seed);
    EmulatedTensors tensors{.first = example.sums, .bias = example.bias, .extras = example.extras};
    if (kind == 0) {
      tensors.first = example.first;
      tensors.results = task.input_elements();
      const std::vector<double> made = emulate(tensors, task, recipe).first;
      for (std::size_t i = 0; i < made.size(); ++i)
        ASSERT_NEAR(made[i], example.prepared[i], (std::abs(made[i]) / 128) + 1e-6) << i;
    } else if (kind == 1) {
      const std::vector<double> results = emulate(tensors, task, recipe).first;
      for (std::size_t i = 0; i < results.size(); ++i)
        ASSERT_NEAR(results[i], example.exact[i], example.allowed[i]) << i;
    } else {
      EXPECT_EQ(example.fault_in_statistics(example.sums, emulate(tensors, task, recipe).second),
                "");
    }
    ++done;
  }
}

TEST(EmulatedStatistics, KeepASmallVarianceBesideALargeMean) {
  const Problem problem =
      block(layer(2, 1, 6, {700}, 1, 1, 1, 1, Type::tf32), {}, {.statistics = Per::sample});
  const BlockExample example(problem, Pass::forward);
  std::vector<double> results = example.sums;
  for (double& result : results) result = static_cast<float>(result + 3000);
  const Task task = task_of(problem);
  const Bytes statistics = emulate({.first = results, .extras = example.extras}, task,
                                   statistics_pass_recipe(task, hopper))
                               .second;
  EXPECT_EQ(example.fault_in_statistics(results, statistics), "");
}

TEST(EmulatedUpsampling, TheFoldedFilterGivesTheSameResults) {
  Problem problem = block(layer(2, 4, 6, {3, 5}, 3, 1, 1, 2), {.upsampling = {2, 3}}, {});
  problem.bias = false;
  problem.padding_after = {0, 2};
  const BlockExample example(problem, Pass::forward);
  const Task task = task_of(problem);
  const Recipe recipe = upsampled_filter_recipe(task, hopper);
  Example transposed(with_upsampling_folded(task).value_or(task).problem, Pass::forward);
  ASSERT_TRUE(transposed.problem.transposed);
  transposed.first = example.first;
  transposed.second =
      emulate({.second = example.second, .results = recipe.packed_bytes / 2}, task, recipe).first;
  transposed.solve();
  EXPECT_EQ(example.fault_in(transposed.exact, {}), "");
}

}  // namespace
}  // namespace tensorpath::conv::testing

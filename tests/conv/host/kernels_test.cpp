// Every implementation, on every instruction set that this CPU has, against fp64.

#include <gmock/gmock.h>

#include <limits>
#include <map>
#include <random>

#include "base/environment.hpp"
#include "base/numbers.hpp"
#include "support.hpp"

namespace tensorpath::conv::testing {
namespace {

using Tally = std::map<std::string, int>;

/// Other threads and caches lead to other blocks.
std::vector<host::Request> requests_for(const Task& task, const host::Kernels* kernels) {
  return {{task, 1, 1 << 20, kernels}, {task, 3, 16 << 10, kernels}, {task, 7, 128 << 10, kernels}};
}

/// Ours must give the same bits from each candidate, whatever the threads.
void check_implementation(const host::Implementation& implementation, const host::Kernels* kernels,
                          const Example& example, bool strict, Tally& tally) {
  const Task task = std::get<Task>(make_task(example.problem, example.pass, strict));
  const bool is_ours = implementation.name != "onednn";
  Bytes first;
  std::size_t turn = example.first.size();
  for (const host::Request& request : requests_for(task, kernels)) {
    const Offer offer = implementation.offer(request);
    const auto* candidates = std::get_if<std::vector<Candidate>>(&offer);
    if (candidates == nullptr) return;
    const Candidate& candidate = (*candidates)[(is_ours ? turn++ : turn) % candidates->size()];
    SCOPED_TRACE(std::string(implementation.name) + " on " + std::to_string(request.threads) +
                 " threads: " + candidate.configuration);
    const Bytes result = result_of(*candidate.build(), example, task.swaps_operands);
    if (first.empty() || !is_ours) {
      EXPECT_EQ(fault_of(implementation.name, example, result), "");
    }
    if (first.empty()) first = result;
    EXPECT_TRUE(result == first || !is_ours) << "the bits depend on the threads or the blocks";
    if (implementation.name == "direct" && request.threads > 1) break;
  }
  ++tally[std::string(implementation.name)];
}

void check_everywhere(const Example& example, Tally& tally, bool strict = false) {
  SCOPED_TRACE(describe(example.problem) + ", pass " +
               std::to_string(static_cast<int>(example.pass)));
  for (const host::Implementation& implementation : host::implementation_list()) {
    if (implementation.name == "onednn" || implementation.name == "direct") {
      check_implementation(implementation, nullptr, example, strict, tally);
      continue;
    }
    for (const host::Kernels& kernels : host::available_kernels())
      check_implementation(implementation, &kernels, example, strict, tally);
  }
}

/// Calls `check` with each seed of this run.
template <typename Check>
void for_each_seed(std::uint32_t count, Check check) {
  const auto first = parse_number<std::uint32_t>(environment("GTEST_RANDOM_SEED")).value_or(1);
  count = parse_number<std::uint32_t>(environment("TENSORPATH_PROBLEMS")).value_or(count);
  for (std::uint32_t seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    check(seed);
  }
}

/// The same, with the taps and strides that Winograd takes. Nothing if that leaves no output.
std::optional<Problem> for_winograd(Problem p, std::uint32_t seed) {
  std::mt19937 random(seed);
  for (std::size_t axis = 0; axis < p.input.size(); ++axis) {
    if (axis + 2 < p.input.size() && random() % 2 == 0) continue;
    p.kernel[axis] = std::array{3, 3, 3, 3, 5, 1, 2, 4, 7}[random() % 9];
    p.stride[axis] = p.kernel[axis] == 7 || random() % 4 == 0 ? 2 : 1;
    if (p.stride[axis] > 1) p.dilation[axis] = 1;
    p.output_padding[axis] = 0;
  }
  return std::holds_alternative<Error>(output_size(p)) ? std::nullopt : std::optional(p);
}

class HostKernels : public ::testing::Test {
 protected:
  void SetUp() override {
    if (host::available_kernels().empty()) GTEST_SKIP() << "this build has no Highway";
  }

  Tally tally;
};

TEST_F(HostKernels, ForwardPassesMatchFp64) {
  for_each_seed(60, [&](std::uint32_t seed) {
    check_everywhere({on_host(random_problem(seed, 1e6)), Pass::forward, seed}, tally);
  });
  for (const char* name : {"rows", "columns", "gemm", "depthwise", "direct"})
    EXPECT_GT(tally[name], 0) << name;
}

TEST(HostGradients, MatchFp64) {
  Tally tally;
  for_each_seed(40, [&](std::uint32_t seed) {
    const Problem problem = on_host(random_problem(seed + 100'000, 5e5));
    for (const Pass pass : {Pass::data_gradient, Pass::weight_gradient})
      check_everywhere({problem, pass, seed}, tally);
  });
  EXPECT_GT(tally["direct"], 0);
  EXPECT_EQ(tally["onednn"] > 0, host::onednn_version() != "none");
}

TEST(HostGradients, AreRightWhereOnednnIsNot) {
  constexpr Layout last = Layout::channels_last;
  const std::initializer_list<Problem> layers{{.batch = 3,
                                               .in_channels = 2,
                                               .out_channels = 4,
                                               .input = {684},
                                               .kernel = {1},
                                               .stride = {2},
                                               .type = Type::fp32,
                                               .layout = last},
                                              {.in_channels = 20,
                                               .out_channels = 40,
                                               .input = {296},
                                               .kernel = {7},
                                               .stride = {10},
                                               .dilation = {9},
                                               .padding = {20},
                                               .groups = 20,
                                               .type = Type::fp32,
                                               .layout = last},
                                              {.batch = 2,
                                               .in_channels = 135,
                                               .out_channels = 3,
                                               .input = {88},
                                               .kernel = {13},
                                               .stride = {2},
                                               .dilation = {3},
                                               .padding = {18},
                                               .type = Type::fp32},
                                              {.batch = 9,
                                               .in_channels = 20,
                                               .out_channels = 20,
                                               .input = {4, 1, 3},
                                               .kernel = {7, 1, 2},
                                               .padding = {3, 0, 1},
                                               .groups = 20,
                                               .type = Type::bf16,
                                               .layout = last},
                                              {.in_channels = 8,
                                               .out_channels = 128,
                                               .input = {64},
                                               .kernel = {2},
                                               .type = Type::bf16,
                                               .layout = last},
                                              {.in_channels = 1,
                                               .out_channels = 1,
                                               .input = {16, 4, 24},
                                               .kernel = {3, 1, 3},
                                               .stride = {2},
                                               .type = Type::bf16,
                                               .layout = last},
                                              {.batch = 9,
                                               .in_channels = 7,
                                               .out_channels = 3,
                                               .input = {1, 14, 4},
                                               .kernel = {3, 3, 5},
                                               .padding = {1, 1, 2},
                                               .type = Type::bf16}};
  Tally tally;
  for (const Problem& problem : layers) {
    for (const Pass pass : {Pass::forward, Pass::data_gradient, Pass::weight_gradient})
      check_everywhere({problem, pass}, tally);
  }
  EXPECT_EQ(tally["onednn"], host::onednn_version() == "none" ? 0 : 3 * std::ssize(layers));
}

TEST_F(HostKernels, WinogradMatchesFp64) {
  for_each_seed(60, [&](std::uint32_t seed) {
    const auto problem = for_winograd(on_host(random_problem(seed + 200'000, 1e6)), seed);
    if (problem)
      check_everywhere({*problem, seed % 4 == 0 ? Pass::data_gradient : Pass::forward, seed},
                       tally);
  });
  EXPECT_GT(tally["winograd"], 0);
}

// Random problems are too small for these: channels in several chunks, and rows in several blocks.
TEST_F(HostKernels, LargeBlocksMatchFp64) {
  const auto layer = [](std::int64_t in, std::int64_t out, std::vector<std::int64_t> input,
                        std::int64_t dilation) {
    return Problem{.in_channels = in,
                   .out_channels = out,
                   .input = std::move(input),
                   .kernel = {3},
                   .dilation = {dilation},
                   .padding = {dilation},
                   .type = Type::fp32,
                   .bias = true,
                   .relu = true};
  };
  for (Problem problem :
       {layer(300, 5, {9, 8}, 1), layer(2, 32, {5, 6, 32}, 2), layer(3, 67, {1008}, 40),
        layer(70, 2, {3, 17, 16}, 1), layer(4, 16, {26, 26}, 9)}) {
    for (const Layout layout : {Layout::channels_first, Layout::channels_last}) {
      problem.layout = layout;
      check_everywhere({problem, Pass::forward}, tally);
    }
  }
  EXPECT_EQ(tally["winograd"], 10 * std::ssize(host::available_kernels()));
}

TEST_F(HostKernels, APointwiseLayerReadsInPlaceWithTheSameBits) {
  const Example example({.batch = 2,
                         .in_channels = 74,
                         .out_channels = 6,
                         .input = {3, 720},
                         .kernel = {1},
                         .groups = 2,
                         .type = Type::fp32,
                         .bias = true,
                         .relu = true},
                        Pass::forward);
  for (const host::Kernels& kernels : host::available_kernels()) {
    const Offer offer = host::offer_rows(
        {std::get<Task>(make_task(example.problem, Pass::forward, false)), 2, 1 << 20, &kernels});
    const auto& candidates = std::get<std::vector<Candidate>>(offer);
    const Bytes staged = result_of(*candidates.back().build(), example);
    EXPECT_EQ(fault_of("rows", example, staged), "");
    for (const Candidate& candidate : std::span(candidates).first(2)) {
      EXPECT_THAT(candidate.configuration, ::testing::HasSubstr("in place"));
      EXPECT_TRUE(result_of(*candidate.build(), example) == staged) << candidate.configuration;
    }
  }
}

TEST_F(HostKernels, DepthwiseLayersMatchFp64) {
  for_each_seed(16, [&](std::uint32_t seed) {
    Problem problem = on_host(random_problem(seed + 400'000, 3e4));
    problem.groups = problem.in_channels = problem.out_channels = 16 + (seed * 37 % 130);
    problem.layout = Layout::channels_last;
    check_everywhere({problem, static_cast<Pass>(seed % 4 / 3), seed}, tally);
  });
  EXPECT_GT(tally["depthwise"], 0);
}

TEST_F(HostKernels, StrictKeepsNanAndInfinityWhereTheyBelong) {
  for_each_seed(25, [&](std::uint32_t seed) {
    Example example(on_host(random_problem(seed + 300'000, 5e5)), static_cast<Pass>(seed % 5 / 4),
                    seed);
    example.first[std::size_t{seed} * 7919 % example.first.size()] =
        std::numeric_limits<double>::quiet_NaN();
    example.first[std::size_t{seed} * 104729 % example.first.size()] =
        std::numeric_limits<double>::infinity();
    example.solve();
    check_everywhere(example, tally, true);
  });
  EXPECT_GT(tally["rows"], 0);
  EXPECT_EQ(tally["winograd"] + tally["onednn"], 0);
}

TEST_F(HostKernels, Bf16RoundsToNearestEven) {
  const std::vector<float> values{1 + 0x1p-8F, 1 + 0x3p-8F, 1 + 0x1p-8F + 0x1p-20F, -(1 + 0x1p-9F)};
  for (const host::Kernels& kernels : host::available_kernels()) {
    const Memory rounded(2 * values.size());
    kernels.narrow[1]({values.data(), 0, 1, rounded.data(), 0, 1, std::ssize(values)});
    EXPECT_THAT(decode(rounded.bytes(), Type::bf16),
                ::testing::ElementsAre(1, 1 + 0x1p-6, 1 + 0x1p-7, -1))
        << kernels.name;
  }
}

TEST_F(HostKernels, ScratchDoesNotGrowWithTheTensors) {
  for (const Layout layout : {Layout::channels_first, Layout::channels_last}) {
    const Problem huge{.batch = 64,
                       .in_channels = 96,
                       .out_channels = 96,
                       .input = {500, 500, 500},
                       .kernel = {3},
                       .dilation = {2},
                       .type = Type::fp32,
                       .layout = layout};
    const host::Request request =
        host::request_for(std::get<Task>(make_task(huge, Pass::forward, false)), {.threads = 4});
    for (const auto offer : {host::offer_winograd, host::offer_rows, host::offer_columns}) {
      const Offer offered = offer(request);
      for (const Candidate& candidate : std::get<std::vector<Candidate>>(offered))
        EXPECT_LE(candidate.build()->workspace_bytes(), (4 * (8 << 20)) + 64)
            << candidate.configuration;
    }
  }
}

}  // namespace
}  // namespace tensorpath::conv::testing

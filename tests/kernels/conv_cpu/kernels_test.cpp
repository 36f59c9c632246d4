// Every implementation, on every instruction set that this CPU has, against fp64.

#include <gmock/gmock.h>

#include <limits>

#include "everywhere.hpp"

namespace tensorpath::conv::testing {
namespace {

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
  EXPECT_EQ(tally["gemm"] > 0, !host::available_kernels().empty());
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
                                               .type = Type::bf16},
                                              {.in_channels = 1,
                                               .out_channels = 8,
                                               .input = {1, 8, 23},
                                               .kernel = {3},
                                               .padding = {2},
                                               .type = Type::bf16,
                                               .layout = last}};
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

TEST_F(HostKernels, AStemStagesOnlyTheWindowsAtItsEdges) {
  for (const std::int64_t taps : {2, 3, 7}) {
    check_everywhere({{.batch = 2,
                       .in_channels = 3,
                       .out_channels = 10,
                       .input = {9, 53},
                       .kernel = {taps},
                       .stride = {2},
                       .dilation = {taps == 3 ? 2 : 1, 1},
                       .padding = {taps / 2},
                       .type = Type::fp32,
                       .layout = Layout::channels_last,
                       .bias = true},
                      Pass::forward},
                     tally);
  }
  EXPECT_EQ(tally["gemm"], 3 * std::ssize(host::available_kernels()));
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
    check_everywhere({problem, static_cast<Pass>(seed % 3), seed}, tally);
  });
  EXPECT_GT(tally["depthwise"], 0);
}

TEST_F(HostKernels, DepthwiseFiltersSlideAlongRowsOfAnyLength) {
  std::int64_t count = 0;
  for (const auto& [taps, stride] : {std::pair{3, 1}, {3, 2}, {5, 1}, {5, 2}, {7, 1}}) {
    for (const std::int64_t width : {7, 16, 23}) {
      ++count;
      const Problem problem{.in_channels = 15 + count,
                            .out_channels = 15 + count,
                            .input = {3, (width * stride) - (count % stride)},
                            .kernel = {3, taps},
                            .stride = {stride},
                            .padding = {1, taps / 2},
                            .groups = 15 + count,
                            .type = count % 4 == 0 ? Type::bf16 : Type::fp32,
                            .layout = Layout::channels_last,
                            .bias = true,
                            .relu = count % 2 == 0};
      check_everywhere({problem, Pass::forward}, tally);
    }
  }
  EXPECT_EQ(tally["depthwise"], count * std::ssize(host::available_kernels()));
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
    const host::HostRequest request =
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

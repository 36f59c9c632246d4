// Our gradients, on the layers that random ones seldom are.

#include "everywhere.hpp"

namespace tensorpath::conv::testing {
namespace {

using OurHostGradients = HostKernels;

constexpr std::array both_layouts{Layout::channels_first, Layout::channels_last};

TEST_F(OurHostGradients, WinogradsByTheWeightsMatchFp64) {
  for_each_seed(24, [&](std::uint32_t seed) {
    Problem wide = on_host(random_problem(seed + 700'000, 2e4));
    wide.groups = 1 + (seed % 5 / 4);
    wide.in_channels = wide.groups * (9 + (seed * 7 % 13));
    wide.out_channels = wide.groups * (8 + (seed * 11 % 13));
    if (const auto problem = for_winograd(wide, seed))
      check_everywhere({*problem, Pass::weight_gradient, seed}, tally);
  });
  EXPECT_GT(tally["winograd"], 0);
}

TEST_F(OurHostGradients, OrdinaryValuesDoNotSendWinogradToTheExactKernel) {
  const Example example({.in_channels = 24,
                         .out_channels = 8,
                         .input = {12, 12},
                         .kernel = {3},
                         .padding = {1},
                         .type = Type::fp32},
                        Pass::weight_gradient);
  const host::HostRequest request =
      host::request_for(std::get<Task>(make_task(example.problem, example.pass, false)), {});
  const auto bits_of = [&](const Offer& offer) {
    return result_of(*std::get<std::vector<Candidate>>(offer).front().build(), example);
  };
  EXPECT_FALSE(bits_of(host::offer_winograd(request)) == bits_of(host::offer_gemm(request)));
}

TEST_F(OurHostGradients, SmallGroupsMatchFp64) {
  std::uint32_t seed = 0;
  for (const auto& [in, out] : {std::pair{1, 1}, {1, 2}, {2, 2}, {3, 4}, {4, 4}, {8, 8}}) {
    for (const Layout layout : both_layouts) {
      Problem problem = on_host(random_problem(800'000 + ++seed, 1e4));
      problem.groups = 2 + (seed * 5 % 9);
      problem.in_channels = problem.groups * in;
      problem.out_channels = problem.groups * out;
      problem.layout = layout;
      check_everywhere({problem, Pass::weight_gradient, seed}, tally);
    }
  }
  EXPECT_GT(tally["depthwise"], 0);
}

// Several slices of pixels, several blocks of channels, and the windows of dy in place of x's.
TEST_F(OurHostGradients, LargeOnesByTheWeightsMatchFp64) {
  const auto layer = [](std::int64_t in, std::int64_t out, std::vector<std::int64_t> input,
                        std::int64_t groups = 1) {
    return Problem{.in_channels = in,
                   .out_channels = out,
                   .input = std::move(input),
                   .kernel = {3},
                   .padding = {1},
                   .groups = groups,
                   .type = Type::fp32};
  };
  std::size_t turn = 0;
  for (Problem problem : {layer(8, 8, {16'500}), layer(35, 70, {3, 5, 4}), layer(20, 1, {70, 61}),
                          layer(70, 70, {9, 70}, 70)}) {
    problem.layout = both_layouts[turn++ % 2];
    check_everywhere({problem, Pass::weight_gradient}, tally);
  }
  EXPECT_EQ(tally["winograd"], 2 * std::ssize(host::available_kernels()));
  EXPECT_EQ(tally["gemm"], 4 * std::ssize(host::available_kernels()));
}

// With many channels each phase has panels of its own, and at a stride over the taps some have
// none.
TEST_F(OurHostGradients, StridedOnesByTheInputMatchFp64) {
  for (const auto& [taps, stride] : {std::pair{3, 2}, {1, 2}, {4, 4}, {2, 3}}) {
    for (const Layout layout : both_layouts) {
      const Problem problem{.in_channels = taps == 3 ? 300 : 5,
                            .out_channels = taps == 4 ? 3 : 18,
                            .input = {3, 5},
                            .kernel = {taps},
                            .stride = {stride},
                            .padding = {taps / 3},
                            .transposed = true,
                            .type = Type::fp32,
                            .layout = layout,
                            .bias = true,
                            .relu = true};
      check_everywhere({problem, Pass::forward}, tally);
    }
  }
  EXPECT_EQ(tally["gemm"], 8 * std::ssize(host::available_kernels()));
}

}  // namespace
}  // namespace tensorpath::conv::testing

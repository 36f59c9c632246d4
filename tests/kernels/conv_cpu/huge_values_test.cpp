// Huge and non-finite values reach only the results that depend on them, by default.

#include <cmath>

#include "everywhere.hpp"

namespace tensorpath::conv::testing {
namespace {

using HostHugeValues = HostKernels;

Problem no_data_layer(Layout layout) {
  return {.in_channels = 18,
          .out_channels = 5,
          .input = {14, 13},
          .kernel = {3},
          .padding = {1},
          .type = Type::fp32,
          .layout = layout,
          .bias = true};
}

TEST_F(HostHugeValues, StayInPlaceInRandomLayers) {
  for_each_seed(45, [&](std::uint32_t seed) {
    Example example(on_host(random_problem(seed + 500'000, 3e5)), static_cast<Pass>(seed % 3),
                    seed);
    example.spoil(seed);
    check_everywhere(example, tally);
  });
  EXPECT_GT(tally["rows"], 0);
  EXPECT_EQ(tally["onednn"] > 0, host::onednn_version() != "none");
}

TEST_F(HostHugeValues, StayInPlaceInWinogradsTiles) {
  for_each_seed(60, [&](std::uint32_t seed) {
    const auto problem = for_winograd(on_host(random_problem(seed + 600'000, 3e5)), seed);
    if (!problem) return;
    Example example(*problem, seed % 4 == 0 ? Pass::data_gradient : Pass::forward, seed);
    example.spoil(seed);
    check_everywhere(example, tally);
  });
  EXPECT_GT(tally["winograd"], 0);
}

TEST_F(HostHugeValues, OneAtTheEdgeSpoilsNoTapThatNeverReadsIt) {
  for (const double marker : {6e4, 1e10, double{-3.4e38F}, HUGE_VAL}) {
    for (const bool in_gradient : {false, true}) {
      SCOPED_TRACE(marker);
      Problem problem = no_data_layer(Layout::channels_last);
      problem.out_channels = 9;
      Example example(problem, Pass::weight_gradient);
      (in_gradient ? example.second : example.first)[3] = marker;
      example.solve();
      check_everywhere(example, tally);
    }
  }
  EXPECT_EQ(tally["winograd"], 8 * std::ssize(host::available_kernels()));
}

TEST_F(HostHugeValues, OneThatMeetsASingleChannelOfGradientsSpoilsNoOtherTap) {
  Problem problem = no_data_layer(Layout::channels_last);
  problem.in_channels = 90;
  problem.out_channels = 9;
  Example example(problem, Pass::weight_gradient);
  example.first[3] = 1e10;
  for (std::size_t i = 0; i < std::size_t{4} * 13 * 9; ++i) example.second[i] *= i % 9 == 2 ? 1 : 0;
  example.solve();
  check_everywhere(example, tally);
  EXPECT_GT(tally["winograd"], 0);
}

TEST_F(HostHugeValues, ANoDataPixelSpoilsNothing) {
  for (const double marker : {-9999.0, 1e10, double{-3.4e38F}, HUGE_VAL, -HUGE_VAL}) {
    SCOPED_TRACE(marker);
    Problem problem = no_data_layer(Layout::channels_first);
    problem.relu = marker == -HUGE_VAL;
    Example example(problem, Pass::forward);
    example.first[(8 * 13) + 8] = marker;
    example.solve();
    check_everywhere(example, tally);
  }
}

TEST_F(HostHugeValues, AnIslandOfDataKeepsItsDigits) {
  Example example(no_data_layer(Layout::channels_last), Pass::forward);
  for (std::size_t i = 0; i < example.first.size(); ++i) {
    const std::size_t row = i / 18 / 13;
    const std::size_t column = i / 18 % 13;
    if (row < 5 || row > 7 || column < 6 || column > 8) example.first[i] = -0x1p40;
  }
  example.solve();
  // The others depend on so many huge values that only Winograd's own bound holds.
  for (std::size_t i = 0; i < example.allowed.size(); ++i)
    example.allowed[i] *= i / 5 == (6 * 13) + 7 ? 1 : 8;
  check_everywhere(example, tally);
}

TEST_F(HostHugeValues, ZerosBesideAHugeValueGiveTheBias) {
  Example example(no_data_layer(Layout::channels_last), Pass::forward);
  std::ranges::fill(example.first, 0);
  example.first[std::size_t{18} * ((6 * 13) + 4)] = 1e10;
  example.solve();
  check_everywhere(example, tally);
}

}  // namespace
}  // namespace tensorpath::conv::testing

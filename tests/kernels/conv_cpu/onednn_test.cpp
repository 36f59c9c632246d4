// oneDNN is wrong on some layers. Those that are known are kept from it, and a race finds others.

#include <gmock/gmock.h>

#include "everywhere.hpp"

namespace tensorpath::conv::testing {
namespace {

/// Unlike random_problem(), every tap meets the input, so that oneDNN's bf16 kernels are asked too.
Problem uneven_layer(std::uint32_t seed) {
  std::mt19937 random(seed);
  const auto below = [&](std::int64_t end) { return static_cast<std::int64_t>(random() % end); };
  Problem p{.batch = 1 + below(3),
            .in_channels = 1 + below(below(4) == 0 ? 3 : 40),
            .out_channels = 1 + below(40),
            .type = below(3) == 0 ? Type::fp32 : Type::bf16,
            .layout = below(3) == 0 ? Layout::channels_first : Layout::channels_last};
  if (below(4) == 0) {
    p.groups = 2 + below(20);
    p.in_channels = p.out_channels = p.groups * (below(2) == 0 ? 1 : 4);
  }
  p.transposed = below(5) == 0;
  p.bias = below(2) == 0;
  const std::int64_t rank = 1 + below(3);
  const bool dilated = below(2) == 0;
  const bool strided = below(3) == 0;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    p.kernel.push_back(1 + below(rank == 3 ? 3 : 5));
    p.dilation.push_back(dilated ? 1 + below(4) : 1);
    p.stride.push_back(strided ? 1 + below(3) : 1);
    const std::int64_t reach = p.dilation.back() * (p.kernel.back() - 1);
    p.padding.push_back(std::array<std::int64_t, 3>{0, reach / 2, below(reach + 1)}[below(3)]);
    p.input.push_back(reach + 1 + below(axis + 1 < rank || rank == 3 ? 6 : 70));
  }
  return p;
}

TEST(HostOnednn, EveryKernelThatIsOfferedMatchesFp64) {
  if (host::onednn_version() == "none") GTEST_SKIP() << "this build has no oneDNN";
  int checked = 0;
  const auto check = [&](const Problem& problem, std::uint32_t seed) {
    for (const Pass pass : {Pass::forward, Pass::data_gradient, Pass::weight_gradient}) {
      const Example example(problem, pass, seed);
      const Task task = std::get<Task>(make_task(problem, pass, false));
      const Offer offer = host::offer_onednn({task, 1 + static_cast<int>(seed % 3)});
      const auto* candidates = std::get_if<std::vector<Candidate>>(&offer);
      if (candidates == nullptr) continue;
      for (const Candidate& candidate : *candidates) {
        ++checked;
        EXPECT_EQ(fault_of("onednn", example,
                           result_of(*candidate.build(), example, task.swaps_operands)),
                  "")
            << describe(problem) << ", pass " << static_cast<int>(pass) << ": "
            << candidate.configuration;
      }
    }
  };
  for_each_seed(20, [&](std::uint32_t seed) { check(uneven_layer(seed), seed); });
  check({.batch = 2,
         .in_channels = 26,
         .out_channels = 35,
         .input = {15, 64},
         .kernel = {3},
         .dilation = {3},
         .padding = {3, 0},
         .type = Type::bf16,
         .layout = Layout::channels_last},
        1);
  check({.in_channels = 1,
         .out_channels = 29,
         .input = {66},
         .kernel = {3},
         .stride = {2},
         .type = Type::bf16,
         .layout = Layout::channels_last},
        0);
  EXPECT_GT(checked, 0);
}

/// Writes the result that it is given.
class Canned final : public Runner {
 public:
  explicit Canned(Bytes result) : result_(std::move(result)) {}

  [[nodiscard]] std::size_t packed_bytes() const override { return 0; }
  [[nodiscard]] std::size_t workspace_bytes() const override { return 0; }
  void pack(const void* /*weights*/, const void* /*bias*/, void* /*packed*/,
            cuda::Stream /*stream*/) const override {}
  void run(const void* /*first*/, const void* /*second*/, void* result, void* /*workspace*/,
           cuda::Stream /*stream*/) const override {
    std::ranges::copy(result_, static_cast<std::byte*>(result));
  }

 private:
  Bytes result_;
};

TEST(HostOnednn, ALibraryWinsARaceOnlyWithOurResult) {
  const Problem problem{
      .in_channels = 1, .out_channels = 1, .input = {4}, .kernel = {1}, .type = Type::fp32};
  const Contest contest = host::contest_for(
      host::request_for(std::get<Task>(make_task(problem, Pass::forward, false)), {}));
  // Its times are given, so that the order is sure.
  class Fixed final : public Track {
   public:
    explicit Fixed(std::unique_ptr<Track> real) : real_(std::move(real)) {}
    double time_us(const Runner& /*runner*/, int /*warm_ups*/, int /*repeats*/) override {
      return next_us_ *= 2;
    }
    [[nodiscard]] double sample_us() const override { return 1; }
    bool differ(const Runner& one, const Runner& other) override {
      return real_->differ(one, other);
    }

   private:
    std::unique_ptr<Track> real_;
    double next_us_ = 1;
  };
  const auto entrant = [](const char* name, double cycles, const std::vector<double>& result) {
    return Contestant{.verdict = {.implementation = name},
                      .candidate = {.cycles = cycles},
                      .runner = std::make_shared<Canned>(encode(result, Type::fp32))};
  };
  std::vector entrants{entrant("one wrong", 0, {1, 2, 3.5, 4}),
                       entrant("one unwritten", 0, {1, 2, 3}),
                       entrant("rounded", 0, {1.01, 2, 3, 3.99}), entrant("gemm", 1, {1, 2, 3, 4})};
  race(entrants, [&] { return std::make_unique<Fixed>(contest.open_track()); });
  for (const Contestant& each : entrants) {
    const bool wrong = each.verdict.implementation.starts_with("one");
    EXPECT_EQ(each.runner == nullptr, wrong) << each.verdict.implementation;
    EXPECT_EQ(each.verdict.reason, wrong ? "its result differs from gemm's" : "");
  }
}

TEST(HostOnednn, RoundingAloneDropsNoLibrary) {
  for_each_seed(6, [](std::uint32_t seed) {
    const Problem problem = uneven_layer(seed);
    const auto pass = static_cast<Pass>(seed % 3);
    const host::HostRequest request =
        host::request_for(std::get<Task>(make_task(problem, pass, false)), {});
    const Contest contest = host::contest_for(request);
    const std::unique_ptr<Track> track = contest.open_track();
    std::vector<std::unique_ptr<Runner>> runners;
    for (const Entry& entry : contest.entries) {
      const Offer offer = entry.offer();
      if (const auto* candidates = std::get_if<std::vector<Candidate>>(&offer))
        runners.push_back(candidates->front().build());
    }
    for (const auto& runner : runners)
      EXPECT_FALSE(track->differ(*runners.back(), *runner)) << describe(problem);
  });
}

TEST(HostOnednn, ItsOwnReluNeverMeetsANan) {
  if (host::onednn_version() == "none") GTEST_SKIP() << "this build has no oneDNN";
  int screened = 0;
  const auto check = [&](const Example& example) {
    const Task task = std::get<Task>(make_task(example.problem, Pass::forward, false));
    const Offer offer = host::offer_onednn(host::request_for(task, {.threads = 2}));
    for (const Candidate& candidate : std::get<std::vector<Candidate>>(offer)) {
      screened += candidate.configuration.ends_with("screened") ? 1 : 0;
      EXPECT_EQ(fault_of("onednn", example, result_of(*candidate.build(), example, false)), "")
          << describe(example.problem) << ": " << candidate.configuration;
    }
  };
  for (const Type type : {Type::fp32, Type::bf16}) {
    for (const double value : {std::nan(""), -HUGE_VAL}) {
      // The input's last element is in no whole vector.
      for (const auto operand : {&Example::first, &Example::second, &Example::bias}) {
        Example example({.in_channels = 7,
                         .out_channels = 5,
                         .input = {9, 5},
                         .kernel = {1},
                         .type = type,
                         .layout = Layout::channels_last,
                         .bias = true,
                         .relu = true},
                        Pass::forward);
        (example.*operand).back() = value;
        example.solve();
        check(example);
      }
    }
  }
  EXPECT_GE(screened, 12);
}

}  // namespace
}  // namespace tensorpath::conv::testing

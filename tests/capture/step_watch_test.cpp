// How the recorder finds steps while a program runs, on a clock of the test's own.
#include "capture/launcher/step_watch.hpp"

#include <numeric>

#include "core/base/clock.hpp"
#include "support.hpp"

namespace tensorpath::test {
namespace {

using record::WatchStage;
using Kernels = std::vector<std::uint32_t>;

Kernels repeated(const Kernels& part, int times, Kernels before = {}, const Kernels& after = {}) {
  for (int i = 0; i < times; ++i) before.insert(before.end(), part.begin(), part.end());
  before.insert(before.end(), after.begin(), after.end());
  return before;
}

std::int64_t step_in(const Kernels& kernels, std::size_t least = 1) {
  return record::find_rhythm(kernels, least).value_or(record::Rhythm{}).launches;
}

TEST(Rhythm, AStepIsNoLayerAndNoHalfOfOne) {
  const Kernels model = repeated({10, 11, 12}, 24, {1, 2}, {3});
  EXPECT_EQ(step_in(repeated(model, 3, {90, 91})), 75);
  EXPECT_EQ(step_in(repeated({10, 11, 12}, 20, repeated(model, 1, {}, {1, 2}))), 0);
  // Kernel 5 starts both the forward and the backward pass.
  EXPECT_EQ(step_in(repeated({5, 20, 21, 22, 23, 5, 30, 31, 32, 33}, 6)), 10);
}

TEST(Rhythm, ALittleLoggingAndOtherBatchSizesDoNotLengthenTheStep) {
  Kernels step(100);
  std::iota(step.begin(), step.end(), 1);
  EXPECT_EQ(step_in(repeated(repeated(step, 10, {500, 501}), 4)), 100);
  Kernels varying;
  for (std::uint32_t batch = 0; batch < 9; ++batch) {
    step[40] = step[41] = 1000 + (batch * batch % 7);
    varying.insert(varying.end(), step.begin(), step.end());
  }
  EXPECT_EQ(step_in(varying, 300), 100);
}

TEST(Rhythm, MustHaveLastedAsLongAsIsAsked) {
  const Kernels tried = repeated({7, 9}, 50, repeated({7, 8}, 50, {}, {8, 8, 8}));
  EXPECT_EQ(step_in(tried, 90), 2);
  EXPECT_EQ(step_in(tried, 150), 0);
}

class WatchedProgram {
 public:
  explicit WatchedProgram(record::StepWatch::Wishes wishes = {})
      : watch(wishes, [this] { return now_ns += stall_ns; }, [] {}) {}

  void run(const Kernels& step, int times, std::int64_t step_ms, bool updates = false) {
    for (int i = 0; i < times; ++i) {
      for (const std::uint32_t kernel : step) watch.launched(kernel);
      now_ns += step_ms * millisecond_ns;
      if (updates) watch.updated();
      watch.tick(0);
      watch.is_set_up_for(watch.stage());
    }
    for (const recording::StepsRecord& row : watch.take_steps(true)) {
      if (row.settling || row.loop == recording::StepsRecord::unfinished) continue;
      (row.detailed ? detailed : timed)[row.loop] += row.steps;
      if (!row.detailed) timed_ms = static_cast<double>(row.duration_ns) / 1e6 / row.steps;
    }
  }

  std::int64_t now_ns = second_ns;
  std::int64_t stall_ns = 0;  ///< Between two readings of the clock.
  record::StepWatch watch;
  std::map<std::uint32_t, std::uint32_t> detailed;
  std::map<std::uint32_t, std::uint32_t> timed;
  double timed_ms = 0;
};

Kernels model_step() { return repeated({10, 11, 12}, 40, {1}, {2}); }

TEST(StepWatch, TakesTwoWindowsAndThenOnlyTimes) {
  WatchedProgram program;
  program.run(model_step(), 1000, 30);
  EXPECT_EQ(program.detailed[0], 2 + 16);
  EXPECT_GT(program.timed[0], 940);
  EXPECT_EQ(program.timed_ms, 30);
  EXPECT_EQ(program.watch.stage(), WatchStage::timing);
  program.run(model_step(), 100, 60);
  EXPECT_EQ(program.detailed[0], 2 + 16 + 16);
}

TEST(StepWatch, ASearchThatWaitedForACoreDoesNotPutOffTheNext) {
  WatchedProgram program;
  program.stall_ns = 100 * millisecond_ns;
  for (std::uint32_t kernel = 90; kernel < 94; ++kernel) program.run({kernel}, 1, 10);
  program.stall_ns = 0;
  program.run(model_step(), 40, 30);
  EXPECT_EQ(program.detailed[0], 2);
}

TEST(StepWatch, AnOptimizerTellsStepsSoonAndWhateverTheirParts) {
  WatchedProgram program;
  program.run(repeated(model_step(), 4), 6, 1, true);
  EXPECT_EQ(program.detailed[0], 2);

  WatchedProgram adversarial;
  for (int i = 0; i < 200; ++i) {
    adversarial.run(model_step(), 1, 10, true);
    adversarial.run(repeated(model_step(), 2), 1, 20, true);
  }
  EXPECT_EQ(adversarial.timed_ms, 30);
}

TEST(StepWatch, OtherWorkIsRecordedAndTheLoopIsKnownAgain) {
  WatchedProgram program;
  program.run(model_step(), 200, 30, true);
  const Kernels evaluation = repeated({20, 21}, 30, {3});
  program.run(evaluation, 9, 10);
  EXPECT_EQ(program.watch.stage(), WatchStage::seeking);
  program.run(evaluation, 100, 10);
  EXPECT_GT(program.timed[1], 0);
  const std::uint32_t before = program.timed[0];
  program.run(model_step(), 40, 30, true);
  EXPECT_GT(program.timed[0], before + 20);
  EXPECT_EQ(program.detailed[0], 2 + 16);
}

TEST(StepWatch, OptimizersInARowMakeOneStep) {
  WatchedProgram program;
  for (int i = 0; i < 200; ++i) {
    program.run(model_step(), 1, 20);
    program.watch.launched(40, true);
    program.run({50, 51}, 6, 1, true);
  }
  EXPECT_EQ(program.detailed.size(), 1);
  EXPECT_GT(program.timed[0], 150);
  EXPECT_EQ(program.timed_ms, 26);
}

TEST(StepWatch, AWindowThatOtherWorkCutsShortIsNotTakenAgainAndAgain) {
  WatchedProgram program({.steps = 100});
  for (int epoch = 0; epoch < 8; ++epoch) {
    program.run(model_step(), 50, 10, true);
    program.run(repeated({20, 21}, 300), 1, 10);
  }
  EXPECT_LT(program.detailed[0], 50);
  EXPECT_EQ(program.watch.stage(), WatchStage::over);
}

TEST(StepWatch, ALoopThatNeverComesBackIsLetGo) {
  WatchedProgram program;
  while (program.watch.stage() == WatchStage::seeking) program.run({5}, 1, 10);
  program.run(model_step(), 100, 30);
  EXPECT_GT(program.timed[1], 50);
}

TEST(StepWatch, RecordsAsManyStepsAsWishedAndEnds) {
  WatchedProgram program({.steps = 25, .counters = true});
  program.run(model_step(), 300, 30, true);
  EXPECT_EQ(program.detailed[0], 25);
  EXPECT_EQ(program.watch.stage(), WatchStage::over);
  EXPECT_LT(program.timed[0], 100);
}

}  // namespace
}  // namespace tensorpath::test

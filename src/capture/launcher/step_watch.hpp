#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "capture/format/records.hpp"
#include "capture/launcher/rhythm.hpp"

namespace tensorpath::record {

enum class WatchStage : std::uint8_t {
  seeking,   ///< No steady steps are known, so every kernel is recorded.
  window,    ///< A few steps are recorded in detail.
  timing,    ///< Steps are only timed.
  counting,  ///< The heavy kernels' counters are read.
  over,
};

/// Finds a program's steps while it runs, and decides how each is recorded. Any thread may call it.
/// docs/reference/record.md has the rules.
class StepWatch {
 public:
  struct Wishes {
    std::uint32_t steps = 0;  ///< Record so many, and end. With 0, watch the whole run.
    bool counters = false;
  };

  /// `changed` is called, under a lock, whenever the stage does.
  StepWatch(Wishes wishes, std::function<std::int64_t()> clock_ns, std::function<void()> changed)
      : wishes_(wishes), clock_ns_(std::move(clock_ns)), changed_(std::move(changed)) {}

  [[nodiscard]] WatchStage stage() const { return stage_; }
  /// The recorder now does what this stage needs. Only whole steps after that count.
  void is_set_up_for(WatchStage stage);

  /// `kernel` is any number but 0 that stands for it.
  void launched(std::uint32_t kernel, bool is_gradient = false);
  /// The program has waited for the GPU until now.
  void waited(std::int64_t duration_ns);
  /// An optimizer has made its step.
  void updated();
  /// What follows is other work.
  void interrupt();
  /// For one thread, many times a second. `cost_ns` is all that detail has cost so far.
  void tick(std::int64_t cost_ns);

  /// With `last`, also the steps that would wait for more.
  std::vector<recording::StepsRecord> take_steps(bool last);

 private:
  /// Whole steps in a row.
  struct Row {
    std::int64_t start_ns = 0;
    std::int64_t duration_ns = 0;
    std::uint32_t steps = 0;

    void add(const Row& next) {
      if (steps == 0) start_ns = next.start_ns;
      duration_ns += next.duration_ns;
      steps += next.steps;
    }
  };

  struct Loop {
    Rhythm rhythm;            ///< Its anchor is 0 if optimizers tell the steps.
    std::size_t updates = 0;  ///< In such a step.
    int windows = 0;
    std::int64_t window_step_ns = 0;
    Row timed;  ///< Since the last window, or since the last look at their pace.
    bool counted = false;
  };
  [[nodiscard]] bool follows_optimizer() const;
  [[nodiscard]] bool window_is_full() const;
  void enter(WatchStage stage);
  void follow(const Loop& found);
  void lose_loop();
  void end_step();
  void add_detailed(const Row& step);
  void add_timed(const Row& step);
  void write(Row& row, bool settling);
  void write_rows();
  void write_unfinished();
  void close_window();
  void choose_after_timing();
  void search(std::unique_lock<std::mutex>& lock, std::int64_t now_ns);

  Wishes wishes_;
  std::function<std::int64_t()> clock_ns_;
  std::function<void()> changed_;
  std::mutex mutex_;
  std::atomic<WatchStage> stage_ = WatchStage::seeking;
  WatchStage set_up_for_ = WatchStage::seeking;
  std::vector<recording::StepsRecord> unwritten_;
  std::int64_t cost_ns_ = 0;

  std::int64_t launches_ = 0;
  std::deque<std::uint32_t> history_;
  std::deque<std::pair<std::int64_t, std::int64_t>> launches_by_time_;
  std::deque<std::int64_t> launches_at_updates_;
  std::int64_t next_search_ns_ = 0;
  std::int64_t launches_at_tick_ = 0;
  std::int64_t busy_until_ns_ = 0;
  /// Whether gradients were computed since the last update; nothing, if they never were.
  std::optional<bool> has_gradients_;

  std::vector<Loop> loops_;
  std::optional<std::size_t> loop_;
  // Of the loop that is being followed:
  std::int64_t launches_at_step_ = 0;
  std::int64_t step_start_ns_ = 0;
  std::size_t updates_ = 0;
  std::int64_t even_steps_ = 0;
  bool has_stumbled_ = false;
  // Of the stage:
  bool step_counts_ = false;
  std::int64_t cost_at_entry_ns_ = 0;
  Row lead_in_;
  Row unwritten_settling_;
  Row unwritten_timed_;
  Row window_;
};

}  // namespace tensorpath::record

#include "capture/launcher/step_watch.hpp"

#include <algorithm>
#include <utility>

#include "core/base/clock.hpp"

namespace tensorpath::record {
namespace {

constexpr std::size_t most_loops = 32;
constexpr std::size_t longest_history = std::size_t{1} << 18;
constexpr std::size_t most_updates_in_step = 4;
// Once detail has cost this much, a loop gets no further window. At twice that, a new one gets
// none.
constexpr std::int64_t most_cost_ns = 600 * millisecond_ns;

/// How many updates make a step, as a GAN has two, from the launches so far at each.
std::optional<std::size_t> updates_in_step(const std::deque<std::int64_t>& launches) {
  const auto before = [&](std::size_t updates) {
    return launches[launches.size() - 1 - updates] - launches[launches.size() - 2 - updates];
  };
  for (std::size_t updates = 1; updates <= most_updates_in_step && 2 * updates < launches.size();
       ++updates) {
    bool repeats = launches.back() > launches[launches.size() - 1 - updates];
    for (std::size_t i = 0; i < updates; ++i)
      repeats = repeats && about_as_many(before(i), before(i + updates));
    if (repeats) return updates;
  }
  // Some models launch more or less with each batch.
  const bool is_irregular =
      launches.size() > 3 * most_updates_in_step && launches.back() > launches.front();
  return is_irregular ? std::optional<std::size_t>(1) : std::nullopt;
}

}  // namespace

bool StepWatch::follows_optimizer() const { return loop_ && loops_[*loop_].updates > 0; }

void StepWatch::is_set_up_for(WatchStage stage) {
  const std::scoped_lock lock(mutex_);
  set_up_for_ = stage;
}

void StepWatch::enter(WatchStage stage) {
  write_rows();
  stage_ = stage;
  step_counts_ = false;
  cost_at_entry_ns_ = cost_ns_;
  lead_in_ = window_ = {};
  changed_();
}

void StepWatch::follow(const Loop& found) {
  const auto known = std::ranges::find_if(loops_, [&](const Loop& loop) {
    return loop.rhythm.anchor == found.rhythm.anchor &&
           about_as_many(loop.rhythm.launches, found.rhythm.launches);
  });
  const auto place = static_cast<std::size_t>(known - loops_.begin());
  if (place == most_loops) return;
  if (cost_ns_ > 2 * most_cost_ns && (place == loops_.size() || loops_[place].windows == 0)) return;
  if (place == loops_.size()) loops_.push_back(found);
  close_window();
  write_rows();
  loop_ = place;
  launches_at_step_ = launches_;
  step_start_ns_ = clock_ns_();
  even_steps_ = 0;
  updates_ = 0;
  has_stumbled_ = false;
  enter(loops_[place].windows == 0 ? WatchStage::window : WatchStage::timing);
}

void StepWatch::lose_loop() {
  // No model has so many layers, so these were steps, and what ended them is part of no step.
  constexpr std::int64_t surely_steps = 128;
  if (even_steps_ >= surely_steps || follows_optimizer()) {
    history_.clear();
    launches_by_time_.clear();
  }
  launches_at_updates_.clear();
  close_window();
  write_unfinished();
  enter(WatchStage::seeking);
  loop_.reset();
}

void StepWatch::interrupt() {
  const std::scoped_lock lock(mutex_);
  launches_at_updates_.clear();
  if (loop_ && stage_ != WatchStage::over) lose_loop();
}

void StepWatch::waited(std::int64_t duration_ns) {
  if (duration_ns < millisecond_ns) return;  // the GPU may have been idle for long
  const std::scoped_lock lock(mutex_);
  busy_until_ns_ = clock_ns_();
}

void StepWatch::launched(std::uint32_t kernel, bool is_gradient) {
  constexpr std::int64_t occasional_launches = 64;
  const std::scoped_lock lock(mutex_);
  if (stage_ == WatchStage::over) return;
  ++launches_;
  if (is_gradient) has_gradients_ = true;
  history_.push_back(kernel);
  if (history_.size() > longest_history) history_.pop_front();
  if (!loop_) return;
  const Rhythm& rhythm = loops_[*loop_].rhythm;
  const std::int64_t launches = launches_ - launches_at_step_;
  if (kernel != rhythm.anchor) {
    if (launches > (3 * rhythm.launches) + occasional_launches) lose_loop();
    return;
  }
  // An odd step now and then is logging. One after every few dozen ends a stack of layers.
  if (even_steps_ > 0 && !about_as_many(launches, rhythm.launches)) {
    if (std::exchange(has_stumbled_, true) && even_steps_ < occasional_launches) {
      lose_loop();
      return;
    }
    even_steps_ = 0;
  }
  ++even_steps_;
  end_step();
}

void StepWatch::updated() {
  const std::scoped_lock lock(mutex_);
  // Several optimizers in a row make one update.
  if (stage_ == WatchStage::over || has_gradients_ == false) return;
  if (has_gradients_) has_gradients_ = false;
  if (!follows_optimizer()) {
    launches_at_updates_.push_back(launches_);
    if (launches_at_updates_.size() > 4 * most_updates_in_step) launches_at_updates_.pop_front();
    const std::optional<std::size_t> updates = updates_in_step(launches_at_updates_);
    if (!updates) return;
    const std::size_t size = launches_at_updates_.size();
    follow({{0, launches_ - launches_at_updates_[size - 1 - *updates]}, *updates});
    if (!follows_optimizer()) return;
    updates_ = *updates - 1;
  }
  if (++updates_ % loops_[loop_.value_or(0)].updates == 0) end_step();
}

void StepWatch::end_step() {
  const std::int64_t now_ns = clock_ns_();
  const Row step{step_start_ns_, std::max<std::int64_t>(now_ns - step_start_ns_, 0), 1};
  step_start_ns_ = now_ns;
  launches_at_step_ = launches_;
  const bool counts = std::exchange(step_counts_, set_up_for_ == stage_);
  if (!counts || stage_ == WatchStage::counting) {
    unwritten_settling_.add(step);
    if (counts) enter(WatchStage::timing);
    return;
  }
  if (stage_ == WatchStage::window) {
    add_detailed(step);
  } else if (stage_ == WatchStage::timing) {
    add_timed(step);
  }
}

bool StepWatch::window_is_full() const {
  constexpr std::int64_t most_launches = 200'000;
  constexpr std::int64_t enough_launches = 20'000;
  constexpr std::uint32_t enough_steps = 16;
  constexpr std::int64_t enough_cost_ns = 150 * millisecond_ns;
  const Loop& loop = loops_[loop_.value_or(0)];
  const std::int64_t launches = window_.steps * loop.rhythm.launches;
  if (wishes_.steps > 0)
    return window_.steps >= wishes_.steps || launches + loop.rhythm.launches > most_launches;
  if (launches >= enough_launches || window_.steps >= enough_steps) return true;
  // The first is short, so that a short program has steps left to time.
  const std::int64_t enough_ns = loop.windows == 0 ? 50 * millisecond_ns : 2 * second_ns;
  return window_.steps >= 2 &&
         (window_.duration_ns >= enough_ns || cost_ns_ - cost_at_entry_ns_ >= enough_cost_ns);
}

void StepWatch::add_detailed(const Row& step) {
  unwritten_.push_back({static_cast<std::uint32_t>(loop_.value_or(0)),
                        {step.start_ns},
                        static_cast<std::uint64_t>(step.duration_ns),
                        1,
                        true});
  window_.add(step);
  if (!window_is_full()) return;
  close_window();
  enter(WatchStage::timing);
}

/// Also one that other work has cut short.
void StepWatch::close_window() {
  const Row window = std::exchange(window_, {});
  if (window.steps == 0) return;
  Loop& loop = loops_[loop_.value_or(0)];
  ++loop.windows;
  loop.window_step_ns = window.duration_ns / window.steps;
  loop.timed = {};
}

void StepWatch::add_timed(const Row& step) {
  // After a window the host runs ahead of the GPU again, until the driver's queue is full.
  constexpr std::int64_t queue_length = 1024;
  constexpr std::int64_t longest_lead_in_ns = 200 * millisecond_ns;
  constexpr std::int64_t row_ns = 200 * millisecond_ns;
  if ((lead_in_.steps + 1) * loops_[loop_.value_or(0)].rhythm.launches < queue_length &&
      lead_in_.duration_ns < longest_lead_in_ns) {
    lead_in_.add(step);
    unwritten_settling_.add(step);
    return;
  }
  unwritten_timed_.add(step);
  loops_[loop_.value_or(0)].timed.add(step);
  if (unwritten_timed_.duration_ns >= row_ns) write_rows();
  choose_after_timing();
}

void StepWatch::write(Row& row, bool settling) {
  if (row.steps == 0) return;
  unwritten_.push_back({static_cast<std::uint32_t>(loop_.value_or(0)),
                        {row.start_ns},
                        static_cast<std::uint64_t>(row.duration_ns),
                        row.steps,
                        false,
                        settling});
  row = {};
}

void StepWatch::write_rows() {
  write(unwritten_settling_, true);
  write(unwritten_timed_, false);
}

void StepWatch::write_unfinished() {
  if (stage_ != WatchStage::timing || busy_until_ns_ <= step_start_ns_) return;
  unwritten_.push_back({recording::StepsRecord::unfinished,
                        {step_start_ns_},
                        static_cast<std::uint64_t>(busy_until_ns_ - step_start_ns_),
                        1});
}

/// The first steps may still draw on batches that a loader made during the warm-up. So a second
/// window follows, and another whenever the steps have become slower than they were in the last.
void StepWatch::choose_after_timing() {
  constexpr int most_windows = 4;
  constexpr std::uint32_t enough_steps = 30;
  Loop& loop = loops_[loop_.value_or(0)];
  // By then the window's kernels have been written, and the heavy ones are known.
  if (wishes_.counters && loop.timed.duration_ns >= 600 * millisecond_ns && loop.timed.steps >= 2 &&
      !std::exchange(loop.counted, true)) {
    enter(WatchStage::counting);
    return;
  }
  const bool has_enough = loop.timed.steps >= (wishes_.steps > 0 ? 3 : enough_steps) ||
                          (loop.timed.steps >= 3 && loop.timed.duration_ns >= 10 * second_ns);
  if (!has_enough || loop.timed.duration_ns < 1500 * millisecond_ns) return;
  const bool is_slower =
      loop.timed.duration_ns / loop.timed.steps > loop.window_step_ns * 115 / 100;
  loop.timed = {};
  if (wishes_.steps > 0) {
    enter(is_slower && loop.windows < 2 ? WatchStage::window : WatchStage::over);
  } else if (loop.windows < (is_slower ? most_windows : 2) && cost_ns_ < most_cost_ns) {
    enter(WatchStage::window);
  }
}

void StepWatch::search(std::unique_lock<std::mutex>& lock, std::int64_t now_ns) {
  // Longer than an autotuner tries one kernel.
  constexpr std::int64_t steady_ns = 300 * millisecond_ns;
  if (history_.empty() ||
      (!launches_by_time_.empty() && launches_by_time_.back().second == launches_))
    return;
  launches_by_time_.emplace_back(now_ns, launches_);
  while (launches_by_time_.size() > 1 && now_ns - launches_by_time_[1].first >= steady_ns)
    launches_by_time_.pop_front();
  if (now_ns - launches_by_time_.front().first < steady_ns || now_ns < next_search_ns_) return;
  const auto least =
      std::min(static_cast<std::size_t>(launches_ - launches_by_time_.front().second + 1),
               longest_history / 2);
  const std::vector<std::uint32_t> kernels(history_.begin(), history_.end());
  std::vector<std::uint32_t> known;
  known.reserve(loops_.size());
  for (const Loop& loop : loops_) known.push_back(loop.rhythm.anchor);
  lock.unlock();
  const std::optional<Rhythm> rhythm = find_rhythm(kernels, least, known);
  lock.lock();
  // Searching takes about a fiftieth of a core at most. A search that took far longer than its size
  // explains was waiting for one.
  constexpr std::int64_t most_ns_for_launch = 500;
  next_search_ns_ =
      now_ns + (50 * std::min(clock_ns_() - now_ns, most_ns_for_launch * std::ssize(kernels)));
  if (rhythm && stage_ == WatchStage::seeking) follow({*rhythm});
}

void StepWatch::tick(std::int64_t cost_ns) {
  std::unique_lock lock(mutex_);
  cost_ns_ = cost_ns;
  if (std::exchange(launches_at_tick_, launches_) != launches_) busy_until_ns_ = clock_ns_();
  if (stage_ == WatchStage::seeking) search(lock, clock_ns_());
}

std::vector<recording::StepsRecord> StepWatch::take_steps(bool last) {
  const std::scoped_lock lock(mutex_);
  if (last) {
    write_rows();
    write_unfinished();
  }
  return std::exchange(unwritten_, {});
}

}  // namespace tensorpath::record

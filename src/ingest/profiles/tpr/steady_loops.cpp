#include "ingest/profiles/tpr/steady_loops.hpp"

#include <algorithm>

#include "core/base/input_error.hpp"
#include "core/base/limits.hpp"
#include "core/base/numbers.hpp"

namespace tensorpath::recording {
namespace {

std::int64_t step_ns_in(const SteadyLoop::Window& window) {
  return (window.back().end_ns - window.front().start_ns) / std::ssize(window);
}

/// A step can only be slower while it is recorded, so a window of faster ones has missed something.
/// Of the others, the later are the further from the warm-up.
void put_best_first(SteadyLoop& loop) {
  std::ranges::reverse(loop.windows);
  std::ranges::stable_sort(loop.windows, std::greater{}, [&](const SteadyLoop::Window& window) {
    return std::min(step_ns_in(window), loop.usual_step_ns / 10 * 9);
  });
}

}  // namespace

void SteadyLoops::add(const StepsRecord& steps) {
  constexpr std::int64_t row_steps = 32;
  constexpr std::size_t most_windows = 256;
  if (steps.duration_ns > limits::duration_ns || steps.steps == 0 || loops_.size() > most_windows)
    throw InputError("this recording holds steps that are not valid");
  const auto duration_ns = static_cast<std::int64_t>(steps.duration_ns);
  end_ns_ = std::max(end_ns_, steps.start.ns + duration_ns);
  if (steps.loop == StepsRecord::unfinished) return;
  auto& [loop, rows] = loops_[steps.loop];
  start_ns_ = start_ns_.value_or(steps.start.ns);
  loop.start_ns = std::min(loop.start_ns, steps.start.ns);
  add_saturating(loop.total_ns, duration_ns);
  if (steps.settling || (steps.detailed && windows_ > most_windows)) return;
  if (steps.detailed) {
    if (loop.windows.empty() || loop.windows.back().back().end_ns != steps.start.ns) {
      loop.windows.emplace_back();
      ++windows_;
    }
    loop.windows.back().push_back({steps.start.ns, steps.start.ns + duration_ns});
    return;
  }
  add_saturating(loop.timed_ns, duration_ns);
  add_saturating(loop.timed_steps, std::int64_t{steps.steps});
  if (rows.empty() || rows.back().second >= row_steps) rows.emplace_back();
  add_saturating(rows.back().first, duration_ns);
  rows.back().second += steps.steps;
}

std::vector<SteadyLoop> SteadyLoops::by_time() const {
  std::vector<SteadyLoop> loops;
  for (const auto& [number, followed] : loops_) {
    SteadyLoop& loop = loops.emplace_back(followed.loop);
    std::vector<std::int64_t> paces;
    paces.reserve(followed.rows.size());
    for (const auto& [ns, steps] : followed.rows) paces.push_back(ns / steps);
    std::ranges::sort(paces);
    // The median leaves out the pauses for evaluation and saving.
    if (!paces.empty())
      loop.usual_step_ns =
          paces.size() < 3 ? loop.timed_ns / loop.timed_steps : paces[paces.size() / 2];
    put_best_first(loop);
  }
  std::ranges::stable_sort(loops, std::greater{}, &SteadyLoop::total_ns);
  return loops;
}

}  // namespace tensorpath::recording

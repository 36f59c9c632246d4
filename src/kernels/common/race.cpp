#include "kernels/common/race.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <mutex>

#include "core/base/failure.hpp"
#include "core/base/thread_pool.hpp"

namespace tensorpath::conv {
namespace {

void drop(Contestant& entrant, const std::string& reason) {
  entrant.runner = nullptr;
  entrant.verdict.time_us.reset();
  entrant.verdict.reason = reason;
}

void drop(Contestant& entrant, const Failure& failure) {
  drop(entrant, failure.what());
  entrant.unlucky = dynamic_cast<const TransientFailure*>(&failure) != nullptr;
}

/// The first launch also loads the kernel, so it counts only if it is too slow to repeat.
double first_time_us(Track& track, const Runner& runner, double best_us) {
  const double once = track.time_us(runner, 0, 1);
  if (once > 1e6 || (once > 100'000 && once > 2 * best_us)) return once;
  const int repeats =
      static_cast<int>(std::clamp(0.3 * track.sample_us() / std::min(best_us, once), 1.0, 16.0));
  return track.time_us(runner, once > std::min(2000 + (3 * best_us), 20'000.0) ? 0 : 1, repeats);
}

/// In turns, so that all meet the same clock speed.
void time_finalists(std::vector<Contestant>& entrants, Track& track, double best_us) {
  constexpr double contends_within = 1.25;
  constexpr int final_rounds = 3;
  std::vector<std::pair<Contestant*, double>> finalists;
  for (Contestant& entrant : entrants) {
    if (entrant.verdict.time_us && *entrant.verdict.time_us < contends_within * best_us)
      finalists.emplace_back(&entrant, 0);
  }
  if (finalists.size() < 2 || best_us > 100'000) return;
  const int repeats = static_cast<int>(std::clamp(track.sample_us() / best_us, 1.0, 32.0));
  for (int round = 0; round < final_rounds; ++round) {
    for (auto& [entrant, total] : finalists) total += track.time_us(*entrant->runner, 1, repeats);
  }
  for (const auto& [entrant, total] : finalists) entrant->verdict.time_us = total / final_rounds;
}

/// Libraries have faults on unusual layers, and a kernel that skips work is likely to win.
void drop_wrong_winners(std::vector<Contestant>& entrants, Track& track) {
  std::vector<Contestant*> timed;
  for (Contestant& entrant : entrants) {
    if (entrant.verdict.time_us) timed.push_back(&entrant);
  }
  std::ranges::stable_sort(timed, {}, [](const Contestant* each) { return each->verdict.time_us; });
  // Only ours have an estimate.
  const auto ours = std::ranges::find_if(
      timed, [](const Contestant* each) { return each->candidate.cycles > 0; });
  if (ours == timed.end()) return;
  for (Contestant* faster : std::span(timed.begin(), ours)) {
    if (!track.differ(*(*ours)->runner, *faster->runner)) return;
    drop(*faster, fmt::format("its result differs from {}'s", (*ours)->verdict.implementation));
  }
}

}  // namespace

void build_all(std::span<Contestant> entrants, std::size_t workspace_limit) {
  constexpr std::size_t ns_to_compile = 1'000'000'000;
  share_out(entrants.size(), ns_to_compile, 0, [&](std::size_t i) {
    Contestant& entrant = entrants[i];
    if (!entrant.candidate.build) return;
    try {
      entrant.runner = entrant.candidate.build();
      if (const std::size_t bytes = entrant.runner->workspace_bytes(); bytes > workspace_limit)
        drop(entrant, fmt::format("it needs a workspace of {} bytes, over the limit", bytes));
    } catch (const Failure& failure) {
      drop(entrant, failure);
    }
  });
}

bool was_fair(const std::vector<Contestant>& entrants) {
  return std::ranges::none_of(entrants, &Contestant::unlucky);
}

void race(std::vector<Contestant>& entrants,
          const std::function<std::unique_ptr<Track>()>& open_track) {
  constexpr double patience_us = 150'000;
  // Threads that plan at once compile at once, but take turns on the device.
  static std::mutex turn;
  const std::lock_guard held(turn);
  const std::unique_ptr<Track> opened = open_track();
  Track& track = *opened;
  double best_us = std::numeric_limits<double>::infinity();
  std::map<std::string, double> wasted_us;  // by each implementation

  for (Contestant& entrant : entrants) {
    if (!entrant.runner) continue;
    double& wasted = wasted_us[entrant.verdict.implementation];
    if (wasted > patience_us) {
      drop(entrant, "not timed, as likelier candidates were far too slow");
      continue;
    }
    try {
      const double us = first_time_us(track, *entrant.runner, best_us);
      entrant.verdict.time_us = us;
      best_us = std::min(best_us, us);
      if (us > 10 * best_us) wasted += us;
    } catch (const Failure& failure) {
      drop(entrant, failure);
    }
  }

  time_finalists(entrants, track, best_us);
  drop_wrong_winners(entrants, track);
}

}  // namespace tensorpath::conv

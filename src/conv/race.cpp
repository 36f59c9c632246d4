#include "conv/race.hpp"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <limits>
#include <map>
#include <mutex>
#include <random>

#include "cuda/error.hpp"
#include "cuda/timer.hpp"

namespace tensorpath::conv {
namespace {

std::size_t usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

/// Values between 1/4 and 1 of either sign. Zeros would draw less power, and run faster.
cuda::Buffer random_tensor(Index elements, const Task& task) {
  std::minstd_rand random(1);
  std::vector<std::uint16_t> pattern(1 << 16);
  for (std::uint16_t& bits : pattern) {
    bits = task.type == Type::fp16 ? 0x3400 + (random() & 0x7ff) : 0x3e80 + (random() & 0xff);
    bits |= random() & 0x8000;
  }
  cuda::Buffer buffer(elements * task.element_bytes());
  buffer.fill_with(std::as_bytes(std::span(pattern)));
  return buffer;
}

class Track {
 public:
  explicit Track(const Task& task)
      : reduces_(task.pass == Pass::weight_gradient),
        first_(random_tensor(task.first_elements(), task)),
        second_(random_tensor(reduces_ ? task.layer.out_elements() : task.layer.weight_elements(),
                              task)),
        result_(random_tensor(task.result_elements(), task)) {}

  double time_us(const Runner& runner, int warm_ups, int repeats) {
    grow(packed_, runner.packed_bytes());
    grow(workspace_, runner.workspace_bytes());
    runner.pack(second_.data(), second_.data(), packed_.data(), stream_.get());
    return cuda::time_us(stream_.get(), warm_ups, repeats, [&] {
      runner.run(first_.data(), reduces_ ? second_.data() : packed_.data(), result_.data(),
                 workspace_.data(), stream_.get());
    });
  }

 private:
  static void grow(cuda::Buffer& buffer, std::size_t bytes) {
    if (buffer.size() >= bytes) return;
    buffer = cuda::Buffer(0);
    buffer = cuda::Buffer(bytes);
  }

  bool reduces_;
  cuda::Buffer first_;
  cuda::Buffer second_;
  cuda::Buffer result_;
  cuda::Buffer packed_{0};
  cuda::Buffer workspace_{0};
  std::shared_ptr<void> stream_ = cuda::make_stream();
};

void drop(Entrant& entrant, const std::string& reason) {
  entrant.runner = nullptr;
  entrant.verdict.time_us.reset();
  entrant.verdict.reason = reason;
}

void drop(Entrant& entrant, const cuda::Failure& failure) {
  drop(entrant, failure.what());
  entrant.unlucky = dynamic_cast<const cuda::Setback*>(&failure) != nullptr;
}

/// The first launch also loads the kernel, so it counts only if it is too slow to repeat.
double first_time_us(Track& track, const Runner& runner, double best_us) {
  const double once = track.time_us(runner, 0, 1);
  if (once > 3e6) return once;
  const int repeats = static_cast<int>(std::clamp(300 / best_us, 1.0, 16.0));
  return track.time_us(runner, once > 2000 + (3 * best_us) ? 0 : 1, repeats);
}

}  // namespace

void build_all(std::span<Entrant> entrants, std::size_t workspace_limit) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < entrants.size(); i = next++) {
      Entrant& entrant = entrants[i];
      if (!entrant.candidate.build) continue;
      try {
        entrant.runner = entrant.candidate.build();
        if (const std::size_t bytes = entrant.runner->workspace_bytes(); bytes > workspace_limit)
          drop(entrant, fmt::format("it needs a workspace of {} bytes, over the limit", bytes));
      } catch (const cuda::Failure& failure) {
        drop(entrant, failure);
      }
    }
  };
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < std::min(usable_cores(), entrants.size()); ++i)
    helpers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

bool was_fair(const std::vector<Entrant>& entrants) {
  return std::ranges::none_of(entrants, &Entrant::unlucky);
}

void race(std::vector<Entrant>& entrants, const Task& task) {
  constexpr double contends_within = 1.25;
  constexpr int final_rounds = 3;
  constexpr double patience_us = 150'000;
  // Threads that plan at once compile at once, but take turns on the GPU.
  static std::mutex turn;
  const std::lock_guard held(turn);
  Track track(task);
  double best_us = std::numeric_limits<double>::infinity();
  std::map<std::string, double> wasted_us;  // by each implementation

  for (Entrant& entrant : entrants) {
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
    } catch (const cuda::Failure& failure) {
      drop(entrant, failure);
    }
  }

  // In turns, so that all meet the same clock speed.
  std::vector<std::pair<Entrant*, double>> finalists;
  for (Entrant& entrant : entrants) {
    if (entrant.verdict.time_us && *entrant.verdict.time_us < contends_within * best_us)
      finalists.emplace_back(&entrant, 0);
  }
  if (finalists.size() < 2 || best_us > 100'000) return;
  const int repeats = static_cast<int>(std::clamp(1000 / best_us, 1.0, 32.0));
  for (int round = 0; round < final_rounds; ++round) {
    for (auto& [entrant, total] : finalists) total += track.time_us(*entrant->runner, 1, repeats);
  }
  for (const auto& [entrant, total] : finalists) entrant->verdict.time_us = total / final_rounds;
}

}  // namespace tensorpath::conv

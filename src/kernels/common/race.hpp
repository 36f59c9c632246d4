#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kernels/common/runner.hpp"

namespace tensorpath::conv {

/// A candidate on its way to a verdict. One that is out of the race has no runner.
struct Contestant {
  Verdict verdict;
  Candidate candidate;
  std::shared_ptr<Runner> runner;
  bool unlucky = false;  ///< It is out for a cause that may pass, such as a full GPU.
};

/// Scratch tensors for one task, and a stopwatch.
class Track {
 public:
  Track() = default;
  Track(const Track&) = delete;
  Track& operator=(const Track&) = delete;
  virtual ~Track() = default;

  virtual double time_us(const Runner& runner, int warm_ups, int repeats) = 0;
  /// How long to keep repeating, for a time that can be trusted.
  [[nodiscard]] virtual double sample_us() const = 0;
  /// Whether two runners' results differ by more than rounding explains. False if it cannot tell.
  virtual bool differ(const Runner& /*one*/, const Runner& /*other*/) { return false; }
};

/// Builds the entrants' runners, on all cores.
void build_all(std::span<Contestant> entrants, std::size_t workspace_limit);

/// Whether the outcome would be the same another day, and so is worth remembering.
bool was_fair(const std::vector<Contestant>& entrants);

/// Times the runners on scratch tensors. A library's does not win if its result differs from ours.
/// Throws OutOfMemory if those do not fit.
void race(std::vector<Contestant>& entrants,
          const std::function<std::unique_ptr<Track>()>& open_track);

}  // namespace tensorpath::conv

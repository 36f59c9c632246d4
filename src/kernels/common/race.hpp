#pragma once

#include <algorithm>
#include <cmath>
#include <memory>
#include <ranges>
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
  virtual bool differ(const Runner& one, const Runner& other) = 0;
};

/// A result's bytes before a run. As numbers they are finite, since a NaN would be mended, but far
/// from any result, so that one that is left out shows.
inline constexpr std::uint8_t unwritten_byte = 0x7b;

/// The test of Track::differ(), for two functions that give `count` results each.
template <typename Wanted, typename Found>
bool results_differ(Index count, Wanted wanted, Found found) {
  double squares = 0;
  for (Index i = 0; i < count; ++i) squares += std::pow(wanted(i), 2);
  const double typical = std::sqrt(squares / static_cast<double>(count));
  // Eight times the rounding of bf16, as a block rounds after each of its passes.
  constexpr double tolerance = 1.0 / 32;
  return std::isfinite(typical) &&
         !std::ranges::all_of(std::views::iota(Index{0}, count), [&](Index i) {
           return std::abs(found(i) - wanted(i)) <= tolerance * (std::abs(wanted(i)) + typical);
         });
}

/// Builds the entrants' runners, on all cores.
void build_all(std::span<Contestant> entrants, std::size_t workspace_limit);

/// Whether the outcome would be the same another day, and so is worth remembering.
bool was_fair(const std::vector<Contestant>& entrants);

/// Times the runners on scratch tensors. A library's does not win if its result differs from ours.
/// Throws OutOfMemory if those do not fit.
void race(std::vector<Contestant>& entrants,
          const std::function<std::unique_ptr<Track>()>& open_track);

}  // namespace tensorpath::conv

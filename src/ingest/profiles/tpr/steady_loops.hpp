#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "capture/format/records.hpp"
#include "ingest/profiles/trace_json/marked_steps.hpp"

namespace tensorpath::recording {

/// Steps of one kind, as the recorder followed them.
struct SteadyLoop {
  using Window = std::vector<MarkedSteps::Span>;

  std::vector<Window> windows;  ///< The one that stands best for all comes first.
  std::int64_t start_ns = INT64_MAX;
  std::int64_t total_ns = 0;
  std::int64_t timed_steps = 0;
  std::int64_t timed_ns = 0;
  std::int64_t usual_step_ns = 0;  ///< Of those that were timed.
};

class SteadyLoops {
 public:
  /// Throws InputError if it is not valid.
  void add(const StepsRecord& steps);

  /// When the first steady step began.
  [[nodiscard]] std::optional<std::int64_t> start_ns() const { return start_ns_; }
  /// When the last step ended, or what the program did after it unrecorded.
  [[nodiscard]] std::int64_t end_ns() const { return end_ns_; }
  /// The longest first.
  [[nodiscard]] std::vector<SteadyLoop> by_time() const;

 private:
  struct Followed {
    SteadyLoop loop;
    /// Rows of timed steps, each long enough to hold a loader's bursts: their time and number.
    std::vector<std::pair<std::int64_t, std::int64_t>> rows;
  };

  std::map<std::uint32_t, Followed> loops_;
  std::optional<std::int64_t> start_ns_;
  std::int64_t end_ns_ = 0;
  std::size_t windows_ = 0;
};

}  // namespace tensorpath::recording

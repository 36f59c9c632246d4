#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "capture/format/encoder.hpp"

namespace tensorpath::record {

/// The detail of what the program's threads do: their calls, ops and stacks.
class HostLog {
 public:
  [[nodiscard]] bool is_on() const { return on_; }
  void turn(bool on);

  void add(const recording::Record& record);
  /// Each returns its number.
  std::uint32_t define(recording::FrameRecord frame);
  std::uint32_t define(recording::OpRecord op);
  void add_call(const recording::DriverCallRecord& call);
  /// The recorder has worked on this thread from then until now.
  void add_cost(std::int64_t start_ns);

  /// Whether the call of this id may be in the log.
  [[nodiscard]] bool covers(std::uint32_t call) const;
  [[nodiscard]] std::int64_t events() const { return events_; }
  /// What it has cost the program so far, with an estimate for what is too short to time.
  [[nodiscard]] std::int64_t cost_ns() const;

  std::string take();

 private:
  std::atomic<bool> on_ = false;
  std::atomic<std::int64_t> events_ = 0;
  std::atomic<std::int64_t> timed_cost_ns_ = 0;
  mutable std::mutex mutex_;
  recording::Encoder encoder_{false};
  std::uint32_t frames_ = 0;
  std::uint32_t ops_ = 0;
  /// The least and the greatest id in each stretch for which the log was on.
  std::vector<std::pair<std::uint32_t, std::uint32_t>> call_ids_;
};

/// Of the calling thread.
recording::ThreadSpan own_span(std::int64_t start_ns, std::int64_t end_ns);

}  // namespace tensorpath::record

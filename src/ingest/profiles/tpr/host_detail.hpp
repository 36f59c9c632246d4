#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "capture/format/records.hpp"
#include "ingest/profiles/pytorch/trace.hpp"
#include "ingest/profiles/tpr/python_places.hpp"

namespace tensorpath::recording {

/// The host's side of a recording, which it has for a few stretches. A record that is not valid
/// throws InputError.
class HostDetail {
 public:
  void add(const FrameRecord& frame) { places_.add(frame); }
  void add(const OpRecord& op) { ops_.push_back(op); }
  void add(const OpRun& run);
  void add(const StackRecord& stack) { keep(stacks_, stack); }
  void add(const CostRecord& cost) { keep(costs_, cost); }
  void add(const DriverCallRecord& call);

  [[nodiscard]] bool has_calls() const { return !calls_.empty(); }
  [[nodiscard]] std::int64_t last_call_ns() const { return last_call_ns_; }

  /// Adds what the host did in this time to a trace, as PyTorch's profiler would have it.
  void fill(pytorch::Trace& trace, pytorch::Interval time) const;

 private:
  template <typename Kept>
  void keep(std::deque<Kept>& list, const Kept& record) {
    check(record.span);
    list.push_back(record);
  }
  void check(const ThreadSpan& span);
  void fill_ops(pytorch::Trace& trace, pytorch::Interval time) const;
  void fill_stacks(pytorch::Trace& trace, pytorch::Interval time) const;

  PythonPlaces places_;
  std::vector<OpRecord> ops_;
  std::deque<OpRun> runs_;
  std::deque<StackRecord> stacks_;
  std::deque<CostRecord> costs_;
  std::deque<DriverCallRecord> calls_;
  std::size_t events_ = 0;
  std::int64_t last_call_ns_ = 0;
};

}  // namespace tensorpath::recording

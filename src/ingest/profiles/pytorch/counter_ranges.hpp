#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "core/model/events.hpp"
#include "ingest/profiles/trace_json/raw_event.hpp"

namespace tensorpath::pytorch {

/// With profiler_metrics, Kineto lists each kernel with its counters in place of its launch. The
/// times on those events are made up: they share out the whole trace evenly.
class CounterRanges {
 public:
  /// Returns whether the event is one.
  bool add(const RawEvent& event);
  [[nodiscard]] bool found() const { return !kernels_.empty(); }
  void emit(const Device& gpu, EventSink& sink) const;

  std::int64_t damaged = 0;

 private:
  /// By name and by the counters of the tensor pipe: the launches, and the time where it was
  /// counted.
  std::map<std::pair<std::string, std::map<std::string, double>>,
           std::pair<std::int64_t, std::int64_t>>
      kernels_;
  bool is_timed_ = true;
};

}  // namespace tensorpath::pytorch

#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/interner.hpp"
#include "core/model/events.hpp"
#include "ingest/profiles/trace_json/marked_steps.hpp"
#include "ingest/profiles/trace_json/raw_event.hpp"
#include "ingest/profiles/xla/fusions.hpp"
#include "ingest/profiles/xla/host_side.hpp"

namespace tensorpath::xla {

/// By the name of a process, or of a plane in an xplane.pb.
bool is_tpu(std::string_view process);

/// The trace.json of TensorFlow's and JAX's profiler. It repeats each kernel on the host's threads
/// and on derived lanes, so only a GPU's streams count, or a TPU's ops.
class StreamTrace {
 public:
  void add(const RawEvent& event);
  [[nodiscard]] bool found() const { return found_; }
  /// Returns how many events were damaged.
  std::int64_t emit(EventSink& sink);

  // Only an xplane.pb has these.
  std::map<std::string, Device> devices;  ///< By pid.
  Fusions fusions;

 private:
  struct Event {
    std::int64_t start_ns = 0;
    std::int64_t duration_ns = -1;  ///< Stays so if it is damaged.
    std::uint32_t lane = 0;
    std::uint32_t name = 0;
    std::uint32_t op = 0;
    std::uint32_t module = 0;
    std::uint32_t details = 0;
    std::int64_t correlation = -1;
  };
  struct LaunchCall {
    std::int64_t start_ns = 0;
    std::uint32_t lane = 0;
  };
  struct Stream {
    int device = 0;
    int stream = 0;
    bool nests = false;  ///< A loop or a call has an event around those of its ops.
  };
  using LaneKey = std::pair<std::string, std::string>;  // pid and tid

  [[nodiscard]] std::optional<Stream> stream_of(const LaneKey& lane) const;
  /// The events must be in order.
  void drop_loops_and_calls(const std::vector<std::optional<Stream>>& streams);
  void emit_devices(EventSink& sink) const;
  std::uint32_t lane_of(const RawEvent& event);
  void add_host_event(const RawEvent& event);
  /// The step that launched each event; empty if the host marks none.
  [[nodiscard]] std::vector<int> launching_steps(const MarkedSteps& marks) const;

  std::map<std::string, std::string, std::less<>> process_names_;
  std::map<LaneKey, std::string> thread_names_;
  std::map<LaneKey, std::uint32_t> lanes_;
  std::deque<Event> events_;
  Interner texts_;
  std::set<std::string> steps_;
  std::vector<MarkedSteps::Span> marks_;
  std::set<std::uint32_t> marked_lanes_;
  std::map<std::int64_t, LaunchCall> calls_;  // by correlation
  HostRecorder host_;
  std::int64_t seen_ = 0;
  bool found_ = false;
  bool from_tensorflow_ = false;
  bool from_jax_ = false;
};

}  // namespace tensorpath::xla

#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/interner.hpp"
#include "core/model/events.hpp"
#include "ingest/profiles/trace_json/marked_steps.hpp"
#include "ingest/profiles/trace_json/raw_event.hpp"

namespace tensorpath::pytorch {

inline constexpr std::uint32_t no_index = std::numeric_limits<std::uint32_t>::max();

/// What a span on the CPU means for the kernels and the gaps inside it.
enum class SpanRole : std::uint8_t { op, annotation, source_line, library_line, module };

/// What the spans of one name and one set of inputs share.
struct Signature {
  std::string name;
  SpanRole role = SpanRole::op;
  std::optional<WaitCause> wait_cause;  ///< If the GPU waits during such a span, this is why.
  std::string source;
  bool is_recorded_as_op = false;  ///< And not as a Python frame.
  std::uint32_t tensors = 0;       ///< Whose shapes it has.
};

/// An op, annotation or Python frame. A trace lists these by the million before its first kernel.
struct Span {
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
  std::uint32_t signature = 0;
  std::uint32_t thread = 0;
  std::uint32_t external_id = 0;
  std::uint32_t parent = no_index;
  /// The same in a forward op and in its gradient's; 0 if it has none.
  std::uint32_t sequence = 0;
  bool is_gradient = false;
};

/// A call to CUDA that put work on a GPU, or could wait for it.
struct LaunchCall {
  std::int64_t start_ns = 0;
  std::int64_t duration_ns = 0;
  std::uint32_t correlation = 0;
  std::uint32_t thread = 0;
  CallKind kind = CallKind::launch;
  bool launches_kernel = false;
};

/// A kernel, copy or memset.
struct Activity {
  std::int64_t start_ns = 0;
  std::int64_t duration_ns = 0;
  std::uint32_t variant = no_index;  ///< Into Trace::variants; none for a copy or memset.
  std::uint32_t correlation = 0;
  std::uint32_t external_id = 0;
  std::int32_t device = 0;
  std::int32_t stream = 0;
  std::uint32_t copy_name = 0;  ///< Into Trace::copy_names, if it has no variant.
};

/// A kernel with one launch configuration.
struct KernelVariant {
  std::uint32_t name = 0;  ///< Into Trace::kernel_names.
  std::array<std::int64_t, 3> grid{};
  std::optional<std::int64_t> shared_bytes;
};

struct Interval {
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
};

/// What one process did. The long lists are deques, which grow without holding two copies.
struct ProcessEvents {
  std::deque<Span> spans;
  std::deque<LaunchCall> calls;  ///< Those that put work on a GPU.
  std::deque<LaunchCall> other_calls;
  /// The starts of what matters only for the profiler's cost.
  std::deque<std::int64_t> minor_calls;
  std::deque<std::int64_t> frames;
  std::deque<Activity> activities;
  std::vector<MarkedSteps::Span> steps;
  /// When the host was held up, for each cause up to WaitCause::synchronization.
  std::array<std::deque<Interval>, index_of(WaitCause::synchronization) + 1> stalls;
  std::int64_t host_events = 0;
  std::optional<int> rank;  ///< Only in a file that holds several.

  /// Each also notes whether the host was held up meanwhile.
  void keep(const LaunchCall& call);
  void keep(const Span& span, const Signature& signature);
};

/// A file's events, before it is known whose the GPUs' are.
struct FileEvents {
  std::deque<ProcessEvents> hosts;  ///< By their process id, in the order that they first come.
  std::deque<Activity> activities;
  /// From each of these places in `activities` on, the host that the file listed last.
  std::map<std::size_t, std::uint32_t> preceding_hosts;
};

/// A trace boiled down to what joining kernels to ops needs, whatever the order of its events. Its
/// tables serve the whole file, and its own events are those of the process that is being emitted.
class Trace : public ProcessEvents {
 public:
  void add(const RawEvent& event);
  void add_metadata(const RawEvent& event);
  /// After the last event.
  FileEvents take_events();

  /// Of an event's name and inputs. Its times are not looked at.
  std::uint32_t signature_of(const RawEvent& event, SpanRole role);
  /// The JSON text of a signature's inputs, as the fields of an event.
  [[nodiscard]] RawEvent inputs_of(std::uint32_t signature) const;

  std::vector<Signature> signatures;
  std::vector<KernelVariant> variants;
  std::vector<std::string> kernel_names;
  std::vector<std::string> copy_names;
  std::string other_accelerator;  ///< Such as MTIA, if its runtime is in the trace.
  bool calls_hip = false;
  std::int64_t readable_events = 0;
  std::int64_t damaged_events = 0;
  bool from_pytorch = false;

 private:
  void add_activity(const RawEvent& event, Interval time, bool is_kernel);
  void add_call(const RawEvent& event, Interval time);
  void add_span(const RawEvent& event, Interval time, SpanRole role);
  void add_python_frame(const RawEvent& event, Interval time);
  std::uint32_t variant_of(const RawEvent& event);
  std::uint32_t copy_name_of(const RawEvent& event);
  std::uint32_t thread_of(const RawEvent& event);
  ProcessEvents& host_of(const RawEvent& event);

  FileEvents file_;
  std::map<std::string, int, std::less<>> ranks_by_pid_;
  Interner signature_keys_;
  Interner variant_keys_;
  Interner kernel_keys_;
  Interner copy_keys_;
  Interner threads_;
  Interner pids_;
  std::string key_;  // reused, to spare an allocation per event
  std::string last_tid_;
  std::uint32_t last_thread_ = no_index;
  std::uint32_t last_host_ = no_index;
};

}  // namespace tensorpath::pytorch

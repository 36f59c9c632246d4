#include "ingest/profiles/pytorch/waits.hpp"

#include <algorithm>
#include <map>

namespace tensorpath::pytorch {
namespace {

// A shorter gap is the ordinary cost of getting from one op to the next.
constexpr std::int64_t long_gap_ns = 500'000;

void merge_overlaps(std::deque<Interval>& intervals) {
  std::ranges::sort(intervals, {}, &Interval::start_ns);
  std::size_t kept = 0;
  for (const Interval& next : intervals) {
    if (kept > 0 && next.start_ns <= intervals[kept - 1].end_ns) {
      intervals[kept - 1].end_ns = std::max(intervals[kept - 1].end_ns, next.end_ns);
    } else {
      intervals[kept++] = next;
    }
  }
  intervals.resize(kept);
}

class WaitEmitter {
 public:
  WaitEmitter(const Trace& trace, const HostIndex& host, EventSink& sink)
      : trace_(trace), host_(host), sink_(sink) {}

  /// `next` is the activity that ended the gap.
  void emit(int device, Interval gap, const Activity& next) {
    if (gap.end_ns <= gap.start_ns) return;
    const LaunchCall* call = host_.call_of(next);
    if (const std::int64_t queued_ns = queued_from_ns(gap, call); queued_ns < gap.end_ns) {
      sink_.wait({device, gap.end_ns - queued_ns, WaitCause::queued});
      gap.end_ns = queued_ns;
    }
    std::int64_t rest = gap.end_ns - gap.start_ns;
    for (std::size_t cause = 0; cause < index_of(WaitCause::synchronization); ++cause) {
      const std::int64_t explained = std::min(rest, overlap_ns(trace_.stalls[cause], gap));
      if (explained > 0) sink_.wait({device, explained, static_cast<WaitCause>(cause)});
      rest -= explained;
    }
    if (rest > 0) sink_.wait(blame({device, rest}, gap, call));
  }

 private:
  static constexpr std::int64_t launch_latency_ns = 20'000;

  /// From when on the host had done its part. The two clocks differ a little, so a launch within
  /// the gap counts only if a long wait follows it.
  static std::int64_t queued_from_ns(Interval gap, const LaunchCall* call) {
    if (call == nullptr) return gap.end_ns;
    if (call->start_ns + launch_latency_ns < gap.start_ns) return gap.start_ns;
    const std::int64_t launched_ns = call->start_ns + call->duration_ns;
    return gap.end_ns - launched_ns > long_gap_ns ? std::max(launched_ns, gap.start_ns)
                                                  : gap.end_ns;
  }

  [[nodiscard]] Wait blame(Wait wait, Interval gap, const LaunchCall* call) const {
    if (trace_.calls.empty()) return wait;
    if (wait.duration_ns < long_gap_ns) {
      const auto& syncs = trace_.stalls[index_of(WaitCause::synchronization)];
      wait.cause = overlap_ns(syncs, gap) > 0 ? WaitCause::synchronization : WaitCause::launching;
      return wait;
    }
    wait.cause = trace_.spans.empty() ? WaitCause::unrecorded : WaitCause::host_code;
    if (call == nullptr) return wait;
    const std::int64_t middle = gap.start_ns + ((gap.end_ns - gap.start_ns) / 2);
    for (auto i = host_.span_at(call->thread, middle); i != no_index; i = trace_.spans[i].parent) {
      const Span& span = trace_.spans[i];
      if (span.end_ns - span.start_ns >= wait.duration_ns / 2) {
        wait.cause = WaitCause::host_op;
        wait.op = trace_.signatures[span.signature].name;
        break;
      }
    }
    return wait;
  }

  const Trace& trace_;
  const HostIndex& host_;
  EventSink& sink_;
};

/// Waiting counts from the first step or batch. Without those it counts from the first activity,
/// because the profiler's own start comes before.
std::int64_t first_wait_ns(const Trace& trace, std::int64_t first_activity_ns) {
  const auto& loads = trace.stalls[index_of(WaitCause::data_loader)];
  return std::min({first_activity_ns,
                   trace.steps.empty() ? first_activity_ns : trace.steps.front().start_ns,
                   loads.empty() ? first_activity_ns : loads.front().start_ns});
}

}  // namespace

std::int64_t overlap_ns(const std::deque<Interval>& intervals, Interval gap) {
  std::int64_t total = 0;
  for (auto it = std::ranges::lower_bound(intervals, gap.start_ns, {}, &Interval::end_ns);
       it != intervals.end() && it->start_ns < gap.end_ns; ++it) {
    total += std::min(it->end_ns, gap.end_ns) - std::max(it->start_ns, gap.start_ns);
  }
  return total;
}

void merge_stalls(Trace& trace) { std::ranges::for_each(trace.stalls, merge_overlaps); }

void emit_waits(const Trace& trace, const HostIndex& host, const LaunchSteps& steps,
                EventSink& sink) {
  WaitEmitter emitter(trace, host, sink);
  std::map<int, std::int64_t> idle_since;
  auto step = steps.by_activity.begin();
  for (const Activity& activity : trace.activities) {
    sink.outside_steps(steps.marks.is_outside(*step++));
    const auto [entry, is_first] = idle_since.try_emplace(activity.device);
    std::int64_t& since = entry->second;
    if (is_first) since = first_wait_ns(trace, activity.start_ns);
    emitter.emit(activity.device, {since, activity.start_ns}, activity);
    const std::int64_t end = activity.start_ns + activity.duration_ns;
    if (end > since) sink.busy(activity.device, end - std::max(since, activity.start_ns));
    since = std::max(since, end);
  }
}

}  // namespace tensorpath::pytorch

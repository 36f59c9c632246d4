#include "ingest/profiles/pytorch/host_side.hpp"

#include <algorithm>
#include <set>

#include "ingest/profiles/host_calls.hpp"
#include "ingest/profiles/pytorch/host_scopes.hpp"
#include "ingest/profiles/pytorch/waits.hpp"

namespace tensorpath::pytorch {
namespace {

class HostSideBuilder {
 public:
  HostSideBuilder(const Trace& trace, const HostIndex& index)
      : trace_(trace), index_(index), scopes_(trace) {}

  HostSide build(const std::vector<std::int64_t>& step_bounds) {
    host_.calls.reserve(trace_.calls.size() + trace_.other_calls.size() + step_bounds.size());
    for (const auto* list : {&trace_.calls, &trace_.other_calls}) {
      for (const LaunchCall& call : *list) add_call(call);
    }
    add_missing_calls();
    add_span_boundaries();
    order_calls(host_, step_bounds);
    name_long_stretches();
    count_recorded_events();
    scopes_.finish(host_);
    return std::move(host_);
  }

 private:
  void add_call(const LaunchCall& call) {
    host_.calls.push_back({.kind = call.kind,
                           .thread = call.thread,
                           .scope = scopes_.of(index_.span_at(call.thread, call.start_ns)),
                           .start_ns = call.start_ns,
                           .duration_ns = call.duration_ns,
                           .id = call.correlation});
    if (call.launches_kernel) launching_threads_.insert(call.thread);
  }

  /// Some versions miss the calls of Triton and NCCL, but have their ops.
  void add_missing_calls() {
    for (const Activity& activity : trace_.activities) {
      if (activity.correlation == 0 || index_.call_of(activity) != nullptr) continue;
      const std::uint32_t op = index_.span_of(activity, nullptr);
      if (op == no_index) continue;
      const Span& span = trace_.spans[op];
      host_.calls.push_back({.kind = CallKind::launch,
                             .thread = span.thread,
                             .scope = scopes_.of(op),
                             .start_ns = std::min(span.end_ns, activity.start_ns),
                             .id = activity.correlation});
    }
  }

  void add_boundary(std::uint32_t thread, std::int64_t time_ns, std::uint32_t span) {
    host_.calls.push_back({.thread = thread, .scope = scopes_.of(span), .start_ns = time_ns});
  }

  void add_span_boundaries() {
    std::vector<bool> covered(trace_.spans.size());
    const Span* first = nullptr;
    for (std::uint32_t i = 0; i < trace_.spans.size(); ++i) {
      const Span& span = trace_.spans[i];
      const Signature& signature = trace_.signatures[span.signature];
      // Gloo has threads of its own, but a loader on another thread holds nothing up.
      const bool holds_up = launching_threads_.contains(span.thread) ||
                            signature.wait_cause == WaitCause::host_collective;
      const bool inside = span.parent != no_index && covered[span.parent];
      covered[i] = inside || scopes_.stands_apart(span);
      if (!holds_up) continue;
      if (signature.role == SpanRole::op && (first == nullptr || span.start_ns < first->start_ns))
        first = &span;
      if (inside || !covered[i]) continue;
      add_boundary(span.thread, span.start_ns, span.parent);
      add_boundary(span.thread, span.end_ns, i);
    }
    // Without marks, the step starts here: what comes before is the profiler's own start.
    if (first != nullptr) add_boundary(first->thread, first->start_ns, no_index);
  }

  /// A long stretch belongs to what fills it, and not to the op that happens to launch next.
  void name_long_stretches() {
    constexpr std::int64_t long_ns = 500'000;
    const std::size_t size = host_.calls.size();
    std::int64_t since_ns = size > 0 ? host_.calls.front().end_ns() : 0;
    for (std::size_t i = 1; i < size; ++i) {
      const HostCall call = host_.calls[i];
      const std::int64_t length_ns = call.start_ns - since_ns;
      if (length_ns > long_ns && (call.kind != CallKind::boundary || call.scope == 0)) {
        // A step's bound has no thread of its own.
        const std::uint32_t thread =
            call.kind == CallKind::boundary ? host_.calls[i - 1].thread : call.thread;
        std::uint32_t span = index_.span_at(thread, since_ns + (length_ns / 2));
        while (span != no_index &&
               trace_.spans[span].end_ns - trace_.spans[span].start_ns < length_ns / 2)
          span = trace_.spans[span].parent;
        add_boundary(thread, call.start_ns - 1, span);
      }
      since_ns = std::max(since_ns, call.end_ns());
    }
    const auto added = host_.calls.begin() + static_cast<std::ptrdiff_t>(size);
    std::ranges::inplace_merge(host_.calls, added, {}, &HostCall::start_ns);
  }

  /// Of the call that follows this moment. `hint` spares the search where moments come in order.
  RecordedEvents* recorded_at(std::int64_t time_ns, std::size_t& hint) {
    std::vector<HostCall>& calls = host_.calls;
    const auto follows = [&](std::size_t i) {
      return i < calls.size() && calls[i].start_ns >= time_ns &&
             (i == 0 || calls[i - 1].start_ns < time_ns);
    };
    if (!follows(hint)) ++hint;
    if (!follows(hint))
      hint = std::ranges::lower_bound(calls, time_ns, {}, &HostCall::start_ns) - calls.begin();
    return hint < calls.size() ? &calls[hint].recorded : nullptr;
  }

  void count_recorded_events() {
    std::size_t hint = 0;
    for (const Span& span : trace_.spans) {
      const Signature& signature = trace_.signatures[span.signature];
      if (!signature.is_recorded_as_op) continue;
      if (RecordedEvents* events = recorded_at(span.start_ns, hint)) {
        ++events->ops;
        events->tensors += signature.tensors;
      }
    }
    for (const std::int64_t start_ns : trace_.frames) {
      if (RecordedEvents* events = recorded_at(start_ns, hint)) ++events->frames;
    }
    for (const std::int64_t start_ns : trace_.minor_calls) {
      if (RecordedEvents* events = recorded_at(start_ns, hint)) ++events->calls;
    }
    const auto& stalls = trace_.stalls[index_of(WaitCause::profiler)];
    std::int64_t since_ns = host_.calls.empty() ? 0 : host_.calls.front().start_ns;
    for (HostCall& call : host_.calls) {
      if (call.end_ns() <= since_ns) continue;
      call.stalled_ns = overlap_ns(stalls, {since_ns, call.end_ns()});
      since_ns = call.end_ns();
    }
  }

  const Trace& trace_;
  const HostIndex& index_;
  HostScopes scopes_;
  HostSide host_{.recorded = true, .may_hold_start_up = false};
  std::set<std::uint32_t> launching_threads_;
};

}  // namespace

HostSide host_side_of(const Trace& trace, const HostIndex& index,
                      const std::vector<std::int64_t>& step_bounds) {
  return HostSideBuilder(trace, index).build(step_bounds);
}

}  // namespace tensorpath::pytorch

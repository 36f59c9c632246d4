#include "ingest/profiles/tpr/joined_stretch.hpp"

#include <algorithm>

#include "core/base/limits.hpp"
#include "core/base/numbers.hpp"
#include "ingest/profiles/pytorch/host_side.hpp"
#include "ingest/profiles/pytorch/interludes.hpp"
#include "ingest/profiles/pytorch/launches.hpp"
#include "ingest/profiles/pytorch/op_finder.hpp"
#include "ingest/profiles/pytorch/waits.hpp"

namespace tensorpath::recording {

JoinedStretch::JoinedStretch(const HostDetail& host, const std::deque<PendingActivity>& activities,
                             std::vector<MarkedSteps::Span> steps, Definitions& definitions,
                             EventSink& sink)
    : definitions_(definitions), sink_(sink) {
  host.fill(trace_, steps.empty() ? pytorch::Interval{0, INT64_MAX}
                                  : pytorch::Interval{steps.front().start_ns, steps.back().end_ns});
  trace_.steps = std::move(steps);
  // The launches have their names and sizes already.
  trace_.kernel_names.emplace_back();
  trace_.variants.emplace_back();
  std::ranges::sort(trace_.calls, {}, &pytorch::LaunchCall::correlation);
  for (const PendingActivity& activity : activities) {
    const auto call = std::ranges::lower_bound(trace_.calls, activity.call, {},
                                               &pytorch::LaunchCall::correlation);
    const bool has_call = call != trace_.calls.end() && call->correlation == activity.call;
    if (has_call || trace_.steps.empty()) add_activity(activity, has_call ? &*call : nullptr);
  }
  if (!trace_.steps.empty() && !activities.empty())
    mark_lost_launches(std::ranges::max(activities, {}, &PendingActivity::call).call);
  index_ = std::make_unique<pytorch::HostIndex>(trace_);
  steps_ = std::make_unique<pytorch::LaunchSteps>(pytorch::find_launch_steps(trace_, *index_));
  pytorch::merge_stalls(trace_);
  weigh_kernels();
}

void JoinedStretch::add_activity(const PendingActivity& activity, pytorch::LaunchCall* call) {
  const bool is_kernel = activity.kernel != 0;
  auto copy_name = std::ranges::find(trace_.copy_names, activity.copy_name);
  if (copy_name == trace_.copy_names.end())
    copy_name = trace_.copy_names.emplace(copy_name, activity.copy_name);
  activities_.push_back(&activity);
  trace_.activities.push_back(
      {.start_ns = activity.start_ns,
       .duration_ns = activity.duration_ns,
       .variant = is_kernel ? 0 : pytorch::no_index,
       .correlation = activity.call,
       .device = static_cast<std::int32_t>(activity.device),
       .stream = static_cast<std::int32_t>(activity.stream),
       .copy_name = static_cast<std::uint32_t>(copy_name - trace_.copy_names.begin())});
  if (call == nullptr || !is_kernel) return;
  call->launches_kernel = true;
  // Inductor's kernels have an op only under PyTorch's own profiler.
  const std::string& name = definitions_.kernel_name(activity.kernel);
  if (call->kind == CallKind::launch && name.starts_with("triton_") && call->duration_ns > 0) {
    trace_.spans.push_back({call->start_ns, call->start_ns + call->duration_ns,
                            trace_.signature_of({.name = name}, pytorch::SpanRole::op),
                            call->thread});
  }
}

/// A program that was killed, or did not wait for the GPU, has calls whose work is missing.
void JoinedStretch::mark_lost_launches(std::uint32_t last_call) {
  for (pytorch::LaunchCall& call : trace_.calls)
    call.launches_kernel |= call.correlation > last_call;
}

void JoinedStretch::weigh_kernels() {
  pytorch::OpFinder ops(trace_, sink_);
  for (std::size_t i = 0; i < activities_.size(); ++i) {
    const PendingActivity& activity = *activities_[i];
    if (activity.kernel == 0) continue;
    const pytorch::LaunchCall* call = index_->call_of(trace_.activities[i]);
    const pytorch::Surroundings around =
        ops.surroundings_of(index_->span_of(trace_.activities[i], call));
    add_saturating(kernel_ns_, activity.duration_ns);
    if (activity.trial || around.scope.autotuner) add_saturating(trial_ns_, activity.duration_ns);
    if (call != nullptr && call->kind != CallKind::graph_launch &&
        around.owner != pytorch::no_index)
      add_saturating(with_op_ns_, activity.duration_ns);
  }
  // So that twice either cannot overflow.
  with_op_ns_ = std::min(with_op_ns_, limits::timestamp_ns);
  trial_ns_ = std::min(trial_ns_, limits::timestamp_ns);
}

void JoinedStretch::emit_launches() {
  pytorch::emit_launches(trace_, *index_, *steps_, sink_, [&](std::size_t place, Launch& joined) {
    const PendingActivity& activity = *activities_[place];
    Launch launch = definitions_.launch_of(activity);
    // The op that replays a graph says nothing of its kernels.
    const pytorch::LaunchCall* call = index_->call_of(trace_.activities[place]);
    if (joined.op && call != nullptr && call->kind != CallKind::graph_launch) {
      launch.op = joined.op;
      launch.calls = joined.calls;
    }
    launch.trial |= joined.trial;
    launch.step = joined.step;
    launch.call = joined.call;
    joined = launch;
  });
  if (sink_.keeps_tracks()) pytorch::emit_interludes(trace_, sink_);
}

void JoinedStretch::emit_waits() {
  // Until the first step's work starts, the GPU may be busy with earlier work that is left out.
  trace_.steps.clear();
  pytorch::emit_waits(trace_, *index_, *steps_, sink_);
}

HostSide JoinedStretch::host_side() const {
  HostSide host = pytorch::host_side_of(trace_, *index_, step_bounds());
  host.knows_its_cost = true;
  return host;
}

}  // namespace tensorpath::recording

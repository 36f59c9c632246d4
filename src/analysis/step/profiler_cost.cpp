#include "analysis/step/profiler_cost.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/step/median.hpp"
#include "core/base/numbers.hpp"

namespace tensorpath {
namespace {

// Costs are for a host whose profiled launch takes this long, and grow in proportion to that.
constexpr double usual_launch_us = 5.3;
constexpr double tensor_us = 1.07;
constexpr double frame_us = 0.8;
constexpr double call_us = 1;
// Recording ops also slows all the code between them, as it pushes that out of the caches. This
// share of the time is left, and less on a host that is slow while it records.
constexpr double usual_kept_share = 0.7;
constexpr double kept_share_power = -0.34;
// A long stretch with few events is not slowed as a whole.
constexpr double most_us_per_event = 16;
// A compiler's runtime, such as XLA's, records few events and is slowed much by each.
constexpr double runtime_lost_share = 0.6;
constexpr double most_us_per_runtime_event = 70;
// What a profiler that times itself cannot time: CUPTI's part of a call, and PyTorch's of an op.
constexpr double untimed_call_us = 4.5;
constexpr double untimed_op_us = 1.2;

}  // namespace

ProfilerCost::ProfilerCost(const StepGraph& graph) : is_timed_(graph.host.knows_its_cost) {
  // A launch into a full queue waits, so it tells nothing of the host's speed.
  constexpr double longest_launch_us = 40;
  std::vector<double> launches;
  for (const HostCall& call : graph.host.calls) {
    const double us = to_us(call.duration_ns);
    if (call.kind == CallKind::launch && us > 0 && us < longest_launch_us) launches.push_back(us);
    records_ops_ |= call.recorded.ops > 0;
  }
  is_compiled_ = std::ranges::any_of(graph.host.scopes, &HostScope::compiled);
  launch_us_ = median_of(std::move(launches)).value_or(usual_launch_us);
  slowness_ = std::clamp(launch_us_ / usual_launch_us, 0.7, 3.0);
}

double ProfilerCost::us(const HostCall& call, HostWork work, double traced_us) const {
  const RecordedEvents& events = call.recorded;
  const double calls = events.calls + (call.kind == CallKind::boundary ? 0.0 : 1.0);
  if (is_timed_) return slowness_ * ((untimed_call_us * calls) + (untimed_op_us * events.ops));
  const double noted_us = slowness_ * ((tensor_us * events.tensors) + (frame_us * events.frames));
  if (is_compiled_ && !records_ops_ && work != HostWork::input)
    return std::min(runtime_lost_share * traced_us,
                    most_us_per_runtime_event * (calls + events.frames));
  // A loader's ops do long work of their own.
  if (!records_ops_ || work == HostWork::input) return noted_us + (slowness_ * call_us * calls);
  const double lost_share = 1 - (usual_kept_share * std::pow(slowness_, kept_share_power));
  return noted_us + std::min(lost_share * (traced_us - noted_us),
                             slowness_ * most_us_per_event * (events.ops + calls));
}

}  // namespace tensorpath

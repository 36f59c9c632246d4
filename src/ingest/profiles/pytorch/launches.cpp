#include "ingest/profiles/pytorch/launches.hpp"

#include "ingest/profiles/pytorch/op_finder.hpp"

namespace tensorpath::pytorch {
namespace {

class LaunchEmitter {
 public:
  LaunchEmitter(const Trace& trace, const HostIndex& host, EventSink& sink)
      : trace_(trace),
        host_(host),
        sink_(sink),
        ops_(trace, sink),
        opened_(trace.spans.size()),
        timed_(trace.spans.size()) {}

  void run(const LaunchSteps& steps, const LaunchAmender& amend) {
    for (const LaunchCall& wait : trace_.other_calls) {
      // An autotuner times each trial by an event.
      if (wait.kind != CallKind::event_sync) continue;
      const std::uint32_t owner =
          ops_.surroundings_of(host_.span_at(wait.thread, wait.start_ns)).owner;
      if (owner != no_index && ops_.kind_of(owner) == OpKind::convolution) {
        timed_[owner] = true;
      }
    }
    auto step = steps.by_activity.begin();
    for (const Activity& activity : trace_.activities) {
      const bool outside = steps.marks.is_outside(*step);
      sink_.outside_steps(outside);
      if (activity.variant == no_index) {
        sink_.copies(activity.duration_ns);
        sink_.interlude({Interlude::Kind::copy, trace_.copy_names[activity.copy_name],
                         activity.start_ns, activity.duration_ns, activity.device, activity.stream,
                         activity.correlation});
      } else {
        Launch launch =
            launch_of(activity, outside || steps.count == 0 ? MarkedSteps::none : *step);
        if (amend) amend(static_cast<std::size_t>(step - steps.by_activity.begin()), launch);
        sink_.launch(launch);
      }
      ++step;
    }
  }

 private:
  Launch launch_of(const Activity& activity, int step) {
    const KernelVariant& variant = trace_.variants[activity.variant];
    const LaunchCall* call = host_.call_of(activity);
    const Surroundings around = ops_.surroundings_of(host_.span_of(activity, call));
    Launch launch{.kernel = trace_.kernel_names[variant.name],
                  .trial = around.scope.autotuner,
                  .device = activity.device,
                  .stream = activity.stream,
                  .step = step,
                  .start_ns = activity.start_ns,
                  .duration_ns = activity.duration_ns,
                  .grid = variant.grid,
                  .shared_bytes = variant.shared_bytes,
                  .call = activity.correlation};
    if (around.owner != no_index) {
      launch.op = ops_.op_of(around);
      launch.calls = opened_[around.owner] ? 0 : 1;
      launch.trial |= timed_[around.owner];
      opened_[around.owner] = true;
    }
    return launch;
  }

  const Trace& trace_;
  const HostIndex& host_;
  EventSink& sink_;
  OpFinder ops_;
  std::vector<bool> opened_;
  std::vector<bool> timed_;
};

}  // namespace

void emit_launches(const Trace& trace, const HostIndex& host, const LaunchSteps& steps,
                   EventSink& sink, const LaunchAmender& amend) {
  LaunchEmitter(trace, host, sink).run(steps, amend);
}

}  // namespace tensorpath::pytorch

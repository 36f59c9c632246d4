#include "ingest/profiles/tpr/emitter.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/input_error.hpp"
#include "core/base/limits.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "ingest/profiles/tpr/format.hpp"

namespace tensorpath::recording {

void WorkEmitter::add(int id, const Device& device) {
  devices_.try_emplace(id, device);
  if (has_begun_) sink_.device(id, device);
}

void WorkEmitter::add(const RangeRecord& range) {
  sink_.range_ended(definitions_.range(range.name));
  if (range.start.ns <= host_.last_call_ns() && ranges_.size() < limits::recorded_events)
    ranges_.push_back(range);
}

void WorkEmitter::add(const PendingActivity& activity) {
  constexpr std::size_t few = 1000;
  if (activity.kernel != 0) {
    last_end_ns_ = std::max(last_end_ns_, activity.start_ns + activity.duration_ns);
    if (!activity.trial && activity.start_ns < loops_.start_ns().value_or(INT64_MAX))
      add_saturating(start_up_kernels_ns_, activity.duration_ns);
  }
  if (!has_begun_ && activity.call == 0 && ++without_call_ > few) emit_kept(false);
  if (has_begun_) emit_alone(activity);
  if (has_begun_ && activity.call == 0) return;
  if (kept_.size() == limits::recorded_events)
    throw InputError(
        fmt::format("this recording has over {} launches in detail", limits::recorded_events));
  kept_.push_back(activity);
}

void WorkEmitter::begin(const JoinedStretch* stretch) {
  has_begun_ = true;
  const bool has_ops = stretch != nullptr && stretch->has_ops();
  process_.format = has_ops ? &formats::recording_of_ops : &formats::recording;
  if (has_ops) process_.framework = Framework::pytorch;
  sink_.process(process_);
  for (const auto& [id, device] : devices_) sink_.device(id, device);
}

void WorkEmitter::emit_alone(const PendingActivity& activity) {
  if (activity.kernel == 0) {
    sink_.copies(activity.duration_ns);
    sink_.interlude({.name = activity.copy_name,
                     .start_ns = activity.start_ns,
                     .duration_ns = activity.duration_ns,
                     .device = static_cast<int>(activity.device)});
  } else {
    sink_.launch(definitions_.launch_of(activity));
  }
  idle_.add(sink_, static_cast<int>(activity.device), activity.start_ns, activity.duration_ns,
            activity.kernel == 0, activity.excused_ns);
}

void WorkEmitter::emit_kept(bool is_all) {
  if (!host_.has_calls()) {
    begin(nullptr);
    for (const PendingActivity& activity : kept_) emit_alone(activity);
    return;
  }
  JoinedStretch stretch(host_, kept_, {}, definitions_, sink_);
  begin(is_all ? &stretch : nullptr);
  stretch.emit_launches();
  bool logs_slowed_it = false;
  for (const PendingActivity& activity : kept_) {
    idle_.add(sink_, static_cast<int>(activity.device), activity.start_ns, activity.duration_ns,
              activity.kernel == 0, activity.excused_ns);
    logs_slowed_it |=
        activity.logged && !activity.replayed && definitions_.inner_size(activity) == 0;
  }
  // PyTorch's ops take over from the logs with its first kernels.
  if (!is_all || 10 * without_call_ >= kept_.size() || (logs_slowed_it && !stretch.has_ops()))
    return;
  HostSide host = stretch.host_side();
  host.may_hold_start_up = !is_chosen_part_;
  sink_.host_side(std::move(host), {});
}

void WorkEmitter::emit_steps(JoinedStretch& stretch, const SteadyLoop& loop) {
  const std::vector<std::int64_t> bounds = stretch.step_bounds();
  sink_.start_over();
  process_.steps = stretch.steps();
  process_.host_events = stretch.calls();
  begin(&stretch);
  for (const RangeRecord& range : ranges_) {
    const std::uint64_t end_ns = static_cast<std::uint64_t>(range.start.ns) + range.duration_ns;
    if (std::cmp_greater(end_ns, bounds.front()) && std::cmp_less_equal(end_ns, bounds.back()))
      sink_.range_ended(definitions_.range(range.name));
  }
  stretch.emit_launches();
  stretch.emit_waits();
  HostSide host = stretch.host_side();
  host.timed_steps = loop.timed_steps;
  host.timed_step_ns = loop.usual_step_ns;
  sink_.host_side(std::move(host), bounds);
}

void WorkEmitter::tell_what_is_left_out(const SteadyLoop& loop, std::span<const JoinedLoop> all) {
  // Before a loop is found, a few of its own steps run.
  constexpr std::int64_t unknown_steps = 4;
  const MarkedSteps::Span step = loop.windows.front().front();
  const double steps_us = to_us(loop.total_ns);
  double earlier_us =
      to_us(start_up_kernels_ns_) - (unknown_steps * to_us(step.end_ns - step.start_ns));
  for (const JoinedLoop& other : all)
    earlier_us += other.loop->start_ns < loop.start_ns ? to_us(other.loop->total_ns) : 0;
  const std::int64_t end_ns = std::max(loops_.end_ns(), last_end_ns_);
  const double later_us = to_us(end_ns - loop.start_ns) - steps_us;
  constexpr double least_us = 400'000;
  for (const auto& [work, us] : {std::pair("other work before the steps took at least", earlier_us),
                                 {"other work and pauses after the first step took", later_us}}) {
    if (us <= std::max(steps_us / 4, least_us)) continue;
    sink_.warning(
        fmt::format("{} {}, against {} for the steps; `record --whole` covers what is left out",
                    work, format_time(us), format_time(steps_us)));
  }
  const double usual_us = to_us(loop.usual_step_ns) * static_cast<double>(loop.timed_steps);
  if (to_us(loop.timed_ns) > 1.15 * usual_us) {
    sink_.warning(
        fmt::format("pauses between the steps, as for evaluation, saving or a new epoch, took {} "
                    "of their time, and are left out",
                    format_share(1 - (usual_us / to_us(loop.timed_ns)))));
  }
  sink_.note(
      "Only steady steps are reported. For start-up and all other work, record with --whole.");
}

std::vector<WorkEmitter::JoinedLoop> WorkEmitter::join(const std::vector<SteadyLoop>& loops) {
  std::vector<JoinedLoop> joined;
  for (const SteadyLoop& loop : loops) {
    JoinedLoop& added = joined.emplace_back(JoinedLoop{&loop});
    for (const SteadyLoop::Window& window : loop.windows) {
      added.stretch = std::make_shared<JoinedStretch>(host_, kept_, window, definitions_, sink_);
      if (added.stretch->steps() > 0) break;
      added.stretch.reset();
    }
    if (!added.stretch) continue;
    for (const PendingActivity* activity : added.stretch->activities()) {
      if (activity->kernel != 0) added.kernels.insert(definitions_.kernel_name(activity->kernel));
    }
    if (added.stretch->is_autotuning()) joined.pop_back();
  }
  const std::vector<JoinedLoop> all = joined;
  std::erase_if(joined, [&](const JoinedLoop& part) {
    return std::ranges::any_of(all,
                               [&](const JoinedLoop& whole) { return part.is_part_of(whole); });
  });
  return joined;
}

/// Until a step has repeated, its micro-batches or its layers are taken for steps.
bool WorkEmitter::JoinedLoop::is_part_of(const JoinedLoop& whole) const {
  constexpr std::int64_t steps_to_find_it = 4;
  if (!stretch || !whole.stretch) return false;
  const MarkedSteps::Span step = whole.loop->windows.front().front();
  return loop->start_ns < whole.loop->start_ns &&
         loop->total_ns / steps_to_find_it <= step.end_ns - step.start_ns &&
         std::ranges::includes(whole.kernels, kernels);
}

bool WorkEmitter::finish() {
  const std::vector<SteadyLoop> loops = loops_.by_time();
  const std::vector<JoinedLoop> joined = join(loops);
  for (const JoinedLoop& longest : joined) {
    if (!longest.stretch) continue;
    emit_steps(*longest.stretch, *longest.loop);
    tell_what_is_left_out(*longest.loop, joined);
    return true;
  }
  if (!has_begun_) emit_kept(true);
  if (std::ranges::any_of(loops, [](const SteadyLoop& loop) { return loop.timed_steps > 0; }))
    sink_.loss(
        "the kernels of some repeated work were only timed; `record --whole` keeps them all");
  return false;
}

}  // namespace tensorpath::recording

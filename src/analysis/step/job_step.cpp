#include "analysis/step/job_step.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/step/budget.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"

namespace tensorpath {
namespace {

constexpr double most_host_factor = 4;
constexpr double clock_spread = 0.1;

bool collectives_match(const Profile& profile, const std::deque<RankStep>& ranks) {
  const auto shape_of = [](const RankStep& rank) {
    return std::tuple(
        std::ranges::count(rank.activities, Unit::communication, &RankStep::ActivityEdges::unit),
        rank.graph.steps, rank.graph.bounds);
  };
  std::set<int> numbers;
  for (const RankStep& rank : ranks) {
    const std::optional<int> number = profile.processes[rank.graph.process].rank;
    if (!number || !numbers.insert(*number).second || shape_of(rank) != shape_of(ranks.front()))
      return false;
  }
  return ranks.size() > 1;
}

}  // namespace

JobStep::JobStep(const Profile& profile, std::optional<double> measured_us) {
  for (const StepGraph& graph : profile.step_graphs) ranks_.emplace_back(profile, graph);
  in_step_ = collectives_match(profile, ranks_);
  const std::vector<Schedule> first = run({}, HostSpeed::likely, FixOutlook::likely);
  // Ranks that wait for one another take equally long, and the slowest is the one that waits least.
  const bool all_wait = std::ranges::all_of(
      ranks_, [](const RankStep& rank) { return rank.graph.collectives_ns > 0; });
  const auto slowness = [&](std::size_t i) {
    return all_wait ? to_us(ranks_[i].graph.own_step_ns()) : ranks_[i].per_step(first[i].wall_us);
  };
  for (std::size_t i = 1; i < ranks_.size(); ++i)
    slowest_ = slowness(i) > slowness(slowest_) ? i : slowest_;
  if (!slowest().graph.host.recorded) doubt_ = 1.5;
  if (!slowest().damage.empty()) {
    doubt_ = 3;
    warnings_.push_back(slowest().damage + ", so the ranges of the step's times are wider");
  }
  const bool is_given = measured_us.has_value();
  if (!is_given) measured_us = timed_step_us();
  if (measured_us) fit_to(*measured_us);
  for (const HostSpeed speed : {HostSpeed::slow, HostSpeed::likely, HostSpeed::fast})
    unedited_us_[index_of(speed)] = wall_us({}, speed, FixOutlook::likely);
  report_ =
      report_on(slowest(), std::move(run({}, HostSpeed::likely, FixOutlook::likely)[slowest_]));
  report_.graph = static_cast<std::uint32_t>(slowest_);
  report_.wall_is_given = measured_us.has_value();
  if (measured_us && !is_given) report_.timed_steps = slowest().graph.host.timed_steps;
  if (!measured_us) report_.wall = wall({});
}

std::vector<Schedule> JobStep::run(const StepEdits& edits, HostSpeed speed,
                                   FixOutlook outlook) const {
  std::vector<TimedRank> timed;
  timed.reserve(ranks_.size());
  for (const RankStep& rank : ranks_) {
    timed.push_back({&rank, rank.timing(speed)});
    StepEditor editor(rank, rank.timing(speed), timed.back().timing, outlook);
    for (const StepEdit* edit : edits) (*edit)(editor);
  }
  if (in_step_) return replay(timed, true);
  std::vector<Schedule> schedules;
  schedules.reserve(timed.size());
  for (const TimedRank& rank : timed) schedules.push_back(std::move(replay({&rank, 1}, false)[0]));
  return schedules;
}

double JobStep::wall_us(const StepEdits& edits, HostSpeed speed, FixOutlook outlook) const {
  const std::vector<Schedule> schedules = run(edits, speed, outlook);
  const auto step_us = [&](std::size_t i) { return ranks_[i].per_step(schedules[i].wall_us); };
  // Where the collectives cannot be matched, the other ranks' hold their waits for this one.
  if (slowest().graph.collectives_ns > 0) return step_us(slowest_);
  double longest_us = 0;
  for (std::size_t i = 0; i < ranks_.size(); ++i) longest_us = std::max(longest_us, step_us(i));
  return longest_us;
}

double JobStep::likely_wall_us(const StepEdits& edits) const {
  return wall_us(edits, HostSpeed::likely, FixOutlook::likely);
}

/// The doubts about the host and about the fix are independent, so they add as squares.
TimeRange JobStep::range_around(double likely_us, double by_host_a, double by_host_b,
                                double by_outlook_a, double by_outlook_b, double least_us) const {
  const auto reach = [&](double sign) {
    const auto farthest = [&](double a, double b) {
      return std::max({sign * (a - likely_us), sign * (b - likely_us), 0.0});
    };
    return doubt_ * std::hypot(farthest(by_host_a, by_host_b), farthest(by_outlook_a, by_outlook_b),
                               least_us);
  };
  return {likely_us - reach(-1), likely_us, likely_us + reach(1)};
}

TimeRange JobStep::wall(const StepEdits& edits) const {
  using enum HostSpeed;
  // Kernels run a little faster or slower with the GPU's clock.
  constexpr double gpu_spread = 0.03;
  const double likely_us = likely_wall_us(edits);
  const auto with = [&](FixOutlook outlook) {
    return edits.empty() ? likely_us : wall_us(edits, likely, outlook);
  };
  TimeRange range = range_around(likely_us, wall_us(edits, slow, FixOutlook::likely),
                                 wall_us(edits, fast, FixOutlook::likely), with(FixOutlook::poor),
                                 with(FixOutlook::good), gpu_spread * likely_us);
  range.low = std::max(range.low, likely_us / 4);
  return range;
}

TimeRange JobStep::saving(const StepEdit& edit) const {
  using enum HostSpeed;
  // No fix changes only what it is aimed at.
  constexpr double of_saving = 0.15;
  constexpr double of_step = 0.03;
  const auto saved = [&](HostSpeed speed, FixOutlook outlook) {
    return unedited_us_[index_of(speed)] - wall_us({&edit}, speed, outlook);
  };
  const double likely_us = saved(likely, FixOutlook::likely);
  const double step_us = report_.wall.likely;
  TimeRange range =
      range_around(likely_us, saved(slow, FixOutlook::likely), saved(fast, FixOutlook::likely),
                   saved(likely, FixOutlook::poor), saved(likely, FixOutlook::good),
                   std::hypot(of_saving * likely_us, of_step * step_us));
  range.high =
      std::min(range.high, std::max(report_.wall.high - ((step_us - likely_us) / 4), likely_us));
  return range;
}

void JobStep::scale_times(double host_factor, double gpu_factor) {
  for (RankStep& rank : ranks_) {
    rank.launch_us *= host_factor;
    for (StepTiming& timing : rank.timings) {
      for (double& us : timing.host_us) us *= host_factor;
      for (double& us : timing.return_us) us *= host_factor;
      for (double& us : timing.run_us) us *= gpu_factor;
      for (double& us : timing.gap_us) us *= gpu_factor;
    }
  }
}

/// What the profile's other steps took, if those that were recorded stand for them.
std::optional<double> JobStep::timed_step_us() {
  constexpr std::int64_t least_steps = 2;
  constexpr double host_spread = 1.5;
  // Once CUPTI has recorded kernels, each launch stays this much slower.
  constexpr double lasting_launch_cost = 0.15;
  const HostSide& host = slowest().graph.host;
  if (host.timed_steps < least_steps) return std::nullopt;
  const double timed_us = to_us(host.timed_step_ns);
  const double least_us = (1 - clock_spread) * wall_with_host_us(1 / most_host_factor);
  const double most_us = std::max((1 + clock_spread) * likely_wall_us({}),
                                  host_sets_pace() ? wall_with_host_us(host_spread) : 0);
  if (timed_us >= least_us && timed_us <= most_us) {
    const StepEdit slowed = [](StepEditor& editor) {
      for (std::size_t call = 1; call < editor.rank.calls.size(); ++call) {
        if (editor.rank.kind_of(call) == CallKind::launch)
          editor.add_host(call, lasting_launch_cost * editor.rank.launch_us);
      }
    };
    return timed_us * likely_wall_us({}) / std::max(likely_wall_us({&slowed}), 1e-3);
  }
  // A host that has only filled the GPU's queue says nothing by being early.
  constexpr double queued_launches = 2048;
  const double launches = slowest().per_step(static_cast<double>(host.calls.size()));
  if (timed_us < least_us && launches * static_cast<double>(host.timed_steps) < queued_launches)
    return std::nullopt;
  doubt_ = 3;
  warnings_.push_back(fmt::format(
      "the {} that were only timed took {} each, but those in this report about {}; the steps "
      "differ, so record more of them, with --steps",
      count_of(host.timed_steps, "step"), format_time(timed_us), format_time(likely_wall_us({}))));
  return std::nullopt;
}

double JobStep::wall_with_host_us(double factor) const {
  const StepEdit scale = [=](StepEditor& editor) { editor.scale_host(factor); };
  return likely_wall_us({&scale});
}

bool JobStep::host_sets_pace() const { return wall_with_host_us(1.1) > 1.02 * likely_wall_us({}); }

/// The GPU's times are measured, so the host's take up the difference. A small one on a step that
/// the GPU paces is the GPU's clock instead: no slower host is needed to explain it.
void JobStep::fit_to(double measured_us) {
  const double predicted_us = likely_wall_us({});
  if (predicted_us <= 0) return;
  if (host_sets_pace() || std::abs((measured_us / predicted_us) - 1) > clock_spread) {
    double low = 1 / most_host_factor;
    double high = most_host_factor;
    for (int halvings = 0; halvings < 16; ++halvings) {
      const double middle = std::sqrt(low * high);
      (wall_with_host_us(middle) < measured_us ? low : high) = middle;
    }
    scale_times(low, 1);
  }
  if (std::abs((measured_us / likely_wall_us({})) - 1) > clock_spread) {
    doubt_ = 3;
    warnings_.push_back(fmt::format(
        "a step of {} does not fit this profile, whose steps take about {}; was it the same work?",
        format_time(measured_us), format_time(predicted_us)));
  }
  // The replay's own latencies do not scale, so one pass falls a little short.
  for (int pass = 0; pass < 4; ++pass) {
    const double rest = measured_us / likely_wall_us({});
    scale_times(rest, rest);
  }
  for (RankStep& rank : ranks_) rank.timings.fill(StepTiming(rank.timing()));
}

}  // namespace tensorpath

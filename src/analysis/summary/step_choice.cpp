#include "analysis/summary/step_choice.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "analysis/summary/repetition.hpp"
#include "core/base/numbers.hpp"
#include "core/base/table.hpp"

namespace tensorpath {
namespace {

/// Step i has the calls after `cuts[i]`, up to and with `cuts[i + 1]`.
struct StepCuts {
  std::vector<std::size_t> cuts;
  StepBounds bounds = StepBounds::found;
  std::size_t seen = 0;  ///< If that is more than the cuts enclose.
};

class StepChooser {
 public:
  explicit StepChooser(const StepGraph& whole) : whole_(whole), calls_(whole.host.calls) {}

  [[nodiscard]] StepCuts by_marks(const std::vector<std::int64_t>& bounds) const {
    StepCuts steps{.bounds = StepBounds::marked, .seen = bounds.size() - 1};
    for (const std::int64_t bound_ns : bounds) {
      const auto call = std::ranges::lower_bound(calls_, bound_ns, {}, &HostCall::start_ns);
      const auto place = static_cast<std::size_t>(call - calls_.begin());
      if (call != calls_.end() && call->start_ns == bound_ns &&
          (steps.cuts.empty() || place > steps.cuts.back()))
        steps.cuts.push_back(place);
    }
    return steps;
  }

  /// A model's layers repeat too, but other work comes before and after them.
  [[nodiscard]] StepCuts by_repetition(const std::vector<std::uint32_t>& names) const {
    constexpr std::size_t telling_period = 16;
    std::vector<std::uint32_t> kernels;
    std::vector<std::size_t> launches;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (whole_.activities[i].kind != ActivityKind::kernel) continue;
      kernels.push_back(names[i]);
      launches.push_back(whole_.activities[i].call);
    }
    const std::optional<Repetition> run = longest_repetition(kernels);
    // One kernel that repeats is a step only if the host waits for each.
    const std::size_t least_period = whole_.host.knows_its_cost ? 1 : 2;
    if (!run || run->period < least_period || (run->rounds() < 3 && run->period < telling_period))
      return {};
    StepCuts steps{.seen = run->rounds()};
    for (std::size_t at = run->end - (run->rounds() * run->period); at < run->end;
         at += run->period) {
      // Several rounds in one CUDA graph are its layers.
      if (!steps.cuts.empty() && launches[at] - 1 <= steps.cuts.back()) return {};
      steps.cuts.push_back(launches[at] - 1);
    }
    const bool ends_it = run->end == kernels.size();
    const bool fits = (ends_it && run->period > 1 &&
                       (run->begin == 0 || !whole_.host.recorded || whole_.host.knows_its_cost)) ||
                      ((whole_.host.may_hold_start_up || whole_.host.knows_its_cost) &&
                       meets_the_host(steps.cuts[0], steps.cuts[1]));
    return fits ? steps : StepCuts{};
  }

  /// Batches of different sizes run different kernels, but each ends in the optimizer's step.
  [[nodiscard]] StepCuts by_optimizer() const {
    StepCuts steps;
    bool has_gradients = false;
    for (std::size_t i = 0; i < calls_.size(); ++i) {
      const Phase phase = whole_.host.scopes[calls_[i].scope].phase;
      has_gradients |= phase == Phase::backward;
      if (phase == Phase::optimizer && calls_[i].kind == CallKind::boundary &&
          std::exchange(has_gradients, false))
        steps.cuts.push_back(i);
    }
    steps.seen = steps.cuts.size();
    return steps;
  }

  /// Up to the last launch: a wait after that is the profiler's, as it stops.
  [[nodiscard]] StepCuts as_one_step() const {
    const std::size_t first =
        whole_.host.may_hold_start_up ? whole_.activities.front().call - 1 : 0;
    return {{first, whole_.activities.back().call}, StepBounds::none};
  }

  [[nodiscard]] std::optional<StepGraph> cut(const StepCuts& steps) const {
    const auto [first, count] = typical_row(steps.cuts);
    const std::size_t from = steps.cuts[first];
    const std::size_t to = steps.cuts[first + count];
    const std::span<const GpuActivity> activities = launched(from, to);
    if (activities.empty()) return std::nullopt;
    const std::int64_t gpu_start_ns =
        std::ranges::min(activities, {}, &GpuActivity::start_ns).start_ns;
    const std::int64_t gpu_end_ns = std::ranges::max(activities, {}, &GpuActivity::end_ns).end_ns();
    const std::int64_t start_ns = calls_[from].end_ns();
    StepGraph graph{
        .host = {.program = whole_.host.program,
                 .recorded = whole_.host.recorded,
                 .may_hold_start_up = whole_.host.may_hold_start_up,
                 .knows_its_cost = whole_.host.knows_its_cost,
                 .timed_steps = whole_.host.timed_steps,
                 .timed_step_ns = whole_.host.timed_step_ns},
        .activities = {activities.begin(), activities.end()},
        .bounds = steps.bounds,
        .steps = static_cast<std::uint32_t>(count),
        .steps_seen = static_cast<std::uint32_t>(std::max(steps.seen, steps.cuts.size() - 1)),
        .origin_ns = std::min({start_ns, gpu_start_ns, calls_[from + 1].start_ns})};
    const std::int64_t end_ns =
        std::max(calls_[to].end_ns(), steps.bounds == StepBounds::none ? gpu_end_ns : start_ns);
    graph.traced_ns = std::max(end_ns - start_ns, gpu_end_ns - gpu_start_ns);
    // The graph's first call only says when the first step starts.
    graph.host.calls.push_back({.start_ns = std::min(start_ns, calls_[from + 1].start_ns)});
    graph.host.calls.insert(graph.host.calls.end(),
                            calls_.begin() + static_cast<std::ptrdiff_t>(from + 1),
                            calls_.begin() + static_cast<std::ptrdiff_t>(to + 1));
    for (HostCall& call : graph.host.calls) {
      call.start_ns -= graph.origin_ns;
      call.id = 0;
    }
    for (GpuActivity& activity : graph.activities) {
      activity.start_ns -= graph.origin_ns;
      activity.call -= static_cast<std::uint32_t>(from);
    }
    keep_used_scopes(graph.host);
    return graph;
  }

 private:
  [[nodiscard]] std::span<const GpuActivity> launched(std::size_t after, std::size_t last) const {
    const auto past = [&](std::size_t call) {
      return std::ranges::upper_bound(whole_.activities, call, {}, &GpuActivity::call);
    };
    return {past(after), past(last)};
  }

  /// Whether it takes a batch or gives a result. A layer may upload a few constants too.
  [[nodiscard]] bool meets_the_host(std::size_t after, std::size_t last) const {
    constexpr std::int64_t batch_ns = 20'000;
    return std::ranges::any_of(
               launched(after, last),
               [](const GpuActivity& activity) {
                 return is_download(activity.kind) ||
                        (is_upload(activity.kind) && activity.duration_ns > batch_ns);
               }) ||
           (whole_.host.recorded &&
            std::ranges::count(std::span(calls_).subspan(after + 1, last - after),
                               CallKind::device_sync, &HostCall::kind) > 0);
  }

  /// The first and the number of the steps in a row whose mean is closest to that of all. Slow
  /// steps at the start are warm-up, but later ones count: a loader stalls every few batches.
  [[nodiscard]] std::pair<std::size_t, std::size_t> typical_row(
      const std::vector<std::size_t>& cuts) const {
    constexpr std::size_t most_steps = 16;
    constexpr std::size_t enough_activities = 20'000;
    constexpr double warm_up_ratio = 2;
    std::vector<double> times;
    for (std::size_t i = 0; i + 1 < cuts.size(); ++i) {
      double gpu_us = 0;
      for (const GpuActivity& activity : launched(cuts[i], cuts[i + 1]))
        gpu_us += to_us(activity.duration_ns);
      times.push_back(
          std::max(gpu_us, to_us(calls_[cuts[i + 1]].end_ns() - calls_[cuts[i]].end_ns())));
    }
    const std::size_t half = times.size() / 2;
    const double slowest_later = std::ranges::max(std::span(times).subspan(half));
    std::size_t first = 0;
    for (std::size_t i = 0; i < half; ++i)
      first = times[i] > warm_up_ratio * slowest_later ? i + 1 : first;
    const std::size_t steady = times.size() - first;
    const std::size_t each = 1 + (launched(cuts[first], cuts.back()).size() / steady);
    const std::size_t count =
        std::clamp<std::size_t>(enough_activities / each, 1, std::min(steady, most_steps));
    const auto mean = [&](std::size_t from, std::size_t size) {
      const auto row = std::span(times).subspan(from, size);
      return std::accumulate(row.begin(), row.end(), 0.0) / static_cast<double>(size);
    };
    const double typical = mean(first, steady);
    std::size_t best = first;
    for (std::size_t from = first; from + count <= times.size(); ++from) {
      if (std::abs(mean(from, count) - typical) < std::abs(mean(best, count) - typical))
        best = from;
    }
    return {best, count};
  }

  void keep_used_scopes(HostSide& host) const {
    ValueTable<HostScope> scopes;
    ValueTable<std::string> texts;
    scopes.add(HostScope{});
    texts.add(std::string());
    std::vector<std::optional<std::uint32_t>> numbers(whole_.host.scopes.size());
    for (HostCall& call : host.calls) {
      std::optional<std::uint32_t>& number = numbers[call.scope];
      if (!number) {
        HostScope scope = whole_.host.scopes[call.scope];
        for (std::uint32_t* text : {&scope.op, &scope.line, &scope.library_line})
          *text = texts.add(whole_.host.texts[*text]);
        number = scopes.add(scope);
      }
      call.scope = *number;
    }
    host.scopes = scopes.values();
    host.texts = texts.values();
    host.modules = whole_.host.modules;
  }

  const StepGraph& whole_;
  const std::vector<HostCall>& calls_;
};

}  // namespace

std::optional<StepGraph> choose_steps(const StepGraph& whole,
                                      const std::vector<std::uint32_t>& names,
                                      const std::vector<std::int64_t>& marked_bounds,
                                      bool is_complete) {
  const StepChooser chooser(whole);
  StepCuts steps = marked_bounds.empty() ? StepCuts{} : chooser.by_marks(marked_bounds);
  if (steps.cuts.size() < 2) steps = chooser.by_repetition(names);
  if (steps.cuts.size() < 2) steps = chooser.by_optimizer();
  if (steps.cuts.size() < 2) {
    if (!is_complete) return std::nullopt;
    steps = chooser.as_one_step();
  }
  return chooser.cut(steps);
}

}  // namespace tensorpath

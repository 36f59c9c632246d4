#include "analysis/summary/step_collector.hpp"

#include <algorithm>

#include "analysis/summary/step_choice.hpp"
#include "core/base/limits.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"

namespace tensorpath {
namespace {

ActivityKind kind_of_copy(std::string_view name) {
  using enum ActivityKind;
  if (contains(name, "emset")) return memset;
  const bool pageable = contains(name, "Pageable");
  if (contains(name, "HtoD") || contains(name, "H2D")) return pageable ? pageable_upload : upload;
  if (contains(name, "DtoH") || contains(name, "D2H"))
    return pageable ? pageable_download : download;
  return copy;
}

/// Without steps, the long pauses of a whole program are its start-up, and no work of the host's
/// that a step repeats.
void excuse_start_up(StepGraph& graph, std::int64_t waited_ns) {
  constexpr std::int64_t pause_ns = 100'000'000;
  std::vector<HostCall>& calls = graph.host.calls;
  std::vector<std::int64_t> gaps_ns(calls.size());
  double gaps_us = 0;
  for (std::size_t i = 1; i < calls.size(); ++i) {
    const std::int64_t lead_ns = calls[i].start_ns - calls[i - 1].end_ns();
    if (lead_ns >= pause_ns) {
      calls[i].stalled_ns = lead_ns;
    } else if (lead_ns > 0 && calls[i].kind == CallKind::launch) {
      gaps_us += to_us(gaps_ns[i] = lead_ns);
    }
  }
  if (graph.host.recorded || gaps_us <= to_us(waited_ns)) return;
  const double excused = 1 - (to_us(waited_ns) / gaps_us);
  for (std::size_t i = 1; i < calls.size(); ++i)
    calls[i].stalled_ns += static_cast<std::int64_t>(excused * static_cast<double>(gaps_ns[i]));
}

}  // namespace

void StepCollector::hold(const Held& held) {
  if (held.activity.start_ns < 0 || held.activity.start_ns > limits::timestamp_ns) return;
  held_.push_back(held);
  if (held_.size() <= limits::step_events) return;
  held_.pop_front();
  is_complete_ = false;
}

void StepCollector::add(const Launch& launch, std::uint32_t item, std::uint32_t name) {
  if (!launch.start_ns || launch.subject != Subject::kernel || launch.count != 1) return;
  hold({{ActivityKind::kernel, launch.call, item, static_cast<std::uint32_t>(launch.device),
         static_cast<std::uint32_t>(launch.stream), *launch.start_ns, launch.duration_ns},
        name});
}

void StepCollector::add(const Interlude& copy) {
  hold({{kind_of_copy(copy.name), copy.call, 0, static_cast<std::uint32_t>(copy.device),
         static_cast<std::uint32_t>(copy.stream), copy.start_ns, copy.duration_ns}});
}

void StepCollector::set_host(HostSide host, std::vector<std::int64_t> step_bounds) {
  host_ = std::move(host);
  step_bounds_ = std::move(step_bounds);
}

/// Ids count up, so an activity whose call is missing goes with the call before, and one below them
/// all was launched before the profile began.
void StepCollector::join_to_calls() {
  std::vector<HostCall>& calls = host_.calls;
  calls.insert(calls.begin(), {.start_ns = calls.front().start_ns - 1});
  std::vector<std::pair<std::uint32_t, std::uint32_t>> places;  // by id
  for (std::uint32_t i = 0; i < calls.size(); ++i) {
    if (calls[i].id != 0) places.emplace_back(calls[i].id, i);
  }
  std::ranges::sort(places);
  for (Held& held : held_) {
    GpuActivity& activity = held.activity;
    const std::uint32_t id = activity.call;
    const auto next = std::ranges::lower_bound(places, std::pair(id, 0U));
    if (next != places.end() && next->first == id) {
      activity.call = next->second;
      continue;
    }
    if (id == 0) {
      const auto after =
          std::ranges::upper_bound(calls, activity.start_ns, {}, &HostCall::start_ns);
      activity.call =
          static_cast<std::uint32_t>(std::max<std::ptrdiff_t>(after - calls.begin() - 1, 0));
    } else {
      activity.call = next == places.begin() ? 0 : std::prev(next)->second;
    }
    if (activity.call != 0) unlinked_starts_.push_back(activity.start_ns);
  }
  const std::size_t earlier =
      std::erase_if(held_, [](const Held& held) { return held.activity.call == 0; });
  // A reader may have kept only its latest calls.
  if (earlier > 0 && calls.size() > limits::step_events) is_complete_ = false;
}

/// Work that follows a gap was launched just then, and the rest was waiting in the queue. A gap
/// after a long burst is taken for a synchronisation, which faster kernels would not lengthen.
void StepCollector::infer_calls() {
  constexpr std::int64_t queued_gap_ns = 8'000;
  constexpr std::int64_t long_burst_ns = 200'000;
  std::ranges::stable_sort(held_, {}, [](const Held& held) { return held.activity.start_ns; });
  std::int64_t launched_ns = held_.front().activity.start_ns;
  std::int64_t busy_until_ns = launched_ns;
  host_ = {.calls = {{.start_ns = launched_ns}}};
  for (Held& held : held_) {
    GpuActivity& activity = held.activity;
    if (activity.start_ns - busy_until_ns > queued_gap_ns) {
      if (busy_until_ns - launched_ns > long_burst_ns)
        host_.calls.push_back({.kind = CallKind::device_sync,
                               .start_ns = launched_ns,
                               .duration_ns = busy_until_ns - launched_ns});
      launched_ns = activity.start_ns;
    }
    busy_until_ns = std::max(busy_until_ns, activity.end_ns());
    activity.call = static_cast<std::uint32_t>(host_.calls.size());
    host_.calls.push_back({.kind = CallKind::launch, .start_ns = launched_ns});
  }
}

/// The calls of a whole program with no steps are mostly its start-up, such as loading each kernel.
/// Its reader has told that from the GPU's other waits.
std::optional<StepGraph> StepCollector::finish(std::int64_t waited_ns) {
  if (!host_.knows_its_cost || !host_.may_hold_start_up) return make_graph(waited_ns);
  StepCollector without_host;
  without_host.held_ = held_;
  without_host.is_complete_ = is_complete_;
  std::optional<StepGraph> graph = make_graph(waited_ns);
  return graph && !graph->holds_start_up() ? graph : without_host.make_graph(waited_ns);
}

std::optional<StepGraph> StepCollector::make_graph(std::int64_t waited_ns) {
  if (held_.empty()) return std::nullopt;
  if (host_.calls.empty()) {
    infer_calls();
  } else {
    join_to_calls();
  }
  if (host_.scopes.empty()) {
    host_.scopes.emplace_back();
    host_.texts.emplace_back();
  }
  std::ranges::stable_sort(held_, {}, [](const Held& held) {
    return std::pair(held.activity.call, held.activity.start_ns);
  });
  StepGraph whole{.host = std::move(host_)};
  std::vector<std::uint32_t> names;
  whole.activities.reserve(held_.size());
  names.reserve(held_.size());
  for (; !held_.empty(); held_.pop_front()) {
    whole.activities.push_back(held_.front().activity);
    names.push_back(held_.front().name);
  }
  if (std::ranges::count(whole.activities, ActivityKind::kernel, &GpuActivity::kind) == 0)
    return std::nullopt;
  // Only the steps whose work is all still held can be chosen.
  if (!is_complete_) {
    const std::int64_t first_ns = whole.host.calls[whole.activities.front().call].start_ns;
    std::erase_if(step_bounds_, [&](std::int64_t bound_ns) { return bound_ns < first_ns; });
    whole.host.may_hold_start_up = true;
  }
  std::optional<StepGraph> graph = choose_steps(whole, names, step_bounds_, is_complete_);
  if (!graph) return graph;
  if (graph->holds_start_up()) excuse_start_up(*graph, waited_ns);
  const auto [first, last] = std::ranges::minmax(graph->activities, {}, &GpuActivity::start_ns);
  for (const std::int64_t start_ns : unlinked_starts_) {
    const std::int64_t since_ns = start_ns - graph->origin_ns;
    graph->unlinked += since_ns >= first.start_ns && since_ns <= last.start_ns ? 1 : 0;
  }
  return graph;
}

}  // namespace tensorpath

#include "output/text/step_summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/base/text.hpp"
#include "output/text/wording.hpp"

namespace tensorpath {
namespace {

// Of the step. A smaller part gets no line of its own.
constexpr double least_shown_share = 0.005;

const StepGraph& graph_of(const Explanation& explanation, const StepReport& step) {
  return explanation.profile.step_graphs[step.graph];
}

std::string phases_line(const StepReport& step) {
  if (step.phases_us[index_of(Phase::backward)] <= 0 ||
      step.phases_us[index_of(Phase::forward)] <= 0)
    return {};
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < phase_names.size(); ++i) {
    if (step.phases_us[i] >= least_shown_share * step.wall.likely)
      parts.push_back(fmt::format("{} {}", phase_names[i], format_time(step.phases_us[i])));
  }
  return fmt::format("{}", fmt::join(parts, "   "));
}

template <std::size_t size>
Json named_times(const std::array<std::string_view, size>& names,
                 const std::array<double, size>& times_us) {
  Json json = Json::object();
  for (std::size_t i = 0; i < size; ++i) json[std::string(names[i])] = to_thousandths(times_us[i]);
  return json;
}

}  // namespace

std::vector<std::string> step_parts(const Explanation& explanation) {
  const std::optional<StepReport>& step = explanation.diagnosis.step;
  if (!step) return {};
  const StepGraph& graph = graph_of(explanation, *step);
  std::string time = (step->wall_is_given ? "" : "about ") + format_time(step->wall.likely);
  if (graph.bounds == StepBounds::none) {
    time = "In all, " + time;
  } else if (step->timed_steps > 0) {
    time = fmt::format("{} of {}, as timed over {} more", count_of(graph.steps_seen, "step"), time,
                       step->timed_steps);
  } else {
    time = fmt::format("{}{} of {}", count_of(graph.steps_seen, "step"),
                       graph.bounds == StepBounds::found ? " (found by repetition)" : "", time);
  }
  constexpr double telling_ratio = 1.03;
  if (step->traced_us > telling_ratio * step->wall.likely)
    time += fmt::format(" ({} {} the profiler)", format_time(step->traced_us),
                        graph.holds_start_up() ? "with start-up and" : "under");
  const Profile& profile = explanation.profile;
  if (const std::optional<int> rank = profile.processes[graph.process].rank;
      rank && profile.processes.size() > 1)
    time += fmt::format(" on rank {}, the slowest", *rank);
  std::vector<std::string> parts{time};
  if (step->mfu) parts.push_back("MFU " + format_share(*step->mfu));
  if (step->mfu && step->hfu && *step->hfu > 1.1 * *step->mfu)
    parts.push_back("HFU " + format_share(*step->hfu));
  return parts;
}

std::string_view budget_label(BudgetEntry entry, const Profile& profile) {
  constexpr std::array<std::string_view, budget_names.size()> labels{
      "",       "other kernels",        "unknown kernels", "communication",
      "copies", "waiting for the host", "waiting for data"};
  return entry == BudgetEntry::matrix ? matrix_units_name(profile) : labels[index_of(entry)];
}

void print_budget(Printer& out, const Explanation& explanation) {
  constexpr double bar_columns = 60;
  const std::optional<StepReport>& step = explanation.diagnosis.step;
  if (!step || step->wall.likely <= 0) return;
  out.gap();
  out.line(fmt::format("{}", fmt::join(step_parts(explanation), out.is_terminal() ? "   " : ", ")));
  std::vector<std::string> bars;
  for (std::size_t i = 0; i < budget_names.size(); ++i) {
    const auto entry = static_cast<BudgetEntry>(i);
    const double share = step->of(entry) / step->wall.likely;
    if (share < least_shown_share && entry != BudgetEntry::matrix) continue;
    bars.push_back(fmt::format("{:20} {:>8} |{}", budget_label(entry, explanation.profile),
                               format_time(step->of(entry)),
                               std::string(std::lround(bar_columns * std::min(share, 1.0)), '#')));
  }
  out.picture(bars);
  if (const std::string phases = phases_line(*step); !phases.empty()) out.line(phases);
}

std::string plan_sentence(const Explanation& explanation) {
  const std::optional<StepReport>& step = explanation.diagnosis.step;
  if (!step || !step->plan || step->plan->findings.size() < 2) return {};
  std::vector<std::string> numbers;
  for (const int number : step->plan->findings) numbers.push_back(std::to_string(number));
  return fmt::format(
      "Together, {} bring {} to about {}.", join_list(numbers),
      graph_of(explanation, *step).bounds == StepBounds::none ? "the time" : "the step",
      describe_range(step->plan->wall));
}

void print_modules(Printer& out, const Explanation& explanation) {
  constexpr double least_share = 0.01;
  const std::optional<StepReport>& step = explanation.diagnosis.step;
  if (!step) return;
  const std::vector<ModuleTime>& modules = step->modules;
  // The last list holds the roots.
  std::vector<std::vector<std::size_t>> children(modules.size() + 1);
  for (std::size_t i = modules.size(); i-- > 0;) {
    if (modules[i].forward_us + modules[i].backward_us >= least_share * step->wall.likely)
      children[modules[i].module.parent.value_or(modules.size())].push_back(i);
  }
  PrintedTable table{.columns = {{"Forward", true, 8},
                                 {"Backward", true, 9},
                                 {"Module, with those inside it", false, 0, 160}},
                     .titles = PrintedTable::Titles::bold};
  std::vector<std::pair<std::size_t, std::size_t>> pending;  // with its depth
  for (const std::size_t root : children.back()) pending.emplace_back(root, 0);
  while (!pending.empty()) {
    const auto [i, depth] = pending.back();
    pending.pop_back();
    std::string indent;
    for (std::size_t level = 0; level < depth; ++level) indent += ". ";
    table.add({format_time(modules[i].forward_us),
               modules[i].backward_us > 0 ? format_time(modules[i].backward_us) : "-",
               indent + modules[i].module.name});
    for (const std::size_t child : children[i]) pending.emplace_back(child, depth + 1);
  }
  if (table.rows.empty()) return;
  out.gap();
  out.table(table);
}

Json step_json(const Explanation& explanation) {
  const std::optional<StepReport>& step = explanation.diagnosis.step;
  if (!step) return {};
  const StepGraph& graph = graph_of(explanation, *step);
  constexpr std::array<std::string_view, 3> bounds{"none", "marked", "found"};
  Json modules = Json::array();
  for (const ModuleTime& time : step->modules) {
    modules.push_back({{"name", time.module.name},
                       {"type", time.module.type},
                       {"parent", time.module.parent ? Json(*time.module.parent) : Json()},
                       {"forward_us", to_thousandths(time.forward_us)},
                       {"backward_us", to_thousandths(time.backward_us)}});
  }
  const std::optional<int> rank = explanation.profile.processes[graph.process].rank;
  return {{"count", graph.steps_seen},
          {"bounds", bounds[index_of(graph.bounds)]},
          {"rank", rank ? Json(*rank) : Json()},
          {"traced_us", to_thousandths(step->traced_us)},
          {"wall_us", range_json(step->wall)},
          {"timed_steps", step->timed_steps},
          {"budget_us", named_times(budget_names, step->budget_us)},
          {"phases_us", named_times(phase_names, step->phases_us)},
          {"mfu", number_or_null(step->mfu)},
          {"hfu", number_or_null(step->hfu)},
          {"modules", modules}};
}

Json plan_json(const Explanation& explanation) {
  const std::optional<StepReport>& step = explanation.diagnosis.step;
  if (!step) return {};
  const StepPlan plan = step->plan.value_or(StepPlan{.wall = step->wall});
  return {{"findings", plan.findings}, {"wall_us", range_json(plan.wall)}};
}

}  // namespace tensorpath

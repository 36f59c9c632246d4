#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/model/step.hpp"

// Times are microseconds a step, on the slowest rank, as without the profiler.
namespace tensorpath {

/// A predicted time, and the range that should hold the true one.
struct TimeRange {
  double low = 0;
  double likely = 0;
  double high = 0;
};

/// Each instant of a step goes to the first of these that is under way.
enum class BudgetEntry : std::uint8_t { matrix, plain, unknown, communication, copy, host, input };
inline constexpr std::array<std::string_view, 7> budget_names{
    "matrix", "plain", "unknown", "communication", "copy", "host", "input"};

/// The GPU's time, with the waits before its work, in one module and those inside it.
struct ModuleTime {
  ModuleNode module;  ///< Its parent is a place in StepReport::modules.
  double forward_us = 0;
  double backward_us = 0;  ///< With recomputation.
};

/// When a call or an activity of the StepGraph runs in the replay, from the first step's start.
struct ReplayedSpan {
  double start_us = 0;  ///< Of a call, that of the host's work that leads up to it.
  double end_us = 0;
  bool critical = false;  ///< The step would be shorter if this were.
};

/// The fixes that together gain the most.
struct StepPlan {
  std::vector<int> findings;  ///< Their numbers, from 1.
  TimeRange wall;
};

struct StepReport {
  std::uint32_t graph = 0;  ///< The slowest rank's, in Profile::step_graphs.
  double traced_us = 0;
  TimeRange wall;
  bool wall_is_given = false;    ///< By the user, or by steps that were timed.
  std::int64_t timed_steps = 0;  ///< How many those were.
  std::array<double, budget_names.size()> budget_us{};
  std::array<double, phase_names.size()> phases_us{};
  /// Shares of the 16-bit peak: of the model's arithmetic, and of all that ran.
  std::optional<double> mfu;
  std::optional<double> hfu;
  std::vector<ModuleTime> modules;
  std::vector<ReplayedSpan> calls;  ///< One for each of the graph's, as are the next.
  std::vector<ReplayedSpan> activities;
  std::optional<StepPlan> plan;
  /// The step with each choice among the first findings: bit 0 of the index is finding 1.
  std::vector<double> wall_by_choice_us;

  [[nodiscard]] double of(BudgetEntry entry) const {
    return budget_us[static_cast<std::size_t>(entry)];
  }
  [[nodiscard]] double kernels_us() const {
    return of(BudgetEntry::matrix) + of(BudgetEntry::plain) + of(BudgetEntry::unknown);
  }
};

/// Where in the program a finding's time is spent.
struct CodePlace {
  std::string line;  ///< The user's own frame or, without one, a library's.
  std::string module;
  std::string op;
  double time_us = 0;
};

}  // namespace tensorpath

#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "analysis/step/editor.hpp"
#include "analysis/step/rank_step.hpp"
#include "analysis/step/replay.hpp"
#include "core/model/step_report.hpp"

namespace tensorpath {

using StepEdits = std::vector<const StepEdit*>;

/// A job's step as it is without the profiler, and as it would be after some fixes.
class JobStep {
 public:
  /// The profile must have a graph. `measured_us` is the user's own time for a step.
  JobStep(const Profile& profile, std::optional<double> measured_us);

  [[nodiscard]] const RankStep& slowest() const { return ranks_[slowest_]; }
  [[nodiscard]] const std::deque<RankStep>& ranks() const { return ranks_; }
  [[nodiscard]] const StepReport& report() const { return report_; }
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
  /// The part of a step that `us` is.
  [[nodiscard]] double share(double us) const {
    return report_.wall.likely > 0 ? us / report_.wall.likely : 0;
  }

  [[nodiscard]] double likely_wall_us(const StepEdits& edits) const;
  [[nodiscard]] double likely_saving_us(const StepEdit& edit) const {
    return report_.wall.likely - likely_wall_us({&edit});
  }
  [[nodiscard]] TimeRange wall(const StepEdits& edits) const;
  [[nodiscard]] TimeRange saving(const StepEdit& edit) const;

 private:
  [[nodiscard]] std::vector<Schedule> run(const StepEdits& edits, HostSpeed speed,
                                          FixOutlook outlook) const;
  [[nodiscard]] double wall_us(const StepEdits& edits, HostSpeed speed, FixOutlook outlook) const;
  [[nodiscard]] TimeRange range_around(double likely_us, double by_host_a, double by_host_b,
                                       double by_outlook_a, double by_outlook_b,
                                       double least_us) const;
  [[nodiscard]] double wall_with_host_us(double factor) const;
  [[nodiscard]] bool host_sets_pace() const;
  std::optional<double> timed_step_us();
  void fit_to(double measured_us);
  void scale_times(double host_factor, double gpu_factor);

  std::deque<RankStep> ranks_;
  bool in_step_ = false;  // whether the ranks' collectives match one for one
  std::size_t slowest_ = 0;
  double doubt_ = 1;                     // widens every range
  std::array<double, 3> unedited_us_{};  // by HostSpeed
  StepReport report_;
  std::vector<std::string> warnings_;
};

}  // namespace tensorpath

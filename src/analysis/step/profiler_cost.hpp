#pragma once

#include "core/model/step.hpp"

namespace tensorpath {

/// The host time that recording adds. docs/internals/steps.md has the method.
class ProfilerCost {
 public:
  explicit ProfilerCost(const StepGraph& graph);

  /// In the stretch up to a call and in the call itself, which together took `traced_us`.
  [[nodiscard]] double us(const HostCall& call, HostWork work, double traced_us) const;
  /// What a plain launch takes in this profile.
  [[nodiscard]] double launch_us() const { return launch_us_; }

 private:
  double launch_us_ = 0;
  double slowness_ = 1;
  bool is_timed_ = false;
  bool records_ops_ = false;
  bool is_compiled_ = false;
};

}  // namespace tensorpath

#pragma once

#include <cstdint>
#include <deque>
#include <set>

#include "readers/recording/activity.hpp"

namespace tensorpath::recording {

/// Finds an autotuner's trials: one problem, run with one algorithm after another.
class Trials {
 public:
  /// For every launch, in order. It may be marked later, up to its forget().
  void add(Activity& launch);
  void forget(const Activity& launch);

 private:
  void open_call(const Activity& launch);

  std::uint32_t problem_ = 0;
  std::uint32_t algorithm_ = 0;
  std::set<std::uint32_t> algorithms_;
  std::int64_t streak_ = 0;
  std::int64_t longest_streak_ = 0;
  bool trying_ = false;
  std::deque<Activity*> suspects_;
};

}  // namespace tensorpath::recording

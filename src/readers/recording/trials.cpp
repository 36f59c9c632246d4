#include "readers/recording/trials.hpp"

#include <algorithm>

namespace tensorpath::recording {

void Trials::open_call(const Activity& launch) {
  if (launch.problem != problem_) {
    *this = {};
    problem_ = launch.problem;
  }
  if (launch.algorithm != algorithm_) {
    if (trying_) longest_streak_ = std::max(longest_streak_, streak_);
    algorithm_ = launch.algorithm;
    trying_ = algorithms_.insert(algorithm_).second;
    streak_ = 0;
  }
  // If the last one tried is the best, its real calls follow at once.
  if (++streak_ > longest_streak_ && algorithms_.size() > 2) trying_ = false;
}

void Trials::add(Activity& launch) {
  constexpr std::size_t telling_count = 3;
  if (!launch.logged || launch.problem == 0) return;
  if (launch.opens_call) open_call(launch);
  if (!trying_ || launch.problem != problem_) return;
  suspects_.push_back(&launch);
  if (algorithms_.size() < telling_count) return;
  for (Activity* suspect : suspects_) suspect->trial = true;
  suspects_.clear();
}

void Trials::forget(const Activity& launch) {
  if (!suspects_.empty() && suspects_.front() == &launch) suspects_.pop_front();
}

}  // namespace tensorpath::recording

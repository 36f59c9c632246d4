#pragma once

#include <algorithm>
#include <deque>

#include "readers/recording/activity.hpp"

namespace tensorpath::recording {

/// Without cuDNN, PyTorch convolves by unfolding the input and calling cuBLAS. Those matmuls are
/// no layers of the user's, so advice about their sizes would be wrong.
class Unfolding {
 public:
  /// For each launch in turn, which is the front of `queue`: whether it is part of such a
  /// convolution.
  bool includes_front(const std::deque<Activity>& queue, bool is_matmul) {
    constexpr std::ptrdiff_t longest_call = 3;
    const Activity& launch = queue.front();
    if (!is_matmul) {
      follows_unfold_ = launch.hint == Hint::unfolds;
      return follows_unfold_ || launch.hint == Hint::folds;
    }
    // The data gradient multiplies first, and folds the result.
    return follows_unfold_ ||
           std::any_of(queue.begin(), queue.begin() + std::min(longest_call + 1, std::ssize(queue)),
                       [](const Activity& next) { return next.hint == Hint::folds; });
  }

 private:
  bool follows_unfold_ = false;
};

}  // namespace tensorpath::recording

#pragma once

#include "model/finding.hpp"

namespace tensorpath {

/// A predicted time with its uncertainty. In a sum, the parts' errors partly cancel.
class Estimate {
 public:
  Estimate() = default;
  /// `spread` is the standard deviation of the logarithm: 0.1 is about 10%.
  Estimate(double us, double spread)
      : us_(us), error_sum_(us * spread), error_squares_(error_sum_ * error_sum_) {}

  [[nodiscard]] double us() const { return us_; }
  [[nodiscard]] double spread() const;

  Estimate& operator+=(const Estimate& other);
  friend Estimate operator+(Estimate a, const Estimate& b) { return a += b; }
  friend Estimate operator*(const Estimate& estimate, double factor) {
    return {estimate.us_ * factor, estimate.spread()};
  }
  /// For a ratio of two predictions for one shape, whose errors are mostly the same error.
  friend Estimate operator/(const Estimate& after, const Estimate& before);

  [[nodiscard]] Estimate widened(double extra_spread) const;
  /// For a change that only gives a library more choices, so that it cannot make the op slower.
  [[nodiscard]] Estimate at_most(double us) const { return us_ < us ? *this : Estimate(us, 0.05); }

 private:
  double us_ = 0;
  double error_sum_ = 0;
  double error_squares_ = 0;
};

/// What is saved if work that took `before_us` comes to take `after`.
Saving saving_between(double before_us, const Estimate& after);

}  // namespace tensorpath

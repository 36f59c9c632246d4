#include "cost/estimate.hpp"

#include <algorithm>
#include <cmath>

namespace tensorpath {
namespace {

// A network's ops share kernels and sizes, so their errors are far from independent.
constexpr double error_correlation = 0.25;
// A 90% interval, were the errors normal.
constexpr double deviations = 1.645;
// The same step, recorded twice, differs by a few percent.
constexpr double measurement_noise = 0.03;

}  // namespace

double Estimate::spread() const {
  if (us_ <= 0) return 0;
  return std::sqrt(((1 - error_correlation) * error_squares_) +
                   (error_correlation * error_sum_ * error_sum_)) / us_;
}

Estimate& Estimate::operator+=(const Estimate& other) {
  us_ += other.us_;
  error_sum_ += other.error_sum_;
  error_squares_ += other.error_squares_;
  return *this;
}

Estimate operator/(const Estimate& after, const Estimate& before) {
  return {after.us_ / before.us_, std::max(after.spread(), before.spread())};
}

Estimate Estimate::widened(double extra_spread) const {
  return {us_, std::hypot(spread(), extra_spread)};
}

Saving saving_between(double before_us, const Estimate& after) {
  const double factor = std::exp(deviations * after.spread());
  const double noise = measurement_noise * before_us;
  const auto saved = [&](double after_us) { return std::clamp(before_us - after_us, 0.0, before_us); };
  return {.low = saved((after.us() * factor) + noise),
          .likely = saved(after.us()),
          .high = saved(std::max(after.us() / factor - noise, after.us() / (2 * factor)))};
}

}  // namespace tensorpath

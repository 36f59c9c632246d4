#include "model/profile.hpp"

#include <algorithm>

#include "base/numbers.hpp"

namespace tensorpath {

void Work::add(const Work& other) {
  add_saturating(launches, other.launches);
  add_saturating(calls, other.calls);
  add_saturating(time_ns, other.time_ns);
  grid = std::max(grid, other.grid);
}

void Totals::add(std::int64_t count, Unit unit, std::int64_t duration_ns) {
  add_saturating(launches, count);
  add_saturating(time_ns[index_of(unit)], duration_ns);
}

void Totals::add(const Totals& other) {
  add_saturating(launches, other.launches);
  for (std::size_t unit = 0; unit < time_ns.size(); ++unit)
    add_saturating(time_ns[unit], other.time_ns[unit]);
}

double Totals::us(Unit unit) const { return to_us(time_ns[index_of(unit)]); }

double Totals::kernel_us() const {
  std::int64_t total = 0;
  for (const std::int64_t ns : time_ns) add_saturating(total, ns);
  return to_us(total);
}

Totals Profile::totals() const {
  Totals totals;
  for (const auto& [key, row] : work)
    totals.add(row.launches, kernels[key.kernel].unit, row.time_ns);
  return totals;
}

std::vector<Work> Profile::work_by_kernel() const {
  std::vector<Work> sums(kernels.size());
  for (const auto& [key, row] : work) sums[key.kernel].add(row);
  return sums;
}

double Profile::share_base_us() const {
  const Totals sums = totals();
  if (missing_ns > 0) return sums.kernel_us() + to_us(copy_ns) + to_us(missing_ns);
  return sums.computing_us();
}

}  // namespace tensorpath

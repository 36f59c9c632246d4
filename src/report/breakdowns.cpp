#include "report/breakdowns.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/numbers.hpp"
#include "base/text.hpp"

namespace tensorpath {

std::vector<ProcessRow> process_rows(const Profile& profile) {
  std::vector<ProcessRow> rows;
  rows.reserve(profile.processes.size());
  for (const Process& process : profile.processes) rows.push_back({&process});
  for (const auto& [key, work] : profile.work)
    rows[profile.gpus[key.gpu].process].totals.add(work.launches, profile.kernels[key.kernel].unit,
                                                   work.time_ns);
  std::ranges::stable_sort(rows, {}, [](const ProcessRow& row) { return row.process->rank; });
  return rows;
}

std::vector<RangeRow> range_rows(const Profile& profile) {
  std::map<std::string_view, RangeRow> by_name;
  for (const Range& range : profile.ranges) {
    add_saturating(by_name[range.name].calls, range.calls);
    if (range.totals.launches == 0) continue;
    // A set, so that a range inside its namesake counts once.
    std::set<std::string_view> around{range.name};
    for (auto parent = range.parent; parent; parent = profile.ranges[*parent].parent)
      around.insert(profile.ranges[*parent].name);
    for (const std::string_view name : around) by_name[name].totals.add(range.totals);
  }
  std::vector<RangeRow> rows;
  for (const auto& [name, row] : by_name) {
    if (row.totals.launches > 0) rows.push_back({std::string(name), row.calls, row.totals});
  }
  std::ranges::stable_sort(rows, std::greater{},
                           [](const RangeRow& row) { return row.totals.kernel_us(); });
  return rows;
}

std::string matrix_share(const Totals& totals) {
  const double base_us = totals.computing_us();
  return base_us > 0 ? format_share(totals.us(Unit::matrix) / base_us) : "";
}

}  // namespace tensorpath

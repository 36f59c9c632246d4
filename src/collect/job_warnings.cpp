#include "collect/job_warnings.hpp"

#include <fmt/format.h>

#include <map>
#include <set>

namespace tensorpath {

std::vector<std::string> job_warnings(const std::vector<Process>& processes) {
  std::set<std::string_view> jobs;
  std::map<int, std::set<std::string_view>> runs_by_rank;
  int ranks = 0;
  for (const Process& process : processes) {
    if (process.format != SourceFormat::recording) continue;
    if (process.rank) {
      runs_by_rank[*process.rank].insert(process.run);
    } else {
      jobs.insert(process.job);
    }
    ranks = std::max(ranks, process.ranks.value_or(0));
  }
  // Not every launcher gives the ranks on different hosts one job id, so ranks speak for
  // themselves.
  std::size_t runs = jobs.size();
  for (const auto& [rank, its_runs] : runs_by_rank) runs = std::max(runs, its_runs.size());
  std::vector<std::string> warnings;
  if (runs > 1)
    warnings.push_back(
        fmt::format("these recordings are of {} separate runs, whose times are added up", runs));
  if (!runs_by_rank.empty() && std::ssize(runs_by_rank) < ranks)
    warnings.push_back(
        fmt::format("these recordings cover {} of the job's {} ranks", runs_by_rank.size(), ranks));
  return warnings;
}

}  // namespace tensorpath

#include "core/base/spelling.hpp"

#include <algorithm>

#include "core/base/text.hpp"

namespace tensorpath {
namespace {

/// In insertions, deletions, replacements and swaps of neighbours.
std::size_t typing_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<std::size_t>> cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1,
                             cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}

}  // namespace

std::string nearest_name(std::string_view typed, const std::vector<std::string>& names) {
  constexpr std::size_t longest = 100;
  constexpr std::size_t telling_start = 4;
  if (typed.size() > longest) return {};
  const std::string lower = to_lower(typed);
  std::size_t least = std::clamp<std::size_t>(lower.size() / 3, 1, 3) + 1;
  std::string nearest;
  for (const std::string& name : names) {
    const std::string other = to_lower(name);
    const bool is_start = lower.size() >= telling_start && other.starts_with(lower);
    const std::size_t distance = is_start && other != lower ? 1 : typing_distance(lower, other);
    // A slip is seldom in the first letter.
    const bool starts_better =
        !nearest.empty() && other[0] == lower[0] && to_lower(nearest)[0] != lower[0];
    if (distance > least || (distance == least && !starts_better)) continue;
    least = distance;
    nearest = name;
  }
  return nearest;
}

std::string did_you_mean(std::string_view typed, const std::vector<std::string>& names) {
  const std::string nearest = nearest_name(typed, names);
  return nearest.empty() ? "" : " (did you mean " + nearest + "?)";
}

}  // namespace tensorpath

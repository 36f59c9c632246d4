#include "capture/launcher/rhythm.hpp"

#include <algorithm>
#include <array>
#include <tuple>
#include <unordered_map>
#include <vector>

namespace tensorpath::record {
namespace {

/// When one kernel was launched. An age counts the launches since, so the newest has 0.
struct Appearances {
  std::array<std::int64_t, 3> latest_ages{};
  std::size_t count = 0;
  std::int64_t oldest_age = 0;
  // Only as far back as is judged:
  std::int64_t judged_age = -1;
  std::int64_t least_gap = INT64_MAX;
  std::int64_t most_gap = 0;

  [[nodiscard]] std::int64_t last_gap() const { return latest_ages[1] - latest_ages[0]; }
  [[nodiscard]] bool goes_on() const {
    return count >= 2 &&
           (latest_ages[0] < last_gap() || about_as_many(latest_ages[0] + 1, last_gap()));
  }
  [[nodiscard]] bool repeats() const {
    return count >= 3 && goes_on() && about_as_many(last_gap(), latest_ages[2] - latest_ages[1]);
  }
};
using AppearancesByKernel = std::unordered_map<std::uint32_t, Appearances>;

void newest_first(std::span<const std::uint32_t> kernels, auto visit) {
  for (std::size_t age = 0; age < kernels.size(); ++age)
    visit(kernels[kernels.size() - 1 - age], static_cast<std::int64_t>(age));
}

/// How far back a step must have kept its pace. Nothing, while a longer round has come only twice.
std::optional<std::int64_t> age_to_judge(const AppearancesByKernel& seen, std::int64_t least_age) {
  std::int64_t age = least_age;
  std::int64_t unsettled_gap = 0;
  for (const auto& [kernel, each] : seen) {
    if (each.repeats()) age = std::max(age, each.latest_ages[2]);
    if (each.count == 2 && each.goes_on()) unsettled_gap = std::max(unsettled_gap, each.last_gap());
  }
  return unsettled_gap > age ? std::nullopt : std::optional(age);
}

/// A kernel that runs once in the forward pass and once in the backward may be evenly spaced too.
bool rounds_are_alike(std::span<const std::uint32_t> kernels, const Appearances& anchor) {
  constexpr double least_shared = 0.7;
  const auto [end, middle, begin] = anchor.latest_ages;
  std::unordered_map<std::uint32_t, std::int64_t> unmatched;
  std::int64_t shared = 0;
  for (std::int64_t age = end; age < begin; ++age) {
    std::int64_t& left = unmatched[kernels[kernels.size() - 1 - static_cast<std::size_t>(age)]];
    shared += age >= middle && left > 0 ? 1 : 0;
    left += age < middle ? 1 : -1;
  }
  return static_cast<double>(shared) >= least_shared * static_cast<double>(middle - end);
}

}  // namespace

std::optional<Rhythm> find_rhythm(std::span<const std::uint32_t> kernels, std::size_t least,
                                  std::span<const std::uint32_t> known) {
  AppearancesByKernel seen;
  newest_first(kernels, [&](std::uint32_t kernel, std::int64_t age) {
    Appearances& each = seen[kernel];
    if (each.count < each.latest_ages.size()) each.latest_ages[each.count] = age;
    ++each.count;
    each.oldest_age = age;
  });
  const std::optional<std::int64_t> judged =
      age_to_judge(seen, static_cast<std::int64_t>(least) - 1);
  if (!judged) return std::nullopt;
  newest_first(kernels, [&](std::uint32_t kernel, std::int64_t age) {
    Appearances& each = seen[kernel];
    if (each.judged_age >= *judged) return;
    if (each.judged_age >= 0) {
      each.least_gap = std::min(each.least_gap, age - each.judged_age);
      each.most_gap = std::max(each.most_gap, age - each.judged_age);
    }
    each.judged_age = age;
  });
  // Among equals, the kernel that the program launched first is likeliest to open its step.
  std::vector<std::tuple<bool, std::int64_t, std::int64_t, std::uint32_t>> candidates;
  for (const auto& [kernel, each] : seen) {
    if (each.repeats() && each.judged_age >= *judged &&
        about_as_many(each.least_gap, each.most_gap))
      candidates.emplace_back(std::ranges::count(known, kernel) == 0, each.last_gap(),
                              -each.oldest_age, kernel);
  }
  std::ranges::sort(candidates);
  for (const auto& [is_new, launches, order, kernel] : candidates) {
    if (rounds_are_alike(kernels, seen[kernel])) return Rhythm{kernel, launches};
  }
  return std::nullopt;
}

}  // namespace tensorpath::record

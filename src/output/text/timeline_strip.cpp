#include "output/text/timeline_strip.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "core/base/text.hpp"
#include "output/text/wording.hpp"

namespace tensorpath {
namespace {

using Segments = std::vector<const Timeline::Segment*>;

std::string strip_of(const Segments& segments, std::size_t width) {
  constexpr std::string_view marks = "#-Dc?";  // in the order of Unit
  const std::int64_t start = std::ranges::min(segments, {}, &Timeline::Segment::start_ns)->start_ns;
  const std::int64_t end = std::ranges::max(segments, {}, &Timeline::Segment::end_ns)->end_ns;
  const double slice_ns =
      std::max(1.0, static_cast<double>(end - start)) / static_cast<double>(width);
  std::vector<std::array<double, unit_names.size()>> slices(width);
  for (const Timeline::Segment* segment : segments) {
    const double from = static_cast<double>(segment->start_ns - start) / slice_ns;
    const double to = static_cast<double>(segment->end_ns - start) / slice_ns;
    for (auto i = static_cast<std::size_t>(from);
         i < width && static_cast<double>(i) < to && from < to; ++i) {
      const double part =
          (std::min(to, static_cast<double>(i + 1)) - std::max(from, static_cast<double>(i))) /
          (to - from);
      for (std::size_t unit = 0; unit < marks.size(); ++unit)
        slices[i][unit] += part * static_cast<double>(segment->time_ns[unit]);
    }
  }
  std::string strip;
  for (const auto& slice : slices) {
    const bool idle = std::accumulate(slice.begin(), slice.end(), 0.0) < slice_ns / 2;
    strip += idle
                 ? '.'
                 : marks[static_cast<std::size_t>(std::ranges::max_element(slice) - slice.begin())];
  }
  return fmt::format("{} {:>8}", strip, format_time(static_cast<double>(end - start) / 1e3));
}

}  // namespace

std::vector<std::string> timeline_strips(const Profile& profile, const Timeline& timeline,
                                         std::size_t width) {
  std::map<std::uint32_t, Segments> by_gpu;
  for (const auto& [lane, segments] : timeline.lanes()) {
    for (const Timeline::Segment& segment : segments) by_gpu[lane.first].push_back(&segment);
  }
  if (by_gpu.empty()) return {};
  constexpr std::size_t margins = 19;
  std::vector<std::string> lines{fmt::format(
      "Timeline  # {}   - other cores   c communication   ? unknown   . mostly no kernel",
      matrix_units_name(profile))};
  bool judged_anew = false;
  for (const auto& [gpu, segments] : by_gpu) {
    Totals drawn;
    for (const Timeline::Segment* segment : segments)
      drawn.add({segment->launches, segment->time_ns});
    judged_anew |= drawn.time_ns != profile.totals(profile.gpus[gpu]).time_ns;
    const std::optional<int> rank = profile.processes[profile.gpus[gpu].process].rank;
    lines.push_back(fmt::format("{:10}{}",
                                rank ? fmt::format("rank {}", *rank) : fmt::format("GPU {}", gpu),
                                strip_of(segments, width - margins)));
  }
  if (judged_anew)
    lines.emplace_back(
        "The timeline shows what each trace tells by itself, without the other files or --device.");
  return lines;
}

}  // namespace tensorpath

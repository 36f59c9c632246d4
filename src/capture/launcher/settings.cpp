#include "capture/launcher/settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/base/numbers.hpp"
#include "core/base/text.hpp"

namespace tensorpath::record {

std::string RecorderSettings::text() const {
  return fmt::format("{},{},{},{},{},{:d},{:d},{:d},{:d},{:d},{:d},{},{},{}", job, run, started_ns,
                     delay_ns, duration_ns, from_start, shapes, overwrite, ops, whole, counters,
                     steps, fmt::join(replaced, "/"), output);
}

std::optional<RecorderSettings> RecorderSettings::parse(std::string_view text) {
  const std::vector<std::string_view> fields = split(text, ',');
  if (fields.size() < 14) return std::nullopt;
  const auto number = [&](std::size_t i) {
    return parse_number<std::int64_t>(fields[i]).value_or(0);
  };
  // The path comes last, with any commas of its own.
  const auto path_at = static_cast<std::size_t>(fields[13].data() - text.data());
  const std::vector<std::string_view> replaced = split(fields[12], '/');
  return RecorderSettings{.job = std::string(fields[0]),
                          .run = std::string(fields[1]),
                          .started_ns = number(2),
                          .delay_ns = number(3),
                          .duration_ns = number(4),
                          .from_start = number(5) != 0,
                          .shapes = number(6) != 0,
                          .overwrite = number(7) != 0,
                          .ops = number(8) != 0,
                          .whole = number(9) != 0,
                          .counters = number(10) != 0,
                          .steps = static_cast<std::uint32_t>(number(11)),
                          .replaced = {replaced.begin(), replaced.end()},
                          .output = std::string(text.substr(path_at))};
}

}  // namespace tensorpath::record

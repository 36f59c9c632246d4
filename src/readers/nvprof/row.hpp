#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tensorpath::nvprof {

/// A row of a summary or of a GPU trace.
struct Row {
  std::string name;
  std::int64_t duration_ns = 0;
  /// In a summary:
  std::string group;  ///< "GPU activities", "API calls" and so on; empty if the row does not say.
  std::optional<double> percent;
  std::int64_t calls = 1;
  /// In a trace:
  std::optional<std::int64_t> start_ns;
  std::string device;  ///< "TITAN Xp (0)"
  int stream = 0;
  std::array<std::int64_t, 3> grid{};
};

/// What one line turned out to be.
struct ParsedLine {
  enum class Kind : std::uint8_t { other, header, row, damaged };
  Kind kind = Kind::other;
  Row row;
};

/// A number with a decimal point or a decimal comma.
std::optional<double> parse_decimal(std::string_view text);
/// Nanoseconds in one "us", "ms" and so on.
std::optional<double> unit_in_ns(std::string_view unit);
/// `value` x `unit_ns`, if it is a time that can be real.
std::optional<std::int64_t> scaled_time(std::optional<double> value, double unit_ns);

}  // namespace tensorpath::nvprof

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The cells of the tables that profilers print.
namespace tensorpath {

struct SplitLine {
  std::vector<std::string> cells{1};
  bool open_quote = false;
};

/// One line of CSV.
SplitLine split_cells(std::string_view line, char separator);

/// A number with a decimal point or a decimal comma.
std::optional<double> parse_decimal(std::string_view text);
/// Nanoseconds in one "us", "ms" and so on.
std::optional<double> unit_in_ns(std::string_view unit);
/// `value` x `unit_ns`, if it is a time that can be real.
std::optional<std::int64_t> scaled_time(std::optional<double> value, double unit_ns);

/// "TITAN Xp (0)" without its number.
std::string_view device_name_in(std::string_view cell);

}  // namespace tensorpath

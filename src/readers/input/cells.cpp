#include "readers/input/cells.hpp"

#include <algorithm>
#include <cmath>

#include "base/limits.hpp"
#include "base/numbers.hpp"

namespace tensorpath {

SplitLine split_cells(std::string_view line, char separator) {
  SplitLine result;
  for (std::size_t i = 0; i < line.size(); ++i) {
    std::string& cell = result.cells.back();
    if (line[i] == separator && !result.open_quote) {
      result.cells.emplace_back();
    } else if (line[i] != '"') {
      cell += line[i];
    } else if (result.open_quote && line.substr(i).starts_with("\"\"")) {
      cell += line[i++];
    } else {
      result.open_quote = !result.open_quote;
    }
  }
  return result;
}

std::optional<double> parse_decimal(std::string_view text) {
  std::string number(text);
  // nvprof groups no digits, but a spreadsheet may: of two kinds of mark, the last is the point.
  const std::size_t point = number.rfind('.');
  const std::size_t comma = number.rfind(',');
  if (point != std::string::npos && comma != std::string::npos) {
    std::erase(number, point > comma ? ',' : '.');
  }
  std::ranges::replace(number, ',', '.');
  return parse_number<double>(number);
}

std::optional<double> unit_in_ns(std::string_view unit) {
  if (unit == "ns") return 1;
  if (unit == "us") return 1e3;
  if (unit == "ms") return 1e6;
  if (unit == "s") return 1e9;
  return std::nullopt;
}

std::optional<std::int64_t> scaled_time(std::optional<double> value, double unit_ns) {
  if (!value || *value < 0 || *value * unit_ns > static_cast<double>(limits::duration_ns)) {
    return std::nullopt;
  }
  return std::llround(*value * unit_ns);
}

std::string_view device_name_in(std::string_view cell) { return cell.substr(0, cell.rfind(" (")); }

}  // namespace tensorpath

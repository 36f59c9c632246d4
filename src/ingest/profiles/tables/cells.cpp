#include "ingest/profiles/tables/cells.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/limits.hpp"
#include "core/base/numbers.hpp"
#include "core/patterns/pattern.hpp"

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

std::optional<double> parse_grouped(std::string_view text) {
  std::string number(text);
  std::erase_if(number, [](char c) { return c == ' ' || c == '\''; });
  const std::size_t mark = number.find_last_of(".,");
  const bool groups = mark != std::string::npos && number.size() - mark == 4 && mark > 0 &&
                      number[0] != '0' && number.find_first_of("eE") == std::string::npos &&
                      number.find_first_of(".,") <= 3 &&
                      number[number.find_first_of(".,")] == number[mark];
  if (groups) std::erase(number, char{number[mark]});
  return parse_decimal(number);
}

std::optional<std::int64_t> time_with_unit(std::string_view cell) {
  const std::size_t digits = cell.find_last_of("0123456789.") + 1;
  const std::optional<double> unit = unit_in_ns(cell.substr(digits));
  return unit ? scaled_time(parse_decimal(cell.substr(0, digits)), *unit) : std::nullopt;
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

std::string Columns::key_of(std::string_view name) {
  std::string key = to_lower(name);
  std::erase_if(key, [](char c) { return c == ' ' || c == '_'; });
  return key;
}

std::optional<Columns> Columns::from_header(std::string_view line,
                                            std::initializer_list<std::string_view> required) {
  for (const char separator : {',', ';', '\t', '|'}) {
    Columns columns;
    columns.separator_ = separator;
    for (const std::string& name : split_cells(line, separator).cells) {
      columns.index_of_name_.emplace(key_of(trim(name)), columns.names_.size());
      columns.names_.emplace_back(trim(name));
    }
    if (columns.names_.size() > 1 &&
        std::ranges::all_of(required, [&](std::string_view name) { return columns.has(name); }))
      return columns;
  }
  return std::nullopt;
}

std::string_view Columns::cell(const SplitLine& row, std::string_view name) const {
  const auto found = index_of_name_.find(key_of(name));
  return found == index_of_name_.end() || found->second >= row.cells.size()
             ? ""
             : trim(row.cells[found->second]);
}

bool names_a_total(std::string_view cell) {
  // In lower case, a kernel could be called so.
  static const Pattern total(R"(^\**(?:[TSG](?i:otals?|um|ubtotal|rand total)|total:):?\**$)");
  return cell.size() < 20 && total.found_in(trim(cell));
}

std::string_view device_name_in(std::string_view cell) { return cell.substr(0, cell.rfind(" (")); }

}  // namespace tensorpath

#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/text.hpp"

// The cells of the tables that profilers print.
namespace tensorpath {

struct SplitLine {
  std::vector<std::string> cells{1};
  bool open_quote = false;
};

/// One line of CSV.
SplitLine split_cells(std::string_view line, char separator);

/// A title without the quote and the separators that a spreadsheet saves after it.
inline std::string_view without_empty_cells(std::string_view line) {
  return line.substr(0, line.find_last_not_of("\",;\t ") + 1);
}

/// A number with a decimal point or a decimal comma.
std::optional<double> parse_decimal(std::string_view text);
/// A number that has at most two decimals, so that a mark before three digits groups them.
std::optional<double> parse_grouped(std::string_view text);
/// Such as "1.2376ms".
std::optional<std::int64_t> time_with_unit(std::string_view cell);
/// Nanoseconds in one "us", "ms" and so on.
std::optional<double> unit_in_ns(std::string_view unit);
/// `value` x `unit_ns`, if it is a time that can be real.
std::optional<std::int64_t> scaled_time(std::optional<double> value, double unit_ns);

/// The columns of a CSV table, by their names.
class Columns {
 public:
  /// The table that `line` heads, if it has all these columns under one of the usual separators.
  static std::optional<Columns> from_header(std::string_view line,
                                            std::initializer_list<std::string_view> required);

  [[nodiscard]] SplitLine split(std::string_view line) const {
    return split_cells(line, separator_);
  }
  /// Empty if the table or the row lacks it.
  [[nodiscard]] std::string_view cell(const SplitLine& row, std::string_view name) const;
  [[nodiscard]] bool has(std::string_view name) const {
    return index_of_name_.contains(key_of(name));
  }
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

 private:
  /// "Kernel Name", "Kernel_Name" and "kernelname" are one column.
  static std::string key_of(std::string_view name);

  char separator_ = ',';
  std::vector<std::string> names_;
  std::map<std::string, std::size_t> index_of_name_;
};

/// Whether a cell labels a row that someone added to sum up the others.
bool names_a_total(std::string_view cell);

/// "TITAN Xp (0)" without its number.
std::string_view device_name_in(std::string_view cell);

}  // namespace tensorpath

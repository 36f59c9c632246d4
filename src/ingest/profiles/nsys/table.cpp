#include "ingest/profiles/nsys/table.hpp"

#include <algorithm>

#include "core/base/input_error.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"
#include "ingest/profiles/tables/cells.hpp"

namespace tensorpath::nsys {
namespace {

bool is_numeral(std::string_view word) {
  return !word.empty() && is_digit(word[0]) &&
         word.find_first_not_of("0123456789.,' %eE+-") == std::string_view::npos;
}

/// The names in a text header, which may have single spaces both within and between them.
std::vector<std::string> split_header(std::string_view line) {
  std::vector<std::string> names;
  for (const std::string_view word : split_words(line)) {
    const bool continues = !names.empty() && (word.starts_with('(') || names.back() == "total" ||
                                              names.back() == "num");
    if (continues) {
      names.back().append(" ").append(word);
    } else {
      names.emplace_back(word);
    }
  }
  return names;
}

char separator_in(std::string_view header) {
  char found = ' ';
  for (const char separator : {'\t', '|', ';', ','}) {
    if (std::ranges::count(header, separator) > 2) found = separator;
  }
  // An editor has turned a text table's spaces into tabs.
  const auto has = [&](std::string_view part) { return contains(trim(header), part); };
  return found == '\t' && (has("\t ") || has(" \t") || has("\t\t")) ? ' ' : found;
}

LinePrefix prefix_of(std::string_view header, std::string_view lower, char separator) {
  static const Pattern first(R"(\b(?:time ?\(%\)|start ?\())");
  LinePrefix prefix;
  const auto found = first.search(lower);
  if (!found) return prefix;
  const auto at = static_cast<std::size_t>(found->front().data() - lower.data());
  if (separator == ' ') {
    prefix.learn(header, header.substr(at));
  } else {
    prefix.learn_before_cell(header, at);
  }
  return prefix;
}

/// "120 000 000" as one word. Columns are then at least two spaces apart.
std::string without_grouping_spaces(std::string_view line) {
  static const Pattern grouped(R"((?<![\w.,])\d{1,3}(?: \d{3})++(?!\w))");
  std::string joined;
  if (!contains(line, "  ")) return joined.append(line);
  while (const auto found = grouped.search(line)) {
    const std::string_view number = found->front();
    joined.append(line.begin(), number.begin());
    std::ranges::remove_copy(number, std::back_inserter(joined), ' ');
    line = {number.end(), line.end()};
  }
  return joined.append(line);
}

}  // namespace

std::optional<Table> Table::from_header(std::string_view line) {
  if (line.size() > 4096 || !contains(line, "(")) return std::nullopt;
  std::string lower = to_lower(line);
  if (!contains(lower, "total time") && !contains(lower, "duration")) return std::nullopt;
  Table table;
  table.separator_ = separator_in(lower);
  table.prefix_ = prefix_of(line, lower, table.separator_);
  lower = to_lower(table.prefix_.strip(line));
  const Cells names =
      table.separator_ == ' ' ? split_header(lower) : split_cells(lower, table.separator_).cells;
  for (const std::string& cell : names) {
    const std::size_t open = std::min(cell.find('('), cell.size());
    std::string unit = cell.substr(open);
    std::erase_if(unit, [](char c) { return c == '(' || c == ')' || c == ' '; });
    const std::string name(trim(std::string_view(cell).substr(0, open)));
    table.columns_.push_back({name == "average" ? "avg" : name, unit});
  }
  const bool summary = table.has("time") && table.has("total time");
  if (summary && table.has("instances") && table.has("name")) table.kind_ = Kind::kernels;
  if (summary && (table.has("count") || table.has("operations")) && table.has("operation"))
    table.kind_ = Kind::copies;
  if (table.has("start") && table.has("duration") && table.has("grdx") && table.has("name"))
    table.kind_ = Kind::trace;
  if (!summary && table.kind_ != Kind::trace) return std::nullopt;
  // Old versions name the unit in the title, and it is always this one.
  const std::string total_unit = summary ? table.columns_[table.position("total time")].unit : "";
  for (Column& column : table.columns_) {
    if (summary && column.unit.empty()) column.unit = total_unit.empty() ? "ns" : total_unit;
  }
  return table;
}

/// A trace has empty cells, and a paste may not keep their places. But its rows all have leading
/// numbers, then the device, then its context and stream, and the name.
Table::Cells Table::split_trace_row(std::string_view line) const {
  static const Pattern row(
      R"((?:^|\s)((?:\d[\d.,']*\s+){2,32})(?:(?:Pageable|Pinned|Device|Array|Managed|Static|Unknown)\s+)*)"
      R"((\D.{0,80}?\(\d+\))(?:\s+\d+){0,2}\s+(\d+)\s+(\D.*))");
  const auto found = row.search(line);
  if (!found) return split_summary_row(line.substr(0, 40));
  Cells cells(columns_.size());
  const std::vector<std::string_view> numbers = split_words((*found)[1]);
  const bool is_copy = (*found)[4].starts_with('[');
  std::copy_n(numbers.begin(), std::min(is_copy ? 2 : numbers.size(), cells.size()), cells.begin());
  if (has("device")) cells[position("device")] = trim((*found)[2]);
  if (has("strm")) cells[position("strm")] = (*found)[3];
  cells.back() = trim((*found)[4]);
  return cells;
}

/// A summary's row is numbers and then a name, wherever in the line it starts.
Table::Cells Table::split_summary_row(std::string_view line) const {
  const std::vector<std::string_view> words = split_words(line);
  const std::size_t wanted =
      columns_.size() - 1 + (has("gridxyz") ? 2 : 0) + (has("blockxyz") ? 2 : 0);
  std::size_t run = 0;
  std::size_t longest = 0;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (!is_numeral(words[i]) && run >= wanted) {
      Cells cells(words.begin() + static_cast<std::ptrdiff_t>(i - wanted),
                  words.begin() + static_cast<std::ptrdiff_t>(i));
      cells.resize(columns_.size() - 1);  // the grid and the block come last, and are not used
      cells.emplace_back(trim(line.substr(words[i].data() - line.data())));
      return cells;
    }
    run = is_numeral(words[i]) ? run + 1 : 0;
    longest = std::max(longest, run);
  }
  return longest >= 2 && is_numeral(words[0]) ? Cells{std::string(words[0])} : Cells{};
}

Table::Cells Table::split_csv_row(std::string_view line) const {
  SplitLine split = split_cells(line, separator_);
  Cells cells = std::move(split.cells);
  while (cells.size() > columns_.size() && trim(cells.back()).empty()) cells.pop_back();
  // Numbers that were aligned to the right start with a tab, or do not, whatever the header does.
  if (separator_ == '\t' && cells[0].empty() && !columns_[0].name.empty())
    cells.erase(cells.begin());
  if (separator_ == '\t' && columns_[0].name.empty() && cells.size() + 1 == columns_.size())
    cells.emplace(cells.begin());
  // A name whose quotes were lost is in several cells.
  for (; cells.size() > columns_.size() && columns_.back().name == "name"; cells.pop_back())
    cells[cells.size() - 2] += separator_ + cells.back();
  if (cells.size() < 2) return {};
  for (std::string& cell : cells) cell = std::string(trim(cell));
  // Other output may have run into the first cell. A space between digits only groups them.
  if (columns_[0].name != "name" && !is_numeral(cells[0]) && !names_a_total(cells[0]))
    cells[0] = cells[0].substr(cells[0].rfind(' ') + 1);
  if (split.open_quote) cells.resize(1);
  return cells;
}

std::optional<Table::Cells> Table::split_row(std::string_view line) {
  line = prefix_.strip(line);
  Cells cells;
  if (separator_ != ' ') {
    cells = split_csv_row(line);
  } else if (kind_ == Kind::trace) {
    cells = split_trace_row(without_grouping_spaces(line));
  } else {
    // A grid of "1 128 128" is not one number, and shows in there being too few.
    cells = split_summary_row(without_grouping_spaces(line));
    if (cells.size() < columns_.size()) cells = split_summary_row(line);
  }
  if (cells.empty()) return std::nullopt;
  const bool whole = cells.size() == columns_.size();
  if (!is_numeral(whole ? text(cells, kind_ == Kind::trace ? "duration" : "total time")
                        : cells[0])) {
    // Other output ran into a row, and moved its cells.
    const bool is_mostly_numbers =
        2 * std::ranges::count_if(cells, is_numeral) > std::ssize(columns_);
    return whole && is_mostly_numbers ? std::optional(Cells{cells[0]}) : std::nullopt;
  }
  // Digits are grouped as the locale has it. A percentage is too small for that, so it shows the
  // decimal mark.
  const std::string_view percent = text(cells, "time");
  if (const std::size_t mark = percent.find_first_of(".,"); mark != std::string::npos)
    decimal_mark_ = percent[mark];
  if (const std::string_view size = text(cells, "stcsmem"); size.size() > 1 && !is_digit(size[1]))
    decimal_mark_ = size[1] == ',' ? ',' : '.';
  return cells;
}

std::size_t Table::position(std::string_view column) const {
  return std::ranges::find(columns_, column, &Column::name) - columns_.begin();
}

std::string_view Table::text(const Cells& row, std::string_view column) const {
  return row.size() == columns_.size() && has(column) ? std::string_view(row[position(column)])
                                                      : "";
}

std::optional<double> Table::number(const Cells& row, std::string_view column) const {
  std::string digits(text(row, column));
  // Nanoseconds are whole, so a mark before three or more digits groups them.
  const std::size_t mark = digits.find_last_of(".,");
  const bool whole = has(column) && columns_[position(column)].unit == "ns" &&
                     mark != std::string::npos && digits.size() - mark > 3 &&
                     digits.find_first_of("eE") == std::string::npos;
  std::erase_if(digits, [&](char c) {
    return contains(".,'% ", std::string_view(&c, 1)) && (whole || c != decimal_mark_);
  });
  std::ranges::replace(digits, ',', '.');
  return parse_number<double>(digits);
}

double Table::unit_ns(std::string_view column) const {
  std::string unit = has(column) ? columns_[position(column)].unit : "ns";
  for (const std::string_view micro : {"\u00b5", "\u03bc"}) replace_all(unit, micro, "u");
  if (unit.ends_with("sec")) unit.resize(unit.size() - 2);
  if (const std::optional<double> ns = unit_in_ns(unit)) return *ns;
  throw InputError("this Nsight Systems table has times in an unknown unit: " + shorten(unit, 20));
}

std::optional<std::int64_t> Table::time_ns(const Cells& row, std::string_view column) const {
  return scaled_time(number(row, column), unit_ns(column));
}

}  // namespace tensorpath::nsys

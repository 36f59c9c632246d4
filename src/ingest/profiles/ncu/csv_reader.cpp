#include <fmt/format.h>

#include <map>

#include "core/base/input_error.hpp"
#include "core/base/numbers.hpp"
#include "core/patterns/pattern.hpp"
#include "ingest/profiles/ncu/launches.hpp"
#include "ingest/profiles/ncu/reader.hpp"
#include "ingest/profiles/tables/cells.hpp"
#include "ingest/profiles/tables/line_prefix.hpp"

namespace tensorpath {
namespace ncu {
namespace {

class CsvReader final : public LineReader {
 public:
  explicit CsvReader(EventSink& sink) : sink_(sink) {}

  bool read_line(std::string_view line) override {
    if (read_header(line)) return true;
    if (!columns_ || closed_) return false;
    SplitLine row = columns_->split(prefix_.strip(line));
    const auto& columns = *columns_;
    while (row.cells.size() > columns.names().size() && trim(row.cells.back()).empty())
      row.cells.pop_back();
    const auto cell = [&](std::string_view name) { return columns.cell(row, name); };
    const bool has_metric_rows = columns.has("Metric Name");
    const bool numbered =
        row.cells.size() > 1 && parse_grouped(cell(columns.has("ID") ? "ID" : "Process ID"));
    closed_ = !numbered && heads_another_table(line);
    if (closed_) return false;
    if (!has_metric_rows && units_.empty() && cell("Kernel Name").empty() && row.cells.size() > 2 &&
        row.cells.size() + 1 >= columns.names().size()) {
      units_ = row.cells;
      return true;
    }
    if (!numbered) return false;
    const std::string_view value = cell(columns.has("Average") ? "Average" : "Metric Value");
    const std::string_view remark = cell("Rule Description");
    // A remark can run over several lines, and a metric's row stops at its value.
    const bool reaches_end = has_metric_rows ? !(cell("Metric Name").empty() &&
                                                 cell("Rule Name").empty() && value.empty())
                                             : row.cells.size() >= columns.names().size();
    const bool whole = !cell("Rule Type").empty() || (reaches_end && !row.open_quote &&
                                                      row.cells.size() <= columns.names().size());
    if (!whole || cell("Kernel Name").empty()) {
      damaged_ += row.open_quote || row.cells.size() > 4 ? 1 : 0;
      return false;
    }
    ProfiledLaunch& launch = launch_of(row);
    launch.counters.add_remark(remark);
    if (has_metric_rows) launch.add_metric(cell("Metric Name"), cell("Metric Unit"), value);
    for (std::size_t i = 0; !has_metric_rows && i < columns.names().size(); ++i)
      launch.add_metric(columns.names()[i], i < units_.size() ? trim(units_[i]) : "",
                        trim(row.cells[i]));
    lacks_units_ |= !has_metric_rows && units_.empty() && columns.has("gpu__time_duration.sum");
    return true;
  }

  bool finish() override {
    if (!columns_) return false;
    if (launches_.empty())
      throw InputError("this Nsight Compute table has no whole row of a kernel");
    emit_launches(launches_, sink_);
    if (lacks_units_)
      sink_.warning(
          "the row of units under the header is missing, so the times could be in any unit and are "
          "left out");
    warn_of_damaged_rows(sink_, damaged_);
    return true;
  }

 private:
  static bool heads_another_table(std::string_view line) {
    return Columns::from_header(line, {"Name"}) || Columns::from_header(line, {"Operation"}) ||
           Columns::from_header(line, {"Kernel"});
  }

  bool read_header(std::string_view line) {
    static const Pattern kernel_name("(?i)kernel name");
    static const Pattern first(R"((?i)\b(Process )?ID\b)");
    if (!kernel_name.found_in(line)) return false;
    const auto start = first.search(line);
    if (!start) return false;
    LinePrefix prefix;
    prefix.learn_before_cell(line, static_cast<std::size_t>(start->front().data() - line.data()));
    std::optional<Columns> columns = Columns::from_header(prefix.strip(line), {"Kernel Name"});
    if (!columns || !(columns->has("ID") || columns->has("Process ID"))) return false;
    if (!columns_ || columns->names() != columns_->names()) units_.clear();
    columns_ = std::move(columns);
    prefix_ = prefix;
    closed_ = false;
    return true;
  }

  ProfiledLaunch& launch_of(const SplitLine& row) {
    const auto cell = [&](std::string_view name) {
      return columns_ ? columns_->cell(row, name) : "";
    };
    const std::string key =
        fmt::format("{} {} {} {} {} {}", cell("ID"), cell("Process ID"), cell("Device"),
                    cell("Grid Size"), cell("Block Size"), cell("Kernel Name"));
    const auto [entry, is_new] = by_key_.try_emplace(key, launches_.size());
    if (is_new) {
      ProfiledLaunch& launch = launches_.emplace_back(
          ProfiledLaunch{std::string(cell("Kernel Name")), std::string(cell("Process ID")),
                         std::string(cell("Device"))});
      launch.is_summary = !cell("Invocations").empty();
      launch.count = scaled_time(parse_grouped(cell("Invocations")), 1).value_or(1);
      launch.set_grid(cell("Grid Size"));
      launch.set_capability(cell("CC"));
    }
    return launches_[entry->second];
  }

  EventSink& sink_;
  std::optional<Columns> columns_;
  LinePrefix prefix_;
  std::vector<std::string> units_;
  std::deque<ProfiledLaunch> launches_;
  std::map<std::string, std::size_t> by_key_;
  std::int64_t damaged_ = 0;
  bool lacks_units_ = false;
  bool closed_ = false;
};

}  // namespace
}  // namespace ncu

std::unique_ptr<LineReader> ncu_csv_reader(EventSink& sink) {
  return std::make_unique<ncu::CsvReader>(sink);
}

}  // namespace tensorpath

#include "ingest/profiles/nsys/reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "core/base/input_error.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "ingest/profiles/nsys/format.hpp"
#include "ingest/profiles/nsys/table.hpp"
#include "ingest/profiles/tables/cells.hpp"
#include "ingest/profiles/tables/trace_rows.hpp"

namespace tensorpath {
namespace nsys {
namespace {

class NsysReader final : public LineReader {
 public:
  explicit NsysReader(EventSink& sink) : sink_(sink), trace_(sink, &formats::nsys_trace) {}

  bool read_line(std::string_view line) override {
    if (std::optional<Table> next = Table::from_header(line)) {
      finish_table();
      table_ = std::move(next);
      saw_header_ = true;
      trace_.note_header();
      return true;
    }
    // Every report has a title or a header, and those that are not known here end the last one.
    if (starts_another_report(line)) finish_table();
    if (!table_) return false;

    Table& table = *table_;
    const std::optional<Table::Cells> row = table.split_row(line);
    if (!row) return false;
    if (std::ranges::any_of(*row, names_a_total)) return true;
    bool whole = true;
    if (table.kind() == Table::Kind::kernels) whole = add_to_summary(table, *row);
    if (table.kind() == Table::Kind::trace) whole = add_to_trace(table, *row);
    if (table.kind() == Table::Kind::copies)
      add_saturating(copy_ns_, table.time_ns(*row, "total time").value_or(0));
    damaged_ += whole ? 0 : 1;
    return true;
  }

  bool finish() override {
    finish_table();
    if (!saw_header_) return false;
    trace_.finish_run();
    if (trace_.runs() == 0 && summary_.empty()) {
      throw InputError(
          "these Nsight Systems reports have no whole row of a kernel; use `nsys stats --report "
          "cuda_gpu_trace --format csv FILE`");
    }
    // Where both are there, they show the same launches, and the trace tells more.
    if (trace_.runs() == 0) emit_summary();
    warn_of_several_runs(sink_, trace_.runs());
    warn_of_damaged_rows(sink_, damaged_);
    return true;
  }

 private:
  struct Row {
    std::string name;
    std::int64_t launches;
    std::int64_t time_ns;
    std::optional<double> percent;

    auto operator<=>(const Row&) const = default;
  };

  static bool starts_another_report(std::string_view line) {
    const auto has = [&](std::string_view part) { return contains(line, part); };
    return has("Profiling result:") || has("' stats report") || has("Processing [") ||
           has("Total (MB)") || (has("** ") && has("):")) ||
           (has("Total") && (has("Operation") || has("Kernel Name")));
  }

  bool add_to_summary(const Table& table, const Table::Cells& cells) {
    const std::optional<std::int64_t> launches = scaled_time(table.number(cells, "instances"), 1);
    const std::optional<std::int64_t> total = table.time_ns(cells, "total time");
    const std::string_view name = table.text(cells, "name");
    if (!launches || !total || name.empty()) return false;
    // The mean repeats the other two, so it shows a number that was cut or misread.
    const auto time_ns = static_cast<double>(*total);
    if (const std::optional<double> mean = table.number(cells, "avg")) {
      const double unit = table.unit_ns("avg");
      const auto count = static_cast<double>(*launches);
      if (std::abs((*mean * unit * count) - time_ns) > (0.02 * time_ns) + (count * unit))
        return false;
    }
    rows_.push_back({std::string(name), *launches, *total, table.number(cells, "time")});
    return true;
  }

  bool add_to_trace(const Table& table, const Table::Cells& cells) {
    const std::optional<std::int64_t> start = table.time_ns(cells, "start");
    const std::optional<std::int64_t> duration = table.time_ns(cells, "duration");
    const std::string_view name = table.text(cells, "name");
    if (!start || !duration || name.empty()) return false;
    const auto count = [&](std::string_view column) {
      return scaled_time(table.number(cells, column), 1).value_or(0);
    };
    trace_.add({.name = name,
                .device = table.text(cells, "device"),
                .stream = static_cast<int>(count("strm") % (1 << 30)),
                .grid = {count("grdx"), count("grdy"), count("grdz")},
                .is_copy = count("grdx") == 0,
                .start_ns = *start,
                .duration_ns = *duration});
    return true;
  }

  void finish_table() {
    table_.reset();
    std::vector<Row> rows = std::exchange(rows_, {});
    drop_total_row(rows);
    // A reply in a thread quotes the same table again.
    if (rows.empty() || !seen_.insert(rows).second) return;
    double time_ns = 0;
    double percent = 0;
    for (const Row& row : rows) {
      time_ns += static_cast<double>(row.time_ns);
      percent += row.percent.value_or(100);
    }
    const double rounding = std::min(0.1 + (0.05 * static_cast<double>(rows.size())), 3.0);
    if (percent > 0 && percent < 100 - rounding)
      add_saturating(missing_ns_, scaled_time(time_ns * (100 - percent) / percent, 1).value_or(0));
    summary_.insert(summary_.end(), rows.begin(), rows.end());
  }

  void emit_summary() {
    sink_.process({.format = &formats::nsys_summary});
    for (const Row& row : summary_)
      sink_.launch({.kernel = row.name, .duration_ns = row.time_ns, .count = row.launches});
    if (missing_ns_ > 0) {
      sink_.missing(missing_ns_);
      sink_.warning(
          fmt::format("about {} of kernel time is not in the table: its rows add up to under 100%",
                      format_time(to_us(missing_ns_))));
    } else {
      sink_.copies(copy_ns_);  // left out above, where shares must agree with the table's own
    }
    warn_of_several_runs(sink_, std::ssize(seen_));
  }

  EventSink& sink_;
  bool saw_header_ = false;
  std::int64_t damaged_ = 0;
  // Of summaries:
  std::vector<Row> summary_;
  std::set<std::vector<Row>> seen_;
  std::int64_t copy_ns_ = 0;
  std::int64_t missing_ns_ = 0;
  TraceRows trace_;
  // Of the current table:
  std::optional<Table> table_;
  std::vector<Row> rows_;
};

}  // namespace
}  // namespace nsys

std::unique_ptr<LineReader> nsys_reader(EventSink& sink) {
  return std::make_unique<nsys::NsysReader>(sink);
}

}  // namespace tensorpath

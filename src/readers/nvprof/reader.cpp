#include "readers/nvprof/reader.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "base/input_error.hpp"
#include "base/numbers.hpp"
#include "base/pattern.hpp"
#include "base/text.hpp"
#include "readers/input/idle_time.hpp"
#include "readers/nvprof/csv_table.hpp"
#include "readers/nvprof/text_table.hpp"

namespace tensorpath {
namespace nvprof {
namespace {

bool is_copy(std::string_view name) {
  return name.starts_with("[CUDA ") || name.starts_with("[Unified Memory");
}

/// For a paste that lost the row which carries the label "API calls".
bool is_api_call(std::string_view name) {
  static const Pattern call(R"(^(cuda|cu)[A-Z]\w+$)");
  return call.found_in(name);
}

class Reader final : public LineReader {
 public:
  explicit Reader(EventSink& sink) : sink_(sink) {}

  /// Its rows are not distinct enough to claim.
  bool read_line(std::string_view line) override {
    read(line);
    return false;
  }

  bool finish() override {
    finish_run();
    if (!found_ && !refusal_.empty()) throw InputError(refusal_);
    warn_of_damaged_rows(sink_, damaged_);
    warn_of_several_runs(sink_, runs_);
    if (repeated_ > 0) sink_.warning(count_of(repeated_, "repeated row") + " counted once");
    return found_;
  }

 private:
  struct Summary {
    double percent = 0;
    double time_ns = 0;
    int rows = 0;
  };

  void read(std::string_view line) {
    if (read_title(line)) return;
    if (std::optional<CsvTable> table = CsvTable::from_header(line)) {
      csv_ = std::move(table);
      start_table();
      return;
    }
    ParsedLine parsed = csv_ ? csv_->parse(line) : ParsedLine{};
    if (parsed.kind == ParsedLine::Kind::other) parsed = parse_text_line(line);
    if (parsed.kind == ParsedLine::Kind::header) start_table();
    if (parsed.kind == ParsedLine::Kind::other) note_other(line);
    if (in_other_result_) return;
    if (parsed.kind == ParsedLine::Kind::damaged && in_gpu_group_) ++damaged_;
    if (parsed.kind != ParsedLine::Kind::row) return;
    if (parsed.row.start_ns) {
      add_to_trace(parsed.row);
    } else {
      add_to_summary(std::move(parsed.row));
    }
  }

  /// Titles say whose rows follow. NVTX ranges repeat the kernels, so theirs must not count.
  bool read_title(std::string_view line) {
    if (line.ends_with("Profiling result:")) {
      finish_run();
      const std::size_t pid_end = line.rfind("==");
      pid_ = pid_end == std::string_view::npos ? "" : line.substr(0, pid_end);
      in_other_result_ = false;
      in_gpu_group_ = true;
      csv_.reset();
      return true;
    }
    const bool metrics = line.ends_with("Metric result:") || line.ends_with("Event result:");

    if (metrics || line.ends_with("NVTX result:") || line.ends_with("profiling result:") ||
        (line.ends_with("API calls:") && !contains(line, "%"))) {
      in_other_result_ = true;
      return true;
    }
    return false;
  }

  void note_other(std::string_view line) {
    static const Pattern unified_memory_device(R"re(^(?:Device )?"?([^",;]+ \(\d+\))[",;])re");
    if (const auto found = unified_memory_device.search(line); found && in_other_result_) {
      summary_devices_.emplace(device_name_in((*found)[1]));
    } else if (line.ends_with("No kernels were profiled.") && !in_other_result_) {
      start_process(SourceFormat::nvprof_summary);

    } else if (line.starts_with(R"("GPU activities",)") && !csv_) {
      refusal_ = "these nvprof CSV rows lack their header and its row of units; include both";
    }
  }

  void start_table() {
    finish_table();
    in_gpu_group_ = true;
    if (refusal_.empty()) refusal_ = "this nvprof table has no row with a name, a time and a count";
  }

  void start_process(SourceFormat format) {
    if (format_ == format) return;
    format_ = format;
    found_ = true;
    runs_ += format == SourceFormat::nvprof_trace ? 1 : 0;
    device_ids_.clear();
    idle_ = {};
    sink_.process({.format = format});
  }

  void add_to_summary(Row row) {
    if (!row.group.empty()) in_gpu_group_ = row.group == "GPU activities";
    if (!in_gpu_group_ || (row.group.empty() && is_api_call(row.name))) return;
    // A reply in a thread quotes the same rows again.
    if (!seen_.emplace(pid_, row.name, row.calls, row.duration_ns).second) {
      ++repeated_;
      return;
    }
    table_.percent += row.percent.value_or(100);
    table_.time_ns += static_cast<double>(row.duration_ns);
    ++table_.rows;
    summary_rows_.push_back(std::move(row));
  }

  void finish_table() {
    const Summary table = std::exchange(table_, {});
    runs_ += table.rows > 0 && format_ != SourceFormat::nvprof_trace ? 1 : 0;
    const double rounding = 0.05 + (0.005 * table.rows);
    if (table.percent <= 0 || table.percent >= 100 - rounding) return;
    const double absent = 100 - table.percent;
    sink_.missing(scaled_time(table.time_ns * absent / table.percent, 1).value_or(0));
    sink_.warning(fmt::format(
        "{:.{}f}% of GPU time is not in the table: rows are missing, and its {} add up to {:.1f}%",
        absent, absent < 10 ? 1 : 0, count_of(table.rows, "row"), table.percent));
  }

  /// A summary waits until here, because only a table further down may name its device.
  void finish_run() {
    finish_table();
    // With --print-gpu-trace and --print-summary together, both tables show the same launches.
    if (!summary_rows_.empty() && format_ != SourceFormat::nvprof_trace) {
      start_process(SourceFormat::nvprof_summary);
      if (summary_devices_.size() == 1) sink_.device(0, {.name = *summary_devices_.begin()});
      for (const Row& row : summary_rows_) emit(row, 0);
    }
    summary_rows_.clear();
    summary_devices_.clear();
    format_.reset();
  }

  void add_to_trace(const Row& row) {
    start_process(SourceFormat::nvprof_trace);
    const auto [entry, is_new] = device_ids_.try_emplace(row.device, device_ids_.size());
    const int device = entry->second;
    if (is_new) sink_.device(device, {.name = std::string(device_name_in(row.device))});
    emit(row, device);
    idle_.add(sink_, device, row.start_ns.value_or(0), row.duration_ns, is_copy(row.name));
  }

  void emit(const Row& row, int device) {
    if (is_copy(row.name)) {
      sink_.copies(row.duration_ns);
      if (row.start_ns)
        sink_.interlude({.name = row.name,
                         .start_ns = *row.start_ns,
                         .duration_ns = row.duration_ns,
                         .device = device});
      return;
    }
    sink_.launch({.kernel = row.name,
                  .device = device,
                  .stream = row.stream,
                  .start_ns = row.start_ns,
                  .duration_ns = row.duration_ns,
                  .count = row.calls,
                  .grid = row.grid});
  }

  EventSink& sink_;
  bool found_ = false;
  std::string refusal_;
  std::int64_t damaged_ = 0;
  std::int64_t repeated_ = 0;
  int runs_ = 0;
  std::set<std::tuple<std::string, std::string, std::int64_t, std::int64_t>> seen_;
  // Of the current run:
  std::string pid_;
  std::optional<SourceFormat> format_;
  bool in_other_result_ = false;
  std::vector<Row> summary_rows_;
  std::set<std::string> summary_devices_;
  std::map<std::string, int> device_ids_;
  IdleTime idle_;
  // Of the current table:
  std::optional<CsvTable> csv_;
  bool in_gpu_group_ = true;
  Summary table_;
};

}  // namespace
}  // namespace nvprof

std::unique_ptr<LineReader> nvprof_reader(EventSink& sink) {
  return std::make_unique<nvprof::Reader>(sink);
}

}  // namespace tensorpath

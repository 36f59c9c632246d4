#include <algorithm>
#include <map>
#include <tuple>

#include "core/base/input_error.hpp"
#include "core/base/numbers.hpp"
#include "core/patterns/pattern.hpp"
#include "ingest/profiles/nvprof/format.hpp"
#include "ingest/profiles/nvprof/reader.hpp"
#include "ingest/profiles/tables/cells.hpp"
#include "ingest/profiles/tables/line_prefix.hpp"

namespace tensorpath {
namespace nvprof {
namespace {

struct MeasuredKernel {
  std::int64_t launches = 0;
  Counted counted = Counted::nothing;

  /// `levels` holds one or more such as "Idle (0)" or "Low (2)".
  void add(std::string_view metric, std::string_view levels) {
    static const Pattern used(R"(\([1-9]0?\))");
    if (metric != "tensor_precision_fu_utilization" && metric != "tensor_int_fu_utilization")
      return;
    if (used.found_in(levels)) counted = Counted::matrix;
    if (contains(levels, "(0)") && contains(metric, "precision"))
      counted = std::max(counted, Counted::no_hmma);
  }
};

class MetricsReader final : public LineReader {
 public:
  explicit MetricsReader(EventSink& sink) : sink_(sink) {}

  bool read_line(std::string_view line) override {
    static const Pattern text_header(R"(Invocations\s+(Metric|Event) Name\s)");
    const std::string_view title = without_empty_cells(line);
    if (title.ends_with("rofiling result:")) {
      in_text_ = false;
      columns_.reset();
      run_ = line;
    } else if (title.ends_with("Metric result:") || title.ends_with("Event result:")) {
      saw_title_ = true;
    } else if (read_csv_header(line)) {
      return true;
    } else if (contains(line, "Invocations") && text_header.found_in(line)) {
      prefix_.learn(line, "Invocations");
      return in_text_ = saw_title_ = true;
    }
    return columns_ ? read_csv(*columns_, prefix_.strip(line))
                    : in_text_ && read_text(trim(prefix_.strip(line)));
  }

  bool finish() override {
    if (kernels_.empty() && saw_title_)
      throw InputError("these nvprof metrics have no whole row of a kernel");
    if (kernels_.empty()) return false;
    sink_.process({.format = &formats::nvprof_metrics, .measure = Measure::counted});
    std::map<std::string_view, int> devices;
    for (const auto& [key, kernel] : kernels_) {
      const auto& [run, gpu, name] = key;
      const auto [device, is_new] = devices.try_emplace(gpu, devices.size());
      if (is_new) sink_.device(device->second, {.name = std::string(device_name_in(gpu))});
      sink_.launch({.kernel = name,
                    .device = device->second,
                    .count = kernel.launches,
                    .counted = kernel.counted});
    }
    sink_.note(
        "nvprof's metrics have no times. Run it again without --metrics, and give both files.");
    warn_of_damaged_rows(sink_, damaged_);
    return true;
  }

 private:
  static bool is_of_metrics(const std::optional<Columns>& columns) {
    return columns && (columns->has("Invocations") || columns->has("Context"));
  }

  bool read_csv_header(std::string_view line) {
    if (!contains(line, "Device") || !contains(line, "Kernel")) return false;
    LinePrefix prefix;
    prefix.learn_before_cell(line, line.find("Device"));
    std::optional<Columns> columns = Columns::from_header(prefix.strip(line), {"Device", "Kernel"});
    if (!is_of_metrics(columns)) return false;
    columns_ = std::move(columns);
    prefix_ = prefix;
    return saw_title_ = true;
  }

  /// A row is one metric of a kernel or, with --print-gpu-trace, one launch.
  bool read_csv(const Columns& columns, std::string_view line) {
    const SplitLine row = columns.split(line);
    const auto cell = [&](std::string_view name) { return columns.cell(row, name); };
    if (cell("Kernel").empty() || !cell("Device").ends_with(')')) return false;
    const std::optional<std::int64_t> launches =
        columns.has("Invocations") ? scaled_time(parse_grouped(cell("Invocations")), 1) : 1;
    if (row.open_quote || !launches) {
      ++damaged_;
      return true;
    }
    MeasuredKernel& kernel =
        kernels_[{run_, std::string(cell("Device")), std::string(cell("Kernel"))}];
    kernel.launches =
        columns.has("Invocations") ? std::max(kernel.launches, *launches) : kernel.launches + 1;
    kernel.add(cell("Metric Name"), cell("Max"));
    for (const std::string& name : columns.names()) {
      if (name.starts_with("tensor_")) kernel.add(name, cell(name));
    }
    return true;
  }

  bool read_text(std::string_view line) {
    static const Pattern device(R"re(^Device "(.*)"$)re");
    static const Pattern metric(R"(^(\d{1,15})\s+([a-z]\w*)\s+(\S.*))");
    if (const auto found = device.search(line)) {
      device_ = (*found)[1];
    } else if (line.starts_with("Kernel: ")) {
      kernel_ = trim(line.substr(8));
    } else if (const auto cells = metric.search(line); cells && !kernel_.empty()) {
      MeasuredKernel& kernel = kernels_[{run_, device_, kernel_}];
      // Events and metrics each repeat the count, and prose after the table must not change it.
      if (kernel.launches == 0)
        kernel.launches = parse_number<std::int64_t>((*cells)[1]).value_or(0);
      kernel.add((*cells)[2], (*cells)[3]);
    } else {
      return false;
    }
    return true;
  }

  EventSink& sink_;
  std::map<std::tuple<std::string, std::string, std::string>, MeasuredKernel> kernels_;
  std::optional<Columns> columns_;
  LinePrefix prefix_;
  std::string run_;
  std::string device_;
  std::string kernel_;
  std::int64_t damaged_ = 0;
  bool in_text_ = false;
  bool saw_title_ = false;
};

}  // namespace
}  // namespace nvprof

std::unique_ptr<LineReader> nvprof_metrics_reader(EventSink& sink) {
  return std::make_unique<nvprof::MetricsReader>(sink);
}

}  // namespace tensorpath

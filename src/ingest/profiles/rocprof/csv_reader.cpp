#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "core/base/input_error.hpp"
#include "core/base/limits.hpp"
#include "core/base/numbers.hpp"
#include "core/patterns/pattern.hpp"
#include "ingest/profiles/listings/format.hpp"
#include "ingest/profiles/rocprof/counted_kernels.hpp"
#include "ingest/profiles/rocprof/dispatches.hpp"
#include "ingest/profiles/rocprof/format.hpp"
#include "ingest/profiles/rocprof/reader.hpp"
#include "ingest/profiles/tables/cells.hpp"
#include "ingest/profiles/tables/line_prefix.hpp"

namespace tensorpath {
namespace rocprof {
namespace {

enum class Sheet : std::uint8_t { dispatches, statistics, agents, calls };

struct Heading {
  Sheet sheet;
  std::string_view first;  ///< Its first column, before which a logger's prefix may stand.
  std::string_view name;
  std::string_view telling;
};

constexpr std::array<Heading, 9> headings{{
    {Sheet::dispatches, "Index", "KernelName", "gpu-id"},
    {Sheet::dispatches, "Dispatch_ID", "Kernel_Name", "GPU_ID"},
    {Sheet::dispatches, "Kind", "Kernel_Name", "Start_Timestamp"},
    {Sheet::dispatches, "Correlation_Id", "Kernel_Name", "Counter_Name"},
    {Sheet::statistics, "Name", "Name", "TotalDurationNs"},
    {Sheet::statistics, "Name", "Name", "Duration (Nsec)"},  // by `rocpd summary`
    {Sheet::agents, "Node_Id", "Name", "Cu_Count"},
    {Sheet::calls, "Domain", "Function", "Start_Timestamp"},
    {Sheet::calls, "Kind", "Direction", "Start_Timestamp"},
}};

/// Exact, as a double has too few digits for a timestamp. Nothing for one that a spreadsheet has
/// rounded to a power of ten.
std::optional<std::int64_t> whole_cell(std::string_view cell) {
  static const Pattern grouped(R"(^\d{1,3}([,. '])\d{3}(\1\d{3})*+([.,]0*)?$|^\d+[.,]0*$)");
  if (const std::optional<std::int64_t> plain = parse_number<std::int64_t>(cell)) return plain;
  const auto found = grouped.search(cell);
  if (!found) return std::nullopt;
  std::string digits(cell.substr(
      0, (*found)[1].empty() ? cell.find_first_of(".,") : cell.size() - (*found)[3].size()));
  std::erase_if(digits, [](char c) { return !is_digit(c); });
  return parse_number<std::int64_t>(digits);
}

/// The statistics of calls, copies and whole domains have the same columns as those of kernels.
bool names_no_kernel(std::string_view name) {
  static const Pattern other(
      R"(^((__)?hip[A-Z]\w+|hsa_\w+|nccl(?!Dev|Kernel)[A-Z]\w+|roctx\w+|MEMORY_\w+|SCRATCH_\w+|KERNEL_DISPATCH|\w+_API(_\w+)?|Copy(Host|Device)To\w+|async-copy)$)");
  return other.found_in(name);
}

class SheetReader final : public LineReader {
 public:
  explicit SheetReader(EventSink& sink) : sink_(sink), dispatches_(sink) {}

  bool read_line(std::string_view line) override {
    if (read_heading(line)) return true;
    if (!columns_) return false;
    row_ = columns_->split(prefix_.strip(line));
    const auto filled = static_cast<std::size_t>(std::ranges::count_if(
        row_.cells, [](const std::string& one) { return !trim(one).empty(); }));
    if (std::ranges::any_of(row_.cells, names_a_total)) return true;
    if (filled < 2 && !row_.open_quote) return false;
    if (heading_.sheet == Sheet::calls) return true;
    // A row that is cut in its last number would look whole without the next column.
    const bool is_whole = !row_.open_quote && row_.cells.size() >= needed_cells_;
    const bool taken = is_whole && read_row();
    const bool has_number = std::ranges::any_of(
        row_.cells, [](const std::string& one) { return whole_cell(trim(one)).has_value(); });
    damaged_ += !taken && (has_number || row_.open_quote) ? 1 : 0;
    return taken;
  }

  bool finish() override {
    if (!columns_ && !lacking_.empty())
      throw InputError(fmt::format("this table of rocprof's has no column {}", lacking_));
    if (!columns_) return false;
    dispatches_.damaged = 0;  // they are among the damaged rows
    const bool traced = dispatches_.finish();
    if (!counted_.empty()) counted_.emit(sink_);
    if (!statistics_.empty()) emit_statistics();
    if (!agents_.empty()) emit_agents();
    if (!traced && counted_.empty() && statistics_.empty() && agents_.empty()) refuse();
    warn_of_damaged_rows(sink_, damaged_);
    return true;
  }

 private:
  bool read_heading(std::string_view line) {
    static const Pattern mark(
        R"((?i)Kernel_?Name|Duration ?(Ns|\(Nsec)|Cu.Count|Start.Timestamp|Begin ?Ns)");
    if (line.size() > limits::demangled_bytes || !mark.found_in(line)) return false;
    for (const Heading& heading : headings) {
      LinePrefix prefix;
      if (const std::size_t first = line.find(heading.first);
          first != std::string_view::npos && first > 0 &&
          contains(" \"", line.substr(first - 1, 1)))
        prefix.learn_before_cell(line, first);
      std::optional<Columns> columns =
          Columns::from_header(prefix.strip(line), {heading.name, heading.telling});
      if (!columns) {
        if (lacking_.empty() && Columns::from_header(prefix.strip(line), {heading.telling}))
          lacking_ = heading.name;
        continue;
      }
      const std::vector<std::string>& names = columns->names();
      needed_cells_ = static_cast<std::size_t>(
          names.rend() -
          std::ranges::find_if_not(names.rbegin(), names.rend(), &std::string::empty));
      std::tie(columns_, prefix_, heading_) = std::tuple(std::move(columns), prefix, heading);
      dispatches_.note_header();
      return true;
    }
    return false;
  }

  /// By the first of these columns that the table has.
  [[nodiscard]] std::string_view cell(std::initializer_list<std::string_view> names) const {
    for (const std::string_view name : names) {
      if (columns_ && columns_->has(name)) return columns_->cell(row_, name);
    }
    return {};
  }

  bool read_row() {
    const std::string_view name = cell({heading_.name});
    if (name.empty()) return false;
    if (heading_.sheet == Sheet::dispatches) return read_dispatch(name);
    const std::optional<std::int64_t> number = whole_cell(cell({heading_.telling}));
    if (!number || *number < 0 || *number > limits::duration_ns) return false;
    if (heading_.sheet == Sheet::agents) {
      if (name.starts_with("gfx"))
        agents_.insert(agent_device(name, cell({"Product_Name"}), *number));
      return true;
    }
    const std::optional<std::int64_t> calls = whole_cell(cell({"Calls"}));
    if (calls < 1 || calls > limits::duration_ns) return false;
    // A set, as a reply in a thread quotes the same table again.
    if (!names_no_kernel(name)) statistics_.emplace(kernel_name(name), calls.value_or(1), *number);
    lists_calls_ |= names_no_kernel(name);
    return true;
  }

  bool read_dispatch(std::string_view name) {
    if (!columns_) return false;
    const std::vector<std::string>& names = columns_->names();
    const bool by_counter = columns_->has("Counter_Name");
    const bool has_times = columns_->has("End_Timestamp") || columns_->has("EndNs");
    const std::string_view start = cell({"Start_Timestamp", "BeginNs"});
    const std::string_view end = cell({"End_Timestamp", "EndNs"});
    const Dispatch dispatch{name, cell({"Agent_Id", "gpu-id", "GPU_ID"}),
                            cell({"Queue_Id", "queue-id"}), whole_cell(start), whole_cell(end)};
    rounded_ |= contains(start, "E+") || contains(start, "e+");
    if (has_times && !by_counter && std::ranges::none_of(names, is_matrix_counter))
      return dispatches_.add(dispatch);
    const std::optional<double> value = parse_grouped(cell({"Counter_Value"}));
    const std::string_view id = cell({"Dispatch_Id", "Index", "Correlation_Id"});
    std::optional<std::int64_t> duration_ns;
    if (dispatch.start_ns >= 0 && dispatch.end_ns >= dispatch.start_ns)
      duration_ns = std::min(dispatch.end_ns.value_or(0) - dispatch.start_ns.value_or(0),
                             limits::duration_ns);
    if (!whole_cell(id) || (by_counter && !value) || (has_times && !duration_ns)) return false;
    counted_.add_launch(name, fmt::format("{} {}", cell({"Process_Id", "pid"}), id), duration_ns);
    if (value) counted_.add_counter(name, cell({"Counter_Name"}), *value);
    for (const std::string& counter : names) {
      if (!is_matrix_counter(counter)) continue;
      if (const std::optional<double> count = parse_grouped(cell({counter})))
        counted_.add_counter(name, counter, *count);
    }
    return true;
  }

  void emit_statistics() {
    sink_.process({.format = &formats::rocprof_summary});
    sink_.device(0, {.vendor = Vendor::amd});
    for (const auto& [name, calls, time_ns] : statistics_)
      sink_.launch({.kernel = name, .duration_ns = time_ns, .count = calls});
  }

  void emit_agents() {
    sink_.process({.format = &formats::device_listing, .measure = Measure::listed});
    for (int id = 0; const Device& agent : agents_) sink_.device(id++, agent);
  }

  [[noreturn]] void refuse() const {
    if (rounded_)
      throw InputError(
          "a spreadsheet has rounded this trace's timestamps, as in 1.2E+15; give rocprof's own "
          "file");
    if (lists_calls_ || heading_.sheet == Sheet::calls)
      throw InputError(
          "this table of rocprof's lists calls or copies, not kernels; give kernel_trace.csv or "
          "kernel_stats.csv");
    throw InputError("this table of rocprof's has no whole row of a kernel or a GPU");
  }

  EventSink& sink_;
  std::optional<Columns> columns_;
  LinePrefix prefix_;
  Heading heading_{};
  std::string_view lacking_;  // of a header that is rocprof's but for this column
  std::size_t needed_cells_ = 0;
  SplitLine row_;
  Dispatches dispatches_;
  CountedKernels counted_;
  std::set<std::tuple<std::string, std::int64_t, std::int64_t>> statistics_;  // with calls and ns
  std::set<Device> agents_;
  std::int64_t damaged_ = 0;
  bool lists_calls_ = false;
  bool rounded_ = false;
};

}  // namespace
}  // namespace rocprof

std::unique_ptr<LineReader> rocprof_csv_reader(EventSink& sink) {
  return std::make_unique<rocprof::SheetReader>(sink);
}

}  // namespace tensorpath

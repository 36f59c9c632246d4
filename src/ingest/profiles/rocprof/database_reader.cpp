#include <fmt/format.h>

#include <vector>

#include "core/base/input_error.hpp"
#include "core/base/numbers.hpp"
#include "core/patterns/pattern.hpp"
#include "ingest/profiles/rocprof/dispatches.hpp"
#include "ingest/profiles/rocprof/reader.hpp"

namespace tensorpath {
namespace rocprof {
namespace {

/// Each query gives a name, an agent, a queue, a start and an end.
void read_dispatches(const Database& database, const std::string& query, Dispatches& dispatches) {
  const std::string fault = database.for_each(query, [&](const DatabaseRow& row) {
    dispatches.add_operation({row.text(0), row.text(1), row.text(2), row.number(3), row.number(4)});
  });
  if (!fault.empty()) throw InputError("cannot read this database's kernels: " + fault);
}

/// rocprofv3's tables end in an id of their process.
std::vector<std::string> process_suffixes(const Database& database) {
  static const Pattern dispatch_table(R"(^rocpd_kernel_dispatch(\w*)$)");
  std::vector<std::string> suffixes;
  database.for_each("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name",
                    [&](const DatabaseRow& row) {
                      const std::string name = row.text(0);
                      if (const auto found = dispatch_table.search(name))
                        suffixes.emplace_back((*found)[1]);
                    });
  return suffixes;
}

void read_process(const Database& database, const std::string& suffix, Dispatches& dispatches) {
  static const Pattern units(R"("cu_count"\s*:\s*(\d{1,6}))");
  database.for_each(
      fmt::format("SELECT id, name, product_name, extdata FROM rocpd_info_agent{}", suffix),
      [&](const DatabaseRow& row) {
        const std::string details = row.text(3);
        const auto found = units.search(details);
        dispatches.describe(row.text(0),
                            agent_device(row.text(1), row.text(2),
                                         found ? parse_number<int>((*found)[1]).value_or(0) : 0));
      });
  // Version 4 of the schema moves the times and the agent to tables of their own.
  const bool has_times = database.has("rocpd_kernel_dispatch" + suffix, "start");
  const std::string joins = fmt::format(
      "LEFT JOIN rocpd_track{0} t ON t.id = d.track_id LEFT JOIN rocpd_timestamp{0} a ON a.id = "
      "d.start_id LEFT JOIN rocpd_timestamp{0} b ON b.id = d.end_id",
      suffix);
  read_dispatches(
      database,
      fmt::format("SELECT coalesce(nullif(s.display_name, ''), s.kernel_name), {1} FROM "
                  "rocpd_kernel_dispatch{0} d LEFT JOIN rocpd_info_kernel_symbol{0} s ON s.id = "
                  "d.kernel_id {2}",
                  suffix,
                  has_times ? "d.agent_id, d.queue_id, d.start, d.[end]"
                            : "t.agent_id, t.queue_id, a.value, b.value",
                  has_times ? "" : joins),
      dispatches);
  if (database.has("rocpd_memory_copy" + suffix, "start")) {
    read_dispatches(
        database,
        fmt::format("SELECT 'CopyBuffer', CASE a.type WHEN 'GPU' THEN dst_agent_id ELSE "
                    "src_agent_id END, queue_id, start, [end] FROM rocpd_memory_copy{0} LEFT JOIN "
                    "rocpd_info_agent{0} a ON a.id = dst_agent_id",
                    suffix),
        dispatches);
  }
  dispatches.end_process();
}

}  // namespace
}  // namespace rocprof

bool read_rocprof_database(const Database& database, EventSink& sink) {
  rocprof::Dispatches dispatches(sink);
  const std::vector<std::string> suffixes = rocprof::process_suffixes(database);
  std::string query;
  if (database.has("rocpd_op", "description_id")) {  // rocmProfileData's
    query =
        "SELECT coalesce(nullif(d.string, ''), k.string), gpuId, queueId, start, [end] FROM "
        "rocpd_op LEFT JOIN rocpd_string d ON d.id = description_id "
        "LEFT JOIN rocpd_string k ON k.id = opType_id";
  } else if (database.has("A", "KernelName")) {  // the first rocprof's
    if (!database.has("A", "BeginNs")) throw InputError(std::string(rocprof::no_dispatches));
    query = "SELECT trim(KernelName, '\"'), [gpu-id], [queue-id], BeginNs, EndNs FROM A";
  } else if (database.has("OPS", "dev-id")) {
    query = "SELECT trim(Name, '\"'), [dev-id], [queue-id], BeginNs, EndNs FROM OPS";
  } else if (suffixes.empty()) {
    return false;
  }
  if (!query.empty()) rocprof::read_dispatches(database, query, dispatches);
  for (const std::string& suffix : suffixes) rocprof::read_process(database, suffix, dispatches);
  if (!dispatches.finish()) throw InputError(std::string(rocprof::no_dispatches));
  return true;
}

}  // namespace tensorpath

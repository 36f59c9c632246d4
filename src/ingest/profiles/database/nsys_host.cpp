#include "ingest/profiles/database/nsys_host.hpp"

#include <fmt/format.h>

#include <deque>
#include <map>
#include <utility>

#include "core/base/limits.hpp"
#include "core/base/table.hpp"

namespace tensorpath {

void emit_nsys_host(const Database& database, std::int64_t process, EventSink& sink) {
  constexpr int thread_bits = 24;  // the low ones of a globalTid
  if (!database.has("CUPTI_ACTIVITY_KIND_RUNTIME", "nameId")) return;
  std::map<std::int64_t, std::optional<CallKind>> kinds;
  database.for_each(
      "SELECT id, value FROM StringIds WHERE value LIKE 'cu%' AND length(value) < 80",
      [&](const DatabaseRow& row) { kinds[row.number(0)] = kind_of_call(row.text(1)); });
  std::deque<HostCall> calls;
  ValueTable<std::int64_t> threads;
  std::uint32_t minor_calls = 0;
  database.for_each(
      fmt::format("SELECT start, [end], globalTid, correlationId, nameId FROM "
                  "CUPTI_ACTIVITY_KIND_RUNTIME WHERE globalTid >> {0} = {1} ORDER BY start",
                  thread_bits, process >> thread_bits),
      [&](const DatabaseRow& row) {
        const std::int64_t start = row.number(0);
        const std::int64_t end = row.number(1);
        if (start < 0 || end < start || end > limits::duration_ns) return;
        const std::optional<CallKind> kind = kinds[row.number(4)];
        if (!kind) {
          ++minor_calls;
          return;
        }
        calls.push_back({.kind = *kind,
                         .thread = threads.add(row.number(2)),
                         .start_ns = start,
                         .duration_ns = end - start,
                         .recorded = {.calls = std::exchange(minor_calls, 0)},
                         .id = static_cast<std::uint32_t>(row.number(3))});
        if (calls.size() > limits::step_events) calls.pop_front();
      });
  if (!calls.empty()) sink.host_side({.calls = {calls.begin(), calls.end()}, .recorded = true}, {});
}

}  // namespace tensorpath

#include "ingest/profiles/host_calls.hpp"

#include <algorithm>

namespace tensorpath {

void order_calls(HostSide& host, const std::vector<std::int64_t>& step_bounds) {
  for (const std::int64_t bound_ns : step_bounds) host.calls.push_back({.start_ns = bound_ns});
  std::ranges::stable_sort(host.calls, {}, [](const HostCall& call) {
    return std::pair(call.start_ns, call.kind != CallKind::boundary);
  });
}

}  // namespace tensorpath

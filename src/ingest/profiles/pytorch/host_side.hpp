#pragma once

#include "core/model/events.hpp"
#include "ingest/profiles/pytorch/host_index.hpp"

namespace tensorpath::pytorch {

/// With a boundary at each of `step_bounds`. The trace's stalls must be merged.
HostSide host_side_of(const Trace& trace, const HostIndex& index,
                      const std::vector<std::int64_t>& step_bounds);

}  // namespace tensorpath::pytorch

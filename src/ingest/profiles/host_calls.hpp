#pragma once

#include <cstdint>
#include <vector>

#include "core/model/step.hpp"

namespace tensorpath {

/// Adds a boundary at each of `step_bounds`, and puts the calls in the order of their start.
void order_calls(HostSide& host, const std::vector<std::int64_t>& step_bounds);

}  // namespace tensorpath

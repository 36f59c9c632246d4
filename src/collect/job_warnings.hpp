#pragma once

#include <string>
#include <vector>

#include "model/events.hpp"

namespace tensorpath {

/// Reasons to doubt that these processes are one whole job.
std::vector<std::string> job_warnings(const std::vector<Process>& processes);

}  // namespace tensorpath

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/rules/support/finding_builder.hpp"

namespace tensorpath {

/// What the machine code and the launch show to be wrong with a heavy kernel of no known library.
std::optional<FindingBuilder> judge_own_kernel(const Context& context, const Site& site);

/// For each such kernel that dominates the time and shows no fault.
std::vector<std::string> own_kernel_notes(const Context& context);

}  // namespace tensorpath

#pragma once

#include <string>
#include <vector>

#include "rules/context.hpp"

namespace tensorpath {

std::vector<std::string> allow_tf32(const Context& context, bool matmuls, bool convolutions);

}  // namespace tensorpath

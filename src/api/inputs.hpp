#pragma once

#include <string>
#include <vector>

#include "collect/collector.hpp"

namespace tensorpath {

/// Reads files, folders and "-" as one job. A bad file in a folder is a warning, and any other is
/// an InputError that names it.
void read_inputs(const std::vector<std::string>& paths, Collector& collector);

}  // namespace tensorpath

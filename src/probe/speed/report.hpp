#pragma once

#include <string>
#include <vector>

#include "probe/speed/measurements.hpp"
#include "report/json_parts.hpp"
#include "report/section.hpp"

namespace tensorpath::speed {

/// With `all`, every instruction too; a few instructions come with their sweeps.
std::vector<sheet::Section> speed_sections(const Measurements& measured, bool all);
Json speed_json(const Measurements& measured);
/// A line for each point of each sweep.
std::string speed_csv(const Measurements& measured);
/// Throws InputError if a rate is missing.
std::string device_file(const Measurements& measured);

}  // namespace tensorpath::speed

#pragma once

#include <vector>

#include "probe/numerics/study.hpp"
#include "report/section.hpp"

namespace tensorpath::numerics {

Json study_json(const Study& study);
std::vector<sheet::Section> study_sections(const Study& study);

}  // namespace tensorpath::numerics

#pragma once

#include <string>

#include "report/difference.hpp"
#include "report/forecast.hpp"

// A report as one HTML file: the sources in src/page, and the data that they draw.
namespace tensorpath {

/// With `all`, no launches are merged, however large the page gets.
std::string render_page(const Explanation& explanation, bool all);
std::string render_page(const Difference& difference, bool all);
std::string render_page(const Forecast& forecast);

}  // namespace tensorpath

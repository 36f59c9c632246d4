#pragma once

#include <string_view>
#include <vector>

namespace tensorpath {

/// The files under data/, compiled in by cmake/embed.cmake.
namespace data {
extern const std::string_view architectures;
extern const std::string_view cpu_ratios;
extern const std::string_view devices;
extern const std::string_view hard_layers;
extern const std::string_view kernel_names;
extern const std::string_view library_choices;
extern const std::string_view op_times;
extern const std::string_view triton_kernels;
}  // namespace data

using DataRow = std::vector<std::string_view>;

/// The rows of a tab-separated data file, without its comments and its header.
std::vector<DataRow> data_rows(std::string_view file);

}  // namespace tensorpath

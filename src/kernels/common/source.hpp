#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <string_view>

#include "kernels/common/recipe.hpp"

/// The files under conv/kernels, compiled in by cmake/embed.cmake.
namespace tensorpath::data {
extern const std::string_view common_cuh, primitives_cuh, numbers_cuh, box_loader_cuh, blocks_cuh,
    product_cuh, halo_cuh, gemm_cuh, channel_box_cuh, toeplitz_cuh, toeplitz_gradient_cuh,
    gradient_products_cuh, weight_gradient_cuh, weight_sums_cuh, definition_cuh, direct_cuh,
    bias_relu_cuh, mend_cuh, launch_cuh, pointwise_cuh, epilogue_cuh, statistics_cuh,
    before_pass_cuh, after_pass_cuh, statistics_pass_cuh, upsampled_filter_cuh;
}

namespace tensorpath::conv {

/// A recipe with its name and macros, and the start of its body.
Recipe start_recipe(std::string_view family, const Task& task, const GpuTarget& target,
                    Instructions instructions);

struct Constant {
  std::string_view name;
  Index value;
};

/// Lines such as "constexpr int TILES = 2;".
std::string constants(std::initializer_list<Constant> list, std::string_view type = "int");
std::string array_constant(std::string_view name, const Point& values);
std::string axes_constant(const Correlation& layer, std::string_view type = "Axis");

/// Adds the recipe's sizes and kernels/definition.cuh to the body. `tiled` is what the sizes of the
/// tiles were taken from.
void add_definition(Recipe& recipe, const Task& task, const Correlation& tiled = {});
/// Likewise, and the definition's plain weights behind what is packed so far.
void add_definition_and_weights(Recipe& recipe, const Task& task, const Correlation& tiled = {});
/// Adds kernels/statistics.cuh, if the task has any. With `mends`, a sum may be NaN by mistake.
void add_statistics(Recipe& recipe, const Task& task, bool mends);
/// Adds kernels/weight_sums.cuh.
void add_weight_sums(Recipe& recipe, Index sums);

/// A grid for a kernel that strides over `elements` with 256 threads a block.
cuda::Grid strided_grid(Index elements, const GpuTarget& target);

}  // namespace tensorpath::conv

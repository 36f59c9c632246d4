// Highway compiles this file once for each instruction set, and then the list of them.

#include "kernels/conv_cpu/kernels.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>
#include <vector>

#include "kernels/conv_cpu/schemes.hpp"

// The others add nothing to fp32 arithmetic, or have vectors that an array cannot hold.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/conv_cpu/simd/kernels.cpp"
// clang-format off
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle)
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>

#include "kernels/conv_cpu/simd/vectors.hpp"
#include "kernels/conv_cpu/simd/activations.hpp"
#include "kernels/conv_cpu/simd/columns.hpp"
#include "kernels/conv_cpu/simd/copy.hpp"
#include "kernels/conv_cpu/simd/depthwise.hpp"
#include "kernels/conv_cpu/simd/panels.hpp"
#include "kernels/conv_cpu/simd/product.hpp"
#include "kernels/conv_cpu/simd/rows.hpp"
#include "kernels/conv_cpu/simd/screen.hpp"
#include "kernels/conv_cpu/simd/transforms.hpp"
// clang-format on

namespace tensorpath::conv::host::HWY_NAMESPACE {

namespace {

constexpr auto rows_kernels = make_rows_kernels();
constexpr auto columns_kernels = make_columns_kernels(ColumnTaps{});

constexpr Kernels kernels_named(std::string_view name) {
  return {.name = name,
          .lanes = lanes,
          .panel_vectors = panel_vectors,
          .product_tiles = product_tiles,
          .rows = rows_kernels,
          .columns = columns_kernels,
          .widen = {copy<float, float>, copy<hwy::bfloat16_t, float>},
          .narrow = {copy<float, float>, copy<float, hwy::bfloat16_t>},
          .clear = clear,
          .largest = {largest<float>, largest<hwy::bfloat16_t>},
          .shuffle = shuffle,
          .to_points = to_points,
          .to_pixels = to_pixels,
          .to_gradient_points = to_gradient_points,
          .multiply = {multiply<1>, multiply<2>},
          .multiply_panels = multiply_panels,
          .accumulate = accumulate,
          .add_energy = add_energy,
          .filter = {filter<float>, filter<hwy::bfloat16_t>},
          .slides = slides,
          .correlate = correlate,
          .activate = {apply<float, false>, apply<hwy::bfloat16_t, false>},
          .gate = apply<float, true>};
}

}  // namespace
}  // namespace tensorpath::conv::host::HWY_NAMESPACE

#if HWY_ONCE
namespace tensorpath::conv::host {

std::span<const Kernels> available_kernels() {
  static const std::vector<Kernels> available = [] {
    std::vector<Kernels> list;
#if HWY_TARGETS & HWY_AVX3
    if ((hwy::SupportedTargets() & HWY_AVX3) != 0) list.push_back(N_AVX3::kernels_named("AVX-512"));
#endif
#if HWY_TARGETS & HWY_AVX2
    if ((hwy::SupportedTargets() & HWY_AVX2) != 0) list.push_back(N_AVX2::kernels_named("AVX2"));
#endif
#if HWY_TARGETS & HWY_SSE2
    list.push_back(N_SSE2::kernels_named("SSE2"));
#endif
#if HWY_TARGETS & HWY_NEON_WITHOUT_AES
    list.push_back(N_NEON_WITHOUT_AES::kernels_named("NEON"));
#endif
    return list;
  }();
  return available;
}

}  // namespace tensorpath::conv::host
#endif

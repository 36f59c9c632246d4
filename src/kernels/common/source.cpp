#include "kernels/common/source.hpp"

#include <algorithm>

#include "core/base/hash.hpp"
#include "core/model/device.hpp"

namespace tensorpath::conv {
namespace {

std::string wgmma_wrapper(Index columns, Type type, bool over_rows) {
  const Index sums = columns / 2;
  std::vector<std::string> registers;
  std::vector<std::string> operands;
  for (Index i = 0; i < sums; ++i) {
    registers.push_back(fmt::format("%{}", i));
    operands.push_back(fmt::format("\"+f\"(sum[{}])", i));
  }
  const char* types = type == Type::fp16 ? "k16.f32.f16.f16" : "k16.f32.bf16.bf16";
  if (over_rows) {
    return fmt::format(
        "template <> INLINE void wgmma_over_rows<{0}>(float* sum, const u32* a, u64 b) {{\n"
        "  asm volatile(\"wgmma.mma_async.sync.aligned.m64n{0}{1} {{{2}}}, {{%{3}, %{4}, %{5}, "
        "%{6}}}, %{7}, 1, 1, 1, 1;\"\n"
        "      : {8} : \"r\"(a[0]), \"r\"(a[1]), \"r\"(a[2]), \"r\"(a[3]), \"l\"(b) : "
        "\"memory\");\n}}\n",
        columns, types, fmt::join(registers, ","), sums, sums + 1, sums + 2, sums + 3, sums + 4,
        fmt::join(operands, ", "));
  }
  return fmt::format(
      "template <> INLINE void wgmma<{0}>(float* sum, u64 a, u64 b) {{\n"
      "  asm volatile(\"wgmma.mma_async.sync.aligned.m64n{0}{1} {{{2}}}, %{3}, %{4}, 1, 1, "
      "1{5};\"\n"
      "      : {6} : \"l\"(a), \"l\"(b) : \"memory\");\n}}\n",
      columns, type == Type::tf32 ? "k8.f32.tf32.tf32" : types, fmt::join(registers, ","), sums,
      sums + 1, type == Type::tf32 ? "" : ", 0, 0", fmt::join(operands, ", "));
}

std::string recipe_name(std::string_view family, Type type, Instructions instructions) {
  const bool plain = instructions == Instructions::cuda_cores;
  const char* type_name = plain ? "fp32" : "tf32";
  if (type == Type::fp16) type_name = "fp16";
  if (type == Type::bf16) type_name = "bf16";
  if (plain) return fmt::format("tensorpath_{}_{}", family, type_name);
  return fmt::format("tensorpath_{}_{}_{}", family,
                     instructions == Instructions::wgmma ? "wgmma" : "mma", type_name);
}

}  // namespace

std::string Recipe::symbol(std::string_view kernel) const {
  return kernel == kernels.front() ? name : fmt::format("{}_{}", name, kernel);
}

std::optional<LaunchShape> Recipe::shape_for(const Task& task) const {
  std::optional<LaunchShape> other = reshape ? reshape(task) : std::nullopt;
  return other && compiled_sizes.admits(other->sizes) ? other : std::nullopt;
}

std::string Recipe::source() const {
  std::string text = fmt::format("{}{}{}", macros, data::common_cuh, data::primitives_cuh);
  for (const Index columns : wgmma_shapes) text += wgmma_wrapper(columns, type, wgmma_sums_rows);
  for (const std::string_view kernel : kernels)
    text += fmt::format("#define {} {}\n", kernel, symbol(kernel));
  return text + body;
}

Recipe start_recipe(std::string_view family, const Task& task, const GpuTarget& target,
                    Instructions instructions) {
  return {.name = recipe_name(family, task.type, instructions),
          .macros = fmt::format(
              "#define ELEMENT_TYPE {}\n#define INSTRUCTIONS {}\n#define SYNCHRONOUS_COPIES {:d}\n",
              static_cast<int>(task.type), static_cast<int>(instructions),
              target.architecture < architecture::ampere),
          .body = std::string(data::numbers_cuh) +
                  constants({{"BIAS", task.bias ? 1 : 0}, {"RELU", task.relu ? 1 : 0}}, "bool"),
          .type = task.type};
}

std::string constants(std::initializer_list<Constant> list, std::string_view type) {
  std::string text;
  for (const Constant& constant : list)
    text += fmt::format("constexpr {} {} = {};\n", type, constant.name, constant.value);
  return text;
}

std::string array_constant(std::string_view name, const Point& values) {
  return fmt::format("constexpr int {}[4] = {{{}}};\n", name, fmt::join(values, ", "));
}

std::string axes_constant(const Correlation& layer, std::string_view type) {
  std::string text = fmt::format("constexpr {} AXES[4] = {{\n", type);
  for (const Axis& a : layer.axes) {
    text += fmt::format("    {{{}, {}, {}, {}, {}}},\n", a.taps, a.stride, a.dilation, a.pad,
                        a.weight_stride);
  }
  return text + "};\n";
}

cuda::Grid strided_grid(Index elements, const GpuTarget& target) {
  return {.blocks = std::min(divide_up(elements, 256), Index{target.sms} * 32)};
}

std::string kernels_fingerprint() {
  static const std::string fingerprint =
      hash_text(fmt::format("{}", fmt::join(std::array{data::common_cuh,
                                                       data::primitives_cuh,
                                                       data::numbers_cuh,
                                                       data::box_loader_cuh,
                                                       data::blocks_cuh,
                                                       data::product_cuh,
                                                       data::halo_cuh,
                                                       data::gemm_cuh,
                                                       data::toeplitz_cuh,
                                                       data::channel_box_cuh,
                                                       data::toeplitz_gradient_cuh,
                                                       data::gradient_products_cuh,
                                                       data::weight_gradient_cuh,
                                                       data::weight_sums_cuh,
                                                       data::definition_cuh,
                                                       data::direct_cuh,
                                                       data::bias_relu_cuh,
                                                       data::mend_cuh,
                                                       data::launch_cuh,
                                                       data::pointwise_cuh,
                                                       data::epilogue_cuh,
                                                       data::statistics_cuh,
                                                       data::before_pass_cuh,
                                                       data::after_pass_cuh,
                                                       data::statistics_pass_cuh,
                                                       data::upsampled_filter_cuh},
                                            "")));
  return fingerprint;
}

}  // namespace tensorpath::conv

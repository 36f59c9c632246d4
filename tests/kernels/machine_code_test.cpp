// Every kernel family through NVRTC, for every architecture. No GPU is needed.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/base/failure.hpp"
#include "hardware/cuda/nvrtc.hpp"
#include "support.hpp"

namespace tensorpath::conv::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

struct Family {
  const char* implementation;
  GpuTarget target;
  Type type;
  Layout layout;
  std::vector<const char*> instructions;
};

std::string name_of(const Family& family) {
  std::string name = family.implementation;
  std::erase(name, '-');
  return name + "_sm" + std::to_string(family.target.architecture);
}

void PrintTo(const Family& family, std::ostream* out) { *out << name_of(family); }

std::vector<Family> families() {
  using enum Type;
  using enum Layout;
  std::vector<Family> all{
      {"halo-wgmma", hopper, fp16, channels_last, {"HGMMA.64x", "UTMALDG", "STG.E.128"}},
      {"gradient-wgmma", hopper, bf16, channels_last, {"HGMMA.64x", "UTMALDG", "LDSM"}},
      {"gemm-wgmma", hopper, tf32, channels_last, {"HGMMA.64x", ".TF32", "UTMALDG", "UBLKCP"}}};
  for (const char* name : {"halo-mma", "gemm-mma", "toeplitz-mma", "gradient-mma"}) {
    const Layout layout = name == std::string("toeplitz-mma") ? channels_first : channels_last;
    all.push_back({name, turing, fp16, layout, {"HMMA.1688.F32", "LDSM"}});
    all.push_back({name, ampere, tf32, layout, {"HMMA.1688.F32.TF32", "LDGSTS"}});
    all.push_back({name, hopper, bf16, channels_first, {"HMMA.16816.F32.BF16", "LDSM"}});
    all.push_back({name, blackwell, fp16, layout, {"HMMA.16816.F32", "LDGSTS"}});
  }
  for (const GpuTarget& target : {turing, ampere, hopper, blackwell})
    all.push_back({"direct", target, bf16, channels_last, {"FFMA"}});
  return all;
}

class MachineCode : public ::testing::TestWithParam<Family> {
 protected:
  void SetUp() override {
    try {
      cuda::compiler_version();
      output_of({"nvdisasm", "--version"});
    } catch (const std::runtime_error& missing) {
      GTEST_SKIP() << missing.what();
    }
  }
};

TEST_P(MachineCode, HasItsInstructions) {
  const Family& family = GetParam();
  const std::string_view name = family.implementation;
  const Problem problem{.batch = 8,
                        .in_channels = 32,
                        .out_channels = 32,
                        .input = {64, 64},
                        .kernel = {3},
                        .padding = {1},
                        .groups = name == "toeplitz-mma" ? 32 : 1,
                        .type = family.type,
                        .layout = family.layout,
                        .bias = true,
                        .relu = true};
  const Task task =
      task_of(problem, name.starts_with("gradient") ? Pass::weight_gradient : Pass::forward);
  const Recipe recipe = sketches_of(name, task, family.target).at(0).recipe();
  const Scratch scratch;
  const std::string cubin = cuda::compile(recipe.source(), family.target.architecture);
  write_file(scratch.folder() / "cubin", cubin);
  const std::string code =
      output_of({"nvdisasm", "--print-code", "--no-dataflow", scratch.folder() / "cubin"});
  for (const char* instruction : family.instructions)
    EXPECT_NE(code.find(instruction), std::string::npos) << instruction;

  std::map<std::string, bool> expected{{recipe.symbol("convolve"), name != "direct"}};
  if (recipe.pack.blocks > 0) expected[recipe.symbol("pack")] = false;
  if (recipe.shape.finish.blocks > 0) expected[recipe.symbol("finish")] = false;
  EXPECT_EQ(kernels_in(cubin), expected);
  std::string stem = "tensorpath_" + std::string(name);
  std::ranges::replace(stem, '-', '_');
  EXPECT_EQ(
      recipe.symbol("convolve"),
      stem + (std::array{"_fp16", "_bf16", "_tf32"}.at(static_cast<std::size_t>(family.type))));
  if (name == "direct") {
    EXPECT_THAT(kernels_in(cuda::compile(bias_relu_recipe(task, true).source(),
                                         family.target.architecture)),
                ElementsAre(Pair("tensorpath_bias_relu_bf16", false)));
  }
}

TEST(BlockKernels, CompileForAnySizeAndHaveNoMatrixInstructionsBesideTheConvolution) {
  try {
    cuda::compiler_version();
  } catch (const Failure& missing) {
    GTEST_SKIP() << missing.what();
  }
  Problem problem = layer(2, 32, 32, {64, 64}, 3, 1, 1, 1, Type::bf16);
  problem.relu = false;
  problem.before = {.scale = Per::sample, .activation = Activation::silu};
  problem.after = {.residual = true,
                   .norm = ChannelNorm::layer,
                   .activation = Activation::snake,
                   .statistics = Per::sample};
  const Task task = std::get<Task>(make_task(problem, Pass::forward, false, {.any_size = true}));
  std::map<std::string, bool> kernels;
  for (const Recipe& recipe :
       {sketches_of("halo-mma", task, ada).at(0).recipe(), before_pass_recipe(task, ada),
        after_pass_recipe(task, ada), statistics_pass_recipe(task, ada)})
    kernels.merge(kernels_in(cuda::compile(recipe.source(), ada.architecture)));
  EXPECT_EQ(kernels.size(), 8);
  for (const auto& [name, has_matrix] : kernels)
    EXPECT_EQ(has_matrix, name == "tensorpath_halo_mma_bf16") << name;
}

INSTANTIATE_TEST_SUITE_P(Families, MachineCode, ::testing::ValuesIn(families()),
                         [](const auto& family) { return name_of(family.param); });

}  // namespace
}  // namespace tensorpath::conv::testing

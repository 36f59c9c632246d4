// What slow-kernel reads from the machine code and the launch of a user's kernel.
#include "app/api/diagnosis.hpp"
#include "hardware/catalogue/catalogue.hpp"
#include "support.hpp"

namespace tensorpath::test {
namespace {

/// The reason given for a profile of just this kernel; empty if there is no finding.
std::string fault_of(const MachineCode& code, std::int64_t blocks,
                     const std::string& name = "mine") {
  const Work work{.launches = 10, .time_ns = 50'000'000, .grid = {blocks, 1, 1}};
  const Profile profile{
      .processes = {Process{}},
      .gpus = {{.device = complete_device({.name = h200().name, .architecture = 90, .sms = 132}),
                .work = WorkList(std::vector<WorkList::Entry>{{0, work}})}},
      .kernels = {{.name = name,
                   .unit = code.matrix.empty() ? Unit::plain : Unit::matrix,
                   .code = 0}},
      .codes = {code},
      .rows = {WorkRow{}}};
  const std::vector<Finding> findings = diagnosis_of(profile).findings;
  const auto found = std::ranges::find(findings, "slow-kernel", &Finding::rule);
  return found == findings.end() ? "" : found->why;
}

/// Counts of fp16, fp32, fp64, integer and special functions, among 200 instructions.
MachineCode code_with(std::array<std::uint32_t, 5> arithmetic) {
  return {.architecture = 90, .instructions = 200, .arithmetic = arithmetic};
}

TEST(OwnKernels, AProductOnOrdinaryCoresIsToldFromATunedOneAndFromAnActivation) {
  MachineCode product = code_with({64, 32, 0, 18, 0});
  EXPECT_THAT(fault_of(product, 4096), HasSubstr("probably a matrix product"));
  EXPECT_EQ(fault_of(code_with({64, 32, 0, 18, 8}), 4096), "");
  product.matrix = {{.family = "HGMMA", .inputs = "fp16", .count = 16}};
  EXPECT_EQ(fault_of(product, 4096), "");
}

TEST(OwnKernels, AnOlderMatrixInstructionIsNoFaultAtTheSpeedOfMemory) {
  MachineCode code = code_with({0, 10, 0, 18, 0});
  code.matrix = {{.family = "HMMA", .inputs = "fp16", .count = 16}};
  code.features = {.registers = 40};
  EXPECT_THAT(fault_of(code, 4096), HasSubstr("its tiles are tiny. That probably slows it"));
  code.counters = {.memory_use = 100, .tensor_use = 200};
  EXPECT_THAT(fault_of(code, 4096), testing::EndsWith("its tiles are tiny."));
  code.counters = {.memory_use = 850, .tensor_use = 200};
  EXPECT_EQ(fault_of(code, 4096), "");
}

TEST(OwnKernels, AKernelThatFillsNoUnitIsNotPassedOver) {
  MachineCode code = code_with({0, 100, 0, 13, 1});
  code.counters = {.memory_use = 50, .fp32_use = 80, .bytes_per_load = 128};
  EXPECT_THAT(fault_of(code, 4096), HasSubstr("probably waits"));
  code.counters->fp32_use = 600;
  EXPECT_EQ(fault_of(code, 4096), "");
}

TEST(OwnKernels, Fp64IsSuspectOnlyBesideNarrowerTypes) {
  EXPECT_THAT(fault_of(code_with({0, 30, 40, 18, 2}), 4096), HasSubstr("fp64 beside"));
  EXPECT_EQ(fault_of(code_with({0, 0, 120, 18, 2}), 4096), "");
}

TEST(OwnKernels, TooFewBlocksAreTheUsersFaultOnlyInTheirOwnKernel) {
  const MachineCode norm = code_with({0, 100, 0, 13, 1});
  EXPECT_THAT(fault_of(norm, 32), HasSubstr("32 blocks for 132 SMs"));
  EXPECT_EQ(fault_of(norm, 132), "");
  EXPECT_EQ(fault_of(norm, 32, kernel::elementwise), "");
}

}  // namespace
}  // namespace tensorpath::test

#pragma once

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

namespace tensorpath {

/// One kind of matrix instruction in a kernel. What is not known is empty or 0.
struct MatrixInstruction {
  std::string family;  ///< As NVIDIA's disassembler names it, such as HMMA.
  std::string inputs;  ///< Such as "bf16".
  std::string accumulator;
  bool sparse = false;
  std::uint32_t count = 0;

  auto operator<=>(const MatrixInstruction&) const = default;
};

enum class Arithmetic : std::uint8_t { fp16, fp32, fp64, integer, special_function };
inline constexpr std::array<std::string_view, 5> arithmetic_names{"fp16", "fp32", "fp64", "integer",
                                                                  "special_function"};

/// Instructions of some kinds in a stretch of code.
struct InstructionMix {
  std::uint32_t all = 0;
  std::uint32_t summed_products = 0;  ///< Multiply-adds of two values onto the last one's result.
  std::uint32_t matrix = 0;
  std::uint32_t sixteen_bit = 0;       ///< Loads of such values, and arithmetic on them.
  std::uint32_t loads = 0;             ///< From global or shared memory.
  std::uint32_t local = 0;             ///< Loads and stores of a thread's stack.
  std::uint32_t fp64_conversions = 0;  ///< From narrower floats.
  std::uint32_t shuffles = 0;

  auto operator<=>(const InstructionMix&) const = default;
  static void fields(auto& self, auto& visit) {
    visit(self.all, self.summed_products, self.matrix, self.sixteen_bit, self.loads, self.local,
          self.fp64_conversions, self.shuffles);
  }
};

/// What tells how well a kernel is written.
struct CodeFeatures {
  InstructionMix whole;
  InstructionMix loop;  ///< The one with the most products, or else the longest; empty if none.
  std::uint32_t registers = 0;
  std::string source;  ///< That loop's or else the kernel's, as "file(line)", if the binary has it.

  auto operator<=>(const CodeFeatures&) const = default;
  static void fields(auto& self, auto& visit) {
    visit(self.whole, self.loop, self.registers, self.source);
  }
};

/// What the hardware counted in one launch. Each use is in thousandths of that unit's peak.
struct KernelCounters {
  std::uint64_t memory_bytes = 0;
  std::uint32_t memory_use = 0;
  std::uint32_t tensor_use = 0;
  std::uint32_t fp32_use = 0;
  std::uint32_t fp64_use = 0;
  std::uint32_t bytes_per_load = 0;  ///< What a warp's load from global memory fetches.

  auto operator<=>(const KernelCounters&) const = default;
  static void fields(auto& self, auto& visit) {
    visit(self.memory_bytes, self.memory_use, self.tensor_use, self.fp32_use, self.fp64_use,
          self.bytes_per_load);
  }
};

/// What a kernel holds, with the functions that it calls. Counts are of the code, not of a run.
struct MachineCode {
  int architecture = 0;  ///< The compute capability that it was compiled for, times ten.
  std::vector<MatrixInstruction> matrix;
  std::uint32_t instructions = 0;  ///< 0 if they were not counted, as before Volta.
  std::array<std::uint32_t, arithmetic_names.size()> arithmetic{};
  std::optional<CodeFeatures> features;  ///< Files of older formats lack them.
  std::optional<KernelCounters> counters;

  auto operator<=>(const MachineCode&) const = default;
};

/// What holds for a kernel that is one of these two; nothing if only one has matrix instructions.
inline std::optional<MachineCode> common_code(const MachineCode& a, const MachineCode& b) {
  if (a == b) return a;
  if (a.matrix.empty() != b.matrix.empty()) return std::nullopt;
  MachineCode common{.architecture = a.architecture, .matrix = a.matrix};
  const auto same_kind = [](const MatrixInstruction& x, const MatrixInstruction& y) {
    return std::tie(x.family, x.inputs, x.accumulator, x.sparse) ==
           std::tie(y.family, y.inputs, y.accumulator, y.sparse);
  };
  if (!std::ranges::equal(a.matrix, b.matrix, same_kind)) common.matrix = {{}};
  for (MatrixInstruction& kind : common.matrix) kind.count = 0;
  return common;
}

}  // namespace tensorpath

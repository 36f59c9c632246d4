// NVIDIA does not publish these encodings. They were found by varying bits under nvdisasm, and the
// tests compare them with it.
#include "hardware/cubin/instructions.hpp"

#include <algorithm>
#include <optional>

#include "core/base/names.hpp"
#include "core/model/device.hpp"

namespace tensorpath::machine_code {
namespace {

const char* float_sum(bool wide) { return wide ? "fp32" : "fp16"; }

const char* wide_input(unsigned field) { return std::array{"fp16", "bf16", "tf32", ""}[field]; }

std::string pair_of(const std::string& a, const std::string& b) {
  return a == b ? a : a + " x " + b;
}

/// The consumer Blackwell chips also take 6-bit and 4-bit floats.
std::string narrow_inputs(const Instruction& code, int target) {
  const auto operand = [&](unsigned low, unsigned high) {
    const unsigned field = code.bits(low) | (target >= 120 ? code.bits(high, 2) << 1 : 0);
    return std::array{"fp8", "fp8", "fp8", "fp6", "fp6", "fp4", "", ""}[field];
  };
  return pair_of(operand(78, 82), operand(79, 84));
}

std::optional<MatrixInstruction> warp_matrix(const Instruction& code, int target) {
  const bool has_sparsity = target >= architecture::ampere;
  switch (code.bits(0, 12)) {
    case 0x236:
      if (has_sparsity) return std::nullopt;
      return {{"HMMA", "fp16", float_sum(code.has(76))}};
    case 0x23c:
      return {{"HMMA", wide_input(has_sparsity ? code.bits(82, 2) : 0), float_sum(code.has(76)),
               has_sparsity && code.has(73)}};
    case 0x237:
      return {{"IMMA", code.has(83) ? "int4" : "int8", "int32", has_sparsity && code.has(72)}};
    case 0x23d:
      return {{"BMMA", "int1", "int32"}};
    case 0x23f:
      return {{"DMMA", "fp64", "fp64"}};
    case 0x27a:
      return {{"QMMA", narrow_inputs(code, target), float_sum(code.has(77)), code.has(80)}};
    case 0x47a:
      return {{"QMMA", narrow_inputs(code, target), "fp32", code.has(80)}};
    case 0x47f:
      return {{"OMMA", "fp4", "fp32", code.has(80)}};
    default:
      return std::nullopt;
  }
}

std::optional<MatrixInstruction> warpgroup_matrix(const Instruction& code) {
  // The compiler ends a group of them with an fp16 one that has no result.
  if (code.discards_result()) return std::nullopt;
  switch (code.bits(0, 12) & ~0x400U) {
    case 0x9f0:
      return {{"HGMMA", wide_input(code.bits(76, 2)), float_sum(code.has(75)), code.has(73)}};
    case 0x9f1:
      return {{"IGMMA", "int8", "int32", code.has(73)}};
    case 0x9f2:
      return {{"BGMMA", "int1", "int32"}};
    case 0x9f3:
      return {{"QGMMA", "fp8", float_sum(code.has(75)), code.has(73)}};
    default:
      return std::nullopt;
  }
}

/// These take their types and sparsity from a register, so the code tells little more than the
/// family.
std::optional<MatrixInstruction> tensor_memory_matrix(const Instruction& code) {
  const unsigned opcode = code.bits(0, 12);
  if (opcode == 0xdea || opcode == 0xfea) return {{"UTCQMMA"}};
  if (opcode != 0x5ea && opcode != 0x9ea) return std::nullopt;
  if (code.has(73)) return {{"UTCQMMA"}};
  if (code.has(72)) return {{"UTCIMMA", "int8", "int32"}};
  return code.has(63) ? MatrixInstruction{"UTCOMMA", "fp4", "fp32"} : MatrixInstruction{"UTCHMMA"};
}

std::optional<MatrixInstruction> matrix_of(const Instruction& code, int target) {
  if (target == architecture::hopper && code.operation() >= 0x1f0) return warpgroup_matrix(code);
  if (target >= 100 && target < 120 && code.operation() == 0x1ea) return tensor_memory_matrix(code);
  return warp_matrix(code, target);
}

std::optional<Arithmetic> arithmetic_of(const Instruction& code, int target) {
  const unsigned operation = code.operation();
  const auto is = [&](auto... operations) { return ((operation == operations + 0U) || ...); };
  const bool half_on_tensor_pipe = is(0x35) && target < 120;  // later IADD has its opcode
  // Multiplying by zero is the compiler's way to move a value through an idle pipe.
  if ((is(0x24, 0x31) || half_on_tensor_pipe) && code.first_operand_is_zero()) return std::nullopt;
  if (is(0x30, 0x31, 0x32) || half_on_tensor_pipe) return Arithmetic::fp16;
  if (is(0x20, 0x21, 0x23, 0x49, 0x4a, 0x4b)) return Arithmetic::fp32;
  if (is(0x28, 0x29, 0x2b)) return Arithmetic::fp64;
  if (is(0x10, 0x11, 0x12, 0x19, 0x24, 0x25, 0x26, 0x27, 0x35, 0x36)) return Arithmetic::integer;
  return is(0x108) ? std::optional(Arithmetic::special_function) : std::nullopt;
}

void count_matrix(MatrixInstruction found, std::vector<MatrixInstruction>& kinds) {
  for (MatrixInstruction& kind : kinds) {
    found.count = kind.count;
    if (kind != found) continue;
    ++kind.count;
    return;
  }
  found.count = 1;
  kinds.push_back(std::move(found));
}

}  // namespace

bool can_decode(int architecture) {
  constexpr std::array known{70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 107, 110, 120, 121};
  return (architecture >= 20 && architecture < 70) || std::ranges::count(known, architecture) > 0;
}

bool is_matrix_instruction(const Instruction& code, int architecture) {
  return matrix_of(code, architecture).has_value();
}

void count_instructions(std::string_view function, MachineCode& code) {
  if (code.architecture < architecture::volta) return;
  for_each_instruction(function, [&](const Instruction& next) {
    if (next.is_padding() || next.never_runs()) return;
    ++code.instructions;
    if (auto matrix = matrix_of(next, code.architecture)) {
      count_matrix(std::move(*matrix), code.matrix);
    } else if (const auto kind = arithmetic_of(next, code.architecture)) {
      ++code.arithmetic[index_of(*kind)];
    }
  });
}

std::uint32_t count_shared_loads(std::string_view function, bool matrices, int lane_bytes) {
  const unsigned doublings = lane_bytes / 8;
  std::uint32_t count = 0;
  for_each_instruction(function, [&](const Instruction& next) {
    const bool wanted = matrices ? next.operation() == 0x3b && next.bits(72, 2) == doublings
                                 : next.operation() == 0x184 && next.bits(73, 3) == 4 + doublings;
    if (wanted && !next.never_runs()) ++count;
  });
  return count;
}

}  // namespace tensorpath::machine_code

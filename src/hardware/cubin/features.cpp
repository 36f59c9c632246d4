#include "hardware/cubin/features.hpp"

#include <algorithm>
#include <bitset>
#include <span>
#include <vector>

#include "core/model/device.hpp"
#include "hardware/cubin/instructions.hpp"

namespace tensorpath::machine_code {
namespace {

struct Marks {
  bool runs : 1 = false;
  bool summed_product : 1 = false;
  bool matrix : 1 = false;
  bool sixteen_bit : 1 = false;
  bool load : 1 = false;
  bool local : 1 = false;
  bool fp64_conversion : 1 = false;
  bool shuffle : 1 = false;
  bool reduces_angle : 1 = false;
};

/// In instructions from the next one; 0 for anything but a branch.
std::int64_t jump_of(const Instruction& code, int target) {
  if (code.operation() != 0x147) return 0;
  const std::int64_t high = static_cast<std::int64_t>(code.words[0]) >> 34;
  return (target >= architecture::hopper ? (high * 256) + code.bits(16, 8) : high) / 4;
}

/// FFMA, HFMA2 or DFMA, with registers for all three operands.
bool multiplies_and_adds(const Instruction& code, int target) {
  const unsigned opcode = code.bits(0, 12);
  return opcode == 0x223 || opcode == 0x231 || opcode == 0x22b || (opcode == 0x235 && target < 120);
}

/// `sums` has the registers that a multiply-add wrote last.
Marks marks_of(const Instruction& code, int target, std::bitset<256>& sums) {
  if (code.is_padding() || code.never_runs()) return {};
  const unsigned operation = code.operation();
  const bool adds = multiplies_and_adds(code, target) && !code.first_operand_is_zero();
  const bool loads = operation == 0x180 || operation == 0x181 || operation == 0x184;
  const bool halves = (operation >= 0x30 && operation <= 0x32 && (operation == 0x30 || adds)) ||
                      (operation == 0x35 && adds);
  const Marks marks{
      .runs = true,
      // A sum of squares is a norm. A sum that is added to in place may have begun as zero.
      .summed_product = adds && code.bits(24, 8) != code.bits(32, 8) &&
                        (sums[code.bits(64, 8)] || code.bits(64, 8) == code.bits(16, 8)),
      .matrix = is_matrix_instruction(code, target),
      .sixteen_bit = halves || (loads && code.bits(74, 2) == 1),
      .load = loads,
      .local = operation == 0x183 || operation == 0x187,
      .fp64_conversion = operation == 0x110 && code.bits(75, 2) == 3,
      .shuffle = operation == 0x189,
      // From a 64-bit integer to fp64, as sin and cos do once for a huge argument.
      .reduces_angle = operation == 0x112 && code.bits(75, 2) == 3 && code.bits(84, 2) == 3};
  sums[code.bits(16, 8)] = adds;
  return marks;
}

InstructionMix counted(std::span<const Marks> code) {
  // That path keeps an array on the stack, but hardly ever runs.
  constexpr std::uint32_t local_for_an_angle = 16;
  InstructionMix mix;
  std::uint32_t angles = 0;
  for (const Marks marks : code) {
    mix.all += unsigned{marks.runs};
    mix.summed_products += unsigned{marks.summed_product};
    mix.matrix += unsigned{marks.matrix};
    mix.sixteen_bit += unsigned{marks.sixteen_bit};
    mix.loads += unsigned{marks.load};
    mix.local += unsigned{marks.local};
    mix.fp64_conversions += unsigned{marks.fp64_conversion};
    mix.shuffles += unsigned{marks.shuffle};
    angles += unsigned{marks.reduces_angle};
  }
  mix.local -= std::min(mix.local, local_for_an_angle * angles);
  return mix;
}

/// An outer loop holds all the products of its inner one, but less densely.
std::pair<double, std::uint32_t> weight_of(const InstructionMix& loop) {
  const double products = loop.summed_products + (32.0 * loop.matrix);
  return {products * products / std::max(loop.all, 1U), loop.all};
}

}  // namespace

FunctionMix mix_of(std::string_view function, int architecture) {
  constexpr std::size_t most_loops = 256;
  std::vector<Marks> code;
  code.reserve(function.size() / sizeof(Instruction));
  std::vector<std::pair<std::size_t, std::size_t>> loops;  // their starts and lengths
  std::bitset<256> sums;
  for_each_instruction(function, [&](const Instruction& next) {
    code.push_back(marks_of(next, architecture, sums));
    // A kernel ends in a branch to itself.
    const std::int64_t length = -jump_of(next, architecture);
    if (length > 1 && length <= std::ssize(code) && loops.size() < most_loops)
      loops.emplace_back(std::ssize(code) - length, length);
  });
  FunctionMix mix{.whole = counted(code)};
  std::span<const Marks> work = code;
  for (const auto& [start, length] : loops) {
    const auto body = std::span<const Marks>(code).subspan(start, length);
    const InstructionMix loop = counted(body);
    if (weight_of(loop) <= weight_of(mix.loop)) continue;
    mix.loop = loop;
    work = body;
  }
  const auto first = std::ranges::find_if(work, [](Marks marks) {
    return marks.summed_product || marks.matrix || marks.fp64_conversion;
  });
  const Marks* at = first != work.end() ? &*first : work.data();
  mix.work_at = static_cast<std::uint64_t>(at - code.data()) * sizeof(Instruction);
  return mix;
}

}  // namespace tensorpath::machine_code

#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>

namespace tensorpath::machine_code {

/// From Volta on, every instruction has 128 bits.
struct Instruction {
  std::array<std::uint64_t, 2> words{};

  [[nodiscard]] unsigned bits(unsigned first, unsigned count = 1) const {
    return static_cast<unsigned>(words[first / 64] >> (first % 64)) & ((1U << count) - 1);
  }
  [[nodiscard]] bool has(unsigned bit) const { return bits(bit) != 0; }
  /// The opcode without the three bits that choose the form of its operands.
  [[nodiscard]] unsigned operation() const { return bits(0, 9); }
  [[nodiscard]] bool is_padding() const { return operation() == 0x118; }
  [[nodiscard]] bool never_runs() const { return bits(12, 4) == 0xf; }
  [[nodiscard]] bool discards_result() const { return bits(16, 8) == 0xff; }
  [[nodiscard]] bool first_operand_is_zero() const { return bits(24, 8) == 0xff; }
};

void for_each_instruction(std::string_view function, auto visit) {
  Instruction next;
  for (; function.size() >= sizeof next.words; function.remove_prefix(sizeof next.words)) {
    std::memcpy(next.words.data(), function.data(), sizeof next.words);
    visit(next);
  }
}

}  // namespace tensorpath::machine_code

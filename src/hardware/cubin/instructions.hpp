#pragma once

#include <string_view>

#include "core/model/machine_code.hpp"
#include "hardware/cubin/instruction.hpp"

namespace tensorpath::machine_code {

/// False for an architecture whose matrix instructions might have opcodes unknown here.
bool can_decode(int architecture);

bool is_matrix_instruction(const Instruction& code, int architecture);

/// Counts the instructions of one function into `code`, whose architecture is set.
void count_instructions(std::string_view function, MachineCode& code);

/// Its LDS instructions, or with `matrices` its LDSM ones, that give a lane 4, 8 or 16 bytes.
std::uint32_t count_shared_loads(std::string_view function, bool matrices, int lane_bytes);

}  // namespace tensorpath::machine_code

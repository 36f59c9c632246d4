#pragma once

#include <string_view>

#include "model/machine_code.hpp"

namespace tensorpath::machine_code {

/// False for an architecture whose matrix instructions might have opcodes unknown here.
bool can_decode(int architecture);

/// Counts the instructions of one function into `code`, whose architecture is set.
void count_instructions(std::string_view function, MachineCode& code);

}  // namespace tensorpath::machine_code

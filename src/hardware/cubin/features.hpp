#pragma once

#include <cstdint>
#include <string_view>

#include "core/model/machine_code.hpp"

namespace tensorpath::machine_code {

struct FunctionMix {
  InstructionMix whole;
  InstructionMix loop;
  /// Where the work of that loop is, or else of the whole, in bytes from the function's start.
  std::uint64_t work_at = 0;
};

/// For code from Volta on.
FunctionMix mix_of(std::string_view function, int architecture);

}  // namespace tensorpath::machine_code

#pragma once

#include <cstddef>
#include <vector>

#include "core/base/input_error.hpp"

namespace tensorpath::recording {

/// A recording numbers what it defines from 1.
template <typename Value>
const Value& numbered(const std::vector<Value>& values, std::size_t number) {
  if (number == 0 || number > values.size())
    throw InputError("this recording refers to something that it does not define");
  return values[number - 1];
}

}  // namespace tensorpath::recording

#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace tensorpath::python {

using Address = std::uintptr_t;

inline void* at(Address address) { return std::bit_cast<void*>(address); }

/// An operator's kernels, with all that they need but the addresses: those of its tensors in the
/// order of its schema, then of its results, and last of the scratch.
struct Launch {
  std::size_t addresses = 0;
  std::size_t scratch_bytes = 0;
  std::function<void(std::span<void* const>, void* stream)> run;
};

}  // namespace tensorpath::python

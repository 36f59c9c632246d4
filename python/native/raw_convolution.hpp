#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "core/base/numbers.hpp"
#include "tensorpath/conv.hpp"

namespace tensorpath::python {

using Address = std::uintptr_t;
using Sizes = std::vector<std::int64_t>;

inline void* at(Address address) { return std::bit_cast<void*>(address); }

inline void throw_if(const std::optional<Error>& error) {
  if (error) throw std::runtime_error(error->message);
}

/// A type of its own, as nanobind binds each type once.
struct RawConvolution {
  conv::Plan plan;
  conv::Problem problem;
  conv::Options options;

  /// The scratch has the packed weights, and then the workspace.
  [[nodiscard]] std::size_t workspace_at() const {
    return round_up(static_cast<std::int64_t>(plan.packed_bytes()), 256);
  }

  [[nodiscard]] std::size_t scratch_bytes() const {
    return workspace_at() + plan.workspace_bytes();
  }

  void run(Address first, Address second, Address bias, Address residual, Address cached,
           Address result, Address scratch, Address stream) const {
    throw_if(plan.pack(at(second), at(bias), at(scratch), at(stream)));
    throw_if(plan.run(at(first), at(options.pass == conv::Pass::weight_gradient ? second : scratch),
                      at(result), {.second = at(cached), .residual = at(residual)},
                      at(scratch + workspace_at()), at(stream)));
  }

  [[nodiscard]] const conv::Verdict& winner() const {
    return *std::ranges::find(plan.verdicts(), true, &conv::Verdict::chosen);
  }
};

}  // namespace tensorpath::python

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace tensorpath::record {

/// How to tell one step from the next: a kernel that each launches once.
struct Rhythm {
  std::uint32_t anchor = 0;
  std::int64_t launches = 0;  ///< In a step.
};

/// Batches of different sizes run other kernels, but about as many.
inline bool about_as_many(std::int64_t a, std::int64_t b) {
  return 10 * (a > b ? a - b : b - a) <= (a < b ? a : b);
}

/// The shortest step that has kept its pace over at least the last `least` of these kernels. A
/// model's layers repeat too, so it must also have kept it through the longest round that repeats.
/// An anchor among `known` is preferred.
std::optional<Rhythm> find_rhythm(std::span<const std::uint32_t> kernels, std::size_t least,
                                  std::span<const std::uint32_t> known = {});

}  // namespace tensorpath::record

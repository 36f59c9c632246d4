#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "core/base/hash.hpp"

namespace tensorpath::recording {

/// What a kernel's name says about its neighbours.
enum class Hint : std::uint8_t { none, unfolds, folds, serves_autotuner };

/// A launch or a copy on its way through the reader. Numbers count from 1, with 0 for none.
struct PendingActivity {
  std::int64_t start_ns = 0;
  std::int64_t duration_ns = 0;
  std::uint64_t configuration = 0;  ///< A hash of the kernel and its launch sizes.
  /// Hashes of the configurations that led up to this one on its stream, the longest run first.
  std::array<std::uint64_t, 3> histories{};
  std::uint32_t kernel = 0;  ///< 0 for a copy.
  std::uint32_t device = 0;
  std::uint32_t stream = 0;
  std::array<std::uint32_t, 3> grid{};
  std::uint32_t shared_bytes = 0;
  std::uint32_t range = 0;
  std::uint32_t problem = 0;  ///< The op of its library call.
  std::uint32_t algorithm = 0;
  std::uint32_t call = 0;  ///< The driver's, if the host's side was recorded.
  std::string_view copy_name = "Copy or memset";
  std::int64_t excused_ns = 0;  ///< Of the wait before it, what is not the steady program's own.
  Hint hint = Hint::none;
  bool logged = false;
  bool replayed = false;  ///< Logged earlier, when its graph was captured.
  bool opens_call = false;
  bool trial = false;
};

}  // namespace tensorpath::recording

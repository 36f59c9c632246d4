#pragma once

#include <cstddef>
#include <cstdint>

// Bounds on input, far above anything a real profiler writes. docs/reference/formats.md states
// them.
namespace tensorpath::limits {

inline constexpr std::uint64_t unpacked_bytes = std::uint64_t{64} << 30;
inline constexpr std::size_t record_bytes = std::size_t{16} << 20;
inline constexpr std::size_t cubin_bytes = std::size_t{1} << 30;
inline constexpr std::size_t engine_json_bytes = std::size_t{256} << 20;
inline constexpr std::size_t mixed_ranks_bytes = std::size_t{1} << 30;
inline constexpr std::size_t summary_bytes = std::size_t{2} << 30;
inline constexpr std::size_t model_bytes = std::size_t{2} << 30;
inline constexpr std::size_t xplane_bytes = std::size_t{2} << 30;
inline constexpr std::size_t range_depth = 64;
inline constexpr std::size_t range_places = 20'000;
inline constexpr std::size_t demangled_bytes = std::size_t{64} << 10;
/// Of a process, only the latest launches are searched for steps, and only the latest calls kept.
inline constexpr std::size_t step_events = std::size_t{1} << 18;
/// A recording's ops, stacks and calls, and likewise the launches that they made.
inline constexpr std::size_t recorded_events = std::size_t{1} << 24;
inline constexpr int json_depth = 256;
/// Longer durations and later timestamps are damage. The bounds keep sums of the two in 64 bits.
inline constexpr std::int64_t duration_ns = 10'000'000'000'000'000;
inline constexpr std::int64_t timestamp_ns = 4'000'000'000'000'000'000;

}  // namespace tensorpath::limits

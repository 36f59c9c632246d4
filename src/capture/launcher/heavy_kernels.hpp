#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/text.hpp"

namespace tensorpath::record {

/// The kernels that are worth their counters, from the times of their launches.
class HeavyKernels {
 public:
  /// Forgets the kernels that have not run since then, which were start-up.
  void count_from(std::int64_t start_ns) {
    std::erase_if(times_,
                  [&](const auto& kernel) { return kernel.second.last_start_ns < start_ns; });
  }

  void add(std::string_view kernel, std::int64_t start_ns, std::uint64_t duration_ns) {
    if (waits_for_others(kernel)) return;
    KernelTime& time = times_[std::string(kernel)];
    time.total_ns += duration_ns;
    time.last_start_ns = std::max(time.last_start_ns, start_ns);
  }

  [[nodiscard]] std::vector<std::string> names() const {
    constexpr std::uint64_t least_percent = 3;
    std::uint64_t total_ns = 0;
    for (const auto& [name, time] : times_) total_ns += time.total_ns;
    std::vector<std::string> heavy;
    for (const auto& [name, time] : times_) {
      if (100 * time.total_ns >= least_percent * total_ns) heavy.push_back(name);
    }
    return heavy;
  }

 private:
  /// Such a kernel would hang if it ran again on one rank alone.
  static bool waits_for_others(std::string_view kernel) {
    constexpr std::array<std::string_view, 12> marks{
        "nccl",       "nvshmem",    "deep_ep",        "cross_device", "allreduce", "AllReduce",
        "all_reduce", "all_gather", "reduce_scatter", "alltoall",     "barrier",   "userbuffers"};
    return std::ranges::any_of(marks,
                               [&](std::string_view mark) { return contains(kernel, mark); });
  }

  struct KernelTime {
    std::uint64_t total_ns = 0;
    std::int64_t last_start_ns = 0;
  };
  std::map<std::string, KernelTime> times_;
};

}  // namespace tensorpath::record

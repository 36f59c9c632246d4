#pragma once

#include <omp.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "kernels/common/task.hpp"

namespace tensorpath::conv::host {

/// Numbered items for a team of threads. Each thread walks a range of its own, so that neighbouring
/// items share a cache and a repeated run finds its data there, and then helps the others.
class Shares {
 public:
  Shares(Index items, int threads) : count_(std::min<int>(threads, most_ranges)) {
    for (int i = 0; i < count_; ++i) {
      ranges_[i].next = (items / count_ * i) + std::min<Index>(i, items % count_);
      ranges_[i].end = ranges_[i].next + (items / count_) + (i < items % count_ ? 1 : 0);
    }
  }

  /// Calls `work` with each item that this thread takes.
  template <typename Work>
  void take(Work work) {
    for (int i = 0; i < count_; ++i) {
      Range& range = ranges_[(omp_get_thread_num() + i) % count_];
      while (range.next.load(std::memory_order_relaxed) < range.end) {
        const Index item = range.next.fetch_add(1, std::memory_order_relaxed);
        if (item < range.end) work(item);
      }
    }
  }

 private:
  static constexpr int most_ranges = 64;
  struct alignas(64) Range {
    std::atomic<Index> next;
    Index end = 0;
  };

  int count_;
  std::array<Range, most_ranges> ranges_;
};

/// A workspace has this much more than its threads' parts, so that they can start on cache lines.
inline constexpr Index workspace_slack = 64;

inline std::byte* aligned(void* workspace) {
  return static_cast<std::byte*>(workspace) + (-reinterpret_cast<std::uintptr_t>(workspace) % 64);
}

/// Runs `Worker(arguments..., its scratch)` on each thread, over all items.
template <typename Worker, typename... Arguments>
void work_through(Index items, int threads, void* workspace, Index scratch_bytes,
                  const Arguments&... arguments) {
  Shares shares(items, threads);
#pragma omp parallel num_threads(threads)
  {
    Worker worker(arguments..., aligned(workspace) + (omp_get_thread_num() * scratch_bytes));
    shares.take([&](Index item) { worker.run(item); });
  }
}

}  // namespace tensorpath::conv::host

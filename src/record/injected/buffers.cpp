#include "record/injected/buffers.hpp"

#include <algorithm>
#include <new>
#include <utility>

#include "base/clock.hpp"

namespace tensorpath::record {

std::span<std::uint8_t> Buffers::lend() {
  const std::size_t size = next_size_;
  auto* bytes = new (std::nothrow) std::uint8_t[size]();
  return {bytes, bytes == nullptr ? 0 : size};
}

void Buffers::receive(FilledBuffer buffer, const cuda::cupti::Api& cupti) {
  constexpr std::size_t most_waiting = std::size_t{64} << 20;
  if (std::size_t lost = 0; cupti.take_dropped(nullptr, 0, &lost) == 0) dropped_ += lost;
  {
    const std::scoped_lock lock(mutex_);
    if (waiting_bytes_ < most_waiting) {
      waiting_bytes_ += buffer.size;
      waiting_.push_back(std::move(buffer));
      return;
    }
  }
  buffer.for_each(cupti, [this](const auto* /*record*/) { ++dropped_; });
}

// CUPTI keeps a buffer until its last kernel has ended, and on a busy GPU there always is a last
// one until the buffer is full. So a buffer should hold a moment's work, or a crash loses more.
std::vector<FilledBuffer> Buffers::take(std::int64_t elapsed_ns) {
  constexpr std::int64_t moment_ns = 50 * millisecond_ns;
  std::vector<FilledBuffer> taken;
  {
    const std::scoped_lock lock(mutex_);
    taken = std::exchange(waiting_, {});
    waiting_bytes_ = 0;
  }
  std::size_t used = 0;
  for (const FilledBuffer& buffer : taken) used += buffer.used;
  const std::size_t in_a_moment =
      used * moment_ns / static_cast<std::size_t>(std::max(elapsed_ns, moment_ns));
  next_size_ = std::clamp(in_a_moment / smallest * smallest, smallest, largest);
  return taken;
}

}  // namespace tensorpath::record

#include "kernels/conv_cpu/backend.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstring>
#include <limits>
#include <new>
#include <random>
#include <ranges>

#include "core/base/container.hpp"
#include "core/base/failure.hpp"
#include "kernels/common/block.hpp"
#include "kernels/conv_cpu/elements.hpp"
#include "kernels/conv_cpu/machine.hpp"

namespace tensorpath::conv::host {
namespace {

/// Starts on a cache line, as a framework's tensors do.
class AlignedBuffer {
 public:
  explicit AlignedBuffer(std::size_t bytes = 0) : size_(bytes) {
    data_.reset(::operator new(bytes + 1, alignment, std::nothrow));
    if (!data_) throw OutOfMemory(fmt::format("no memory for {} MiB", bytes >> 20));
  }

  [[nodiscard]] void* data() const { return data_.get(); }

  void grow(std::size_t bytes) {
    if (bytes <= size_) return;
    *this = AlignedBuffer();
    *this = AlignedBuffer(bytes);
  }

 private:
  static constexpr std::align_val_t alignment{64};
  struct Free {
    void operator()(void* data) const { ::operator delete(data, alignment); }
  };

  std::size_t size_;
  std::unique_ptr<void, Free> data_;
};

/// The team fills it, so that its pages lie near the threads that will read them.
AlignedBuffer filled_tensor(Index elements, const HostRequest& request) {
  constexpr Index period = 1 << 12;
  const Task& task = request.task;
  std::minstd_rand random(1);
  std::array<float, period> pattern{};
  for (Index i = 0; i < period; ++i)
    set_element(pattern.data(), i, task.type, std::uniform_real_distribution<float>(-1, 1)(random));
  AlignedBuffer buffer(elements * task.element_bytes());
#pragma omp parallel for num_threads(request.threads)
  for (Index start = 0; start < elements; start += period) {
    std::copy_n(reinterpret_cast<const std::byte*>(pattern.data()),
                std::min(period, elements - start) * task.element_bytes(),
                address_of(buffer.data(), start, task));
  }
  return buffer;
}

class CpuTrack final : public Track {
 public:
  explicit CpuTrack(const HostRequest& request)
      : task_(request.task),
        first_(filled_tensor(request.task.first_elements(), request)),
        second_(filled_tensor(request.task.second_elements(), request)),
        result_(filled_tensor(request.task.result_elements(), request)) {
    // Two random bf16 values make a random float.
    for (const ExtraTensor& extra : extras_of(request.task)) {
      others_.push_back(filled_tensor(extra.bytes / request.task.element_bytes(), request));
      extra.write(extras_, others_.back().data());
    }
  }

  /// The shortest of the runs: another process can only make one longer.
  double time_us(const Runner& runner, int warm_ups, int repeats) override {
    if (&runner != packed_for_) {
      packed_for_ = nullptr;
      packed_.grow(runner.packed_bytes());
      workspace_.grow(runner.workspace_bytes());
      if (!task_.reduces()) runner.pack(second_.data(), second_.data(), packed_.data(), nullptr);
      packed_for_ = &runner;
    }
    double shortest = std::numeric_limits<double>::infinity();
    for (int i = 0; i < warm_ups + repeats; ++i) {
      const auto start = std::chrono::steady_clock::now();
      runner.run_block(first_.data(), task_.reduces() ? second_.data() : packed_.data(),
                       result_.data(), extras_, workspace_.data(), nullptr);
      const std::chrono::duration<double, std::micro> took =
          std::chrono::steady_clock::now() - start;
      if (i >= warm_ups) shortest = std::min(shortest, took.count());
    }
    return shortest;
  }

  [[nodiscard]] double sample_us() const override { return 10'000; }

  bool differ(const Runner& one, const Runner& other) override {
    const Index count = task_.result_elements();
    const auto bytes = static_cast<std::size_t>(count * task_.element_bytes());
    AlignedBuffer kept(bytes);
    time_us(one, 0, 1);
    std::swap(kept, result_);
    // These show if `other` reads what it never wrote, or leaves a result out.
    workspace_.grow(other.workspace_bytes());
    std::memset(workspace_.data(), 0xff, other.workspace_bytes());
    std::memset(result_.data(), unwritten_byte, bytes);
    time_us(other, 0, 1);
    return results_differ(
        count, [&](Index i) { return element_at(kept.data(), i, task_.type); },
        [&](Index i) { return element_at(result_.data(), i, task_.type); });
  }

 private:
  Task task_;
  AlignedBuffer first_, second_, result_, packed_, workspace_;
  std::vector<AlignedBuffer> others_;
  Extras extras_;
  const Runner* packed_for_ = nullptr;
};

}  // namespace

std::span<const HostImplementation> implementation_list() {
  static constexpr std::array<HostImplementation, 7> list{{
      {"winograd", offer_winograd, 4, true},
      {"columns", offer_columns, 3},
      {"rows", offer_rows, 4},
      {"gemm", offer_gemm, 6, true},
      {"depthwise", offer_depthwise, 6, true},
      {"onednn", offer_onednn, 6},
      {"direct", offer_direct, 1},
  }};
  return list;
}

HostRequest request_for(const Task& task, const Options& options) {
  const std::span<const Kernels> kernels = available_kernels();
  return {.task = task,
          .threads = options.threads > 0 ? options.threads : default_threads(),
          .cache_bytes = cache_bytes(),
          .kernels = kernels.empty() ? nullptr : kernels.data(),
          .repeatable = options.repeatable};
}

Contest contest_for(const HostRequest& request) {
  const Task& task = request.task;
  if (task.type != Type::fp32 && task.type != Type::bf16)
    throw Failure("on the host the type must be fp32 or bf16");
  if (task.changes_layout() && task.asked != Pass::forward)
    throw Failure("on the host, only the forward pass changes the layout");
  const Index memory = usable_memory();
  if (task.tensor_bytes() > memory) {
    throw Failure(
        fmt::format("too little memory: the tensors take {} MiB, and this process may have {} MiB",
                    task.tensor_bytes() >> 20, memory >> 20));
  }
  Contest contest{
      .key = fmt::format("{}\n{} {} x {} with {} of cache\n{} oneDNN {} repeatable {}", task.key(),
                         cpu_name(), request.kernels != nullptr ? request.kernels->name : "",
                         request.threads, request.cache_bytes, TENSORPATH_VERSION, onednn_version(),
                         request.repeatable),
      .memory_bytes = static_cast<std::size_t>(memory),
      .open_track = [request, memory]() -> std::unique_ptr<Track> {
        // Linux would grant them, and kill the process later. The caller has its own tensors too.
        if (3 * request.task.tensor_bytes() > memory)
          throw OutOfMemory("scratch tensors would take over a third of the memory");
        return std::make_unique<CpuTrack>(request);
      }};
  for (const HostImplementation& implementation : implementation_list()) {
    contest.entries.push_back(
        {implementation.name, implementation.quick_count,
         implementation.offer == offer_direct ? "*" : "",
         [request, &implementation] { return offer_with_passes(implementation, request); },
         implementation.offer == offer_onednn});
  }
  return contest;
}

#ifndef TENSORPATH_HIGHWAY
std::span<const Kernels> available_kernels() { return {}; }
#endif

#ifndef TENSORPATH_ONEDNN
Offer offer_onednn(const HostRequest& /*request*/) {
  return Refusal{"this build has no oneDNN 3 with OpenMP"};
}

Offer offer_onednn_as_asked(const HostRequest& request, bool /*in_place*/) {
  return offer_onednn(request);
}

std::string onednn_version() { return "none"; }
#endif

}  // namespace tensorpath::conv::host

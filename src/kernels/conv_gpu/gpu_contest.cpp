// What a contest needs to know of a GPU.

#include <fmt/format.h>

#include <bit>
#include <random>
#include <utility>

#include "core/base/failure.hpp"
#include "hardware/cuda/cudnn.hpp"
#include "hardware/cuda/nvrtc.hpp"
#include "hardware/cuda/timer.hpp"
#include "kernels/common/block.hpp"
#include "kernels/common/choose.hpp"
#include "kernels/conv_gpu/implementations.hpp"

namespace tensorpath::conv {
namespace {

std::string version_or_none(std::string (*version)()) {
  try {
    return version();
  } catch (const Failure&) {
    return "none";
  }
}

/// Values between 1/4 and 1 of either sign. Zeros would draw less power, and run faster. Two
/// tensors that are multiplied need different periods, or their sums would overflow fp16.
cuda::Buffer random_bytes(Index bytes, Type type, std::uint32_t period) {
  std::minstd_rand random(period);
  std::vector<std::uint16_t> pattern(std::size_t{2} * period);
  for (std::uint16_t& bits : pattern) {
    bits = type == Type::fp16 ? 0x3400 + (random() & 0x7ff) : 0x3e80 + (random() & 0xff);
    bits |= random() & 0x8000;
  }
  cuda::Buffer buffer(bytes);
  buffer.fill_with(std::as_bytes(std::span(pattern)));
  return buffer;
}

constexpr std::uint32_t first_period = 65521;
constexpr std::uint32_t second_period = 65519;

/// The value of an element, from its top 16 bits.
float value_of(std::uint16_t bits, Type type) {
  if (type != Type::fp16) return std::bit_cast<float>(std::uint32_t{bits} << 16);
  // GCC 12 has no _Float16 on Arm.
  const std::uint32_t widened = ((bits & 0x8000U) << 16) | ((bits & 0x7fffU) << 13);
  const bool is_finite = (bits & 0x7c00) != 0x7c00;
  return std::bit_cast<float>(is_finite ? widened : widened | 0x7f80'0000) * 0x1p112F;
}

class GpuTrack final : public Track {
 public:
  explicit GpuTrack(const Task& task)
      : task_(task),
        first_(tensor(task.first_elements(), first_period)),
        second_(tensor(task.second_elements(), second_period)),
        result_(task.result_elements() * task.element_bytes()) {
    for (const ExtraTensor& extra : extras_of(task)) {
      others_.push_back(
          random_bytes(extra.bytes, extra.floats ? Type::tf32 : task.type, first_period));
      extra.write(extras_, others_.back().data());
    }
  }

  double time_us(const Runner& runner, int warm_ups, int repeats) override {
    grow(packed_, runner.packed_bytes());
    grow(workspace_, runner.workspace_bytes());
    runner.pack(second_.data(), second_.data(), packed_.data(), stream_.get());
    return cuda::time_us(stream_.get(), warm_ups, repeats, [&] {
      runner.run_block(first_.data(), task_.reduces() ? second_.data() : packed_.data(),
                       result_.data(), extras_, workspace_.data(), stream_.get());
    });
  }

  [[nodiscard]] double sample_us() const override { return 1000; }

  bool differ(const Runner& one, const Runner& other) override {
    const std::vector<float> wanted = some_results(one);
    const std::vector<float> found = some_results(other);
    return results_differ(
        std::ssize(wanted), [&](Index i) { return wanted[i]; }, [&](Index i) { return found[i]; });
  }

 private:
  [[nodiscard]] cuda::Buffer tensor(Index elements, std::uint32_t period) const {
    return random_bytes(elements * task_.element_bytes(), task_.type, period);
  }

  /// Evenly spread stretches of a runner's result, with its start and its end.
  std::vector<float> some_results(const Runner& runner) {
    constexpr Index stretches = 16;
    const Index count = task_.result_elements();
    const Index length = std::min<Index>(divide_up(count, stretches), 16384);
    const Index halves = task_.element_bytes() / 2;
    result_.fill_with(std::vector(std::size_t{1} << 16, std::byte{unwritten_byte}));
    time_us(runner, 0, 1);
    std::vector<float> values;
    std::vector<std::uint16_t> bits(length * halves);
    for (Index stretch = 0; stretch < stretches; ++stretch) {
      result_.read(std::as_writable_bytes(std::span(bits)),
                   (count - length) * stretch / (stretches - 1) * task_.element_bytes());
      for (Index i = 1; i <= length; ++i)
        values.push_back(value_of(bits[(i * halves) - 1], task_.type));
    }
    return values;
  }

  static void grow(cuda::Buffer& buffer, std::size_t bytes) {
    if (buffer.size() >= bytes) return;
    buffer = cuda::Buffer(0);
    buffer = cuda::Buffer(bytes);
  }

  Task task_;
  cuda::Buffer first_;
  cuda::Buffer second_;
  cuda::Buffer result_;
  std::vector<cuda::Buffer> others_;
  Extras extras_;
  cuda::Buffer packed_{0};
  cuda::Buffer workspace_{0};
  std::shared_ptr<void> stream_ = cuda::make_stream();
};

}  // namespace

Contest contest_for(const Request& request) {
  const Task& task = request.task;
  if (std::cmp_greater(task.tensor_bytes(), request.gpu.memory_bytes)) {
    throw Failure(
        fmt::format("too little GPU memory: the tensors take {} MiB, and the {} has {} MiB",
                    task.tensor_bytes() >> 20, request.gpu.name, request.gpu.memory_bytes >> 20));
  }
  Contest contest{.key = fmt::format("{}\n{} sm_{} x {}\n{} {} {}", task.key(), request.gpu.name,
                                     request.target.architecture, request.target.sms,
                                     kernels_fingerprint(), version_or_none(cuda::compiler_version),
                                     version_or_none(cuda::cudnn::version)),
                  .memory_bytes = request.gpu.memory_bytes,
                  .open_track = [task] { return std::make_unique<GpuTrack>(task); },
                  .cache = request.cache};
  for (const Implementation& implementation : implementation_list()) {
    // Candidates with and without a pass before them take turns.
    const int count = implementation.quick_count + (task.changes_input() ? 4 : 0);
    contest.entries.push_back(
        {implementation.name, count, implementation.yields_to,
         [request, &implementation] { return implementation.offer(request); }});
  }
  return contest;
}

}  // namespace tensorpath::conv

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

// The CUDA driver, loaded on first use. Every function throws a Failure that names the cause.
namespace tensorpath::cuda {

using Stream = void*;
using Context = void*;

/// The newest CUDA that the driver supports, such as 13000.
int driver_version();

struct DriverGpu {
  Context context = nullptr;
  std::string name;
  int architecture = 0;  ///< The compute capability times ten.
  int sms = 0;
  int shared_bytes = 0;  ///< The most that one thread block can have.
  std::size_t memory_bytes = 0;
};

/// The GPU of the calling thread's context, or the first GPU if it has none.
DriverGpu current_gpu();

/// What the current context's GPU has left.
std::size_t free_bytes();

/// Makes a context current while it lives.
class ContextScope {
 public:
  explicit ContextScope(Context context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();
};

/// Device memory in the current context, which must still be current when it is freed.
class Buffer {
 public:
  explicit Buffer(std::size_t bytes);

  [[nodiscard]] void* data() const { return memory_.get(); }
  [[nodiscard]] std::size_t size() const { return size_; }
  /// These wait for the copy, but not for other streams.
  void write(std::span<const std::byte> from, std::size_t offset = 0) const;
  void read(std::span<std::byte> to, std::size_t offset = 0) const;
  void fill_with(std::span<const std::byte> pattern) const;

 private:
  std::shared_ptr<void> memory_;
  std::size_t size_;
};

void copy(void* to, const void* from, std::size_t bytes, Stream stream);

/// A stream that waits for no other.
std::shared_ptr<void> make_stream();
void synchronize(Stream stream);
/// The stream waits for `function`, which runs on a thread of the driver's and may not call CUDA.
void call_on_host(Stream stream, void (*function)(void*), void* argument);

class Event {
 public:
  Event();
  void record(Stream stream) const;
  /// Waits for this event.
  [[nodiscard]] double microseconds_since(const Event& start) const;

 private:
  std::shared_ptr<void> event_;
};

struct Grid {
  std::int64_t blocks = 0;
  int threads = 256;
  int shared_bytes = 0;
};

/// A kernel with its grid. It keeps its module loaded.
class LoadedKernel {
 public:
  LoadedKernel(std::shared_ptr<void> module, const char* name, const Grid& grid);
  void launch(std::span<const void* const> arguments, Stream stream) const;
  [[nodiscard]] LoadedKernel with_blocks(std::int64_t blocks) const {
    LoadedKernel other = *this;
    other.grid_.blocks = blocks;
    return other;
  }

 private:
  std::shared_ptr<void> module_;
  void* function_ = nullptr;
  Grid grid_;
};

std::shared_ptr<void> load_module(const std::string& cubin, Context context);

/// A tensor of five axes as the Tensor Memory Accelerator reads it, innermost first.
struct TensorMapShape {
  int element_bytes = 0;
  std::array<std::uint64_t, 5> sizes{};
  std::array<std::uint64_t, 4> stride_bytes{};
  std::array<std::uint32_t, 5> box{};
  std::array<std::uint32_t, 5> steps{};
  bool swizzled = false;  ///< By the length of its rows, which is then 32, 64 or 128 bytes.
};

struct alignas(64) TensorMap {
  std::array<std::uint64_t, 16> opaque{};
};

/// Rows of 32, 64 or 128 bytes are swizzled, and 4-byte elements are rounded to TF32.
TensorMap encode(const TensorMapShape& shape, const void* tensor);

}  // namespace tensorpath::cuda

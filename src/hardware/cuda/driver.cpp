#include "hardware/cuda/driver.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/failure.hpp"
#include "hardware/cuda/driver_api.hpp"

namespace tensorpath::cuda {
namespace {

std::string describe(const driver_api::Functions& functions, int status) {
  const char* text = nullptr;
  functions.error_text(status, &text);
  return text != nullptr ? text : fmt::format("error {}", status);
}

const driver_api::Functions& driver() {
  static const driver_api::Functions functions = [] {
    const driver_api::Functions loaded;
    if (const int status = loaded.init(0); status != 0)
      throw Failure("no usable NVIDIA GPU: " + describe(loaded, status));
    return loaded;
  }();
  return functions;
}

template <typename Signature, typename... Arguments>
void call_driver(const Function<Signature>& function, Arguments... arguments) {
  const int status = function(arguments...);
  if (status == 0) return;
  const std::string message = fmt::format("{}: {}", function.name(), describe(driver(), status));
  if (status == driver_api::out_of_memory) throw OutOfMemory(message);
  throw TransientFailure(message);
}

std::shared_ptr<void> owned(void* handle, const Function<int(void*)>& destroy) {
  return {handle, [destroy](void* gone) { destroy(gone); }};
}

void copy_and_wait(void* to, const void* from, std::size_t bytes) {
  copy(to, from, bytes, nullptr);
  synchronize(nullptr);
}

}  // namespace

int driver_version() {
  int version = 0;
  call_driver(driver().version, &version);
  return version;
}

DriverGpu current_gpu() {
  DriverGpu gpu;
  int device = 0;
  call_driver(driver().current_context, &gpu.context);
  if (gpu.context == nullptr) {
    // The context that the CUDA runtime would use. Like the runtime, this keeps it for good.
    call_driver(driver().device_at, &device, 0);
    call_driver(driver().retain_context, &gpu.context, device);
  } else {
    call_driver(driver().context_device, &device);
  }
  const auto attribute = [&](int which) {
    int value = 0;
    call_driver(driver().device_attribute, &value, which, device);
    return value;
  };
  std::array<char, 256> name{};
  call_driver(driver().device_name, name.data(), static_cast<int>(name.size()) - 1, device);
  gpu.name = name.data();
  call_driver(driver().device_memory, &gpu.memory_bytes, device);
  gpu.architecture =
      (attribute(driver_api::capability_major) * 10) + attribute(driver_api::capability_minor);
  gpu.sms = attribute(driver_api::multiprocessor_count);
  gpu.shared_bytes = attribute(driver_api::shared_memory_opt_in);
  return gpu;
}

std::size_t free_bytes() {
  std::size_t available = 0;
  std::size_t total = 0;
  call_driver(driver().memory_info, &available, &total);
  return available;
}

ContextScope::ContextScope(Context context) { call_driver(driver().push_context, context); }

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has loaded the driver
ContextScope::~ContextScope() {
  Context popped = nullptr;
  driver().pop_context(&popped);
}

Buffer::Buffer(std::size_t bytes) : size_(bytes) {
  if (bytes == 0) return;
  void* memory = nullptr;
  try {
    call_driver(driver().allocate, &memory, bytes);
  } catch (const OutOfMemory&) {
    std::size_t available = 0;
    std::size_t total = 0;
    call_driver(driver().memory_info, &available, &total);
    throw OutOfMemory(fmt::format("too little GPU memory: {} MiB wanted, and {} of {} MiB free",
                                  bytes >> 20, available >> 20, total >> 20));
  }
  memory_ = owned(memory, driver().release);
}

void Buffer::write(std::span<const std::byte> from, std::size_t offset) const {
  copy_and_wait(static_cast<std::byte*>(data()) + offset, from.data(), from.size());
}

void Buffer::read(std::span<std::byte> to, std::size_t offset) const {
  copy_and_wait(to.data(), static_cast<std::byte*>(data()) + offset, to.size());
}

void Buffer::fill_with(std::span<const std::byte> pattern) const {
  write(pattern.first(std::min(pattern.size(), size_)));
  for (std::size_t done = pattern.size(); done < size_; done *= 2)
    copy(static_cast<std::byte*>(data()) + done, data(), std::min(done, size_ - done), nullptr);
  synchronize(nullptr);
}

void copy(void* to, const void* from, std::size_t bytes, Stream stream) {
  if (bytes > 0) call_driver(driver().copy, to, from, bytes, stream);
}

std::shared_ptr<void> make_stream() {
  Stream stream = nullptr;
  call_driver(driver().create_stream, &stream, driver_api::stream_non_blocking);
  return owned(stream, driver().destroy_stream);
}

void synchronize(Stream stream) { call_driver(driver().wait_for_stream, stream); }

void call_on_host(Stream stream, void (*function)(void*), void* argument) {
  call_driver(driver().call_host, stream, function, argument);
}

Event::Event() {
  void* event = nullptr;
  call_driver(driver().create_event, &event, 0);
  event_ = owned(event, driver().destroy_event);
}

void Event::record(Stream stream) const {
  call_driver(driver().record_event, event_.get(), stream);
}

double Event::microseconds_since(const Event& start) const {
  float milliseconds = 0;
  call_driver(driver().wait_for_event, event_.get());
  call_driver(driver().elapsed, &milliseconds, start.event_.get(), event_.get());
  return milliseconds * 1e3;
}

std::shared_ptr<void> load_module(const std::string& cubin, Context context) {
  const ContextScope scope(context);
  void* module = nullptr;
  call_driver(driver().load_module, &module, cubin.data());
  return {module, [context](void* gone) {
            // A plan can outlive the driver at exit, and then there is nothing left to unload.
            if (driver().push_context(context) != 0) return;
            driver().unload_module(gone);
            Context popped = nullptr;
            driver().pop_context(&popped);
          }};
}

LoadedKernel::LoadedKernel(std::shared_ptr<void> module, const char* name, const Grid& grid)
    : module_(std::move(module)), grid_(grid) {
  call_driver(driver().module_function, &function_, module_.get(), name);
  call_driver(driver().set_attribute, function_, driver_api::dynamic_shared_bytes,
              grid.shared_bytes);
}

void LoadedKernel::launch(std::span<const void* const> arguments, Stream stream) const {
  call_driver(driver().launch, function_, grid_.blocks, 1, 1, grid_.threads, 1, 1,
              grid_.shared_bytes, stream, arguments.data(), nullptr);
}

TensorMap encode(const TensorMapShape& shape, const void* tensor) {
  const std::uint32_t row_bytes = shape.swizzled ? shape.box[0] * shape.element_bytes : 0;
  int swizzle = 0;
  if (row_bytes == 32) swizzle = driver_api::map_swizzle_32;
  if (row_bytes == 64) swizzle = driver_api::map_swizzle_64;
  if (row_bytes == 128) swizzle = driver_api::map_swizzle_128;
  TensorMap map;
  call_driver(driver().encode_map, &map,
              shape.element_bytes == 2 ? driver_api::map_uint16 : driver_api::map_tfloat32,
              shape.sizes.size(), tensor, shape.sizes.data(), shape.stride_bytes.data(),
              shape.box.data(), shape.steps.data(), 0, swizzle, driver_api::map_promote_128, 0);
  return map;
}

}  // namespace tensorpath::cuda

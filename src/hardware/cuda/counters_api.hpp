#pragma once

#include <cstddef>
#include <cstdint>

/// The arguments of CUPTI's range profiler, which CUDA has from 12.6 on. Each function takes one
/// struct, which starts with its size up to the end of its last field.
namespace tensorpath::cuda::cupti {

inline constexpr int not_permitted = 35;
inline constexpr int not_permitted_in_vm = 40;

template <std::size_t bytes>
struct SizeFirst {
  std::size_t size = bytes;
  void* reserved = nullptr;
};

/// Of the functions that take or give no more than a handle, and one value.
struct HandleArguments {
  SizeFirst<24> head;
  void* handle = nullptr;
};
struct SizeArguments {
  SizeFirst<32> head;
  void* handle = nullptr;
  std::size_t size = 0;
};
struct BufferArguments {
  SizeFirst<40> head;
  void* handle = nullptr;
  std::size_t size = 0;
  std::uint8_t* bytes = nullptr;
};

struct ChipArguments {
  SizeFirst<32> head;
  std::size_t device = 0;
  const char* chip = nullptr;
};

struct EvaluatorArguments {
  SizeFirst<48> head;
  std::uint32_t of_ranges = 0;
  const char* chip = nullptr;
  const void* available = nullptr;
  void* evaluator = nullptr;
};

struct MetricArguments {
  SizeFirst<40> head;
  void* evaluator = nullptr;
  const char* const* names = nullptr;
  std::size_t count = 0;
};

struct EnableArguments {
  SizeFirst<32> head;
  void* context = nullptr;
  void* profiler = nullptr;
};

struct DataSizeArguments {
  SizeFirst<64> head;
  void* profiler = nullptr;
  const char* const* names = nullptr;
  std::size_t count = 0;
  std::size_t ranges = 1;
  std::uint32_t nodes = 1;
  std::size_t size = 0;
};

struct ConfigurationArguments {
  SizeFirst<90> head;
  void* profiler = nullptr;
  std::size_t configuration_size = 0;
  const std::uint8_t* configuration = nullptr;
  std::size_t data_size = 0;
  std::uint8_t* data = nullptr;
  std::uint32_t range_per_kernel = 1;
  std::uint32_t replay_kernels = 2;
  std::size_t ranges = 1;
  std::uint16_t levels = 1;
  std::uint16_t first_level = 1;
  std::size_t pass = 0;
  std::uint16_t level = 1;
};

struct StopArguments {
  SizeFirst<41> head;
  void* profiler = nullptr;
  std::size_t pass = 0;
  std::size_t level = 0;
  std::uint8_t has_all_passes = 0;
};

struct ValueArguments {
  SizeFirst<72> head;
  void* evaluator = nullptr;
  const std::uint8_t* data = nullptr;
  std::size_t data_size = 0;
  std::size_t range = 0;
  const char* const* names = nullptr;
  std::size_t count = 0;
  double* values = nullptr;
};

}  // namespace tensorpath::cuda::cupti

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

/// As much of CUPTI's binary interface as the recorder uses. Each struct is the start of the real
/// one, which CUDA 12 and 13 share. The tests compare all this with NVIDIA's headers.
namespace tensorpath::cuda::cupti {

using Status = int;
inline constexpr Status not_initialized = 15;
inline constexpr Status multiple_subscribers = 39;
inline constexpr std::uint32_t flush_forced = 1;

// NOLINTBEGIN(performance-enum-size): the sizes are CUPTI's
enum class Domain : std::uint32_t { driver = 1, resource = 3 };

enum class DriverCall : std::uint32_t {
  launch = 307,
  profiler_start = 308,
  profiler_stop = 309,
  destroy_context = 322,
  launch_ptsz = 442,
  launch_cooperative = 477,
  launch_cooperative_ptsz = 478,
  end_capture = 497,
  end_capture_ptsz = 498,
  launch_graph = 514,
  launch_graph_ptsz = 515,
  begin_capture = 539,
  begin_capture_ptsz = 540,
  reset_device = 545,
  launch_ex = 652,
  launch_ex_ptsz = 653,
  edit_kernel_node = 691,
  update_kernel_node = 692,
  update_graph = 696,
  edit_node = 713,
  update_node = 714,
  capture_to_graph = 720,
  capture_to_graph_ptsz = 721,
};

inline constexpr std::array control_calls{
    DriverCall::begin_capture,         DriverCall::begin_capture_ptsz, DriverCall::capture_to_graph,
    DriverCall::capture_to_graph_ptsz, DriverCall::end_capture,        DriverCall::end_capture_ptsz,
    DriverCall::update_graph,          DriverCall::profiler_start,     DriverCall::profiler_stop,
    DriverCall::destroy_context,       DriverCall::reset_device,       DriverCall::edit_kernel_node,
    DriverCall::update_kernel_node,    DriverCall::edit_node,          DriverCall::update_node};

enum class ResourceEvent : std::uint32_t { module_loaded = 6, node_created = 13, node_cloned = 20 };

enum class CuptiActivity : std::uint32_t {
  copy = 1,
  memset = 2,
  device = 8,
  kernel = 10,
  peer_copy = 22,
};
// NOLINTEND(performance-enum-size)

struct SubscriberParameters {
  std::size_t size = sizeof(SubscriberParameters);
  const char* name = nullptr;
  char* other_name = nullptr;
  std::size_t other_name_size = 0;
};

struct DriverCallData {
  std::uint32_t is_exit = 0;
  const void* unused_a = nullptr;
  /// The call's arguments. A launch's first is its function or its graph, but after the
  /// configuration in cuLaunchKernelEx.
  const void* const* arguments = nullptr;
  const int* result = nullptr;
  const char* symbol = nullptr;  ///< Of the kernel that it launches.
  void* context = nullptr;
  std::array<std::uint64_t, 2> unused_b{};
  std::uint32_t correlation = 0;
};

struct ResourceData {
  std::array<const void*, 2> unused{};
  const void* details = nullptr;
};

struct ModuleData {
  std::uint32_t id = 0;
  std::size_t size = 0;
  const char* cubin = nullptr;
};

struct GraphData {
  std::array<const void*, 2> unused{};
  void* node = nullptr;
  void* original_node = nullptr;
};

struct KernelActivity {
  CuptiActivity kind = CuptiActivity::kernel;
  std::uint16_t unused_a = 0;
  std::uint16_t registers = 0;
  std::uint64_t unused_b = 0;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t unused_c = 0;
  std::uint32_t device = 0;
  std::uint32_t context = 0;
  std::uint32_t stream = 0;
  std::array<std::uint32_t, 3> grid{};
  std::array<std::uint32_t, 3> block{};
  std::uint32_t static_shared = 0;
  std::uint32_t dynamic_shared = 0;
  std::array<std::uint32_t, 2> unused_d{};
  std::uint32_t correlation = 0;
  std::uint64_t unused_e = 0;
  const char* name = nullptr;
  std::array<std::uint64_t, 4> unused_f{};
  std::uint64_t graph_node = 0;
};

/// Of a copy, a copy between devices or a memset. A memset has its value in place of `direction`.
struct CopyActivity {
  CuptiActivity kind = CuptiActivity::copy;
  std::uint8_t direction = 0;
  std::uint8_t source_memory = 0;
  std::uint8_t target_memory = 0;
  std::uint64_t bytes = 0;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint32_t device = 0;
  std::uint32_t context = 0;
  std::uint32_t stream = 0;
  std::uint32_t correlation = 0;  ///< But not between devices, where it comes later.
  std::array<std::uint32_t, 3> unused{};
  std::uint32_t peer_correlation = 0;
};
inline constexpr std::uint8_t pageable_memory = 1;

struct DeviceActivity {
  CuptiActivity kind = CuptiActivity::device;
  std::array<std::uint32_t, 10> unused_a{};
  std::uint32_t sms = 0;
  std::array<std::uint32_t, 14> unused_b{};
  std::uint32_t major = 0;
  std::uint32_t minor = 0;
  std::uint32_t id = 0;
  std::array<std::uint32_t, 5> unused_c{};
  const char* name = nullptr;
};

using Callback = void (*)(void* user, Domain domain, std::uint32_t id, const void* data);
using BufferRequest = void (*)(std::uint8_t** buffer, std::size_t* size, std::size_t* most_records);
using BufferReturn = void (*)(void* context, std::uint32_t stream, std::uint8_t* buffer,
                              std::size_t size, std::size_t used);

}  // namespace tensorpath::cuda::cupti

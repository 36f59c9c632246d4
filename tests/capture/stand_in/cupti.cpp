// It keeps the habits of the real one that matter: above all, that a buffer stays until its last
// kernel has ended.
#include <algorithm>
#include <cstring>
#include <deque>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "core/base/clock.hpp"
#include "driver.hpp"
#include "hardware/cuda/counters_api.hpp"
#include "hardware/cuda/cupti_api.hpp"

namespace {

using namespace tensorpath::cuda::cupti;
using tensorpath::wall_ns;

constexpr std::size_t record_size = 216;

struct Buffer {
  std::uint8_t* bytes = nullptr;
  std::size_t size = 0;
  std::size_t used = 0;
  std::uint64_t complete_at = 0;
};

struct Machine {
  std::recursive_mutex mutex;
  Callback callback = nullptr;
  bool has_rival = false;
  std::set<std::pair<Domain, std::uint32_t>> callbacks;
  std::set<CuptiActivity> enabled;
  BufferRequest request = nullptr;
  BufferReturn give_back = nullptr;
  std::deque<Buffer> buffers;
  std::uint64_t to_drop = 0;
  std::size_t dropped = 0;
  std::uint64_t busy_until = 0;
  std::uint32_t correlation = 0;
  std::set<std::string> names;
  bool capturing = false;
  std::vector<KernelActivity> graph;
  std::uint64_t last_node = 0;
};

Machine& machine() {
  static auto* const state = new Machine;
  return *state;
}

std::uint64_t now() { return static_cast<std::uint64_t>(wall_ns()); }

void notify(Domain domain, auto id, const void* data) {
  const auto number = static_cast<std::uint32_t>(id);
  std::unique_lock lock(machine().mutex);
  const bool is_heard = machine().callbacks.contains({domain, number});
  lock.unlock();
  if (machine().callback != nullptr && is_heard) machine().callback(nullptr, domain, number, data);
}

void notify_resource(ResourceEvent event, const void* details) {
  const ResourceData data{.details = details};
  notify(Domain::resource, event, &data);
}

void notify_node(ResourceEvent event, std::uint64_t node, std::uint64_t original) {
  const GraphData data{.node = &node, .original_node = &original};
  notify_resource(event, &data);
}

constexpr std::uint32_t upload_call = 277;
constexpr std::uint32_t synchronize_call = 17;

void driver_call(auto id, auto work, const char* kernel = "graph") {
  const int success = 0;
  const void* const handle = kernel;
  DriverCallData data{.arguments = &handle,
                      .result = &success,
                      .symbol = kernel,
                      .correlation = ++machine().correlation};
  notify(Domain::driver, id, &data);
  work(data.correlation);
  data.is_exit = 1;
  notify(Domain::driver, id, &data);
}

void deliver(std::size_t keep, bool forced) {
  Machine& gpu = machine();
  const std::scoped_lock lock(gpu.mutex);
  while (gpu.buffers.size() > keep && (forced || gpu.buffers.front().complete_at <= now())) {
    const Buffer buffer = gpu.buffers.front();
    gpu.buffers.pop_front();
    for (std::size_t at = 0; at < buffer.used; at += record_size) {
      auto* kernel = reinterpret_cast<KernelActivity*>(buffer.bytes + at);
      if (kernel->kind == CuptiActivity::kernel && kernel->end > now())
        kernel->start = kernel->end = 0;
    }
    gpu.give_back(nullptr, 0, buffer.bytes, buffer.size, buffer.used);
  }
}

void write_record(const auto& record, std::uint64_t complete_at) {
  Machine& gpu = machine();
  const std::scoped_lock lock(gpu.mutex);
  if (!gpu.enabled.contains(record.kind)) return;
  if (gpu.to_drop > 0) {
    --gpu.to_drop;
    ++gpu.dropped;
    return;
  }
  if (gpu.buffers.empty() || gpu.buffers.back().used + record_size > gpu.buffers.back().size) {
    Buffer& fresh = gpu.buffers.emplace_back();
    std::size_t most_records = 0;
    gpu.request(&fresh.bytes, &fresh.size, &most_records);
    deliver(1, false);
  }
  Buffer& buffer = gpu.buffers.back();
  std::memcpy(buffer.bytes + buffer.used, &record, sizeof record);
  buffer.used += record_size;
  buffer.complete_at = complete_at;
}

/// `record.end` holds its duration.
void run(auto record) {
  record.start = std::max(now(), machine().busy_until);
  machine().busy_until = record.end += record.start;
  write_record(record, record.end);
}

}  // namespace

void stand_in_load(const char* cubin, std::uint64_t size) {
  const ModuleData module{.size = size, .cubin = cubin};
  notify_resource(ResourceEvent::module_loaded, &module);
}

void stand_in_launch(const char* name, int registers, std::uint32_t blocks,
                     std::uint64_t duration_ns) {
  Machine& gpu = machine();
  name = gpu.names.insert(name).first->c_str();
  driver_call(
      DriverCall::launch,
      [&](std::uint32_t correlation) {
        KernelActivity kernel{.registers = static_cast<std::uint16_t>(registers),
                              .end = duration_ns,
                              .stream = 7,
                              .grid = {blocks, 1, 1},
                              .block = {128, 1, 1},
                              .correlation = correlation,
                              .name = name};
        if (gpu.capturing) {
          kernel.graph_node = ++gpu.last_node;
          gpu.graph.push_back(kernel);
          notify_node(ResourceEvent::node_created, kernel.graph_node, 0);
        } else {
          run(kernel);
        }
      },
      name);
}

void stand_in_copy(std::uint64_t duration_ns) {
  driver_call(upload_call, [&](std::uint32_t correlation) {
    run(CopyActivity{.direction = 1,
                     .source_memory = pageable_memory,
                     .bytes = 4096,
                     .end = duration_ns,
                     .stream = 7,
                     .correlation = correlation});
  });
}

void stand_in_synchronize() {
  driver_call(synchronize_call, [](std::uint32_t /*correlation*/) {
    while (now() < machine().busy_until) std::this_thread::sleep_for(std::chrono::microseconds(50));
  });
}

void stand_in_call(std::uint32_t id) {
  driver_call(id, [](std::uint32_t /*correlation*/) {});
}

void stand_in_begin_capture() {
  driver_call(DriverCall::begin_capture,
              [](std::uint32_t /*correlation*/) { machine().capturing = true; });
}

void stand_in_end_capture() {
  Machine& gpu = machine();
  gpu.capturing = false;
  for (KernelActivity& kernel : gpu.graph) {
    notify_node(ResourceEvent::node_cloned, ++gpu.last_node, kernel.graph_node);
    kernel.graph_node = gpu.last_node;
  }
  driver_call(DriverCall::end_capture, [](std::uint32_t /*correlation*/) {});
}

void stand_in_replay() {
  driver_call(DriverCall::launch_graph, [](std::uint32_t correlation) {
    for (KernelActivity kernel : machine().graph) {
      kernel.correlation = correlation;
      run(kernel);
    }
  });
}

void stand_in_drop(std::uint64_t records) { machine().to_drop = records; }
void stand_in_rival_subscribes() { machine().has_rival = true; }
void stand_in_rival_takes_records() {
  const std::scoped_lock lock(machine().mutex);
  machine().enabled.clear();
}

// NOLINTBEGIN(readability-identifier-naming,readability-non-const-parameter): NVIDIA's interface
extern "C" {

Status cuptiGetVersion(std::uint32_t* version) {
  *version = 130001;
  return 0;
}

Status cuptiGetResultString(Status /*status*/, const char** text) {
  *text = "CUPTI_ERROR_STAND_IN";
  return 0;
}

Status cuptiSubscribe_v2(void** subscriber, Callback callback, void* /*user*/,
                         SubscriberParameters* names) {
  if (machine().has_rival) {
    std::strncpy(names->other_name, "Nsight Systems", names->other_name_size);
    return multiple_subscribers;
  }
  *subscriber = &machine();
  machine().callback = callback;
  return 0;
}

Status cuptiUnsubscribe(void* /*subscriber*/) {
  machine().callback = nullptr;
  return 0;
}

Status cuptiEnableCallback(std::uint32_t on, void* /*subscriber*/, Domain domain,
                           std::uint32_t id) {
  const std::scoped_lock lock(machine().mutex);
  // The real one would lose count of its calls.
  if (on == 0) std::abort();
  machine().callbacks.emplace(domain, id);
  return 0;
}

Status cuptiGetCallbackName(Domain /*domain*/, std::uint32_t id, const char** name) {
  if (DriverCall{id} == DriverCall::launch) *name = "cuLaunchKernel";
  if (DriverCall{id} == DriverCall::launch_graph) *name = "cuGraphLaunch";
  if (id == upload_call) *name = "cuMemcpyHtoDAsync_v2";
  if (id == synchronize_call) *name = "cuCtxSynchronize";
  return 0;
}

Status cuptiProfilerInitialize(void* /*arguments*/) { return not_permitted; }

Status cuptiActivityRegisterCallbacks(BufferRequest request, BufferReturn give_back) {
  machine().request = request;
  machine().give_back = give_back;
  return 0;
}

Status cuptiActivityEnable(CuptiActivity kind) {
  const std::scoped_lock lock(machine().mutex);
  machine().enabled.insert(kind);
  if (kind == CuptiActivity::device)
    write_record(DeviceActivity{.sms = 132, .major = 9, .name = "NVIDIA H200"}, 0);
  return 0;
}

Status cuptiActivityDisable(CuptiActivity kind) {
  const std::scoped_lock lock(machine().mutex);
  machine().enabled.erase(kind);
  return 0;
}

Status cuptiActivityFlushAll(std::uint32_t flags) {
  deliver(0, flags == flush_forced);
  return 0;
}

Status cuptiActivityGetNextRecord(std::uint8_t* buffer, std::size_t used,
                                  const std::uint8_t** record) {
  constexpr Status no_more = 12;
  *record = *record == nullptr ? buffer : *record + record_size;
  return *record < buffer + used ? 0 : no_more;
}

Status cuptiActivityGetNumDroppedRecords(void* /*context*/, std::uint32_t /*stream*/,
                                         std::size_t* dropped) {
  *dropped = std::exchange(machine().dropped, 0);
  return 0;
}

Status cuptiGetGraphNodeId(void* node, std::uint64_t* id) {
  *id = *static_cast<std::uint64_t*>(node);
  return 0;
}
}
// NOLINTEND(readability-identifier-naming,readability-non-const-parameter)

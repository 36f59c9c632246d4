#include "ingest/profiles/pytorch/reader.hpp"

#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "core/model/cpu.hpp"
#include "core/patterns/pattern.hpp"
#include "ingest/profiles/pytorch/aten_ops.hpp"
#include "ingest/profiles/pytorch/cpu_ops.hpp"
#include "ingest/profiles/pytorch/format.hpp"
#include "ingest/profiles/pytorch/host_index.hpp"
#include "ingest/profiles/pytorch/host_side.hpp"
#include "ingest/profiles/pytorch/interludes.hpp"
#include "ingest/profiles/pytorch/launches.hpp"
#include "ingest/profiles/pytorch/processes.hpp"
#include "ingest/profiles/pytorch/serving_passes.hpp"
#include "ingest/profiles/pytorch/steps.hpp"
#include "ingest/profiles/pytorch/waits.hpp"
#include "ingest/profiles/trace_json/json_repair.hpp"
#include "ingest/profiles/trace_json/whole_number.hpp"

namespace tensorpath::pytorch {
namespace {

/// Finds one value among the metadata, whose other parts may be cut off or broken.
simdjson::simdjson_result<simdjson::dom::element> metadata_value(simdjson::dom::parser& parser,
                                                                 std::string_view metadata,
                                                                 std::string_view key) {
  const auto found = Pattern(std::string(key) + R"("\s*:\s*([\[{].*))").search(metadata);
  return parser.parse(found ? repair_json((*found)[1], true).json : "");
}

std::optional<int> small_integer(simdjson::simdjson_result<simdjson::dom::element> value) {
  simdjson::dom::element element;
  if (std::move(value).get(element) != simdjson::SUCCESS) return std::nullopt;
  const std::optional<std::int64_t> number = whole_number(element, 10'000'000);
  return number ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

std::map<int, Device> listed_devices(std::string_view metadata) {
  simdjson::dom::parser parser;
  simdjson::dom::array devices;
  std::map<int, Device> listed;
  if (metadata_value(parser, metadata, "deviceProperties").get(devices) != simdjson::SUCCESS)
    return listed;
  for (const simdjson::dom::element properties : devices) {
    const auto number = [&](std::string_view key) {
      return small_integer(properties[key]).value_or(0);
    };
    std::string_view name;
    if (properties["name"].get(name) != simdjson::SUCCESS) name = "unnamed GPU";
    constexpr int amd_warp_size = 64;
    // PyTorch's report of its environment has the key on any machine, with "N/A".
    static const Pattern hip_version(R"("hip_runtime_version"\s*:\s*"?[1-9])");
    const bool is_amd = number("warpSize") == amd_warp_size || hip_version.found_in(metadata);
    double bytes = 0;
    if (!is_amd || properties["totalGlobalMem"].get(bytes) != simdjson::SUCCESS) bytes = 0;
    listed[number("id")] = {
        .name = std::string(name),
        .vendor = is_amd ? Vendor::amd : Vendor::nvidia,
        .architecture = (10 * number("computeMajor")) + number("computeMinor"),
        .sms = number("numSms"),
        .memory_gib = static_cast<int>(std::lround(std::clamp(bytes / 0x1p30, 0.0, 1e6)))};
  }
  return listed;
}

/// As tensorpath.profile() notes it.
Device listed_cpu(std::string_view metadata) {
  simdjson::dom::parser parser;
  auto properties = metadata_value(parser, metadata, "cpuProperties");
  const auto text = [&](std::string_view key) {
    std::string_view value;
    return properties[key].get(value) == simdjson::SUCCESS ? value : "";
  };
  Device cpu = cpu_with_flags(text("flags"));
  Processor& facts = cpu.processor;
  facts.model = shorten(text("name"), 80);
  for (const auto& [key, number] : {std::pair("cores", &facts.cores),
                                    {"processors", &facts.hardware_threads},
                                    {"mhz", &facts.mhz},
                                    {"core_gflops", &facts.core_gflops},
                                    {"threads", &facts.threads}})
    *number = small_integer(properties[key]).value_or(0);
  return cpu;
}

void emit_epoch(std::string_view metadata, EventSink& sink) {
  static const Pattern base(R"("baseTimeNanoseconds"\s*:\s*(\d+))");
  if (const auto found = base.search(metadata))
    sink.epoch(parse_number<std::int64_t>((*found)[1]).value_or(0));
}

/// A model on a GPU that was profiled without it has no kernels either, and its ops time launches.
bool ran_on_cpu(const Trace& trace) {
  return trace.activities.empty() && trace.calls.empty() && trace.other_accelerator.empty() &&
         std::ranges::none_of(trace.signatures,
                              [](const Signature& op) { return needs_gpu(op.name); }) &&
         std::ranges::count(trace.signatures, SpanRole::op, &Signature::role) > 0;
}

/// Only CUDA's devices are sure to be listed, and under the numbers that their kernels have.
void emit_devices(const Trace& trace, std::string_view metadata, EventSink& sink) {
  std::map<int, Device> devices = listed_devices(metadata);
  Device unlisted{.name = trace.calls_hip ? "AMD GPU" : trace.other_accelerator};
  if (!devices.empty() && std::ranges::all_of(devices, [&](const auto& entry) {
        return entry.second == devices.begin()->second;
      }))
    unlisted = devices.begin()->second;
  for (const Activity& activity : trace.activities) {
    if (!unlisted.name.empty()) devices.try_emplace(activity.device, unlisted);
  }
  for (auto& [id, device] : devices) {
    if (trace.calls_hip) device.vendor = Vendor::amd;
    if (!trace.other_accelerator.empty()) device.vendor = Vendor::other;
    sink.device(id, device);
  }
}

/// The process whose events the trace holds now.
void emit_process(Trace& trace, Process process, std::string_view metadata, EventSink& sink) {
  std::ranges::sort(trace.steps, {}, &MarkedSteps::Span::start_ns);
  std::ranges::sort(trace.activities, {}, [](const Activity& activity) {
    return std::pair(activity.start_ns, activity.correlation);
  });
  const HostIndex host(trace);
  const bool on_cpu = ran_on_cpu(trace);
  const LaunchSteps steps = on_cpu ? find_op_steps(trace) : find_launch_steps(trace, host);
  process.steps = steps.count;
  process.host_events = trace.host_events;
  sink.process(process);
  for (const std::string& loss : {steps.loss, steps.marks.describe_gap()}) {
    if (!loss.empty()) sink.loss(loss);
  }
  if (sink.keeps_tracks()) emit_epoch(metadata, sink);
  if (on_cpu) {
    sink.device(0, listed_cpu(metadata));
    emit_cpu_ops(trace, steps.marks, sink);
    if (contains(metadata, "computeMajor"))
      sink.note(
          "The trace has no kernels. If the model ran on the host's GPU, add "
          "ProfilerActivity.CUDA.");
  } else {
    emit_devices(trace, metadata, sink);
    emit_launches(trace, host, steps, sink);
    // The ranks of a tensor-parallel engine make the same passes.
    if (process.rank.value_or(0) == 0) note_serving_passes(trace, host, sink);
    merge_stalls(trace);
    emit_waits(trace, host, steps, sink);
    const std::vector<std::int64_t> bounds = steps.marks.bounds();
    if (!trace.calls.empty()) sink.host_side(host_side_of(trace, host, bounds), bounds);
  }
  if (sink.keeps_tracks()) emit_interludes(trace, sink);
}

}  // namespace

Device only_listed_device(std::string_view metadata) {
  std::set<Device> models;
  for (const auto& [id, device] : listed_devices(metadata)) models.insert(device);
  return models.size() == 1 ? *models.begin() : Device{};
}

void emit_trace(Trace& trace, std::string_view metadata, EventSink& sink) {
  simdjson::dom::parser parser;
  auto distributed = metadata_value(parser, metadata, "distributedInfo");
  Process process{.format = &formats::pytorch_trace,
                  .rank = small_integer(distributed["rank"]),
                  .framework = Framework::pytorch,
                  .ranks = small_integer(distributed["world_size"])};
  std::deque<ProcessEvents> processes = processes_in(trace.take_events());
  const bool joined = processes.size() > 1;
  const bool named = std::ranges::all_of(
      processes, [](const ProcessEvents& events) { return events.rank.has_value(); });
  if (joined && !named)
    sink.note("One file holds several processes. They are numbered as ranks in its order.");
  for (int place = 0; !processes.empty(); ++place) {
    if (joined) process.rank = named ? processes.front().rank : place;
    static_cast<ProcessEvents&>(trace) = std::move(processes.front());
    processes.pop_front();
    emit_process(trace, process, metadata, sink);
  }
}

}  // namespace tensorpath::pytorch

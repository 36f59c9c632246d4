#include "readers/pytorch/reader.hpp"

#include <simdjson.h>

#include <algorithm>

#include "base/numbers.hpp"
#include "base/pattern.hpp"
#include "base/text.hpp"
#include "readers/pytorch/aten_ops.hpp"
#include "readers/pytorch/cpu_ops.hpp"
#include "readers/pytorch/host_index.hpp"
#include "readers/pytorch/interludes.hpp"
#include "readers/pytorch/launches.hpp"
#include "readers/pytorch/waits.hpp"
#include "readers/trace_json/json_repair.hpp"
#include "readers/trace_json/whole_number.hpp"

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

void emit_devices(std::string_view metadata, EventSink& sink) {
  simdjson::dom::parser parser;
  simdjson::dom::array devices;
  if (metadata_value(parser, metadata, "deviceProperties").get(devices) != simdjson::SUCCESS)
    return;
  for (const simdjson::dom::element properties : devices) {
    const auto number = [&](std::string_view key) {
      return small_integer(properties[key]).value_or(0);
    };
    std::string_view name;
    if (properties["name"].get(name) != simdjson::SUCCESS) name = "unnamed GPU";
    constexpr int amd_warp_size = 64;
    sink.device(number("id"),
                {.name = std::string(name),
                 .nvidia = number("warpSize") != amd_warp_size,
                 .architecture = (10 * number("computeMajor")) + number("computeMinor"),
                 .sms = number("numSms")});
  }
}

void emit_epoch(std::string_view metadata, EventSink& sink) {
  static const Pattern base(R"("baseTimeNanoseconds"\s*:\s*(\d+))");
  if (const auto found = base.search(metadata))
    sink.epoch(parse_number<std::int64_t>((*found)[1]).value_or(0));
}

/// A model on a GPU that was profiled without it has no kernels either, and its ops time launches.
bool ran_on_cpu(const Trace& trace) {
  return trace.activities.empty() && trace.calls.empty() &&
         std::ranges::none_of(trace.signatures,
                              [](const Signature& op) { return needs_gpu(op.name); }) &&
         std::ranges::count(trace.signatures, SpanRole::op, &Signature::role) > 0;
}

}  // namespace

void emit_trace(Trace& trace, std::string_view metadata, EventSink& sink) {
  std::ranges::sort(trace.steps, {}, &Interval::start_ns);
  std::ranges::sort(trace.activities, {}, [](const Activity& activity) {
    return std::pair(activity.start_ns, activity.correlation);
  });
  simdjson::dom::parser parser;
  auto distributed = metadata_value(parser, metadata, "distributedInfo");
  sink.process({.format = SourceFormat::pytorch_trace,
                .rank = small_integer(distributed["rank"]),
                .steps = static_cast<int>(trace.steps.size()),
                .host_events = trace.host_events,
                .framework = Framework::pytorch,
                .ranks = small_integer(distributed["world_size"])});
  if (sink.keeps_tracks()) emit_epoch(metadata, sink);
  const HostIndex host(trace);
  if (ran_on_cpu(trace)) {
    sink.device(0, cpu_device());
    emit_cpu_ops(trace, sink);
    if (sink.keeps_tracks()) emit_interludes(trace, sink);
    if (contains(metadata, "computeMajor"))
      sink.note(
          "The trace has no kernels. If the model ran on the host's GPU, add "
          "ProfilerActivity.CUDA.");
    return;
  }
  emit_devices(metadata, sink);
  emit_launches(trace, host, sink);
  emit_waits(trace, host, sink);
  if (sink.keeps_tracks()) emit_interludes(trace, sink);
}

}  // namespace tensorpath::pytorch

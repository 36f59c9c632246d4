#include "readers/pytorch/reader.hpp"

#include <simdjson.h>

#include <algorithm>

#include "base/input_error.hpp"
#include "base/pattern.hpp"
#include "base/text.hpp"
#include "readers/pytorch/event_stream.hpp"
#include "readers/pytorch/host_index.hpp"
#include "readers/pytorch/json_repair.hpp"
#include "readers/pytorch/launches.hpp"
#include "readers/pytorch/waits.hpp"
#include "readers/pytorch/whole_number.hpp"

namespace tensorpath {
namespace pytorch {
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

void warn_of_losses(const Trace& trace, const TraceRemainder& remainder, EventSink& sink) {
  const std::int64_t lost = trace.damaged_events + remainder.damaged_events;
  if (remainder.cut_off) {
    sink.warning("the trace is cut off: it ends after " +
                 count_of(trace.host_events + std::ssize(trace.activities), "readable event") +
                 ", so kernels may be missing");
  }
  if (lost > 0) sink.warning(count_of(lost, "damaged event") + " could not be read");
}

}  // namespace
}  // namespace pytorch

bool looks_like_json_trace(std::string_view start) {
  static const Pattern json(R"(^\s*(```\w*\s*)?(\{\s*["}]|\[\s*[\[\]{])|"traceEvents"\s*:)");
  return json.found_in(start);
}

bool read_pytorch_trace(Window& window, EventSink& sink) {
  using namespace pytorch;
  Trace trace;
  const TraceRemainder remainder =
      stream_events(window, [&](const RawEvent& event) { trace.add(event); });
  if (trace.from_onnx_runtime)
    throw InputError("this is an ONNX Runtime profile, not a PyTorch trace");
  if (!trace.from_pytorch) {
    if (remainder.cut_off) throw InputError("the trace is cut off before its first op or kernel");
    if (remainder.metadata.empty()) return false;
    throw InputError("this JSON holds no op or kernel from PyTorch's profiler");
  }
  std::ranges::sort(trace.steps, {}, &Interval::start_ns);
  std::ranges::sort(trace.activities, {}, [](const Activity& activity) {
    return std::pair(activity.start_ns, activity.correlation);
  });
  simdjson::dom::parser parser;
  sink.process(
      {.format = SourceFormat::pytorch_trace,
       .rank = small_integer(metadata_value(parser, remainder.metadata, "distributedInfo")["rank"]),
       .steps = static_cast<int>(trace.steps.size()),
       .host_events = trace.host_events});
  emit_devices(remainder.metadata, sink);
  warn_of_losses(trace, remainder, sink);
  const HostIndex host(trace);
  emit_launches(trace, host, sink);
  emit_waits(trace, host, sink);
  return true;
}

}  // namespace tensorpath

#include "ingest/profiles/trace_json/reader.hpp"

#include "core/base/input_error.hpp"
#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"
#include "ingest/profiles/onnxruntime/profile.hpp"
#include "ingest/profiles/pytorch/counter_ranges.hpp"
#include "ingest/profiles/pytorch/reader.hpp"
#include "ingest/profiles/trace_json/event_stream.hpp"
#include "ingest/profiles/xla/trace.hpp"

namespace tensorpath {

bool looks_like_json_trace(std::string_view start) {
  static const Pattern json(
      R"re(^\s*(```\w*\s*)?(\{\s*["}]|\[\s*[\[\]{])|"traceEvents"\s*:|\[\s*\{\s*"cat"\s*:\s*"Session")re");
  return json.found_in(start);
}

bool read_json_trace(Window& window, EventSink& sink) {
  // Only the events tell whose trace it is, and each of these takes just its own.
  pytorch::Trace torch;
  onnxruntime::NodeProfile nodes;
  pytorch::CounterRanges counters;
  xla::StreamTrace streams;
  std::int64_t events = 0;
  const TraceRemainder remainder = stream_events(window, [&](const RawEvent& event) {
    events += event.is_metadata ? 0 : 1;
    if (event.category.empty() && !torch.from_pytorch) streams.add(event);
    if (event.is_metadata) {
      torch.add_metadata(event);
    } else if (!nodes.add(event) && !counters.add(event)) {
      torch.add(event);
    }
  });
  std::int64_t damaged = remainder.damaged_events + counters.damaged;
  if (nodes.found()) {
    damaged += nodes.emit(sink);
  } else if (counters.found()) {
    counters.emit(pytorch::only_listed_device(remainder.metadata), sink);
  } else if (torch.from_pytorch) {
    damaged += torch.damaged_events;
    events = torch.readable_events;
    pytorch::emit_trace(torch, remainder.metadata, sink);
  } else if (streams.found()) {
    damaged += streams.emit(sink);
  } else if (remainder.cut_off) {
    throw InputError("the trace is cut off before its first op or kernel");
  } else if (remainder.metadata.empty()) {
    return false;
  } else {
    throw InputError(
        "this JSON holds no op or kernel from PyTorch, TensorFlow 2, JAX, ONNX Runtime or trtexec");
  }
  if (remainder.cut_off) {
    sink.loss("the trace is cut off: it ends after " + count_of(events, "readable event") +
              ", so kernels may be missing");
  }
  if (damaged > 0) sink.loss(count_of(damaged, "damaged event") + " could not be read");
  return true;
}

}  // namespace tensorpath

#include "ingest/profiles/xla/trace.hpp"

#include <algorithm>
#include <vector>

#include "core/base/limits.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"
#include "ingest/profiles/rocprof/dispatches.hpp"
#include "ingest/profiles/tables/idle_time.hpp"
#include "ingest/profiles/xla/format.hpp"

namespace tensorpath::xla {
namespace {

/// Other threads launch whenever they get to it, so their work is some step's, but not known whose.
constexpr int untold_step = -2;

/// TensorFlow writes "scope/name:Type", and JAX "jit(f)/scope/primitive".
Op op_from(std::string_view label) {
  static const Pattern convolves(R"(^(_Fused|Depthwise)?Conv[23][Dd])");
  label = label.substr(0, label.find('#'));
  const std::size_t end = label.find_last_of(":/");
  Op op{.name = std::string(label.substr(end + 1))};
  if (end != std::string_view::npos) op.source = label.substr(0, end);
  if (convolves.found_in(op.name)) op.kind = OpKind::convolution;
  op.backward = label.starts_with("gradient") || contains(label, "transpose(jvp");
  return op;
}

std::string_view label_of(const RawEvent& event) {
  for (const std::string_view key : {"annotation", "tf_op", "name"}) {
    const std::string_view label = event.argument(key);
    if (label.find_first_of(":/") != std::string_view::npos && !label.starts_with("XlaModule"))
      return label;
  }
  return {};
}

std::array<std::int64_t, 3> grid_in(std::string_view details) {
  static const Pattern grid(R"(grid:(\d+),(\d+),(\d+))");
  std::array<std::int64_t, 3> sizes{};
  if (const auto found = grid.search(details)) {
    for (std::size_t i = 0; i < sizes.size(); ++i)
      sizes[i] = parse_number<std::uint32_t>((*found)[i + 1]).value_or(0);
  }
  return sizes;
}

}  // namespace

bool is_tpu(std::string_view process) {
  static const Pattern core(R"(/device:TPU:\d+(?!\d|.*SparseCore))");
  return core.found_in(process);
}

void StreamTrace::add(const RawEvent& event) {
  if (event.is_metadata) {
    const std::string_view name = event.argument("name");
    if (event.name == "thread_name") thread_names_[LaneKey(event.pid, event.tid)] = name;
    if (event.name != "process_name") return;
    process_names_[std::string(event.pid)] = name;
    found_ |=
        contains(name, "/host:") ||
        (contains(name, "/device:") && !contains(name, "/stream:") && !contains(name, "/task:"));
    return;
  }
  ++seen_;
  if (const std::string_view step = event.argument("step_num"); !step.empty()) steps_.emplace(step);
  from_tensorflow_ |= !event.argument("is_eager").empty();
  from_jax_ |=
      event.name.starts_with("PjitFunction") || event.argument("hlo_module").starts_with("jit_");
  if (const auto process = process_names_.find(event.pid); process != process_names_.end() &&
                                                           !contains(process->second, "GPU:") &&
                                                           !contains(process->second, "TPU:")) {
    add_host_event(event);
    return;
  }
  Event kept{
      .lane = lane_of(event),
      .name = texts_.add(event.name).first,
      .op = texts_.add(label_of(event)).first,
      .module = texts_.add(event.argument("hlo_module")).first,
      .details = texts_.add(event.argument("kernel_details")).first,
      .correlation = parse_number<std::int64_t>(event.argument("correlation_id")).value_or(-1)};
  const std::optional<std::int64_t> start = parse_microseconds(event.start);
  const std::optional<std::int64_t> duration = parse_microseconds(event.duration);
  if (start && duration && *start >= 0 && *duration <= limits::duration_ns && !event.name.empty())
    std::tie(kept.start_ns, kept.duration_ns) = std::pair(*start, *duration);
  events_.push_back(kept);
}

std::uint32_t StreamTrace::lane_of(const RawEvent& event) {
  return lanes_.try_emplace(LaneKey(event.pid, event.tid), lanes_.size()).first->second;
}

void StreamTrace::add_host_event(const RawEvent& event) {
  const std::optional<std::int64_t> start = parse_microseconds(event.start);
  const std::optional<std::int64_t> duration = parse_microseconds(event.duration);
  if (!start || !duration || *duration < 0 || *duration > limits::duration_ns) return;
  host_.add(event, lane_of(event), *start, *duration);
  if (!event.argument("step_num").empty()) {
    marks_.push_back({*start, *start + *duration});
    marked_lanes_.insert(lane_of(event));
  } else if (const auto id = parse_number<std::int64_t>(event.argument("correlation_id"))) {
    calls_.try_emplace(*id, LaunchCall{*start, lane_of(event)});
  }
}

std::vector<int> StreamTrace::launching_steps(const MarkedSteps& marks) const {
  if (marks.empty() || calls_.empty() || marks_.size() != steps_.size()) return {};
  const std::int64_t first_ns = std::ranges::min(marks_, {}, &MarkedSteps::Span::start_ns).start_ns;
  std::vector<int> steps;
  for (const Event& event : events_) {
    const auto call = calls_.find(event.correlation);
    const bool found = call != calls_.end();
    if (found && marked_lanes_.contains(call->second.lane)) {
      steps.push_back(marks.step_at(call->second.start_ns));
    } else if ((found ? call->second.start_ns : event.start_ns) < first_ns) {
      steps.push_back(MarkedSteps::none);
    } else {
      steps.push_back(untold_step);
    }
  }
  return steps;
}

std::optional<StreamTrace::Stream> StreamTrace::stream_of(const LaneKey& lane) const {
  static const Pattern gpu(R"(/device:GPU:\d)");
  static const Pattern stream(R"(^Stream #?(\d{1,9}))");
  const auto process = process_names_.find(lane.first);
  const auto thread = thread_names_.find(lane);
  if (process == process_names_.end() || thread == thread_names_.end()) return std::nullopt;
  const auto device = static_cast<int>(std::distance(process_names_.begin(), process));
  if (thread->second == "XLA Ops" && is_tpu(process->second))
    return Stream{.device = device, .nests = true};
  const auto number = stream.search(thread->second);
  if (!number || !gpu.found_in(process->second)) return std::nullopt;
  return Stream{device, parse_number<int>((*number)[1]).value_or(0)};
}

void StreamTrace::drop_loops_and_calls(const std::vector<std::optional<Stream>>& streams) {
  std::map<std::uint32_t, Event*> last;  // by lane
  for (Event& event : events_) {
    if (!streams[event.lane].value_or(Stream{}).nests || event.duration_ns == 0) continue;
    Event* before = std::exchange(last[event.lane], &event);
    if (before == nullptr) continue;
    // Rounding lets neighbours overlap a little, so only the middle of the shorter one counts.
    Event* outer = before->duration_ns >= event.duration_ns ? before : &event;
    const Event* inner = outer == before ? &event : before;
    const std::int64_t into_ns = inner->start_ns - outer->start_ns;
    if (into_ns < 0 || into_ns >= outer->duration_ns - (inner->duration_ns / 2)) continue;
    outer->duration_ns = -1;
    if (outer == &event) last[event.lane] = before;
  }
  std::erase_if(events_, [](const Event& event) { return event.duration_ns < 0; });
}

void StreamTrace::emit_devices(EventSink& sink) const {
  for (int id = 0; const auto& [pid, name] : process_names_) {
    if (const auto device = devices.find(pid); device != devices.end()) {
      sink.device(id, device->second);
    } else if (is_tpu(name)) {
      sink.device(id, {.name = "TPU", .vendor = Vendor::other});
    }
    ++id;
  }
}

std::int64_t StreamTrace::emit(EventSink& sink) {
  std::vector<std::optional<Stream>> streams(lanes_.size());
  for (const auto& [key, lane] : lanes_) streams[lane] = stream_of(key);
  std::erase_if(events_, [&](const Event& event) { return !streams[event.lane]; });
  const auto damaged =
      std::erase_if(events_, [](const Event& event) { return event.duration_ns < 0; });
  std::ranges::stable_sort(events_, {}, &Event::start_ns);
  drop_loops_and_calls(streams);
  Process process{.format = &formats::xla_trace, .steps = static_cast<int>(steps_.size())};
  MarkedSteps marks(marks_);
  const std::vector<int> steps = launching_steps(marks);
  const bool all_told = !steps.empty() && std::ranges::count(steps, untold_step) == 0;
  if (all_told) {
    for (std::size_t i = 0; i < steps.size(); ++i)
      marks.add_kernel(steps[i], events_[i].duration_ns);
    process.steps = marks.settle();
  }
  if (from_jax_ != from_tensorflow_)
    process.framework = from_jax_ ? Framework::jax : Framework::tensorflow;
  sink.process(process);
  emit_devices(sink);
  std::map<std::uint32_t, std::uint32_t> ops;
  std::map<const Op*, std::uint32_t> fused_ops;
  std::map<std::uint32_t, std::uint32_t> last_ops;  // by lane
  IdleTime idle;
  for (std::size_t i = 0; i < events_.size(); ++i) {
    const Event& event = events_[i];
    const int step = steps.empty() ? untold_step : steps[i];
    const bool outside = all_told ? marks.is_outside(step) : step == MarkedSteps::none;
    sink.outside_steps(outside);
    const Stream stream = streams[event.lane].value_or(Stream{});
    const std::string name(rocprof::kernel_name(unescape(texts_[event.name])));
    const auto call = static_cast<std::uint32_t>(std::max<std::int64_t>(event.correlation, 0));
    const bool is_copy = names_a_copy(name);
    idle.add(sink, stream.device, event.start_ns, event.duration_ns, is_copy);
    if (is_copy) {
      sink.copies(event.duration_ns);
      sink.interlude({.name = name,
                      .start_ns = event.start_ns,
                      .duration_ns = event.duration_ns,
                      .device = stream.device,
                      .stream = stream.stream,
                      .call = call});
      continue;
    }
    Launch launch{.kernel = name,
                  .device = stream.device,
                  .stream = stream.stream,
                  .step = all_told && !outside ? step : MarkedSteps::none,
                  .start_ns = event.start_ns,
                  .duration_ns = event.duration_ns,
                  .grid = grid_in(texts_[event.details]),
                  .call = call};
    const Op* fused = fusions.find(unescape(texts_[event.module]), name);
    if (fused != nullptr) {
      const auto [op, is_new] = fused_ops.try_emplace(fused);
      if (is_new) op->second = sink.op(*fused);
      launch.op = op->second;
    } else if (!texts_[event.op].empty()) {
      const auto [op, is_new] = ops.try_emplace(event.op);
      if (is_new) op->second = sink.op(op_from(unescape(texts_[event.op])));
      launch.op = op->second;
    }
    const bool repeats_op = std::exchange(last_ops[event.lane], event.op + 1) == event.op + 1;
    launch.calls = repeats_op && fused == nullptr ? 0 : 1;
    sink.launch(launch);
  }
  host_.emit(all_told ? marks.bounds() : std::vector<std::int64_t>{}, sink);
  constexpr std::int64_t viewer_limit = 1'000'000;
  if (seen_ >= viewer_limit - 1000 && seen_ <= viewer_limit)
    sink.loss(
        "the profiler stops trace.json at a million events, so later kernels may be missing; "
        "profile fewer steps");
  return static_cast<std::int64_t>(damaged);
}

}  // namespace tensorpath::xla

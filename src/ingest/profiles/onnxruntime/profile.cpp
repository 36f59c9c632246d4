#include "ingest/profiles/onnxruntime/profile.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/base/hash.hpp"
#include "core/base/limits.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "ingest/profiles/onnxruntime/format.hpp"
#include "ingest/profiles/onnxruntime/node_op.hpp"

namespace tensorpath::onnxruntime {
namespace {

constexpr std::string_view node_suffix = "_kernel_time";
constexpr int cpu = 0;
constexpr int gpu = 1;

bool is_on_cpu(std::string_view provider) {
  return provider.empty() || provider.starts_with("CPU") || provider.starts_with("Dnnl") ||
         provider.starts_with("Xnnpack");
}

bool is_on_nvidia(std::string_view provider) {
  return provider.starts_with("CUDA") || contains(to_lower(provider), "tensorrt");
}

/// Each thread of the pool is listed, beside the caller's own. 0 if the profile does not tell.
int threads_in(const RawEvent& node) {
  constexpr std::string_view worker = "\"num_run\"";
  if (!contains(node.arguments, "\"thread_scheduling_stats\"")) return 0;
  int threads = 1;
  for (std::size_t at = 0; (at = node.arguments.find(worker, at)) != std::string_view::npos; ++at)
    ++threads;
  return threads;
}

}  // namespace

bool NodeProfile::add(const RawEvent& event) {
  // PyTorch's traces of 2021 call theirs Kernel too.
  bool is_kernel = event.category == "Kernel" && (found_ || event.pid == "-1");
  bool is_node = event.name.ends_with(node_suffix);
  const bool is_known = is_kernel || event.category == "Node" || event.category == "Session";
  // Where the category or the name was altered, the arguments still tell.
  if (!is_known && !found_ && (!is_node || event.argument("op_name").empty())) return false;
  found_ = true;
  runs_ += event.name == "model_run" && runs_ < INT32_MAX ? 1 : 0;
  is_kernel = is_kernel || (!is_known && !event.argument("grid_x").empty());
  is_node = is_node || !event.argument("provider").empty();
  if (!is_kernel && !is_node) return true;
  const std::int64_t duration_ns = parse_microseconds(event.duration).value_or(-1);
  if (duration_ns < 0 || duration_ns > limits::duration_ns) {
    ++damaged_;
  } else if (is_kernel) {
    add_kernel(event, duration_ns);
  } else {
    Node node{unescape(event.name.substr(0, event.name.rfind(node_suffix))),
              unescape(event.argument("op_name")), unescape(event.argument("provider")),
              std::string(event.argument("input_type_shape")),
              std::string(event.argument("output_type_shape"))};
    if (node.name.empty()) node.name = node.type;
    const auto [entry, is_new] = nodes_.try_emplace(std::move(node));
    if (is_new) threads_ = std::max(threads_, threads_in(event));
    entry->second.add({1, 1, duration_ns});
    uncounted_call_ = latest_[std::string(event.name)] = &entry->first;
    if (const std::optional<std::int64_t> start_ns = parse_microseconds(event.start))
      spans_.push_back({hash_bytes(event.tid), *start_ns, *start_ns + duration_ns, &entry->first});
  }
  return true;
}

std::map<const NodeProfile::Node*, std::int64_t> NodeProfile::nested_times() const {
  const auto has_subgraphs = [](const Span& span) {
    return span.node->type == "If" || span.node->type == "Loop" || span.node->type == "Scan";
  };
  std::map<const Node*, std::int64_t> nested_ns;
  if (std::ranges::none_of(spans_, has_subgraphs)) return nested_ns;
  std::vector<Span> spans = spans_;
  std::ranges::sort(spans, {}, [&](const Span& span) {
    return std::tuple(span.thread, span.start_ns, -span.end_ns, !has_subgraphs(span));
  });
  std::vector<const Span*> open;
  for (const Span& span : spans) {
    while (!open.empty() &&
           (open.back()->thread != span.thread || open.back()->end_ns <= span.start_ns))
      open.pop_back();
    if (!open.empty()) add_saturating(nested_ns[open.back()->node], span.end_ns - span.start_ns);
    if (has_subgraphs(span)) open.push_back(&span);
  }
  return nested_ns;
}

void NodeProfile::add_kernel(const RawEvent& event, std::int64_t duration_ns) {
  const std::string name = unescape(event.name);
  if (event.argument("grid_x") == "-1" || names_a_copy(name)) {
    add_saturating(copy_ns_, duration_ns);
    return;
  }
  const auto size = [&](std::string_view key) -> std::int64_t {
    return parse_number<std::uint32_t>(event.argument(key)).value_or(0);
  };
  const auto parent = latest_.find(event.argument("parent_name"));
  const Node* node = parent != latest_.end() ? parent->second : nullptr;
  const bool opens_call = node != nullptr && std::exchange(uncounted_call_, nullptr) == node;
  kernels_[{node != nullptr ? *node : Node{}, name}].add(
      {1, opens_call ? 1 : 0, duration_ns, {size("grid_x"), size("grid_y"), size("grid_z")}});
}

void NodeProfile::emit_kernels(EventSink& sink) const {
  for (const auto& [key, work] : kernels_) {
    const auto& [node, name] = key;
    Launch launch{.kernel = name,
                  .calls = work.calls,
                  .device = gpu,
                  .duration_ns = work.time_ns,
                  .count = work.launches,
                  .grid = work.grid};
    if (!node.type.empty())
      launch.op = sink.op(node_op(node.name, node.type, node.inputs, node.outputs));
    sink.launch(launch);
  }
  sink.copies(copy_ns_);
}

std::int64_t NodeProfile::emit(EventSink& sink) const {
  const auto any_node = [&](auto holds) {
    return std::ranges::any_of(nodes_, [&](const auto& entry) { return holds(entry.first); });
  };
  const bool host_timed =
      kernels_.empty() && any_node([](const Node& node) { return is_on_nvidia(node.provider); });
  sink.process({.format = &formats::onnxruntime_profile,
                .steps = runs_,
                .measure = host_timed ? Measure::host_timed : Measure::timed,
                .framework = Framework::onnxruntime});
  Device host = cpu_device();
  host.processor.threads = threads_;
  sink.device(cpu, host);
  std::map<std::string_view, int> others;
  std::map<const Node*, std::int64_t> nested_ns = nested_times();
  for (const auto& [node, work] : nodes_) {
    int device = is_on_cpu(node.provider) ? cpu : gpu;
    if (!kernels_.empty() && (device == gpu || node.provider.empty())) continue;
    if (device == gpu && !is_on_nvidia(node.provider)) {
      device = others.try_emplace(node.provider, gpu + 1 + others.size()).first->second;
      sink.device(device, {.name = node.provider.substr(0, node.provider.find("ExecutionProvider")),
                           .vendor = Vendor::other});
    }
    sink.launch({.kernel = node.name,
                 .op = sink.op(node_op(node.name, node.type, node.inputs, node.outputs)),
                 .calls = work.calls,
                 .device = device,
                 .duration_ns = std::max<std::int64_t>(work.time_ns - nested_ns[&node], 0),
                 .count = work.launches,
                 .subject = Subject::node});
  }
  emit_kernels(sink);
  if (host_timed)
    sink.note(
        "These are the host's times for each node, which on a GPU may be just its launch. "
        "`tensorpath record -- COMMAND` times the kernels and tells their units.");
  if (nodes_.empty() && kernels_.empty())
    sink.warning("the session ran no node while it was profiled");
  return damaged_;
}

}  // namespace tensorpath::onnxruntime

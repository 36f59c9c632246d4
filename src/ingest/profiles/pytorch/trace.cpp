#include "ingest/profiles/pytorch/trace.hpp"

#include <algorithm>
#include <cctype>

#include "core/base/limits.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"
#include "ingest/profiles/pytorch/python_frames.hpp"

namespace tensorpath::pytorch {
namespace {

enum class Category : std::uint8_t { other, op, annotation, frame, call, kernel, copy, overhead };

Category category_of(const RawEvent& event) {
  using enum Category;
  const std::string_view name = event.category;
  if (name == "cpu_op" || name == "Operator") return op;
  if (name == "cuda_runtime" || name == "cuda_driver" || name == "Runtime") return call;
  if (name == "kernel" || name == "Kernel") return kernel;
  if (name == "python_function") return frame;
  if (name == "user_annotation") return annotation;
  if (name == "gpu_memcpy" || name == "gpu_memset" || name == "Memcpy" || name == "Memset")
    return copy;
  if (name == "overhead") return overhead;
  if (name.ends_with("_runtime") || name.ends_with("_driver")) return call;
  if (name == "mtia_ccp_events") {
    if (event.name.starts_with("event_")) return other;
    return event.name.starts_with("dma_") ? copy : kernel;
  }
  return event.pid == "CPU functions" ? op : other;  // the autograd profiler wrote no category
}

/// Kineto names a category after each runtime. AMD's goes under CUDA's name.
std::string accelerator_of(std::string_view category) {
  std::string name(category.substr(0, category.find('_')));
  if (name == "cuda" || name == category) return {};
  if (name == "privateuse1") return "accelerator";
  for (char& letter : name)
    letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return name;
}

/// The low bits are enough: ids count up, and no trace holds 2^32 events.
std::uint32_t id_from(std::string_view number) {
  if (number.ends_with(".0")) number.remove_suffix(2);
  return static_cast<std::uint32_t>(parse_number<std::uint64_t>(number).value_or(0));
}

std::optional<WaitCause> wait_cause_of(std::string_view name) {
  if (contains(name, "DataLoader")) return WaitCause::data_loader;
  if (contains(name, "(dynamo_timed)") || name.starts_with("_compile"))
    return WaitCause::compilation;
  if (name.starts_with("gloo:") || name.starts_with("mpi:")) return WaitCause::host_collective;
  return std::nullopt;
}

/// Only these ops' scalar arguments matter. Others' can differ in every call, as a learning rate
/// does.
bool needs_values(std::string_view name) {
  return contains(name, "conv") || contains(name, "_attention_");
}

/// "[[2, 3], [], [[4], [5]]]" has three.
std::uint32_t tensors_in(std::string_view dims) {
  std::uint32_t count = 0;
  bool opens = false;
  for (const char c : dims) {
    count += opens && is_digit(c) ? 1 : 0;
    opens = c == '[' || (opens && is_space(c));
  }
  return count;
}

constexpr char key_separator = '\x1f';  // JSON text holds no raw control character like this one

}  // namespace

void ProcessEvents::keep(const LaunchCall& call) {
  const Interval time{call.start_ns, call.start_ns + call.duration_ns};
  (call.kind <= CallKind::blocking_copy ? calls : other_calls).push_back(call);
  if (is_sync(call.kind)) stalls[index_of(WaitCause::synchronization)].push_back(time);
  if (call.kind >= CallKind::allocation) stalls[index_of(WaitCause::allocation)].push_back(time);
}

void ProcessEvents::keep(const Span& span, const Signature& signature) {
  if (signature.wait_cause)
    stalls[index_of(*signature.wait_cause)].push_back({span.start_ns, span.end_ns});
  spans.push_back(span);
}

void Trace::add(const RawEvent& event) {
  const Category category = category_of(event);
  if (category == Category::other) {
    // Only a kernel has both, so its category was altered.
    damaged_events += !event.grid.empty() && !event.stream.empty() ? 1 : 0;
    return;
  }
  from_pytorch = true;
  const std::optional<std::int64_t> start = parse_microseconds(event.start);
  const std::optional<std::int64_t> duration = parse_microseconds(event.duration);
  const bool on_gpu = category == Category::kernel || category == Category::copy;
  if (!start || !duration || *duration < 0 || *duration > limits::duration_ns ||
      event.name.empty()) {
    // Frames and ops that were still open when the profiler stopped have no sound duration.
    damaged_events += on_gpu ? 1 : 0;
    return;
  }
  const Interval time{*start, *start + *duration};
  ++readable_events;
  if (!on_gpu) ++host_of(event).host_events;
  if (on_gpu) {
    add_activity(event, time, category == Category::kernel);
  } else if (category == Category::call) {
    add_call(event, time);
  } else if (category == Category::frame) {
    add_python_frame(event, time);
  } else if (category == Category::overhead) {
    host_of(event).stalls[index_of(WaitCause::profiler)].push_back(time);
  } else if (event.name.starts_with("ProfilerStep")) {
    host_of(event).steps.push_back(
        {time.start_ns, time.end_ns,
         parse_number<std::int64_t>(event.name.substr(event.name.find('#') + 1))});
  } else if (event.name.starts_with(module_path_prefix)) {
    add_span(event, time, SpanRole::module);
  } else {
    add_span(event, time, category == Category::op ? SpanRole::op : SpanRole::annotation);
  }
}

void Trace::add_metadata(const RawEvent& event) {
  static const Pattern named(R"((?i)\brank\W?(\d{1,7})\b)");
  if (event.name != "process_name" && event.name != "process_labels") return;
  if (const auto found = named.search(event.arguments))
    ranks_by_pid_[std::string(event.pid)] = parse_number<int>((*found)[1]).value_or(0);
}

FileEvents Trace::take_events() {
  for (std::uint32_t host = 0; host < file_.hosts.size(); ++host) {
    if (const auto named = ranks_by_pid_.find(pids_[host]); named != ranks_by_pid_.end())
      file_.hosts[host].rank = named->second;
  }
  return std::move(file_);
}

ProcessEvents& Trace::host_of(const RawEvent& event) {
  // Each host has lists of its own, so ids past any real job's are taken for damage.
  constexpr std::size_t most_hosts = 16384;
  if ((last_host_ == no_index || event.pid != pids_[last_host_]) &&
      file_.hosts.size() < most_hosts) {
    last_host_ = pids_.add(event.pid).first;
    if (last_host_ == file_.hosts.size()) file_.hosts.emplace_back();
  }
  return file_.hosts[last_host_];
}

std::uint32_t Trace::thread_of(const RawEvent& event) {
  if (last_thread_ == no_index || event.tid != last_tid_) {
    last_tid_ = event.tid;
    last_thread_ = threads_.add(event.tid).first;
  }
  return last_thread_;
}

std::uint32_t Trace::variant_of(const RawEvent& event) {
  const auto [name, is_new_name] = kernel_keys_.add(event.name);
  if (is_new_name) kernel_names.push_back(unescape(event.name));
  key_.assign(std::to_string(name))
      .append(1, key_separator)
      .append(event.shared_memory)
      .append(event.grid);
  const auto [variant, is_new] = variant_keys_.add(key_);
  if (is_new) {
    KernelVariant& added = variants.emplace_back();
    added.name = name;
    added.shared_bytes = parse_number<std::int64_t>(event.shared_memory);
    const auto axes =
        split(event.grid.size() > 2 ? event.grid.substr(1, event.grid.size() - 2) : "", ',');
    for (std::size_t i = 0; i < std::min(axes.size(), added.grid.size()); ++i) {
      added.grid[i] = parse_number<std::uint32_t>(trim(axes[i])).value_or(0);
    }
  }
  return variant;
}

std::uint32_t Trace::copy_name_of(const RawEvent& event) {
  const auto [name, is_new] = copy_keys_.add(event.name);
  if (is_new) copy_names.push_back(unescape(event.name));
  return name;
}

void Trace::add_activity(const RawEvent& event, Interval time, bool is_kernel) {
  auto& preceding = file_.preceding_hosts;
  if (preceding.empty() || preceding.rbegin()->second != last_host_)
    preceding[file_.activities.size()] = last_host_;
  file_.activities.push_back(
      {.start_ns = time.start_ns,
       .duration_ns = time.end_ns - time.start_ns,
       .variant = is_kernel ? variant_of(event) : no_index,
       .correlation = id_from(event.correlation),
       .external_id = id_from(event.external_id),
       .device = parse_number<int>(event.device.empty() ? event.pid : event.device).value_or(0),
       .stream = parse_number<int>(event.stream).value_or(0),
       .copy_name = is_kernel ? 0 : copy_name_of(event)});
}

void Trace::add_call(const RawEvent& event, Interval time) {
  const std::string_view name = event.name;
  ProcessEvents& host = host_of(event);
  calls_hip |= name.starts_with("hip");
  if (other_accelerator.empty()) other_accelerator = accelerator_of(event.category);
  std::optional<CallKind> kind = kind_of_call(name);
  // Another runtime's calls have names of their own.
  if (!other_accelerator.empty()) kind = CallKind::launch;
  if (!kind) {
    host.minor_calls.push_back(time.start_ns);
    return;
  }
  host.keep({.start_ns = time.start_ns,
             .duration_ns = time.end_ns - time.start_ns,
             .correlation = id_from(event.correlation),
             .thread = thread_of(event),
             .kind = *kind,
             .launches_kernel = contains(name, "LaunchKernel") || *kind == CallKind::graph_launch});
}

std::uint32_t Trace::signature_of(const RawEvent& event, SpanRole role) {
  const std::string caller = event.call_stack.empty() ? "" : user_frame(unescape(event.call_stack));
  key_.assign(1, static_cast<char>(role)).append(event.name).append(caller);
  for (const std::string_view part :
       {event.dims, event.types, event.strides, needs_values(event.name) ? event.values : "",
        event.launch_settings}) {
    key_.append(1, key_separator).append(part);
  }
  const auto [signature, is_new] = signature_keys_.add(key_);
  if (is_new)
    signatures.push_back({unescape(event.name), role, wait_cause_of(event.name), caller,
                          event.category != "python_function", tensors_in(event.dims)});
  return signature;
}

void Trace::add_span(const RawEvent& event, Interval time, SpanRole role) {
  const std::uint32_t signature = signature_of(event, role);
  const bool numbered = !event.sequence.empty() && event.sequence.front() != '-';
  host_of(event).keep({.start_ns = time.start_ns,
                       .end_ns = time.end_ns,
                       .signature = signature,
                       .thread = thread_of(event),
                       .external_id = id_from(event.external_id),
                       .sequence = numbered ? id_from(event.sequence) + 1 : 0,
                       .is_gradient = !event.forward_thread.empty() && event.forward_thread != "0"},
                      signatures[signature]);
}

void Trace::add_python_frame(const RawEvent& event, Interval time) {
  host_of(event).frames.push_back(time.start_ns);
  if (event.name.starts_with(module_prefix)) {
    add_span(event, time, SpanRole::module);
  } else if (const FrameOwner owner = owner_of_frame(event.name); owner != FrameOwner::framework) {
    add_span(event, time,
             owner == FrameOwner::user ? SpanRole::source_line : SpanRole::library_line);
  }
}

RawEvent Trace::inputs_of(std::uint32_t signature) const {
  const std::vector<std::string_view> parts = split(signature_keys_[signature], key_separator);
  const auto from_end = [&](std::size_t i) { return parts[parts.size() - i]; };
  return {.dims = from_end(5),
          .types = from_end(4),
          .strides = from_end(3),
          .values = from_end(2),
          .launch_settings = from_end(1)};
}

}  // namespace tensorpath::pytorch

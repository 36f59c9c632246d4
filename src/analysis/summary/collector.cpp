#include "analysis/summary/collector.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/base/hash.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"
#include "hardware/catalogue/catalogue.hpp"

namespace tensorpath {
namespace {

std::optional<int> rank_in(std::string_view file) {
  static const Pattern rank(R"((?i)(?<![a-z])(?<!local.)rank[-_.=]?(\d{1,7})(?!\d))");
  const auto found = rank.search(file);
  return found ? parse_number<int>((*found)[1]) : std::nullopt;
}

}  // namespace

void Collector::process(const Process& process) {
  close_process();
  source_.processes.push_back({process});
  if (rank_) source_.processes.back().process.rank = rank_;
}

void Collector::start_over() {
  steps_ = {};
  close_process();
  source_.processes.clear();
  source_.fingerprint = 0;
  summary_.gpus = 0;
  summary_.timeline = {};
  summary_.step_ns.clear();
  std::ranges::fill(summary_.ranges, RangeWork{});
  tracks_ = {};
}

std::optional<StepGraph> Collector::finish_steps() {
  StepCollector steps = std::exchange(steps_, {});
  const auto busiest = std::ranges::max_element(
      devices_, {}, [](const auto& entry) { return entry.second.busy_ns; });
  if (busiest == devices_.end() || busiest->second.busy_ns == 0) return std::nullopt;
  std::int64_t waited_ns = 0;
  for (const auto& [cause, ns] : busiest->second.wait_ns) add_saturating(waited_ns, ns);
  std::optional<StepGraph> graph = steps.finish(waited_ns);
  if (!graph) return graph;
  for (const GpuActivity& activity : graph->activities) {
    if (activity.kind == ActivityKind::kernel && units_[activity.work] == Unit::communication)
      add_saturating(graph->collectives_ns, activity.duration_ns);
  }
  const std::vector<HostCall>& calls = graph->host.calls;
  for (std::size_t i = 1; i < calls.size(); ++i) {
    if (graph->host.scopes[calls[i].scope].work == HostWork::collective)
      add_saturating(graph->collectives_ns,
                     std::max<std::int64_t>(calls[i].start_ns - calls[i - 1].end_ns(), 0));
  }
  return graph;
}

void Collector::close_process() {
  if (source_.processes.empty()) return;
  ProcessWork& process = source_.processes.back();
  process.devices.resize(devices_.size());
  const std::size_t first_gpu = summary_.gpus - devices_.size();
  for (const auto& [id, open] : devices_) {
    DeviceWork& closed = process.devices[open.gpu - first_gpu];
    closed = {.device = open.device,
              .busy_ns = open.busy_ns,
              .work = WorkList(open.work),
              .outside = OutsideSteps{WorkList(open.work_outside), open.outside.busy_ns,
                                      open.outside.wait_ns}};
    closed.waits.reserve(open.wait_ns.size());
    for (const auto& [key, ns] : open.wait_ns) closed.waits.push_back({key.first, key.second, ns});
    for (const auto& [item, work] : open.work)
      source_.fingerprint +=
          hash_bytes(summary_.names[summary_.items[item].name],
                     hash_bytes(fmt::format("{} {}", work.time_ns, work.launches)));
  }
  process.step_graph = finish_steps();
  process.copy_ns = std::exchange(copy_ns_, 0);
  process.missing_ns = std::exchange(missing_ns_, 0);
  process.sequence.first = WorkList(std::exchange(first_launches_, {}));
  process.sequence.last.assign(last_calls_.begin(), last_calls_.end());
  last_calls_.clear();
  outside_steps_ = false;
  reported_.clear();
  devices_.clear();
  tracks_.close_process();
}

void Collector::device(int id, const Device& device) {
  reported_.try_emplace(id, device);
  // A trace lists all the host's GPUs, but a log names only the one that it is about.
  if (source_.processes.back().process.measure < Measure::host_timed) open_device(id);
}

Collector::OpenDevice& Collector::open_device(int id) {
  const auto [entry, is_new] = devices_.try_emplace(id);
  if (is_new) {
    const Device& reported = reported_[id];
    entry->second = {summary_.gpus++, summary_.devices.add(reported), complete_device(reported)};
  }
  return entry->second;
}

std::uint32_t Collector::op(Op op) {
  if (!op.is_sound()) {
    op.inputs.clear();
    op.matmul.reset();
    op.convolution.reset();
    op.attention.reset();
  }
  return summary_.ops.add(op);
}

void Collector::compiled_kernel(std::string_view symbol, std::string_view name,
                                const std::optional<MachineCode>& code) {
  source_.cubin_kernels.push_back({std::string(symbol), std::string(name),
                                   code ? std::optional(machine_code(*code)) : std::nullopt});
}

std::uint32_t Collector::range(std::string_view name, std::optional<std::uint32_t> parent) {
  const std::uint32_t place =
      summary_.range_places.add(RangePlace(parent, summary_.names.add(name)));
  summary_.ranges.resize(summary_.range_places.size());
  return place;
}

const Collector::Name& Collector::name_of_launch(const Launch& launch) {
  const auto [seen, is_new] = seen_names_.add(launch.kernel);
  if (is_new) names_.push_back({summary_.names.add(launch.kernel)});
  Name& name = names_[seen];
  if (name.kernel == nullptr && launch.subject == Subject::kernel)
    name.kernel = &cache_[launch.kernel];
  return name;
}

void Collector::launch(const Launch& launch) {
  OpenDevice& gpu = open_device(launch.device);
  const Name& name = name_of_launch(launch);
  const Op* op = launch.op ? &summary_.ops[*launch.op] : nullptr;
  const Kernel* kernel = launch.subject == Subject::kernel ? name.kernel : nullptr;
  const bool lacks_shape =
      kernel != nullptr && is_main_role(kernel->role) && (op == nullptr || op->inputs.empty());
  const std::uint32_t item = summary_.items.add(
      Item{.device = gpu.device,
           .subject = launch.subject,
           .name = name.index,
           .op = launch.op,
           .code = launch.code,
           .shared_bytes = launch.kernel.starts_with("triton_") && launch.shared_bytes >= 0
                               ? launch.shared_bytes
                               : std::nullopt,
           .counted = launch.counted,
           .trial = launch.trial,
           .grid = lacks_shape ? launch.grid : decltype(launch.grid){}});
  if (item == units_.size()) {
    const MachineCode* code = launch.code ? &summary_.codes[*launch.code] : nullptr;
    units_.push_back(kernel != nullptr ? classify_launch(*kernel, launch, op, code, gpu.known).unit
                                       : Unit::unknown);
  }
  const Work work{launch.count, launch.calls, launch.duration_ns, launch.grid};
  gpu.work[item].add(work);
  if (outside_steps_) gpu.work_outside[item].add(work);
  if (lacks_shape || launch.subject == Subject::call) add_to_sequence(item, launch);
  if (launch.step >= 0 && units_[item] != Unit::communication)
    add_saturating(summary_.step_ns[{gpu.device, launch.step}], launch.duration_ns);
  if (launch.range) {
    auto& [launches, ns] = summary_.ranges[*launch.range].launches_and_ns[item];
    add_saturating(launches, launch.count);
    add_saturating(ns, launch.duration_ns);
  }
  if (launch.start_ns) {
    first_start_ns_ = first_start_ns_.value_or(*launch.start_ns);
    summary_.timeline.add({gpu.gpu, launch.stream}, std::max<std::int64_t>(*launch.start_ns, 0),
                          launch.duration_ns, units_[item]);
  }
  steps_.add(launch, item, name.index);
  if (keeps_tracks_) tracks_.add(launch, item, gpu.gpu);
}

void Collector::interlude(const Interlude& interlude) {
  if (interlude.kind == Interlude::Kind::copy) steps_.add(interlude);
  if (keeps_tracks_) tracks_.add(interlude);
}

void Collector::add_to_sequence(std::uint32_t item, const Launch& launch) {
  ProcessWork& process = source_.processes.back();
  const bool in_order = launch.start_ns || launch.subject == Subject::call ||
                        (process.process.format->replays_kernels && launch.count == 1);
  if (!in_order) return;
  ++process.sequence.length;
  if (first_launches_.size() < Sequence::longest)
    first_launches_.emplace_back(item, Work{.launches = 1, .time_ns = launch.duration_ns});
  if (launch.subject != Subject::call) return;
  last_calls_.push_back(item);
  if (last_calls_.size() > Sequence::longest) last_calls_.pop_front();
}

void Collector::copies(std::int64_t duration_ns) { add_saturating(copy_ns_, duration_ns); }

void Collector::busy(int device, std::int64_t duration_ns) {
  OpenDevice& gpu = open_device(device);
  add_saturating(gpu.busy_ns, duration_ns);
  if (outside_steps_) add_saturating(gpu.outside.busy_ns, duration_ns);
}

void Collector::wait(const Wait& wait) {
  OpenDevice& gpu = open_device(wait.device);
  add_saturating(gpu.wait_ns[{wait.cause, summary_.names.add(wait.op)}], wait.duration_ns);
  if (outside_steps_ && wait.cause != WaitCause::profiler)
    add_saturating(gpu.outside.wait_ns, wait.duration_ns);
}

void Collector::missing(std::int64_t duration_ns) { add_saturating(missing_ns_, duration_ns); }
void Collector::warning(std::string message) { add_once(source_.warnings, std::move(message)); }
void Collector::note(std::string message) { add_once(source_.notes, std::move(message)); }

void Collector::loss(std::string message) {
  source_.incomplete = true;
  warning(std::move(message));
}

Summary Collector::finish(const std::string& label, std::uint64_t origin) {
  close_process();
  source_.label = label;
  source_.fingerprint =
      hash_bytes(std::to_string(first_start_ns_.value_or(0)), source_.fingerprint);
  source_.identity = hash_bytes(std::to_string(origin), source_.fingerprint);
  const auto runs = std::ranges::count_if(source_.processes, [](const ProcessWork& work) {
    return work.process.format->lists != Listed::devices;
  });
  for (ProcessWork& work : source_.processes) {
    Process& process = work.process;
    process.file = label.substr(label.rfind('/') + 1);
    if (!process.identity.empty())
      source_.identity = hash_bytes(std::exchange(process.identity, {}));
    if (!process.rank && runs <= 1 && !process.format->follows_job)
      process.rank = rank_in(process.file);
  }
  summary_.sources.push_back(std::move(source_));
  summary_.tracks = tracks_.take();
  return std::move(summary_);
}

}  // namespace tensorpath

#include "collect/collector.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/numbers.hpp"
#include "base/text.hpp"
#include "classify/classify.hpp"
#include "devices/catalogue.hpp"

namespace tensorpath {

void Collector::process(const Process& process) {
  profile_.processes.push_back(process);
  reported_.clear();
  gpus_.clear();
}

void Collector::device(int id, const Device& device) { reported_.try_emplace(id, device); }

std::uint32_t Collector::op(Op op) {
  profile_.ops.push_back(std::move(op));
  return static_cast<std::uint32_t>(profile_.ops.size() - 1);
}

std::uint32_t Collector::gpu_index(int device) {
  const auto [entry, is_new] = gpus_.try_emplace(device, profile_.gpus.size());
  if (is_new) {
    const Device known = complete_device(reported_[device]);
    Device used = chosen_.value_or(known);
    if (chosen_ && known.architecture != 0 &&
        (known.architecture != chosen_->architecture ||
         known.tensor_cores != chosen_->tensor_cores)) {
      warning(fmt::format("recorded on {}, but judged as {} because of --device",
                          shorten(known.name, 60), chosen_->name));
      used.recorded_elsewhere = true;
      used.rates.reset();
    }
    profile_.gpus.push_back({.process = static_cast<std::uint32_t>(profile_.processes.size() - 1),
                             .device = std::move(used)});
  }
  return entry->second;
}

std::uint32_t Collector::kernel_index(const Launch& launch, const Device& device) {
  const auto [name, is_new_name] = names_.add(launch.kernel);
  if (is_new_name) named_.push_back(classify_name(launch.kernel));
  const Op* op = launch.op ? &profile_.ops[*launch.op] : nullptr;
  const Verdict verdict = classify_launch(named_[name], launch, op, device);
  const auto [entry, is_new] = kernels_.try_emplace({name, verdict.unit}, profile_.kernels.size());
  if (is_new) {
    Kernel& kernel = profile_.kernels.emplace_back(named_[name]);
    kernel.unit = verdict.unit;
    kernel.evidence = verdict.evidence;
    if (chosen_ && kernel.oldest_architecture > chosen_->architecture) {
      warning(fmt::format("some kernels are too new to have run on a {}; check --device",
                          chosen_->name));
    }
  }
  return entry->second;
}

void Collector::launch(const Launch& launch) {
  const std::uint32_t gpu = gpu_index(launch.device);
  const std::uint32_t kernel = kernel_index(launch, profile_.gpus[gpu].device);
  profile_.work[{gpu, launch.step, launch.op, kernel, launch.trial}].add(
      {launch.count, launch.opens_call ? 1 : 0, launch.duration_ns, launch.grid});
  if (launch.start_ns) {
    timeline_.add({gpu, launch.stream}, *launch.start_ns, launch.duration_ns,
                  profile_.kernels[kernel].unit);
  }
}

void Collector::copies(std::int64_t duration_ns) { add_saturating(profile_.copy_ns, duration_ns); }

void Collector::busy(int device, std::int64_t duration_ns) {
  const std::uint32_t gpu = gpu_index(device);
  add_saturating(profile_.gpus[gpu].busy_ns, duration_ns);
}

void Collector::wait(const Wait& wait) {
  const std::uint32_t gpu = gpu_index(wait.device);
  add_saturating(profile_.gpus[gpu].wait_ns[{wait.cause, std::string(wait.op)}], wait.duration_ns);
}

void Collector::missing(std::int64_t duration_ns) {
  add_saturating(profile_.missing_ns, duration_ns);
}

void Collector::warning(std::string message) {
  message.insert(0, warning_prefix_);
  if (std::ranges::find(profile_.warnings, message) == profile_.warnings.end()) {
    profile_.warnings.push_back(std::move(message));
  }
}

}  // namespace tensorpath

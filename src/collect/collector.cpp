#include "collect/collector.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/input_error.hpp"
#include "base/numbers.hpp"
#include "base/text.hpp"
#include "collect/job_warnings.hpp"
#include "devices/catalogue.hpp"

namespace tensorpath {

void Collector::process(const Process& process) {
  if (!process.identity.empty() && !identities_.insert(process.identity).second)
    throw InputError("this is a copy of a recording that was read already");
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

std::uint32_t Collector::machine_code(const MachineCode& code) {
  const auto [entry, is_new] = codes_.try_emplace(code, profile_.codes.size());
  if (is_new) profile_.codes.push_back(code);
  return entry->second;
}

void Collector::compiled_kernel(std::string_view symbol, std::string_view name,
                                const std::optional<MachineCode>& code) {
  const Compiled kernel{std::string(name),
                        code ? std::optional(machine_code(*code)) : std::nullopt};
  compiled_.emplace(symbol, kernel);
  if (name != symbol) compiled_.emplace(name, kernel);
}

/// What the cubins that could run on this device agree on.
std::optional<std::uint32_t> Collector::compiled_code(std::string_view name, const Device& device) {
  std::optional<MachineCode> found;
  for (auto [entry, end] = compiled_.equal_range(name); entry != end; ++entry) {
    const std::optional<std::uint32_t> index = entry->second.code;
    if (!index) return std::nullopt;
    const MachineCode& code = profile_.codes[*index];
    const bool can_run = code.architecture / 10 == device.architecture / 10 &&
                         code.architecture <= device.architecture;
    if (device.architecture != 0 && !can_run) continue;
    found = found ? common_code(*found, code) : code;
    if (!found) return std::nullopt;
  }
  used_compiled_ = used_compiled_ || found;
  return found ? std::optional(machine_code(*found)) : std::nullopt;
}

std::uint32_t Collector::range(std::string_view name, std::optional<std::uint32_t> parent) {
  const auto [entry, is_new] =
      ranges_.try_emplace({parent, std::string(name)}, profile_.ranges.size());
  if (is_new) profile_.ranges.push_back({std::string(name), parent});
  return entry->second;
}

void Collector::range_ended(std::uint32_t range) { ++profile_.ranges[range].calls; }

std::uint32_t Collector::name_index(std::string_view name) {
  const auto [index, is_new] = names_.add(name);
  if (is_new) named_.push_back(classify_name(name));
  return index;
}

std::uint32_t Collector::kernel_index(const Launch& launch, const Device& device) {
  const std::uint32_t name = name_index(launch.kernel);
  const Op* op = launch.op ? &profile_.ops[*launch.op] : nullptr;
  const auto code = launch.code ? launch.code : compiled_code(launch.kernel, device);
  return row_of(
      name,
      classify_launch(named_[name], launch, op, code ? &profile_.codes[*code] : nullptr, device),
      code);
}

std::uint32_t Collector::row_of(std::uint32_t name, Verdict verdict,
                                std::optional<std::uint32_t> code) {
  const auto [entry, is_new] =
      kernels_.try_emplace({name, verdict.unit, code}, profile_.kernels.size());
  if (is_new) {
    Kernel& kernel = profile_.kernels.emplace_back(named_[name]);
    kernel.unit = verdict.unit;
    kernel.evidence = verdict.evidence;
    kernel.code = code;
    if (code && kernel.type == DataType::unknown) kernel.type = matrix_type(profile_.codes[*code]);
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
  if (launch.range)
    profile_.ranges[*launch.range].totals.add(launch.count, profile_.kernels[kernel].unit,
                                              launch.duration_ns);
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

void Collector::note(std::string message) {
  if (std::ranges::count(profile_.notes, message) == 0)
    profile_.notes.push_back(std::move(message));
}

void Collector::finish() {
  for (std::string& message : job_warnings(profile_.processes)) warning(std::move(message));
  if (profile_.is_code_only()) {
    for (const auto& [key, kernel] : compiled_) {
      const std::uint32_t name = name_index(kernel.name);
      const MachineCode* code = kernel.code ? &profile_.codes[*kernel.code] : nullptr;
      row_of(name,
             code != nullptr
                 ? classify_launch(named_[name], {}, nullptr, code, chosen_.value_or(Device{}))
                 : Verdict{},
             kernel.code);
    }
    note(
        "A cubin shows what each kernel holds, not what runs or for how long. `tensorpath record "
        "-- COMMAND` gives the times.");
  } else if (profile_.work.empty() &&
             profile_.processes.front().format == SourceFormat::recording) {
    warning("the recording holds no finished kernel");
  } else if (profile_.work.empty()) {
    warning(
        "no GPU kernels were recorded; in PyTorch, profile with activities=[ProfilerActivity.CPU, "
        "ProfilerActivity.CUDA], and with nsys, --trace=cuda");
  } else if (!compiled_.empty() && !used_compiled_) {
    warning(
        "the cubins went unused: no kernel in the profile needs them and has their name and "
        "architecture");
  }
}

}  // namespace tensorpath

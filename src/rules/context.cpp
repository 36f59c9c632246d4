#include "rules/context.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.hpp"

namespace tensorpath {
namespace {

Framework framework_of(const Profile& profile) {
  std::set<Framework> seen;
  for (const Process& process : profile.processes) {
    if (process.format == SourceFormat::pytorch_trace) return Framework::pytorch;
  }
  for (const Kernel& kernel : profile.kernels) seen.insert(kernel.framework);
  seen.erase(Framework::unknown);
  return seen.size() == 1 ? *seen.begin() : Framework::unknown;
}

}  // namespace

Context::Context(const Profile& whole, std::vector<bool> selected, Framework chosen)
    : profile(whole),
      gpus(std::move(selected)),
      device(whole.gpus[static_cast<std::size_t>(std::ranges::find(gpus, true) - gpus.begin())]
                 .device),
      cost(CostModel::for_device(device)),
      framework(chosen == Framework::unknown ? framework_of(whole) : chosen),
      sites(find_sites(whole, gpus, false)),
      trials(find_sites(whole, gpus, true)),
      least_architecture(device.architecture),
      base_us_(whole.share_base_us()) {
  if (device.architecture > 0) return;
  for (const Site& site : sites) {
    for (const Use& use : site.uses) {
      least_architecture = std::max(least_architecture, use.kernel->oldest_architecture);
    }
  }
}

bool Context::has_tensor_cores() const {
  return device.nvidia && device.tensor_cores.value_or(least_architecture >= architecture::volta);
}

bool Context::has_tf32() const {
  return has_tensor_cores() && least_architecture >= architecture::ampere;
}

bool Context::tf32_is_on(OpKind kind) const {
  // With TF32 on, the libraries still keep some ops on ordinary cores.
  constexpr double telling_share = 0.05;
  const double allowed = time_where([&](const Site& site) {
    return site.kind == kind && is_32_bit(site.type) &&
           (site.type == DataType::tf32 || (site.op != nullptr && site.op->tf32_allowed == true));
  });
  return allowed > telling_share * time_where([&](const Site& site) {
                     return site.kind == kind && is_32_bit(site.type);
                   });
}

bool Context::comes_from(SourceFormat format) const {
  return std::ranges::count(profile.processes, format, &Process::format) > 0;
}

bool Context::is_training() const {
  return std::ranges::any_of(sites, [](const Site& site) { return site.pass() == Pass::backward; });
}

std::string Context::describe_share(double us) const {
  return fmt::format("{} of {} time", format_share(share(us)),
                     profile.missing_ns > 0 ? "GPU" : "kernel");
}

double Context::time_where(const std::function<bool(const Site&)>& filter) const {
  double total = 0;
  for (const Site& site : sites) total += filter(site) ? site.time_us : 0;
  return total;
}

std::vector<std::string> Context::advise(std::initializer_list<Advice> options) const {
  std::vector<std::string> lines;
  for (const Advice& option : options) {
    if (option.framework == framework) return {option.text};
    if (option.framework != Framework::onnxruntime && option.framework != Framework::jax) {
      lines.push_back(fmt::format("{}: {}", title_of(option.framework), option.text));
    }
  }
  return lines;
}

}  // namespace tensorpath

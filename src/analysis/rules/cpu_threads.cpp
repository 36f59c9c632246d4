#include <fmt/format.h>

#include <algorithm>

#include "analysis/rules/support/cpu_advice.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

/// Under this, a thread's part of an op is over before the thread has started on it.
constexpr double least_us_for_a_thread = 50;

/// The processes of one job may share the machine.
std::int64_t processes_of(const Context& context) {
  std::int64_t count = std::ssize(context.gpus);
  for (const Process& process : context.profile.processes)
    count = std::max<std::int64_t>(count, process.ranks.value_or(1));
  return count;
}

FindingBuilder too_few_threads(const Context& context, int wanted) {
  const Processor& cpu = context.device.processor;
  FindingBuilder draft(context);
  for (const Site& site : context.sites) {
    const double work_us = site.time_us * cpu.threads / static_cast<double>(site.calls);
    if (work_us >= least_us_for_a_thread * wanted) draft.blame(site, std::nullopt);
  }
  draft.title = fmt::format("Only {} of {} cores {}", cpu.threads, wanted,
                            cpu.threads == 1 ? "works" : "work");
  draft.why = fmt::format(
      "Ops that are large enough to share among them all take {}. If other work needs those cores, "
      "leave it so.",
      context.describe_share(draft.time_us()));
  return draft;
}

FindingBuilder too_many_threads(const Context& context) {
  const Processor& cpu = context.device.processor;
  FindingBuilder draft(context);
  for (const Site& site : context.sites) draft.blame(site, std::nullopt);
  draft.title = fmt::format("{} threads share {}", cpu.threads, count_of(cpu.cores, "core"));
  draft.why =
      "Each op waits for its last thread, and the threads wait for a core. In a container, the "
      "libraries count the machine's cores, and not its quota.";
  return draft;
}

Outcome check_cpu_threads(const Context& context) {
  constexpr double least_share = 0.75;
  const Processor& cpu = context.device.processor;
  if (!context.profile.is_cpu_only()) return {};
  if (cpu.cores == 0) return {.blind_spot = "needs to know the CPU; pass --device host"};
  if (cpu.threads == 0)
    return {.blind_spot = "needs the number of threads, which tensorpath.profile() notes"};
  const auto share = static_cast<int>(cpu.cores / processes_of(context));
  const bool crowded = is_crowded(cpu);
  if (!crowded && 2 * cpu.threads > share) return {};
  FindingBuilder draft = crowded ? too_many_threads(context) : too_few_threads(context, share);
  if (context.share(draft.time_us()) < least_share) return {};
  const int wanted = crowded ? cpu.cores : share;
  if (context.framework == Framework::pytorch)
    draft.fix = {fmt::format("torch.set_num_threads({})", wanted)};
  else if (context.framework == Framework::onnxruntime)
    draft.fix = {fmt::format("In the SessionOptions: intra_op_num_threads = {}", wanted)};
  else
    draft.fix = {fmt::format("OMP_NUM_THREADS={}", wanted)};
  return {{draft}};
}

}  // namespace

const Rule cpu_threads{
    .id = "cpu-threads",
    .summary = "too few or too many threads for the CPU's cores",
    .cause =
        "torchrun and many servers set one thread. In a container, the libraries start one for "
        "each of the machine's cores, whatever the quota.",
    .fires =
        "When at most half the cores have a thread, and ops large enough to share take three "
        "quarters of the time; or when there are more threads than hardware threads. It needs the "
        "CPU, and the number of threads, which ONNX Runtime, oneDNN and `tensorpath.profile()` "
        "note.",
    .saving = "Not estimated.",
    .fix = "One thread for each core.",
    .example = {.before = "torch.set_num_threads(1)", .after = "torch.set_num_threads(8)"},
    .check = check_cpu_threads,
    .reach = {.kernels = false, .cpu = true},
    .needs = {.of = Needs::Of::nothing},
};

}  // namespace tensorpath::rules

#include <fmt/format.h>

#include <algorithm>

#include "analysis/rules/support/step_facts.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

/// The forward pass saves a Python stack for each op, which no event shows. Without that, it costs
/// the host about as much for each kernel as the backward pass does.
void stop_detecting_anomalies(StepEditor& editor) {
  const RankStep& rank = editor.rank;
  std::array<double, phase_names.size()> host_us{};
  std::array<double, phase_names.size()> launches{};
  for (std::size_t call = 1; call < rank.calls.size(); ++call) {
    if (checks_gradient(rank, call)) {
      editor.remove(call);
      continue;
    }
    host_us[index_of(rank.calls[call].phase)] += editor.before.host_us[call];
    launches[index_of(rank.calls[call].phase)] += launches_kernel(rank, call) ? 1 : 0;
  }
  const auto per_launch_us = [&](Phase phase) {
    return host_us[index_of(phase)] / std::max(launches[index_of(phase)], 1.0);
  };
  const double backward_kept = editor.pick(1, 0.8, 0.6);
  const double forward_kept = editor.pick(1.5, 1, 0.7) * backward_kept *
                              per_launch_us(Phase::backward) /
                              std::max(per_launch_us(Phase::forward), 1.0);
  for (std::size_t call = 1; call < rank.calls.size(); ++call) {
    if (rank.calls[call].phase == Phase::forward) editor.keep_of_host(call, forward_kept);
    if (rank.calls[call].phase == Phase::backward) editor.keep_of_host(call, backward_kept);
  }
}

void stop_blocking(StepEditor& editor) {
  for (std::size_t call = 1; call < editor.rank.calls.size(); ++call) {
    if (launches_kernel(editor.rank, call) || !editor.rank.launched_by(call).empty())
      editor.stop_waiting(call);
  }
}

Outcome check_debug_mode(const Context& context) {
  constexpr double least_checks = 3;
  const JobStep* step = context.recorded_step();
  if (step == nullptr) return {};
  const RankStep& rank = step->slowest();
  Outcome outcome;
  const double checks = count_calls(rank, [](const RankStep& own, std::size_t call) {
    return is_sync(own.kind_of(call)) && checks_gradient(own, call);
  });
  if (checks >= least_checks) {
    FindingBuilder& draft = outcome.findings.emplace_back(context);
    draft.edit = stop_detecting_anomalies;
    draft.blame_calls(checks_gradient);
    draft.why = fmt::format(
        "Anomaly detection is on. It saves a Python stack for every op, and waits for the GPU {}{} "
        "to test a gradient for NaN.",
        count_per_step(checks, "time"), a_step(rank));
    draft.fix = {
        "Drop torch.autograd.set_detect_anomaly(True) and detect_anomaly(); in Lightning, "
        "Trainer(detect_anomaly=False)."};
  }
  if (rank.launches_block) {
    FindingBuilder& draft = outcome.findings.emplace_back(context);
    draft.edit = stop_blocking;
    draft.set_wait(step->report().of(BudgetEntry::host));
    draft.why =
        "Every launch waits until its kernel has ended, so the host and the GPU never work at the "
        "same time.";
    draft.fix = {
        "Unset CUDA_LAUNCH_BLOCKING; on AMD, HIP_LAUNCH_BLOCKING and AMD_SERIALIZE_KERNEL."};
  }
  for (FindingBuilder& draft : outcome.findings) draft.least_share = least_host_saving;
  return outcome;
}

}  // namespace

const Rule debug_mode{
    .id = "debug-mode",
    .summary = "anomaly detection or blocking launches were left on",
    .cause =
        "Both make the host wait for the GPU after nearly every op, to say where an error arose.",
    .fires =
        "When the backward pass tests its gradients for NaN and waits for each answer, or when "
        "nine in ten launches of long kernels end after their kernel.",
    .saving =
        "The step without the tests and waits. The forward pass is taken to cost the host as much "
        "for each kernel as the backward pass.",
    .fix = "Turn it off, and on again only to find an error.",
    .example = {.before = "torch.autograd.set_detect_anomaly(True)\nloss.backward()",
                .after = "loss.backward()"},
    .check = check_debug_mode,
    .needs = Needs::of_host(),
    .is_idle_time = true,
};

}  // namespace tensorpath::rules

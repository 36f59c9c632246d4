#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/rules/table.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

struct Cure {
  std::string_view waits_for;
  std::string_view fix;
};

Cure cure_for(WaitCause cause) {
  switch (cause) {
    case WaitCause::data_loader:
      return {"the DataLoader",
              "DataLoader(..., num_workers=8, pin_memory=True, persistent_workers=True), or "
              "cheaper preprocessing"};
    case WaitCause::compilation:
      return {"torch.compile to compile",
              "Profile after warm-up. If it keeps compiling, TORCH_LOGS=recompiles says why."};
    case WaitCause::host_collective:
      return {"a collective on the CPU (gloo or MPI)",
              "init_process_group(\"nccl\"); if the wait stays, another rank is slower, so profile "
              "that one."};
    case WaitCause::allocation:
      return {"cudaMalloc and cudaFree",
              "Profile after warm-up, and drop any torch.cuda.empty_cache() from the loop."};
    case WaitCause::synchronization:
      return {"the CPU to go on after synchronizing",
              "Take .item(), .cpu() and printing of tensors out of the inner loop."};
    case WaitCause::launching:
      return {"the CPU to launch its next small kernel",
              "Use a larger batch, or model = torch.compile(model, mode=\"reduce-overhead\") for "
              "CUDA graphs."};
    case WaitCause::host_op:
      return {"the CPU in",
              "If that is first-call set-up or autotuning, profile after warm-up. Else move it off "
              "the critical path."};
    case WaitCause::host_code:
      return {"Python code outside PyTorch's ops",
              "Profile with with_stack=True to see which lines."};
    case WaitCause::queued:
      return {
          "kernels that were already launched to start: they are tiny, or another stream, GPU or "
          "process goes first",
          "In a distributed job, profile the other ranks too. On one GPU, use larger batches."};
    default:
      return {"the host, whose work this profile does not record",
              "Use larger batches or CUDA graphs, and profile the CPU side too."};
  }
}

/// The waits that no other rule has a name for.
std::optional<WaitCause> cause_of(const RankStep& rank, std::size_t call, bool memory_churns) {
  if (rank.calls[call].work == HostWork::compilation) return WaitCause::compilation;
  if (rank.calls[call].work == HostWork::collective) return WaitCause::host_collective;
  if (rank.kind_of(call) >= CallKind::allocation && !memory_churns) return WaitCause::allocation;
  if (!is_long_stretch(rank, call)) return std::nullopt;
  if (!rank.op_name_of(call).empty()) return WaitCause::host_op;
  return rank.has_phases ? WaitCause::host_code : WaitCause::unrecorded;
}

Outcome check_unnamed_waits(const Context& context, const JobStep& step) {
  constexpr double least_share = 0.2;
  const RankStep& rank = step.slowest();
  const auto has = [&](CallKind kind) {
    return std::ranges::count(rank.graph.host.calls, kind, &HostCall::kind) > 0;
  };
  const bool churns =
      has(CallKind::release) && has(CallKind::allocation) && !rank.graph.holds_start_up();
  const CallFilter stalls = [=](const RankStep& own, std::size_t call) {
    return cause_of(own, call, churns).has_value();
  };
  const double saving_us = step.likely_saving_us([&](StepEditor& editor) {
    for (std::size_t call = 1; call < editor.rank.calls.size(); ++call) {
      if (stalls(editor.rank, call)) editor.limit_host(call, 0);
    }
    editor.drop_delays();
  });
  // Without the stalls, streams might also overlap more, which is no wait.
  const double idle_us = std::min(
      saving_us, step.report().of(BudgetEntry::host) + step.report().of(BudgetEntry::input));
  if (step.share(idle_us) < least_share) return {};
  std::map<std::pair<WaitCause, std::string_view>, double> waits;
  for (std::size_t call = 1; call < rank.calls.size(); ++call) {
    if (const std::optional<WaitCause> cause = cause_of(rank, call, churns))
      waits[{*cause, cause == WaitCause::host_op ? rank.op_name_of(call) : ""}] +=
          rank.timing().host_us[call];
  }
  for (const RankStep::ActivityEdges& activity : rank.activities)
    waits[{WaitCause::queued, ""}] += activity.delay_us;
  const auto& [key, longest_us] =
      *std::ranges::max_element(waits, {}, &decltype(waits)::value_type::second);
  const Cure cure =
      key.first == WaitCause::unrecorded
          ? Cure{"the host's own work between two calls",
                 "Sample the CPU, with py-spy or nsys profile --sample=cpu, to see what that is."}
          : cure_for(key.first);
  FindingBuilder draft(context);
  draft.blame_calls(stalls);
  draft.tell_wait(idle_us);
  draft.why = fmt::format(
      "That is {} of the time, and no faster kernel shortens it. For {} it waits for {}{}.",
      format_share(step.share(idle_us)), format_time(std::min(rank.per_step(longest_us), idle_us)),
      cure.waits_for, key.second.empty() ? "" : " " + shorten(key.second, 60));
  if (rank.graph.holds_start_up())
    draft.why += " No steps were found, so some of that may be start-up.";
  const bool has_lines = std::ranges::any_of(rank.graph.host.scopes, &HostScope::line);
  draft.fix = {key.first == WaitCause::host_code && has_lines
                   ? "Make that code faster, or run it on another thread or less often."
                   : std::string(cure.fix)};
  return {{draft}};
}

Outcome check_gpu_idle(const Context& context) {
  if (const JobStep* step = context.recorded_step()) return check_unnamed_waits(context, *step);
  constexpr double least_idle_us = 1000;
  // The busiest GPU sets a job's pace. If only the others wait, its kernels are still what matters.
  const Gpu* busiest = nullptr;
  for (const std::uint32_t index : context.gpus) {
    const Gpu& gpu = context.profile.gpus[index];
    if (busiest == nullptr || gpu.busy_ns > busiest->busy_ns) busiest = &gpu;
  }
  if (busiest == nullptr) return {};
  const double busy_us = to_us(busiest->busy_ns);
  const std::string_view subject = context.profile.gpus.size() > 1 ? "The busiest GPU" : "The GPU";
  std::map<std::pair<WaitCause, std::string>, double> waits;
  // The profiler's cost falls between ops, so it comes out of the waits that lie there.
  double allowance = profiler_us_per_event *
                     static_cast<double>(context.profile.processes[busiest->process].host_events);
  for (const auto& [key, ns] : busiest->wait_ns) {
    const double excused =
        key.first >= WaitCause::synchronization ? std::min(allowance, to_us(ns)) : 0;
    allowance -= excused;
    if (key.first != WaitCause::profiler) waits[key] += to_us(ns) - excused;
  }
  double idle_us = 0;
  for (const auto& [key, us] : waits) idle_us += us;
  if (idle_us < least_idle_us || idle_us < busy_us / 3) return {};
  const std::string idle_share =
      fmt::format(fmt::runtime(context.any_format(&SourceFormat::follows_job)
                                   ? "at least {} of the time, not counting start-up"
                                   : "{} of the time"),
                  format_share(idle_us / (idle_us + busy_us)));
  const auto& [key, longest_us] =
      *std::ranges::max_element(waits, {}, &decltype(waits)::value_type::second);
  const char* allowed =
      key.first == WaitCause::unrecorded ? "" : ", after allowing for the profiler";
  if (idle_us <= busy_us) {
    return {.notes = {fmt::format(
                "{} is idle {}{}, so a saving in kernel time may not all show in the step's time.",
                subject, idle_share, allowed)}};
  }
  const Cure cure = cure_for(key.first);
  FindingBuilder draft(context);
  draft.set_time(idle_us);
  draft.title = "The GPU waits for " + format_time(idle_us);
  draft.why = fmt::format(
      "{} is idle {}{}, and no faster kernel shortens that. For {} of the {} it waits for {}{}.",
      subject, idle_share, allowed, format_time(longest_us), format_time(idle_us), cure.waits_for,
      key.second.empty() ? "" : " " + shorten(key.second, 60));
  draft.fix = {std::string(cure.fix)};
  return {{draft}};
}

}  // namespace

const Rule gpu_idle{
    .id = "gpu-idle",
    .summary = "the GPU waits, for a cause that no other rule names",
    .cause =
        "While the host does not keep the GPU fed, the step goes on at the host's pace. Faster "
        "kernels then help only where the host also waits for them.",
    .fires =
        "When a fifth of the step goes to compiling, growing memory, a collective on the CPU, "
        "stretches of host work of 2 ms or more, or launched kernels that do not start. Without "
        "the host's calls: when the busiest GPU is idle for longer than it is busy. Pauses over "
        "100 ms then count as start-up, and recordings also leave out 2 us a launch, and the 50 "
        "launches after a new kernel or a logged cuDNN call. As a gate it also covers "
        "launch-bound, input-bound, host-sync, pageable-copy, allocator-churn and debug-mode.",
    .saving = "Unknown, and at most the idle time, which is the finding's time.",
    .fix = "It depends on what the GPU waited for, which the finding names.",
    .example = {.before = "for x in data:\n    step(x)\n    save_images(x)",
                .after = "for x in data:\n    step(x)\n    pool.submit(save_images, x)"},
    .check = check_gpu_idle,
    .needs = {.of = Needs::Of::nothing, .device = false, .timeline = true},
};

}  // namespace tensorpath::rules

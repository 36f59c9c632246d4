#include <fmt/format.h>

#include "analysis/rules/support/step_facts.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

bool asks_the_driver(const RankStep& rank, std::size_t call) {
  return rank.kind_of(call) >= CallKind::allocation;
}

bool frees(const RankStep& rank, std::size_t call) {
  return rank.kind_of(call) == CallKind::release;
}

void keep_memory(StepEditor& editor) {
  const RankStep& rank = editor.rank;
  for (std::size_t call = 1; call < rank.calls.size(); ++call) {
    if (!asks_the_driver(rank, call)) continue;
    editor.stop_waiting(call);
    editor.keep_of_host(call, 1 - rank.calls[call].own_share);
  }
}

Outcome check_allocator_churn(const Context& context) {
  const JobStep* step = context.recorded_step();
  if (step == nullptr || step->slowest().graph.holds_start_up()) return {};
  const RankStep& rank = step->slowest();
  const double releases = count_calls(rank, frees);
  const double allocations = count_calls(rank, asks_the_driver) - releases;
  // Memory that only grows is warm-up.
  if (releases == 0 || allocations == 0) return {};
  FindingBuilder draft(context);
  draft.edit = keep_memory;
  draft.least_share = least_host_saving;
  draft.blame_calls(frees);
  draft.set_wait(host_time_us(rank, asks_the_driver));
  draft.why = fmt::format(
      "Memory goes back to the driver and is asked for again: {} and {}{}, for {} of the host's "
      "time. Freeing also waits until the GPU has finished.",
      count_per_step(allocations, "allocation"), count_per_step(releases, "release"), a_step(rank),
      format_time(host_time_us(rank, asks_the_driver)));
  // PyTorch frees inside an op only when an allocation has failed.
  const bool is_short_of_memory =
      2 * count_calls(rank,
                      [](const RankStep& own, std::size_t call) {
                        return frees(own, call) && !own.op_name_of(call).empty();
                      }) >
      releases;
  std::string pytorch = "Drop torch.cuda.empty_cache() from the loop.";
  if (rank.graph.host.program.trainer)
    pytorch = "Leave TrainingArguments' torch_empty_cache_steps unset. " + pytorch;
  if (is_short_of_memory)
    pytorch =
        "The memory is full or in fragments, so the allocator empties its cache and tries again. "
        "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or use a smaller batch.";
  draft.fix = context.advise({
      {Framework::pytorch, pytorch},
      {Framework::jax, "leave XLA_PYTHON_CLIENT_ALLOCATOR unset"},
      {Framework::cudnn, "allocate once before the loop, or use cudaMallocAsync"},
  });
  return {{draft}};
}

}  // namespace

const Rule allocator_churn{
    .id = "allocator-churn",
    .summary = "cudaMalloc and cudaFree in every step",
    .cause =
        "Frameworks keep freed memory because the driver's calls are slow, and cudaFree waits for "
        "the GPU. Emptying that cache, or running out of memory, brings the calls back.",
    .fires = "When a step both allocates and frees, and would be 2% shorter without that.",
    .saving = "The step without those calls and their waits.",
    .fix = "Do not empty the cache. Where memory is in fragments, use expandable segments.",
    .example = {.before = "optimizer.step()\ntorch.cuda.empty_cache()",
                .after = "optimizer.step()"},
    .check = check_allocator_churn,
    .needs = Needs::of_host(),
    .is_idle_time = true,
};

}  // namespace tensorpath::rules

#include <fmt/format.h>

#include <algorithm>

#include "analysis/rules/support/step_facts.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

bool recomputes(const RankStep& rank, std::size_t call) {
  return rank.calls[call].phase == Phase::recomputation;
}

bool runs_forward(const RankStep& rank, std::size_t call) {
  return rank.calls[call].phase == Phase::forward;
}

void keep_activations(StepEditor& editor) {
  const RankStep& rank = editor.rank;
  // Checkpointing also passes each saved tensor through Python, in both passes.
  const double covered =
      std::min(count_calls(rank, recomputes) / std::max(count_calls(rank, runs_forward), 1.0), 1.0);
  const double forward_kept = 1 - (covered * editor.pick(0.1, 0.3, 0.45));
  const double backward_kept = 1 - (covered * editor.pick(0, 0.15, 0.28));
  for (std::size_t call = 1; call < rank.calls.size(); ++call) {
    if (recomputes(rank, call)) editor.remove(call);
    if (runs_forward(rank, call)) editor.keep_of_host(call, forward_kept);
    if (rank.calls[call].phase == Phase::backward) editor.keep_of_host(call, backward_kept);
  }
}

/// What the recomputed ops read, once each: more than autograd would keep. Nothing without shapes.
std::optional<double> most_bytes_kept(const RankStep& rank) {
  double bytes = 0;
  const Op* last = nullptr;
  for (const GpuActivity& activity : rank.graph.activities) {
    const Op* op = rank.op_of(activity);
    if (!recomputes(rank, activity.call) || op == nullptr || std::exchange(last, op) == op)
      continue;
    if (op->matmul) {
      bytes += static_cast<double>(op->matmul->batch) * static_cast<double>(op->matmul->m) *
               static_cast<double>(op->matmul->n) * bytes_per_element(op->type());
    } else if (!op->inputs.empty()) {
      bytes += op->inputs.front().elements() * bytes_per_element(op->inputs.front().type);
    }
  }
  return bytes > 0 ? std::optional(rank.per_step(bytes)) : std::nullopt;
}

Outcome check_recomputation(const Context& context) {
  const JobStep* step = context.recorded_step();
  if (step == nullptr || !step->slowest().has_phase(Phase::recomputation)) return {};
  const RankStep& rank = step->slowest();
  FindingBuilder draft(context);
  draft.edit = keep_activations;
  draft.least_share = least_host_saving;
  draft.blame_calls(recomputes);
  draft.why = fmt::format(
      "Activation checkpointing runs the forward pass again during the backward pass: {} of the "
      "GPU's time{}, and {} of the host's.",
      format_time(gpu_time_us(rank, recomputes)), a_step(rank),
      format_time(host_time_us(rank, recomputes)));
  if (const std::optional<double> bytes = most_bytes_kept(rank))
    draft.why += fmt::format(" Keeping the activations needs up to about {:.1f} GB more.",
                             std::max(*bytes / 1e9, 0.1));
  const ProgramFacts& program = rank.graph.host.program;
  std::string how =
      "call the layers without torch.utils.checkpoint; in Transformers, drop "
      "gradient_checkpointing_enable()";
  if (program.transformers) how = "model.gradient_checkpointing_disable()";
  if (program.trainer) how = "TrainingArguments(gradient_checkpointing=False)";
  draft.fix = {
      fmt::format("If the memory is there, {}. If not, checkpoint only some of the layers.", how)};
  draft.check = "torch.cuda.max_memory_allocated() tells how much room there is.";
  return {{draft}};
}

}  // namespace

const Rule recomputation{
    .id = "recomputation",
    .summary = "activation checkpointing runs the forward pass twice",
    .cause =
        "Checkpointing trades time for memory, and is often left on where the memory is not "
        "needed.",
    .fires =
        "When a backward pass holds forward layers, and the step would be 2% shorter without them. "
        "It cannot see the recomputation inside compiled code.",
    .saving =
        "The step without the second pass, and without the hooks that checkpointing adds on the "
        "host. The memory is an upper bound: the result of every recomputed op.",
    .fix = "Checkpoint fewer layers, or none.",
    .example = {.before = "x = checkpoint(layer, x, use_reentrant=False)", .after = "x = layer(x)"},
    .check = check_recomputation,
    .needs = Needs::of_host(true),
};

}  // namespace tensorpath::rules

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/rules/support/expert_loop.hpp"
#include "analysis/rules/support/step_facts.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

/// Where no framework shows what the host does next, long work probably uses the result.
bool feeds_host_work(const RankStep& rank, std::size_t call) {
  if (rank.has_phases || rank.scope_of(call).compiled) return false;
  constexpr std::size_t most_between = 8;
  for (std::size_t next = call + 1; next < std::min(rank.calls.size(), call + most_between);
       ++next) {
    if (is_long_stretch(rank, next)) return true;
    if (launches_kernel(rank, next)) break;
  }
  return false;
}

/// The other waits have rules of their own.
bool drains_queue(const RankStep& rank, std::size_t call) {
  const auto launched = rank.launched_by(call);
  const bool downloads = !launched.empty() && is_download(launched.back().kind);
  return rank.timing().waits[call] && (is_sync(rank.kind_of(call)) || downloads) &&
         rank.calls[call].work == HostWork::program && !waits_for_upload(rank, call) &&
         !checks_gradient(rank, call) && !feeds_host_work(rank, call);
}

/// The loop's own reads are easy to drop, and those in a model or a library may not be.
bool is_inside_model(const RankStep& rank, std::size_t call) {
  const HostScope& scope = rank.scope_of(call);
  if (scope.line != 0 || scope.library_line != 0) return scope.library_line != 0 || scope.module;
  return rank.calls[call].phase != Phase::other && rank.has_backward;
}

/// A read is a copy and then a wait, and counts once.
bool ends_a_wait(const RankStep& rank, std::size_t call) {
  return call + 1 == rank.calls.size() || !drains_queue(rank, call + 1) ||
         !rank.launched_by(call + 1).empty() || rank.launched_by(call).empty();
}

std::string_view usual_cause(const RankStep& rank, const CallFilter& filter) {
  std::map<std::string_view, int> counts;
  for (std::size_t call = 1; call < rank.calls.size(); ++call) {
    if (filter(rank, call)) ++counts[rank.op_name_of(call)];
  }
  return std::ranges::max_element(counts, {}, &decltype(counts)::value_type::second)->first;
}

std::string how_to_stop_waiting(std::string_view op, bool for_size, const ProgramFacts& program) {
  if (for_size)
    return "Keep sizes fixed: torch.where(mask, x, 0) or a product with the mask, in place of "
           "x[mask], nonzero() and unique().";
  if (program.trainer)
    return "TrainingArguments(logging_steps=100, logging_nan_inf_filter=False), and no .item() in "
           "callbacks or compute_loss.";
  if (op.empty()) return "Drop torch.cuda.synchronize() from the loop; time with torch.cuda.Event.";
  if (op == "aten::is_nonzero" || op == "aten::equal")
    return "An `if` or `assert` on a tensor reads it. Use torch.where() or torch._assert_async(), "
           "or decide from values that are on the CPU.";
  return "Keep the values on the GPU, as in total += loss.detach(), and read them with .item(), "
         ".cpu() or print only every hundred steps.";
}

FindingBuilder on_waits(const Context& context, const RankStep& rank, bool inside) {
  const CallFilter waits = [=](const RankStep& own, std::size_t call) {
    return drains_queue(own, call) && is_inside_model(own, call) == inside;
  };
  FindingBuilder draft(context);
  const double count = count_calls(rank, [&](const RankStep& own, std::size_t call) {
    return waits(own, call) && ends_a_wait(own, call);
  });
  if (count == 0) return draft;
  draft.edit = [=](StepEditor& editor) {
    const RankStep& own = editor.rank;
    for (std::size_t call = 1; call < own.calls.size(); ++call) {
      if (!waits(own, call)) continue;
      editor.stop_waiting(call);
      // The read goes with its wait, but not other work that leads up to it.
      if (!is_long_stretch(own, call)) editor.keep_of_host(call, editor.pick(1, 0.3, 0));
      for (auto i = own.calls[call].first_activity; i < own.calls[call].end_activity; ++i)
        editor.scale_run(i, editor.pick(1, 0.5, 0));
    }
  };
  draft.least_share = least_host_saving;
  draft.blame_calls(waits);
  const std::string_view op = usual_cause(rank, waits);
  draft.why = fmt::format(
      "{}{}{}, the host waits until the GPU has finished{}. The GPU then has nothing queued, and "
      "waits for the host.",
      count < 1.5 ? "Once" : count_per_step(count, "time"), a_step(rank),
      inside ? " inside the model or a library" : "", op.empty() ? "" : ", in " + shorten(op, 60));
  const bool for_size = 2 * count_calls(rank,
                                        [&](const RankStep& own, std::size_t call) {
                                          return waits(own, call) && waits_for_size(own, call);
                                        }) >
                        count;
  draft.fix = context.advise({
      {Framework::pytorch, how_to_stop_waiting(op, for_size, rank.graph.host.program)},
      {Framework::tensorflow, "call .numpy() and float() on results only every hundred steps"},
      {Framework::jax,
       "Read results with float(), np.asarray() or block_until_ready() only every hundred steps, "
       "so that the next step is dispatched while this one runs."},
      {Framework::cudnn, "synchronize only where a result is needed, and on an event"},
  });
  if (context.framework == Framework::pytorch)
    draft.check = "torch.cuda.set_sync_debug_mode(\"warn\") warns at each line that still waits.";
  return draft;
}

FindingBuilder on_experts(const Context& context, const RankStep& rank, const ExpertLoops& loops) {
  FindingBuilder draft(context);
  draft.edit = group_experts;
  draft.least_share = least_host_saving;
  draft.blame_calls([inside = loops.inside](const RankStep& /*slowest*/, std::size_t call) {
    return inside[call];
  });
  draft.why = fmt::format(
      "A loop, as over experts, picks rows and multiplies them {}{}. Each round waits for the GPU "
      "to count its rows, and launches small kernels. No CUDA graph can capture that.",
      count_per_step(loops.rounds, "time"), a_step(rank));
  draft.fix = {
      "Stack the experts' weights, sort the tokens by expert, and use one grouped matmul: "
      "F.grouped_mm(x, w, offs=counts.cumsum(0).int()). In Transformers, "
      "experts_implementation=\"grouped_mm\"."};
  return draft;
}

Outcome check_host_sync(const Context& context) {
  const JobStep* step = context.recorded_step();
  if (step == nullptr || step->slowest().launches_block) return {};
  const RankStep& rank = step->slowest();
  const ExpertLoops loops(rank);
  Outcome outcome;
  if (loops.found()) return {{on_experts(context, rank, loops)}};
  for (const bool inside : {false, true}) {
    FindingBuilder draft = on_waits(context, rank, inside);
    // generate() must see whether each token ends the text.
    if (draft.edit && !calls_generate(rank)) outcome.findings.push_back(std::move(draft));
  }
  return outcome;
}

}  // namespace

const Rule host_sync{
    .id = "host-sync",
    .summary = "reading a value on the host drains the GPU's queue",
    .cause =
        "The host usually runs ahead of the GPU. .item(), a print, an `if` on a tensor, nonzero() "
        "and boolean indexing all wait until the GPU has finished, which loses that lead.",
    .fires =
        "When the step would be 2% shorter without those waits. The loop's own are one finding, "
        "and those inside the model another. Four or more waits for a size, with only products and "
        "elementwise ops between them, are taken for a loop over experts.",
    .saving =
        "The step without the waits. For experts, also with the loop's launches cut to those of "
        "two or three rounds.",
    .fix = "Read values rarely, keep sizes fixed, and use a grouped matmul for experts.",
    .example = {.before = "total += loss.item()", .after = "total += loss.detach()"},
    .check = check_host_sync,
    .needs = Needs::of_host(),
    .is_idle_time = true,
};

}  // namespace tensorpath::rules

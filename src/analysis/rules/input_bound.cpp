#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/rules/support/step_facts.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

bool prepares_input(const RankStep& rank, std::size_t call) {
  return rank.calls[call].work == HostWork::input;
}

std::vector<std::string> how_to_load_ahead(const Context& context, const ProgramFacts& program,
                                           int workers) {
  const std::string settings = program.trainer
                                   ? fmt::format(
                                         "TrainingArguments(dataloader_num_workers={}, "
                                         "dataloader_persistent_workers=True)",
                                         workers)
                                   : fmt::format(
                                         "DataLoader(..., num_workers={}, pin_memory=True, "
                                         "persistent_workers=True)",
                                         workers);
  return context.advise({
      {Framework::pytorch,
       program.loader_has_workers
           ? "More workers, if the machine has the cores; else cheaper decoding and augmentation, "
             "or the same on the GPU."
           : settings + ", with the work in the Dataset or collate_fn. Each worker needs a core."},
      {Framework::tensorflow,
       "dataset.map(..., num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)"},
      {Framework::jax,
       "prepare the next batches on other threads or processes, while the step runs"},
      {Framework::cudnn, "prepare the next batch on another thread, while the step runs"},
  });
}

Outcome check_input_totals(const Context& context) {
  constexpr int usual_workers = 8;
  const std::optional<HostTotals> host = context.host_totals();
  if (!host || host->input_ns <= host->gpu_ns) return {};
  FindingBuilder draft(context);
  draft.set_time(to_us(host->input_ns - host->gpu_ns));
  draft.title = "The GPU waits for data";
  draft.why =
      fmt::format("The DataLoader takes {} of the CPU's time, and the GPU works for only {}.",
                  format_time(to_us(host->input_ns)), format_time(to_us(host->gpu_ns)));
  draft.fix = how_to_load_ahead(context, {}, usual_workers);
  return {{draft}};
}

Outcome check_input_bound(const Context& context) {
  const JobStep* step = context.recorded_step();
  if (step == nullptr) return check_input_totals(context);
  const RankStep& rank = step->slowest();
  const ProgramFacts& program = rank.graph.host.program;
  const double input_us = host_time_us(rank, prepares_input);
  if (input_us <= 0) return {};
  // Workers that already fall behind may be short of cores, or of the disk's speed.
  const TimeRange kept =
      program.loader_has_workers ? TimeRange{0.02, 0.3, 0.7} : TimeRange{0.002, 0.02, 0.15};
  FindingBuilder draft(context);
  draft.edit = [=](StepEditor& editor) {
    for (std::size_t call = 1; call < editor.rank.calls.size(); ++call) {
      if (prepares_input(editor.rank, call))
        editor.keep_of_host(call, editor.pick(kept.high, kept.likely, kept.low));
    }
  };
  draft.least_share = least_host_saving;
  draft.blame_calls(prepares_input);
  const bool is_marked =
      std::ranges::count(rank.graph.host.scopes, HostWork::input, &HostScope::work) > 0;
  const std::string spent = fmt::format("{}{}", format_time(input_us), a_step(rank));
  if (!is_marked) {
    draft.why = fmt::format(
        "The host works for {} before it uploads data, probably to prepare that, and launches "
        "nothing meanwhile.",
        spent);
  } else if (program.loader_has_workers) {
    draft.why = fmt::format("The loop waits {} for the DataLoader's workers.", spent);
  } else {
    draft.why = fmt::format(
        "The DataLoader has no workers, so the loop itself spends {} on the next batch.", spent);
  }
  // Twice as many as would just keep up, since workers slow one another.
  const double rest_us = std::max(step->likely_wall_us({&draft.edit}), 1.0);
  draft.fix = how_to_load_ahead(
      context, program, static_cast<int>(std::clamp(2 * std::ceil(input_us / rest_us), 2.0, 32.0)));
  return {{draft}};
}

}  // namespace

const Rule input_bound{
    .id = "input-bound",
    .summary = "the step waits for its data",
    .cause = "While the loop reads, decodes or augments the next batch, it launches nothing.",
    .fires =
        "When loading ahead would save 2% of the step. Input is the time in a DataLoader, and any "
        "stretch of 2 ms or more that ends in an upload. For a table: when the DataLoader's time "
        "is over the GPU's.",
    .saving =
        "The step with that time removed, which needs enough cores. Where the loader has workers "
        "already, 70% of it.",
    .fix = "Load ahead in worker processes, or make each sample cheaper.",
    .example = {.before = "DataLoader(data)",
                .after =
                    "DataLoader(data, num_workers=8, pin_memory=True, persistent_workers=True)"},
    .check = check_input_bound,
    .reach = {.host_totals = true},
    .needs = Needs::of_host(),
    .is_idle_time = true,
};

}  // namespace tensorpath::rules

#include <fmt/format.h>

#include "analysis/rules/support/step_facts.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

bool uploads_pageable(const RankStep& rank, std::size_t call) {
  const auto launched = rank.launched_by(call);
  return !launched.empty() && launched.back().kind == ActivityKind::pageable_upload;
}

bool holds_up_an_upload(const RankStep& rank, std::size_t call) {
  return uploads_pageable(rank, call) || waits_for_upload(rank, call);
}

void pin_uploads(StepEditor& editor) {
  const RankStep& rank = editor.rank;
  for (std::size_t call = 1; call < rank.calls.size(); ++call) {
    if (waits_for_upload(rank, call)) editor.stop_waiting(call);
    // From pageable memory the CPU copies each block first, which is the slower part.
    if (uploads_pageable(rank, call))
      editor.scale_run(rank.calls[call].end_activity - 1, editor.pick(0.45, 0.18, 0.08));
  }
}

Outcome check_pageable_copy(const Context& context) {
  const JobStep* step = context.recorded_step();
  if (step == nullptr || step->slowest().launches_block) return {};
  const RankStep& rank = step->slowest();
  // A program's start uploads its weights.
  if (count_calls(rank, holds_up_an_upload) == 0 || rank.graph.holds_start_up()) return {};
  FindingBuilder draft(context);
  draft.edit = pin_uploads;
  draft.least_share = least_host_saving;
  draft.blame_calls(holds_up_an_upload);
  const double pageable_us = gpu_time_us(rank, uploads_pageable);
  // Otherwise they are scalars and short lists, and only their waits matter.
  const bool moves_data = step->share(pageable_us) >= least_host_saving / 2;
  const bool from_pinned = count_calls(rank, uploads_pageable) == 0;
  draft.why =
      moves_data
          ? fmt::format(
                "Uploads from memory that is not pinned take {}{}. Each is several times slower "
                "than from pinned memory, and the host waits for it and for all work before it.",
                format_time(pageable_us), a_step(rank))
          : fmt::format(
                "{} are blocking: at each, the host waits for all work before it, and the GPU then "
                "waits for the host.",
                from_pinned ? "The uploads" : "Small uploads, such as of a Python number or list,");
  std::string pytorch = "x = x.to(device, non_blocking=True)";
  if (moves_data)
    pytorch = "DataLoader(..., pin_memory=True), or x.pin_memory() once; then " + pytorch;
  if (!moves_data && !from_pinned)
    pytorch = "Make constants once, as buffers of the model. For the rest, " + pytorch;
  draft.fix = context.advise({
      {Framework::pytorch, pytorch},
      {Framework::tensorflow, "dataset.apply(tf.data.experimental.prefetch_to_device(\"/gpu:0\"))"},
      {Framework::jax, "jax.device_put the next batch while the step runs"},
      {Framework::cudnn, "allocate with cudaMallocHost, and copy with cudaMemcpyAsync"},
  });
  draft.check = "Do not change a pinned tensor on the CPU until its upload has run.";
  return {{draft}};
}

}  // namespace

const Rule pageable_copy{
    .id = "pageable-copy",
    .summary = "uploads from unpinned memory, or blocking ones",
    .cause =
        "The GPU reads only pinned memory, so the CPU first copies anything else there. And a "
        "blocking upload makes the host wait for all the work that is queued.",
    .fires = "When pinned uploads that do not block would save 2% of the step.",
    .saving =
        "The step without those waits, and with pageable uploads taking 8 to 45% of their time.",
    .fix = "Pin the batch, and upload it without blocking.",
    .example =
        {.before = "for x in DataLoader(data):\n    x = x.cuda()",
         .after = "for x in DataLoader(data, pin_memory=True):\n    x = x.cuda(non_blocking=True)"},
    .check = check_pageable_copy,
    .needs = Needs::of_host(),
    .is_idle_time = true,
};

}  // namespace tensorpath::rules

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/classify/name_table.hpp"
#include "analysis/classify/plain_name.hpp"
#include "analysis/rules/support/step_facts.hpp"
#include "analysis/rules/table.hpp"
#include "analysis/step/median.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

bool communicates(const RankStep& rank, std::size_t call) {
  const RankStep::CallEdges& edges = rank.calls[call];
  return edges.end_activity > edges.first_activity &&
         rank.activities[edges.first_activity].unit == Unit::communication;
}

struct Collectives {
  std::vector<double> times_us;
  double total_us = 0;  ///< In a step.
  double fp32_us = 0;
  std::map<std::string_view, double> by_name;  ///< Over all steps.

  explicit Collectives(const RankStep& rank) {
    for (std::size_t i = 0; i < rank.activities.size(); ++i) {
      if (rank.activities[i].unit != Unit::communication) continue;
      const double us = rank.timing().run_us[i];
      const std::string& name = rank.kernel_of(rank.graph.activities[i])->name;
      times_us.push_back(us);
      by_name[name] += us;
      total_us += rank.per_step(us);
      fp32_us += contains(name, "_f32") || contains(name, "_float") ? rank.per_step(us) : 0;
    }
  }
};

/// `kept` is what is left of the collectives' time, where the step sees it.
StepEdit shorten_collectives(TimeRange kept) {
  return [=](StepEditor& editor) {
    for (std::size_t i = 0; i < editor.rank.activities.size(); ++i) {
      if (editor.rank.activities[i].unit == Unit::communication)
        editor.scale_run(i, editor.pick(kept.high, kept.likely, kept.low));
    }
  };
}

void advise_overlap(const JobStep& step, const Collectives& all, bool in_jax,
                    FindingBuilder& draft) {
  const StepReport& report = step.report();
  const ProgramFacts& program = step.slowest().graph.host.program;
  // Only the backward pass can hide gradients, and it is about two thirds of the work.
  const double cover_us = 2 * report.kernels_us() / 3;
  const double hidden = std::min(cover_us / all.total_us, 0.9);
  draft.edit = shorten_collectives({1 - hidden, 1 - (0.7 * hidden), 1 - (0.2 * hidden)});
  draft.why += " Hardly any of it runs beside other work.";
  if (in_jax) {
    draft.fix = {"XLA_FLAGS=--xla_gpu_enable_latency_hiding_scheduler=true"};
    return;
  }
  draft.fix = {program.sharded
                   ? "Wrap each layer by itself, and prefetch: forward_prefetch=True and "
                     "backward_prefetch=BackwardPrefetch.BACKWARD_PRE."
                   : "Start each collective early with async_op=True, and wait where its result is "
                     "used. For gradients, DistributedDataParallel does that bucket by bucket; a "
                     "smaller bucket_cap_mb starts sooner."};
}

std::string how_to_send_less(bool can_narrow, bool in_jax) {
  if (can_narrow)
    return fmt::format("Send half the bytes: {}.",
                       in_jax ? "cast the gradients to jnp.bfloat16 before they are summed"
                              : "model.register_comm_hook(None, bf16_compress_hook), or FSDP's "
                                "reduce_dtype=torch.bfloat16");
  return fmt::format("Communicate half as often: accumulate gradients {}, or shard less.",
                     in_jax ? "on each device before they are summed" : "under no_sync()");
}

/// Where most of them carry activations, for which the advice on gradients does not hold.
std::optional<std::string> fix_for_activations(const RankStep& rank, const Collectives& all) {
  std::map<std::string_view, double> by_kind;
  for (const auto& [name, us] : all.by_name) by_kind[look_up("collective", plain_name(name))] += us;
  const auto leads = [&](std::string_view kind) {
    return 2 * rank.per_step(by_kind[kind]) > all.total_us;
  };
  if (leads("experts"))
    return "They carry tokens to the experts and back, so let one half of the batch compute while "
           "the other travels: --enable-dbo in vLLM, or --enable-two-batch-overlap in SGLang.";
  if (leads("tensor-parallel"))
    return "They join each layer's parts, so split the model over fewer GPUs if it fits, and run "
           "more copies of it: a smaller --tensor-parallel-size, and a larger "
           "--data-parallel-size.";
  return std::nullopt;
}

Outcome check_collectives(const Context& context, const JobStep& step) {
  constexpr double least_share = 0.05;
  constexpr double latency_us = 100;
  constexpr double many = 16;
  const RankStep& rank = step.slowest();
  const double exposed_us = step.report().of(BudgetEntry::communication);
  if (step.share(exposed_us) < least_share) return {};
  const Collectives all(rank);
  const double count = rank.per_step(static_cast<double>(all.times_us.size()));
  FindingBuilder draft(context);
  draft.blame_calls(communicates);
  draft.set_wait(exposed_us);
  draft.why =
      fmt::format("For {}{}, {} of it, the GPU runs only collectives.", format_time(exposed_us),
                  a_step(rank), format_share(step.share(exposed_us)));
  const double typical_us = median_of(all.times_us).value_or(0);
  const double longest_us = std::ranges::max(all.times_us);
  const double all_us = all.total_us * rank.graph.steps;
  const bool sees_job = context.profile.absent_ranks.empty() && step.ranks().size() > 1;
  const bool in_jax = context.framework == Framework::jax;
  if (std::optional<std::string> fix = fix_for_activations(rank, all)) {
    draft.tell_wait(exposed_us);
    draft.fix = {std::move(*fix)};
  } else if (count >= many && typical_us < latency_us && typical_us * count > all.total_us / 3) {
    draft.edit = shorten_collectives({0.2, 0.5, 0.9});
    draft.why += fmt::format(" They are {} of about {} each, which is mostly latency.",
                             count_per_step(count, "small message"), format_time(typical_us));
    draft.fix = {fmt::format(
        "Send fewer and larger messages: join the tensors first, or raise {}.",
        in_jax ? "--xla_gpu_all_reduce_combine_threshold_bytes in XLA_FLAGS" : "bucket_cap_mb")};
  } else if (!sees_job && all.times_us.size() >= 4 && longest_us > all_us / 2 &&
             longest_us > 20 * typical_us) {
    draft.tell_wait(exposed_us);
    draft.why += " One of them takes most of that, as when it waits for a late rank.";
    draft.fix = {"Give every rank's profile: rank-imbalance then names the late one, and why."};
    return {{draft}};
  } else if (exposed_us > 0.8 * all.total_us && step.share(exposed_us) < 0.5) {
    advise_overlap(step, all, in_jax, draft);
  } else {
    const bool can_narrow = 2 * all.fp32_us > all.total_us;
    draft.edit = shorten_collectives({0.4, can_narrow ? 0.55 : 0.65, 0.95});
    draft.why += exposed_us > 0.8 * all.total_us
                     ? " Nothing runs beside them, and the other work is too short to hide them."
                     : " The rest of their time is hidden, so the link is the limit.";
    draft.fix = {
        how_to_send_less(can_narrow, in_jax),
        fmt::format("NCCL_DEBUG=INFO shows whether {} and InfiniBand are used, or only sockets.",
                    context.device.is_amd() ? "xGMI" : "NVLink")};
  }
  if (!sees_job)
    draft.why += " Some of that may be waiting for a slower rank; all ranks' profiles would tell.";
  return {{draft}};
}

Outcome check_communication_totals(const Context& context) {
  constexpr double least_share = 0.2;
  Totals totals;
  for (const std::uint32_t gpu : context.gpus)
    totals.add(context.profile.totals(context.profile.gpus[gpu]));
  const double us = totals.us(Unit::communication);
  if (us <= least_share * totals.kernel_us()) return {};
  FindingBuilder draft(context);
  draft.set_time(us);
  draft.title = "Collectives take " + format_time(us);
  draft.why = fmt::format(
      "That is {} of all kernel time. This profile does not show how much of it other work hides.",
      format_share(us / totals.kernel_us()));
  draft.fix = {"Give a timeline of every rank: a PyTorch trace, or nsys export --type sqlite."};
  return {{draft}};
}

Outcome check_exposed_communication(const Context& context) {
  if (context.step != nullptr) return check_collectives(context, *context.step);
  return context.profile.step_graphs.empty() ? check_communication_totals(context) : Outcome{};
}

}  // namespace

const Rule exposed_communication{
    .id = "exposed-communication",
    .summary = "collectives that no computation hides",
    .cause =
        "A collective costs nothing while other kernels run beside it. It shows when it starts too "
        "late, waits for another rank, or outlasts the work that could hide it.",
    .fires =
        "When the slowest rank runs only collectives for 5% of the step. For a table: when they "
        "are 20% of kernel time.",
    .saving =
        "By cause: the part that a backward pass could hide, or about half of the collectives' "
        "time. These are reasoned and not measured, so their ranges are wide. None for serving "
        "engines' own collectives.",
    .fix = "Overlap them, join small ones, send fewer bytes, or speed up the late rank.",
    .example = {.before =
                    "loss.backward()\nfor p in model.parameters():\n    dist.all_reduce(p.grad)",
                .after = "model = DistributedDataParallel(model)\nmodel(x).backward()"},
    .check = check_exposed_communication,
    .needs = {.of = Needs::Of::nothing, .device = false, .timeline = true},
};

}  // namespace tensorpath::rules

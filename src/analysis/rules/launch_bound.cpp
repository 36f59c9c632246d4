#include <fmt/format.h>

#include <algorithm>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/support/expert_loop.hpp"
#include "analysis/rules/support/step_facts.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

using remedies::is_issuing;

std::string how_to_do_more_in_graphs(const Context& context, bool decodes) {
  if (decodes)
    return "Use a larger batch: the choice of each token costs the host the same for any.";
  return context.framework == Framework::jax
             ? "Run several steps in one call with jax.lax.scan, pass fewer arrays, and donate "
               "them with donate_argnums."
             : "Move that work into the compiled or captured function, or use a larger batch.";
}

/// Where graphs are no remedy, the loss is told without a saving.
FindingBuilder without_remedy(FindingBuilder draft, double waited_us, std::string_view reason,
                              std::string fix) {
  draft.tell_wait(waited_us);
  draft.why += reason;
  draft.fix = {std::move(fix)};
  draft.edit = nullptr;
  return draft;
}

Outcome check_timeline(const Context& context, const JobStep& step) {
  constexpr double least_share = 0.05;
  constexpr double least_share_without_remedy = 0.2;
  const RankStep& rank = step.slowest();
  const bool decodes = decodes_tokens(rank);
  FindingBuilder draft(context);
  draft.prescribe(remedies::capture_graph(context, rank));
  const double waited_us = step.likely_saving_us(draft.edit);
  const double launches = count_calls(rank, [](const RankStep& own, std::size_t call) {
    return own.kind_of(call) == CallKind::launch && launches_kernel(own, call);
  });
  draft.least_share = least_share;
  draft.blame_calls(is_issuing);
  const double host_us = host_time_us(rank, is_issuing);
  const double gpu_us = gpu_time_us(rank, is_issuing);
  draft.why = fmt::format(
      "The host takes {} to launch {}{}, which run for {}{}.", format_time(host_us),
      count_per_step(launches, "kernel"), a_step(rank), format_time(gpu_us),
      host_us < gpu_us ? ". It falls behind where they are short, and after each wait" : "");
  const bool has_graphs = 2 * gpu_time_us(rank,
                                          [](const RankStep& own, std::size_t call) {
                                            return own.kind_of(call) == CallKind::graph_launch;
                                          }) >
                          gpu_us;
  const double size_waits = count_calls(rank, waits_for_size);
  if (has_graphs || size_waits > 0) {
    if (step.share(waited_us) < least_share_without_remedy) return {};
    if (has_graphs) {
      draft.why = fmt::format(
          "CUDA graphs are on, but the host still works for {}{}, with {} outside them.",
          format_time(host_us), a_step(rank), count_per_step(launches, "kernel"));
      return {{without_remedy(draft, waited_us, "", how_to_do_more_in_graphs(context, decodes))}};
    }
    if (ExpertLoops(rank).found()) return {};  // host-sync has the remedy
    return {{without_remedy(
        draft, waited_us,
        fmt::format(" No CUDA graph can capture the {} for a result's size.",
                    count_per_step(size_waits, "wait")),
        "Use a larger batch. Or replace nonzero() and boolean indexing by torch.where() on "
        "tensors of a fixed size, after which CUDA graphs can be used.")}};
  }
  if (launches < 2) return {};
  draft.needs_first = {debug_mode.id, allocator_churn.id, recomputation.id};
  const double inner_waits = count_calls(rank, [](const RankStep& own, std::size_t call) {
    return is_sync(own.kind_of(call)) && own.calls[call].phase != Phase::other;
  });
  if (inner_waits > 0 && !decodes && context.framework == Framework::pytorch)
    draft.fix.emplace_back("Reads such as .item() and .cpu() must stay outside the captured part.");
  return {{draft}};
}

/// A table has no gaps, but it may have the host's total, and it has each kernel's length.
Outcome check_totals(const Context& context) {
  constexpr double kept_without_profiler = 0.5;
  constexpr double shortest_launch_us = 4;
  constexpr std::int64_t least_launches = 1000;
  FindingBuilder draft(context);
  const Totals totals = context.profile.totals();
  const std::optional<HostTotals> host = context.host_totals();
  if (host && context.has_layers()) {  // trtexec times both sides itself, with no profiler
    // The GPU's time includes its waits, so it is never far under the host's.
    constexpr double nearly = 0.85;
    if (to_us(host->working_ns) <= nearly * to_us(host->gpu_ns)) return {};
    draft.set_time(std::max(to_us(host->working_ns - host->gpu_ns), 0.0));
    draft.why = fmt::format("Enqueueing an inference takes the host {}, and the GPU runs it in {}.",
                            format_time(to_us(host->working_ns)), format_time(to_us(host->gpu_ns)));
  } else if (host) {
    const double host_us = to_us(host->working_ns - host->input_ns);
    const double gpu_us = to_us(host->gpu_ns);
    if (host->launches == 0 || kept_without_profiler * host_us < 1.25 * gpu_us) return {};
    draft.set_time((kept_without_profiler * host_us) - gpu_us);
    draft.why = fmt::format(
        "The CPU works for {} to make {}, and the GPU for {}. The profiler can double the CPU's "
        "time, which would still leave the GPU waiting.",
        format_time(host_us), count_of(host->launches, "launch"), format_time(gpu_us));
  } else if (context.is_timed() && totals.launches >= least_launches &&
             context.profile.missing_ns == 0 && !context.has_timeline() &&
             totals.kernel_us() < shortest_launch_us * static_cast<double>(totals.launches)) {
    draft.why = fmt::format(
        "The {} take {} each on average. A host needs longer than that for a launch, so unless "
        "they run in a CUDA graph, the GPU waits between them. A timeline would say for how long.",
        count_of(totals.launches, "kernel"),
        format_time(totals.kernel_us() / static_cast<double>(totals.launches)));
  } else {
    return {};
  }
  draft.title = "The host probably sets the pace";
  draft.fix = remedies::how_to_capture(context, {}, context.is_training());
  return {{draft}};
}

Outcome check_launch_bound(const Context& context) {
  const JobStep* step = context.recorded_step();
  return step != nullptr ? check_timeline(context, *step) : check_totals(context);
}

}  // namespace

const Rule launch_bound{
    .id = "launch-bound",
    .summary = "the host launches kernels more slowly than they run",
    .cause =
        "Each op costs the host 5 to 50 us, however small its kernel. Where kernels are shorter "
        "than that, the host sets the pace, and faster kernels gain nothing.",
    .fires =
        "When replaying the launches as a CUDA graph would save 5% of the step. Where graphs are "
        "on, or cannot capture the step, a wait of 20% is told without a saving. For a table: when "
        "half the CPU's time is well over the GPU's, or kernels average under 4 us.",
    .saving =
        "The step with the host's work between launches removed. For token-by-token decoding, a "
        "tenth of it stays.",
    .fix =
        "CUDA graphs, in the form that the program can use, or a larger batch. Anomaly detection, "
        "freeing memory and activation checkpointing each prevent a capture, and so come first.",
    .example = {.before = "y = model(x)",
                .after = "model = torch.compile(model, mode=\"reduce-overhead\")\ny = model(x)"},
    .check = check_launch_bound,
    .reach = {.host_totals = true},
    .needs = Needs::of_host(),
    .is_idle_time = true,
};

}  // namespace tensorpath::rules

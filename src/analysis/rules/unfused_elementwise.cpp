#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/support/expert_loop.hpp"
#include "analysis/rules/support/fusion.hpp"
#include "analysis/rules/support/step_facts.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

constexpr double fusion_spread = 0.25;

void blame_fused_rows(const Context& context, const RankStep& rank, const Fusion::Shares& shares,
                      FindingBuilder& draft) {
  std::map<std::uint32_t, std::pair<double, double>> before_and_after;  // by row
  for (std::size_t i = 0; i < shares.of_run.size(); ++i) {
    if (rank.graph.activities[i].kind != ActivityKind::kernel) continue;
    auto& [before_us, after_us] = before_and_after[rank.graph.activities[i].work];
    before_us += rank.timing().run_us[i];
    after_us += rank.timing().run_us[i] * shares.of_run[i];
  }
  for (const Site& site : context.sites) {
    for (const Use& use : site.uses) {
      const auto [before_us, after_us] = before_and_after[use.row];
      if (after_us >= before_us) continue;
      const Estimate after(use.time_us * after_us / before_us, fusion_spread);
      const KernelFilter only = [&](const Kernel& kernel) { return &kernel == use.kernel; };
      if (use.kernel->role == Role::transpose) {
        draft.also_change(site, after, only);
      } else {
        draft.blame(site, after, only);
      }
    }
  }
}

Outcome check_chains(const Context& context, const JobStep& step) {
  // Compiling costs minutes, and some care with shapes.
  constexpr double least_share = 0.05;
  constexpr double least_share_with_cache = 0.1;
  const RankStep& rank = step.slowest();
  const Fusion fusion(context);
  const Fusion::Shares shares = fusion.shares(rank);
  FindingBuilder draft(context);
  blame_fused_rows(context, rank, shares, draft);
  if (draft.empty() || shares.chains == 0 || !draft.pays()) return {};
  draft.prescribe(remedies::compile_model(step, fusion));
  draft.least_share = least_share;
  draft.needs_first = {debug_mode.id};
  if (ExpertLoops(rank).found()) draft.needs_first.push_back(host_sync.id);
  draft.why = fmt::format(
      "{} between the matmuls and convolutions, such as casts, norms and activations, each read "
      "and write whole tensors, for {}. Fused, they would be about {}.{}",
      count_per_step(shares.chained_kernels, "kernel"), context.describe_share(draft.time_us()),
      count_per_step(shares.chains, "chain"),
      fusion.changes_layout() &&
              context.time_where([](const Site& site) { return site.has(Role::transpose); }) > 0
          ? " The compiler also makes the convolutions channels-last."
          : "");
  if (decodes_tokens(rank)) {
    // One remedy serves both, and where the host sets the pace, launch-bound gives it.
    if (step.share(step.report().of(BudgetEntry::host)) > least_share_with_cache) return {};
    draft.fix = {
        "Compile the decoding step with a cache of a fixed length; for generate(), "
        "cache_implementation=\"static\"."};
  }
  draft.check = "The first steps compile, so time later ones. Results differ in rounding.";
  return {{draft}};
}

/// A table does not show which kernels are neighbours, but several kinds of them nearly always are.
Outcome check_shares(const Context& context) {
  constexpr double usual_share_left = 0.4;
  constexpr double least_share = 0.3;
  constexpr int least_kinds = 3;
  if (std::ranges::count_if(context.profile.kernels, is_fusable) < least_kinds) return {};
  FindingBuilder draft(context);
  for (const Site& site : context.sites)
    draft.blame(site, Estimate(usual_share_left * site.time_in(is_fusable), 0.3), is_fusable);
  if (draft.empty() || context.share(draft.time_us()) < least_share) return {};
  draft.why = fmt::format(
      "Casts, norms, activations and other small ops take {}. Each reads and writes whole tensors, "
      "and those that follow one another can share one pass.",
      context.describe_share(draft.time_us()));
  const bool partly_compiled =
      std::ranges::any_of(context.profile.kernels,
                          [](const Kernel& kernel) { return kernel.name.starts_with("triton_"); });
  draft.fix = {remedies::how_to_compile({}, partly_compiled)};
  return {{draft}};
}

Outcome check_unfused_elementwise(const Context& context) {
  if (context.profile.is_predicted()) return {};
  if (context.framework != Framework::pytorch)
    return {.blind_spot = "judges only PyTorch's own kernels"};
  return context.step != nullptr ? check_chains(context, *context.step) : check_shares(context);
}

}  // namespace

const Rule unfused_elementwise{
    .id = "unfused-elementwise",
    .summary = "chains of casts, norms, activations and losses, bound by memory",
    .cause =
        "Run one by one, each such op reads and writes whole tensors for a few operations on each "
        "value. In a transformer they often take longer than the matmuls.",
    .fires =
        "When fusing PyTorch's own kernels between the libraries' calls would save 5% of the step. "
        "For a table: when they take 30% of the time.",
    .saving =
        "Each chain keeps 90% of its longest kernel and 20% of the others, none slower than 2.2 "
        "times the memory's limit. The host's time follows the launches that remain. Where the "
        "compiler goes channels-last, the transposes go too.",
    .fix = "Compile the model. For convolutional networks, also try `tensorpath.accelerate`.",
    .example = {.before = "loss = model(x)",
                .after = "model = torch.compile(model)\nloss = model(x)"},
    .check = check_unfused_elementwise,
    .needs = {.of = Needs::Of::products, .device = false},
};

}  // namespace tensorpath::rules

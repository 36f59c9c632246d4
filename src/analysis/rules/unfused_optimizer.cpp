#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/support/step_facts.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

using remedies::is_separate_update;

bool updates(const RankStep& rank, std::size_t call) {
  return rank.calls[call].phase == Phase::optimizer;
}

struct Update {
  double separate_us = 0;
  double fused_us = 0;
  double launches = 0;
  bool by_lists = false;  ///< With foreach ops, and not a parameter at a time.
  std::set<std::string_view> ops;

  explicit Update(const RankStep& rank) {
    for (std::size_t i = 0; i < rank.activities.size(); ++i) {
      const GpuActivity& activity = rank.graph.activities[i];
      const Kernel* kernel = rank.kernel_of(activity);
      if (kernel == nullptr || !updates(rank, activity.call)) continue;
      const double us = rank.per_step(rank.timing().run_us[i]);
      if (!is_separate_update(*kernel)) {
        fused_us += us;
        continue;
      }
      separate_us += us;
      launches += rank.per_step(1);
      ops.insert(rank.op_name_of(activity.call));
    }
    by_lists =
        std::ranges::any_of(ops, [](std::string_view op) { return contains(op, "_foreach"); });
  }
};

/// The update as one pass, for `prove`. Nothing where the weights' size is unknown.
std::vector<FusedSites> fused_update(const Context& context, const ProgramFacts& program,
                                     const Update& update, std::vector<const Site*> sites) {
  if (sites.empty() || program.weight_bytes <= 0 || program.updates <= 0 || program.sharded)
    return {};
  const auto runs = [&](std::string_view name) {
    return std::ranges::any_of(update.ops, [&](std::string_view op) { return contains(op, name); });
  };
  // It reads the gradient, and reads and writes the weight and each moment.
  const int sgd_moments = runs("mul") ? 1 : 0;
  const int adam_moments = runs("maximum") ? 3 : 2;
  const int moments = program.optimizer == "SGD" ? sgd_moments : adam_moments;
  const auto weight_bytes = static_cast<double>(program.weight_bytes);
  return {{.name = program.optimizer,
           .shape = fmt::format("on {:.0f} MB of weights", weight_bytes / 1e6),
           .call = {.problem = WeightUpdate{(3 + (2 * moments)) * weight_bytes},
                    .type = is_16_bit(sites.front()->type) ? sites.front()->type : DataType::fp32},
           .calls = std::min<std::int64_t>(program.updates, INT32_MAX) * std::ssize(context.gpus),
           .sites = std::move(sites)}};
}

Outcome check_update_timeline(const Context& context, const RankStep& rank) {
  const Update update(rank);
  const std::string& type = rank.graph.host.program.optimizer;
  const bool has_fused_form = type == "Adam" || type == "AdamW" || type == "SGD";
  if (update.separate_us <= update.fused_us || (update.by_lists && !has_fused_form)) return {};
  const bool passes_merge = has_fused_form && update.ops.size() > 1;
  FindingBuilder draft(context);
  std::vector<const Site*> sites;
  for (const Site& site : context.sites) {
    if (site.op == nullptr || !site.op->in_optimizer || site.op->backward) continue;
    if (site.time_in(is_separate_update) > 0) sites.push_back(&site);
    draft.blame(site,
                Estimate((passes_merge ? remedies::fused_update_share.likely : 1) *
                             site.time_in(is_separate_update),
                         0.15),
                is_separate_update);
  }
  draft.prescribe(remedies::fuse_optimizer(rank.graph.host.program,
                                           {update.by_lists, passes_merge, has_fused_form}));
  if (has_fused_form)
    draft.fusions = fused_update(context, rank.graph.host.program, update, std::move(sites));
  draft.least_share = least_host_saving;
  draft.why =
      fmt::format("The optimizer works {}: {}{} take {} of the GPU's time, and {} of the host's.",
                  update.by_lists ? "in one pass over all parameters for each op"
                                  : "on one parameter at a time",
                  count_per_step(update.launches, "kernel"), a_step(rank),
                  format_time(update.separate_us), format_time(host_time_us(rank, updates)));
  return {{draft}};
}

/// Only an optimizer takes a root or divides over lists of tensors. Clipping and averaging do not.
Outcome check_update_totals(const Context& context) {
  const KernelFilter over_lists = [](const Kernel& kernel) {
    return contains(kernel.name, "multi_tensor_apply") && is_separate_update(kernel) &&
           !contains(kernel.name, "Norm");
  };
  if (std::ranges::none_of(context.profile.kernels, [&](const Kernel& kernel) {
        return over_lists(kernel) &&
               (contains(kernel.name, "Sqrt") || contains(kernel.name, "PointwiseOp"));
      }))
    return {};
  FindingBuilder draft(context);
  for (const Site& site : context.sites)
    draft.blame(site,
                Estimate(remedies::fused_update_share.likely * site.time_in(over_lists), 0.25),
                over_lists);
  if (draft.empty() || !draft.pays()) return {};
  draft.why = fmt::format("The optimizer makes one pass over all parameters for each op, for {}.",
                          context.describe_share(draft.time_us()));
  draft.fix = {remedies::how_to_fuse_optimizer({}, true)};
  return {{draft}};
}

Outcome check_unfused_optimizer(const Context& context) {
  const JobStep* step = context.recorded_step();
  return step != nullptr && step->slowest().has_phase(Phase::optimizer)
             ? check_update_timeline(context, step->slowest())
             : check_update_totals(context);
}

}  // namespace

const Rule unfused_optimizer{
    .id = "unfused-optimizer",
    .summary = "the optimizer runs op by op",
    .cause =
        "PyTorch's default makes a pass over all parameters for each of the update's ops, and its "
        "loop also launches each of those for each parameter. A fused update makes one pass.",
    .fires =
        "When the fused form of Adam, AdamW or SGD, or foreach for any other, would save 2% of the "
        "step. Without ops, by the names of foreach's kernels.",
    .saving =
        "The update's kernels at 37% of their time, and its host work at 40% of foreach's or 9% of "
        "the loop's.",
    .fix = "Ask for the fused form. Results differ only in rounding.",
    .example = {.before = "torch.optim.AdamW(model.parameters())",
                .after = "torch.optim.AdamW(model.parameters(), fused=True)"},
    .check = check_unfused_optimizer,
    .needs = {.of = Needs::Of::nothing, .device = false, .ops = true},
};

}  // namespace tensorpath::rules

#include "analysis/rules/diagnose.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <memory>

#include "analysis/rules/pricing.hpp"
#include "analysis/rules/rule.hpp"
#include "analysis/rules/support/blind_spots.hpp"
#include "analysis/rules/support/cpu_advice.hpp"
#include "analysis/rules/support/notes.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"

namespace tensorpath {
namespace {

std::map<std::string, std::vector<std::uint32_t>> gpus_by_model(const Profile& profile) {
  std::map<std::string, std::vector<std::uint32_t>> models;
  for (std::uint32_t i = 0; i < profile.gpus.size(); ++i)
    models[profile.gpus[i].device.name].push_back(i);
  return models;
}

bool reaches(const Rule& rule, const Context& context) {
  if (rule.reach.host_totals && context.host_totals()) return true;
  if (rule.reach.needs_times && !context.is_timed()) return false;
  if (context.device.cpu)
    return rule.reach.cpu || (context.profile.engine && &rule == &rules::no_dla);
  if (context.profile.is_predicted() && rule.reach.layers) return true;
  if (context.has_layers()) return rule.reach.layers;
  return rule.reach.kernels && !(context.sites.empty() && context.trials.empty());
}

/// Without times, a finding's headline is its rule's.
std::string title_from(std::string_view summary) {
  std::string title(summary);
  if (title[0] >= 'a' && !title.starts_with("fp") && !title.starts_with("cu") &&
      !title.starts_with("oneDNN"))
    title[0] = static_cast<char>(title[0] - 'a' + 'A');
  return title;
}

struct Ranked : PricedFinding {
  FindingBuilder draft;

  /// What pays now by the wall clock comes first, and what must wait for it last.
  [[nodiscard]] auto rank(const JobStep* step) const {
    double worth_us = finding.saving ? finding.saving->likely : -1;
    if (step != nullptr) {
      worth_us = finding.wall_saving ? finding.wall_saving->likely : -1;
      if (!finding.pays_now) worth_us = finding.later_saving_us.value_or(0);
    }
    // A wait with no known remedy is still a loss of its size.
    if (step != nullptr && !finding.wall_saving && draft.empty() && is_waiting)
      worth_us = finding.time_us / step->slowest().graph.steps_seen;
    // A suspicion of trials qualifies the other findings, so it follows them.
    return std::tuple(finding.pays_now, worth_us, finding.rule != rules::autotuning.id,
                      finding.time_us);
  }

  bool is_waiting = false;
};

/// By rule: why it is blind to some of the work that it reached, or nothing if it saw all.
using Sight = std::map<std::string_view, std::string>;

void add_sight(const Rule& rule, const Context& context, const Outcome& outcome, Sight& sight) {
  std::string& blind = sight[rule.id];
  if (blind.empty()) blind = blind_spot(rule, context);
  if (blind.empty()) blind = outcome.blind_spot;
}

Sight blind_rules(const Profile& profile, Sight sight) {
  for (const Rule* rule : all_rules())
    sight.try_emplace(rule->id, why_out_of_reach(*rule, profile));
  std::erase_if(sight, [](const auto& entry) { return entry.second.empty(); });
  return sight;
}

void add_context_notes(const Context& context, bool has_estimates,
                       std::vector<std::string>& notes) {
  std::ranges::move(general_notes(context, has_estimates), std::back_inserter(notes));
  // Those are about a profile, which a model that is only checked does not have.
  if (context.profile.is_predicted()) notes.clear();
  if (std::string note = own_convolution_note(context); !note.empty())
    notes.push_back(std::move(note));
}

/// The rules about time serve any accelerator, but some of their fixes are for CUDA and ROCm alone.
void keep_advice_for(const Device& device, FindingBuilder& draft) {
  if (device.vendor != Vendor::other || device.cpu) return;
  static const Pattern for_gpus("CUDA|cuda|NCCL|nccl|nsys|reduce-overhead|xla_gpu");
  const auto is_for_gpus = [](const std::string& line) { return for_gpus.found_in(line); };
  if (std::erase_if(draft.fix, is_for_gpus) > 0 && draft.fix.empty())
    draft.fix = {
        "The fix for this accelerator is not known. `tensorpath rules` has that for GPUs."};
  if (is_for_gpus(draft.check)) draft.check.clear();
}

Ranked finished(FindingBuilder draft, const Rule& rule, const Profile& profile,
                const std::string& prefix) {
  draft.why.insert(0, prefix);
  // A model that is only checked has no earlier profile.
  if (profile.is_predicted())
    replace_all(draft.check, "Profile again:", "Profile it after the fix:");
  if (draft.title.empty() && !profile.has_times()) draft.title = title_from(rule.summary);
  PricedFinding priced{draft.finish(rule.id), draft.step_edit(), draft.needs_first,
                       draft.least_share};
  return {std::move(priced), std::move(draft), rule.is_idle_time || &rule == &rules::gpu_idle};
}

void price_and_sort(std::vector<Ranked>& ranked, const JobStep* step) {
  if (step != nullptr) {
    std::vector<PricedFinding*> priced;
    priced.reserve(ranked.size());
    for (Ranked& entry : ranked) priced.push_back(&entry);
    price_findings(*step, std::move(priced));
  }
  for (Ranked& entry : ranked) {
    entry.is_left_out |=
        entry.draft.yields_to_others && std::ranges::any_of(ranked, [&](const Ranked& other) {
          return !other.draft.yields_to_others && !other.is_left_out &&
                 other.draft.explains(entry.draft);
        });
  }
  std::erase_if(ranked, [](const Ranked& entry) { return entry.is_left_out; });
  std::ranges::stable_sort(ranked, std::greater{},
                           [&](const Ranked& entry) { return entry.rank(step); });
}

/// The findings are in their final order.
void add_step(const JobStep& step, const std::vector<Ranked>& ranked, Diagnosis& diagnosis) {
  std::vector<const PricedFinding*> priced;
  priced.reserve(ranked.size());
  for (const Ranked& entry : ranked) priced.push_back(&entry);
  plan_fixes(step, priced, diagnosis.step.emplace(step.report()));
  diagnosis.warnings = step.warnings();
  const RankStep& rank = step.slowest();
  const bool has_lines = std::ranges::any_of(rank.graph.host.scopes, [](const HostScope& scope) {
    return scope.line != 0 || scope.library_line != 0;
  });
  if (!ranked.empty() && rank.has_phases && !has_lines && !rank.graph.host.knows_its_cost)
    diagnosis.notes.emplace_back(rank.graph.host.modules.empty()
                                     ? "For your own lines and modules, record with "
                                       "with_stack=True, or with tensorpath.profile(model=model)."
                                     : "For your own lines, record with with_stack=True.");
}

void point_to_prove(Finding& finding, std::size_t number) {
  if (!finding.experiment) return;
  replace_all(finding.check, "Profile again:", "Or profile again:");
  finding.check = fmt::format(
      "`tensorpath prove FILE --finding {}` {} on your {}.{}{}", number,
      finding.rule == rules::unfused_optimizer.id ? "bounds the kernels' gain" : "times the fix",
      finding.experiment->device.cpu ? "CPU" : "GPU", finding.check.empty() ? "" : " ",
      finding.check);
}

}  // namespace

Diagnosis diagnose(const Profile& profile, Framework framework, OwnConvolutionTime own_time,
                   std::optional<double> step_us) {
  Diagnosis diagnosis;
  const std::unique_ptr<const JobStep> step =
      profile.step_graphs.empty() ? nullptr : std::make_unique<const JobStep>(profile, step_us);
  if (step_us && !step)
    diagnosis.warnings.emplace_back("the step's time is not used, as the input has no timeline");
  std::deque<Context> contexts;  // drafts point into these
  std::vector<Ranked> ranked;
  Sight sight;
  const auto models = gpus_by_model(profile);
  for (const auto& [model, gpus] : models) {
    Context& context = contexts.emplace_back(profile, gpus, framework, own_time);
    if (step &&
        std::ranges::any_of(gpus,
                            [&](std::uint32_t gpu) {
                              return profile.gpus[gpu].process == step->slowest().graph.process;
                            }) &&
        std::ranges::none_of(contexts, &Context::step))
      context.step = step.get();
    if (context.sites.empty() && context.trials.empty() && profile.has_times()) continue;
    const std::string prefix =
        models.size() > 1 && !context.lists(Listed::devices)
            ? fmt::format("On {}: ", model.empty() ? "the unnamed GPU" : shorten(model, 60))
            : "";
    std::vector<std::string> notes;
    bool has_estimates = false;
    for (const Rule* rule : all_rules()) {
      if (!reaches(*rule, context)) continue;
      Outcome outcome = rule->check(context);
      add_sight(*rule, context, outcome, sight);
      for (FindingBuilder& draft : outcome.findings) {
        keep_advice_for(context.device, draft);
        ranked.push_back(finished(std::move(draft), *rule, profile, prefix));
        has_estimates |= ranked.back().finding.saving.has_value();
      }
      notes.insert(notes.end(), outcome.notes.begin(), outcome.notes.end());
    }
    add_context_notes(context, has_estimates, notes);
    for (const std::string& note : notes) diagnosis.notes.push_back(prefix + note);
  }
  diagnosis.blind_rules = blind_rules(profile, std::move(sight));
  if (!profile.is_predicted())
    std::ranges::move(evidence_notes(profile), std::back_inserter(diagnosis.notes));
  price_and_sort(ranked, step.get());
  if (step) add_step(*step, ranked, diagnosis);
  for (Ranked& entry : ranked) {
    for (std::size_t i = 0; i < ranked.size(); ++i) {
      if (&ranked[i] != &entry && entry.draft.overlaps(ranked[i].draft))
        entry.finding.overlaps.push_back(static_cast<int>(i) + 1);
    }
    point_to_prove(entry.finding, diagnosis.findings.size() + 1);
    diagnosis.findings.push_back(std::move(entry.finding));
  }
  return diagnosis;
}

}  // namespace tensorpath

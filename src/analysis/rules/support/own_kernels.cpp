#include "analysis/rules/support/own_kernels.hpp"

#include <fmt/format.h>

#include "analysis/classify/classify.hpp"
#include "analysis/rules/support/kernel_faults.hpp"
#include "core/base/text.hpp"

namespace tensorpath {
namespace {

bool is_of_a_library(const Kernel& kernel) {
  return classify_name(kernel.name).unit != Unit::unknown && !is_named_by_hand(kernel);
}

/// Null unless the site's longest kernel is heavy, is of no known library, and has machine code.
const MachineCode* heavy_own_code(const Context& context, const Site& site, double least_share) {
  // A shorter kernel is bound by its latency.
  constexpr double least_call_us = 50;
  const Use& use = site.uses.front();
  const Kernel& kernel = *use.kernel;
  if (!kernel.code || site.is_own() || context.share(use.time_us) < least_share ||
      use.time_us < least_call_us * static_cast<double>(use.launches) ||
      (site.op != nullptr && site.op->name.starts_with("aten::")) || is_of_a_library(kernel))
    return nullptr;
  return &context.profile.codes[*kernel.code];
}

}  // namespace

std::optional<FindingBuilder> judge_own_kernel(const Context& context, const Site& site) {
  constexpr double least_share = 0.05;
  const MachineCode* code = heavy_own_code(context, site, least_share);
  if (code == nullptr) return std::nullopt;
  const Use& use = site.uses.front();
  FindingBuilder draft(context);
  const bool has_source = code->features && !code->features->source.empty();
  draft.why = fmt::format("One kernel{} takes {}.",
                          has_source ? ", at " + code->features->source + "," : "",
                          context.describe_share(use.time_us));
  if (code->counters) draft.why += fmt::format(" It {}.", describe_use(*code->counters));
  for (const KernelFault& fault : faults_of(context, use, *code)) {
    draft.why += " " + fault.why;
    draft.fix.push_back(fault.fix);
  }
  if (draft.fix.empty()) return std::nullopt;
  draft.blame(site, std::nullopt, [&](const Kernel& other) { return &other == use.kernel; });
  draft.yields_to_others = true;
  return draft;
}

std::vector<std::string> own_kernel_notes(const Context& context) {
  constexpr double dominant_share = 0.25;
  std::vector<std::string> notes;
  for (const Site& site : context.sites) {
    const MachineCode* code = heavy_own_code(context, site, dominant_share);
    const Use& use = site.uses.front();
    if (code == nullptr || !faults_of(context, use, *code).empty()) continue;
    const std::string known =
        code->counters
            ? fmt::format("It {}", describe_use(*code->counters))
            : fmt::format(
                  "{}; `tensorpath record --counters` measures how near it is to the GPU's limits",
                  code->instructions > 0
                      ? "Its machine code shows no fault"
                      : "Several kernels have its name, so its code is not judged");
    notes.push_back(fmt::format("{} takes {}. {}.", shorten(use.kernel->name, 60),
                                context.describe_share(use.time_us), known));
  }
  return notes;
}

}  // namespace tensorpath

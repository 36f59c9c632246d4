#include <fmt/format.h>

#include <algorithm>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/support/own_kernels.hpp"
#include "analysis/rules/table.hpp"
#include "analysis/step/arithmetic.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

void advise_on_convolution(const Context& context, const Site& site, bool has_own,
                           FindingBuilder& draft) {
  if (has_own) {
    draft.prescribe(remedies::use_own_convolution(true));
  } else {
    draft.remedy = {.chooser = KernelChooser::tuned};
  }
  if (context.framework == Framework::pytorch && site.op->autotuned != true)
    draft.fix.emplace_back(remedies::try_tuning);
  if (!has_own)
    draft.fix.emplace_back("Try the other layout, another type, or `tensorpath.accelerate`.");
}

std::optional<FindingBuilder> judge_site(const Context& context, const CostModel& cost,
                                         const Rates& rates, const Site& site) {
  constexpr double least_share = 0.15;
  constexpr double far_from_limit = 10;
  // A shorter kernel is bound by its latency, and no limit of rates says much about it.
  constexpr double least_call_us = 100;
  const auto calls = static_cast<double>(site.calls);
  const Use& longest = site.uses.front();
  const std::optional<OpDemand> demand = site.op != nullptr ? demand_of(*site.op) : std::nullopt;
  if (!demand || site.is_own() || context.share(longest.time_us) < least_share ||
      longest.time_us < least_call_us * calls)
    return std::nullopt;
  const DataType type = site.multiplies() || site.op->other_flops ? site.type : DataType::fp32;
  const double limit_us =
      calls * std::max(demand->flops / (1e6 * rates.tflops(type)), cost.limit_us(demand->bytes));
  if (type == DataType::fp64 || limit_us <= 0 || longest.time_us < far_from_limit * limit_us)
    return std::nullopt;
  const Convolution* conv = site.convolution();
  std::optional<Estimate> after =
      conv != nullptr ? cost.own_convolution(*conv, site.type) : std::nullopt;
  if (after) after = *after * calls;
  if (after && after->us() > longest.time_us / 2) after.reset();
  FindingBuilder draft(context);
  draft.blame(site, after,
              is_library_work(*longest.kernel) ? KernelFilter(is_library_work) : any_kernel);
  draft.yields_to_others = true;
  draft.why = fmt::format(
      "One kernel{} takes {}: {}, where the GPU's arithmetic and memory would allow {}. It is {}.",
      site.multiplies() && longest.kernel->unit == Unit::plain ? ", on ordinary cores," : "",
      context.describe_share(longest.time_us), context.describe_time(longest.time_us),
      context.describe_time(limit_us), shorten(longest.kernel->name, 70));
  if (conv != nullptr) {
    advise_on_convolution(context, site, after.has_value(), draft);
  } else {
    draft.fix = {
        "The library has no good kernel for these sizes or strides. Try contiguous inputs, another "
        "order of the axes, or torch.compile(mode=\"max-autotune\"), which writes its own."};
  }
  return draft;
}

Outcome check_slow_kernel(const Context& context) {
  if (context.profile.is_predicted()) return {};
  Outcome outcome;
  for (const Site& site : context.sites) {
    if (std::optional<FindingBuilder> own = judge_own_kernel(context, site)) {
      outcome.findings.push_back(*std::move(own));
      continue;
    }
    if (!context.cost || !context.device.rates) continue;
    if (std::optional<FindingBuilder> draft =
            judge_site(context, *context.cost, *context.device.rates, site))
      outcome.findings.push_back(*std::move(draft));
  }
  return outcome;
}

}  // namespace

const Rule slow_kernel{
    .id = "slow-kernel",
    .summary = "a heavy kernel that is far from its limit",
    .cause =
        "For some sizes a library falls back to a general kernel, which can be a hundred times "
        "slower.",
    .fires =
        "For a kernel that takes 15% of kernel time, over 100 us a call, and ten times what its "
        "op's arithmetic and bytes need, unless another finding explains it. That needs shapes and "
        "a catalogued GPU. Also for a kernel of your own that takes 5%, over 50 us a call, and "
        "whose machine code is known: if it sums products without matrix instructions, uses "
        "mma.sync on Hopper, spills to local memory, converts to fp64 and back, or has blocks for "
        "under half of the SMs. With `record --counters`, also if its loads are not coalesced or "
        "no unit reaches 30% of its peak; and a kernel at 70% of memory bandwidth is not blamed "
        "for its arithmetic.",
    .saving =
        "For a convolution on Hopper, the time of tensorpath's own kernel. Otherwise unknown.",
    .fix = "Another kernel: tensorpath's, an autotuned one, or a compiled one.",
    .example = {.before = "y = vocoder(x)",
                .after = "vocoder = tensorpath.accelerate(vocoder, x)\ny = vocoder(x)"},
    .check = check_slow_kernel,
    .needs = {.shapes = true, .rates = true},
};

}  // namespace tensorpath::rules

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/cost/cpu_ratios.hpp"
#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/support/cpu_advice.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"

namespace tensorpath::rules {
namespace {

void explain_layout(const Op& op, const Convolution& conv, FindingBuilder& draft) {
  if (conv.layout != Layout::channels_first || op.layout_free == true) return;
  draft.why += op.layout_free == false ? " The caller forced a plain channels-first layout"
                                       : " Its layout is plain channels-first";
  draft.why += ", and the direct kernels need a blocked one or channels last.";
  draft.fix.emplace_back(
      "If you call oneDNN yourself, create the convolution with format_tag::any, and reorder the "
      "data to its choice.");
}

void explain_gemm(const Context& context, const Site& site, FindingBuilder& draft) {
  constexpr std::int64_t widest_avx2_padding = 3;
  const Isa isa = context.device.allowed_isa;
  const Convolution* conv = site.convolution();
  if (conv != nullptr && conv->forward && (isa == Isa::avx2 || isa == Isa::avx) &&
      !conv->padding.empty() && conv->padding.back() > widest_avx2_padding) {
    draft.why += fmt::format(
        " Its padding of {} is over the {} that the direct AVX2 kernel takes along the width.",
        conv->padding.back(), widest_avx2_padding);
    draft.fix.emplace_back(
        "Pad the input in a step of its own, and give the convolution a padding of 0.");
  }
  if (conv != nullptr) explain_layout(*site.op, *conv, draft);
  if (conv == nullptr || conv->layout != Layout::channels_last) {
    draft.remedy = {.layout = Layout::channels_last};
    draft.fix.insert(draft.fix.begin(),
                     "Keep channels last; in PyTorch, " + remedies::pytorch_channels_last(context));
  }
}

void explain_reference(const Context& context, const Site& site, FindingBuilder& draft) {
  // Masks of 0 and 2 are one value, and one for each channel.
  static const Pattern broadcast(R"(binary_\w+:\w+:(1)\b)");
  const Isa isa = context.device.allowed_isa;
  if (site.op != nullptr && broadcast.found_in(site.op->attributes)) {
    draft.why +=
        " It has a binary post-op with mask 1, broadcast along all but the first dimension, for "
        "which oneDNN may have no tuned code.";
    draft.fix.emplace_back(
        "Run that binary op as a primitive of its own, or expand its tensor to the whole shape.");
  } else if (is_16_bit(site.type) && isa > Isa::other && isa < Isa::avx512) {
    draft.why += fmt::format(" {} has no {} arithmetic.", name_of(isa), name_of(site.type));
    if (context.device.hardware_isa >= Isa::avx512 && site.type == DataType::bf16) {
      draft.fix.emplace_back("Unset ONEDNN_MAX_CPU_ISA and DNNL_MAX_CPU_ISA: this CPU has more.");
    } else {
      draft.fix.emplace_back("Use fp32 on this CPU.");
      draft.remedy = {.type = DataType::fp32};
    }
  } else if (site.op != nullptr && contains(site.op->attributes, "post")) {
    draft.fix.emplace_back(
        "Try it without its post-ops, to find the one that the tuned code lacks.");
  }
}

std::optional<FindingBuilder> slow_primitives(const Context& context, Role role) {
  FindingBuilder draft(context);
  for (const Site& site : context.sites) {
    if (!site.has(role)) continue;
    const bool measured = role == Role::unfold && site.convolution() != nullptr &&
                          site.convolution()->layout == Layout::channels_first;
    draft.blame(site, measured ? std::optional(cpu_time_after("gemm-to-direct", site.time_us))
                               : std::nullopt);
  }
  if (draft.empty() || !draft.pays()) return std::nullopt;
  const Site& worst = draft.worst();
  draft.why = fmt::format("oneDNN {} back to {} ({}) for {}.{}",
                          context.profile.is_predicted() ? "will likely fall" : "fell",
                          role == Role::unfold ? "convolving through a general matrix multiply"
                                               : "its reference code, which is not tuned at all",
                          shorten(worst.uses.front().kernel->implementation, 60),
                          context.describe_share(draft.time_us()), draft.describe_rate());
  (role == Role::unfold ? explain_gemm : explain_reference)(context, worst, draft);
  draft.why += onednn_reason(worst);
  if (draft.fix.empty())
    draft.fix = {
        "Try a newer oneDNN, and the usual types and layouts: fp32, bf16 or int8, with channels "
        "last."};
  offer_own_convolution(draft);
  if (onednn_reason(worst).empty())
    draft.check = "From oneDNN 3.2, ONEDNN_VERBOSE=profile_exec,dispatch adds its own reasons.";
  return draft;
}

/// ONNX Runtime gives the CPU whatever its accelerator's provider does not take.
std::optional<FindingBuilder> nodes_left_on_cpu(const Context& context) {
  if (!context.any_format(&SourceFormat::places_nodes) || context.profile.is_cpu_only())
    return std::nullopt;
  FindingBuilder draft(context);
  std::set<std::string> types;
  std::set<std::string_view> nodes;
  for (const Site& site : context.sites) {
    draft.blame(site, std::nullopt);
    for (const auto& use : site.uses) nodes.insert(use.kernel->name);
    if (site.op != nullptr && types.size() < 8) types.insert(shorten(site.op->name, 40));
  }
  if (draft.empty() || !draft.pays()) return std::nullopt;
  draft.why = fmt::format(
      "ONNX Runtime left {} to the CPU, for {}: {}. Each can also split the accelerator's work, "
      "and cost copies.",
      count_of(std::ssize(nodes), "node"), context.describe_share(draft.time_us()),
      join_list({types.begin(), types.end()}));
  draft.fix = {
      "Replace these ops with ones that the provider takes, or try another opset or a newer ONNX "
      "Runtime."};
  draft.check = "With log_severity_level = 0, the session lists each node's provider.";
  return draft;
}

Outcome check_cpu_fallback(const Context& context) {
  Outcome outcome;
  for (const std::optional<FindingBuilder>& draft :
       {slow_primitives(context, Role::reference), slow_primitives(context, Role::unfold),
        nodes_left_on_cpu(context)}) {
    if (draft) outcome.findings.push_back(*draft);
  }
  return outcome;
}

}  // namespace

const Rule cpu_fallback{
    .id = "cpu-fallback",
    .summary = "oneDNN falls back to general code, or nodes to the CPU",
    .cause =
        "oneDNN takes the first implementation that accepts a problem. The last on its list are a "
        "convolution through a general matrix multiply, named gemm:jit or gemm:blas, and reference "
        "code. Likewise, ONNX Runtime gives the CPU any node that its accelerator's provider does "
        "not take.",
    .fires =
        "For those implementations in a oneDNN log, with oneDNN's own reasons if the log has them; "
        "a matmul through gemm is normal. Also for CPU nodes in an ONNX Runtime profile that has "
        "an accelerator.",
    .saving =
        "For a channels-first convolution through gemm, the ratio measured for moving it to "
        "channels last. Otherwise unknown.",
    .fix =
        "It depends on the cause, which the finding names where it can: a forced layout, wide "
        "padding on AVX2, a post-op or a type. For a convolution, also tensorpath's own.",
    .example = {.before = "y = F.conv2d(x, weight, padding=24, dilation=24)",
                .after = "y = F.conv2d(F.pad(x, [24] * 4), weight, dilation=24)"},
    .check = check_cpu_fallback,
    .reach = {.kernels = false, .cpu = true, .needs_times = false},
    .needs = {.units = true},
};

}  // namespace tensorpath::rules

#include <fmt/format.h>

#include "analysis/cost/cpu_ratios.hpp"
#include "analysis/rules/support/cpu_advice.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"
#include "core/model/cpu.hpp"
#include "core/patterns/pattern.hpp"
#include "hardware/catalogue/cpus.hpp"

namespace tensorpath::rules {
namespace {

bool is_narrow(DataType type) { return type == DataType::bf16 || type == DataType::int8; }

/// oneDNN prints what it may use, not what the CPU has, so only lscpu tells a cap from an older
/// CPU.
std::optional<FindingBuilder> capped(const Context& context) {
  const Isa allowed = context.device.allowed_isa;
  const Isa hardware = context.device.hardware_isa;
  const bool known = hardware != Isa::unknown;
  if (allowed <= Isa::other || (known ? hardware <= allowed : allowed > Isa::avx2))
    return std::nullopt;
  FindingBuilder draft(context);
  for (const Site& site : context.sites) {
    if (!site.multiplies() ||
        (allowed == Isa::avx512 && !(suits_amx(site) && is_narrow(site.type))))
      continue;
    std::optional<Estimate> after;
    if (known && allowed == Isa::avx2 && site.type == DataType::fp32)
      after = cpu_time_after("avx2-to-avx512", site.time_us);
    if (known && allowed == Isa::avx512 && site.type == DataType::bf16)
      after = cpu_time_after("bf16-to-amx", site.time_us);
    draft.blame(site, after);
  }
  draft.why =
      known ? fmt::format(
                  "This CPU has {}, but oneDNN may use nothing past {}. That holds back {}.",
                  name_of(hardware), name_of(allowed), context.describe_share(draft.time_us()))
            : fmt::format(
                  "oneDNN may use nothing past {}, for matrix work that takes {}. If this CPU has "
                  "AVX-512 or AMX, they are switched off; the log looks the same on a CPU that has "
                  "neither.",
                  name_of(allowed), context.describe_share(draft.time_us()));
  draft.fix = {"Unset ONEDNN_MAX_CPU_ISA and DNNL_MAX_CPU_ISA."};
  if (hardware == Isa::amx)
    draft.fix.emplace_back(
        "AMX also needs Linux 5.16 or later, and a sandbox that allows arch_prctl.");
  if (!known) draft.title = fmt::format("Is oneDNN held to {}?", name_of(allowed));
  if (!known)
    draft.check =
        "`lscpu` shows avx512bw or amx_tile if the CPU has them. Give its output beside the log.";
  return draft;
}

std::optional<FindingBuilder> all_in_fp32(const Context& context) {
  // Where AMX does run, what stays in fp32 is for full-precision.
  if (!has_amx(context) || uses_amx(context) || runs_int8(context)) return std::nullopt;
  FindingBuilder draft = fp32_beside_amx(context);
  draft.why = fmt::format(
      "This CPU has AMX, which takes {}bf16 and int8, but matrix work in fp32 takes {}.{}",
      context.device.amx_takes_fp16 ? "fp16, " : "", context.describe_share(draft.time_us()),
      draft.describe_rate());
  return draft;
}

/// Without AMX the gain is smaller, so casts and the other ops must not be able to outweigh it.
std::optional<FindingBuilder> fp32_beside_dot_products(const Context& context) {
  constexpr double least_share = 0.5;
  const Device& cpu = context.device;
  const DataType type =
      context.framework == Framework::onnxruntime ? DataType::int8 : DataType::bf16;
  const bool is_capped = cpu.allowed_isa != Isa::unknown && cpu.allowed_isa < cpu.hardware_isa;
  if (has_amx(context) || is_capped || !has_dot_products(cpu, type) || runs_int8(context))
    return std::nullopt;
  FindingBuilder draft = fp32_beside_amx(context);
  if (context.share(draft.time_us()) < least_share) return std::nullopt;
  draft.title = fmt::format("The CPU's {} instructions are unused", name_of(type));
  const double gain = gain_over_fp32(cpu, type);
  draft.why = fmt::format("Their peak is {} times that of fp32, in which matrix work takes {}.{}",
                          gain > 0 ? fmt::format("{}", gain) : "several",
                          context.describe_share(draft.time_us()), draft.describe_rate());
  return draft;
}

std::optional<FindingBuilder> in_fp16(const Context& context) {
  if (!has_amx(context) || context.device.amx_takes_fp16) return std::nullopt;
  FindingBuilder draft(context);
  for (const Site& site : context.sites) {
    if (suits_amx(site) && site.type == DataType::fp16 && site.on_plain_cores())
      draft.blame(site, std::nullopt);
  }
  draft.why = fmt::format(
      "This CPU has AMX, but matrix work in fp16 runs beside it, and takes {}. Only from Granite "
      "Rapids on does AMX take fp16.",
      context.describe_share(draft.time_us()));
  draft.fix = {"Use bf16 in place of fp16."};
  return draft;
}

/// Tuned code, but for narrower instructions than it may use.
std::optional<FindingBuilder> passed_over(const Context& context) {
  static const Pattern up_to_avx2(R"(sse4|avx2|avx$)");
  const Isa allowed = context.device.allowed_isa;
  FindingBuilder draft(context);
  for (const Site& site : context.sites) {
    if (!site.multiplies() || site.has(Role::unfold) || site.has(Role::reference) ||
        !site.on_plain_cores())
      continue;
    const std::string& implementation = site.uses.front().kernel->implementation;
    const bool misses_amx = allowed == Isa::amx && suits_amx(site) && is_narrow(site.type) &&
                            contains(implementation, "avx");
    if (misses_amx || (allowed >= Isa::avx512 && up_to_avx2.found_in(implementation)))
      draft.blame(site, std::nullopt);
  }
  if (draft.empty()) return std::nullopt;
  const Site& worst = draft.worst();
  draft.why =
      fmt::format("oneDNN may use {}, but for {} it chose narrower code, such as {}.{}",
                  name_of(allowed), context.describe_share(draft.time_us()),
                  shorten(worst.uses.front().kernel->implementation, 60), onednn_reason(worst));
  draft.fix = {worst.convolution() == nullptr
                   ? "Make the matmul's sizes multiples of 32, and its operands contiguous. Very "
                     "small problems stay as they are."
                   : "Keep channels last, and make channel counts multiples of 32. Very small "
                     "problems stay as they are."};
  if (onednn_reason(worst).empty())
    draft.check = "ONEDNN_VERBOSE=profile_exec,dispatch adds oneDNN's own reasons.";
  return draft;
}

Outcome check_cpu_isa_unused(const Context& context) {
  Outcome outcome;
  for (const auto find : {capped, all_in_fp32, fp32_beside_dot_products, in_fp16, passed_over}) {
    if (std::optional<FindingBuilder> draft = find(context);
        draft && !draft->empty() && draft->pays())
      outcome.findings.push_back(std::move(*draft));
  }
  return outcome;
}

}  // namespace

const Rule cpu_isa_unused{
    .id = "cpu-isa-unused",
    .summary = "AMX, AVX-512 or dot products are there, but unused",
    .cause =
        "AMX multiplies bf16 and int8, but not fp32. ONEDNN_MAX_CPU_ISA, an old kernel or a "
        "sandbox can also keep oneDNN from what the CPU has.",
    .fires =
        "Where oneDNN may use less than lscpu's output lists; where it may use AMX and nothing "
        "does; where fp32 takes half the time on a CPU with bf16 or int8 dot products; and where "
        "oneDNN chose code for narrower instructions. A log alone cannot tell a cap from an older "
        "CPU, so a limit of AVX2 is reported as a question, with no saving.",
    .saving = "For a cap, the ratio measured on one Xeon. Otherwise unknown.",
    .fix = "Lift the cap, or run in bf16 or int8.",
    .example = {.before = "export ONEDNN_MAX_CPU_ISA=AVX2",
                .after = "unset ONEDNN_MAX_CPU_ISA DNNL_MAX_CPU_ISA",
                .language = "sh"},
    .check = check_cpu_isa_unused,
    .reach = {.kernels = false, .cpu = true, .needs_times = false},
    .needs = {.units = true},
};

}  // namespace tensorpath::rules

#include <fmt/format.h>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/support/what_if.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"
#include "core/model/cpu.hpp"

namespace tensorpath::rules {
namespace {

/// Only where the CPU's flags are known.
bool emulates(const Device& cpu, DataType type) {
  if (!is_16_bit(type) || cpu.hardware_isa == Isa::unknown || cpu.hardware_isa == Isa::amx ||
      (is_arm(cpu) && !has_extension(cpu, "asimd")))
    return false;
  return type == DataType::bf16 ? !has_dot_products(cpu, type) : !has_extension(cpu, "asimdhp");
}

Outcome check_types_on_cpu(const Context& context) {
  // With fewer, memory sets the pace, and narrow weights gain even so.
  constexpr std::int64_t least_rows = 32;
  FindingBuilder draft(context);
  for (const Site& site : context.sites) {
    // cpu-fallback and library-bypassed say the same of those.
    if (site.has(Role::reference) || site.bypasses_library()) continue;
    const bool is_busy = site.convolution() != nullptr ||
                         (site.matmul() != nullptr && site.matmul()->m >= least_rows);
    if (is_busy && emulates(context.device, site.type)) draft.blame(site, std::nullopt);
  }
  if (draft.empty() || !draft.pays()) return {};
  draft.why = fmt::format(
      "{0} matrix work takes {1}, and this CPU has no {0} arithmetic. It is emulated, often "
      "several times slower than fp32.{2}",
      name_of(draft.worst().type), context.describe_share(draft.time_us()), draft.describe_rate());
  draft.prescribe(remedies::replace_bf16(context, DataType::fp32));
  return {{draft}};
}

Outcome check_unsupported_type(const Context& context) {
  if (context.device.cpu) return check_types_on_cpu(context);
  if (context.device.architecture == 0 || context.can.takes(DataType::bf16)) return {};
  const DataType native = context.has_tensor_cores() ? DataType::fp16 : DataType::fp32;
  FindingBuilder draft(context);
  for (const Site& site : context.sites) {
    if (site.multiplies() && site.type == DataType::bf16) {
      draft.blame(site, time_in_form(context, site, {native, site.layout()}), is_library_work);
    }
  }
  if (draft.empty() || !draft.pays()) return {};
  draft.why = fmt::format(
      "bf16 matrix work takes {}, and this GPU has no bf16 hardware, which came with Ampere. It is "
      "emulated on ordinary cores, often slower than fp32.{}",
      context.describe_share(draft.time_us()), draft.describe_rate());
  draft.prescribe(remedies::replace_bf16(context, native));
  if (native == DataType::fp16)
    draft.check = "fp16 overflows above 65504, so watch for infinities.";
  return {{draft}};
}

}  // namespace

const Rule unsupported_type{
    .id = "unsupported-type",
    .summary = "a type that this device only emulates",
    .cause =
        "Before Ampere, bf16 runs without an error but on ordinary cores. "
        "torch.cuda.is_bf16_supported() counts that emulation as support.",
    .fires =
        "For bf16 matmuls and convolutions on a GPU that is known to be older than Ampere. On a "
        "CPU whose flags lack bf16 or fp16, for convolutions and matmuls of 32 rows or more in "
        "that type.",
    .saving =
        "The model's time in fp16, or in fp32 on a GPU without Tensor Cores. Unknown on a CPU.",
    .fix = "Use fp16, with loss scaling in training. On a CPU, fp32.",
    .example = {.before = "torch.autocast(\"cuda\", torch.bfloat16)",
                .after = "torch.autocast(\"cuda\", torch.float16)"},
    .check = check_unsupported_type,
    .reach = {.cpu = true, .needs_times = false},
    .needs = {.types = true},
};

}  // namespace tensorpath::rules

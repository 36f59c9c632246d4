#include <fmt/format.h>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/support/what_if.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

Outcome check_unsupported_type(const Context& context) {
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
    .fires = "For bf16 matmuls and convolutions on a GPU that is known to be older than Ampere.",
    .saving = "The model's time in fp16, or in fp32 on a GPU without Tensor Cores.",
    .fix = "Use fp16, with loss scaling in training.",
    .example = {.before = "torch.autocast(\"cuda\", torch.bfloat16)",
                .after = "torch.autocast(\"cuda\", torch.float16)"},
    .check = check_unsupported_type,
    .reach = {.needs_times = false},
    .needs = {.types = true},
};

}  // namespace tensorpath::rules

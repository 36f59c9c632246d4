#include <fmt/format.h>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/support/rocm.hpp"
#include "analysis/rules/support/what_if.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

/// Matrix Cores multiply fp32 as it is, but TF32 is four times as fast where they have it.
Outcome check_tf32_off_on_amd(const Context& context) {
  if (!context.can.takes(DataType::tf32) || context.tf32_is_on(OpKind::matmul)) return {};
  FindingBuilder draft(context);
  for (const Site& site : context.sites) {
    if (site.kind == OpKind::matmul && site.type == DataType::fp32 &&
        !site.has(Role::matrix_vector))
      draft.blame(site, bound_in_type(context, site, DataType::tf32), is_library_work);
  }
  if (draft.empty() || !draft.pays()) return {};
  draft.why = fmt::format(
      "fp32 matmuls take {}, and these Matrix Cores are four times as fast in TF32.{} TF32 rounds "
      "inputs to a 10-bit mantissa and adds up in fp32.",
      context.describe_share(draft.time_us()), draft.describe_rate());
  draft.fix = {context.framework == Framework::jax
                   ? R"(jax.config.update("jax_default_matmul_precision", "tensorfloat32"))"
                   : "torch.backends.cuda.matmul.allow_tf32 = True"};
  draft.check = "If nothing changes, set HIPBLASLT_ALLOW_TF32=1, which older builds need.";
  return {{draft}};
}

Outcome check_tf32_off(const Context& context) {
  if (context.device.is_amd()) return check_tf32_off_on_amd(context);
  if (!context.has_tf32()) return {};
  // JAX sets the precision op by op.
  const bool off_for_matmuls =
      context.framework == Framework::jax || !context.tf32_is_on(OpKind::matmul);
  const bool off_for_convolutions = !context.tf32_is_on(OpKind::convolution);
  FindingBuilder draft(context);
  double matmul_us = 0;
  for (const Site& site : context.sites) {
    const bool is_matmul = site.kind == OpKind::matmul;
    if (!site.multiplies() || site.type != DataType::fp32 || !site.on_plain_cores() ||
        site.depthwise() || site.has(Role::matrix_vector) || site.bypasses_library() ||
        !(is_matmul ? off_for_matmuls : off_for_convolutions)) {
      continue;
    }
    std::optional<Estimate> after = time_in_form(context, site, {DataType::tf32, site.layout()});
    if (after) after = after->at_most(site.time_in(is_library_work));
    draft.blame(site, after, is_library_work);
    matmul_us += is_matmul ? site.time_in(is_library_work) : 0;
  }
  if (!draft.pays()) return {};
  const bool matmuls = context.share(matmul_us) > 0.001;
  const bool convolutions = context.share(draft.time_us() - matmul_us) > 0.001;
  draft.why = fmt::format(
      "fp32 {}{}{} take {} on ordinary cores, because TF32 is off.{} TF32 rounds inputs to a "
      "10-bit mantissa and adds up in fp32.",
      matmuls ? "matmuls" : "", matmuls && convolutions ? " and " : "",
      convolutions ? "convolutions" : "", context.describe_share(draft.time_us()),
      draft.describe_rate());
  draft.prescribe(remedies::allow_tf32(context, matmuls, convolutions));
  draft.check = "If nothing changes, unset NVIDIA_TF32_OVERRIDE: at 0 it overrides every setting.";
  return {{draft}};
}

}  // namespace

const Rule tf32_off{
    .id = "tf32-off",
    .summary = "fp32 matrix work on ordinary cores where TF32 exists",
    .cause =
        "From Ampere on, Tensor Cores can multiply fp32 data as TF32, which keeps the range of "
        "fp32 and 10 bits of its mantissa. PyTorch has had it off for matmuls since 1.12, and "
        "plain cuBLAS has it off too.",
    .fires =
        "For fp32 matmuls or dense convolutions on ordinary cores, unless others of their kind "
        "show that TF32 is already allowed. On an MI300, for any fp32 matmuls.",
    .saving =
        "Each op's measured time, less the model's time for it in TF32 with its present alignment "
        "and layout.",
    .fix =
        "Allow TF32. Results change in about the third significant digit. From PyTorch 2.9 the "
        "switch can also be written fp32_precision = \"tf32\"; do not mix the old and new "
        "switches.",
    .example = {.before = "y = model(x)",
                .after = "torch.backends.cuda.matmul.allow_tf32 = True\n"
                         "torch.backends.cudnn.allow_tf32 = True\n"
                         "y = model(x)"},
    .check = check_tf32_off,
    .reach = {.needs_times = false, .amd = true},
    .needs = {.units = true, .types = true},
};

}  // namespace tensorpath::rules

#include "rules/cpu_advice.hpp"

#include <algorithm>

namespace tensorpath {

std::string_view why_unsuited_to_amx(const Op& op) {
  constexpr std::int64_t tile_rows = 16;
  if (op.matmul && std::min({op.matmul->m, op.matmul->n, op.matmul->k}) < tile_rows)
    return "a matmul with a size under 16 cannot fill AMX's tiles";
  if (op.convolution && op.convolution->depthwise())
    return "a depthwise convolution has no matrix to multiply";
  return {};
}

bool suits_amx(const Site& site) {
  return site.multiplies() && !site.depthwise() &&
         (site.op == nullptr ||
          (why_unsuited_to_amx(*site.op).empty() && !site.op->bypasses_library));
}

bool has_amx(const Context& context) {
  const Device& cpu = context.device;
  return cpu.allowed_isa == Isa::amx ||
         (cpu.allowed_isa == Isa::unknown && cpu.hardware_isa == Isa::amx) || uses_amx(context);
}

bool uses_amx(const Context& context) {
  return std::ranges::any_of(context.sites, &Site::on_tensor_cores);
}

Draft fp32_beside_amx(const Context& context) {
  Draft draft(context);
  // No saving is given: casts and reorders can cost a whole network more than its layers gain.
  for (const Site& site : context.sites) {
    if (suits_amx(site) && site.type == DataType::fp32) draft.blame(site, std::nullopt);
  }
  draft.fix = context.advise({
      {Framework::pytorch, "with torch.autocast(\"cpu\", torch.bfloat16): ..."},
      {Framework::tensorflow, "keras.mixed_precision.set_global_policy(\"mixed_bfloat16\")"},
      {Framework::jax, "Cast the weights and the inputs to jnp.bfloat16."},
      {Framework::onnxruntime, "Quantize the model to int8, with onnxruntime.quantization."},
  });
  // ONNX Runtime's own CPU library has no bf16.
  if (context.framework != Framework::onnxruntime)
    draft.fix.emplace_back("Or, with no change to the code: ONEDNN_DEFAULT_FPMATH_MODE=BF16");
  draft.check =
      "Time it, since some networks get slower, and compare the outputs: narrower types keep two "
      "to three significant digits.";
  return draft;
}

std::string onednn_reason(const Site& site) {
  if (site.op == nullptr || site.op->refusal.empty()) return {};
  return " oneDNN turned down faster code with " + site.op->refusal + ".";
}

}  // namespace tensorpath

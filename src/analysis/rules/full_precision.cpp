#include <fmt/format.h>

#include <set>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/support/cpu_advice.hpp"
#include "analysis/rules/support/rocm.hpp"
#include "analysis/rules/support/what_if.hpp"
#include "analysis/rules/support/written_attention.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

constexpr std::string_view check_16_bits =
    "Compare the outputs or the loss curve: 16 bits keep two to three significant digits.";

Form as_16_bit(const Site& site) { return {DataType::fp16, site.layout()}; }

/// Autocast leaves these in fp32, and casts on the way in and out.
bool stays_in_fp32(OpKind kind) {
  return kind == OpKind::layer_norm || kind == OpKind::group_norm || kind == OpKind::softmax;
}

/// A trace has no data flow, so a tensor's size stands for where it comes from.
struct TensorSizes {
  std::set<double> narrowed;
  std::set<double> kept;

  void add_results_of(const Site& site) {
    if (const Matmul* matmul = site.matmul()) {
      const auto rows = static_cast<double>(matmul->batch) * static_cast<double>(matmul->m);
      narrowed.insert(
          {rows * static_cast<double>(matmul->n), rows * static_cast<double>(matmul->k)});
    } else if (const Convolution* conv = site.convolution()) {
      narrowed.insert({conv->input_elements(), conv->output_elements()});
    }
  }
};

/// Weights are cast down for the forward pass, and their gradients up after the backward pass.
Estimate weight_casts(const Context& context, const Site& site) {
  if (!context.cost || site.pass() != Pass::forward) return {};
  const Matmul* matmul = site.matmul();
  Sizes weight;
  if (matmul != nullptr && matmul->batch == 1) weight = {matmul->k, matmul->n};
  if (site.convolution() != nullptr) weight = site.op->inputs[1].dims;
  if (weight.empty()) return {};
  Estimate casts = context.cost->streaming(Family::cast, weight, Pass::forward, {DataType::fp32});
  if (context.is_training())
    casts += context.cost->streaming(Family::cast, weight, Pass::forward, {DataType::fp16});
  return casts * static_cast<double>(site.calls);
}

Estimate activation_casts(const CostModel& cost, const Site& site, const Tensor& tensor) {
  const auto cast_from = [&](DataType type) {
    return cost.streaming(Family::cast, tensor.dims, Pass::forward, {type});
  };
  // A layer norm's input is usually the residual stream, which is fp32 already.
  const Estimate casts =
      site.kind == OpKind::layer_norm
          ? cast_from(site.pass() == Pass::forward ? DataType::fp32 : DataType::fp16)
          : cast_from(DataType::fp32) + cast_from(DataType::fp16);
  return (casts * static_cast<double>(site.calls)).widened(0.5);
}

/// FlashAttention takes only 16 bits, and from Ampere on. So attention that fell back to plain ops
/// in fp32 is fused by this fix alone. Returns the sites that this replaces.
std::set<const Site*> fuse_fallen_attention(const Context& context, FindingBuilder& draft) {
  std::set<const Site*> replaced;
  if (!context.has_tf32()) return replaced;
  for (const WrittenAttention& attention : find_written_attention(context)) {
    if (!attention.fell_back || !is_32_bit(attention.type)) continue;
    attention.fuse(context, DataType::fp16, draft);
    replaced.insert(attention.parts.begin(), attention.parts.end());
    replaced.insert(attention.copies.begin(), attention.copies.end());
  }
  return replaced;
}

void add_neighbours(const Context& context, const CostModel& cost, TensorSizes sizes,
                    const std::set<const Site*>& replaced, FindingBuilder& draft) {
  for (const Site& site : context.sites) {
    const Tensor* input = site.largest_input();
    if (stays_in_fp32(site.kind) && input != nullptr && !replaced.contains(&site) &&
        sizes.narrowed.contains(input->elements())) {
      sizes.kept.insert(input->elements());
      draft.add_cost(activation_casts(cost, site, *input));
    }
  }
  for (const Site& site : context.sites) {
    const Tensor* input = site.largest_input();
    const bool fp32 = site.type == DataType::fp32 || site.type == DataType::unknown;
    if (!fp32 || replaced.contains(&site) || (site.op != nullptr && site.op->in_optimizer))
      continue;
    const bool shaped = input != nullptr && !sizes.narrowed.empty();
    if (shaped && !sizes.narrowed.contains(input->elements())) continue;
    const std::optional<Estimate> after = streaming_time_in_form(context, site, as_16_bit(site));
    if (!after) continue;
    const bool certain =
        shaped ? !sizes.kept.contains(input->elements()) : site.kind == OpKind::batch_norm;
    draft.also_change(site,
                      certain ? *after : (*after + Estimate(site.time_us, 0)).widened(0.2) * 0.5);
  }
}

bool would_be_narrowed(const Site& site) {
  return (site.multiplies() || site.kind == OpKind::attention) && is_32_bit(site.type) &&
         !site.bypasses_library() && (site.op == nullptr || !site.op->in_optimizer);
}

/// A compiler's kernels take the type of their operands, and so move about half the bytes. Those of
/// the optimizer and the loss stay as they are.
void narrow_fused_kernels(const Context& context, FindingBuilder& draft) {
  for (const Site& site : context.sites) {
    if (!would_be_narrowed(site) && !is_16_bit(site.type))
      draft.also_change(site, Estimate(0.62 * site.time_us, 0.3));
  }
}

/// In bf16 PyTorch trains batch norm with its own kernels, not cuDNN's. On an H100 that cost
/// ResNet-18 most of what fp16 gains.
bool bf16_slows_batch_norm(const Context& context) {
  constexpr double least_share = 0.05;
  return context.framework == Framework::pytorch &&
         context.share(context.time_where([](const Site& site) {
           const Kernel& kernel = *site.uses.front().kernel;
           return kernel.role == Role::batch_norm && is_32_bit(site.type) &&
                  !contains(kernel.name, "_inf");
         })) >= least_share;
}

/// Those that suit 32 bits, and so have no finding of their own, but not 16.
void add_sizes_off_grid(const Context& context, const Site& site, std::set<std::int64_t>& sizes) {
  constexpr double least_share = 0.02;
  if (site.matmul() == nullptr || context.share(site.time_us) < least_share) return;
  for (const std::int64_t size : site.matmul()->contiguous_sizes()) {
    const bool is_reported = site.type == DataType::tf32 && size % grid_of(site.type) != 0;
    if (size > 1 && size % grid_of(DataType::fp16) != 0 && !is_reported) sizes.insert(size);
  }
}

/// Where AMX is never used, cpu-isa-unused speaks.
Outcome check_fp32_beside_amx(const Context& context) {
  if (!uses_amx(context)) return {};
  FindingBuilder draft = fp32_beside_amx(context);
  if (draft.empty() || !draft.pays()) return {};
  draft.why = fmt::format(
      "Matrix work in fp32 takes {}, though the rest runs on AMX, which takes only narrower "
      "types.{}",
      context.describe_share(draft.time_us()), draft.describe_rate());
  return {{draft}};
}

Outcome check_fp32_on_amd(const Context& context) {
  if (!has_matrix_cores(context)) return {};
  FindingBuilder draft(context);
  for (const Site& site : context.sites) {
    if (would_be_narrowed(site) && !site.depthwise())
      draft.blame(site, bound_in_type(context, site, DataType::bf16), is_library_work);
  }
  if (draft.empty() || !draft.pays()) return {};
  draft.why = fmt::format("Matrix work on 32-bit data takes {}.{} {}",
                          context.describe_share(draft.time_us()), draft.describe_rate(),
                          context.can.known() && !context.can.takes(DataType::fp32)
                              ? "This GPU's Matrix Cores take no fp32."
                              : "Matrix Cores are several times as fast in 16 bits.");
  draft.fix = remedies::use_16_bits(context, DataType::bf16, false).fix;
  if (context.framework == Framework::unknown) draft.fix.resize(1);  // the rest are for CUDA
  draft.check = check_16_bits;
  return {{draft}};
}

std::string how_to_pad(const std::set<std::int64_t>& off_grid) {
  return fmt::format("In 16 bits the fast kernels need multiples of 8, so also pad {} to {}{}.",
                     *off_grid.rbegin(), padded(*off_grid.rbegin(), DataType::fp16),
                     off_grid.size() > 1 ? ", and other such sizes" : "");
}

Outcome check_full_precision(const Context& context) {
  if (context.device.is_amd()) return check_fp32_on_amd(context);
  if (context.device.cpu) return check_fp32_beside_amx(context);
  if (!context.has_tensor_cores()) return {};
  FindingBuilder draft(context);
  TensorSizes sizes;
  std::set<std::int64_t> off_grid;
  const std::set<const Site*> replaced = fuse_fallen_attention(context, draft);
  for (const Site& site : context.sites) {
    if (replaced.contains(&site) || !would_be_narrowed(site)) continue;
    std::optional<Estimate> after = time_in_form(context, site, as_16_bit(site));
    // JAX's traces do not name the GPU, but every one that has TF32 is twice as fast in 16 bits.
    if (!context.cost && context.framework == Framework::jax && site.type == DataType::tf32)
      after = Estimate(site.time_us / 2, 0.2);
    // A depthwise layer has no work for the Tensor Cores, so it is no reason for 16 bits.
    if (!site.depthwise()) {
      draft.blame(site, after, is_library_work);
    } else if (after) {
      draft.also_change(site, *after, is_library_work);
    }
    draft.add_cost(weight_casts(context, site));
    sizes.add_results_of(site);
    add_sizes_off_grid(context, site, off_grid);
  }
  const double narrow_us = context.time_where(
      [](const Site& site) { return site.multiplies() && is_16_bit(site.type); });
  const bool mixed_already = narrow_us > 0.1 * draft.time_us();
  if (context.framework == Framework::jax && !mixed_already) {
    narrow_fused_kernels(context, draft);
  } else if (context.cost && !mixed_already) {
    add_neighbours(context, *context.cost, std::move(sizes), replaced, draft);
  }
  const std::optional<Engine>& engine = context.profile.engine;
  const bool built_in_fp32 =
      context.has_layers() && engine && engine->fp32_only && !engine->dla_requested;
  // A strongly typed build has no flags for precision, and another's only allow 16 bits.
  if (!built_in_fp32 && context.has_layers() && context.sites.empty())
    return {.blind_spot =
                "needs the engine's layers, from trtexec's --profilingVerbosity=detailed "
                "--dumpLayerInfo"};
  if (!built_in_fp32 && (draft.empty() || !draft.pays())) return {};
  // TensorRT times its tactics, so in a mixed engine a layer stays in fp32 for a reason.
  if (context.has_layers() && context.time_where([](const Site& site) {
        return site.multiplies() && bytes_per_element(site.type) < 4;
      }) > 0)
    return {};

  const bool keeps_batch_norm = context.has_tf32() && bf16_slows_batch_norm(context);
  const bool bf16 = context.has_tf32() && !keeps_batch_norm;
  draft.why = fmt::format(
      "Matrix work on 32-bit data takes {}{}.{} {}", context.describe_share(draft.time_us()),
      mixed_already ? ", though the rest runs in 16 bits" : "", draft.describe_rate(),
      context.has_tf32()
          ? "In 16 bits the Tensor Cores are twice as fast as in TF32, and half the bytes move."
          : "Tensor Cores before Ampere take fp16, but not fp32.");
  if (keeps_batch_norm)
    draft.why += " Use fp16: in bf16, PyTorch's batch norm leaves cuDNN for slower kernels.";
  if (draft.empty()) {
    draft.title = "The engine is built in fp32";
    draft.why =
        "The build allowed no 16-bit or 8-bit kernels, which are the Tensor Cores' fastest.";
  }
  draft.prescribe(
      remedies::use_16_bits(context, bf16 ? DataType::bf16 : DataType::fp16, mixed_already));
  if (!off_grid.empty()) draft.fix.push_back(how_to_pad(off_grid));
  draft.check = check_16_bits;
  return {{draft}};
}

}  // namespace

const Rule full_precision{
    .id = "full-precision",
    .summary = "fp32 or TF32 where 16-bit would be faster",
    .cause =
        "Tensor Cores are fastest on 16-bit inputs, and before Ampere they take no fp32 at all. "
        "The layers between the matmuls also move half the bytes.",
    .fires =
        "For matmuls, convolutions and attention on 32-bit data, on a GPU with matrix units. Ops "
        "inside an optimizer are left alone, and depthwise layers count only beside others. Also "
        "for a TensorRT engine built in fp32, and on a CPU where other ops use AMX.",
    .saving =
        "The model's time for those ops in 16 bits, the change to the elementwise, pooling and "
        "batch-norm ops on their results, and the casts that mixed precision adds. Attention that "
        "fell back to plain ops in fp32 is taken to be fused.",
    .fix =
        "Turn on mixed precision: bf16 from Ampere on, else fp16 with loss scaling. Also fp16 "
        "where PyTorch trains batch norm, which it keeps from cuDNN in bf16. It includes the gain "
        "of tf32-off.",
    .example = {.before = "y = model(x)",
                .after = "with torch.autocast(\"cuda\", torch.bfloat16):\n"
                         "    y = model(x)"},
    .check = check_full_precision,
    .reach = {.layers = true, .cpu = true, .needs_times = false, .amd = true},
    .needs = {.types = true},
};

}  // namespace tensorpath::rules

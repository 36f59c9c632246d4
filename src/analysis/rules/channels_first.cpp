#include <fmt/format.h>

#include <algorithm>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/support/layout_advice.hpp"
#include "analysis/rules/support/rocm.hpp"
#include "analysis/rules/support/what_if.hpp"
#include "analysis/rules/table.hpp"
#include "analysis/step/arithmetic.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

bool is_one_dimensional(const Site& site) {
  const Convolution* conv = site.convolution();  // PyTorch runs Conv1d as 2D with a height of 1
  return conv != nullptr &&
         (conv->kernel.size() == 1 || (conv->input[0] == 1 && conv->kernel[0] == 1));
}

bool could_be_channels_last(const Site& site) {
  if (site.layout() == Layout::channels_last || is_one_dimensional(site)) return false;
  const Tensor* input = site.largest_input();
  return input == nullptr || input->dims.size() >= 4;
}

void change_convolution(const Context& context, const Site& site, FindingBuilder& draft) {
  const Convolution* conv = site.convolution();
  const bool needs_padding =
      conv != nullptr && (conv->in_channels % 8 != 0 || conv->out_channels % 8 != 0);
  const KernelFilter transposes = with_role(Role::transpose);
  if (site.has(Role::transpose) && conv != nullptr && conv->groups > 1 && !conv->depthwise()) {
    // In ResNeXt-50, the grouped layers lost as much in some kernels as they gained in others.
    draft.blame(site, Estimate(0.8 * site.time_in(transposes), 0.8), transposes);
  } else if (site.has(Role::transpose)) {
    // The transposes also pad odd channel counts, and that part of their work remains.
    draft.blame(site, Estimate(needs_padding ? 0.3 * site.time_in(transposes) : 0, 0.7),
                transposes);
  } else if (conv != nullptr && context.cost && (site.depthwise() || site.on_tensor_cores())) {
    const Form last{site.type, Layout::channels_last};
    const Estimate ratio = context.cost->convolution_ratio(*conv, site.form(), last);
    draft.also_change(site, ratio * site.time_in(is_library_work), is_library_work);
  }
}

/// In bf16 PyTorch trains batch norm with kernels of its own, which are far slower channels-first
/// than cuDNN's. Channels-last, they took these multiples of the memory's limit on an H200.
std::optional<Estimate> own_batch_norm_when_last(const Context& context, const Site& site) {
  if (site.op == nullptr || !site.op->name.starts_with("aten::native_batch_norm") ||
      !context.is_training() || !context.cost)
    return std::nullopt;
  const std::optional<OpDemand> demand = demand_of(*site.op);
  if (!demand) return std::nullopt;
  const double limit_us = context.cost->limit_us(demand->bytes);
  const double call_us = site.pass() == Pass::forward ? 6 + (6 * limit_us) : 12 + (3 * limit_us);
  return Estimate(call_us * static_cast<double>(site.calls), 0.15);
}

/// The opposite mistake: a model that is channels-last around layers that cannot be.
std::vector<std::string> forced_copy_notes(const Context& context) {
  const double copies_us = context.time_where([](const Site& site) {
    if (site.kind != OpKind::copy || site.op->inputs.size() != 2) return false;
    const auto [first, last] =
        std::minmax({site.op->inputs[0].layout(), site.op->inputs[1].layout()});
    return first == Layout::channels_first && last == Layout::channels_last;
  });
  const bool forced = std::ranges::any_of(context.sites, [](const Site& site) {
    return site.kind == OpKind::instance_norm || site.kind == OpKind::group_norm;
  });
  if (!forced || context.share(copies_us) < 0.1) return {};
  return {
      fmt::format("Copies between layouts take {}, because InstanceNorm and GroupNorm want "
                  "channels first. Time the model channels-first.",
                  context.describe_share(copies_us))};
}

Outcome check_channels_first(const Context& context) {
  const auto on_tensor_cores = [](const Site& site) {
    return site.kind == OpKind::convolution && site.on_tensor_cores();
  };
  if (!(context.has_tensor_cores() || has_matrix_cores(context)) ||
      std::ranges::none_of(context.sites, on_tensor_cores))
    return {};
  FindingBuilder draft(context);

  for (const Site& site : context.sites) {
    if (!could_be_channels_last(site) || site.bypasses_library()) continue;
    if (site.kind == OpKind::convolution) {
      // Around kernels on ordinary cores, the transposes go the other way.
      if (site.op == nullptr || site.op->kind == OpKind::other || !site.has(Role::transpose) ||
          site.on_tensor_cores()) {
        change_convolution(context, site, draft);
      }
    } else if (site.kind == OpKind::batch_norm || site.kind == OpKind::pooling ||
               (site.kind == OpKind::elementwise && site.layout() == Layout::channels_first)) {
      std::optional<Estimate> after = own_batch_norm_when_last(context, site);
      if (!after) after = streaming_time_in_form(context, site, {site.type, Layout::channels_last});
      if (after) draft.also_change(site, *after);
    }
  }
  if (draft.empty() || !draft.pays()) return {.notes = forced_copy_notes(context)};
  if (const std::string obstacle = obstacle_to_channels_last(context, draft.time_us());
      !obstacle.empty()) {
    return {.notes = {fmt::format(
                "Layout transposes take {}, but keep the present layout: with channels last, {}.",
                context.describe_share(draft.time_us()), obstacle)}};
  }
  draft.why = fmt::format(
      "The tensors are channels-first and the {} kernels are not, so convolutions are "
      "wrapped in transposes: {}.",
      context.device.is_amd() ? "Matrix Core" : "Tensor Core",
      context.describe_share(draft.time_us()));
  const bool may_backfire = context.framework != Framework::tensorflow &&
                            std::ranges::any_of(context.sites, [&](const Site& site) {
                              return may_be_instance_norm(context, site);
                            });
  const double neighbours_us = draft.saving().value_or(Saving{}).likely - draft.time_us();
  if (may_backfire) {
    draft.withhold_saving();
    draft.why +=
        " If the normalisation here is InstanceNorm, keep this layout: channels last would be "
        "slower. A trace with CPU ops tells.";
  } else if (context.share(neighbours_us) > 0.01) {
    draft.why += fmt::format(" Other layers also lose about {} to their channels-first kernels.",
                             context.describe_time(neighbours_us));
  }
  draft.prescribe(remedies::keep_channels_last(context));
  if (may_backfire) draft.remedy.reset();  // no replay would show InstanceNorm's copies
  draft.check = "Profile again: the transposes should be gone, with no new copies in their place.";
  return {{draft}};
}

}  // namespace

const Rule channels_first{
    .id = "channels-first",
    .summary = "transposes and slower neighbours caused by NCHW or NCDHW",
    .cause =
        "cuDNN's Tensor Core kernels read channels last. Given channels first, it transposes every "
        "input and output. Its channels-first batch norm is slower too, above all with few "
        "channels.",
    .fires =
        "For transposes around convolutions that run on Tensor Cores. Not for Conv1d, and not "
        "where InstanceNorm, GroupNorm, or 3D or dilated depthwise convolutions would lose more "
        "than that: there a note says so.",
    .saving =
        "The measured transposes, but a fifth of those around grouped layers, and the model's "
        "change to batch norm, pooling, and the convolutions that ran without transposes.",
    .fix = "Keep the convolutions' weights channels-last. It does not help fp32 on ordinary cores.",
    .example =
        {.before = "y = model(x)",
         .after = "torch.nn.utils.convert_conv2d_weight_memory_format(model, torch.channels_last)\n"
                  "y = model(x)"},
    .check = check_channels_first,
    .reach = {.amd = true},
    .needs = {.of = Needs::Of::convolutions, .units = true},
};

}  // namespace tensorpath::rules

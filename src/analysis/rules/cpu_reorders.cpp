#include <fmt/format.h>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

constexpr double telling_reorders = 0.15;

Outcome logged_reorders(const Context& context) {
  FindingBuilder draft(context);
  for (const Site& site : context.sites) draft.blame(site, std::nullopt, with_role(Role::reformat));
  if (context.share(draft.time_us()) < telling_reorders) return {};
  draft.why =
      fmt::format("Reorders between layouts take {}.", context.describe_share(draft.time_us()));
  draft.fix = {
      "For those of activations, keep channels last; in PyTorch, " +
          remedies::pytorch_channels_last(context),
      "For those of weights, prepack them, as torch.compile does under TORCHINDUCTOR_FREEZING=1."};
  return {{draft}};
}

/// A trace has them inside each convolution's time.
Outcome hidden_reorders(const Context& context) {
  constexpr double least_share = 0.25;
  FindingBuilder draft(context);
  for (const Site& site : context.sites) {
    const Convolution* conv = site.convolution();
    // PyTorch runs a Conv1d as an image of one row, and has no other layout for it.
    if (conv != nullptr && conv->layout == Layout::channels_first && conv->kernel.size() == 2 &&
        conv->input.front() > 1 && !site.bypasses_library() && !site.has(Role::unfold))
      draft.blame(site, std::nullopt);
  }
  if (context.share(draft.time_us()) < least_share) return {};
  draft.why = fmt::format(
      "Convolutions on channels-first tensors take {}. oneDNN reorders each one's input and "
      "result, and pools are slower in that layout too.",
      context.describe_share(draft.time_us()));
  draft.fix = {remedies::pytorch_channels_last(context)};
  draft.remedy = {.layout = Layout::channels_last};
  return {{draft}};
}

Outcome check_cpu_reorders(const Context& context) {
  if (context.framework == Framework::pytorch) return hidden_reorders(context);
  if (context.lists(Listed::cpu_primitives)) return logged_reorders(context);
  const double reorder_us = context.time_where(
      [](const Site& site) { return site.op != nullptr && site.op->name.starts_with("Reorder"); });
  if (context.share(reorder_us) < telling_reorders) return {};
  return {.notes = {fmt::format(
              "Reorders take {}, around the ops that lack ONNX Runtime's blocked layout. Turning "
              "that layout off costs more than it saves.",
              context.describe_share(reorder_us))}};
}

}  // namespace

const Rule cpu_reorders{
    .id = "cpu-reorders",
    .summary = "a CPU copies tensors between layouts",
    .cause =
        "oneDNN convolves channels last or in blocks, so a channels-first tensor is copied before "
        "and after each layer.",
    .fires =
        "When reorders are 15% of a oneDNN log, or channels-first 2D convolutions are 25% of a "
        "PyTorch trace. ONNX Runtime's reorders get a note.",
    .saving = "Not estimated.",
    .fix = "Channels last, and prepacked weights.",
    .example =
        {.before = "model = resnet50()",
         .after = "model = resnet50()\n"
                  "torch.nn.utils.convert_conv2d_weight_memory_format(model, torch.channels_last)"},
    .check = check_cpu_reorders,
    .reach = {.kernels = false, .cpu = true},
    .needs = {.of = Needs::Of::nothing},
};

}  // namespace tensorpath::rules

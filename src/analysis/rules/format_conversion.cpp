#include <fmt/format.h>

#include <algorithm>

#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"
#include "hardware/catalogue/catalogue.hpp"

namespace tensorpath::rules {
namespace {

void explain_reformats(const Context& context, FindingBuilder& draft) {
  draft.why = fmt::format(
      "Reformats take {}. TensorRT adds one wherever neighbouring layers, or a layer and the "
      "engine's input or output, differ in type or layout.",
      context.describe_share(draft.time_us()));
  draft.fix = {
      "Give the layers around the longest ones one precision: look for a cast, a plugin, or a "
      "layer left without Q/DQ nodes.",
      "At the ends, let the engine take the layers' format, as with trtexec "
      "--inputIOFormats=fp16:hwc8 --outputIOFormats=fp16:hwc8."};
  draft.check = "Your program must then pass and read tensors in that format.";
}

void explain_library_conversions(const Context& context, FindingBuilder& draft) {
  const bool pads = std::ranges::any_of(
      draft.worst().uses, [](const Use& use) { return contains(use.kernel->name, "Padding"); });
  draft.why = fmt::format(
      "{} copies tensors to another type, layout or padding around its convolutions, for {}.",
      context.device.is_amd() ? "MIOpen" : "cuDNN", context.describe_share(draft.time_us()));
  draft.fix = {pads ? "Make those convolutions' channel counts multiples of 8."
                    : "Keep their inputs and weights in one 16-bit type, with channels last."};
  draft.check = "Profile again: the copies should be gone.";
}

Outcome check_format_conversion(const Context& context) {
  constexpr double least_share = 0.1;
  const std::optional<Engine>& engine = context.profile.engine;
  // Reformats to and from a DLA are dla-fallback's.
  const bool uses_dla = (engine && (engine->dla_requested || engine->dla_time_displaced)) ||
                        std::ranges::any_of(context.profile.kernels, [](const Kernel& kernel) {
                          return kernel.unit == Unit::dla || kernel.role == Role::subgraph;
                        });
  if (uses_dla && has_dla(context.device) != false) return {};
  FindingBuilder draft(context);
  for (const Site& site : context.sites) draft.blame(site, std::nullopt, with_role(Role::reformat));
  if (context.device.vendor == Vendor::other || context.share(draft.time_us()) < least_share)
    return {};
  if (draft.worst().uses.front().kernel->framework == Framework::tensorrt) {
    explain_reformats(context, draft);
  } else {
    explain_library_conversions(context, draft);
  }
  return {{draft}};
}

}  // namespace

const Rule format_conversion{
    .id = "format-conversion",
    .summary = "copies between types and layouts that TensorRT or cuDNN adds",
    .cause =
        "Each kernel wants its tensors in one type and layout. Where the tensor at hand differs, "
        "the library first copies it.",
    .fires =
        "Where TensorRT's reformats, or the casts and padding of cuDNN or MIOpen, take a tenth of "
        "the time. Transposes are left to channels-first, and a DLA's reformats to dla-fallback.",
    .saving = "Not estimated: the profile does not show which of the copies a fix would spare.",
    .fix = "Give neighbouring layers one type, and the engine's ends its layers' format.",
    .example = {.before = "trtexec --onnx=fp16.onnx",
                .after = "trtexec --onnx=fp16.onnx --inputIOFormats=fp16:hwc8",
                .language = "sh"},
    .check = check_format_conversion,
    .reach = {.layers = true, .amd = true},
    .needs = {.of = Needs::Of::nothing, .device = false},
};

}  // namespace tensorpath::rules

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "rules/table.hpp"
#include "rules/what_if.hpp"

namespace tensorpath::rules {
namespace {

std::optional<Estimate> time_in_cudnn(const Context& context, const Site& site) {
  const Convolution* conv = site.convolution();
  if (conv == nullptr || !context.cost) return std::nullopt;
  Form form = site.form();
  if (is_32_bit(form.type)) form.type = context.has_tf32() ? DataType::tf32 : DataType::fp32;
  std::optional<Estimate> after = time_in_form(context, site, form);
  if (after && conv->bias) {  // with cuDNN, PyTorch adds the bias in a pass of its own
    const Sizes result{static_cast<std::int64_t>(std::min(conv->output_elements(), 1e18))};
    *after += context.cost->streaming(Family::broadcast, result, Pass::forward, form) *
              static_cast<double>(site.calls);
  }
  return after;
}

Outcome check_library_bypassed(const Context& context) {
  if (!context.device.nvidia) return {};
  Draft draft(context);
  for (const Site& site : context.sites) {
    if (site.bypasses_library()) draft.blame(site, time_in_cudnn(context, site));
  }
  if (draft.empty() || !draft.pays()) return {};
  const Site& worst = draft.worst();
  const Convolution* conv = worst.convolution();
  const bool is_3d = std::ranges::any_of(worst.uses, [](const Use& use) {
    return use.kernel->role == Role::unfold && contains(use.kernel->name, "vol");
  });
  draft.why = fmt::format(
      "PyTorch ran convolutions without cuDNN, for {}: it copies every patch into a matrix ({}) "
      "and multiplies that, one sample at a time.{}",
      context.describe_share(draft.time_us()), is_3d ? "vol2col" : "im2col", draft.describe_rate());
  draft.fix = {"torch.backends.cudnn.enabled = True"};
  if (!is_3d && context.comes_from(SourceFormat::recording))
    draft.fix.emplace_back(
        "If your own code calls unfold or fold here, a convolution may replace it; else ignore "
        "this.");
  if (is_3d && is_16_bit(worst.type)) {
    draft.fix.emplace_back(
        "PyTorch 2.9 skips cuDNN for 16-bit Conv3d: use 2.10, or 2.9.1 with cuDNN 9.15 or later.");
  }
  if (conv == nullptr || conv->dilated()) {
    draft.fix.emplace_back(
        "torch.backends.cudnn.deterministic = False: older versions skip cuDNN for dilation when "
        "it is on.");
  }
  if (conv != nullptr && std::max(conv->input_elements(), conv->output_elements()) >= 0x1p31) {
    draft.fix.emplace_back(
        "Split the input: PyTorch can leave cuDNN for tensors of 2^31 elements or more.");
  }
  draft.check = "Profile again: the im2col and vol2col kernels should be gone.";
  return {{draft}};
}

}  // namespace

const Rule library_bypassed{
    .id = "library-bypassed",
    .summary = "the framework skipped cuDNN",
    .cause =
        "PyTorch has its own convolutions, aten::slow_conv_*, which unfold the input with im2col "
        "or vol2col and call cuBLAS. It takes them when cuDNN is disabled or rules itself out. The "
        "name slow_conv_dilated3d does not imply dilation.",
    .fires = "For those ops and their unfolding kernels. torch.nn.Unfold does not count.",
    .saving =
        "The model's time for the same convolutions in cuDNN, with the bias added separately.",
    .fix =
        "Enable cuDNN. PyTorch 2.9.0 avoids it for 16-bit 3D convolution, and 2.9.1 does unless "
        "cuDNN is 9.15 or later. Older versions also avoid it for dilation under "
        "cudnn.deterministic.",
    .check = check_library_bypassed,
};

}  // namespace tensorpath::rules

#include <fmt/format.h>

#include <algorithm>

#include "analysis/cost/cpu_ratios.hpp"
#include "analysis/placement/small_convolutions.hpp"
#include "analysis/rules/support/cpu_advice.hpp"
#include "analysis/rules/support/what_if.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"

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

/// PyTorch means to keep these from oneDNN, whose set-up would cost more than it saves.
bool too_small_for_onednn(const Convolution& conv, DataType type) {
  return is_small_to_pytorch(conv, type) && conv.input_elements() <= pytorch_small_elements;
}

/// A type that oneDNN convolves on this CPU, if `type` may be none.
std::optional<DataType> type_for_onednn(const Context& context, DataType type) {
  if (is_16_bit(type) && has_amx(context))
    return type == DataType::bf16 || context.device.amx_takes_fp16 ? std::nullopt
                                                                   : std::optional(DataType::bf16);
  return type == DataType::fp64 || is_16_bit(type) ? std::optional(DataType::fp32) : std::nullopt;
}

/// Such a layer is one matmul, with nothing to copy, so the measured ratios do not apply.
bool is_pointwise_on_one_thread(const Context& context, const Site& site) {
  const Convolution* conv = site.convolution();
  return conv != nullptr && context.device.processor.threads == 1 && site.type == DataType::fp32 &&
         std::ranges::max(conv->kernel) == 1;
}

Outcome check_onednn_bypassed(const Context& context) {
  FindingBuilder draft(context);
  for (const Site& site : context.sites) {
    const Convolution* conv = site.convolution();
    if (site.op == nullptr || !site.op->bypasses_library ||
        (conv != nullptr && too_small_for_onednn(*conv, site.type)))
      continue;
    if (is_pointwise_on_one_thread(context, site)) {
      draft.blame(site, std::nullopt);
      continue;
    }
    const bool dilated = conv != nullptr ? conv->dilated() : contains(site.op->name, "dilated");
    draft.blame(site, cpu_time_after(dilated ? "native-dilated-to-onednn" : "native-to-onednn",
                                     site.time_us));
  }
  if (draft.empty() || !draft.pays()) return {};
  const Site& worst = draft.worst();
  if (context.framework == Framework::mxnet) {
    draft.why = fmt::format("MXNet keeps dilated 3D convolutions from oneDNN, and they are {}.",
                            context.describe_share(draft.time_us()));
    draft.fix = {"Export the model to ONNX, or move it to a framework that hands them to oneDNN."};
    offer_own_convolution(draft);
    return {{draft}};
  }
  draft.why = fmt::format(
      "PyTorch runs convolutions without oneDNN, for {}: it copies every patch into a matrix and "
      "multiplies that, one sample at a time.{}",
      context.describe_share(draft.time_us()), draft.describe_rate());
  draft.remedy = {.chooser = KernelChooser::library};
  draft.check = "Profile again: the op should be aten::mkldnn_convolution.";
  if (const std::optional<DataType> better = type_for_onednn(context, worst.type)) {
    draft.withhold_saving();
    draft.remedy = {.type = better, .chooser = KernelChooser::library};
    draft.fix = {fmt::format("Use {}: oneDNN has no {} convolution{}.", name_of(*better),
                             name_of(worst.type),
                             is_16_bit(worst.type) ? " on older CPUs" : " on CPUs")};
    if (worst.type == DataType::fp64) return {{draft}};
  }
  const Convolution* conv = worst.convolution();
  const bool taken_for_small = conv != nullptr && is_small_to_pytorch(*conv, worst.type);
  if (taken_for_small) {
    draft.fix.emplace_back(
        "Use a batch of 2 or more: PyTorch keeps one sample from oneDNN if channels x depth x "
        "height is at most 20480, whatever its width.");
    // Most other layers, such as InstanceNorm, raise on oneDNN's tensors.
    draft.fix.emplace_back(
        "Or, for each such layer by itself, if it pads with zeros: y = "
        "conv(x.to_mkldnn()).to_dense()");
  }
  if (!is_pointwise_on_one_thread(context, worst) &&
      (!taken_for_small || !context.profile.is_predicted())) {
    draft.fix.emplace_back(
        "torch.backends.mkldnn.enabled = True, in a build where "
        "torch.backends.mkldnn.is_available()");
  }
  if (conv != nullptr && std::ranges::max(conv->kernel) == 1 && !is_16_bit(worst.type)) {
    draft.fix.emplace_back(
        "torch.set_num_threads(2) or more: on one, PyTorch keeps 1x1 convolutions of small batches "
        "from oneDNN.");
  } else if (conv == nullptr || (!taken_for_small && (conv->dilated() || conv->data_gradient))) {
    draft.fix.emplace_back(
        "If it is on already, upgrade PyTorch: old versions skip oneDNN for dilated and transposed "
        "convolutions.");
  }
  offer_own_convolution(draft);
  return {{draft}};
}

Outcome check_library_bypassed(const Context& context) {
  if (context.device.cpu) return check_onednn_bypassed(context);
  if (!context.device.is_nvidia()) return {};
  FindingBuilder draft(context);
  for (const Site& site : context.sites) {
    if (site.bypasses_library()) draft.blame(site, time_in_cudnn(context, site));
  }
  if (draft.empty() || !draft.pays()) return {};
  const Site& worst = draft.worst();
  const Convolution* conv = worst.convolution();
  const bool is_3d = (conv != nullptr && conv->kernel.size() == 3) ||
                     std::ranges::any_of(worst.uses, [](const Use& use) {
                       return use.kernel->role == Role::unfold && contains(use.kernel->name, "vol");
                     });
  draft.why = fmt::format(
      "PyTorch runs convolutions without cuDNN, for {}: it copies every patch into a matrix ({}) "
      "and multiplies that, one sample at a time.{}",
      context.describe_share(draft.time_us()), is_3d ? "vol2col" : "im2col", draft.describe_rate());
  // A prediction takes the settings to be the defaults, and so blames only the version.
  const bool may_be_settings = !context.profile.is_predicted();
  if (may_be_settings) draft.fix = {"torch.backends.cudnn.enabled = True"};
  if (!is_3d && context.any_format(&SourceFormat::has_library_ops))
    draft.fix.emplace_back(
        "If your own code calls unfold or fold here, a convolution may replace it; else ignore "
        "this.");
  if (is_3d && is_16_bit(worst.type)) {
    draft.fix.emplace_back(
        "PyTorch 2.9 skips cuDNN for 16-bit Conv3d: use 2.10, or 2.9.1 with cuDNN 9.15 or later.");
  }
  if (may_be_settings && (conv == nullptr || conv->dilated())) {
    draft.fix.emplace_back(
        "torch.backends.cudnn.deterministic = False: older versions skip cuDNN for dilation when "
        "it is on.");
  }
  if (conv != nullptr && std::max(conv->input_elements(), conv->output_elements()) >= 0x1p31) {
    draft.fix.emplace_back(
        "Split the input: PyTorch can leave cuDNN for tensors of 2^31 elements or more.");
  }
  draft.remedy = {.chooser = KernelChooser::library};
  if (context.has_tf32()) draft.remedy->type = DataType::tf32;  // cuDNN's default for fp32 data
  draft.check = "Profile again: the im2col and vol2col kernels should be gone.";
  return {{draft}};
}

}  // namespace

const Rule library_bypassed{
    .id = "library-bypassed",
    .summary = "the framework skips cuDNN or oneDNN",
    .cause =
        "PyTorch has its own convolutions, aten::slow_conv_*, which unfold the input with im2col "
        "or vol2col and call BLAS. It takes them when cuDNN or oneDNN is disabled or rules itself "
        "out. The name slow_conv_dilated3d does not imply dilation.",
    .fires =
        "For those ops and their unfolding kernels. torch.nn.Unfold does not count, nor on a CPU "
        "does a single small image.",
    .saving =
        "The model's time for the same convolutions in cuDNN, with the bias added separately. On a "
        "CPU, the ratio measured on one Xeon.",
    .fix =
        "Enable cuDNN or oneDNN. PyTorch 2.9.0 avoids cuDNN for 16-bit 3D convolution, and 2.9.1 "
        "does unless cuDNN is 9.15 or later. Older versions also avoid it for dilation under "
        "cudnn.deterministic. On a CPU, there is also tensorpath's own convolution.",
    .example = {.before = "torch.backends.cudnn.enabled = False",
                .after = "torch.backends.cudnn.enabled = True"},
    .check = check_library_bypassed,
    .reach = {.cpu = true, .needs_times = false},
    .needs = {.of = Needs::Of::convolutions},
};

}  // namespace tensorpath::rules

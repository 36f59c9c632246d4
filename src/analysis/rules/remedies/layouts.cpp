#include <fmt/format.h>

#include <algorithm>

#include "analysis/rules/remedies/catalogue.hpp"
#include "core/base/text.hpp"

namespace tensorpath::remedies {
namespace {

/// Whether an embedding table has this many rows.
bool is_vocabulary(const Context& context, std::int64_t size) {
  return context.framework == Framework::pytorch &&
         std::ranges::any_of(context.profile.ops, [&](const Op& op) {
           return (op.name == "aten::gather" || op.name == "aten::index_select" ||
                   op.name == "aten::embedding") &&
                  !op.inputs.empty() && op.inputs[0].dims.size() == 2 &&
                  op.inputs[0].dims[0] == size;
         });
}

std::vector<std::string> padding_advice(const Context& context, std::int64_t size, DataType type) {
  if (size == 0) {
    return {
        fmt::format("Round the layer's sizes up to a multiple of {}, and call .contiguous() on a "
                    "sliced operand.",
                    advised_multiple)};
  }
  std::vector<std::string> layers;
  for (const Site& site : context.sites) {
    const Matmul* matmul = site.matmul();
    if (matmul == nullptr || matmul->batch > 1 || site.pass() != Pass::forward ||
        (matmul->n != size && matmul->k != size))
      continue;
    // A recording has no op names, but nn.Linear keeps its weight transposed.
    if (!matmul->b_transposed && context.any_format(&SourceFormat::has_library_ops)) continue;
    const std::string layer =
        fmt::format("nn.Linear({}, {})", padded(matmul->k, type), padded(matmul->n, type));
    if (std::ranges::count(layers, layer) == 0 && layers.size() < 3) layers.push_back(layer);
  }
  if (layers.empty() || context.framework != Framework::pytorch)
    return {
        fmt::format("Pad that dimension from {} to {} with zeros; if it is a sequence length, mask "
                    "the padding.",
                    size, padded(size, type))};
  std::vector<std::string> lines{fmt::format("{}, and ignore or zero the {}.", join_list(layers),
                                             count_of(padded(size, type) - size, "extra feature"))};
  if (is_vocabulary(context, size))
    lines.emplace_back("In Transformers, model.resize_token_embeddings(pad_to_multiple_of=64).");
  return lines;
}

}  // namespace

std::string pytorch_channels_last(const Context& context) {
  bool images = false;
  bool volumes = false;
  for (const Site& site : context.sites) {
    if (site.kind != OpKind::convolution) continue;
    const Tensor* input = site.largest_input();
    std::size_t axes = input != nullptr ? input->dims.size() : 0;
    if (const Convolution* conv = site.convolution()) axes = conv->kernel.size() + 2;
    images |= axes != 5;
    volumes |= axes == 5 || axes == 0;
  }
  const std::string for_images =
      "torch.nn.utils.convert_conv2d_weight_memory_format(model, torch.channels_last)";
  const std::string for_volumes =
      "torch.nn.utils.convert_conv3d_weight_memory_format(model, torch.channels_last_3d)";
  if (images && volumes) return for_images + "; " + for_volumes;
  return volumes ? for_volumes : for_images;
}

Prescription keep_channels_last(const Context& context) {
  Prescription layout;
  layout.fix = context.advise({
      {Framework::pytorch,
       pytorch_channels_last(context) + "; if a view() then raises, make it reshape()"},
      {Framework::tensorflow, "data_format=\"channels_last\" in every layer"},
      {Framework::mxnet, "layout=\"NHWC\" in convolutions and pooling, and axis=3 in BatchNorm"},
      {Framework::onnxruntime, "the CUDA provider's option prefer_nhwc=1"},
      {Framework::jax, R"(dimension_numbers=("NHWC", "HWIO", "NHWC"), on data in that order)"},
      {Framework::cudnn, "CUDNN_TENSOR_NHWC in the tensor and filter descriptors"},
  });
  layout.host_factor = 0.6;  // the transposes are not launched, but their convolutions still are
  if (context.device.is_amd()) {
    if (context.framework == Framework::unknown) layout.fix.resize(1);  // the rest are for CUDA
    if (context.framework <= Framework::pytorch)
      layout.fix.emplace_back("PYTORCH_MIOPEN_SUGGEST_NHWC=1, or MIOpen may never see that layout");
  } else {
    layout.remedy = {.layout = Layout::channels_last};
  }
  return layout;
}

Prescription pad_matmuls(const Context& context, std::int64_t size, DataType type) {
  return {.fix = padding_advice(context, size, type),
          .remedy = Remedy{.aligned = true, .resize = {{size, padded(size, type)}}}};
}

}  // namespace tensorpath::remedies

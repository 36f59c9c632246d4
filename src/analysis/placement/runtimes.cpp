#include "analysis/placement/runtimes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/model/cpu.hpp"
#include "core/patterns/pattern.hpp"

// TensorRT's facts are from onnx/onnx-tensorrt: the checkers of its parser, and the tables of
// operators of 8.4 and 8.5. ONNX Runtime's are from onnxruntime/core/optimizer/qdq_transformer.
namespace tensorpath {
namespace {

bool no_tensorrt_parses(std::string_view type) {
  static const Pattern types(
      "^(MatMulInteger|ConvInteger|QLinear(Conv|MatMul)|DynamicQuantizeLinear|BitShift|Bitwise.*|"
      "Col2Im|Compress|DFT|Det|ImageDecoder|MaxRoiPool|MaxUnpool|MelWeightMatrix|Multinomial|"
      "Bernoulli|Optional.*|RegexFullMatch|Sequence.*|ConcatFromSequence|SplitToSequence|String.*|"
      "TfIdfVectorizer|Unique|AffineGrid|CenterCropPad|NegativeLogLikelihoodLoss|"
      "SoftmaxCrossEntropyLoss)$");
  return types.found_in(type);
}

std::string why_tensorrt_refuses(const Node& node, const Runtime& runtime) {
  static const std::map<std::string_view, Version> first_parsed{
      {"GridSample", {8, 5}}, {"Mod", {8, 5}},        {"NonZero", {8, 5}},
      {"OneHot", {8, 5}},     {"Reciprocal", {8, 5}}, {"RoiAlign", {8, 5}},
      {"Shrink", {8, 5}},     {"Trilu", {8, 5}},      {"LayerNormalization", {8, 6}}};
  const std::string& type = node.op.name;
  // The parser goes by a node's type alone, so it takes these copies of ONNX's ops.
  const bool is_copy = type == "QuantizeLinear" || type == "DequantizeLinear" || type == "Gelu" ||
                       type == "Trilu" || type == "LayerNormalization";
  if (node.domain == "com.microsoft" && !is_copy)
    return fmt::format("TensorRT does not parse {}, which is ONNX Runtime's own op", type);
  if (node.domain.empty() && no_tensorrt_parses(type))
    return fmt::format("TensorRT does not parse {}", type);
  const auto since = first_parsed.find(type);
  if (since != first_parsed.end() && runtime.is_older(Framework::tensorrt, since->second))
    return fmt::format("TensorRT parses {} only from {}.{}", type, since->second[0],
                       since->second[1]);
  return {};
}

std::string why_scales_are_refused(const Node& node) {
  if (node.inputs.empty() || node.outputs.empty()) return {};
  const Edge& integers = node.op.name == "QuantizeLinear" ? node.outputs[0] : node.inputs[0];
  const bool is_shifted =
      node.inputs.size() > 2 &&
      std::ranges::any_of(node.inputs[2].values, [](double zero) { return zero != 0; });
  if (!integers.is_unsigned && !is_shifted) return {};
  return "TensorRT takes only symmetric quantization, to signed integers with a zero point of 0";
}

bool may_use_onnxruntime(const Target& target) {
  const Framework framework = target.runtime.framework;
  return framework == Framework::onnxruntime || framework == Framework::unknown;
}

}  // namespace

std::string why_refused(const Node& node, const Target& target) {
  return target.uses_tensorrt() ? why_tensorrt_refuses(node, target.runtime) : "";
}

bool is_left_to_cpu(const Node& node, const Target& target) {
  static const Pattern integer_op(
      "^(MatMulInteger(ToFloat)?|ConvInteger|QLinear.*|QGemm|DynamicQuantize(MatMul|LSTM))$");
  if (target.device.cpu || !may_use_onnxruntime(target)) return false;
  const bool has_kernel =
      node.op.name == "MatMulInteger" && std::ranges::none_of(node.inputs, &Edge::is_unsigned);
  return !has_kernel && integer_op.found_in(node.op.name);
}

std::string why_left_in_fp32(const Node& node, const Target& target) {
  const std::string& type = node.op.name;
  if (node.quantized != DataType::int8 || !may_use_onnxruntime(target)) return {};
  if (type == "ConvTranspose") return "ONNX Runtime has no int8 kernel for a ConvTranspose";
  if (type != "Conv" && type != "Gemm" && type != "MatMul") return {};
  const QuantizedEnds& ends = node.ends;
  if (ends.has_real_result && (type == "Conv" || ends.has_real_bias))
    return "ONNX Runtime keeps this layer in int8 only if its result is quantized";
  if (ends.needs_relu && type != "MatMul")
    return "ONNX Runtime keeps a layer before a Relu in int8 only if the result's zero point is "
           "its lowest value";
  // On x86 it makes signed tensors unsigned, unless they are shared. Only Gemm takes two of those.
  const bool stays_signed =
      type == "Gemm" ? !ends.has_real_result && ends.shares_signed_data != ends.shares_signed_result
                     : ends.shares_signed_data || ends.shares_signed_result;
  if (stays_signed && !is_arm(target.device))
    return "on x86, ONNX Runtime keeps a layer in int8 only if neither its data nor its result is "
           "signed and has several readers";
  return {};
}

void add_refused_quantizers(const Network& network, CheckedNetwork& checked) {
  for (const Node& node : network.quantizers) {
    std::string why = why_refused(node, checked.target);
    // The DLA's calibration cache holds no zero points either.
    if (why.empty() && checked.target.uses_tensorrt()) why = why_scales_are_refused(node);
    if (!why.empty()) checked.refusals.push_back({node.name, node.op.name, std::move(why)});
  }
}

}  // namespace tensorpath

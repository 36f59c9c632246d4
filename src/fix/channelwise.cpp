#include "fix/channelwise.hpp"

#include <algorithm>
#include <cmath>

#include "fix/nodes.hpp"

namespace tensorpath::fix {
namespace {

constexpr double unbounded = HUGE_VAL;

double largest_entry(const Graph& graph, const std::string& value) {
  double largest = graph.entries(value).empty() ? unbounded : 0;
  for (const double entry : graph.entries(value)) largest = std::max(largest, std::abs(entry));
  return largest;
}

/// A bound on |f(x)| for all |x| <= `bound`.
double bound_after_activation(const Graph& graph, const onnx::NodeProto& node, double bound) {
  const auto factor = [&](std::string_view name, double usual) {
    return std::max(std::abs(real_of(node, name, usual)), 1.0);
  };
  if (is_op(node, {"Identity", "Relu", "Gelu", "HardSwish", "Mish", "Abs", "Neg"})) return bound;
  if (is_op(node, {"Sigmoid", "HardSigmoid", "Tanh", "Erf", "Softsign"})) return 1;
  if (is_op(node, {"LeakyRelu", "Elu", "Selu"}))
    return bound * factor("alpha", 2) * factor("gamma", 2);
  // Computed the plain way, it overflows fp16 from 11 on.
  if (is_op(node, {"Softplus"}) && bound < 10) return bound + 1;
  if (!is_op(node, {"Clip"})) return unbounded;
  const auto limit = [&](int input, std::string_view name, double if_unknown) {
    if (input_of(node, input).empty()) return real_of(node, name, 0);
    const std::vector<double>& entries = graph.entries(node.input(input));
    return entries.size() == 1 ? entries[0] : if_unknown;
  };
  return std::max({bound, limit(1, "min", unbounded), -limit(2, "max", -unbounded)});
}

std::optional<Passage> through_arithmetic(const Graph& graph, const onnx::NodeProto& node,
                                          int input, const Lane& lane) {
  const bool divides = node.op_type() == "Div";
  if (node.input_size() != 2 || (divides && input != 0)) return std::nullopt;
  const int other = 1 - input;
  const std::optional<Weights> weights = graph.weights(node.input(other));
  const Sizes dims = graph.outline(node.input(other));
  const bool is_scalar = dims.empty() && graph.entries(node.input(other)).size() == 1;
  // Without the other's rank, it is not known to have as many channels.
  if (dims.empty() && !is_scalar) return std::nullopt;
  const std::int64_t channels = std::ssize(dims) >= -lane.axis ? *(dims.end() + lane.axis) : 1;
  Passage passage{{input},
                  {},
                  lane.axis,
                  lane.rank > 0 ? std::max<int>(lane.rank, static_cast<int>(dims.size())) : 0};
  double operand = lane.bound;
  if (std::ssize(dims) < -lane.axis || channels != lane.channels) {
    if (channels != 1) return std::nullopt;
    operand = largest_entry(graph, node.input(other));
    if (divides) operand = graph.entries(node.input(other)).size() == 1 ? 1 / operand : unbounded;
  } else if (weights) {
    operand = divides ? 1 : 0;
    passage.followers = {{other, static_cast<std::size_t>(std::ssize(dims) + lane.axis), operand}};
  } else if (divides) {
    return std::nullopt;
  } else {
    passage.inputs.push_back(other);
  }
  if (operand == unbounded) return std::nullopt;
  if (is_op(node, {"Mul", "Div"}))
    passage.bound = lane.bound * operand;
  else
    passage.bound =
        node.op_type() == "PRelu" ? lane.bound * std::max(operand, 1.0) : lane.bound + operand;
  return passage;
}

/// Has each input after the first follow the lane along its first axis, with these fills.
bool follow_inputs(const Graph& graph, const onnx::NodeProto& node, const Lane& lane,
                   const std::vector<double>& fills, Passage& passage) {
  for (int input = 1; input < node.input_size(); ++input) {
    if (node.input(input).empty()) continue;
    const std::optional<Weights> weights = graph.weights(node.input(input));
    if (input > std::ssize(fills) || !weights || weights->dims.empty() ||
        weights->dims[0] != lane.channels)
      return false;
    passage.followers.push_back({input, 0, fills[static_cast<std::size_t>(input - 1)]});
  }
  passage.bound = 0;
  return true;
}

bool resizes_only_space(const Graph& graph, const onnx::NodeProto& node, const Lane& lane) {
  const std::vector<double>& scales = graph.entries(input_of(node, graph.opset() < 11 ? 1 : 2));
  return std::ssize(scales) == lane.rank && scales[1] == 1 && input_of(node, 3).empty() &&
         list_of(node, "axes").empty() &&
         word_of(node, "coordinate_transformation_mode", "") != "tf_crop_and_resize";
}

bool reduces_only_space(const Graph& graph, const onnx::NodeProto& node, const Lane& lane) {
  Sizes axes = list_of(node, "axes");
  for (const double axis : graph.entries(input_of(node, 1))) axes.push_back(std::llround(axis));
  return !axes.empty() && integer_of(node, "keepdims", 1) == 1 &&
         std::ranges::all_of(
             axes, [&](std::int64_t axis) { return (axis < 0 ? axis + lane.rank : axis) >= 2; });
}

/// For the ops that take their channels along the second axis.
bool passes_channels_first(const Graph& graph, const onnx::NodeProto& node, const Lane& lane,
                           Passage& passage) {
  if (is_op(node, {"MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"})) return true;
  if (is_op(node, {"ReduceMean", "ReduceMax"})) return reduces_only_space(graph, node, lane);
  if (is_op(node, {"Resize", "Upsample"})) {
    passage.bound *= 4;  // cubic interpolation overshoots
    return resizes_only_space(graph, node, lane);
  }
  if (is_op(node, {"BatchNormalization"}))
    return integer_of(node, "training_mode", 0) == 0 &&
           follow_inputs(graph, node, lane, {0, 0, 0, 1}, passage);
  // An added channel has no variance, so only epsilon keeps it from 0 / 0. A smaller one is 0 in
  // fp16.
  if (is_op(node, {"InstanceNormalization"}))
    return real_of(node, "epsilon", 1e-5) >= 1e-7 &&
           follow_inputs(graph, node, lane, {0, 0}, passage);
  if (is_op(node, {"Conv"})) {
    passage.is_depthwise = true;
    return lane.channels > 1 && integer_of(node, "group", 1) == lane.channels &&
           follow_inputs(graph, node, lane, {0, 0}, passage);
  }
  if (!is_op(node, {"Flatten"}) || integer_of(node, "axis", 1) != 1) return false;
  const Sizes dims = graph.outline(node.input(0));
  passage.axis = -1;
  passage.rank = 2;
  return dims.size() >= 2 &&
         std::all_of(dims.begin() + 2, dims.end(), [](std::int64_t size) { return size == 1; });
}

std::optional<Passage> passage_of_any_size(const Graph& graph, const onnx::NodeProto& node,
                                           int input, const Lane& lane) {
  if (is_op(node, {"Add", "Sub", "Sum", "Mul", "Div", "Max", "Min"}) ||
      (is_op(node, {"PRelu"}) && input == 0))
    return through_arithmetic(graph, node, input, lane);
  if (input != 0) return std::nullopt;
  Passage passage{{0}, {}, lane.axis, lane.rank, lane.bound};
  if (is_op(node, {"Transpose"})) {
    const Sizes order = list_of(node, "perm");
    const auto place = std::ranges::find(order, std::ssize(order) + lane.axis);
    passage.axis = static_cast<int>(place - order.end());
    passage.rank = static_cast<int>(order.size());
    return place != order.end() ? std::optional(passage) : std::nullopt;
  }
  if (const double bound = bound_after_activation(graph, node, lane.bound); bound != unbounded) {
    passage.bound = bound;
    return passage;
  }
  if (lane.rank + lane.axis != 1 || !passes_channels_first(graph, node, lane, passage))
    return std::nullopt;
  return passage;
}

}  // namespace

std::optional<Passage> passage_through(const Graph& graph, const onnx::NodeProto& node, int input,
                                       const Lane& lane) {
  constexpr double largest_bound = 1000;  // far inside fp16's range
  std::optional<Passage> passage = passage_of_any_size(graph, node, input, lane);
  return passage && passage->bound <= largest_bound ? passage : std::nullopt;
}

}  // namespace tensorpath::fix

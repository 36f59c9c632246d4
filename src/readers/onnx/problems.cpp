#include "readers/onnx/problems.hpp"

#include <algorithm>
#include <array>

#include "base/limits.hpp"
#include "base/numbers.hpp"
#include "base/pattern.hpp"
#include "base/text.hpp"
#include "readers/input/problems.hpp"

namespace tensorpath::onnx_model {
namespace {

OpKind kind_of_type(std::string_view type) {
  static const std::array<std::pair<Pattern, OpKind>, 10> kinds{{
      {Pattern("^((QLinear)?MatMul(Integer)?|Gemm|Einsum|Attention|LSTM|GRU|RNN)$"),
       OpKind::matmul},
      {Pattern("^(QLinear|Deform)?Conv(Integer|Transpose)?$"), OpKind::convolution},
      {Pattern("^BatchNormalization$"), OpKind::batch_norm},
      {Pattern("^InstanceNormalization$"), OpKind::instance_norm},
      {Pattern("^GroupNormalization$"), OpKind::group_norm},
      {Pattern("^(Layer|RMS)Normalization$"), OpKind::layer_norm},
      {Pattern("^(Log)?Softmax$"), OpKind::softmax},
      {Pattern("^(Max|Average)Pool$"), OpKind::pooling},
      {Pattern("^(Reduce|Global)"), OpKind::reduction},
      {Pattern("^(Add|Sub|Mul|Div|Pow|Min|Max|Sum|(Leaky|P)?Relu|(Hard)?Sigmoid|HardSwish|Tanh|"
               "Clip|Erf|Gelu|Exp|Sqrt|Neg|Abs|Where)$"),
       OpKind::elementwise},
  }};
  for (const auto& [pattern, kind] : kinds) {
    if (pattern.found_in(type)) return kind;
  }
  return OpKind::other;
}

std::int64_t whole(double size) { return static_cast<std::int64_t>(std::min(size, 1e18)); }
std::int64_t count_in(const Sizes& dims, std::size_t dropped) {
  return whole(product(
      {dims.begin(), dims.end() - static_cast<std::ptrdiff_t>(std::min(dropped, dims.size()))}));
}

std::optional<Convolution> convolution_in(const Node& node, const Sizes& weights) {
  if (weights.size() < 3 || node.op.name == "DeformConv") return std::nullopt;
  const bool transposed = node.op.name == "ConvTranspose";
  std::optional<Convolution> conv =
      convolution_of(node.input_dims(0), node.output_dims(), {weights.begin() + 2, weights.end()},
                     node.number("group", 1), transposed);
  if (!conv || conv->in_channels / conv->groups != weights[1]) return std::nullopt;
  const std::size_t axes = conv->kernel.size();
  const auto per_axis = [&](std::string_view attribute, std::int64_t usual) {
    Sizes sizes = node.list(attribute);
    sizes.resize(axes, usual);
    return sizes;
  };
  conv->stride = per_axis("strides", 1);
  conv->dilation = per_axis("dilations", 1);
  conv->padding = per_axis("pads", 0);
  for (std::size_t axis = 0; axis < axes && node.word("auto_pad", "").starts_with("SAME"); ++axis)
    conv->padding[axis] = whole(static_cast<double>(conv->dilation[axis]) *
                                static_cast<double>(conv->kernel[axis] - 1) / 2);
  conv->layout = Layout::channels_first;
  return conv;
}

/// Of two operands, with every axis named.
std::optional<Matmul> einsum_in(const Node& node) {
  static const Pattern form(R"(^([a-zA-Z]+),([a-zA-Z]+)->([a-zA-Z]*)$)");
  std::string equation = node.word("equation", "");
  std::erase(equation, ' ');
  const auto found = form.search(equation);
  if (!found) return std::nullopt;
  std::map<char, std::int64_t> sizes;
  for (std::size_t side = 0; side < 2; ++side) {
    const Sizes dims = node.input_dims(side);
    if (dims.size() != (*found)[side + 1].size()) return std::nullopt;
    for (std::size_t axis = 0; axis < dims.size(); ++axis)
      sizes[(*found)[side + 1][axis]] = dims[axis];
  }
  Matmul matmul;
  for (const auto& [letter, size] : sizes) {
    const auto is_in = [&found, wanted = letter](std::size_t part) {
      return (*found)[part].find(wanted) != std::string_view::npos;
    };
    std::int64_t* extent = is_in(1) ? &matmul.m : &matmul.n;
    if (is_in(1) && is_in(2))
      extent = is_in(3) ? &matmul.batch : &matmul.k;
    else if (!is_in(3))
      return std::nullopt;
    *extent = whole(product({*extent, size}));
  }
  return matmul;
}

std::optional<Matmul> matmul_in(const Node& node, const Sizes& right) {
  if (node.op.name == "Einsum") return einsum_in(node);
  const Sizes left = node.input_dims(0);
  const Sizes result = node.output_dims();
  if (left.empty() || right.empty()) return std::nullopt;
  if (node.op.name == "Gemm") {
    if (left.size() != 2 || result.size() != 2) return std::nullopt;
    const bool a_transposed = node.number("transA", 0) != 0;
    return Matmul{.m = result[0],
                  .n = result[1],
                  .k = left[a_transposed ? 0 : 1],
                  .a_transposed = a_transposed,
                  .b_transposed = node.number("transB", 0) != 0};
  }
  const std::int64_t n = right.size() > 1 ? right.back() : 1;
  // One matrix of weights serves all the leading axes as rows.
  if (right.size() <= 2) return Matmul{.m = count_in(left, 1), .n = n, .k = left.back()};
  const bool has_rows = left.size() > 1;
  return Matmul{.batch = count_in(result, has_rows ? 2 : 1),
                .m = has_rows ? left[left.size() - 2] : 1,
                .n = n,
                .k = left.back()};
}

using Parts = std::vector<std::pair<std::string_view, Matmul>>;

Parts recurrent_parts(const Node& node) {
  const Sizes data = node.input_dims(0);
  const Sizes state = node.input_dims(2);
  if (data.size() != 3 || state.size() != 3) return {};
  const std::size_t time = node.number("layout", 0) == 0 ? 0 : 1;
  return {{"input",
           {.batch = state[0],
            .m = count_in(data, 1),
            .n = state[1],
            .k = data[2],
            .b_transposed = true}},
          {"recurrence",
           {.batch = whole(product({state[0], data[time]})),
            .m = data[1 - time],
            .n = state[1],
            .k = state[2],
            .b_transposed = true}}};
}

Parts attention_parts(const Node& node) {
  const auto by_head = [&](std::size_t index, std::string_view attribute) {
    const Sizes dims = node.input_dims(index);
    const std::int64_t heads = node.number(attribute, 0);
    return dims.size() == 3 && heads > 0 ? Sizes{dims[0], heads, dims[1], dims[2] / heads} : dims;
  };
  const Sizes query = by_head(0, "q_num_heads");
  const Sizes value = by_head(2, "kv_num_heads");
  const Sizes past = node.input_dims(4);
  if (query.size() != 4 || value.size() != 4) return {};
  const std::int64_t keys = value[2] + (past.size() == 4 ? past[2] : 0);
  return {{"scores",
           {.batch = count_in(query, 2),
            .m = query[2],
            .n = keys,
            .k = query[3],
            .b_transposed = true}},
          {"values", {.batch = count_in(query, 2), .m = query[2], .n = value[3], .k = keys}}};
}

}  // namespace

std::vector<Node> with_problems(Node node) {
  Op& op = node.op;
  if (!node.obstacle.empty()) return {node};
  op.kind = kind_of_type(op.name);
  if (op.name == "Einsum" && node.inputs.size() == 1) op.kind = OpKind::reduction;
  const std::size_t second = node.second_operand();
  for (const std::size_t index : {std::size_t{0}, second}) {
    if (index < node.inputs.size() && node.inputs[index].dims &&
        product(node.input_dims(index)) > 0)
      op.inputs.push_back({.dims = node.input_dims(index), .type = node.inputs[index].type});
  }
  if (!node.multiplies()) return {node};
  std::vector<Node> nodes;
  Parts parts;
  if (op.name == "Attention")
    parts = attention_parts(node);
  else if (node.is_recurrent())
    parts = recurrent_parts(node);
  else if (op.kind == OpKind::convolution)
    op.convolution = convolution_in(node, node.input_dims(second));
  else if (!node.outputs.empty() && node.outputs[0].dims)
    op.matmul = matmul_in(node, node.input_dims(second));
  for (const auto& [name, matmul] : parts) {
    nodes.push_back(node);
    nodes.back().name.append(": ").append(name);
    nodes.back().op.matmul = matmul;
  }
  const bool shaped = op.inputs.size() == 2;
  if (nodes.empty()) nodes.push_back(std::move(node));
  for (Node& made : nodes) {
    if (made.op.flops() && made.op.is_sound()) continue;
    made.op = {.name = made.op.name, .kind = made.op.kind};
    made.obstacle = shaped ? "its sizes do not fit together, or have a form that is not covered"
                           : "the shape of an input is unknown or empty";
  }
  return nodes;
}

}  // namespace tensorpath::onnx_model

#include "ingest/profiles/onnxruntime/node_op.hpp"

#include <algorithm>

#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"
#include "ingest/profiles/tables/problems.hpp"

namespace tensorpath::onnxruntime {
namespace {

DataType element_type(std::string_view name) {
  if (name == "float") return DataType::fp32;
  if (name == "double") return DataType::fp64;
  if (name == "float16" || name == "MLFloat16") return DataType::fp16;
  if (name == "bfloat16" || name == "BFloat16") return DataType::bf16;
  return name == "int8" || name == "uint8" ? DataType::int8 : DataType::other;
}

/// Also as other tools rewrite them: 8.0 or "8".
Sizes dims_in(std::string_view list) {
  std::string plain(list);
  std::erase_if(plain, [](char c) { return c == '"' || is_space(c); });
  replace_all(plain, ".0,", ",");
  if (plain.ends_with(".0")) plain.resize(plain.size() - 2);
  return sizes_in(plain, ',');
}

std::vector<Tensor> tensors_in(std::string_view list) {
  static const Pattern tensor(R"re("(\w+)"\s*:\s*\[([^\]]*)\])re");
  std::vector<Tensor> tensors;
  while (const auto found = tensor.search(list)) {
    if (Sizes dims = dims_in((*found)[2]); !dims.empty())
      tensors.push_back({std::move(dims), {}, element_type((*found)[1])});
    list.remove_prefix(static_cast<std::size_t>(found->front().end() - list.begin()));
  }
  return tensors;
}

void add_convolution(Op& op, const Tensor& result, bool transposed) {
  if (op.inputs.size() < 2) return;
  const Sizes& input = op.inputs[0].dims;
  const Sizes& weight = op.inputs[1].dims;
  if (input.size() < 3 || weight.size() != input.size() || result.dims.size() != input.size())
    return;
  const std::int64_t groups = (transposed ? result.dims : input)[1] / weight[1];
  op.convolution =
      convolution_of(input, result.dims, {weight.begin() + 2, weight.end()}, groups, transposed);
}

/// Weights that the session packed ahead are not listed, so the result must tell their size.
void add_matmul(Op& op, const Tensor& result) {
  const Tensor left = op.inputs.front();
  if (left.dims.size() < 2 || result.dims.size() != left.dims.size() || left.elements() > 1e15 ||
      !std::equal(left.dims.begin(), left.dims.end() - 1, result.dims.begin()))
    return;
  Matmul matmul{.n = result.dims.back(), .k = left.dims.back()};
  matmul.m = static_cast<std::int64_t>(left.elements()) / matmul.k;
  if (op.inputs.size() > 1 && op.inputs[1].dims.size() > 2) {
    matmul.batch = matmul.m / left.dims.rbegin()[1];
    matmul.m = left.dims.rbegin()[1];
  }
  op.inputs = {left, {{matmul.k, matmul.n}, {}, left.type}};
  op.matmul = matmul;
}

/// Its weights are listed only if the session did not pack them, and its data may be channels-last.
void add_quantized_convolution(Op& op, Tensor result) {
  Tensor data = op.inputs.front();
  const auto weights = std::find_if(op.inputs.begin() + 1, op.inputs.end(), [&](const Tensor& in) {
    return in.dims.size() == data.dims.size();
  });
  if (weights == op.inputs.end() || data.dims.size() < 3 || result.dims.size() < 3) return;
  const bool is_last = result.dims.back() == weights->dims[0];
  if (is_last == (result.dims[1] == weights->dims[0])) return;
  for (Sizes* dims : {&data.dims, &result.dims}) {
    if (is_last) std::rotate(dims->begin() + 1, dims->end() - 1, dims->end());
  }
  op.inputs = {data, *weights};
  add_convolution(op, result, false);
}

/// As one product of each step's input and state with the four gates' weights.
void add_quantized_lstm(Op& op, const Sizes& result) {
  const Sizes data = op.inputs.front().dims;
  if (data.size() != 3 || result.size() != 4 || product(data) + product(result) > 1e15) return;
  op.matmul = Matmul{
      .batch = result[1], .m = data[0] * data[1], .n = 4 * result[3], .k = data[2] + result[3]};
  op.inputs = {{data}, {{op.matmul->k, op.matmul->n}}};
}

}  // namespace

Op node_op(std::string_view name, std::string_view type, std::string_view inputs,
           std::string_view outputs) {
  Op op{.name = std::string(type), .inputs = tensors_in(inputs), .source = std::string(name)};
  static const Pattern integer_matmul(
      "^(MatMulInteger(ToFloat)?|DynamicQuantizeMatMul|QLinearMatMul|QGemm)$");
  const std::vector<Tensor> results = tensors_in(outputs);
  const bool has_shapes = !op.inputs.empty() && !results.empty();
  if (type == "Conv" || type == "FusedConv" || type == "ConvTranspose") {
    op.kind = OpKind::convolution;
    if (has_shapes) add_convolution(op, results[0], type == "ConvTranspose");
  } else if (type == "MatMul" || type == "FusedMatMul" || type == "Gemm" || type == "FusedGemm") {
    op.kind = OpKind::matmul;
    if (has_shapes) add_matmul(op, results[0]);
  } else if (integer_matmul.found_in(type)) {
    op.kind = OpKind::matmul;
    if (has_shapes) add_matmul(op, results[0]);
    for (Tensor& input : op.inputs) input.type = DataType::int8;
  } else if (type == "DynamicQuantizeLSTM") {
    op.kind = OpKind::matmul;
    if (has_shapes) add_quantized_lstm(op, results[0].dims);
    for (Tensor& input : op.inputs) input.type = DataType::int8;
  } else if (type == "QLinearConv") {
    op.kind = OpKind::convolution;
    if (has_shapes) add_quantized_convolution(op, results[0]);
  } else if (type == "ConvInteger") {
    op.kind = OpKind::convolution;
    if (has_shapes) add_convolution(op, results[0], false);
  }
  return op;
}

}  // namespace tensorpath::onnxruntime

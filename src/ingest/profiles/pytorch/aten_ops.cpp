#include "ingest/profiles/pytorch/aten_ops.hpp"

#include <algorithm>
#include <array>

#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"
#include "ingest/profiles/pytorch/aten_convolutions.hpp"
#include "ingest/profiles/pytorch/op_arguments.hpp"

namespace tensorpath::pytorch {
namespace {

constexpr std::string_view aten = "aten::";

/// Whether the last two axes are stored by column, and the stride between rows or columns. PyTorch
/// copies an operand that is neither, and then the kernel sees it packed.
std::pair<bool, std::int64_t> storage_of(const Tensor& matrix) {
  const std::size_t rank = matrix.dims.size();
  if (matrix.strides.size() != rank) return {false, 0};
  const std::int64_t row = matrix.strides[rank - 2];
  const std::int64_t column = matrix.strides[rank - 1];
  if (column == 1 && row >= matrix.dims[rank - 1]) return {false, row};
  return row == 1 ? std::pair{true, column} : std::pair<bool, std::int64_t>{false, 0};
}

std::optional<Matmul> matmul_of(std::string_view name, const OpArguments& arguments) {
  const std::size_t first = contains(name, "add") ? 1 : 0;
  const Tensor* a = arguments.tensor(first);
  const Tensor* b = arguments.tensor(first + 1);
  if (a == nullptr || b == nullptr) return std::nullopt;
  const std::size_t rank = a->dims.size();
  if (rank < 2 || rank > 3 || b->dims.size() != rank || a->dims[rank - 1] != b->dims[rank - 2]) {
    return std::nullopt;
  }
  Matmul matmul{.batch = rank == 3 ? a->dims[0] : 1,
                .m = a->dims[rank - 2],
                .n = b->dims[rank - 1],
                .k = a->dims[rank - 1]};
  std::tie(matmul.a_transposed, matmul.a_stride) = storage_of(*a);
  std::tie(matmul.b_transposed, matmul.b_stride) = storage_of(*b);
  if (a->type == DataType::fp4) matmul.k *= 2;  // its element is a pair
  return matmul;
}

std::optional<Attention> attention_of(std::string_view name, const OpArguments& arguments) {
  const std::size_t first = contains(name, "backward") ? 1 : 0;
  const Tensor* query = arguments.tensor(first);
  const Tensor* key = arguments.tensor(first + 1);
  if (query == nullptr || key == nullptr || query->dims.size() != 4 || key->dims.size() != 4) {
    return std::nullopt;
  }
  // cuDNN's op takes [batch, heads, length, width], and the others [batch, length, heads, width].
  const std::size_t length = contains(name, "cudnn") ? 2 : 1;
  const auto size = [](const Tensor* tensor, std::size_t axis) {
    return static_cast<double>(tensor->dims[axis]);
  };
  return Attention{size(query, 0) * size(query, 3 - length), size(query, length), size(key, length),
                   size(query, 3)};
}

/// The place of `is_causal`, or of the kind of mask, among an attention op's arguments.
std::size_t causal_position(std::string_view name) {
  const bool backward = contains(name, "backward");
  if (contains(name, "cudnn")) return backward ? 14 : 10;
  if (contains(name, "flash")) return backward ? 11 : 8;
  return backward ? 14 : 9;
}

/// What the model asks for: the scores that a backward kernel works out again do not count.
double attention_flops(std::string_view name, const Attention& attention,
                       const OpArguments& arguments) {
  const bool halved =
      attention.queries == attention.keys && arguments.flag(causal_position(name)) == true;
  return (contains(name, "backward") ? 8 : 4) * attention.heads * attention.queries *
         attention.keys * attention.width * (halved ? 0.5 : 1);
}

/// Of products whose second operand is a stack of experts, or is packed.
std::optional<double> other_product_flops(std::string_view name, const OpArguments& arguments) {
  const Tensor* a = arguments.tensor(0);
  const Tensor* b = arguments.tensor(1);
  if (a == nullptr || b == nullptr) return std::nullopt;
  const auto times = [&](std::int64_t columns) {
    return 2 * a->elements() * static_cast<double>(columns);
  };
  if (name.starts_with("aten::_grouped_mm") || name.starts_with("aten::_scaled_grouped_mm")) {
    // The groups of a stack on the left share out the columns.
    const bool shares_columns = a->dims.size() == 3 && b->dims.size() == 2;
    return times(b->dims.back()) / (shares_columns ? static_cast<double>(a->dims[0]) : 1);
  }
  if (name == "aten::_weight_int8pack_mm") return times(b->dims[0]);
  const Tensor* scales = arguments.tensor(3);  // [groups, columns, 2]
  if (name == "aten::_weight_int4pack_mm" && scales != nullptr && scales->dims.size() == 3)
    return times(scales->dims[1]);
  return std::nullopt;
}

}  // namespace

OpKind kind_of_op(std::string_view name) {
  using enum OpKind;
  static const std::array<std::pair<Pattern, OpKind>, 11> kinds{{
      {Pattern("^(mm|addmm_?|bmm|baddbmm_?|_addmm_activation|_scaled_mm(_v2)?|_int_mm)$"), matmul},
      {Pattern("^_(cudnn|flash|efficient)_attention_(forward|backward)$"), attention},
      {Pattern("^instance_norm$"), instance_norm},
      {Pattern("batch_norm"), batch_norm},
      {Pattern("group_norm"), group_norm},
      {Pattern("layer_norm|rms_norm"), layer_norm},
      {Pattern("^_(log_|safe_|masked_)?softmax"), softmax},
      {Pattern("max_pool"), pooling},
      {Pattern("^(sum|mean)$"), reduction},
      {Pattern("^(copy_|cat)$"), copy},
      {Pattern(
           "^(add|sub|mul|div|neg|where|masked_fill|clamp(_min)?|relu|threshold|leaky_relu|gelu|"
           "silu|mish|elu|sigmoid|tanh|hardtanh|hardswish|hardsigmoid|native_dropout|"
           "_masked_scale|fill)(_|_backward)?$"),
       elementwise},
  }};
  if (name == own_convolution_op) return convolution;
  if (!name.starts_with(aten)) return other;
  name.remove_prefix(aten.size());
  if (is_convolution(name)) return convolution;
  for (const auto& [pattern, kind] : kinds) {
    if (pattern.found_in(name)) return kind;
  }
  return other;
}

bool needs_gpu(std::string_view name) {
  static const Pattern gpu(
      R"(^(aten::)?_?(cudnn_|miopen_|(flash|efficient)_attention_|native_dropout$)|^nccl:|^triton_|^(cuda|hip)Launch)");
  return gpu.found_in(name);
}

Op describe_op(std::string_view name, const RawEvent& inputs) {
  const OpArguments arguments(inputs);
  Op op{.name = std::string(name),
        .kind = kind_of_op(name),
        .backward = contains(name, "backward"),
        .inputs = arguments.tensors(),
        .launch_settings = unescape(inputs.launch_settings)};
  if (op.is_own()) describe_own_convolution(arguments, op);
  if (op.kind == OpKind::other) op.other_flops = other_product_flops(name, arguments);
  if (op.kind == OpKind::other || op.is_own()) return op;
  name.remove_prefix(aten.size());
  if (op.kind == OpKind::matmul) op.matmul = matmul_of(name, arguments);
  if (op.kind == OpKind::attention) op.attention = attention_of(name, arguments);
  if (op.attention) op.other_flops = attention_flops(name, *op.attention, arguments);
  if (op.kind == OpKind::convolution) describe_convolution(name, arguments, op);
  return op;
}

}  // namespace tensorpath::pytorch

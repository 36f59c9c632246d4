#include "ingest/profiles/xla/fusions.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"
#include "ingest/profiles/xla/wire_fields.hpp"

namespace tensorpath::xla {
namespace {

// The numbers of the fields in hlo.proto and xla_data.proto.
constexpr std::uint64_t program_module = 1;
constexpr std::uint64_t module_name = 1;
constexpr std::uint64_t module_computation = 3;
constexpr std::uint64_t computation_instruction = 2;
constexpr std::uint64_t computation_id = 5;
constexpr std::uint64_t instruction_name = 1;
constexpr std::uint64_t instruction_opcode = 2;
constexpr std::uint64_t instruction_shape = 3;
constexpr std::uint64_t instruction_metadata = 7;
constexpr std::uint64_t instruction_dot_axes = 30;
constexpr std::uint64_t instruction_id = 35;
constexpr std::uint64_t instruction_operands = 36;
constexpr std::uint64_t instruction_callees = 38;
constexpr std::uint64_t instruction_backend = 43;
constexpr std::uint64_t instruction_precision = 51;
constexpr std::uint64_t metadata_label = 2;
constexpr std::uint64_t shape_type = 2;
constexpr std::uint64_t shape_sizes = 3;
constexpr std::uint64_t axes_left_summed = 1;
constexpr std::uint64_t axes_right_summed = 2;
constexpr std::uint64_t axes_left_batch = 3;
constexpr std::uint64_t precision_algorithm = 2;

std::vector<std::uint64_t> packed_numbers(std::string_view message, std::uint64_t tag) {
  std::string_view packed = field_of(message, tag).bytes;
  std::vector<std::uint64_t> numbers;
  while (const std::optional<std::uint64_t> number = take_varint(packed))
    numbers.push_back(*number);
  return numbers;
}

DataType type_numbered(std::uint64_t primitive_type) {
  using enum DataType;
  static const std::map<std::uint64_t, DataType> types{{2, int8},  {10, fp16}, {11, fp32},
                                                       {12, fp64}, {16, bf16}, {19, fp8},
                                                       {20, fp8},  {24, fp8},  {25, fp8}};
  const auto found = types.find(primitive_type);
  return found == types.end() ? other : found->second;
}

/// With no sizes if they are beyond any real tensor's.
Tensor tensor_shaped(std::string_view shape) {
  // Many dots can share one operand, so its shape must be quick to read.
  constexpr std::size_t most_bytes = 4096;
  constexpr std::size_t most_axes = 32;
  constexpr double most_elements = 0x1p40;
  if (shape.size() > most_bytes) return {};
  Tensor tensor{.type = type_numbered(field_of(shape, shape_type).number)};
  double elements = 1;
  for (const std::uint64_t size : packed_numbers(shape, shape_sizes)) {
    elements *= static_cast<double>(size);
    if (size == 0 || elements > most_elements || tensor.dims.size() == most_axes)
      return {.type = tensor.type};
    tensor.dims.push_back(static_cast<std::int64_t>(size));
  }
  return tensor;
}

using ShapesById = std::map<std::uint64_t, std::string_view>;

/// A dot's algorithm may convert its operands. Unknown for one that splits them into several parts.
DataType type_multiplied(std::uint64_t algorithm, DataType stored) {
  using enum DataType;
  const std::array types{stored, fp8, fp8, fp16, fp16, bf16, bf16};
  return algorithm < types.size() ? types[algorithm] : unknown;
}

/// Nothing if it is damaged, or if its type cannot be told.
std::optional<Op> dot_of(std::string_view instruction, const ShapesById& shapes) {
  const std::vector<std::uint64_t> operands = packed_numbers(instruction, instruction_operands);
  if (operands.size() != 2 || !shapes.contains(operands[0]) || !shapes.contains(operands[1]))
    return std::nullopt;
  Tensor left = tensor_shaped(shapes.at(operands[0]));
  Tensor right = tensor_shaped(shapes.at(operands[1]));
  const std::string_view precision = field_of(instruction, instruction_precision).bytes;
  for (Tensor* operand : {&left, &right})
    operand->type = type_multiplied(field_of(precision, precision_algorithm).number, operand->type);
  const std::string_view axes = field_of(instruction, instruction_dot_axes).bytes;
  const auto sums_last_axis = [&](const Tensor& operand, std::uint64_t tag) {
    return std::ranges::count(packed_numbers(axes, tag), operand.dims.size() - 1) > 0;
  };
  const auto elements_along = [&](std::uint64_t tag) {
    double elements = 1;
    for (const std::uint64_t axis : packed_numbers(axes, tag))
      elements *= axis < left.dims.size() ? static_cast<double>(left.dims[axis]) : 0;
    return elements;
  };
  const double batch = elements_along(axes_left_batch);
  const double k = elements_along(axes_left_summed);
  if (left.type != right.type || left.type == DataType::unknown || !(batch * k >= 1) ||
      batch * k > std::min(left.elements(), right.elements()))
    return std::nullopt;
  const auto whole = [](double size) { return static_cast<std::int64_t>(size); };
  Op op{.name = "xla::triton_dot", .kind = OpKind::matmul, .inputs = {left, right}};
  op.matmul = Matmul{.batch = whole(batch),
                     .m = whole(left.elements() / (batch * k)),
                     .n = whole(right.elements() / (batch * k)),
                     .k = whole(k),
                     .a_transposed = !sums_last_axis(left, axes_left_summed),
                     .b_transposed = sums_last_axis(right, axes_right_summed)};
  return op.is_sound() ? std::optional(op) : std::nullopt;
}

/// Of a computation, with those that it calls.
struct Contents {
  bool is_opaque = false;  ///< It may multiply or communicate, other than by one dot.
  std::optional<Op> dot;

  void add(const Contents& part) {
    is_opaque |= part.is_opaque || (dot && part.dot);
    if (!dot) dot = part.dot;
  }
};

using ContentsById = std::map<std::uint64_t, Contents>;

/// Callees come before their callers, as operands do before their users.
Contents contents_of(std::string_view instruction, const ShapesById& shapes,
                     const ContentsById& computations) {
  static const Pattern opaque(R"(^$|dot|convolution|custom|all-|collective|reduce-scatter)");
  const std::string_view opcode = field_of(instruction, instruction_opcode).bytes;
  Contents contents;
  if (opcode == "dot") contents.dot = dot_of(instruction, shapes);
  contents.is_opaque = !contents.dot && opaque.found_in(opcode);
  const std::vector<std::uint64_t> callees = packed_numbers(instruction, instruction_callees);
  for (const std::uint64_t callee : callees) {
    const auto found = computations.find(callee);
    contents.add(found == computations.end() ? Contents{.is_opaque = true} : found->second);
  }
  contents.is_opaque |= opcode == "fusion" && callees.empty();
  return contents;
}

std::optional<Op> op_of_fusion(std::string_view instruction, const Contents& contents) {
  constexpr std::size_t longest_label = 1000;
  const bool by_triton = contains(field_of(instruction, instruction_backend).bytes, "\"__triton");
  if (contents.is_opaque || (contents.dot && !by_triton)) return std::nullopt;
  Op op = contents.dot.value_or(Op{.name = "xla::fusion"});
  const std::string_view metadata = field_of(instruction, instruction_metadata).bytes;
  op.source = field_of(metadata, metadata_label).bytes.substr(0, longest_label);
  op.backward = contains(op.source, "transpose(jvp");
  return op;
}

}  // namespace

void Fusions::add_program(std::string_view proto) {
  constexpr std::size_t longest_name = 256;
  std::string_view module = field_of(proto, program_module).bytes;
  const std::string_view name = field_of(module, module_name).bytes.substr(0, longest_name);
  ContentsById computations;
  while (const std::optional<WireField> computation = take_field(module)) {
    if (computation->tag != module_computation) continue;
    Contents whole;
    ShapesById shapes;
    std::string_view rest = computation->bytes;
    while (const std::optional<WireField> field = take_field(rest)) {
      if (field->tag != computation_instruction) continue;
      const std::string_view instruction = field->bytes;
      const Contents contents = contents_of(instruction, shapes, computations);
      if (field_of(instruction, instruction_opcode).bytes == "fusion")
        add(name, field_of(instruction, instruction_name).bytes,
            op_of_fusion(instruction, contents));
      shapes[field_of(instruction, instruction_id).number] =
          field_of(instruction, instruction_shape).bytes;
      whole.add(contents);
    }
    whole.is_opaque |= !rest.empty();
    computations[field_of(computation->bytes, computation_id).number] = std::move(whole);
  }
}

void Fusions::add(std::string_view module, std::string_view fusion, const std::optional<Op>& op) {
  constexpr std::size_t most_fusions = 250'000;
  std::pair<std::string, std::string> key(module, fusion);
  std::ranges::replace_if(key.second, [](char c) { return c == '.' || c == '-'; }, '_');
  const auto found = by_module_and_kernel_.find(key);
  if (found == by_module_and_kernel_.end()) {
    if (by_module_and_kernel_.size() < most_fusions)
      by_module_and_kernel_.emplace(std::move(key), op);
    return;
  }
  // A function is compiled again for each shape, under one name. Only what they share holds.
  std::optional<Op>& known = found->second;
  if (known == op) return;
  if (known && op && known->name == op->name && known->type() == op->type()) {
    Op shared{.name = op->name, .kind = op->kind};
    if (!op->inputs.empty()) shared.inputs = {{.type = op->type()}};
    known = std::move(shared);
  } else {
    known.reset();
  }
}

const Op* Fusions::find(const std::string& module, const std::string& kernel) const {
  const auto found = by_module_and_kernel_.find({module, kernel});
  if (found == by_module_and_kernel_.end()) return nullptr;
  const std::optional<Op>& op = found->second;
  return op ? &*op : nullptr;
}

}  // namespace tensorpath::xla

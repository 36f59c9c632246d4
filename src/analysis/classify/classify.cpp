#include "analysis/classify/classify.hpp"

#include <string>
#include <unordered_map>

#include "analysis/classify/inductor.hpp"
#include "analysis/classify/name_table.hpp"
#include "analysis/classify/plain_name.hpp"
#include "core/base/data_table.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"
#include "hardware/catalogue/capabilities.hpp"

namespace tensorpath {
namespace {

int oldest_architecture(std::string_view name) {
  static const Pattern numbered(
      R"(^(?:cutlass\w*::\w+<)?(?:sm|nvjet_sm|deep_gemm::sm|cutlass_|cutlass3x_sm)(\d{2,3})_)");
  if (const auto found = numbered.search(name)) return parse_number<int>((*found)[1]).value_or(0);
  return parse_number<int>(look_up("architecture", name)).value_or(0);
}

void read_geometry(std::string_view name, Kernel& kernel) {
  static const Pattern alignment(R"(_align(\d{1,2})\b)");
  static const Pattern tile(R"((?:_|tilesize)([1-9]\d{0,2})x([1-9]\d{0,2})[_x])");
  if (const auto found = alignment.search(name)) {
    kernel.alignment = parse_number<int>((*found)[1]).value_or(0);
  }
  if (const auto found = tile.search(name); found && kernel.role == Role::matmul) {
    kernel.tile = {parse_number<int>((*found)[1]).value_or(0),
                   parse_number<int>((*found)[2]).value_or(0)};
  }
}

constexpr std::string_view matrix_if_recent = "matrix-if-recent";

/// By its family or, failing that, by the list of other projects' Triton kernels.
std::string_view unit_of_name(std::string_view plain) {
  static const auto triton_units = [] {
    std::unordered_map<std::string_view, std::string_view> units;
    for (const DataRow& row : data_rows(data::triton_kernels))
      units.emplace(row[1], row[0] == "matrix" ? matrix_if_recent : row[0]);
    return units;
  }();
  if (const std::string_view unit = look_up("unit", plain); !unit.empty()) return unit;
  if (plain.ends_with(".kd")) plain.remove_suffix(3);
  const auto found = triton_units.find(plain);
  return found == triton_units.end() ? "" : found->second;
}

/// Whether its source is known to compile to plain arithmetic on a GPU as old as this.
bool may_lack_matrix_code(const Kernel& named, const Device& device) {
  const Capabilities can = capabilities_of(device);
  return can.known() && !can.takes(DataType::bf16) &&
         unit_of_name(plain_name(named.name)) == matrix_if_recent;
}

/// For a source that has matrix instructions only where it is compiled for a recent Instinct GPU.
std::optional<Unit> unit_by_amd_target(const Kernel& named, const Device& device) {
  if (named.unit != Unit::unknown || !device.is_amd()) return std::nullopt;
  const Capabilities can = capabilities_of(device);
  if (!can.known() || look_up("unit", plain_name(named.name)) != "matrix-from-cdna3")
    return std::nullopt;
  return can.has(Feature::fp64_matrix) && can.takes(DataType::fp8) ? Unit::matrix : Unit::plain;
}

std::optional<Unit> unit_by_counters(const Kernel& named, Unit expected, Counted counted,
                                     const Device& device) {
  if (counted == Counted::nothing) return std::nullopt;
  const Capabilities can = capabilities_of(device);
  switch (counted) {
    case Counted::matrix:
      return Unit::matrix;
    case Counted::idle:
      return Unit::plain;
    case Counted::pipe_used:
      if (!can.has(Feature::fp16_in_tensor_pipe) || expected == Unit::matrix) return Unit::matrix;
      break;
    case Counted::no_hmma: {
      const bool would_show = (is_16_bit(named.type) || is_32_bit(named.type)) &&
                              !can.has(Feature::partial_hmma_counter);
      const bool has_only_hmma = can.matrix_types.size() == 1;
      if (would_show || expected == Unit::plain || has_only_hmma) return Unit::plain;
      break;
    }
    case Counted::nothing:
      break;
  }
  return std::nullopt;
}

}  // namespace

Kernel classify_name(std::string_view name) {
  const std::string plain = plain_name(name);
  Kernel kernel;
  kernel.name = name;
  const std::string_view unit = unit_of_name(plain);
  kernel.unit = unit == matrix_if_recent
                    ? Unit::matrix
                    : enum_named<Unit>(unit_names, unit).value_or(Unit::unknown);
  kernel.evidence = kernel.unit == Unit::unknown ? Evidence::none : Evidence::name;
  kernel.named_for_matrix_units = kernel.unit == Unit::matrix;
  kernel.role = role_by("role", plain);
  kernel.type =
      enum_named<DataType>(data_type_names, look_up("type", plain)).value_or(DataType::unknown);
  kernel.framework = enum_named<Framework>(framework_ids, look_up("framework", plain))
                         .value_or(Framework::unknown);
  kernel.vendor = enum_named<Vendor>(vendor_ids, look_up("vendor", plain)).value_or(Vendor::other);
  kernel.oldest_architecture = oldest_architecture(plain);
  read_geometry(plain, kernel);
  return kernel;
}

DataType matrix_type(const MachineCode& code) {
  if (code.matrix.empty()) return DataType::unknown;
  const std::string& inputs = code.matrix.front().inputs;
  if (std::ranges::count(code.matrix, inputs, &MatrixInstruction::inputs) < std::ssize(code.matrix))
    return DataType::unknown;
  return enum_named<DataType>(data_type_names, inputs).value_or(DataType::unknown);
}

Verdict classify_launch(const Kernel& named, const Launch& launch, const Op* op,
                        const MachineCode* code, const Device& device) {
  Verdict verdict{named.unit, named.evidence};
  if (named.unit == Unit::matrix && may_lack_matrix_code(named, device)) verdict = {};
  if (const std::optional<Unit> unit = unit_by_amd_target(named, device))
    verdict = {*unit, Evidence::name};
  if (code != nullptr && named.unit != Unit::communication)
    verdict = {code->matrix.empty() ? Unit::plain : Unit::matrix, Evidence::machine_code};
  const std::optional<Unit> counted = unit_by_counters(named, verdict.unit, launch.counted, device);
  if (counted && named.unit != Unit::communication) verdict = {*counted, Evidence::counters};
  // A GTX 16 runs matrix instructions on its ordinary cores.
  if (device.tensor_cores == false &&
      (verdict.unit == Unit::matrix || verdict.unit == Unit::unknown)) {
    return {Unit::plain, Evidence::device};
  }
  if (verdict.unit == Unit::unknown && named.name.starts_with("triton_")) {
    return classify_inductor(named.name, launch, op, device);
  }
  if (verdict.unit == Unit::unknown && named.role == Role::other && op != nullptr &&
      device.vendor != Vendor::other && unit_by("gpu-op", op->name) == Unit::plain)
    return {Unit::plain, Evidence::op};
  if (verdict.unit == Unit::unknown && op != nullptr && op->kind == OpKind::matmul &&
      look_up("gpu-op", op->name) == "triton-dot")
    return classify_triton_dot(*op, device);
  return verdict;
}

}  // namespace tensorpath

#include "classify/classify.hpp"

#include <map>
#include <string>
#include <vector>

#include "base/data_table.hpp"
#include "base/numbers.hpp"
#include "base/pattern.hpp"
#include "base/text.hpp"
#include "classify/inductor.hpp"
#include "classify/plain_name.hpp"

namespace tensorpath {
namespace {

std::string_view look_up(std::string_view property, std::string_view name) {
  using Rows = std::vector<std::pair<Pattern, std::string_view>>;
  static const std::map<std::string_view, Rows> table = [] {
    std::map<std::string_view, Rows> by_property;
    for (const DataRow& row : data_rows(data::kernel_names)) {
      by_property[row[0]].emplace_back(Pattern(row[2]), row[1]);
    }
    return by_property;
  }();
  for (const auto& [pattern, value] : table.at(property)) {
    if (pattern.found_in(name)) return value;
  }
  return {};
}

int oldest_architecture(std::string_view name) {
  static const Pattern numbered(
      R"(^(?:cutlass\w*::\w+<)?(?:sm|nvjet_sm|cutlass_|cutlass3x_sm)(\d{2,3})_)");
  if (const auto found = numbered.search(name)) return parse_number<int>((*found)[1]).value_or(0);
  constexpr std::array<std::pair<std::string_view, int>, 4> prefixes{
      {{"maxwell_", 50},
       {"volta_", architecture::volta},
       {"turing_", architecture::turing},
       {"ampere_", architecture::ampere}}};
  for (const auto& [prefix, capability] : prefixes) {
    if (name.starts_with(prefix)) return capability;
  }
  return 0;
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

}  // namespace

Kernel classify_name(std::string_view name) {
  const std::string plain = plain_name(name);
  Kernel kernel;
  kernel.name = name;
  kernel.unit = enum_named<Unit>(unit_names, look_up("unit", plain)).value_or(Unit::unknown);
  kernel.evidence = kernel.unit == Unit::unknown ? Evidence::none : Evidence::name;
  kernel.named_for_matrix_units = kernel.unit == Unit::matrix;
  kernel.role = enum_named<Role>(role_names, look_up("role", plain)).value_or(Role::other);
  kernel.type =
      enum_named<DataType>(data_type_names, look_up("type", plain)).value_or(DataType::unknown);
  kernel.framework = enum_named<Framework>(framework_ids, look_up("framework", plain))
                         .value_or(Framework::unknown);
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
  if (code != nullptr && named.unit != Unit::communication)
    verdict = {code->matrix.empty() ? Unit::plain : Unit::matrix, Evidence::machine_code};
  // A GTX 16 runs matrix instructions on its ordinary cores.
  if (device.tensor_cores == false &&
      (verdict.unit == Unit::matrix || verdict.unit == Unit::unknown)) {
    return {Unit::plain, Evidence::device};
  }
  if (verdict.unit == Unit::unknown && named.name.starts_with("triton_")) {
    return classify_inductor(named.name, launch, op, device);
  }
  return verdict;
}

}  // namespace tensorpath

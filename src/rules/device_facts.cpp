#include "rules/device_facts.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace tensorpath {

std::vector<std::string> matrix_types(const Device& device) {
  if (device.amx_takes_fp16) return {"fp16", "bf16", "int8"};
  if (device.hardware_isa == Isa::amx) return {"bf16", "int8"};
  if (device.tensor_cores != true) return {};
  std::vector<std::string> types{"fp16"};
  if (device.architecture >= architecture::ampere) types.insert(types.end(), {"bf16", "TF32"});
  if (device.architecture >= architecture::ada) types.emplace_back("fp8");
  if (device.architecture >= architecture::xavier) types.emplace_back("int8");
  return types;
}

std::string describe_tensor_cores(const Device& device) {
  if (device.tensor_cores != true) return device.tensor_cores == false ? "no Tensor Cores" : "";
  return fmt::format(
      "{}Tensor Cores, which take {}",
      device.tensor_core_count > 0 ? fmt::format("{} ", device.tensor_core_count) : "",
      join_list(matrix_types(device)));
}

}  // namespace tensorpath

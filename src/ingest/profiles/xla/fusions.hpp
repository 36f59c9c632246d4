#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "core/model/op.hpp"

namespace tensorpath::xla {

/// What the kernels that XLA generated compute. Their names, such as fusion_22, do not tell.
class Fusions {
 public:
  /// A compiled program: an HloProto, as hlo.proto in OpenXLA has it.
  void add_program(std::string_view proto);
  /// Null if the programs do not settle it.
  [[nodiscard]] const Op* find(const std::string& module, const std::string& kernel) const;

 private:
  void add(std::string_view module, std::string_view fusion, const std::optional<Op>& op);

  std::map<std::pair<std::string, std::string>, std::optional<Op>> by_module_and_kernel_;
};

}  // namespace tensorpath::xla

#include "analysis/classify/inductor.hpp"

#include <algorithm>
#include <array>

#include "core/base/text.hpp"
#include "hardware/catalogue/capabilities.hpp"

namespace tensorpath {
namespace {

bool mentions(std::string_view name, std::initializer_list<std::string_view> ops) {
  return std::ranges::any_of(ops, [&](std::string_view op) { return contains(name, op); });
}

bool mentions_matmul(std::string_view name) {
  return mentions(name, {"_mm_", "_addmm_", "_bmm_", "_baddbmm_", "_matmul_", "_linear_"});
}

/// A reduction that names a matmul usually just adds its bias. With `native_matmul` on, it may be
/// the matmul itself, and then it is tiled in two dimensions.
Verdict classify_reduction(std::string_view name, const Launch& launch, const Op* op) {
  if (contains(name, "_fused_") && !mentions_matmul(name)) return {Unit::plain, Evidence::name};
  if (op != nullptr && !op->launch_settings.empty()) {
    return contains(op->launch_settings, "YBLOCK") ? Verdict{}
                                                   : Verdict{Unit::plain, Evidence::arguments};
  }
  // tl.dot stages both operands in shared memory, and its smallest tiles are 16 x 16 x 2 bytes.
  const bool too_small_for_dot = launch.shared_bytes.value_or(1024) < 1024;
  return too_small_for_dot ? Verdict{Unit::plain, Evidence::arguments} : Verdict{};
}

Verdict classify_template(std::string_view name, const Op* op, const Device& device) {
  const bool multiplies = mentions_matmul(name) || mentions(name, {"_convolution_", "_attention_"});
  return multiplies && op != nullptr ? classify_triton_dot(*op, device) : Verdict{};
}

}  // namespace

Verdict classify_triton_dot(const Op& op, const Device& device) {
  const bool narrow = is_16_bit(op.type()) || op.type() == DataType::fp8;
  const bool is_matrix = narrow && capabilities_of(device).takes(DataType::bf16);
  return is_matrix ? Verdict{Unit::matrix, Evidence::arguments} : Verdict{};
}

Verdict classify_inductor(std::string_view name, const Launch& launch, const Op* op,
                          const Device& device) {
  if (op != nullptr && !op->name.starts_with("triton_")) op = nullptr;
  // Older versions call every kernel `triton_`, and only the op around it has the full name.
  if (op != nullptr && (name == "triton_" || name.starts_with("triton__"))) name = op->name;
  if (name.starts_with("triton_poi_") || name.starts_with("triton_for_")) {
    return {Unit::plain, Evidence::arguments};
  }
  if (name.starts_with("triton_red_") || name.starts_with("triton_per_")) {
    return classify_reduction(name, launch, op);
  }
  return name.starts_with("triton_tem_") ? classify_template(name, op, device) : Verdict{};
}

}  // namespace tensorpath

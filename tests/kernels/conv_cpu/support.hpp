#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <memory>
#include <string_view>
#include <vector>

#include "../reference.hpp"
#include "kernels/conv_cpu/backend.hpp"

namespace tensorpath::conv::testing {

/// Exactly as long as its content, so that AddressSanitizer sees any access past it.
class Memory {
 public:
  /// Every element of it is a NaN.
  explicit Memory(std::size_t size) : Memory(Bytes(size, std::byte{0xff})) {}
  explicit Memory(const Bytes& content)
      : size_(content.size()), data_(static_cast<std::byte*>(::operator new(size_, alignment))) {
    std::ranges::copy(content, data_.get());
  }

  [[nodiscard]] void* data() const { return data_.get(); }
  [[nodiscard]] Bytes bytes() const { return {data_.get(), data_.get() + size_}; }

 private:
  static constexpr std::align_val_t alignment{64};
  struct Free {
    void operator()(std::byte* data) const { ::operator delete(data, alignment); }
  };

  std::size_t size_;
  std::unique_ptr<std::byte, Free> data_;
};

/// The result's bytes, from a Runner or a Plan.
template <typename Planned>
Bytes result_of(const Planned& planned, const Example& example, bool swaps_operands = false) {
  const Type type = example.problem.type;
  const Memory first(encode(example.first, type));
  const Memory second(encode(example.second, type));
  const Memory bias(encode(example.bias, type));
  const Memory result(example.exact.size() * (type == Type::fp32 ? 4 : 2));
  const Memory packed(planned.packed_bytes());
  const Memory workspace(planned.workspace_bytes());
  const bool packs = example.pass != Pass::weight_gradient;
  if (packs) static_cast<void>(planned.pack(second.data(), bias.data(), packed.data(), nullptr));
  const void* left = first.data();
  const void* right = packs ? packed.data() : second.data();
  if (swaps_operands) std::swap(left, right);
  static_cast<void>(planned.run(left, right, result.data(), workspace.data(), nullptr));
  return result.bytes();
}

/// As Example::fault_in(). Winograd's errors follow the largest input near a result, and are held
/// here to a small part of their bound in docs/reference/convolution.md.
inline std::string fault_of(std::string_view implementation, Example example, const Bytes& result) {
  if (implementation == "winograd") {
    const Problem& p = example.problem;
    const std::int64_t channels =
        example.pass == Pass::data_gradient ? p.in_channels : p.out_channels;
    const double terms = static_cast<double>(example.second.size()) / static_cast<double>(channels);
    // Inputs are at most 1, and weights average a half.
    for (double& allowed : example.allowed) allowed += 0x1p-19 * terms / 2;
  }
  return example.fault_in(decode(result, example.problem.type));
}

inline Problem on_host(Problem problem) {
  if (problem.type != Type::bf16) problem.type = Type::fp32;
  return problem;
}

}  // namespace tensorpath::conv::testing

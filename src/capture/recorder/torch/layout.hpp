#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "capture/recorder/torch/library.hpp"

namespace tensorpath::record::torch {

/// A c10::IValue: one argument of an op.
struct Argument {
  std::int64_t payload = 0;
  std::uint32_t tag = 0;
};

struct TensorView {
  std::uint16_t type = 0;
  std::span<const std::int64_t> dims;
  std::span<const std::int64_t> strides;
};

/// Where this version of PyTorch keeps an op's arguments, and a tensor's sizes. It exports no
/// functions for them, and they move between versions, so they are found by watching ops whose
/// arguments are known.
struct TorchLayout {
  /// Runs two tiny ops on the CPU, on this thread. It follows no pointer before the kernel has
  /// shown that it can be read, and throws Failure if anything is not as expected.
  static TorchLayout discover(const TorchApi& api);

  [[nodiscard]] std::span<const Argument> arguments_of(Run run) const;
  /// Autograd's number for it, or -1.
  [[nodiscard]] std::int64_t sequence_of(Run run) const;
  /// Each is for an argument with that tag.
  [[nodiscard]] TensorView tensor_in(const Argument& argument) const;
  [[nodiscard]] std::span<const Argument> list_in(const Argument& argument) const;

  std::uint32_t tensor_tag = 0;
  std::uint32_t integer_tag = 0;
  std::uint32_t flag_tag = 0;
  std::uint32_t list_tag = 0;
  // In bytes, from the start of a run, a tensor, a tensor again and a list.
  std::size_t arguments_at = 0;
  std::size_t rank_at = 0;
  std::size_t type_at = 0;
  std::size_t elements_at = 0;
};

}  // namespace tensorpath::record::torch

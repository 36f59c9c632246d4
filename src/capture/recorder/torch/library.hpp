#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "hardware/cuda/library.hpp"

/// PyTorch's interface for observers of ops, ATen/record_function.h, in the copy that the program
/// has loaded.
namespace tensorpath::record::torch {

/// An at::RecordFunction: one run of an op.
using Run = const void*;

/// What an observer keeps from a run's start to its end.
struct RunNotes {
  RunNotes() = default;
  RunNotes(const RunNotes&) = delete;
  RunNotes& operator=(const RunNotes&) = delete;
  virtual ~RunNotes() = default;
};

struct Observer {
  using Scopes = std::array<bool, 10>;
  static constexpr Scopes ops_and_gradients{true, true};
  static constexpr Scopes annotations{false, false, false, false, false, false, false, true};

  std::unique_ptr<RunNotes> (*start)(Run) = nullptr;
  void (*end)(Run, RunNotes*) = nullptr;
  double sampling = 1;
  Scopes scopes{};
  bool needs_arguments = false;
  std::array<bool, 29> unneeded{};  ///< With room for what later versions may add.
};

/// Throws Failure if a function is missing.
struct TorchApi {
  explicit TorchApi(const cuda::Library& loaded) : library(loaded) {}

  cuda::Library library;
  cuda::Function<std::uint64_t(Observer)> observe{
      library, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE"};
  cuda::Function<std::uint64_t(Observer)> observe_thread{
      library, "_ZN2at22addThreadLocalCallbackENS_22RecordFunctionCallbackE"};
  cuda::Function<void(std::uint64_t)> stop_observing{library, "_ZN2at14removeCallbackEm"};
  cuda::Function<const char*(Run)> name_of{library, "_ZNK2at14RecordFunction4nameEv"};

  // From its stable C interface. A tensor is a pointer to an at::Tensor.
  cuda::Function<int(std::int64_t, const std::int64_t*, const std::int64_t*, int, int, int, void**)>
      new_tensor{library, "aoti_torch_empty_strided"};
  cuda::Function<int(void*, void**)> clone_tensor{library, "aoti_torch_clone"};
  cuda::Function<int(void*)> delete_tensor{library, "aoti_torch_delete_tensor_object"};
};

}  // namespace tensorpath::record::torch

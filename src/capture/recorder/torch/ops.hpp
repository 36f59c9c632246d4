#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "capture/recorder/host_log.hpp"
#include "capture/recorder/python/stacks.hpp"
#include "capture/recorder/torch/layout.hpp"

namespace tensorpath::record {

/// Watches PyTorch's ops on every thread, as its own profiler would. A process has one.
class TorchOps {
 public:
  /// `updated` is called after each step of an optimizer, also while ops are not watched.
  TorchOps(HostLog& log, PythonStacks& stacks, std::function<void()> updated)
      : log_(log), stacks_(stacks), updated_(std::move(updated)) {}

  /// Once, on a thread of the recorder's. Throws Failure if this PyTorch cannot be watched.
  void attach(const cuda::Library& library);
  void turn(bool on);

  /// Tells the ops that are running on this thread that they have called the driver. Returns
  /// whether one of them will note the stack.
  bool note_driver_call();
  /// Whether an op has ever done so.
  [[nodiscard]] bool uses_gpu() const { return uses_gpu_; }

 private:
  struct Annotation;

  static void with_instance(auto work) noexcept;
  std::uint32_t number_of(torch::Run run, std::string_view name, bool is_annotation);
  void describe(std::span<const torch::Argument> arguments, std::string_view name, auto take) const;
  void start_op(torch::Run run);
  void end_op(torch::Run run);
  std::unique_ptr<torch::RunNotes> start_annotation(torch::Run run);
  void end_annotation(const Annotation& annotation);

  static inline std::atomic<TorchOps*> instance = nullptr;
  /// A fork waits for it, since the child could not use PyTorch if it held one of its locks.
  static inline std::mutex switch_mutex;

  HostLog& log_;
  PythonStacks& stacks_;
  std::function<void()> updated_;
  std::optional<torch::TorchApi> api_;
  torch::TorchLayout layout_;
  std::optional<std::uint64_t> observer_;
  std::atomic<bool> uses_gpu_ = false;
  std::mutex numbers_mutex_;
  std::unordered_map<std::uint64_t, std::uint32_t> numbers_;  // by a hash of name and arguments
};

}  // namespace tensorpath::record

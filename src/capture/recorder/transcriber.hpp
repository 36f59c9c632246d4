#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

#include "capture/format/encoder.hpp"
#include "capture/launcher/heavy_kernels.hpp"
#include "capture/recorder/host_log.hpp"
#include "capture/recorder/loaded_code.hpp"
#include "capture/recorder/origins.hpp"
#include "hardware/cuda/cupti_api.hpp"

namespace tensorpath::record {

/// Rewrites CUPTI's records as a recording's, with each kernel and configuration said once.
class Transcriber {
 public:
  Transcriber(recording::Encoder& encoder, const LoadedCode& code, const Origins& origins,
              const HostLog& host)
      : encoder_(encoder), code_(code), origins_(origins), host_(host) {}

  void add(const cuda::cupti::CuptiActivity* record);

  /// Kernels with or without times, but not those of graphs.
  [[nodiscard]] std::uint64_t launches() const { return launches_; }
  [[nodiscard]] std::uint64_t untimed() const { return untimed_; }
  [[nodiscard]] bool has_kernels() const { return kernels_written_ > 0; }
  /// The GPU time of the records since the last call.
  std::uint64_t take_busy_ns() { return std::exchange(busy_ns_, 0); }
  /// When the latest new configuration first ran, if there was one since the last call.
  std::optional<std::int64_t> take_new_work() { return std::exchange(new_work_ns_, std::nullopt); }
  /// Those of the kernels since the first call.
  HeavyKernels& heavy_kernels() { return heavy_ ? *heavy_ : heavy_.emplace(); }

 private:
  struct KnownKernel {
    std::uint32_t number = 0;
    std::uint64_t generation = 0;
    std::optional<MachineCode> code;
  };

  bool is_timed(std::uint64_t start, std::uint64_t end);
  void add_kernel(const cuda::cupti::KernelActivity& kernel);
  void add_copy(const cuda::cupti::CopyActivity& copy);
  std::uint32_t number_of(std::string_view name, int registers);
  std::uint16_t slot_of(const cuda::cupti::KernelActivity& kernel);

  recording::Encoder& encoder_;
  const LoadedCode& code_;
  const Origins& origins_;
  const HostLog& host_;
  std::optional<HeavyKernels> heavy_;
  std::unordered_map<std::size_t, KnownKernel> kernels_;  // by a hash of name and registers
  std::map<recording::ConfigurationRecord, std::uint16_t> slots_;
  std::uint32_t kernels_written_ = 0;
  std::uint64_t launches_ = 0;
  std::uint64_t untimed_ = 0;
  std::uint64_t busy_ns_ = 0;
  std::optional<std::int64_t> new_work_ns_;
};

}  // namespace tensorpath::record

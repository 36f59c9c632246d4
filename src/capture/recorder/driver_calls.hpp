#pragma once

#include <optional>
#include <vector>

#include "core/model/step.hpp"
#include "hardware/cuda/cupti.hpp"

namespace tensorpath::record {

/// The driver's calls that CUPTI reports. The runtime's all reach the driver's.
class DriverCalls {
 public:
  explicit DriverCalls(const cuda::cupti::Api& cupti);

  /// Nothing for a call that neither gives the GPU work nor can wait for it.
  [[nodiscard]] std::optional<CallKind> kind_of(std::uint32_t id) const {
    return id < kinds_.size() ? kinds_[id] : std::nullopt;
  }

  /// Those that have a kind, and those that change how to record. It is for good: if a report is
  /// turned off during its call, CUPTI gives all of that thread's later calls one id.
  void hear(const cuda::cupti::Api& cupti) const;

 private:
  std::vector<std::optional<CallKind>> kinds_;
};

}  // namespace tensorpath::record

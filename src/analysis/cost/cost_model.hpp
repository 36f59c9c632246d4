#pragma once

#include <optional>
#include <string>

#include "analysis/cost/estimate.hpp"
#include "analysis/cost/hard_layers.hpp"
#include "analysis/cost/own_convolution.hpp"
#include "analysis/cost/workload.hpp"
#include "core/model/device.hpp"

namespace tensorpath {

/// What one call of an op should take on a device: its roofline there, times the slowdown that the
/// most similar measured ops showed. How much those disagree is the uncertainty.
class CostModel {
 public:
  /// Nothing for a device whose rates are unknown.
  static std::optional<CostModel> for_device(const Device& device,
                                             OwnConvolutionTime own_time = nullptr);

  [[nodiscard]] Estimate matmul(const Matmul& matmul, DataType type) const;
  /// All the passes that `conv` asks for, with any transposes that cuDNN adds.
  [[nodiscard]] Estimate convolution(const Convolution& conv, Form form) const;
  /// The forward pass of one with a Hardship. Nothing for another, or in a type that was not
  /// measured.
  [[nodiscard]] std::optional<HardTime> hard_convolution(const Convolution& conv, DataType type,
                                                         Way way) const;
  [[nodiscard]] Estimate attention(const Attention& attention, Pass pass, DataType type) const;
  [[nodiscard]] Estimate streaming(Family family, const Sizes& dims, Pass pass, Form form) const;

  /// Time after over time before, from shapes that were measured in both forms.
  [[nodiscard]] Estimate streaming_ratio(Family family, const Sizes& dims, Pass pass, Form before,
                                         Form after) const;
  [[nodiscard]] Estimate convolution_ratio(const Convolution& conv, Form before, Form after) const;
  /// Time after over time before, across typical shapes, for an op whose own shape is unknown.
  [[nodiscard]] Estimate typical_ratio(Family family, Form before, Form after) const;
  /// Likewise for padding a matmul whose loads were `alignment` elements wide.
  [[nodiscard]] Estimate typical_padding_ratio(DataType type, int alignment) const;

  /// With tensorpath's own kernels. Nothing where they have not been measured to win.
  [[nodiscard]] std::optional<Estimate> own_convolution(const Convolution& conv,
                                                        DataType type) const;
  /// One pass of tensorpath's normalisation that reads and writes this much.
  [[nodiscard]] Estimate own_normalization(double bytes) const;

  /// The time under which no kernel can do this work, by the rated peaks.
  [[nodiscard]] double limit_us(const Convolution& conv, DataType type) const;
  [[nodiscard]] double limit_us(double bytes) const { return bytes / (rates_.memory_gbs * 1e3); }

  /// An error that all of this device's estimates share, for its distance from the measured GPU.
  [[nodiscard]] double transfer_spread() const;
  /// Of a MIG slice, whose rates are a share of that one's; otherwise empty.
  [[nodiscard]] const std::string& whole_gpu() const { return whole_gpu_; }
  [[nodiscard]] bool measured_on_this_architecture() const;

 private:
  CostModel(const Device& device, const Rates& rates)
      : rates_(rates), sms_(device.sms), architecture_(device.architecture) {}

  [[nodiscard]] Estimate predict(const Workload& workload) const;
  [[nodiscard]] Estimate ratio(const Workload& before, const Workload& after) const;

  Rates rates_;
  int sms_;
  OwnConvolutionTime own_time_ = nullptr;
  int architecture_;
  std::string whole_gpu_;
};

}  // namespace tensorpath

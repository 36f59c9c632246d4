#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "kernels/common/program.hpp"

namespace tensorpath::layers {

/// In the order of the macros in norm.cuh.
enum class NormActivation : std::uint8_t { none, leaky_relu, silu, relu };

/// Group normalisation and its activation. Instance normalisation has a group for each channel.
struct Norm {
  std::int64_t batch = 0;
  std::int64_t channels = 0;
  std::int64_t pixels = 0;
  std::int64_t groups = 0;
  conv::Type type = conv::Type::fp16;
  conv::Layout layout = conv::Layout::channels_first;
  bool wide_output = false;  ///< The output and its gradient are fp32, whatever the input's type.
  NormActivation activation = NormActivation::none;
  bool backward = false;
};

/// What each kernel takes. Tensors are dense, and aligned to 16 bytes.
struct NormArguments {
  const void* input = nullptr;
  const void* output_gradient = nullptr;  ///< Only backward.
  const void* scale = nullptr;            ///< A float for each channel, or null for ones.
  const void* shift = nullptr;            ///< The same, or null for zeros.
  void* result = nullptr;                 ///< The output, or the input's gradient.
  /// Floats [batch][group][mean, 1 / deviation], written forward and read backward.
  void* statistics = nullptr;
  /// Only backward: floats [shift, scale][batch][channel], each sample's part of their gradients.
  void* channel_sums = nullptr;
  void* workspace = nullptr;
  float epsilon = 0;
  float slope = 0;
  std::int64_t batch = 0;
  std::int64_t pixels = 0;
  std::int64_t slices = 0;  ///< These two are a NormLaunch's.
  std::int64_t slice_steps = 0;
};

/// How a problem's kernels are launched for one batch and count of pixels.
struct NormLaunch {
  std::int64_t slices = 0;
  std::int64_t slice_steps = 0;
  std::int64_t workspace_bytes = 0;
  std::array<std::int64_t, 3> blocks{};
};

/// The same input gives the same bits. The kernels suit the problem's sizes, and serve all others,
/// but channels-first only those whose pixels are as aligned.
Result<ProgramRecipe> norm_recipe(const Norm& problem, const conv::GpuTarget& target);
NormLaunch norm_launch(const Norm& problem, std::int64_t batch, std::int64_t pixels, int sms);

/// A problem's kernels on the calling thread's current GPU, for any batch and count of pixels. It
/// throws a Failure.
class Normalizer {
 public:
  explicit Normalizer(const Norm& problem);

  [[nodiscard]] bool is_backward() const { return problem_.backward; }
  [[nodiscard]] std::size_t workspace_bytes(std::int64_t batch, std::int64_t pixels) const;
  void run(NormArguments arguments, cuda::Stream stream) const;

 private:
  [[nodiscard]] bool is_aligned(std::int64_t pixels) const;
  [[nodiscard]] NormLaunch launch_for(std::int64_t batch, std::int64_t pixels) const;

  Norm problem_;
  Program program_;
  std::optional<Program> unaligned_;  ///< For an odd count of pixels.
  int sms_;
};

}  // namespace tensorpath::layers

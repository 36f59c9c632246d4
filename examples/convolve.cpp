// Plans a dilated 3D layer, prints what the plan chose and why, and runs it once.
// Link it with tensorpath::conv and the CUDA runtime.

#include <cuda_runtime.h>

#include <iostream>
#include <tensorpath/conv.hpp>

namespace conv = tensorpath::conv;

static void* zeros(std::size_t bytes) {
  void* memory = nullptr;
  if (cudaMalloc(&memory, bytes) == cudaSuccess) cudaMemset(memory, 0, bytes);
  return memory;
}

int main() {
  constexpr std::int64_t channels = 24;
  constexpr std::int64_t size = 128;
  const auto planned = conv::plan({.in_channels = channels,
                                   .out_channels = channels,
                                   .input = {size, size, size},
                                   .kernel = {3},
                                   .dilation = {2},
                                   .padding = {2},
                                   .type = conv::Type::fp16,
                                   .layout = conv::Layout::channels_last,
                                   .bias = true,
                                   .relu = true});
  if (const auto* error = std::get_if<tensorpath::Error>(&planned)) {
    std::cerr << error->message << '\n';
    return 1;
  }
  const auto& plan = std::get<conv::Plan>(planned);
  std::cout << plan.explain();

  constexpr std::size_t half = 2;
  void* input = zeros(size * size * size * channels * half);
  void* output = zeros(size * size * size * channels * half);
  void* weights = zeros(channels * 27 * channels * half);
  void* bias = zeros(channels * half);
  void* packed = zeros(plan.packed_bytes());
  void* workspace = zeros(plan.workspace_bytes());

  cudaStream_t stream = nullptr;
  auto error = plan.pack(weights, bias, packed, stream);
  if (!error) error = plan.run(input, packed, output, workspace, stream);
  if (error) std::cerr << error->message << '\n';
  return error || cudaStreamSynchronize(stream) != cudaSuccess ? 1 : 0;
}

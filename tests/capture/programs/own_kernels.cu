// Kernels as people write them in a hurry, and tuned ones. The argument chooses one.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

#include <string>

constexpr int size = 2048;

__global__ void naive_product(const __nv_bfloat16* a, const __nv_bfloat16* b, float* c) {
  const int row = (blockIdx.y * 16) + threadIdx.y;
  const int column = (blockIdx.x * 16) + threadIdx.x;
  float sum = 0;
  for (int k = 0; k < size; ++k)
    sum += __bfloat162float(a[(row * size) + k]) * __bfloat162float(b[(k * size) + column]);
  c[(row * size) + column] = sum;
}

__global__ void wmma_product(const half* a, const half* b, float* c) {
  using namespace nvcuda::wmma;
  fragment<matrix_a, 16, 16, 16, half, row_major> left;
  fragment<matrix_b, 16, 16, 16, half, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
#pragma unroll 1
  for (int k = 0; k < size; k += 16) {
    load_matrix_sync(left, a + (blockIdx.y * 16 * size) + k, size);
    load_matrix_sync(right, b + (k * size) + (blockIdx.x * 16), size);
    mma_sync(sum, left, right, sum);
  }
  store_matrix_sync(c + (blockIdx.y * 16 * size) + (blockIdx.x * 16), sum, size, mem_row_major);
}

template <typename Constant>
__global__ void logistic_map(float* values) {
  float x = values[(blockIdx.x * 256) + threadIdx.x];
  for (int i = 0; i < 2000; ++i) x = Constant{3.7} * x * (Constant{1} - x);
  values[(blockIdx.x * 256) + threadIdx.x] = x;
}

template <int blocks_on_sm>
__global__ void __launch_bounds__(256, blocks_on_sm) mix_state(float* values, int rounds) {
  float state[96];
  float* own = values + (blockIdx.x * 256 * 96) + threadIdx.x;
#pragma unroll
  for (int i = 0; i < 96; ++i) state[i] = own[i * 256];
  for (int round = 0; round < rounds; ++round) {
#pragma unroll
    for (int i = 0; i < 96; ++i) state[i] = (0.5F * state[i]) + state[(i + 37) % 96];
  }
#pragma unroll
  for (int i = 0; i < 96; ++i) own[i * 256] = state[i];
}

/// Bound by memory, so matrix units would not help it.
__global__ void matrix_vector(const half2* matrix, const half2* vector, float* result) {
  float sum = 0;
  for (int k = threadIdx.x; k < 4 * size; k += 32) {
    const float2 a = __half22float2(matrix[(blockIdx.x * 4 * size) + k]);
    const float2 b = __half22float2(vector[k]);
    sum += (a.x * b.x) + (a.y * b.y);
  }
  for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(~0U, sum, lanes);
  if (threadIdx.x == 0) result[blockIdx.x] = sum;
}

/// Each thread walks a row of its own, which only counters can show.
__global__ void strided_sum(const float* values, float* sums) {
  const int row = (blockIdx.x * 128) + threadIdx.x;
  float sum = 0;
  for (int column = 0; column < 1024; ++column) sum += values[(row * 1024) + column];
  sums[row] = sum;
}

int main(int /*argc*/, char** argv) {
  const std::string name = argv[1];
  float* in = nullptr;
  float* out = nullptr;
  for (float** memory : {&in, &out}) {
    cudaMalloc(memory, 1U << 30);
    cudaMemset(*memory, 0x3c, 1U << 30);
  }
  const dim3 tiles(size / 16, size / 16);
  const auto* brain = reinterpret_cast<__nv_bfloat16*>(in);
  const auto* halves = reinterpret_cast<half*>(in);
  const auto* pairs = reinterpret_cast<half2*>(in);
  for (int step = 0; step < std::stoi(argv[2]); ++step) {
    if (name == "naive") naive_product<<<tiles, dim3(16, 16)>>>(brain, brain, out);
    if (name == "wmma") wmma_product<<<tiles, 32>>>(halves, halves, out);
    if (name == "double") logistic_map<double><<<8192, 256>>>(out);
    if (name == "float") logistic_map<float><<<8192, 256>>>(out);
    if (name == "spilled") mix_state<8><<<4096, 256>>>(out, 20);
    if (name == "unspilled") mix_state<1><<<4096, 256>>>(out, 20);
    if (name == "vector") matrix_vector<<<16384, 32>>>(pairs, pairs, out);
    if (name == "strided") strided_sum<<<2048, 128>>>(in, out);
    cudaDeviceSynchronize();
  }
  return cudaGetLastError();
}

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// A GPU on the CPU, as far as our kernels need one. Each GPU thread is a fiber that
// runs as far ahead as barriers let it, and copies arrive as late as they may, so that a missing
// barrier or wait gives wrong results. A bad address ends the program.
namespace emulator {

struct Grid {
  std::int64_t blocks = 0;
  int threads = 0;
  int shared_bytes = 0;
};

struct Map {
  int element_bytes = 0;
  bool swizzled = false;
  std::array<std::uint64_t, 5> sizes{};
  std::array<std::uint64_t, 4> stride_bytes{};
  std::array<std::uint32_t, 5> box{};
  std::array<std::uint32_t, 5> steps{};
  const std::byte* tensor = nullptr;
};

/// As Launch in the kernels.
struct LaunchWords {
  std::array<std::int64_t, 47> sizes{};
  std::array<void*, 10> extras{};
};

/// Standard input has this, then the first, second and bias tensors, and the extras. The result and
/// the last of the extras, which is the statistics, go to stdout.
struct Job {
  Grid convolve, pack, finish;
  std::array<Map, 2> maps;
  std::int64_t first_bytes = 0, second_bytes = 0, bias_bytes = 0;
  std::int64_t packed_bytes = 0, workspace_bytes = 0, result_bytes = 0;
  LaunchWords arguments;
  std::array<std::int64_t, 10> extra_bytes{};
  bool in_place = false;  ///< The first tensor is the result too.
};

/// The kernels under test. Those that a program lacks are null.
struct Kernels {
  void (*convolve)(const Map* maps, const LaunchWords& arguments, void* first, void* second,
                   void* result, void* workspace);
  void (*pack)(void* weights, void* bias, void* packed);
  void (*finish)(const LaunchWords& arguments, void* first, void* second, void* result,
                 void* workspace);
};

int run(const Kernels& kernels);

/// What norm_main.cuh reads first.
struct NormJob {
  std::array<Grid, 3> grids;
  std::int64_t input_bytes = 0, gradient_bytes = 0, scale_bytes = 0;
  std::int64_t result_bytes = 0, workspace_bytes = 0;
  float epsilon = 0, slope = 0;
  std::int64_t batch = 0, pixels = 0, slices = 0, slice_steps = 0;
};

/// Device memory, filled from standard input or with NaN.
std::byte* allocate(std::size_t bytes, bool from_input);
void run(const Grid& grid, void (*kernel)());
void print(const void* tensor, std::size_t bytes);

int thread_index();
int block_index();
int block_count();

/// Barriers 0 to 15 are the named ones, and 16 on are the warps'.
void synchronize(int barrier, int threads);
/// Hands a lane's words to its warp, and returns all 32 lanes'.
using Lane = std::array<std::uint32_t, 6>;
const Lane* exchange(const Lane& mine);

/// These check bounds and alignment.
void* global(const void* address, std::size_t bytes);
std::byte* shared(std::uint32_t offset, std::size_t bytes);

void copy_async(std::uint32_t offset, const void* source, std::size_t bytes);
void commit_copies();
void wait_for_copies(std::size_t pending);

void expect_bytes(std::uint32_t barrier, std::uint32_t bytes);
void wait_for_barrier(std::uint32_t barrier, std::uint32_t parity);
void bulk_load(std::uint32_t offset, const void* source, std::uint32_t bytes,
               std::uint32_t barrier);
void tma_load(std::uint32_t offset, const Map& map, const std::array<int, 5>& origin,
              std::uint32_t barrier);

/// Where the swizzle of rows of this length puts a byte.
inline std::uint32_t swizzle(std::uint32_t address, std::uint32_t row_bytes) {
  return address ^ (((address >> 7) & ((row_bytes / 16) - 1)) << 4);
}

}  // namespace emulator

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "hardware/cuda/driver.hpp"
#include "kernels/common/launch_shape.hpp"

// From a task to the source of a kernel and how to launch it. Nothing here needs a GPU.
namespace tensorpath::conv {

/// In the order of the macros in kernels/common.cuh.
enum class Instructions : std::uint8_t { cuda_cores, mma_turing, mma, wgmma };

struct GpuTarget {
  int architecture = 0;  ///< Whose instructions the kernels may use.
  int sms = 0;
  int shared_bytes = 0;
};

struct Recipe {
  /// As in "tensorpath_halo_wgmma_fp16". data/kernel_names.tsv reads the unit and type from it.
  std::string name;
  std::vector<std::string_view> kernels{"convolve", "pack", "finish"};  ///< As the body calls them.
  std::string macros;
  std::string body;                 ///< Constants and kernels. They need the macros and primitives.
  std::vector<Index> wgmma_shapes;  ///< The column counts that the body uses.
  bool wgmma_sums_rows = false;     ///< It calls wgmma_over_rows(), and not wgmma().
  Type type = Type::fp16;
  cuda::Grid pack;  ///< With no blocks, the weights stay as they are, followed by the bias.
  Index packed_bytes = 0;
  LaunchShape shape;
  KernelSizes compiled_sizes;
  /// The launch for the task at other sizes, if the design fits them. Only its counts of blocks
  /// apply: threads and shared memory stay as they were compiled.
  std::function<std::optional<LaunchShape>(const Task&)> reshape;

  /// The same, if the compiled kernel serves those sizes too.
  [[nodiscard]] std::optional<LaunchShape> shape_for(const Task& task) const;
  /// What the compiled program, and so a profile, calls one of `kernels`.
  [[nodiscard]] std::string symbol(std::string_view kernel) const;
  /// The whole program for NVRTC.
  [[nodiscard]] std::string source() const;
};

/// A candidate kernel, before anything is compiled.
struct Sketch {
  std::string configuration;
  double cycles = 0;  ///< A rough estimate, only for choosing which sketches to time.
  std::function<Recipe()> recipe;
};

struct Refusal {
  std::string reason;
  bool may_pass = false;  ///< The machine's state is at fault, and not the problem.
};

/// Unlike sketches, the likeliest first; or why there is none.
using Sketches = std::variant<std::vector<Sketch>, Refusal>;

Sketches sketch_halo(const Task& task, const GpuTarget& target, Instructions instructions);
Sketches sketch_gemm(const Task& task, const GpuTarget& target, Instructions instructions);
Sketches sketch_toeplitz(const Task& task, const GpuTarget& target, Instructions instructions);
Sketches sketch_toeplitz_gradient(const Task& task, const GpuTarget& target,
                                  Instructions instructions);
Sketches sketch_weight_gradient(const Task& task, const GpuTarget& target,
                                Instructions instructions);
Sketches sketch_direct(const Task& task, const GpuTarget& target, Instructions instructions);

/// Computes again those of another kernel's results that are not finite. It is given that kernel's
/// tensors, and packs the weights as they are.
Recipe mend_recipe(const Task& task, const GpuTarget& target);
/// Likewise, but adds the bias and applies the ReLU first.
Recipe bias_relu_recipe(const Task& task, bool mends);

/// The steps of a block that its convolution's kernel does not take, each as a kernel of its own.
Recipe before_pass_recipe(const Task& task, const GpuTarget& target);
Recipe after_pass_recipe(const Task& task, const GpuTarget& target);
Recipe statistics_pass_recipe(const Task& task, const GpuTarget& target);

/// Where the bias starts behind weights that are packed as they are.
Index plain_bias_offset(const Task& task);
Index plain_packed_bytes(const Task& task);

/// Changes whenever a kernel's text does.
std::string kernels_fingerprint();

}  // namespace tensorpath::conv

#include <fmt/format.h>

#include <algorithm>

#include "analysis/placement/library_choice.hpp"
#include "analysis/placement/prediction.hpp"
#include "core/base/text.hpp"
#include "hardware/catalogue/capabilities.hpp"
#include "hardware/catalogue/catalogue.hpp"
#include "hardware/catalogue/device_facts.hpp"

namespace tensorpath {
namespace {

constexpr const char* depthwise_has_no_matrix =
    "a depthwise convolution has no matrix to multiply, and is bound by memory";

class GpuConditions {
 public:
  GpuConditions(const Node& node, const Target& target, Prediction& prediction)
      : op_(node.op),
        conv_(op_.convolution ? &*op_.convolution : nullptr),
        target_(target),
        device_(target.device),
        runtime_(target.runtime),
        made_(prediction) {}

  RunsOn judge() {
    if (made_.type == DataType::unknown || made_.type == DataType::other) {
      made_.miss("its data type is not one that is covered");
      return RunsOn::unknown;
    }
    const bool is_slow = made_.type == DataType::fp16 && has_slow_fp16(device_);
    if (!made_.require(
            device_.tensor_cores == true,
            fmt::format("the GPU has {}", describe_tensor_cores(device_)),
            is_slow ? "the GPU has no Tensor Cores, and its fp16 can be far slower than its fp32"
                    : "the GPU has no Tensor Cores") ||
        !takes_type())
      return RunsOn::cuda_cores;
    const bool admitted = conv_ != nullptr ? admits_convolution(*conv_)
                                           : admits_matmul(op_.matmul.value_or(Matmul{}));
    made_.eligible = admitted || made_.role == Role::depthwise;
    if (!admitted) return RunsOn::cuda_cores;
    if (made_.type == DataType::fp64 && can().has(Feature::emulated_fp64)) return RunsOn::unknown;
    return library_chooses_them() ? RunsOn::tensor_cores : RunsOn::cuda_cores;
  }

 private:
  [[nodiscard]] const Capabilities& can() const { return capabilities_at(device_.architecture); }
  [[nodiscard]] bool cudnn_is_older(Version than) const {
    return runtime_.is_older(Framework::cudnn, than);
  }
  /// cuDNN 7 goes with CUDA 10 and older.
  [[nodiscard]] bool is_before_cuda_11() const {
    return runtime_.names_cublas
               ? runtime_.version && runtime_.version->front() < 11
               : cudnn_is_older({8}) || runtime_.is_older(Framework::pytorch, {1, 7}) ||
                     runtime_.is_older(Framework::tensorrt, {7, 1});
  }
  [[nodiscard]] std::int64_t multiple() const { return 16 / bytes_per_element(made_.type); }

  bool has_since(std::string_view generation, std::string_view otherwise) {
    return made_.require(can().takes(made_.type),
                         fmt::format("the data is {}", name_of(made_.type)),
                         fmt::format("Tensor Cores take {} only from {} on, so here it {}",
                                     name_of(made_.type), generation, otherwise));
  }

  bool takes_fp32() {
    if (!can().takes(DataType::tf32) || is_before_cuda_11()) {
      made_.type = DataType::fp32;
      made_.miss(
          conv_ != nullptr && conv_->depthwise()
              ? depthwise_has_no_matrix
              : "Tensor Cores take no fp32, and TF32 needs Ampere or later with CUDA 11; use fp16");
      return false;
    }
    const Framework framework = runtime_.framework;
    const bool off = conv_ == nullptr &&
                     (framework == Framework::unknown || framework == Framework::cudnn ||
                      (framework == Framework::pytorch && !runtime_.is_older(framework, {1, 12})));
    made_.tf32_allowed = made_.type == DataType::tf32 || !off;
    if (made_.tf32_allowed) made_.type = DataType::tf32;
    return made_.require(made_.tf32_allowed, "fp32 data may be multiplied as TF32",
                         "fp32 needs TF32, which PyTorch and cuBLAS leave off for matmuls");
  }

  bool takes_type() {
    switch (made_.type) {
      case DataType::bf16:
        return has_since("Ampere", "is emulated on ordinary cores; use fp16");
      case DataType::int8:
        return has_since("Xavier and Turing", "runs on ordinary cores; use fp16");
      case DataType::fp8:
        return has_since("Ada and Hopper", "has no hardware; use fp16");
      case DataType::fp64:
        return made_.require(
            conv_ == nullptr && can().takes(DataType::fp64), "this chip's Tensor Cores take fp64",
            "Tensor Cores take fp64 only for matmuls, on chips such as the A100 and H100");
      case DataType::fp16:
        return has_since("Volta", "runs on ordinary cores");
      default:
        return takes_fp32();
    }
  }

  bool admits_matmul(const Matmul& matmul) {
    const bool aligned = matmul.alignment_bytes(made_.type) == 16;
    std::string_view otherwise = "Tensor Core kernels load less at a time, and are slower";
    if (target_.uses_tensorrt()) otherwise = "TensorRT pads them, or takes a slower kernel";
    const bool refused = !target_.uses_tensorrt() &&
                         (is_before_cuda_11() || made_.type == DataType::fp8 ||
                          (made_.type == DataType::int8 && matmul.alignment_bytes(made_.type) < 4));
    if (refused)
      otherwise = is_before_cuda_11() ? "cuBLAS before 11 keeps off Tensor Cores"
                                      : "cuBLAS refuses them in 8 bits";
    const std::string sizes = fmt::format("k = {} and n = {}", matmul.k, matmul.n);
    made_.require(
        aligned, fmt::format("{} are multiples of {}", sizes, multiple()),
        fmt::format("{} are not both multiples of {}, so {}", sizes, multiple(), otherwise));
    return aligned || !refused;
  }

  bool admits_in_cudnn_7(const Convolution& conv, bool aligned) {
    if (cudnn_is_older({7})) {
      made_.miss("cuDNN uses Tensor Cores only from version 7");
      return false;
    }
    if (conv.kernel.size() == 3)
      return made_.require(!cudnn_is_older({7, 6, 1}) && can().has(Feature::cudnn7_volumes) &&
                               aligned && !conv.dilated() && conv.kernel[1] == conv.kernel[2] &&
                               conv.kernel[2] <= 5 && conv.kernel[2] != 4,
                           "cuDNN 7 has a 3D kernel for this",
                           "in 3D, cuDNN 7 needs 7.6.1, a Volta, channels in multiples of 8, no "
                           "dilation, and a square kernel of 1, 2, 3 or 5");
    if (!conv.dilated() || !cudnn_is_older({7, 3})) return true;
    made_.miss("cuDNN before 7.3 keeps dilated convolutions off Tensor Cores");
    return false;
  }

  bool admits_convolution(const Convolution& conv) {
    if (runtime_.is_older(Framework::pytorch, {2, 9, 1}) &&
        !runtime_.is_older(Framework::pytorch, {2, 9}) && conv.kernel.size() == 3 &&
        is_16_bit(made_.type)) {
      made_.bypasses_library = true;
      made_.miss("PyTorch 2.9.0 skips cuDNN for 16-bit Conv3d, and copies every patch for cuBLAS");
      return true;
    }
    const double largest = std::max(conv.input_elements(), conv.output_elements());
    if (cudnn_is_older({9, 3}) && largest >= 0x1p31 * static_cast<double>(conv.batch)) {
      made_.bypasses_library = true;
      made_.miss("before 9.3, cuDNN has no kernel for a sample of 2^31 elements or more");
      return true;
    }
    const std::int64_t in = conv.in_channels / conv.groups;
    const std::int64_t out = conv.out_channels / conv.groups;
    if (conv.depthwise()) {
      made_.role = Role::depthwise;
      made_.miss(depthwise_has_no_matrix);
      return is_measured();
    }
    const bool aligned = in % multiple() == 0 && out % multiple() == 0;
    const bool pads = !cudnn_is_older({7, 3}) &&
                      (conv.layout != Layout::channels_last || !cudnn_is_older({7, 6, 3}));
    const std::string channels =
        fmt::format("{} and {} channels{}", in, out, conv.groups > 1 ? " in a group" : "");
    made_.require(aligned, fmt::format("{} are multiples of {}", channels, multiple()),
                  fmt::format("{} are not both multiples of {}, {}", channels, multiple(),
                              pads ? "so they are padded, at a cost"
                                   : "which this cuDNN needs; 7.6.3 and later pad them"));
    if (made_.type == DataType::int8 && conv.groups > 1 && (in % 4 != 0 || out % 4 != 0)) {
      made_.miss("in int8, a group's channels must be multiples of 4");
      return false;
    }
    if (cudnn_is_older({8}) && !admits_in_cudnn_7(conv, aligned)) return false;
    return aligned || pads;
  }

  [[nodiscard]] bool is_measured() const {
    // The other runtimes time the candidates, and do not take the libraries' first choice.
    const bool takes_first = runtime_.framework == Framework::unknown ||
                             runtime_.framework == Framework::pytorch ||
                             runtime_.framework == Framework::cudnn;
    return can().has(Feature::calibrated) && takes_first && !cudnn_is_older({9}) &&
           !made_.bypasses_library && (is_16_bit(made_.type) || made_.type == DataType::tf32) &&
           (conv_ == nullptr || conv_->forward);
  }

  /// Tensor Cores are allowed by now, but the library takes the kernel that it rates fastest.
  bool library_chooses_them() {
    const bool is_vector = op_.matmul && std::min(op_.matmul->m, op_.matmul->n) == 1;
    if (is_vector) made_.role = Role::matrix_vector;
    if (is_measured()) {
      const LibraryChoice choice = measured_choice(op_, made_.type);
      made_.conditions.push_back(
          {choice.takes_tensor_cores(),
           fmt::format("{} chose Tensor Cores for {} of {} similar ops on an H200",
                       conv_ != nullptr ? "cuDNN" : "cuBLAS", choice.on_tensor_cores,
                       choice.measured)});
      return choice.takes_tensor_cores();
    }
    if (is_vector)
      made_.miss("a product with a vector is bound by memory, and usually stays on ordinary cores");
    if (conv_ != nullptr && conv_->in_channels / conv_->groups < 8)
      made_.miss(
          "with so few input channels, the library may rate a kernel for ordinary cores faster");
    return !is_vector;
  }

  const Op& op_;
  const Convolution* conv_;
  const Target& target_;
  const Device& device_;
  const Runtime& runtime_;
  Prediction& made_;
};

}  // namespace

void predict_on_gpu(const Node& node, const Target& target, Prediction& prediction) {
  if (!node.multiplies()) {
    prediction.runs_on = RunsOn::cuda_cores;
    prediction.meet("it multiplies no matrices");
    return;
  }
  prediction.runs_on = GpuConditions(node, target, prediction).judge();
  if (prediction.runs_on != RunsOn::tensor_cores && prediction.type == DataType::tf32)
    prediction.type = DataType::fp32;
  if (node.with_relu)
    prediction.meet(target.uses_tensorrt() ? "TensorRT fuses the ReLU, which adds no condition"
                                           : "the ReLU adds no condition");
}

}  // namespace tensorpath

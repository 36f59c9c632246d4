#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/placement/prediction.hpp"
#include "core/base/numbers.hpp"
#include "hardware/catalogue/capabilities.hpp"

// The limits are those of TensorRT's guide and headers, and of NVIDIA's
// Deep-Learning-Accelerator-SW, with what published build logs add to them.
namespace tensorpath {
namespace {

bool is_among(std::string_view type, std::initializer_list<std::string_view> types) {
  return std::ranges::count(types, type) > 0;
}

class DlaLimits {
 public:
  DlaLimits(const Node& node, Neighbours around, const Target& target, Prediction& prediction)
      : node_(node),
        type_(node.op.name),
        orin_(capabilities_of(target.device).has(Feature::second_dla)),
        recent_(orin_ && !target.runtime.is_older(Framework::tensorrt, {8, 6})),
        rearranges_(orin_ || !target.runtime.is_older(Framework::tensorrt, {8, 5})),
        around_(around),
        made_(prediction) {}

  bool judge() {
    check_layer();
    if (taken_) check_tensors();
    need(made_.type == DataType::fp16 || made_.type == DataType::int8,
         fmt::format("the DLA's precision is fp16 or int8, not {}", name_of(made_.type)));
    if (taken_)
      made_.meet(fmt::format("the DLA runs {} in {}, and it is within the limits", type_,
                             name_of(made_.type)));
    return taken_;
  }

 private:
  bool need(bool met, std::string otherwise) {
    if (!met) made_.miss(std::move(otherwise));
    taken_ &= met;
    return met;
  }

  void need_range(std::string_view what, const Sizes& sizes, std::int64_t least,
                  std::int64_t most) {
    need(std::ranges::all_of(sizes,
                             [&](std::int64_t size) { return size >= least && size <= most; }),
         least == most ? fmt::format("on the DLA, {} must be {}", what, least)
                       : fmt::format("on the DLA, {} must be from {} to {}", what, least, most));
  }

  [[nodiscard]] bool is_constant(std::size_t input) const {
    return input >= node_.inputs.size() || !node_.inputs[input].dims ||
           node_.inputs[input].constant;
  }
  [[nodiscard]] std::int64_t rank() const { return std::ssize(node_.input_dims(0)); }
  [[nodiscard]] std::int64_t axis(std::int64_t usual) const {
    const std::int64_t given = node_.number("axis", usual);
    return given < 0 ? given + rank() : given;
  }
  bool need_orin() { return need(orin_, fmt::format("only Orin's DLA has {}", type_)); }
  bool need_4d() {
    return need(rank() == 4 && node_.output_dims().size() == 4,
                fmt::format("the DLA's {} takes tensors of 4 dimensions", type_));
  }

  /// A Convolution holds only the padding before its data.
  [[nodiscard]] std::int64_t padding_after(const Convolution& conv, std::size_t side) const {
    const Sizes pads = node_.list("pads");
    return pads.size() == 4 ? std::clamp<std::int64_t>(pads[side + 2], 0, INT32_MAX)
                            : conv.padding[side];
  }
  bool need_recent() {
    return need(recent_, fmt::format("the DLA has {} only on Orin, from TensorRT 8.6", type_));
  }
  bool need_int8() {
    return need(made_.type == DataType::int8, fmt::format("the DLA has {} only in int8", type_));
  }
  /// Of a large constant the values are not read, so it is taken to differ.
  [[nodiscard]] bool is_uniform(std::size_t input) const {
    const std::vector<double>& values = node_.inputs[input].values;
    return !values.empty() && std::ranges::count(values, values.front()) == std::ssize(values);
  }

  void check_tensors() {
    for (const Sizes& dims : {node_.input_dims(0), node_.output_dims()}) {
      if (dims.empty() || !taken_) continue;
      const auto split = dims.end() - std::clamp<std::ptrdiff_t>(std::ssize(dims) - 1, 0, 3);
      need(product({dims.begin(), split}) <= 4096, "the DLA's batch size is at most 4096");
      need_range("each size", {split, dims.end()}, 1, 8192);
    }
  }

  void check_buffer(const Convolution& conv) {
    constexpr double banks_there = 16;
    const auto real = [](std::int64_t size) { return static_cast<double>(size); };
    const double channel_bytes =
        product({conv.in_channels / conv.groups, bytes_per_element(made_.type)});
    const double row_entries =
        std::ceil(std::ceil(channel_bytes / 32) *
                  real(conv.input[1] + conv.padding[1] + padding_after(conv, 1)) / 4);
    const double banks =
        std::ceil(channel_bytes * product(conv.kernel) / 32768) +
        std::ceil(row_entries * real(((conv.kernel[0] - 1) * conv.dilation[0]) + 1) / 256);
    if (need(banks <= banks_there, fmt::format("its weights and input rows need {} of the 16 banks "
                                               "of the DLA's convolution buffer (CBUF)",
                                               banks)))
      made_.meet(fmt::format(
          "it needs {} of the convolution buffer's 16 banks{}", banks,
          banks >= banks_there - 1 ? ", so near the limit that TensorRT may still refuse it" : ""));
  }

  void check_convolution(const Convolution& conv) {
    if (!need(conv.kernel.size() == 2,
              fmt::format("the DLA convolves only in 2D, not in {}D", conv.kernel.size())))
      return;
    need(is_constant(node_.second_operand()), "the DLA needs constant weights");
    Sizes padding = node_.list("pads");
    padding.insert(padding.end(), conv.padding.begin(), conv.padding.end());
    if (!conv.forward) {
      for (const auto& [what, sizes] :
           {std::pair("kernel", conv.kernel), {"stride", conv.stride}}) {
        const bool long_row = std::ranges::min(sizes) == 1 && std::ranges::max(sizes) % 32 == 0;
        need_range(fmt::format("a transposed convolution's {}", what), sizes, 1,
                   long_row ? 128 : 32);
        need(sizes[0] != sizes[1] || sizes[0] < 23,
             fmt::format("the DLA has no square transposed {} of 23 or more", what));
      }
      need_range("a transposed convolution's padding", padding, 0, 0);
      need_range("a transposed convolution's groups and dilation",
                 {conv.groups, conv.dilation[0], conv.dilation[1]}, 1, 1);
      return;
    }
    need_range("a convolution's kernel", conv.kernel, 1, 32);
    need_range("a convolution's stride", conv.stride, 1, 8);
    need_range("a convolution's padding", padding, 0, 31);
    need_range("a convolution's dilation", conv.dilation, 1, 32);
    const auto within_kernel = [&](std::size_t side) {
      return std::max(conv.padding[side], padding_after(conv, side)) <=
             (conv.kernel[side] - 1) * conv.dilation[side];
    };
    need(within_kernel(0) && within_kernel(1),
         "on the DLA, the padding must be smaller than the kernel");
    if (taken_) check_buffer(conv);
  }

  void check_pooling() {
    if (!need_4d()) return;
    need_range("a pooling window", node_.list("kernel_shape"), 1, 8);
    need_range("a pooling's dilation", node_.list("dilations"), 1, 1);
    need_range("a pooling stride", node_.list("strides"), 1, 16);
    need_range("a pooling's padding", node_.list("pads"), 0, 7);
  }

  /// TensorRT's parser makes a reduction of a global pool too.
  void check_reduction() {
    if (!need(type_.ends_with("Max") || type_.ends_with("MaxPool"),
              fmt::format("TensorRT makes {} a reduction, and the DLA reduces only to a maximum",
                          type_)) ||
        !need_recent() ||
        !need(rank() == 4, fmt::format("the DLA's {} takes tensors of 4 dimensions", type_)))
      return;
    const Sizes to = node_.output_dims();
    need(to.size() == 4 && to[0] == node_.input_dims(0)[0],
         "the DLA's reduction keeps the batch, and all 4 dimensions");
  }

  void check_broadcasts() {
    const Sizes to = node_.output_dims();
    if (to.size() != 4) return;
    const bool fit = std::ranges::all_of(node_.inputs, [&](const Edge& input) {
      Sizes dims = input.dims.value_or(to);
      dims.insert(dims.begin(), 4 - std::min<std::size_t>(dims.size(), 4), 1);
      return (dims[2] == 1 && dims[3] == 1) ||
             std::equal(to.begin() + 1, to.end(), dims.begin() + 1);
    });
    need(fit, "the DLA broadcasts only one number, or one for each channel");
  }

  /// Div, Pow and the comparisons.
  void check_int8_arithmetic() {
    if (!(type_ == "Equal" ? need_orin() : need_recent()) || !need_int8() ||
        node_.inputs.size() != 2)
      return;
    const bool has_constant = is_constant(0) || is_constant(1);
    if (has_constant || type_ == "Pow")
      need(has_constant && is_uniform(is_constant(0) ? 0 : 1),
           fmt::format("the DLA's {} {} of one value", type_,
                       type_ == "Pow" ? "needs a constant" : "takes only a constant"));
    if (compares(node_))
      need(around_.only_casts_read,
           "the DLA has no booleans, so only a Cast may read a comparison");
    check_broadcasts();
  }

  void check_resize() {
    if (!need_4d()) return;
    const Sizes from = node_.input_dims(0);
    const Sizes to = node_.output_dims();
    const std::string mode = node_.word("mode", "nearest");
    // Before opset 11 there was no choice of these, and no region before the scales.
    const bool is_old = node_.inputs.size() < 3;
    std::string grid =
        node_.word("coordinate_transformation_mode", is_old ? "asymmetric" : "half_pixel");
    if (grid == "pytorch_half_pixel" && mode == "linear") grid = "half_pixel";
    const std::string rounding = node_.word("nearest_mode", is_old ? "floor" : "");
    need(
        mode == "nearest"
            ? rounding != "ceil" && grid == (rounding == "floor" ? "asymmetric" : "half_pixel")
            : mode == "linear" && grid == "half_pixel",
        "the DLA resizes by nearest (asymmetric with floor, or half_pixel) or linear (half_pixel)");
    const std::vector<double>& scales =
        node_.inputs[std::min<std::size_t>(node_.inputs.size() - 1, 2)].values;
    const bool are_whole =
        std::ranges::all_of(scales, [](double scale) { return scale == std::floor(scale); });
    if (need(are_whole && from[0] == to[0] && from[1] == to[1] && product(from) > 0 &&
                 to[2] % from[2] == 0 && to[3] % from[3] == 0,
             "the DLA resizes only the height and width, by whole factors"))
      need_range("a resize's factor", {to[2] / from[2], to[3] / from[3]}, 1,
                 mode == "nearest" ? 32 : 4);
    // Last, since the first miss gets the advice, and this one's helps only if it is the only one.
    need(node_.input_dims(3).empty(), "the DLA resizes by scales, and not to sizes");
  }

  void check_softmax() {
    if (!need_orin() ||
        !need(axis(-1) > 0 && axis(-1) < rank(), "the DLA has no softmax along the batch"))
      return;
    const Sizes dims = node_.input_dims(0);
    const std::int64_t size = dims[static_cast<std::size_t>(axis(-1))];
    need_range("a softmax's axis", {size}, 1,
               product(dims) == product({dims[0], size}) ? 8192 : 1024);
  }

  void check_rearrangement() {
    if (!need(type_ == "Concat" || rearranges_,
              fmt::format("Xavier's DLA has {} only from TensorRT 8.5", type_)) ||
        !need_4d())
      return;
    need(type_ != "Reshape" || !around_.adjoins_slice_or_concat,
         "the DLA takes no reshape that is directly connected to a slice or a concatenation");
    if (type_ == "Concat")
      need(axis(1) == 1, "the DLA concatenates only along the C dimension");
    else
      need(node_.input_dims(0)[0] == node_.output_dims()[0] && node_.number("perm", 0) == 0,
           fmt::format("the DLA's {} must leave the batch alone", type_));
    if (type_ == "Slice")
      need(is_constant(1) && is_constant(2), "the DLA slices only at constant places");
    if (type_ == "Slice" && node_.inputs.size() > 4)
      need(std::ranges::all_of(node_.inputs[4].values, [](double step) { return step == 1; }),
           "the DLA slices only with a step of 1");
  }

  void check_layer() {
    if (node_.op.convolution && !type_.starts_with("Fused"))
      check_convolution(*node_.op.convolution);
    else if (is_among(type_, {"MatMul", "Gemm"}))
      need(is_constant(1),
           "the DLA's matmul needs a constant second operand, as a linear layer has");
    else if (is_among(type_, {"MaxPool", "AveragePool"}))
      check_pooling();
    else if (type_.starts_with("Global") || type_.starts_with("Reduce"))
      check_reduction();
    else if (is_among(type_, {"Concat", "Reshape", "Transpose", "Slice", "Split"}))
      check_rearrangement();
    else if (is_among(type_, {"Resize", "Upsample"}))
      check_resize();
    else if (type_ == "Softmax")
      check_softmax();
    else if (is_among(type_, {"Div", "Pow"}) || compares(node_))
      check_int8_arithmetic();
    else if (is_among(type_, {"Add", "Sum", "Sub", "Mul", "Max", "Min"}))
      check_broadcasts();
    else if (type_ == "PRelu")
      need(is_constant(1), "the DLA's PRelu needs constant slopes");
    else if (type_ == "LRN")
      need(node_.number("size", 0) % 2 == 1 && node_.number("size", 0) >= 3 &&
               node_.number("size", 0) <= 9,
           "the DLA's LRN has a window of 3, 5, 7 or 9");
    else if (type_ == "Clip")
      need(node_.scalar(1, "min") == 0.0 && node_.scalar(2, "max") >= 1.0 &&
               node_.scalar(2, "max") <= 127.0,
           "the DLA clips only from 0 to a limit of 1 to 127");
    else if (is_among(type_, {"Sin", "Cos", "Atan"}))
      taken_ = need_recent() && need_int8();
    else
      need(is_among(type_, {"Relu", "LeakyRelu", "Sigmoid", "Tanh", "Abs", "BatchNormalization"}),
           fmt::format("the DLA has no {}", type_));
  }

  const Node& node_;
  const std::string& type_;
  bool orin_;
  bool recent_;
  bool rearranges_;
  Neighbours around_;
  Prediction& made_;
  bool taken_ = true;
};

}  // namespace

bool predict_on_dla(const Node& node, Neighbours around, const Target& target,
                    Prediction& prediction) {
  if (!DlaLimits(node, around, target, prediction).judge()) return false;
  prediction.runs_on = RunsOn::dla;
  return true;
}

}  // namespace tensorpath

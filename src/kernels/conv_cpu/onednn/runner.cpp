// oneDNN as an implementation: its own layout for the weights, ReLU as a post-op, and its
// scratchpad in our workspace.

#include <fmt/format.h>

#include <mutex>
#include <oneapi/dnnl/dnnl.hpp>
#include <unordered_map>

#include "core/base/failure.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "kernels/conv_cpu/backend.hpp"
#include "kernels/conv_cpu/elements.hpp"
#include "kernels/conv_cpu/mended.hpp"
#include "kernels/conv_cpu/onednn/calling.hpp"
#include "kernels/conv_cpu/onednn/faults.hpp"
#include "kernels/conv_cpu/parallel.hpp"

namespace tensorpath::conv::host {
namespace {

using Description = dnnl::memory::desc;
using Sizes = dnnl::memory::dims;

const dnnl::engine& cpu_engine() {
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  return engine;
}

/// Where the primitive has the images: as the caller has them, or copied into the workspace.
enum class Images : std::uint8_t { in_place, channels_last, own, fp32 };

/// The caller's tensors and the layer, in oneDNN's terms.
struct OneDnnLayer {
  Description x, y, weights, bias;
  Sizes strides, gaps, before, after;

  explicit OneDnnLayer(const Task& task) {
    const Correlation& l = task.layer;
    const auto type =
        task.type == Type::bf16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
    Sizes in{l.axes[0].in, l.groups * l.in};
    Sizes out{l.axes[0].out, l.groups * l.out};
    Sizes taps{l.groups, l.out, l.in};
    Sizes tap_strides{l.weight_group_stride, l.weight_out_stride, l.weight_in_stride};
    for (int i = 4 - task.rank; i <= width_axis; ++i) {
      const Axis& a = l.axes[i];
      in.push_back(a.in);
      out.push_back(a.out);
      taps.push_back(a.taps);
      tap_strides.push_back(a.weight_stride);
      strides.push_back(a.stride);
      gaps.push_back(a.dilation - 1);
      before.push_back(a.pad);
      after.push_back(task.padding_after[i]);
    }
    // A deconvolution's weights have the channels the other way round.
    if (is_deconvolution(task)) {
      std::swap(taps[1], taps[2]);
      std::swap(tap_strides[1], tap_strides[2]);
    }
    if (l.groups == 1) {
      taps.erase(taps.begin());
      tap_strides.erase(tap_strides.begin());
    }
    x = {in, type, tag_of(task.layout, task.rank)};
    y = {out, type, tag_of(task.layout, task.rank)};
    weights = {taps, type, tap_strides};
    if (task.bias)
      bias = {{task.result_channels()}, dnnl::memory::data_type::f32, dnnl::memory::format_tag::a};
  }

  /// oneDNN's data gradient has no bias or ReLU.
  static bool is_deconvolution(const Task& task) {
    return task.pass == Pass::data_gradient && (task.bias || task.relu);
  }

  static dnnl::memory::format_tag tag_of(Layout layout, int rank) {
    using enum dnnl::memory::format_tag;
    return (layout == Layout::channels_last ? std::array{nwc, nhwc, ndhwc}
                                            : std::array{ncw, nchw, ncdhw})[rank - 1];
  }
};

/// Empty if oneDNN has no implementation.
dnnl::primitive_desc describe_primitive(const Task& task, Images images, Relu relu) {
  const OneDnnLayer l(task);
  const auto type = images == Images::fp32 ? dnnl::memory::data_type::f32 : l.x.get_data_type();
  const auto placed = [&](const Description& tensor) {
    if (images == Images::in_place) return tensor;
    return Description(tensor.get_dims(), type,
                       images == Images::channels_last
                           ? OneDnnLayer::tag_of(Layout::channels_last, task.rank)
                           : dnnl::memory::format_tag::any);
  };
  const Description x = placed(l.x);
  const Description y = placed(l.y);
  const Description w(l.weights.get_dims(), type, dnnl::memory::format_tag::any);
  const dnnl::primitive_attr options = attributes_of(task.relu ? relu : Relu::none);
  constexpr auto direct = dnnl::algorithm::convolution_direct;
  constexpr auto inference = dnnl::prop_kind::forward_inference;
  const dnnl::engine& engine = cpu_engine();
  if (OneDnnLayer::is_deconvolution(task)) {
    return dnnl::deconvolution_forward::primitive_desc(
        engine, inference, dnnl::algorithm::deconvolution_direct, y, w, l.bias, x, l.strides,
        l.gaps, l.before, l.after, options, true);
  }
  dnnl::convolution_forward::primitive_desc forward(
      engine, task.pass == Pass::forward ? inference : dnnl::prop_kind::forward_training, direct, x,
      w, l.bias, y, l.strides, l.gaps, l.before, l.after, options, true);
  if (task.pass == Pass::forward || !forward) return forward;
  if (task.pass == Pass::data_gradient) {
    return dnnl::convolution_backward_data::primitive_desc(
        engine, direct, x, w, y, l.strides, l.gaps, l.before, l.after, forward, options, true);
  }
  dnnl::convolution_backward_weights::primitive_desc gradient(
      engine, direct, x, w, y, l.strides, l.gaps, l.before, l.after, forward, options, true);
  // Looking for the next kernel reads `forward` again, so it cannot be left to the caller.
  while (gradient && is_faulty(task, gradient.impl_info_str())) {
    if (!gradient.next_impl()) return {};
  }
  return gradient;
}

dnnl::memory memory_at(const Description& description, const void* address) {
  return {description, cpu_engine(), const_cast<void*>(address)};
}

/// A tensor of the caller's, and the primitive's copy of it if that has another layout.
struct BoundTensor {
  int role = 0;
  Description given, wanted;
  dnnl::reorder copy;
  Index place = 0;  ///< Of the copy, in the workspace.
};

class OnednnRunner final : public Runner {
 public:
  OnednnRunner(const HostRequest& request, const dnnl::primitive_desc& description)
      : task_(request.task),
        threads_(request.threads),
        description_(description),
        primitive_(description) {
    const OneDnnLayer l(task_);
    bytes_ = round_up(static_cast<Index>(description.scratchpad_desc().get_size()), 64);
    weights_ = l.weights;
    bias_ = l.bias;
    if (task_.pass == Pass::weight_gradient) {
      add(DNNL_ARG_SRC, l.x, description.src_desc(), false);
      add(DNNL_ARG_DIFF_DST, l.y, description.diff_dst_desc(), false);
      add(DNNL_ARG_DIFF_WEIGHTS, l.weights, description.diff_weights_desc(), true);
      return;
    }
    const Description packed = description.weights_desc();
    bias_offset_ = round_up(static_cast<Index>(packed.get_size()), 64);
    const bool forward = task_.pass == Pass::forward;
    if (forward || OneDnnLayer::is_deconvolution(task_)) {
      add(DNNL_ARG_SRC, forward ? l.x : l.y, description.src_desc(), false);
      add(DNNL_ARG_WEIGHTS, packed, packed, false);
      add(DNNL_ARG_DST, forward ? l.y : l.x, description.dst_desc(), true);
    } else {
      add(DNNL_ARG_DIFF_DST, l.y, description.diff_dst_desc(), false);
      add(DNNL_ARG_WEIGHTS, packed, packed, false);
      add(DNNL_ARG_DIFF_SRC, l.x, description.diff_src_desc(), true);
    }
  }

  [[nodiscard]] std::size_t packed_bytes() const override {
    return bias_offset_ + bias_.get_size();
  }
  [[nodiscard]] std::size_t workspace_bytes() const override {
    return bytes_ > 0 ? bytes_ + workspace_slack : 0;
  }

  void pack(const void* weights, const void* bias, void* packed,
            cuda::Stream /*stream*/) const override {
    with_threads(threads_, [&] {
      dnnl::memory from = memory_at(weights_, weights);
      dnnl::memory to = memory_at(operands_[1].wanted, packed);
      dnnl::stream stream(cpu_engine());
      dnnl::reorder(from, to).execute(stream, from, to);
      stream.wait();
    });
    for (Index i = 0; task_.bias && i < task_.result_channels(); ++i)
      static_cast<float*>(packed)[(bias_offset_ / 4) + i] = element_at(bias, i, task_.type);
  }

  void run(const void* first, const void* second, void* result, void* workspace,
           cuda::Stream /*stream*/) const override {
    with_threads(threads_, [&] {
      std::unique_ptr<Handles> handles = take_handles();
      auto& [stream, given, arguments] = *handles;
      const std::array<const void*, 3> tensors{first, second, result};
      for (std::size_t i = 0; i < given.size(); ++i) {
        const BoundTensor& operand = operands_[i];
        given[i].set_data_handle(const_cast<void*>(tensors[i]));
        if (!operand.copy) continue;
        arguments[operand.role].set_data_handle(aligned(workspace) + operand.place);
        if (i < 2) operand.copy.execute(stream, given[i], arguments[operand.role]);
      }
      if (task_.bias)
        arguments[DNNL_ARG_BIAS].set_data_handle(
            static_cast<std::byte*>(const_cast<void*>(second)) + bias_offset_);
      arguments[DNNL_ARG_SCRATCHPAD].set_data_handle(aligned(workspace));
      if (needs_cleared_scratchpad(task_))
        std::fill_n(aligned(workspace), description_.scratchpad_desc().get_size(), std::byte{0});
      primitive_.execute(stream, arguments);
      if (operands_[2].copy)
        operands_[2].copy.execute(stream, arguments[operands_[2].role], given[2]);
      stream.wait();
      const std::lock_guard held(mutex_);
      spare_ = std::move(handles);
    });
  }

 private:
  /// oneDNN's objects for one run. Making them takes longer than a small layer does.
  struct Handles {
    dnnl::stream stream{cpu_engine()};
    std::array<dnnl::memory, 3> given;
    std::unordered_map<int, dnnl::memory> arguments;
  };

  std::unique_ptr<Handles> take_handles() const {
    if (const std::lock_guard held(mutex_); spare_) return std::move(spare_);
    auto handles = std::make_unique<Handles>();
    for (std::size_t i = 0; i < handles->given.size(); ++i) {
      const BoundTensor& operand = operands_[i];
      handles->given[i] = memory_at(operand.given, nullptr);
      handles->arguments[operand.role] =
          operand.copy ? memory_at(operand.wanted, nullptr) : handles->given[i];
    }
    if (task_.bias) handles->arguments[DNNL_ARG_BIAS] = memory_at(bias_, nullptr);
    handles->arguments[DNNL_ARG_SCRATCHPAD] = memory_at(description_.scratchpad_desc(), nullptr);
    return handles;
  }

  void add(int role, const Description& given, const Description& wanted, bool is_result) {
    BoundTensor& operand = operands_.emplace_back(BoundTensor{role, given, wanted, {}, bytes_});
    if (given == wanted) return;
    operand.copy = dnnl::reorder(dnnl::reorder::primitive_desc(
        cpu_engine(), is_result ? wanted : given, cpu_engine(), is_result ? given : wanted));
    bytes_ += round_up(static_cast<Index>(wanted.get_size()), 64);
  }

  Task task_;
  int threads_;
  dnnl::primitive_desc description_;
  dnnl::primitive primitive_;
  Description weights_, bias_;
  std::vector<BoundTensor> operands_;  ///< In the order that run() takes them.
  Index bias_offset_ = 0;
  Index bytes_ = 0;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Handles> spare_;
};

/// Its own kernels come first, then im2col, and its reference code last.
int slowness_of(std::string_view name) {
  if (name.starts_with("ref") || name.starts_with("conv:any+ref")) return 2;
  return contains(name, "gemm:") && !contains(name, "brg") ? 1 : 0;
}

/// On the scale of our kernels' estimates. Its lanes are output channels, or a depthwise layer's
/// groups.
double onednn_cycles(const HostRequest& request, std::string_view name, Images images) {
  const Correlation& l = request.task.layer;
  const Index lanes = request.kernels != nullptr ? request.kernels->lanes : 8;
  double step = 0.55 * product({l.groups, l.in, divide_up(l.out, lanes)});
  if (contains(name, "amx"))
    step = 2.5 * product({l.groups, divide_up(l.in, 32), divide_up(l.out, 16)});
  if (l.in == 1 && l.out == 1) step = static_cast<double>(divide_up(l.groups, lanes));
  const double lines = static_cast<double>(request.task.tensor_bytes()) / 64;
  return (step * product({l.out_elements() / (l.groups * l.out), l.taps()}) *
          std::array{1, 3, 100}[slowness_of(name)]) +
         (lines * (images == Images::in_place ? 10 : 40));
}

/// It counts pixels and channels in 32 bits, and does not check all of its sums of them.
bool has_overlong_axis(const Task& task) {
  constexpr Index longest = Index{1} << 29;
  return std::ranges::any_of(task.layer.axes, [&](const Axis& a) {
    return std::max({a.in, a.out * a.stride, a.span(), a.pad}) > longest;
  });
}

auto builder_of(const HostRequest& request, const dnnl::primitive_desc& description) {
  return [request, description] {
    return with_threads(request.threads,
                        [&] { return std::make_unique<OnednnRunner>(request, description); });
  };
}

/// oneDNN does not say how far it spreads a NaN, so either the input or the result is searched for
/// such values. Only if it is the input can its own ReLU be used, which on short sums is up to
/// twice as fast as the one that keeps a NaN.
void add_guarded(std::vector<Candidate>& candidates, const Candidate& careful,
                 const dnnl::primitive_desc& description, Images images,
                 const HostRequest& request) {
  const Task& task = request.task;
  const dnnl::primitive_desc usual =
      task.relu ? describe_primitive(task, images, Relu::usual) : dnnl::primitive_desc();
  if (usual && usual.weights_desc() == description.weights_desc()) {
    candidates.push_back(
        screened({careful.configuration + ", screened", careful.cycles, builder_of(request, usual)},
                 careful, request));
    if (task.first_elements() <= task.result_elements()) return;
  }
  candidates.push_back(mended(careful, request, Exposed::everything));
}

std::vector<Candidate> onednn_candidates(const HostRequest& request) {
  std::vector<Candidate> candidates;
  std::vector<std::pair<Description, Description>> layouts;
  int least_slowness = 2;
  for (const Images images : {Images::in_place, Images::channels_last, Images::own, Images::fp32}) {
    const bool bf16 = request.task.type == Type::bf16;
    if (images == Images::fp32 ? !bf16 || least_slowness == 0
                               : bf16 && has_idle_parts(request.task))
      continue;
    const dnnl::primitive_desc description =
        describe_primitive(request.task, images, Relu::keeping_nan);
    if (!description) continue;
    const bool gradient =
        request.task.pass != Pass::forward && !OneDnnLayer::is_deconvolution(request.task);
    const std::pair layout(request.task.pass == Pass::data_gradient && gradient
                               ? description.diff_src_desc()
                               : description.src_desc(),
                           gradient ? description.diff_dst_desc() : description.dst_desc());
    const int slowness = slowness_of(description.impl_info_str());
    if (slowness > least_slowness || std::ranges::count(layouts, layout) > 0) continue;
    if (slowness < std::exchange(least_slowness, slowness)) candidates.clear();
    layouts.push_back(layout);
    constexpr std::array how{"in place", "on channels-last copies", "on copies in its own layout",
                             "on fp32 copies"};
    const Candidate careful{
        fmt::format("{}, {}", description.impl_info_str(), how[static_cast<int>(images)]),
        onednn_cycles(request, description.impl_info_str(), images),
        builder_of(request, description)};
    add_guarded(candidates, careful, description, images, request);
  }
  return candidates;
}

}  // namespace

Offer offer_onednn(const HostRequest& request) {
  HostRequest used = request;
  // It orders its sums by the number of threads, in every pass.
  if (request.repeatable) used.threads = 1;
  const Task& task = request.task;
  if (task.strict) return Refusal{"a strict plan runs only our kernels"};
  if (has_overlong_axis(task)) return Refusal{"an axis is too long to count in 32 bits"};
  try {
    std::vector<Candidate> candidates =
        with_threads(used.threads, [&] { return onednn_candidates(used); });
    // On one thread it is for what ours decline, or are far worse at.
    for (Candidate& candidate : candidates) candidate.cycles *= request.repeatable ? 8 : 1;
    if (candidates.empty()) return Refusal{"it has no implementation for this problem on this CPU"};
    return candidates;
  } catch (const Failure& failure) {
    return Refusal{failure.what()};
  }
}

Offer offer_onednn_as_asked(const HostRequest& request, bool in_place) {
  const Task& task = request.task;
  if (has_overlong_axis(task) || (task.type == Type::bf16 && has_idle_parts(task)))
    return Refusal{"oneDNN is not safe on this shape"};
  const dnnl::primitive_desc description = with_threads(request.threads, [&] {
    return describe_primitive(task, in_place ? Images::in_place : Images::own, Relu::usual);
  });
  if (!description) return Refusal{"oneDNN has no kernel for this on this CPU"};
  return std::vector<Candidate>{
      {.configuration = description.impl_info_str(), .build = builder_of(request, description)}};
}

std::string onednn_version() {
  const dnnl::version_t& version = *dnnl::version();
  // ONEDNN_MAX_CPU_ISA changes which kernels it has.
  return fmt::format("{}.{}.{} for {:#x}", version.major, version.minor, version.patch,
                     static_cast<unsigned>(dnnl::get_effective_cpu_isa()));
}

}  // namespace tensorpath::conv::host

#include "ingest/profiles/tpr/definitions.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/base/hash.hpp"
#include "core/base/input_error.hpp"
#include "core/base/limits.hpp"
#include "core/patterns/demangle.hpp"
#include "core/patterns/pattern.hpp"
#include "ingest/profiles/libraries/calls.hpp"
#include "ingest/profiles/tpr/numbered.hpp"

namespace tensorpath::recording {
namespace {

std::string key_of(const Op& op) {
  std::string key = fmt::format("{} {} {} {}", op.name, op.describe_shape(), op.backward,
                                op.tf32_allowed.value_or(false));
  for (const Tensor& input : op.inputs)
    key += fmt::format(" {} {} {}", input.dims, input.strides, name_of(input.type));
  if (const auto& conv = op.convolution)
    key += fmt::format(" {} {} {} {} {}", conv->output, conv->dilation, conv->stride, conv->padding,
                       conv->bias);
  return key;
}

Hint hint_of(std::string_view name) {
  static const Pattern unfolds("at::native::(im|vol)2col_");
  static const Pattern folds("at::native::(col2im|col2vol|vol2im)_");
  static const Pattern tunes(
      "^redzone_checker|stream_executor::.*(?i:redzone|DelayKernel|_comparison|RepeatBuffer)");
  if (unfolds.found_in(name)) return Hint::unfolds;
  if (folds.found_in(name)) return Hint::folds;
  return tunes.found_in(name) ? Hint::serves_autotuner : Hint::none;
}

/// "step 1" and "step 2" are one place in the program.
std::string place_of(std::string_view range) {
  const std::size_t last = range.find_last_not_of("0123456789");
  const bool counted = last != std::string_view::npos && last + 1 < range.size() &&
                       std::string_view(" #_=").find(range[last]) != std::string_view::npos;
  return fmt::format("NVTX range \"{}{}\"", counted ? range.substr(0, last + 1) : range,
                     counted ? "N" : "");
}

}  // namespace

Definitions::Definitions(EventSink& sink) : sink_(sink) {
  problem_keys_.add("");
  problems_.push_back(
      {.name = "convolution without cuDNN", .kind = OpKind::convolution, .bypasses_library = true});
}

void Definitions::add(const KernelRecord& kernel) {
  KnownKernel& known = kernels_.emplace_back(KnownKernel{demangled(kernel.name)});
  known.hint = hint_of(std::string_view(known.name).substr(0, 200));
  if (!kernel.code) return;
  known.code = sink_.machine_code(*kernel.code);
  codes_[hash_bytes(kernel.name)] = {kernels_.size() - 1, *kernel.code};
}

void Definitions::add(const CountersRecord& counted) {
  const auto found = codes_.find(hash_bytes(counted.kernel));
  if (found == codes_.end()) return;
  auto& [place, code] = found->second;
  code.counters = counted.counters;
  kernels_[place].code = sink_.machine_code(code);
  // The tensor pipe also takes some plain fp16 arithmetic.
  if (!code.matrix.empty())
    kernels_[place].counted = counted.counters.tensor_use > 0 ? Counted::pipe_used : Counted::idle;
}

void Definitions::add(const ConfigurationRecord& configuration) {
  std::uint64_t hash = hash_bytes(numbered(kernels_, configuration.kernel).name);
  for (std::size_t axis = 0; axis < 3; ++axis)
    hash = mixed(mixed(hash, configuration.grid[axis]), configuration.block[axis]);
  if (configuration.slot >= configurations_.size()) configurations_.resize(configuration.slot + 1U);
  configurations_[configuration.slot] = {.configuration = mixed(hash, configuration.shared_bytes),
                                         .kernel = configuration.kernel,
                                         .device = configuration.device,
                                         .stream = configuration.stream,
                                         .grid = configuration.grid,
                                         .shared_bytes = configuration.shared_bytes,
                                         .hint = kernels_[configuration.kernel - 1].hint};
}

void Definitions::add(const CallRecord& call) {
  std::optional<libraries::LoggedCall> logged =
      call.function.starts_with("cudnn")
          ? libraries::parse_cudnn_call(call.function, call.arguments)
          : libraries::parse_cublaslt_call(call.arguments);
  KnownCall& known = calls_.emplace_back();
  if (!logged) return;
  logged->op.backward = logged->op.backward || call.backward;
  const auto [problem, is_new] = problem_keys_.add(key_of(logged->op));
  if (is_new) problems_.push_back(std::move(logged->op));
  known = {problem + 1, algorithms_.add(logged->algorithm).first + 1};
}

void Definitions::add(const RangeName& name) {
  const auto parent = name.parent == 0 ? std::nullopt : std::optional(range(name.parent));
  constexpr int deepest = 512;  // a gradient thread's own, inside the main thread's
  const int depth = parent ? numbered(ranges_, name.parent).depth + 1 : 1;
  if (depth > deepest)
    throw InputError(fmt::format("this recording nests ranges over {} deep", deepest));
  ranges_.push_back(
      {sink_.range(name.name, parent), places_.add(place_of(name.name)).first + 1, depth});
}

std::uint32_t Definitions::range(std::uint32_t name) const {
  return numbered(ranges_, name).in_sink;
}

PendingActivity Definitions::activity_of(const LaunchRecord& launch, const Origin& origin) const {
  const std::optional<PendingActivity>& configuration =
      numbered(configurations_, launch.configuration + 1U);
  if (!configuration || launch.duration_ns > limits::duration_ns)
    throw InputError("this recording holds a launch that is not valid");
  PendingActivity activity = *configuration;
  activity.start_ns = launch.start.ns;
  activity.duration_ns = static_cast<std::int64_t>(launch.duration_ns);
  if (origin.range != 0) numbered(ranges_, origin.range);
  activity.range = origin.range;
  if (origin.call != 0) {
    activity.problem = numbered(calls_, origin.call).problem;
    activity.algorithm = numbered(calls_, origin.call).algorithm;
    activity.logged = true;
    activity.replayed = origin.replayed;
    activity.opens_call = origin.opens_call;
  }
  return activity;
}

tensorpath::Launch Definitions::launch_of(const PendingActivity& activity) {
  const KnownKernel& kernel = kernels_[activity.kernel - 1];
  tensorpath::Launch launch{.kernel = kernel.name,
                            .trial = activity.trial,
                            .device = static_cast<int>(activity.device),
                            .stream = static_cast<int>(activity.stream),
                            .start_ns = activity.start_ns,
                            .duration_ns = activity.duration_ns,
                            .grid = {activity.grid[0], activity.grid[1], activity.grid[2]},
                            .shared_bytes = activity.shared_bytes,
                            .code = kernel.code,
                            .counted = kernel.counted};
  if (activity.range != 0) launch.range = range(activity.range);
  if (activity.problem == 0) return launch;
  const std::uint32_t place = activity.range == 0 ? 0 : ranges_[activity.range - 1].place;
  const auto [entry, is_new] = ops_.try_emplace({activity.problem, place});
  if (is_new) {
    Op op = problems_[activity.problem - 1];
    if (place != 0) op.source = places_[place - 1];
    entry->second = sink_.op(std::move(op));
  }
  launch.op = entry->second;
  launch.calls = activity.opens_call ? 1 : 0;
  return launch;
}

}  // namespace tensorpath::recording

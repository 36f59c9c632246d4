#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

/// Normalisations of one kind, shape and type. Their passes can only be replaced together.
struct Layers {
  OpKind kind = OpKind::other;
  const Tensor* input = nullptr;
  std::vector<const Site*> passes;
  /// Autocast's copies to fp32 before a GroupNorm, and back for its gradient.
  std::vector<const Site*> casts;
};

double calls_in(const std::vector<const Site*>& sites, Pass pass) {
  double calls = 0;
  for (const Site* site : sites)
    calls += site->pass() == pass ? static_cast<double>(site->calls) : 0;
  return calls;
}

/// Null unless its shape is known, and its type is one that our kernels take.
const Tensor* input_of(const Site& site) {
  const Tensor* input = site.largest_input();
  return input != nullptr && (is_16_bit(input->type) || input->type == DataType::fp32) ? input
                                                                                       : nullptr;
}

/// The input of what may be an InstanceNorm's gradient, which goes by batch norm's name; or null.
const Tensor* input_of_gradient(const Site& site) {
  return site.kind == OpKind::batch_norm && site.pass() == Pass::backward ? site.largest_input()
                                                                          : nullptr;
}

/// The fp32 side of a copy from 16 bits, or back to them for a gradient; or null.
const Tensor* wide_side_of_cast(const Site& site) {
  if (site.kind != OpKind::copy || site.op->name != "aten::copy_" || site.op->inputs.size() != 2)
    return nullptr;
  const bool forward = site.pass() == Pass::forward;
  const Tensor& wide = site.op->inputs[forward ? 0 : 1];
  const Tensor& narrow = site.op->inputs[forward ? 1 : 0];
  return wide.type == DataType::fp32 && is_16_bit(narrow.type) ? &wide : nullptr;
}

/// An InstanceNorm that tracks running statistics, which ours does not, also takes those two.
bool can_be_replaced(const Site& site) {
  constexpr std::size_t input_scale_and_shift = 3;
  return site.kind == OpKind::group_norm ||
         (site.kind == OpKind::instance_norm && site.op->inputs.size() <= input_scale_and_shift);
}

/// The inputs of the batch norms and InstanceNorms that stay PyTorch's.
std::set<Sizes> inputs_left_alone(const Context& context) {
  std::set<Sizes> inputs;
  for (const Site& site : context.sites) {
    const Tensor* input = input_of(site);
    if (input != nullptr && site.pass() == Pass::forward && !can_be_replaced(site) &&
        (site.kind == OpKind::batch_norm || site.kind == OpKind::instance_norm))
      inputs.insert(input->dims);
  }
  return inputs;
}

using LayersByInput = std::map<std::tuple<OpKind, Sizes, DataType>, Layers>;

LayersByInput find_layers(const Context& context) {
  LayersByInput found;
  for (const Site& site : context.sites) {
    const Tensor* input = input_of(site);
    if (input == nullptr || !can_be_replaced(site)) continue;
    found.try_emplace({site.kind, input->dims, input->type}, site.kind, input)
        .first->second.passes.push_back(&site);
  }
  const std::set<Sizes> left_alone = inputs_left_alone(context);
  const auto layers_of = [&](OpKind kind, const Tensor* input) -> Layers* {
    if (input == nullptr) return nullptr;
    const auto at = found.find({kind, input->dims, input->type});
    return at == found.end() ? nullptr : &at->second;
  };
  for (const Site& site : context.sites) {
    Layers* layers = layers_of(OpKind::instance_norm, input_of_gradient(site));
    if (layers != nullptr && !left_alone.contains(layers->input->dims))
      layers->passes.push_back(&site);
    layers = layers_of(OpKind::group_norm, wide_side_of_cast(site));
    if (layers != nullptr) layers->casts.push_back(&site);
  }
  return found;
}

/// The share of the calls in `these` that have a counterpart in `others`.
double matched_share(const std::vector<const Site*>& these, const std::vector<const Site*>& others,
                     Pass pass) {
  return std::min(1.0, calls_in(others, pass) / std::max(1.0, calls_in(these, pass)));
}

/// Ours reads its operands twice, for the sums and then for the result, and needs no cast.
Estimate own_time(const CostModel& cost, const Layers& layers, const Site& site) {
  const double output = bytes_per_element(layers.input->type);
  const double input = output - (2 * matched_share(layers.passes, layers.casts, site.pass()));
  const double bytes =
      site.pass() == Pass::forward ? (2 * input) + output : (2 * (input + output)) + input;
  return cost.own_normalization(bytes * layers.input->elements()) * static_cast<double>(site.calls);
}

double limit_us(const CostModel& cost, const Layers& layers, const Site& site) {
  const double tensors = site.pass() == Pass::forward ? 2 : 3;
  return cost.limit_us(tensors * layers.input->elements() * bytes_per_element(layers.input->type)) *
         static_cast<double>(site.calls);
}

/// `accelerate` keeps a layer only if that is worth its longer launch.
bool is_worth_replacing(const Context& context, const CostModel& cost, const Layers& layers) {
  constexpr double least_share = 0.005;
  constexpr double most_remaining = 0.7;
  constexpr double least_gain_us = 50;
  double before_us = 0;
  double after_us = 0;
  for (const Site* site : layers.passes) {
    before_us += site->time_us;
    after_us += own_time(cost, layers, *site).us();
  }
  const double calls =
      std::max(calls_in(layers.passes, Pass::forward), calls_in(layers.passes, Pass::backward));
  return context.share(before_us) >= least_share && after_us <= most_remaining * before_us &&
         before_us - after_us >= least_gain_us * calls;
}

std::string idle_sms(const Context& context, const Site& site) {
  const auto& grid = site.uses.front().grid;
  const double blocks = product({grid[0], grid[1], grid[2]});
  if (blocks < 1 || blocks >= context.device.sms) return {};
  return fmt::format(" The longest kernel has {} for {} SMs.",
                     count_of(static_cast<std::int64_t>(blocks), "block"), context.device.sms);
}

/// Why the saving cannot be given; empty if it can.
std::string doubt_about(const Context& context) {
  // Eager PyTorch's host spends up to about 30 us on a launch; see docs/internals/estimates.md.
  constexpr double least_mean_us = 40;
  if (context.device.architecture == 0 || !context.can.has(Feature::calibrated))
    return "They have been timed only on Hopper";
  double launches = 0;
  double kernel_us = 0;
  for (const Site& site : context.sites) {
    kernel_us += site.time_us;
    for (const Use& use : site.uses) launches += static_cast<double>(use.launches);
  }
  if (kernel_us >= least_mean_us * launches) return {};
  return "They take longer to launch, and with this many short kernels the host may not keep up";
}

Outcome check_slow_normalization(const Context& context) {
  constexpr double least_share = 0.05;
  if (!context.cost || !context.device.rates ||
      !context.any_format(&SourceFormat::has_framework_ops))
    return {};
  const CostModel& cost = *context.cost;
  FindingBuilder draft(context);
  std::set<std::string> names;
  double least_us = 0;
  for (const auto& [key, layers] : find_layers(context)) {
    if (!is_worth_replacing(context, cost, layers)) continue;
    names.insert(layers.kind == OpKind::group_norm ? "GroupNorm" : "InstanceNorm");
    for (const Site* site : layers.passes) {
      draft.blame(*site, own_time(cost, layers, *site));
      least_us += limit_us(cost, layers, *site);
    }
    for (const Site* site : layers.casts) {
      const double remaining = 1 - matched_share(layers.casts, layers.passes, site->pass());
      draft.also_change(*site, Estimate(remaining * site->time_us, 0.1));
    }
  }
  if (context.share(draft.saving().value_or(Saving{}).likely) < least_share) return {};
  const std::string doubt = doubt_about(context);
  if (!doubt.empty()) draft.withhold_saving();
  draft.why =
      fmt::format("{} {} {}, {:.1f} times the {} that moving the tensors through memory needs.{}",
                  join_list({names.begin(), names.end()}), names.size() == 1 ? "takes" : "take",
                  context.describe_share(draft.time_us()), draft.time_us() / least_us,
                  context.describe_time(least_us), idle_sms(context, draft.worst()));
  draft.fix = {fmt::format(
      "{}, inside any autocast that you use, tries its own kernels for these layers, if they are "
      "modules, and keeps what pays. {}",
      remedies::accelerate_call,
      doubt.empty() ? "The saving above is for them alone; it also tries the layers around them."
                    : doubt + ", so no saving is given.")};
  draft.check = "It prints the step's time before and after, and how far the results moved.";
  return {{draft}};
}

}  // namespace

const Rule slow_normalization{
    .id = "slow-normalization",
    .summary = "InstanceNorm or GroupNorm far from the memory's speed",
    .cause =
        "PyTorch sums each channel or group of a sample in one block of threads. With small "
        "batches of large images or volumes, that leaves most of the GPU idle. Autocast also runs "
        "GroupNorm in fp32, on a copy of its input.",
    .fires =
        "When tensorpath's kernels should save at least 30% of such layers' time, 50 us for each "
        "call, and together 5% of kernel time. It needs a PyTorch trace with shapes, and a "
        "catalogued GPU.",
    .saving =
        "The time of tensorpath's kernels by the bytes that they move, and the copies that they do "
        "not need. An activation that they fuse is not counted. There is none off Hopper, or where "
        "the step's kernels average under 40 us, as the host then decides what is kept.",
    .fix = "`tensorpath.accelerate`, which times the replacement before it keeps it.",
    .example = {.before = "model = nn.Sequential(nn.InstanceNorm3d(32), nn.LeakyReLU())",
                .after = "model = nn.Sequential(nn.InstanceNorm3d(32), nn.LeakyReLU())\n"
                         "model = tensorpath.accelerate(model, example)"},
    .check = check_slow_normalization,
    .needs = {.of = Needs::Of::norms, .shapes = true, .rates = true},
};

}  // namespace tensorpath::rules

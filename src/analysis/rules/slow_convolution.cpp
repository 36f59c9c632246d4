#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/support/hard_layer_advice.hpp"
#include "analysis/rules/table.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"

namespace tensorpath::rules {
namespace {

constexpr double worth_offering = 0.8;

void offer_own_kernels(FindingBuilder& draft, double transposes_us) {
  if (transposes_us > 0)
    draft.why +=
        fmt::format(" tensorpath's kernels also need none of the {} of transposes around them.",
                    format_time(transposes_us));
  draft.prescribe(remedies::use_own_convolution(false));
}

void advise_settings(const Context& context, FindingBuilder& draft) {
  const Convolution& worst = *draft.worst().convolution();
  const bool offered = !draft.fix.empty();
  if (is_32_bit(draft.worst().type) && !worst.depthwise())
    draft.fix.emplace_back(
        "Try 16 bits first: cuDNN has far better kernels for these shapes there.");
  if (!offered && worst.layout == Layout::channels_last && risks_channels_last(worst)) {
    draft.fix.emplace_back(
        "Run these layers channels-first: cuDNN's channels-last kernels for them can be many times "
        "slower.");
  }
  const bool tuned = std::ranges::any_of(context.sites, [](const Site& site) {
    return site.op != nullptr && site.op->autotuned == true;
  });
  if (!tuned && context.framework == Framework::pytorch)
    draft.fix.emplace_back(remedies::try_tuning);
  const bool can_widen = std::min(worst.in_channels, worst.out_channels) > 4 &&
                         !worst.depthwise() &&
                         (worst.in_channels % 32 != 0 || worst.out_channels % 32 != 0);
  if (can_widen) {
    draft.fix.emplace_back(
        "If the network can change: channels in multiples of 32 fill the tiles that are paid for "
        "anyway.");
  } else if (!offered) {
    draft.fix.push_back(
        fmt::format("{} a smaller kernel or input, or a kernel written for this shape, helps.",
                    draft.fix.empty() ? "Only" : "Beyond that, only"));
  }
}

double call_us(const Site& site) { return site.time_us / static_cast<double>(site.calls); }

/// For the few heaviest of the layers that have one.
void advise_faster_ways(const Context& context, std::vector<const Site*> slow,
                        FindingBuilder& draft) {
  constexpr std::size_t most_ways = 3;
  std::ranges::stable_sort(slow, std::greater{}, &Site::time_us);
  for (const Site* site : slow) {
    if (draft.fix.size() == most_ways) return;
    const std::optional<std::string> way = faster_way(context, *site, call_us(*site));
    if (!way) continue;
    draft.fix.push_back(
        draft.calls() == 1 ? *way : fmt::format("For {}: {}", site->op->describe_shape(), *way));
  }
}

/// All the layers together. One that our kernels would not speed up keeps its time.
void advise_own_kernels(const Context& context, const CostModel& cost,
                        const std::vector<const Site*>& slow, FindingBuilder& draft) {
  double us = 0;
  for (const Site* site : slow) {
    const Convolution& conv = *site->convolution();
    const std::optional<Estimate> ours = cost.own_convolution(conv, site->type);
    const double limit = cost.limit_us(conv, site->type);
    us += static_cast<double>(site->calls) *
          (ours ? std::min(std::max(ours->us(), limit), call_us(*site)) : call_us(*site));
  }
  if (us >= worth_offering * draft.time_us()) return;
  draft.fix.push_back(fmt::format("On tensorpath's kernels, expect {}{}: {}{}.", format_time(us),
                                  draft.calls() == 1 ? "" : " for them all",
                                  context.framework == Framework::pytorch ? "" : "in PyTorch, ",
                                  remedies::accelerate_call));
}

/// Of a model that has not run: its estimates stand in for times.
Outcome check_predicted_times(const Context& context, const CostModel& cost) {
  // The aim is three times. The rest keeps the estimates' errors from blaming a sound layer.
  constexpr double far_from_limit = 4.25;
  constexpr double least_share = 0.1;
  // TensorRT has kernels of its own.
  if (context.framework == Framework::tensorrt)
    return {.blind_spot = "has no times of TensorRT's kernels"};
  const std::vector<Work> work = context.profile.work_by_row();
  std::vector<Site> timed = context.sites;
  double whole_us = 0;
  for (Site& site : timed) {
    site.time_us = 0;
    for (Use& use : site.uses) site.time_us += use.time_us = to_us(work[use.row].time_ns);
    whole_us += site.time_us;
  }
  FindingBuilder draft(context);
  double limit_us = 0;
  std::vector<const Site*> slow;
  for (const Site& site : draft.adopt(std::move(timed))) {
    const Convolution* conv = site.convolution();
    if (conv == nullptr) continue;
    const DataType type = allowed_type(site);
    const double limit = cost.limit_us(*conv, type);
    if (!cost.hard_convolution(*conv, type, way_written(*conv)) ||
        call_us(site) < std::max(far_from_limit * limit, limit + least_telling_us))
      continue;
    draft.blame(site, std::nullopt);
    slow.push_back(&site);
    limit_us += limit * static_cast<double>(site.calls);
  }
  if (draft.empty() || draft.time_us() - limit_us < least_share * whole_us) return {};
  const Site& worst = draft.worst();
  draft.title = fmt::format("Expect {:.0f} times the hardware's limit", draft.time_us() / limit_us);
  draft.why = fmt::format(
      "{} should take about {}, where the hardware allows {}: {}.",
      draft.calls() == 1 ? "This layer" : fmt::format("These {} layers", draft.calls()),
      format_time(draft.time_us()), format_time(limit_us), handicap_of(*worst.convolution()));
  advise_faster_ways(context, slow, draft);
  advise_own_kernels(context, cost, slow, draft);
  advise_settings(context, draft);
  draft.check =
      "Time it before and after: about one estimate in twelve is off by over a factor of two, and "
      "one faster way in a hundred is slower.";
  return {{draft}};
}

/// A generous time for one call by FFT, on one core. Nothing unless it filters along one axis.
std::optional<double> fft_on_cpu_us(const Convolution& conv) {
  constexpr double transform_ns = 15;
  constexpr double product_ns = 4;
  constexpr std::int64_t least_taps = 128;
  if (!conv.forward || conv.data_gradient || conv.weight_gradient || conv.input.empty() ||
      conv.input.back() > INT32_MAX || conv.kernel.back() < least_taps ||
      conv.kernel.back() > INT32_MAX ||
      product(conv.input) > static_cast<double>(conv.input.back()) || conv.dilated() ||
      (conv.groups > 1 && !conv.depthwise()))
    return std::nullopt;
  const auto length = static_cast<double>(
      std::bit_ceil(static_cast<std::uint64_t>(conv.input.back() + conv.kernel.back())));
  const double filters = conv.weight_elements() / product(conv.kernel);
  const double signals = product({conv.batch, conv.in_channels + conv.out_channels});
  return length *
         ((transform_ns * (filters + signals)) +
          (product_ns * filters * static_cast<double>(conv.batch))) /
         1e3;
}

Outcome check_long_filters_on_cpu(const Context& context) {
  constexpr double least_gain = 3;
  if (!context.is_timed() || context.framework != Framework::pytorch)
    return {.blind_spot = "needs a PyTorch trace on a CPU"};
  FindingBuilder draft(context);
  for (const Site& site : context.sites) {
    const auto fft_us =
        site.convolution() != nullptr ? fft_on_cpu_us(*site.convolution()) : std::nullopt;
    if (fft_us && site.time_us > least_gain * *fft_us * static_cast<double>(site.calls))
      draft.blame(site, std::nullopt);
  }
  if (draft.empty() || !draft.pays()) return {};
  draft.why = fmt::format("Long filters are applied tap by tap, for {}.{}",
                          context.describe_share(draft.time_us()), draft.describe_rate());
  draft.fix = {fmt::format("Convolve by FFT: {}", how_to_convolve_by_fft)};
  return {{draft}};
}

Outcome check_slow_convolution(const Context& context) {
  if (context.device.cpu) return check_long_filters_on_cpu(context);
  constexpr double far_from_limit = 4;
  constexpr double least_share = 0.15;
  if (!context.has_tensor_cores() || !context.cost || !context.device.rates) return {};
  if (context.profile.is_predicted()) return check_predicted_times(context, *context.cost);
  if (!context.is_timed()) return {.blind_spot = "needs kernel times, which the profile lacks"};
  const KernelFilter arithmetic = [](const Kernel& kernel) {
    return is_library_work(kernel) && kernel.role != Role::transpose;
  };
  FindingBuilder draft(context);
  double limit_us = 0;
  double offered_us = 0;
  double transposes_us = 0;
  for (const Site& site : context.sites) {
    const Convolution* conv = site.convolution();
    if (conv == nullptr || site.bypasses_library() || !(site.on_tensor_cores() || site.depthwise()))
      continue;
    const double limit = context.cost->limit_us(*conv, site.type) * static_cast<double>(site.calls);
    if (handicap_of(*conv).empty() || site.time_in(arithmetic) < far_from_limit * limit) continue;
    std::optional<Estimate> ours = context.cost->own_convolution(*conv, site.type);
    if (ours) ours = *ours * static_cast<double>(site.calls);
    if (ours && ours->us() > worth_offering * site.time_in(arithmetic)) ours.reset();
    draft.blame(site, ours, arithmetic);
    if (ours) {
      draft.also_change(site, {}, with_role(Role::transpose));  // ours transpose on the chip
      offered_us += site.time_in(arithmetic);
      transposes_us += site.time_in(with_role(Role::transpose));
    }
    limit_us += limit;
  }
  if (draft.empty() || context.share(draft.time_us()) < least_share) return {};
  const Convolution& worst = *draft.worst().convolution();
  draft.why = fmt::format(
      "Convolutions on the library's fast path take {}, {:.0f} times the hardware's limit of {}: "
      "{}.{}",
      context.describe_share(draft.time_us()), draft.time_us() / limit_us, format_time(limit_us),
      handicap_of(worst), draft.describe_rate());
  if (offered_us > 0 && draft.saving() &&
      context.cost->own_convolution(worst, draft.worst().type)) {
    offer_own_kernels(draft, transposes_us);
  } else {
    draft.withhold_saving();
    draft.remedy = {.chooser = KernelChooser::tuned};
  }
  const Site& site = draft.worst();
  if (const auto way = faster_way(context, site, call_us(site))) draft.fix.push_back(*way);
  advise_settings(context, draft);
  return {{draft}};
}

}  // namespace

const Rule slow_convolution{
    .id = "slow-convolution",
    .summary = "on the fast path, yet far from the limit",
    .cause =
        "cuDNN's kernels are built for dense convolutions with 64 channels or more. With few "
        "channels, groups, dilation, a long filter, a stride equal to the kernel or over 2^31 "
        "elements, they run many times slower than the hardware allows.",
    .fires =
        "When such convolutions each take at least 4 times their roofline limit, and together at "
        "least 15% of kernel time. Under `check`, when they are estimated at that, and lose "
        "10% of the model's time. It needs shapes and a catalogued GPU. On a CPU, for 1D filters "
        "of 128 taps or more that an FFT should run three times as fast.",
    .saving =
        "On Hopper, the time of tensorpath's own kernels as their tuner estimates it. Elsewhere "
        "they are unmeasured and no setting reliably helps, so the finding gives only the limit.",
    .fix =
        "On Hopper, tensorpath's convolution. Else the other layout, a linear layer or an FFT, "
        "where measurements favour one, or autotuning.",
    .example = {.before = "model = nn.Sequential(nn.Conv3d(21, 21, 3, dilation=2), nn.ReLU())",
                .after = "model = nn.Sequential(nn.Conv3d(21, 21, 3, dilation=2), nn.ReLU())\n"
                         "model = tensorpath.accelerate(model, example)"},
    .check = check_slow_convolution,
    .reach = {.cpu = true, .needs_times = false},
    .needs = {.of = Needs::Of::convolutions, .units = true, .shapes = true, .rates = true},
};

}  // namespace tensorpath::rules

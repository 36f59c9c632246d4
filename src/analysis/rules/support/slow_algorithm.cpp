#include "analysis/rules/support/slow_algorithm.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/rules/remedies/catalogue.hpp"
#include "analysis/rules/support/layout_advice.hpp"
#include "analysis/rules/support/what_if.hpp"
#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"

namespace tensorpath {
namespace {

/// A complex matmul is part of a convolution only where cuDNN runs, and not in a physics code.
bool runs_cudnn(const Context& context) {
  return std::ranges::any_of(context.profile.kernels, [](const Kernel& kernel) {
    return contains(kernel.name, "cudnn") || contains(kernel.name, "gcgemm") ||
           contains(kernel.name, "fft2d_") || contains(kernel.name, "fft1d_");
  });
}

bool is_plain_fp32(const Context& context, const Site& site) {
  if (site.type != DataType::unknown)
    return site.type == DataType::fp32 && !context.tf32_is_on(OpKind::convolution);
  const auto time_in = [&](DataType type) { return context.time_of(OpKind::convolution, type); };
  return time_in(DataType::fp32) >
         time_in(DataType::fp16) + time_in(DataType::bf16) + time_in(DataType::tf32);
}

std::optional<Estimate> time_on_tensor_cores(const Context& context, const Site& site,
                                             std::optional<Layout> layout, double part_us) {
  if (site.convolution() == nullptr) return std::nullopt;
  Form form = site.form();
  if (is_32_bit(site.type)) form.type = context.has_tf32() ? DataType::tf32 : DataType::fp16;
  if (layout && !is_plain_fp32(context, site)) form.layout = *layout;
  const std::optional<Estimate> whole = time_in_form(context, site, form);
  const double whole_us = site.time_in(is_library_work);
  if (!whole || whole_us <= 0) return std::nullopt;
  return (*whole * (part_us / whole_us)).at_most(part_us);
}

bool runs_grouped(const Site& site) {
  if (site.convolution() != nullptr) return site.convolution()->groups > 1;
  return std::ranges::any_of(site.uses,
                             [](const Use& use) { return contains(use.kernel->name, "grouped"); });
}

/// Without shapes, by the names of cuDNN's general kernels, some of which hold the format.
Layout layout_of(const Context& context, const Site& site) {
  static const Pattern last(R"(cudnnTensorFormat_t[=)]?1|_engine_NHWC)");
  static const Pattern first(R"(cudnnTensorFormat_t[=)]?0)");
  if (site.layout() != Layout::unknown) return site.layout();
  const auto time_named = [&](const Pattern& format) {
    return context.time_where([&](const Site& other) {
      return other.has(Role::general_convolution) && runs_grouped(other) == runs_grouped(site) &&
             format.found_in(other.uses.front().kernel->name);
    });
  };
  const double margin = time_named(last) - time_named(first);
  if (margin == 0) return Layout::unknown;
  return margin > 0 ? Layout::channels_last : Layout::channels_first;
}

/// The layout to move to, if any.
std::optional<Layout> better_layout(const Context& context, const Site& site, double at_stake_us) {
  if (is_grouped_channels_last(context, site)) return Layout::channels_first;
  // For grouped layers either layout may be the one without a tuned kernel.
  if (layout_of(context, site) == Layout::channels_last ||
      (runs_grouped(site) && layout_of(context, site) == Layout::unknown) ||
      !obstacle_to_channels_last(context, at_stake_us).empty())
    return std::nullopt;
  return Layout::channels_last;
}

void advise_tuning(const Context& context, std::optional<Layout> layout, FindingBuilder& draft) {
  const Site& worst = draft.worst();
  draft.prescribe(remedies::tune_cudnn(context, layout));
  if (layout == Layout::channels_first) {
    draft.fix.insert(draft.fix.begin(),
                     "Run them channels-first or on a newer cuDNN, and let it time its choices:");
  } else if (worst.convolution() == nullptr && context.framework != Framework::onnxruntime) {
    draft.fix.insert(
        draft.fix.begin(),
        runs_grouped(worst) && !layout
            ? "Time these grouped layers in both layouts, and let cuDNN time its choices:"
            : fmt::format("Make channel counts multiples of 8, {}and let cuDNN time its choices:",
                          layout ? "keep channels last, " : ""));
  }
}

}  // namespace

bool is_grouped_channels_last(const Context& context, const Site& site) {
  return runs_grouped(site) && layout_of(context, site) == Layout::channels_last;
}

bool ran_in_plain_fp32(const Context& context, const FindingBuilder& draft) {
  return is_plain_fp32(context, draft.worst());
}

std::optional<FindingBuilder> blame_algorithm(const Context& context, Role role) {
  // With no device named, a GPU with Tensor Cores is likelier than not, unless Maxwell's kernels
  // ran.
  const bool undecided = context.device.is_nvidia() && !context.can.known();
  if (!(context.has_tensor_cores() || undecided) || (role == Role::fft && !runs_cudnn(context)))
    return std::nullopt;
  std::vector<const Site*> slow;
  double slow_us = 0;
  const auto time_of = [&](const Site* site) { return site->time_in(with_role(role)); };
  for (const Site& site : context.sites) {
    if (site.kind != OpKind::convolution || !site.has(role) || site.depthwise()) continue;
    if (site.type == DataType::fp64 || (site.type == DataType::bf16 && !context.has_tf32()))
      continue;
    slow.push_back(&site);
    slow_us += time_of(&site);
  }
  if (slow.empty()) return std::nullopt;
  const std::optional<Layout> layout =
      better_layout(context, *std::ranges::max(slow, {}, time_of), slow_us);
  FindingBuilder draft(context);
  for (const Site* site : slow)
    draft.blame(*site, time_on_tensor_cores(context, *site, layout, time_of(site)),
                with_role(role));
  if (draft.empty() || !draft.pays()) return std::nullopt;
  // ONNX Runtime's fallback mode picks these kernels in any type, so its option always comes first.
  if (ran_in_plain_fp32(context, draft) && context.framework != Framework::onnxruntime) {
    if (context.has_tf32()) {
      draft.prescribe(remedies::allow_tf32(context, false, true));
    } else {
      draft.fix = {"Run them in fp16; see `tensorpath rules full-precision`."};
      draft.remedy = {.type = DataType::fp16};
    }
    return draft;
  }
  advise_tuning(context, layout, draft);
  return draft;
}

}  // namespace tensorpath

#include "analysis/rules/support/layout_advice.hpp"

#include <algorithm>

#include "core/base/text.hpp"

namespace tensorpath {

bool may_be_instance_norm(const Context& context, const Site& site) {
  const Tensor* input = site.largest_input();
  return site.kind == OpKind::batch_norm && contains(site.uses.front().kernel->name, "_tr_") &&
         (site.op == nullptr || (context.any_format(&SourceFormat::has_library_ops) &&
                                 input != nullptr && input->dims[0] == 1));
}

std::string obstacle_to_channels_last(const Context& context, double at_stake_us) {
  const auto outweighs = [&](const auto& filter) {
    return context.time_where(filter) > 0.1 * at_stake_us;
  };
  const bool has_batches = std::ranges::none_of(context.sites, [](const Site& site) {
    return site.convolution() != nullptr && site.convolution()->batch == 1;
  });
  if (outweighs([&](const Site& site) {
        return site.kind == OpKind::instance_norm ||
               (has_batches && site.op != nullptr && may_be_instance_norm(context, site));
      })) {
    return "InstanceNorm would copy each of its inputs back";
  }
  if (outweighs([](const Site& site) {
        return site.kind == OpKind::group_norm ||
               contains(site.uses.front().kernel->name, "RowwiseMoments");
      })) {
    return "GroupNorm would copy each of its inputs back";
  }
  if (outweighs([](const Site& site) {
        const Convolution* conv = site.convolution();
        return conv != nullptr ? conv->depthwise() && (conv->kernel.size() > 2 || conv->dilated())
                               : contains(site.uses.front().kernel->name, "depthwise3d");
      })) {
    return "3D and dilated depthwise convolutions would move to far slower cuDNN kernels";
  }
  return {};
}

}  // namespace tensorpath

#include "output/text/forecast_words.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "core/base/text.hpp"

namespace tensorpath {
namespace {

std::vector<std::string> first_few(std::vector<std::string> items) {
  constexpr std::size_t most = 3;
  if (items.size() <= most) return items;
  const std::size_t others = items.size() - (most - 1);
  items.resize(most);
  items.back() = fmt::format("{} more", others);
  return items;
}

std::string subgraph_words(const CheckedNetwork& network, const DlaVerdict& verdict) {
  if (network.crossings == 0) return {};
  return fmt::format(
      "The DLA gets {}{}, with {}. ", count_of(verdict.subgraphs_held, "subgraph"),
      verdict.subgraphs_held < network.subgraphs ? fmt::format(" of {}", network.subgraphs) : "",
      count_of(network.crossings, "crossing"));
}

std::string verdict_words(const DlaVerdict& verdict) {
  if (verdict.use == DlaUse::all) return "Use the DLA: it frees the GPU, though it is slower.";
  if (verdict.subgraphs_held == 0) return "Do not use the DLA: it takes no layer.";
  if (verdict.use == DlaUse::none)
    return fmt::format(
        "Do not use the DLA as the model is: the GPU would still work for roughly {}, against {} "
        "for the whole model.",
        format_time(verdict.gpu_beside_us), format_time(verdict.gpu_alone_us));
  constexpr std::size_t longest_name = 200;  // which the user must pass on to TensorRT
  std::vector<std::string> parts;
  double share = 0;
  for (const DlaPart& part : verdict.parts) {
    share += part.share;
    parts.push_back(shorten(part.first, longest_name) +
                    (part.first == part.last ? "" : " to " + shorten(part.last, longest_name)));
  }
  return fmt::format(
      "As crossings cost time, use it for only {} of the arithmetic, and the GPU for the rest: "
      "with "
      "trtexec's --layerDeviceTypes, give it {}.",
      format_share(share), join_list(first_few(std::move(parts))));
}

}  // namespace

bool is_undercounted(const CheckedNetwork& network) {
  return network.has_loops || std::ranges::any_of(network.layers, &CheckedLayer::lacks_sizes);
}

std::string refusal_words(const CheckedNetwork& network) {
  std::set<std::string> types;
  for (const Fallback& node : network.refusals) types.insert(shorten(node.type, 40));
  if (types.empty()) return {};
  return fmt::format("{} will not build this model. It refuses {}: {}.",
                     network.target.runtime.label, count_of(std::ssize(network.refusals), "node"),
                     join_list(first_few({types.begin(), types.end()})));
}

std::string loss_words(const CheckedNetwork& network) {
  const std::int64_t lost = std::ranges::count_if(network.layers, &CheckedLayer::lacks_sizes);
  if (lost == 0) return network.has_loops ? "Each loop's body is counted only once." : "";
  const std::int64_t sized = std::ranges::count_if(
      network.layers, [](const CheckedLayer& layer) { return layer.op.flops().has_value(); });
  std::string words = fmt::format(
      "The totals lack {} of {}, whose sizes are unknown, and which may be most of the work.", lost,
      count_of(lost + sized, "matrix layer"));
  if (!network.shapes_wanted.empty())
    words += fmt::format(" Fill in --shape '{}'.", fmt::join(network.shapes_wanted, ","));
  return words;
}

std::string dla_words(const CheckedNetwork& network) {
  return network.dla ? subgraph_words(network, *network.dla) + verdict_words(*network.dla) : "";
}

}  // namespace tensorpath

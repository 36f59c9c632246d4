#include <fmt/format.h>

#include "tools/rewrite/nodes.hpp"
#include "tools/rewrite/rewrites/table.hpp"

// These only move data. A convolution with weights of 0 and 1 would be shorter, but would turn an
// infinity into NaN, and spread that over its block.
namespace tensorpath::fix {
namespace {

/// Has the Conv that makes the node's input give its channels by their place in the block first.
/// Returns the name of that result, or nothing if there is no such Conv.
std::optional<std::string> reorder_maker(const Graph& graph, const onnx::NodeProto& node,
                                         std::int64_t area, Patch& patch) {
  const std::optional<int> maker = graph.maker(node.input(0));
  if (!maker || graph.escapes(node.input(0)) || graph.readers(node.input(0)).size() != 1)
    return std::nullopt;
  onnx::NodeProto conv = graph.node(*maker);
  if (!is_op(conv, {"Conv"}) || integer_of(conv, "group", 1) != 1 || graph.is_quantized(*maker))
    return std::nullopt;
  for (int input = 1; input < conv.input_size(); ++input) {
    if (conv.input(input).empty()) continue;
    const std::optional<Weights> weights = graph.weights(conv.input(input));
    if (!weights || weights->dims.empty() || weights->dims[0] % area != 0) return std::nullopt;
    conv.set_input(input,
                   patch.add_weights(conv.input(input) + "_reordered", dealt(*weights, area)));
  }
  conv.set_output(0, patch.fresh(node.input(0) + "_reordered"));
  patch.replace(*maker);
  return patch.add(std::move(conv)).output(0);
}

Proposal propose_transposes(const Graph& graph, int index, Patch patch) {
  constexpr std::int64_t largest_block = 8192;
  const onnx::NodeProto& node = graph.node(index);
  if (!is_op(node, {"DepthToSpace", "SpaceToDepth"})) return {};
  const bool spreads = node.op_type() == "DepthToSpace";
  const Sizes dims = graph.outline(node.input(0));
  const std::int64_t block = integer_of(node, "blocksize", 0);
  if (dims.size() != 4 || dims[1] < 1 || block < 1 || block > largest_block)
    return {.refusal = "its number of channels is not fixed"};
  std::optional<std::string> value = node.input(0);
  if (word_of(node, "mode", "DCR") == "CRD")
    value = spreads ? reorder_maker(graph, node, block * block, patch) : std::nullopt;
  if (!value)
    return {.refusal =
                "in CRD mode it is rewritten only after a Conv that is not quantized, and that "
                "nothing else reads"};
  patch.replace(index);
  const auto next = [&] { return patch.fresh(node.output(0) + "_part"); };
  const auto transpose = [&](const Sizes& order) {
    set_list(patch.add("Transpose", {*value}, next()), "perm", order);
    value = patch.last().output(0);
  };
  // With the height or the width before the channels, one side of the block can change hands.
  const auto keep_channels = [&](std::int64_t channels) {
    const std::string shape = patch.add_integers(node.output(0) + "_shape", {0, -1, channels, 0});
    value = patch.add("Reshape", {*value, shape}, next()).output(0);
  };
  transpose(spreads ? Sizes{0, 2, 1, 3} : Sizes{0, 3, 1, 2});
  keep_channels(spreads ? dims[1] / block : dims[1] * block);
  transpose({0, 3, 2, 1});
  keep_channels(spreads ? dims[1] / block / block : dims[1] * block * block);
  transpose(spreads ? Sizes{0, 2, 3, 1} : Sizes{0, 2, 1, 3});
  patch.last().set_output(0, node.output(0));
  return {{{patch, fmt::format("Writes {} as 3 transposes and 2 reshapes.", node.op_type())}}};
}

}  // namespace

const DlaRewrite shuffle_as_transposes{"shuffle-as-transposes", propose_transposes};

}  // namespace tensorpath::fix

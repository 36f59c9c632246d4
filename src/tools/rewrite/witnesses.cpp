#include "tools/rewrite/witnesses.hpp"

#include <algorithm>

#include "tools/rewrite/nodes.hpp"

namespace tensorpath::fix {
namespace {

bool is_random(const onnx::NodeProto& node) {
  return node.op_type().starts_with("Random") || is_op(node, {"Bernoulli", "Multinomial"}) ||
         (node.op_type() == "Dropout" && !input_of(node, 2).empty());
}

/// Whether its result may jump for the least change of an input. Nothing is known of what a
/// subgraph or an unknown op does.
bool chooses(const Graph& graph, const onnx::NodeProto& node) {
  return is_op(node,
               {"Round", "Floor", "Ceil", "Sign", "Hardmax", "Mod", "Shrink", "ThresholdedRelu"}) ||
         node.op_type().starts_with("DynamicQuantize") ||
         std::ranges::any_of(node.attribute(),
                             [](const auto& attribute) { return attribute.has_g(); }) ||
         std::ranges::any_of(node.output(), [&](const std::string& output) {
           const bool is_used = !graph.readers(output).empty() || graph.escapes(output);
           return !output.empty() && is_used && !is_real(graph.element(output));
         });
}

/// Follows the changes through the original, node by node.
class WitnessFinder {
 public:
  WitnessFinder(const Graph& original, const Graph& fixed) : original_(original), fixed_(fixed) {}

  Witnesses run() {
    constexpr std::size_t most_inner = 8;
    for (const onnx::NodeProto& node : original_.edited().model.graph().node()) {
      if (!node.output().empty() && !is_op(node, {"Shape", "Size"})) visit(node);
    }
    const bool stop_at_choices = !values_.empty();
    for (const onnx::ValueInfoProto& output : original_.edited().model.graph().output()) {
      if (reached_.contains(output.name())) values_.insert(output.name());
    }
    for (std::size_t i = 0; i < inner_.size(); i += 1 + (inner_.size() / most_inner))
      values_.insert(inner_[i]);
    return {{values_.begin(), values_.end()}, stop_at_choices, pass_16_bits_, quantized_};
  }

 private:
  void visit(const onnx::NodeProto& node) {
    std::vector<std::string> reads(node.input().begin(), node.input().end());
    for_each_inner_name(node, [&](const std::string& name) { reads.push_back(name); });
    const auto reads_from = [&](const std::set<std::string>& values) {
      return std::ranges::any_of(
          reads, [&](const std::string& name) { return !name.empty() && values.contains(name); });
    };
    const std::string& result = node.output(0);
    const std::optional<int> twin = fixed_.maker(result);
    const bool is_changed =
        !twin || fixed_.node(*twin).SerializeAsString() != node.SerializeAsString();
    const bool is_reached =
        (is_changed && !original_.known(result).edge.constant) || reads_from(reached_);
    const bool quantizes = is_op(node, {"QuantizeLinear"});
    if (is_random(node) || reads_from(unsteady_) ||
        (is_reached && !is_changed && !quantizes && chooses(original_, node))) {
      for (const std::string& name : reads) {
        if (reached_.contains(name) && fixed_.maker(name)) values_.insert(name);
      }
      unsteady_.insert(node.output().begin(), node.output().end());
    } else if (is_reached) {
      reached_.insert(node.output().begin(), node.output().end());
      pass_16_bits_ |= element_bytes(original_.element(result)) == 2;
      if ((quantizes && reads_from(reached_)) || reads_from(quantized_))
        quantized_.insert(node.output().begin(), node.output().end());
      if (is_changed && twin && !is_quantized_earlier(*twin)) inner_.push_back(result);
    }
  }

  /// A Slice after a copy of the quantizer gives what the original has only one step later.
  [[nodiscard]] bool is_quantized_earlier(int twin) const {
    const std::optional<int> before = fixed_.maker(input_of(fixed_.node(twin), 0));
    return is_op(fixed_.node(twin), {"Slice"}) && before &&
           is_op(fixed_.node(*before), {"DequantizeLinear"}) &&
           !original_.maker(fixed_.node(*before).output(0));
  }

  const Graph& original_;
  const Graph& fixed_;
  std::set<std::string> reached_;   // by a change, with no choice on the way
  std::set<std::string> unsteady_;  // from a choice on
  std::set<std::string> quantized_;
  std::vector<std::string> inner_;
  std::set<std::string> values_;
  bool pass_16_bits_ = false;
};

}  // namespace

Witnesses witnesses_of(const Graph& original, const Graph& fixed) {
  return WitnessFinder(original, fixed).run();
}

}  // namespace tensorpath::fix

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"
#include "fix/nodes.hpp"
#include "fix/rewrites/table.hpp"
#include "fix/search.hpp"
#include "readers/onnx/model.hpp"

namespace tensorpath::fix {
namespace {

struct DlaForecast {
  Network network;
  CheckedNetwork checked;
  Standing standing;

  DlaForecast(const Edited& edited, const Job& job)
      : network(onnx_model::read_model(edited.model, job.shapes).network),
        checked(check_network(network, job.target)),
        standing(standing_of(checked)) {}

  [[nodiscard]] double flops_on_gpu() const {
    double flops = 0;
    for (const auto& [result, layer] : fallbacks()) flops += layer->op.flops().value_or(0);
    return flops;
  }

  /// By their results.
  [[nodiscard]] std::map<std::string, const CheckedLayer*> fallbacks() const {
    std::map<std::string, const CheckedLayer*> found;
    for (std::size_t i = 0; i < network.nodes.size(); ++i) {
      if (checked.layers[i].prediction.runs_on != RunsOn::dla)
        found[network.nodes[i].result] = &checked.layers[i];
    }
    return found;
  }
};

std::string first_miss(const CheckedLayer& layer) {
  const std::vector<Condition>& conditions = layer.prediction.conditions;
  const auto missed = std::ranges::find(conditions, false, &Condition::met);
  return missed == conditions.end() ? "the DLA does not take it" : missed->text;
}

/// Empty if `after` is better. A lone layer on the DLA costs two crossings, and so is no gain.
std::string objection_to(const DlaForecast& before, const DlaForecast& after) {
  const Standing& was = before.standing;
  const Standing& is = after.standing;
  const bool frees_gpu = after.flops_on_gpu() <= before.flops_on_gpu();
  if (frees_gpu && is.fallbacks < was.fallbacks)
    return is.subgraphs <= std::max(was.subgraphs, 1)
               ? ""
               : "it lies between layers on the GPU, so its equivalent would only add a subgraph";
  if (frees_gpu && is.fallbacks == was.fallbacks && is.subgraphs < was.subgraphs) return "";
  const auto old = before.fallbacks();
  for (const auto& [result, layer] : after.fallbacks()) {
    if (layer->op.name != "Flatten" &&
        (!old.contains(result) || old.at(result)->name != layer->name))
      return "its equivalent would run on the GPU too: " + first_miss(*layer);
  }
  return "its equivalent would leave as many layers on the GPU";
}

std::string gain_between(const Standing& before, const Standing& after) {
  std::vector<std::string> gains;
  if (after.fallbacks < before.fallbacks)
    gains.push_back(count_of(before.fallbacks - after.fallbacks, "fallback"));
  if (after.subgraphs < before.subgraphs)
    gains.push_back(count_of(before.subgraphs - after.subgraphs, "subgraph"));
  return fmt::format("Saves {}.", join_list(gains));
}

class DlaSearch {
 public:
  DlaSearch(Graph graph, const Job& job, Repair& repair)
      : graph_(std::move(graph)), job_(job), repair_(repair), now_(graph_.edited(), job) {}

  Edited run() {
    // One rewrite can make its neighbour's worthwhile.
    for (std::size_t changes = SIZE_MAX;
         std::exchange(changes, repair_.changes.size()) != repair_.changes.size();) {
      refusals_.clear();
      for (const DlaRewrite* rewrite : dla_rewrites) {
        for (const std::string& result : movable_fallbacks()) attempt(*rewrite, result);
      }
    }
    for (std::size_t i = 0; i < now_.network.nodes.size(); ++i) {
      const CheckedLayer& layer = now_.checked.layers[i];
      if (layer.prediction.runs_on != RunsOn::dla)
        leave_alone(repair_, layer.name, why_left(now_.network.nodes[i], layer));
    }
    return graph_.edited();
  }

 private:
  [[nodiscard]] std::vector<std::string> movable_fallbacks() const {
    std::vector<std::string> results;
    for (std::size_t i = 0; i < now_.network.nodes.size(); ++i) {
      const Node& node = now_.network.nodes[i];
      const std::optional<int> index = node_of(graph_, node);
      if (now_.checked.layers[i].prediction.runs_on == RunsOn::cuda_cores ||
          now_.checked.layers[i].prediction.runs_on == RunsOn::tensor_cores) {
        if (index && !graph_.is_quantized(*index)) results.push_back(node.result);
      }
    }
    return results;
  }

  [[nodiscard]] std::string why_left(const Node& node, const CheckedLayer& layer) const {
    if (!node.obstacle.empty()) return node.obstacle;
    const std::optional<int> index = node_of(graph_, node);
    if (!index) return not_in_main_graph;
    if (graph_.is_quantized(*index)) return "it is quantized; fix the model before quantizing it";
    const auto refusal = refusals_.find(node.result);
    return refusal != refusals_.end() ? refusal->second
                                      : first_miss(layer) + ", and there is no rewrite for that";
  }

  void attempt(const DlaRewrite& rewrite, const std::string& result) {
    const std::optional<int> index = graph_.maker(result);
    if (!index) return;
    const Proposal proposal = rewrite.propose(graph_, *index);
    if (!proposal.refusal.empty()) refusals_[result] = proposal.refusal;
    for (const Equivalent& equivalent : proposal.equivalents) {
      Edited edited = equivalent.patch.applied();
      DlaForecast after(edited, job_);
      refusals_[result] = objection_to(now_, after);
      if (!refusals_[result].empty()) continue;
      refusals_.erase(result);
      repair_.changes.push_back({std::string(rewrite.id),
                                 {label_of(graph_.node(*index))},
                                 equivalent.what,
                                 gain_between(now_.standing, after.standing)});
      now_ = std::move(after);
      graph_ = Graph(std::move(edited), job_.original);
      return;
    }
  }

  Graph graph_;
  const Job& job_;
  Repair& repair_;
  DlaForecast now_;
  std::map<std::string, std::string> refusals_;  // by result
};

}  // namespace

Edited search_for_dla(Graph graph, const Job& job, Repair& repair) {
  return DlaSearch(std::move(graph), job, repair).run();
}

}  // namespace tensorpath::fix

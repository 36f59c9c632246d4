#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"

namespace tensorpath::rules {
namespace {

constexpr std::string_view quantize_for_tensorrt =
    "Quantize the original again, to QuantizeLinear and DequantizeLinear nodes with symmetric "
    "int8: with NVIDIA's ModelOpt, or with ONNX Runtime's quantize_static(..., "
    "extra_options={\"ActivationSymmetric\": True, \"QuantizeBias\": False}). Or use the original, "
    "in fp16.";

std::string_view way_around(const Fallback& node) {
  static const std::array<std::pair<Pattern, std::string_view>, 3> remedies{
      {{Pattern("Integer|QLinear|QGemm|DynamicQuantize|symmetric"), quantize_for_tensorrt},
       {Pattern("own op"),
        "Use the model as it was exported, before ONNX Runtime or Optimum optimized it."},
       {Pattern("only from"), "Use a newer TensorRT, or export with an older opset."}}};
  for (const auto& [pattern, remedy] : remedies) {
    if (pattern.found_in(node.reason)) return remedy;
  }
  return "Write these with other ops, cut them off the model, or give TensorRT a plugin for them.";
}

FindingBuilder blame_nodes(const Context& context, const std::vector<Fallback>& nodes,
                           std::string_view noun) {
  constexpr std::size_t most_reasons = 4;
  FindingBuilder draft(context);
  std::map<std::string, std::int64_t> reasons;
  std::set<std::string_view> names;
  for (const Fallback& node : nodes) {
    if (++reasons[node.reason] == 1) add_once(draft.fix, std::string(way_around(node)));
    names.insert(node.layer);
  }
  for (const Site& site : context.sites)
    draft.blame(site, std::nullopt,
                [&](const Kernel& layer) { return names.contains(layer.name); });
  std::size_t told = 0;
  for (const auto& [reason, count] : reasons) {
    if (++told > most_reasons) break;
    draft.why +=
        fmt::format("{}{} ({}).", told > 1 ? " " : "", shorten(reason, 160), count_of(count, noun));
  }
  if (reasons.size() > most_reasons)
    draft.why += fmt::format(" --all shows {} more.", reasons.size() - most_reasons);
  return draft;
}

Outcome check_model_refused(const Context& context) {
  const std::optional<Engine>& engine = context.profile.engine;
  if (!context.profile.is_predicted()) return {.blind_spot = "judges only a model, under check"};
  if (!engine) return {};
  if (!engine->refusals.empty()) {
    FindingBuilder draft = blame_nodes(context, engine->refusals, "node");
    draft.title = "The build will fail";
    return {{draft}};
  }
  if (engine->dla_requested || engine->fallbacks.empty()) return {};
  FindingBuilder draft = blame_nodes(context, engine->fallbacks, "layer");
  draft.title =
      fmt::format("The GPU does not get {}", count_of(std::ssize(engine->fallbacks), "layer"));
  draft.why += " They run on the CPU, with a copy each way: this kind of quantization is for CPUs.";
  draft.fix = {"Use the original, in fp16. For int8, quantize it for TensorRT."};
  return {{draft}};
}

}  // namespace

const Rule model_refused{
    .id = "model-refused",
    .summary = "ops that the runtime does not take on a GPU",
    .cause =
        "TensorRT parses neither ONNX's integer ops, such as MatMulInteger, nor ONNX Runtime's own "
        "ops, nor asymmetric quantization. ONNX Runtime leaves most integer ops to the CPU.",
    .fires = "Under `check`, for a GPU, if the model has such a node.",
    .saving = "None: the build fails, or the GPU is not used.",
    .fix = "Quantize for TensorRT, or use the model as it was exported.",
    .example = {.before = "quantize_dynamic(original, path)",
                .after = "options = {\"ActivationSymmetric\": True, \"QuantizeBias\": False}\n"
                         "quantize_static(original, path, samples, extra_options=options)"},
    .check = check_model_refused,
    .reach = {.kernels = false, .layers = true, .needs_times = false},
    .needs = {.of = Needs::Of::nothing},
};

}  // namespace tensorpath::rules

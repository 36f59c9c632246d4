#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "analysis/rules/table.hpp"
#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"
#include "hardware/catalogue/catalogue.hpp"

namespace tensorpath::rules {
namespace {

/// By TensorRT's reason or, where it gives none, by the layer's type.
std::string_view remedy_for_layer(const std::string& cause) {
  static const std::array<std::pair<Pattern, std::string_view>, 15> remedies{{
      {Pattern("not in 1D"), "Write each Conv1d as a Conv2d with a height of 1."},
      {Pattern("has no Hard"),
       "Write HardSwish and HardSigmoid with Mul, Add and Clip, as --fix does."},
      {Pattern("a reduction|^REDUCE$"),
       "Write a global average as pools with windows of 8 or less."},
      {Pattern("not to sizes"), "Resize by a scale factor, and not to a size."},
      {Pattern("a resize's factor"),
       "Leave a last resize on the GPU. Elsewhere, resize in smaller steps, which changes a linear "
       "resize's results."},
      {Pattern("(?i)dynamic shape"), "Export the model with static shapes, the batch size too."},
      {Pattern("(?i)CBUF|reduce.*(input|weight)|^(DE)?CONVOLUTION$"),
       "A convolution within the DLA's ranges must also fit its weights and input rows into the "
       "convolution buffer (CBUF). Use int8, fewer input channels or a narrower input."},
      {Pattern("(?i)C dimension"),
       "Concatenate along the channels only, or leave that part on the GPU, at the end."},
      {Pattern("(?i)reshape|^SHUFFLE$"),
       "Keep tensors 4D, and move reshapes away from slices and concatenations, or out of the "
       "model."},
      {Pattern("(?i)4 dimension|flatten"),
       "Keep tensors 4D, the outputs too; a convolution can replace a flatten and a linear layer."},
      {Pattern("(?i)precision"),
       "The DLA has no fp32. Convert the model to fp16, as with ModelOpt's AutoCast, or before "
       "TensorRT 11 build with --fp16 or --int8."},
      {Pattern("(?i)subgraphs"),
       "Fewer fallbacks make fewer subgraphs, so fix the earliest ones first."},
      {Pattern("(?i)batch size"),
       "The DLA's batch is the product of all dimensions before the last three; keep it at 4096 or "
       "less."},
      {Pattern("(?i)matmul|^MATRIX_MULTIPLY$"),
       "The DLA multiplies only by a constant, as a 1x1 convolution, so attention stays on the "
       "GPU. Put it first or last."},
      {Pattern("^SOFTMAX$"), "Only Orin's DLA has softmax, and not along the batch."},
  }};
  for (const auto& [pattern, remedy] : remedies) {
    if (pattern.found_in(cause)) return remedy;
  }
  return {};
}

struct Cause {
  std::string words;
  bool stated = false;  ///< TensorRT's own reason, not a layer's type.
  std::int64_t layers = 0;
  double cost_us = 0;  ///< 0 if unknown.
};

/// TensorRT's reasons first, the costliest leading, and then the commonest types.
std::vector<Cause> causes_in(const Engine& engine) {
  std::map<std::string, Cause> causes;
  std::set<std::string_view> seen;
  const auto add = [&](std::string_view layer, const std::string& words, bool stated,
                       double cost_us = 0) {
    if (words.empty() || !seen.insert(layer).second) return;
    Cause& cause = causes.try_emplace(words, Cause{words, stated}).first->second;
    ++cause.layers;
    cause.cost_us += cost_us;
  };
  for (const Fallback& fallback : engine.fallbacks)
    add(fallback.layer, fallback.reason.empty() ? fallback.type : fallback.reason,
        !fallback.reason.empty(), fallback.cost_us.value_or(0));
  for (const Layer& layer : engine.layers) {
    if (layer.placement == Placement::gpu && layer.type != "Reformat" && layer.type != "NoOp")
      add(layer.name, layer.type, false);
  }
  std::vector<Cause> sorted;
  sorted.reserve(causes.size());
  for (auto& [words, cause] : causes) sorted.push_back(std::move(cause));
  std::ranges::stable_sort(sorted, std::greater{}, [](const Cause& cause) {
    return std::tuple(cause.stated, cause.cost_us, cause.layers);
  });
  return sorted;
}

void add_causes(const Engine& engine, bool predicted, FindingBuilder& draft) {
  constexpr std::size_t most_reasons = 4;
  constexpr std::size_t most_fixes = 4;
  std::vector<std::string> reasons;
  std::vector<std::string> types;
  for (const Cause& cause : causes_in(engine)) {
    if (cause.stated && reasons.size() < most_reasons)
      reasons.push_back(fmt::format("{0}{1}{0} ({2}{3})", predicted ? "" : "\"",
                                    shorten(cause.words, 160), count_of(cause.layers, "layer"),
                                    cause.cost_us > 0 ? ", " + format_time(cause.cost_us) : ""));
    if (!cause.stated && types.size() < 2 * most_reasons)
      types.push_back(fmt::format("{} {}", cause.layers, shorten(cause.words, 30)));
    // A convolution among other layers on the GPU may just be following them.
    const bool refused =
        cause.stated || std::ranges::count(engine.fallbacks, cause.words, &Fallback::type) > 0;
    const std::string_view remedy =
        refused || !cause.words.ends_with("CONVOLUTION") ? remedy_for_layer(cause.words) : "";
    if (!remedy.empty() && draft.fix.size() < most_fixes &&
        std::ranges::count(draft.fix, remedy) == 0)
      draft.fix.emplace_back(remedy);
  }
  if (!reasons.empty())
    draft.why += fmt::format(" {}: {}.",
                             predicted ? "Why, by the GPU's time that each costs" : "TensorRT says",
                             join_list(reasons));
  if (!types.empty())
    draft.why +=
        fmt::format(" {} type: {}.", reasons.empty() ? "By" : "The others, by", join_list(types));
  if (engine.fallbacks.empty())
    draft.check =
        "TensorRT's reasons are warnings on standard error; save the build's output with 2>&1.";
}

/// A layer with no arithmetic can be the costliest fallback.
std::vector<Site> weighed_by_cost(const Context& context, const Engine& engine) {
  std::map<std::string_view, double> costs;
  for (const Fallback& fallback : engine.fallbacks)
    costs[fallback.layer] = fallback.cost_us.value_or(0);
  std::vector<Site> sites = context.sites;
  for (Site& site : sites) {
    site.time_us = 0;
    for (Use& use : site.uses) site.time_us += use.time_us = costs[use.kernel->name];
  }
  return sites;
}

/// Of a model that is only checked: those with no place, and no known reason against the DLA.
std::set<std::string_view> unjudged_layers(const Context& context, const Engine& engine) {
  std::set<std::string_view> layers;
  for (const Kernel& layer : context.profile.kernels) {
    if (layer.unit == Unit::unknown) layers.insert(layer.name);
  }
  for (const Fallback& fallback : engine.fallbacks) layers.erase(fallback.layer);
  return layers;
}

Outcome check_dla_fallback(const Context& context) {
  const std::optional<Engine>& engine = context.profile.engine;
  if (!engine || engine->dla_missing || !engine->refusals.empty() ||
      has_dla(context.device) == false)
    return {};
  const auto on_dla = [](const Site& site) { return site.uses.front().kernel->unit == Unit::dla; };
  // Older versions give a subgraph several rows, such as "{conv1}" and "{conv1} finish".
  std::set<std::string_view> in_dla;
  for (const Site& site : context.sites) {
    const std::string_view name = site.uses.front().kernel->name;
    if (on_dla(site)) in_dla.insert(name.substr(0, name.rfind('}')));
  }
  const std::size_t subgraphs = in_dla.size();
  if (!engine->dla_requested && subgraphs == 0) return {};
  FindingBuilder draft(context);
  std::set<std::string_view> layers;
  const bool predicted = context.profile.is_predicted();
  const std::set<std::string_view> unjudged =
      predicted ? unjudged_layers(context, *engine) : std::set<std::string_view>{};
  Outcome outcome{.blind_spot = unjudged.empty() ? "" : "needs every layer's shape"};
  for (const Site& site :
       predicted ? draft.adopt(weighed_by_cost(context, *engine)) : context.sites) {
    const Kernel& layer = *site.uses.front().kernel;
    if (on_dla(site) || layer.role == Role::subgraph || unjudged.contains(layer.name)) continue;
    draft.blame(site, std::nullopt);
    if (layer.role != Role::reformat) layers.insert(layer.name);
  }
  const std::int64_t count = std::max(std::ssize(layers), std::ssize(engine->fallbacks));
  if (count == 0) return outcome;
  const bool has_times = context.profile.has_times() && !engine->dla_time_displaced;
  if (!has_times) draft.title = fmt::format("The DLA does not take {}", count_of(count, "layer"));
  if (engine->fallback_refused) {
    draft.why = "The build failed: the DLA cannot run every layer, and the GPU was not allowed to.";
    draft.fix = {"--allowGPUFallback runs those layers on the GPU."};
  } else {
    draft.why = fmt::format("{} on the GPU in place of the DLA{}.",
                            count == 1 ? "1 layer runs" : count_of(count, "layer") + " run",
                            subgraphs > 1 && !predicted
                                ? fmt::format(", which cuts its work into {} subgraphs", subgraphs)
                                : "");
    draft.why += has_times ? fmt::format(" With the reformats at each crossing, they take {}.",
                                         context.describe_share(draft.time_us()))
                           : " Each crossing costs a reformat and a wait.";
  }
  add_causes(*engine, predicted, draft);
  if (draft.fix.empty())
    draft.fix = {
        "Replace these layers with ones that the DLA has, or gather them at the start or the end "
        "of the network."};
  outcome.findings.push_back(std::move(draft));
  return outcome;
}

}  // namespace

const Rule dla_fallback{
    .id = "dla-fallback",
    .summary = "layers that leave the DLA for the GPU",
    .cause =
        "The DLA runs a fixed set of layers, on static 4D shapes, in fp16 or int8. TensorRT puts "
        "any other on the GPU. Each crossing needs a reformat, and splits the DLA's work into "
        "another subgraph.",
    .fires =
        "When a build for the DLA has any layer on the GPU, or failed for want of it. It quotes "
        "TensorRT's reasons if the log has them.",
    .saving =
        "Not estimated. The finding's time is that of the GPU's layers and the reformats. A DLA is "
        "slower than the GPU, so moving layers onto it frees the GPU, but need not save time.",
    .fix =
        "It depends on the reason: static shapes, concatenation along channels, no reshape beside "
        "a slice, or a smaller convolution.",
    .example = {.before = "pool = nn.AdaptiveAvgPool2d(1)  # of 16 x 16 pixels",
                .after = "pool = nn.Sequential(nn.AvgPool2d(8), nn.AvgPool2d(2))"},
    .check = check_dla_fallback,
    .reach = {.kernels = false, .layers = true, .needs_times = false},
    .needs = {.of = Needs::Of::nothing},
};

}  // namespace tensorpath::rules

#include "ingest/profiles/pytorch/serving_passes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"

namespace tensorpath::pytorch {
namespace {

struct PassTokens {
  double prompt = 0;
  double decoded = 0;
};

std::optional<PassTokens> tokens_marked_by(std::string_view name) {
  static const Pattern of_vllm(
      R"(^execute_(?:\d+_)?context_\d+\((?:sq)?(\d{1,9})(?!\d)[^)]*\)_generation_\d+\((?:sq)?(\d{1,9})(?!\d))");
  static const Pattern decoding(R"(^step\[DECODE bs=(\d{1,9})\b)");
  static const Pattern extending(R"(^step\[EXTEND bs=\d+ (?:toks|c_sq)=(\d{1,9})\b)");
  const auto count = [](std::string_view digits) {
    return parse_number<double>(digits).value_or(0);
  };
  if (const auto found = of_vllm.search(name))
    return PassTokens{count((*found)[1]), count((*found)[2])};
  if (const auto found = decoding.search(name)) return PassTokens{0, count((*found)[1])};
  if (const auto found = extending.search(name)) return PassTokens{count((*found)[1]), 0};
  return std::nullopt;
}

struct ServingPass {
  Interval time;
  PassTokens tokens;
  double kernels_us = 0;
};

/// In order. An engine may mark one pass twice.
std::vector<ServingPass> marked_passes(const Trace& trace) {
  std::vector<std::optional<PassTokens>> by_signature;
  by_signature.reserve(trace.signatures.size());
  for (const Signature& signature : trace.signatures) {
    const bool is_mark = signature.role == SpanRole::annotation;
    by_signature.push_back(is_mark ? tokens_marked_by(signature.name) : std::nullopt);
  }
  std::vector<ServingPass> all;
  for (const Span& span : trace.spans) {
    if (const std::optional<PassTokens>& tokens = by_signature[span.signature])
      all.push_back({{span.start_ns, span.end_ns}, *tokens});
  }
  std::ranges::stable_sort(all, {}, [](const ServingPass& pass) { return pass.time.start_ns; });
  std::vector<ServingPass> outermost;
  for (const ServingPass& pass : all) {
    if (outermost.empty() || pass.time.start_ns >= outermost.back().time.end_ns)
      outermost.push_back(pass);
  }
  return outermost;
}

struct PassTotals {
  std::string_view name;
  std::int64_t count = 0;
  double tokens = 0;
  double kernels_us = 0;
};

}  // namespace

void note_serving_passes(const Trace& trace, const HostIndex& host, EventSink& sink) {
  std::vector<ServingPass> passes = marked_passes(trace);
  if (passes.empty()) return;
  for (const Activity& activity : trace.activities) {
    const LaunchCall* call = host.call_of(activity);
    if (call == nullptr || activity.variant == no_index) continue;
    const auto after = std::ranges::upper_bound(
        passes, call->start_ns, {}, [](const ServingPass& pass) { return pass.time.start_ns; });
    if (after != passes.begin() && call->start_ns <= std::prev(after)->time.end_ns)
      std::prev(after)->kernels_us += to_us(activity.duration_ns);
  }
  std::array<PassTotals, 3> kinds{{{"Prefill"}, {"Prefill mixed with decoding"}, {"Decoding"}}};
  for (const auto& [time, tokens, kernels_us] : passes) {
    if (kernels_us == 0 || tokens.prompt + tokens.decoded == 0) continue;
    PassTotals& kind = tokens.decoded == 0 ? kinds[0] : kinds[tokens.prompt > 0 ? 1 : 2];
    ++kind.count;
    kind.tokens += tokens.prompt + tokens.decoded;
    kind.kernels_us += kernels_us;
  }
  for (const auto& [name, count, tokens, kernels_us] : kinds) {
    if (count == 0) continue;
    const auto times = static_cast<double>(count);
    sink.note(fmt::format(
        "{}, as the engine marks it, takes {} of kernel time. That is {} x {} for a pass of {:.0f} "
        "token{}, or {} a token.",
        name, format_time(kernels_us), count, format_time(kernels_us / times), tokens / times,
        tokens == times ? "" : "s", format_time(kernels_us / tokens)));
  }
}

}  // namespace tensorpath::pytorch

#include "ingest/profiles/tpr/host_detail.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "core/base/limits.hpp"
#include "ingest/profiles/tpr/numbered.hpp"

namespace tensorpath::recording {
namespace {

pytorch::Interval interval_of(const ThreadSpan& span) {
  return {span.start.ns, span.start.ns + static_cast<std::int64_t>(span.duration_ns)};
}

bool overlaps(const ThreadSpan& span, pytorch::Interval time) {
  return interval_of(span).end_ns > time.start_ns && span.start.ns < time.end_ns;
}

/// A ScalarType's name in PyTorch's traces.
std::string_view name_of_type(std::uint16_t type) {
  static const std::map<std::uint16_t, std::string_view> names{
      {1, "signed char"}, {5, "c10::Half"}, {6, "float"},   {7, "double"},  {15, "c10::BFloat16"},
      {23, "Float8"},     {24, "Float8"},   {25, "Float8"}, {26, "Float8"}, {45, "Float4"}};
  const auto named = names.find(type);
  return named != names.end() ? named->second : "other";
}

std::uint32_t signature_in(pytorch::Trace& trace, const OpRecord& op) {
  const auto list_of = [&](auto text_of) {
    std::vector<std::string> texts;
    texts.reserve(op.arguments.size());
    for (const OpArgument& argument : op.arguments) texts.push_back(text_of(argument));
    return fmt::format("[{}]", fmt::join(texts, ","));
  };
  const std::string dims = list_of([](const auto& each) { return fmt::format("{}", each.dims); });
  const std::string strides =
      list_of([](const auto& each) { return fmt::format("{}", each.strides); });
  const std::string values =
      list_of([](const auto& each) { return fmt::format("\"{}\"", each.settings); });
  const std::string types = list_of([](const OpArgument& each) {
    return fmt::format("\"{}\"", each.type ? name_of_type(*each.type) : "");
  });
  return trace.signature_of(
      {.name = op.name, .dims = dims, .types = types, .strides = strides, .values = values},
      op.is_annotation ? pytorch::SpanRole::annotation : pytorch::SpanRole::op);
}

}  // namespace

void HostDetail::check(const ThreadSpan& span) {
  if (span.duration_ns > limits::duration_ns)
    throw InputError("this recording holds an op or a call that is not valid");
  if (++events_ > limits::recorded_events)
    throw InputError(
        fmt::format("this recording holds over {} ops and calls", limits::recorded_events));
}

void HostDetail::add(const OpRun& run) {
  numbered(ops_, run.op);
  keep(runs_, run);
}

void HostDetail::add(const DriverCallRecord& call) {
  if (call.kind == 0 || call.kind > static_cast<std::uint8_t>(CallKind::release)) return;
  keep(calls_, call);
  last_call_ns_ = std::max(last_call_ns_, call.span.start.ns);
}

void HostDetail::fill_ops(pytorch::Trace& trace, pytorch::Interval time) const {
  std::vector<std::optional<std::uint32_t>> signatures(ops_.size());
  for (const OpRun& run : runs_) {
    if (!overlaps(run.span, time)) continue;
    std::optional<std::uint32_t>& signature = signatures[run.op - 1];
    if (!signature) signature = signature_in(trace, ops_[run.op - 1]);
    const auto [start_ns, end_ns] = interval_of(run.span);
    trace.keep({.start_ns = start_ns,
                .end_ns = end_ns,
                .signature = *signature,
                .thread = run.span.thread,
                .sequence = static_cast<std::uint32_t>(run.sequence),
                .is_gradient = run.is_gradient},
               trace.signatures[*signature]);
  }
}

/// Each part of a stack becomes a span that is a nanosecond wider than the one inside it.
void HostDetail::fill_stacks(pytorch::Trace& trace, pytorch::Interval time) const {
  std::map<std::uint32_t, std::vector<std::uint32_t>> by_frame;
  for (const StackRecord& stack : stacks_) {
    if (!overlaps(stack.span, time)) continue;
    const auto [entry, is_new] = by_frame.try_emplace(stack.frame);
    if (is_new) entry->second = places_.signatures_of(stack.frame, trace);
    auto [start_ns, end_ns] = interval_of(stack.span);
    for (const std::uint32_t signature : entry->second)
      trace.spans.push_back({--start_ns, ++end_ns, signature, stack.span.thread});
    if (trace.spans.size() > 2 * limits::recorded_events)
      throw InputError("this recording's stacks are too many and too deep");
  }
}

void HostDetail::fill(pytorch::Trace& trace, pytorch::Interval time) const {
  fill_ops(trace, time);
  fill_stacks(trace, time);
  for (const CostRecord& cost : costs_) {
    if (overlaps(cost.span, time))
      trace.stalls[index_of(WaitCause::profiler)].push_back(interval_of(cost.span));
  }
  for (const DriverCallRecord& call : calls_) {
    if (call.span.start.ns < time.start_ns || call.span.start.ns >= time.end_ns) continue;
    trace.keep({.start_ns = call.span.start.ns,
                .duration_ns = static_cast<std::int64_t>(call.span.duration_ns),
                .correlation = call.id,
                .thread = call.span.thread,
                .kind = CallKind{call.kind}});
  }
}

}  // namespace tensorpath::recording

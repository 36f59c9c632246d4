#pragma once

#include "core/model/events.hpp"
#include "ingest/profiles/pytorch/host_index.hpp"
#include "ingest/profiles/pytorch/steps.hpp"
#include "ingest/profiles/pytorch/trace.hpp"

namespace tensorpath::pytorch {

/// Puts each kind of stall in order, and joins those that overlap.
void merge_stalls(Trace& trace);

/// Emits each GPU's busy time, and each of its gaps with what the host was doing meanwhile.
/// Activities and steps must be sorted, and stalls merged.
void emit_waits(const Trace& trace, const HostIndex& host, const LaunchSteps& steps,
                EventSink& sink);

/// How much of `gap` they cover. They must be in order and apart, as merged stalls are.
std::int64_t overlap_ns(const std::deque<Interval>& intervals, Interval gap);

}  // namespace tensorpath::pytorch

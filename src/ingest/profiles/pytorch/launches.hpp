#pragma once

#include <functional>

#include "core/model/events.hpp"
#include "ingest/profiles/pytorch/host_index.hpp"
#include "ingest/profiles/pytorch/steps.hpp"
#include "ingest/profiles/pytorch/trace.hpp"

namespace tensorpath::pytorch {

/// Adds to the launch of an activity what the trace has no room for.
using LaunchAmender = std::function<void(std::size_t activity, Launch& launch)>;

/// Joins each kernel to its op and its step, and emits it. Activities must be sorted.
void emit_launches(const Trace& trace, const HostIndex& host, const LaunchSteps& steps,
                   EventSink& sink, const LaunchAmender& amend = {});

}  // namespace tensorpath::pytorch

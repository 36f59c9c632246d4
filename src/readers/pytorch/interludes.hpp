#pragma once

#include "model/events.hpp"
#include "readers/pytorch/trace.hpp"

namespace tensorpath::pytorch {

/// Copies, and what can hold a GPU up on the host. The spans must have their parents.
void emit_interludes(const Trace& trace, EventSink& sink);

}  // namespace tensorpath::pytorch

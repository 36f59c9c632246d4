#pragma once

#include "core/model/events.hpp"
#include "ingest/profiles/pytorch/host_index.hpp"
#include "ingest/profiles/pytorch/trace.hpp"

namespace tensorpath::pytorch {

/// Sets prefill beside decoding, by the annotations in which vLLM, SGLang and TensorRT-LLM say what
/// each pass holds. Inside CUDA graphs, no shape tells that.
void note_serving_passes(const Trace& trace, const HostIndex& host, EventSink& sink);

}  // namespace tensorpath::pytorch

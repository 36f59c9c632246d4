#pragma once

#include <utility>

#include "core/model/summary.hpp"

// What a saved summary holds of each value, for both writing and reading. A field's place in its
// list is its tag, so a new one goes at the end, in `added`, which formats 1 and 2 lack. Nothing
// may be removed or moved, here or in an enum.
namespace tensorpath::saved {

constexpr auto last_of(DataType /*kind*/) { return DataType::fp4; }
constexpr auto last_of(Vendor /*kind*/) { return Vendor::amd; }
constexpr auto last_of(Layout /*kind*/) { return Layout::channels_last; }
constexpr auto last_of(OpKind /*kind*/) { return OpKind::copy; }
constexpr auto last_of(Isa /*kind*/) { return Isa::amx; }
constexpr auto last_of(Subject /*kind*/) { return Subject::call; }
constexpr auto last_of(Counted /*kind*/) { return Counted::matrix; }
constexpr auto last_of(WaitCause /*kind*/) { return WaitCause::unrecorded; }
constexpr auto last_of(Measure /*kind*/) { return Measure::timed; }
constexpr auto last_of(Framework /*kind*/) { return Framework::tensorrt; }
constexpr auto last_of(Phase /*kind*/) { return Phase::other; }
constexpr auto last_of(HostWork /*kind*/) { return HostWork::collective; }
constexpr auto last_of(CallKind /*kind*/) { return CallKind::release; }
constexpr auto last_of(ActivityKind /*kind*/) { return ActivityKind::pageable_download; }
constexpr auto last_of(StepBounds /*kind*/) { return StepBounds::found; }
constexpr auto last_of(Placement /*kind*/) { return Placement::dla; }

template <typename First, typename Second>
void fields(auto& visit, std::pair<First, Second>& v) {
  visit(v.first, v.second);
}

void fields(auto& visit, Tensor& v) { visit(v.dims, v.strides, v.type); }
void fields(auto& visit, Attention& v) { visit(v.heads, v.queries, v.keys, v.width); }

void fields(auto& visit, Matmul& v) {
  visit(v.batch, v.m, v.n, v.k, v.a_transposed, v.b_transposed, v.a_stride, v.b_stride);
}

void fields(auto& visit, Convolution& v) {
  visit(v.batch, v.in_channels, v.out_channels, v.groups, v.input, v.output, v.kernel, v.dilation,
        v.stride, v.padding, v.forward, v.data_gradient, v.weight_gradient, v.bias, v.layout);
}

void fields(auto& visit, Op& v) {
  visit(v.name, v.kind, v.backward, v.in_optimizer, v.in_math_attention, v.bypasses_library,
        v.deterministic, v.autotuned, v.tf32_allowed, v.inputs, v.matmul, v.convolution,
        v.attention, v.launch_settings, v.source, v.attributes, v.refusal, v.layout_free);
  visit.added(v.other_flops);
}

void fields(auto& visit, Processor& v) {
  visit(v.model, v.extensions, v.cores, v.hardware_threads, v.mhz, v.core_gflops, v.threads);
}

void fields(auto& visit, Device& v) {
  visit(v.name, v.vendor, v.architecture, v.sms, v.cpu, v.allowed_isa, v.hardware_isa);
  visit.added(v.target, v.memory_gib, v.processor);
}

void fields(auto& visit, MatrixInstruction& v) {
  visit(v.family, v.inputs, v.accumulator, v.sparse, v.count);
}
void fields(auto& visit, InstructionMix& v) { InstructionMix::fields(v, visit); }
void fields(auto& visit, CodeFeatures& v) { CodeFeatures::fields(v, visit); }
void fields(auto& visit, KernelCounters& v) { KernelCounters::fields(v, visit); }
void fields(auto& visit, MachineCode& v) {
  visit(v.architecture, v.matrix, v.instructions, v.arithmetic);
  visit.added(v.features, v.counters);
}

void fields(auto& visit, Item& v) {
  visit(v.device, v.subject, v.name, v.op, v.code, v.shared_bytes, v.counted, v.trial, v.grid);
}

void fields(auto& visit, Work& v) { visit(v.launches, v.calls, v.time_ns, v.grid); }
void fields(auto& visit, WaitTime& v) { visit(v.cause, v.op_name, v.time_ns); }
void fields(auto& visit, OutsideSteps& v) { visit(v.work, v.busy_ns, v.wait_ns); }
void fields(auto& visit, DeviceWork& v) {
  visit(v.device, v.busy_ns, v.waits, v.work);
  visit.added(v.outside);
}
void fields(auto& visit, Sequence& v) { visit(v.length, v.first, v.last); }

void fields(auto& visit, ModuleNode& v) { visit(v.name, v.type, v.parent); }
void fields(auto& visit, HostScope& v) {
  visit(v.phase, v.work, v.compiled, v.op, v.line, v.library_line, v.module);
}
void fields(auto& visit, HostCall& v) {
  visit(v.kind, v.thread, v.scope, v.start_ns, v.duration_ns, v.stalled_ns, v.recorded.ops,
        v.recorded.tensors, v.recorded.frames, v.recorded.calls);
}
void fields(auto& visit, ProgramFacts& v) {
  visit(v.optimizer, v.transformers, v.trainer, v.generate, v.loader_has_workers, v.sharded,
        v.updates, v.weight_bytes);
}
void fields(auto& visit, HostSide& v) {
  visit(v.calls, v.scopes, v.texts, v.modules, v.program, v.recorded, v.may_hold_start_up);
  visit.added(v.knows_its_cost, v.timed_steps, v.timed_step_ns);
}
void fields(auto& visit, GpuActivity& v) {
  visit(v.kind, v.call, v.work, v.device, v.stream, v.start_ns, v.duration_ns);
}
void fields(auto& visit, StepGraph& v) {
  visit(v.host, v.activities, v.bounds, v.steps, v.steps_seen, v.traced_ns, v.collectives_ns,
        v.unlinked);
}
void fields(auto& visit, HostTotals& v) { visit(v.working_ns, v.gpu_ns, v.launches, v.input_ns); }

void fields(auto& visit, Process& v) {
  visit(v.format, v.rank, v.steps, v.host_events, v.measure, v.framework, v.file, v.ranks, v.host,
        v.job, v.run);
  visit.added(v.totals);
}

void fields(auto& visit, ProcessWork& v) {
  visit(v.process, v.devices, v.sequence, v.copy_ns, v.missing_ns);
  visit.added(v.step_graph);
}
void fields(auto& visit, CubinKernel& v) { visit(v.symbol, v.name, v.code); }
void fields(auto& visit, Layer& v) { visit(v.name, v.type, v.tactic, v.placement, v.op); }
void fields(auto& visit, Fallback& v) { visit(v.layer, v.type, v.reason); }

void fields(auto& visit, Engine& v) {
  visit(v.layers, v.fallbacks, v.dla_requested, v.dla_missing, v.fallback_refused,
        v.dla_time_displaced, v.fp32_only);
}

void fields(auto& visit, Source& v) {
  visit(v.label, v.fingerprint, v.identity, v.processes, v.cubin_kernels, v.engine, v.incomplete,
        v.unread, v.warnings, v.notes);
  visit.added(v.from_folder);
}

void fields(auto& visit, RangeWork& v) { visit(v.calls, v.launches_and_ns); }
void fields(auto& visit, Timeline::Segment& v) {
  visit(v.start_ns, v.end_ns, v.launches, v.time_ns);
}

void fields(auto& visit, Tracks& v) { visit(v.device, v.streams, v.items, v.interludes, v.names); }

void fields(auto& visit, Summary& v) {
  visit(v.names, v.devices, v.ops, v.codes, v.items, v.range_places, v.ranges, v.sources, v.step_ns,
        v.timeline);
  visit.added(v.tracks.by_gpu);  // which format 2 has too
}

}  // namespace tensorpath::saved

#pragma once

#include "analysis/rules/rule.hpp"

// Each is defined in the file of its name.
namespace tensorpath::rules {

extern const Rule tf32_off;
extern const Rule full_precision;
extern const Rule fft_convolution;
extern const Rule generic_convolution;
extern const Rule misaligned_dimension;
extern const Rule channels_first;
extern const Rule library_bypassed;
extern const Rule slow_convolution;
extern const Rule slow_normalization;
extern const Rule lower_precision;
extern const Rule unfused_attention;
extern const Rule slow_attention;
extern const Rule memory_bound_matmul;
extern const Rule format_conversion;
extern const Rule tile_quantization;
extern const Rule unsupported_type;
extern const Rule no_matrix_units;
extern const Rule autotuning;
extern const Rule launch_bound;
extern const Rule input_bound;
extern const Rule host_sync;
extern const Rule pageable_copy;
extern const Rule allocator_churn;
extern const Rule debug_mode;
extern const Rule recomputation;
extern const Rule unfused_optimizer;
extern const Rule unfused_elementwise;
extern const Rule exposed_communication;
extern const Rule slow_kernel;
extern const Rule gpu_idle;
extern const Rule rank_imbalance;
extern const Rule model_refused;
extern const Rule no_dla;
extern const Rule dla_fallback;
extern const Rule cpu_fallback;
extern const Rule cpu_isa_unused;
extern const Rule cpu_threads;
extern const Rule cpu_reorders;
extern const Rule int8_in_fp32;
extern const Rule int8_overhead;

}  // namespace tensorpath::rules

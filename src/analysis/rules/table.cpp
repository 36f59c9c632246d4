#include "analysis/rules/table.hpp"

#include <array>

namespace tensorpath {

std::span<const Rule* const> all_rules() {
  using namespace rules;
  static constexpr std::array table{&tf32_off,
                                    &full_precision,
                                    &fft_convolution,
                                    &generic_convolution,
                                    &misaligned_dimension,
                                    &channels_first,
                                    &library_bypassed,
                                    &slow_convolution,
                                    &slow_normalization,
                                    &lower_precision,
                                    &unfused_attention,
                                    &slow_attention,
                                    &memory_bound_matmul,
                                    &format_conversion,
                                    &tile_quantization,
                                    &unsupported_type,
                                    &no_matrix_units,
                                    &autotuning,
                                    &launch_bound,
                                    &input_bound,
                                    &host_sync,
                                    &pageable_copy,
                                    &allocator_churn,
                                    &debug_mode,
                                    &recomputation,
                                    &unfused_optimizer,
                                    &unfused_elementwise,
                                    &exposed_communication,
                                    &slow_kernel,
                                    &gpu_idle,
                                    &rank_imbalance,
                                    &model_refused,
                                    &no_dla,
                                    &dla_fallback,
                                    &cpu_fallback,
                                    &cpu_isa_unused,
                                    &cpu_threads,
                                    &cpu_reorders,
                                    &int8_in_fp32,
                                    &int8_overhead};
  return table;
}

std::vector<std::string> rule_ids() {
  std::vector<std::string> ids;
  for (const Rule* rule : all_rules()) ids.emplace_back(rule->id);
  return ids;
}

}  // namespace tensorpath

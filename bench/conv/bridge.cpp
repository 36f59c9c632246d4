// tensorpath/conv.hpp as C functions, for ours.py. Each returns null, or the text of an error.

#include <cstdint>
#include <string>

#include "conv/host/machine.hpp"
#include "tensorpath/conv.hpp"

namespace {

namespace conv = tensorpath::conv;

const char* lasting(std::string text) {
  thread_local std::string kept;
  kept = std::move(text);
  return kept.c_str();
}

const char* outcome(const std::optional<tensorpath::Error>& error) {
  return error ? lasting(error->message) : nullptr;
}

}  // namespace

extern "C" {

const char* check_gpu() {
  const auto gpu = conv::current_gpu();
  const auto* error = std::get_if<tensorpath::Error>(&gpu);
  return error != nullptr ? lasting(error->message) : nullptr;
}

/// `numbers` has rank, batch, in, out, groups, type, layout, pass, tuning, device and threads; then
/// the lists input, kernel, stride, dilation and padding.
const char* make_plan(const std::int64_t* numbers, const char* implementation, conv::Plan** made,
                      std::size_t* packed_bytes, std::size_t* workspace_bytes) {
  const auto list = [&](std::int64_t index) {
    const std::int64_t* start = numbers + 11 + (index * numbers[0]);
    return std::vector(start, start + numbers[0]);
  };
  const auto plan = conv::plan({.batch = numbers[1],
                                .in_channels = numbers[2],
                                .out_channels = numbers[3],
                                .input = list(0),
                                .kernel = list(1),
                                .stride = list(2),
                                .dilation = list(3),
                                .padding = list(4),
                                .groups = numbers[4],
                                .type = static_cast<conv::Type>(numbers[5]),
                                .layout = static_cast<conv::Layout>(numbers[6]),
                                .bias = true,
                                .relu = true},
                               {.pass = static_cast<conv::Pass>(numbers[7]),
                                .tuning = static_cast<conv::Tuning>(numbers[8]),
                                .implementation = implementation,
                                .device = static_cast<conv::Device>(numbers[9]),
                                .threads = static_cast<int>(numbers[10])});
  if (const auto* error = std::get_if<tensorpath::Error>(&plan)) return lasting(error->message);
  *made = new conv::Plan(std::get<conv::Plan>(plan));
  *packed_bytes = (*made)->packed_bytes();
  *workspace_bytes = (*made)->workspace_bytes();
  return nullptr;
}

const char* cpu_name() { return lasting(conv::host::cpu_name()); }

int default_threads() { return conv::host::default_threads(); }

void free_plan(conv::Plan* plan) { delete plan; }

const char* explain_plan(const conv::Plan* plan) { return lasting(plan->explain()); }

const char* pack(const conv::Plan* plan, const void* weights, const void* bias, void* packed,
                 void* stream) {
  return outcome(plan->pack(weights, bias, packed, stream));
}

const char* run(const conv::Plan* plan, const void* first, const void* second, void* result,
                void* workspace, void* stream) {
  return outcome(plan->run(first, second, result, workspace, stream));
}
}

#include "ingest/profiles/pytorch/counter_ranges.hpp"

#include "core/base/numbers.hpp"
#include "core/patterns/pattern.hpp"
#include "ingest/profiles/ncu/tensor_counters.hpp"
#include "ingest/profiles/pytorch/format.hpp"
#include "ingest/profiles/tables/cells.hpp"

namespace tensorpath::pytorch {

bool CounterRanges::add(const RawEvent& event) {
  static const Pattern tensor_counter(R"re("(sm\w*_tensor[\w.]*)"\s*:\s*"?([-+.\deE]+))re");
  if (event.category != "cuda_profiler_range") return false;
  if (event.name.empty()) {
    ++damaged;
    return true;
  }
  std::map<std::string, double> counters;
  for (std::string_view rest = event.arguments; const auto found = tensor_counter.search(rest);) {
    if (const auto value = parse_number<double>((*found)[2])) counters.emplace((*found)[1], *value);
    rest.remove_prefix(static_cast<std::size_t>(found->front().end() - rest.begin()));
  }
  const std::optional<std::int64_t> time_ns =
      scaled_time(parse_number<double>(event.argument("gpu__time_duration.sum")), 1);
  is_timed_ &= time_ns.has_value();
  auto& [launches, total_ns] = kernels_[{unescape(event.name), std::move(counters)}];
  ++launches;
  add_saturating(total_ns, time_ns.value_or(0));
  return true;
}

void CounterRanges::emit(const Device& gpu, EventSink& sink) const {
  sink.process({.format = &formats::kineto_counters,
                .measure = is_timed_ ? Measure::timed : Measure::counted,
                .framework = Framework::pytorch});
  sink.device(0, gpu);
  bool counts_tensor_pipe = false;
  for (const auto& [key, totals] : kernels_) {
    ncu::TensorCounters counters;
    for (const auto& [name, value] : key.second) counters.add(name, value);
    counts_tensor_pipe |= !key.second.empty();
    sink.launch({.kernel = key.first,
                 .duration_ns = is_timed_ ? totals.second : 0,
                 .count = totals.first,
                 .counted = counters.reading(gpu.architecture)});
  }
  sink.note(
      std::string("This trace has hardware counters in place of a timeline. Give an ordinary one "
                  "beside it for the real times.") +
      (counts_tensor_pipe ? ""
                          : " None counts the Tensor Cores: add kineto__tensor_core_insts to "
                            "profiler_metrics."));
}

}  // namespace tensorpath::pytorch

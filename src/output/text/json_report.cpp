#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/base/numbers.hpp"
#include "output/document/json_parts.hpp"
#include "output/text/breakdowns.hpp"
#include "output/text/cpu_time.hpp"
#include "output/text/difference.hpp"
#include "output/text/step_summary.hpp"

namespace tensorpath {
namespace {

Json totals_json(const Profile& profile, const Totals& totals, Json json) {
  json["launches"] = count_json(profile, totals.launches);
  json["kernel_us"] = time_json(profile, totals.kernel_us());
  for (std::size_t unit = 0; unit < unit_names.size(); ++unit)
    json[fmt::format("{}_us", unit_names[unit])] = time_json(profile, to_us(totals.time_ns[unit]));
  return json;
}

Json totals_json(const Profile& profile) {
  Json json = totals_json(profile, profile.totals(), Json::object());
  json["missing_us"] = time_json(profile, to_us(profile.missing_ns));
  return json;
}

Json engine_json(const Profile& profile) {
  const std::optional<EngineTime> time = engine_time(profile);
  if (!time) return {};
  return {{"dla_us", to_thousandths(time->dla_us)},
          {"gpu_us", to_thousandths(time->gpu_us)},
          {"reformat_us", to_thousandths(time->reformat_us)},
          {"unplaced_us", to_thousandths(time->unplaced_us)}};
}

Json problems_json(const Profile& profile) {
  Json problems = Json::array();
  for (const ProblemRow& row : problem_rows(profile)) {
    problems.push_back({{"name", row.name},
                        {"shape", row.shape},
                        {"type", type_json(row.type)},
                        {"unit", name_of(row.unit)},
                        {"calls", count_json(profile, row.calls)},
                        {"time_us", time_json(profile, row.time_us)}});
  }
  return problems;
}

Json counters_json(const std::optional<KernelCounters>& counters) {
  if (!counters) return {};
  return {
      {"memory_bytes", counters->memory_bytes},      {"memory_use", counters->memory_use / 1000.0},
      {"tensor_use", counters->tensor_use / 1000.0}, {"fp32_use", counters->fp32_use / 1000.0},
      {"fp64_use", counters->fp64_use / 1000.0},     {"bytes_per_load", counters->bytes_per_load}};
}

Json code_json(const MachineCode* code) {
  if (code == nullptr) return {};
  Json matrix = Json::array();
  for (const MatrixInstruction& kind : code->matrix) {
    matrix.push_back(
        {{"family", text_or_null(kind.family)},
         {"inputs", text_or_null(kind.inputs)},
         {"accumulator", text_or_null(kind.accumulator)},
         {"sparse",
          kind.inputs.empty() || kind.family.starts_with("UTC") ? Json() : Json(kind.sparse)},
         {"count", kind.count > 0 ? Json(kind.count) : Json()}});
  }
  Json mix;
  if (code->instructions > 0) {
    mix["all"] = code->instructions;
    for (std::size_t i = 0; i < arithmetic_names.size(); ++i)
      mix[std::string(arithmetic_names[i])] = code->arithmetic[i];
  }
  return {{"compute_capability", capability_json(code->architecture)},
          {"matrix", matrix},
          {"instructions", mix},
          {"registers", code->features ? Json(code->features->registers) : Json()},
          {"source", code->features ? text_or_null(code->features->source) : Json()},
          {"counters", counters_json(code->counters)}};
}

Json processes_json(const Profile& profile) {
  Json processes = Json::array();
  for (const auto& [process, totals] : process_rows(profile)) {
    const std::optional<int> rank = process->rank;
    processes.push_back(
        totals_json(profile, totals,
                    {{"rank", rank ? Json(*rank) : Json()},
                     {"host", text_or_null(process->host)},
                     {"steps", process->steps > 0 ? Json(process->steps) : Json()}}));
  }
  return processes;
}

Json ranges_json(const Profile& profile) {
  Json ranges = Json::array();
  for (const RangeRow& row : range_rows(profile))
    ranges.push_back(totals_json(profile, row.totals, {{"name", row.name}, {"calls", row.calls}}));
  return ranges;
}

Json cost_json(const UnitTimes& cost, const Profile& profile) {
  Json json{{"device", device_json(main_device(profile))},
            {"kernel_us", to_thousandths(cost.total())}};
  for (std::size_t unit = 0; unit < unit_names.size(); ++unit)
    json[fmt::format("{}_us", unit_names[unit])] = to_thousandths(cost.us[unit]);
  return json;
}

Json step_change_json(const Difference& difference) {
  const std::optional<StepChange>& step = difference.change.step;
  if (!step) return {};
  return {{"before", step_json(difference.before)},
          {"after", step_json(difference.after)},
          {"saving_us", to_thousandths(step->before.likely - step->after.likely)},
          {"slowdown_percent", to_thousandths(100 * step->slowdown())}};
}

}  // namespace

Json report_json(const Explanation& explanation) {
  const Profile& profile = explanation.profile;
  Json kernels = Json::array();
  for (const KernelRow& row : kernel_rows(profile)) {
    kernels.push_back({{"name", row.kernel->name},
                       {"launches", count_json(profile, row.launches)},
                       {"time_us", time_json(profile, row.time_us)},
                       {"unit", name_of(row.kernel->unit)},
                       {"evidence", name_of(row.kernel->evidence)},
                       {"machine_code", code_json(row.code)},
                       {"implementation", text_or_null(row.kernel->implementation)}});
  }
  Json findings = Json::array();
  for (const Finding& finding : explanation.diagnosis.findings)
    findings.push_back(finding_json(profile, finding));
  return {{"schema", 1},
          {"device", device_json(main_device(profile))},
          {"totals", totals_json(profile)},
          {"step", step_json(explanation)},
          {"engine", engine_json(profile)},
          {"cpu", cpu_json(profile)},
          {"kernels", kernels},
          {"problems", problems_json(profile)},
          {"processes", processes_json(profile)},
          {"ranges", ranges_json(profile)},
          {"findings", findings},
          {"plan", plan_json(explanation)},
          {"notes", explanation.diagnosis.notes},
          {"warnings", profile.warnings},
          {"failed_gates", explanation.failed_gates}};
}

Json report_json(const Difference& difference) {
  const Change& change = difference.change;
  const auto side = [](const UnitTimes& cost, const std::string& shape) -> Json {
    if (cost.total() <= 0 && cost.calls <= 0) return {};
    return {{"shape", text_or_null(shape)},
            {"calls", to_thousandths(cost.calls)},
            {"time_us", to_thousandths(cost.total())},
            {"unit", name_of(cost.unit())}};
  };
  Json ops = Json::array();
  for (const OpChange& op : change.ops) {
    ops.push_back({{"name", op.name},
                   {"before", side(op.before, op.shape_before)},
                   {"after", side(op.after, op.shape_after)},
                   {"saving_us", to_thousandths(op.saved_us())}});
  }
  const std::optional<double> slowdown = change.slowdown();
  return {{"schema", 1},
          {"per_step", change.per_step},
          {"step", step_change_json(difference)},
          {"before", cost_json(change.before, difference.before.profile)},
          {"after", cost_json(change.after, difference.after.profile)},
          {"saving_us", to_thousandths(change.before.computing() - change.after.computing())},
          {"slowdown_percent", slowdown ? Json(to_thousandths(100 * *slowdown)) : Json()},
          {"moved_onto_matrix_us", to_thousandths(change.moved_onto_matrix_us)},
          {"moved_off_matrix_us", to_thousandths(change.moved_off_matrix_us)},
          {"findings",
           {{"fixed", change.fixed}, {"new", change.added}, {"remaining", change.remaining}}},
          {"ops", ops},
          {"warnings", difference.warnings()},
          {"failed_gates", difference.after.failed_gates}};
}

std::string render_json(const Explanation& explanation) { return dump(report_json(explanation)); }
std::string render_json(const Difference& difference) { return dump(report_json(difference)); }

}  // namespace tensorpath

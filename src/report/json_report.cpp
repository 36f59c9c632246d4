#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/numbers.hpp"
#include "report/explanation.hpp"

namespace tensorpath {
namespace {

using Json = nlohmann::ordered_json;

double to_thousandths(double value) { return std::round(value * 1e3) / 1e3; }

Json number_or_null(const std::optional<double>& value) {
  return value ? Json(to_thousandths(*value)) : Json();
}

Json text_or_null(std::string_view text) { return text.empty() ? Json() : Json(text); }

Json device_json(const Device* device) {
  if (device == nullptr) return {};
  const int capability = device->architecture;
  return {
      {"name", device->name},
      {"compute_capability",
       text_or_null(capability > 0 ? fmt::format("{}.{}", capability / 10, capability % 10) : "")},
      {"has_tensor_cores", device->tensor_cores ? Json(*device->tensor_cores) : Json()}};
}

Json totals_json(const Profile& profile) {
  const Totals totals = profile.totals();
  Json json{{"launches", totals.launches}, {"kernel_us", totals.kernel_us()}};
  for (std::size_t unit = 0; unit < unit_names.size(); ++unit)
    json[fmt::format("{}_us", unit_names[unit])] = to_us(totals.time_ns[unit]);
  json["missing_us"] = to_us(profile.missing_ns);
  return json;
}

Json op_json(const FindingOp& op) {
  return {{"name", op.name},
          {"shape", text_or_null(op.shape)},
          {"type", text_or_null(op.type == DataType::unknown ? "" : name_of(op.type))},
          {"source", text_or_null(op.source)},
          {"kernel", op.kernel},
          {"calls", op.calls},
          {"time_us", to_thousandths(op.time_us)},
          {"tflops", number_or_null(op.tflops)},
          {"peak_share", number_or_null(op.peak_share)}};
}

Json finding_json(const Finding& finding) {
  Json saving;
  if (finding.saving) {
    saving = {{"low", to_thousandths(finding.saving->low)},
              {"likely", to_thousandths(finding.saving->likely)},
              {"high", to_thousandths(finding.saving->high)}};
  }
  Json ops = Json::array();
  for (const FindingOp& op : finding.ops) ops.push_back(op_json(op));
  return {{"rule", finding.rule},
          {"time_us", to_thousandths(finding.time_us)},
          {"saving_us", saving},
          {"saving_per_step_us", number_or_null(finding.saving_per_step_us)},
          {"peak_share", number_or_null(finding.peak_share)},
          {"why", finding.why},
          {"fix", fmt::format("{}", fmt::join(finding.fix, "\n"))},
          {"check", text_or_null(finding.check)},
          {"overlaps", finding.overlaps},
          {"ops", ops}};
}

}  // namespace

std::string render_json(const Explanation& explanation) {
  const Profile& profile = explanation.profile;
  Json kernels = Json::array();
  for (const KernelRow& row : kernel_rows(profile)) {
    kernels.push_back({{"name", row.kernel->name},
                       {"launches", row.launches},
                       {"time_us", row.time_us},
                       {"unit", name_of(row.kernel->unit)},
                       {"evidence", name_of(row.kernel->evidence)}});
  }
  Json findings = Json::array();
  for (const Finding& finding : explanation.diagnosis.findings)
    findings.push_back(finding_json(finding));
  const Json json{{"schema", 1},
                  {"device", device_json(main_device(profile))},
                  {"totals", totals_json(profile)},
                  {"kernels", kernels},
                  {"findings", findings},
                  {"notes", explanation.diagnosis.notes},
                  {"warnings", profile.warnings}};
  // ASCII only, so that no name can act on the terminal that shows it.
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
}

}  // namespace tensorpath

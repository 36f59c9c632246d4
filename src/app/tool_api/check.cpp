#include <fmt/format.h>

#include <filesystem>

#include "analysis/cost/hard_layers.hpp"
#include "analysis/diff/gates.hpp"
#include "analysis/rules/table.hpp"
#include "app/api/diagnosis.hpp"
#include "app/api/results.hpp"
#include "app/tool_api/precision.hpp"
#include "hardware/catalogue/catalogue.hpp"
#include "hardware/catalogue/choice.hpp"
#include "ingest/networks/model_file.hpp"
#include "ingest/networks/onnx/reader.hpp"
#include "ingest/networks/op_spec.hpp"
#include "output/document/render.hpp"
#include "output/html/page.hpp"
#include "output/text/forecast.hpp"
#include "output/timeline/perfetto.hpp"
#include "output/timeline/scene.hpp"
#include "tools/rewrite/repair.hpp"

namespace tensorpath {
namespace {

/// Editions of one chip, such as an A100's, get the same verdicts. The first then stands for them.
Device chosen_for_check(const std::string& query, std::vector<std::string>& notes) {
  if (query.empty()) return own_device();
  const std::vector<Device> found = devices_meant(query);
  const auto nature = [](const Device& device) {
    return std::tuple(device.architecture, device.tensor_cores, has_dla(device));
  };
  if (!std::ranges::all_of(
          found, [&](const Device& other) { return nature(other) == nature(found.front()); }))
    return device_meant(query);
  if (found.size() > 1)
    notes.push_back(
        fmt::format("\"{}\" fits {} devices that differ only in speed. Any times are those of the "
                    "{}; `tensorpath devices` lists the others.",
                    query, found.size(), found.front().name));
  return found.front();
}

std::string file_name(const std::string& path) { return path.substr(path.rfind('/') + 1); }

bool has_rewrites_for(const Diagnosis& diagnosis) {
  return std::ranges::any_of(diagnosis.findings, [](const Finding& finding) {
    return finding.rule == rules::misaligned_dimension.id || finding.rule == rules::dla_fallback.id;
  });
}

/// Of a single op: whether even ordinary cores would finish it in less than a launch takes.
bool is_too_small_to_matter(const CheckedNetwork& network) {
  constexpr double least_us = 1;
  constexpr Rates of_a_cpu{.memory_gbs = 20, .fp32_tflops = 0.1};
  const Rates rates = network.target.device.rates.value_or(of_a_cpu);
  const CheckedLayer& op = network.layers.front();
  return op.op.flops().value_or(0) < least_us * 1e6 * rates.fp32_tflops &&
         op.bytes.value_or(0) < least_us * 1e3 * rates.memory_gbs &&
         op.time_us.value_or(0) < least_telling_us;
}

/// What is not about speed stays.
void drop_advice(Diagnosis& diagnosis) {
  std::erase_if(diagnosis.findings, [](const Finding& finding) {
    return finding.rule != rules::no_dla.id && finding.rule != rules::dla_fallback.id;
  });
  for (Finding& finding : diagnosis.findings) finding.overlaps.clear();
  diagnosis.notes = {"This op is too small to matter: starting it takes longer than its work."};
}

/// `predict` gives a Forecast that lacks only its explanation.
template <typename Predict>
Result<Check> check_with(const std::string& label, bool is_model, const CheckOptions& options,
                         Predict predict) {
  return as_result<Check>([&] {
    const Gates gates{.fail_on = options.fail_on};
    check_gates(gates);
    std::vector<std::string> notes;
    Target target{chosen_for_check(options.device, notes), parse_runtime(options.runtime),
                  precision_named(options.precision), options.dla};
    if (target.dla && options.runtime.empty()) target.runtime = parse_runtime("tensorrt");
    if (target.dla && !target.uses_tensorrt())
      throw InputError("only TensorRT runs networks on the DLA");
    if (target.dla && target.device.cpu)
      throw InputError("a CPU has no DLA; name the module, as in --device 'AGX Orin'");
    if (target.dla && !has_dla(target.device).has_value())
      throw InputError(fmt::format(
          "\"{}\" does not tell whether there is a DLA; name the module, as in --device 'AGX Orin'",
          target.device.name));
    if (target.device.cpu && !options.runtime.empty() &&
        (target.uses_tensorrt() || target.runtime.framework == Framework::cudnn))
      throw InputError(fmt::format("{} needs a GPU; name one with --device", target.runtime.label));
    Forecast found = predict(target);
    Explanation& explanation = found.explanation;
    explanation.inputs = {found.repair && !found.repair->files.empty()
                              ? file_name(found.repair->files.front())
                              : label};
    explanation.profile = profile_of(found.network);
    // A fix in PyTorch's words is of no use to someone who has only the model's file.
    const bool assumes_onnxruntime =
        is_model && target.device.cpu && options.runtime.empty() && !target.precision;
    explanation.diagnosis = diagnosis_of(
        explanation.profile, assumes_onnxruntime ? Framework::onnxruntime : Framework::unknown);
    if (!is_model && is_too_small_to_matter(found.network)) drop_advice(explanation.diagnosis);
    std::ranges::copy(found.network.notes, std::back_inserter(explanation.diagnosis.notes));
    if (is_model && !found.repair && has_rewrites_for(explanation.diagnosis))
      notes.emplace_back(
          "--fix shows which of these layers can be rewritten with the same results.");
    if (is_model && options.runtime.empty() && !target.device.cpu && !target.dla &&
        !explanation.diagnosis.findings.empty())
      notes.emplace_back(
          "--runtime gives the fixes for one runtime, such as onnxruntime or tensorrt.");
    std::ranges::move(notes, std::back_inserter(explanation.diagnosis.notes));
    if (options.device.empty())
      explanation.diagnosis.notes.emplace_back(
          "This is this machine's device; --device names another.");
    explanation.failed_gates = failed_gates(gates, explanation.profile, explanation.diagnosis);
    return std::make_shared<const Forecast>(std::move(found));
  });
}

template <typename Predict>
Result<Check> check_file(const std::string& path, const CheckOptions& options, Predict predict) {
  const std::string label = path == "-" ? "standard input" : path;
  return check_with(file_name(label), true, options, [&](const Target& target) {
    try {
      if (std::error_code absent; std::filesystem::is_directory(path, absent))
        throw InputError("this is a folder; name the ONNX model in it");
      return predict(target);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", label, error.what()));
    }
  });
}

}  // namespace

Result<Check> check_model(const std::string& path, const CheckOptions& options) {
  return check_file(path, options, [&](const Target& target) {
    return Forecast{
        check_network(read_onnx(open_model_file(path).bytes(), options.shapes), target)};
  });
}

Result<Check> fix_model(const std::string& path, const std::string& output,
                        const CheckOptions& options) {
  return check_file(path, options, [&](const Target& target) {
    Repaired made = repair_model(path, options.shapes, target, options.freeze, output);
    return Forecast{std::move(made.network), {}, std::move(made.repair)};
  });
}

Result<Check> check_op(const std::string& spec, const CheckOptions& options) {
  if (!options.shapes.empty()) return Error{"--shape is for a model; an op has its sizes in it"};
  return check_with(std::string(trim(spec).substr(0, trim(spec).find(' '))), false, options,
                    [&](Target target) {
                      // An op is fp16 unless told, but few CPUs have arithmetic for that.
                      if (target.device.cpu && !target.precision) target.precision = DataType::fp32;
                      return Forecast{check_network(read_op_spec(spec), target)};
                    });
}

std::string Check::render(const RenderOptions& options) const {
  if (options.format == Format::html) return render_page(*content_);
  if (options.format == Format::perfetto)
    return render_perfetto({{"", &content_->explanation}}, options.all);
  return render_report(*content_, options);
}

std::vector<std::string> Check::warnings() const {
  return printable_lines(content_->network.warnings);
}
std::vector<std::string> Check::failed_gates() const { return content_->explanation.failed_gates; }
std::string Check::why_no_timeline() const { return why_no_scene(content_->explanation); }

}  // namespace tensorpath

#include "tensorpath/prove.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/summary/judge.hpp"
#include "app/api/diagnosis.hpp"
#include "app/api/inputs.hpp"
#include "app/api/results.hpp"
#include "app/tool_api/precision.hpp"
#include "core/base/environment.hpp"
#include "core/base/failure.hpp"
#include "hardware/catalogue/choice.hpp"
#include "ingest/networks/op_spec.hpp"
#include "output/document/render.hpp"
#include "tools/prove/proof_report.hpp"
#include "tools/prove/proof_wording.hpp"

namespace tensorpath {
namespace {

template <typename Work>
ProveResult as_prove_result(Work work) {
  try {
    const Result<Proof> result =
        as_result<Proof>([&] { return std::make_shared<const Proofs>(work()); });
    return std::visit([](const auto& outcome) { return ProveResult(outcome); }, result);
  } catch (const Failure& missing) {
    return Unavailable{printable(missing.what())};
  }
}

void check_prove_options(const ProveOptions& options) {
  for (const std::string& id : options.fixes) {
    if (std::ranges::count(proving::fix_ids, id) == 0)
      throw InputError(
          fmt::format("no fix is called \"{}\"; use {}", id,
                      join_list({proving::fix_ids.begin(), proving::fix_ids.end()}, "or")));
  }
  if (!(options.time_limit_s > 0)) throw InputError("--time-limit must be over 0 seconds");
}

/// Opens each kind of machine when it is first needed.
class Machines {
 public:
  FindingProof run(const Experiment& experiment, const ProveOptions& options,
                   const std::string& prefix) {
    std::unique_ptr<proving::Machine>& machine = experiment.device.cpu ? host_ : gpu_;
    if (!machine) machine = experiment.device.cpu ? proving::open_host() : proving::open_gpu();
    const auto progress = [&](const std::string& line) {
      if (options.progress) options.progress(printable(prefix + line));
    };
    FindingProof proof{.experiment = experiment,
                       .trial = proving::run_trial(
                           *machine, experiment, {options.fixes, options.time_limit_s, progress})};
    proof.tally = proving::tally(experiment, proof.trial);
    return proof;
  }

  /// Settings under which a fix would quietly not take.
  [[nodiscard]] std::vector<std::string> warnings() const {
    std::vector<std::string> found;
    if (gpu_ && environment("NVIDIA_TF32_OVERRIDE") == "0")
      found.emplace_back("NVIDIA_TF32_OVERRIDE=0 keeps cuBLASLt and cuDNN from using TF32 here");
    for (const char* cap : {"ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"}) {
      if (host_ && !environment(cap).empty())
        found.push_back(fmt::format("{} limits the instructions that oneDNN uses here", cap));
    }
    return found;
  }

 private:
  std::unique_ptr<proving::Machine> gpu_;
  std::unique_ptr<proving::Machine> host_;
};

std::string why_not_replayable(const Finding& finding) {
  if (!finding.has_remedy)
    return "Its fix is not a change of type, size, layout, algorithm or fusion that prove can "
           "make. Apply it, profile again, and run `tensorpath diff`.";
  return "That needs ops that cuBLAS, cuDNN or oneDNN could run, with their shapes: matmuls or "
         "convolutions in 16 or 32 bits, attention in 16, or the gradients of an optimizer that is "
         "not sharded. `tensorpath record` has them, as does torch.profiler with "
         "record_shapes=True; or give one layer with --op.";
}

Profile profile_to_prove(const std::vector<std::string>& paths, const ProveOptions& options) {
  const std::string device = to_lower(options.device);
  std::optional<Device> judged_as;
  if (!device.empty() && device != "host" && device != "gpu")
    judged_as = device_meant(options.device);
  if (judged_as && judged_as->cpu) throw InputError("--device names a GPU here, or host");
  NameCache names;
  return judge(read_inputs(paths, options.reading, names), names, judged_as).profile;
}

void check_choice(const std::vector<Finding>& findings, int number) {
  if (number < 1 || number > std::ssize(findings))
    throw InputError(fmt::format("there is no finding {}: explain has {}", number,
                                 count_of(std::ssize(findings), "finding")));
  const Finding& finding = findings[number - 1];
  if (!finding.experiment)
    throw InputError(fmt::format("finding {} ({}) cannot be replayed. {}", number, finding.rule,
                                 why_not_replayable(finding)));
}

Proofs proofs_of_profile(const std::vector<std::string>& paths, const ProveOptions& options) {
  check_prove_options(options);
  if (!options.precision.empty())
    throw InputError("--precision is for --op; a profile's ops have their types");
  const Profile profile = profile_to_prove(paths, options);
  const std::vector<Finding> findings = diagnosis_of(profile).findings;
  if (options.finding) check_choice(findings, *options.finding);
  Proofs proofs{.subject = subject_of(paths), .warnings = profile.warnings};
  if (profile.has_times() && profile.totals().kernel_us() > 0)
    proofs.kernel_us = profile.totals().kernel_us();
  Machines machines;
  for (int number = 1; number <= std::ssize(findings); ++number) {
    if (options.finding.value_or(number) != number) continue;
    const Finding& finding = findings[number - 1];
    if (!finding.experiment) {
      proofs.skipped.push_back({number, finding.rule, why_not_replayable(finding)});
      continue;
    }
    if (const bool cpu = finding.experiment->device.cpu;
        to_lower(options.device) == (cpu ? "gpu" : "host"))
      throw InputError(
          fmt::format("finding {} is about a {}, so it cannot be proven with --device {}", number,
                      cpu ? "CPU" : "GPU", options.device));
    FindingProof& proof = proofs.proofs.emplace_back(
        machines.run(*finding.experiment, options, fmt::format("finding {}, ", number)));
    proof.number = number;
    proof.rule = finding.rule;
    proof.estimate = finding.saving;
  }
  std::ranges::move(machines.warnings(), std::back_inserter(proofs.warnings));
  return proofs;
}

Experiment experiment_on_op(const std::string& spec, const ProveOptions& options) {
  const std::string device = to_lower(options.device);
  if (!device.empty() && device != "gpu" && device != "host")
    throw InputError(fmt::format(
        "an op runs on this machine, so --device is gpu or host, not \"{}\"; `check` predicts for "
        "other devices",
        options.device));
  const bool on_host = device == "host";
  const DataType type =
      precision_named(options.precision).value_or(on_host ? DataType::fp32 : DataType::fp16);
  if (on_host && type != DataType::fp32 && type != DataType::bf16)
    throw InputError("on the host, --precision is fp32 or bf16");
  if (!is_32_bit(type) && !is_16_bit(type))
    throw InputError("on a GPU, --precision is fp32, tf32, fp16 or bf16");
  const Node node = read_op_spec(spec).nodes.front();
  Call call{.type = type, .bias = node.with_bias, .relu = node.with_relu};
  if (node.op.matmul) call.problem = *node.op.matmul;
  if (node.op.convolution) call.problem = *node.op.convolution;
  try {
    proving::steps_of(call);
  } catch (const Failure& impossible) {
    throw InputError(impossible.what());
  }
  return {.device = on_host ? cpu_device() : Device{},
          .ops = {{.name = node.name, .shape = node.op.describe_shape(), .call = call}}};
}

Proofs proofs_of_op(const std::string& spec, const ProveOptions& options) {
  check_prove_options(options);
  if (options.finding) throw InputError("--finding is for a profile, not for --op");
  Machines machines;
  Proofs proofs{.proofs = {machines.run(experiment_on_op(spec, options), options, "")},
                .warnings = machines.warnings()};
  const proving::Trial& trial = proofs.proofs.front().trial;
  const proving::TimedOp& timed = trial.ops.front();
  if (!timed.original.ran())
    throw InputError(fmt::format("this op cannot be run here: {}", timed.original.failure));
  for (const std::string& id : options.fixes) {
    if (std::ranges::count(trial.fixes, id, &proving::Fix::id) == 0)
      proofs.warnings.push_back(
          fmt::format("the fix {} does not apply to this op here, or adds nothing to another", id));
  }
  proofs.subject = proving::title_of(timed);
  return proofs;
}

}  // namespace

ProveResult prove(const std::vector<std::string>& paths, const ProveOptions& options) {
  return as_prove_result([&] { return proofs_of_profile(paths, options); });
}

ProveResult prove_op(const std::string& spec, const ProveOptions& options) {
  return as_prove_result([&] { return proofs_of_op(spec, options); });
}

Result<std::string> Proof::render(const RenderOptions& options) const {
  if (options.format == Format::html || options.format == Format::perfetto)
    return Error{"the formats of prove are text, json, markdown and csv"};
  return render_report(*content_, options);
}

std::vector<std::string> Proof::warnings() const { return printable_lines(content_->warnings); }

}  // namespace tensorpath

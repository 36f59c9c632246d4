#include "analysis/rules/support/notes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/rules/support/own_kernels.hpp"
#include "analysis/rules/support/rocm.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "core/model/cpu.hpp"
#include "hardware/catalogue/catalogue.hpp"
#include "hardware/catalogue/device_facts.hpp"

namespace tensorpath {
namespace {

std::string older_prefix_note(const Context& context) {
  for (const std::string_view prefix : {"volta_", "turing_", "ampere_", "maxwell_"}) {
    for (const Kernel& kernel : context.profile.kernels) {
      if (kernel.name.starts_with(prefix) &&
          capabilities_at(kernel.oldest_architecture).generation != context.can.generation &&
          kernel.oldest_architecture < context.least_architecture) {
        return fmt::format(
            "`{}` names the oldest architecture that a kernel runs on, not your GPU, so it is "
            "normal on {}.",
            prefix, context.can.generation);
      }
    }
  }
  return {};
}

std::string engine_detail_note(const Context& context) {
  const Profile& profile = context.profile;
  if (!profile.engine || profile.rows.empty() || profile.engine->dla_missing ||
      (profile.engine->dla_requested && has_dla(context.device) == false))
    return {};
  const bool unplaced =
      context.time_where([](const Site& site) { return site.has(Role::subgraph); }) > 0;
  const bool on_dla = std::ranges::count(profile.kernels, Unit::dla, &Kernel::unit) > 0;
  std::vector<std::string> options;
  if (!profile.has_times())
    options.emplace_back("--dumpProfile --separateProfileRun for the layers' times");
  if (std::ranges::all_of(profile.kernels,
                          [](const Kernel& kernel) { return kernel.implementation.empty(); }))
    options.emplace_back(
        "--profilingVerbosity=detailed --exportLayerInfo=layers.json for the layers' units");
  std::string note =
      options.empty() ? ""
                      : fmt::format("For more, run trtexec with {}. Give all its files together.",
                                    join_list(options));
  if (unplaced && has_dla(context.device) != false)
    note += " A ForeignNode is a subgraph on the DLA or a fusion on the GPU.";
  if (profile.engine->dla_time_displaced)
    note +=
        " This TensorRT books the DLA's time on whichever later row waits for it, so reformats are "
        "unknown.";
  if (on_dla || profile.engine->dla_requested || (unplaced && has_dla(context.device) != false))
    note +=
        " `nsys profile --trace=cuda,nvtx,cudla,tegra-accelerators trtexec ...` shows each DLA "
        "task.";
  return std::string(trim(note));
}

std::string listed_device_note(const Device& device) {
  if (device.cpu)
    return device.hardware_isa > Isa::other
               ? fmt::format("This CPU has instructions up to {}.", name_of(device.hardware_isa))
               : "";
  const std::string cores = describe_tensor_cores(device);
  if (cores.empty())
    return fmt::format("The catalogue has no GPU called \"{}\"; pass --device with a profile.",
                       shorten(device.name, 60));
  const std::optional<bool> dla = has_dla(device);
  const std::string_view about_dla = dla == true ? " It also has a DLA." : " It has no DLA.";
  return fmt::format("The {} has {}.{}", shorten(device.name, 60), cores, dla ? about_dla : "");
}

std::string more_detail_note(const Context& context) {
  if (context.has_layers()) return engine_detail_note(context);
  if (context.lists(Listed::devices)) return listed_device_note(context.device);
  if (!context.device.is_nvidia() &&
      !(context.device.cpu && context.any_format(&SourceFormat::has_framework_ops)))
    return {};
  if (!context.is_timed()) return {};
  if (const auto hint = context.profile.hint(&SourceFormat::Hints::for_more); !hint.empty())
    return std::string(hint);
  const auto shapeless = [](const Site& site) {
    return site.multiplies() && site.matmul() == nullptr && site.convolution() == nullptr;
  };
  if (context.share(context.time_where(shapeless)) < 0.05) return {};
  if (context.any_format(&SourceFormat::has_library_ops)) {
    return fmt::format(
        "Matrix work with no shapes takes {}: they come only from cuBLAS and cuDNN, while their "
        "logs are on.",
        context.describe_share(context.time_where(shapeless)));
  }
  if (const auto hint = context.profile.hint(&SourceFormat::Hints::for_shapes); !hint.empty())
    return std::string(hint);
  if (!context.any_format(&SourceFormat::has_framework_ops) &&
      context.time_where([](const Site& site) { return site.op != nullptr && site.op->flops(); }) >
          0)
    return fmt::format("Matrix work with no shapes takes {}.",
                       context.describe_share(context.time_where(shapeless)));
  if (!context.any_format(&SourceFormat::has_framework_ops))
    return "This profile has no shapes. `tensorpath record -- COMMAND` records them.";
  if (std::ranges::all_of(context.profile.ops, [](const Op& op) { return op.inputs.empty(); })) {
    return "This trace has no shapes, so findings are fewer and their ranges wider. Record with "
           "torch.profiler.profile(record_shapes=True).";
  }
  if (context.device.cpu) return {};
  const double unjoined_us = context.time_where(
      [&](const Site& site) { return shapeless(site) && site.largest_input() == nullptr; });
  return 2 * unjoined_us > context.time_where(shapeless)
             ? "Some matrix work has no shapes, as inside CUDA graphs and RNNs. To get them for "
               "graphs, record a step without graphs."
             : "This PyTorch version did not record convolution strides, so estimates use typical "
               "shapes. Newer versions record them.";
}

std::string amd_note(const Context& context, bool has_estimates) {
  if (!context.device.rates)
    return "This AMD GPU's rates are unknown, so faster kernels get no savings; --device takes a "
           "model from `tensorpath devices`, or a device file.";
  return has_estimates ? "On AMD's GPUs, savings are bounds from rated and published figures. None "
                         "was measured on one."
                       : "";
}

std::string device_note(const Context& context, bool has_estimates) {
  if (context.device.cpu)
    return has_estimates
               ? "Savings on a CPU are ratios measured on one Xeon, so their ranges are wide."
               : "";
  if (context.sites.empty() && context.trials.empty()) return {};
  if (context.device.is_nvidia() && (context.has_layers() || !context.is_timed()))
    return context.device.tensor_cores || context.has_tensor_cores() || context.has_layers()
               ? ""
               : "The GPU is unknown, so most rules cannot judge; pass --device NAME.";
  if (context.device.vendor == Vendor::other)
    return "Nothing is known of this accelerator's units, so only the rules about time apply.";
  if (context.device.recorded_elsewhere)
    return "The times are from another GPU, so there are no savings.";
  if (context.device.is_amd()) return amd_note(context, has_estimates);
  if (!context.cost) {
    return context.device.name.empty()
               ? "The profile does not name its GPU; --device NAME, or nvidia-smi's output, gives "
                 "savings."
               : "The catalogue has no rates for this GPU, so faster kernels get no savings. "
                 "`tensorpath probe --save` measures them for --device.";
  }
  if (!has_estimates) return {};
  if (!context.cost->whole_gpu().empty()) {
    return fmt::format("This is a slice of a {}, so savings use its rates, scaled by SMs.",
                       context.cost->whole_gpu());
  }
  return context.cost->measured_on_this_architecture()
             ? ""
             : "Savings are scaled from measurements on Hopper, so their ranges are wider here.";
}

std::string copies_note(const Context& context) {
  const double copy_us = to_us(context.profile.copy_ns);
  const double share = copy_us / (copy_us + context.profile.totals().kernel_us() +
                                  to_us(context.profile.missing_ns));
  // A step's budget has its copies.
  if (!(share > 0.25) || context.step != nullptr) return {};
  return fmt::format(
      "Memory copies take another {}, which is {} of the GPU's activity. No finding covers them.",
      format_time(copy_us), format_share(share));
}

std::string unknown_time_note(const Context& context) {
  double unknown_us = 0;
  for (const Site& site : context.sites)
    unknown_us += site.time_in([](const Kernel& kernel) { return kernel.unit == Unit::unknown; });
  if (context.share(unknown_us) < 0.05 || context.has_layers() || !context.is_timed()) return {};
  // A log does not tell what our own convolution ran.
  const bool mostly_own = 2 * context.time_where([](const Site& site) {
    return site.is_own() && !site.on_plain_cores();
  }) > unknown_us;
  if (context.device.cpu && context.framework == Framework::pytorch && !mostly_own &&
      context.device.allowed_isa == Isa::unknown && !is_arm(context.device))
    return fmt::format(
        "For {}, nothing tells whether AMX ran. Run with ONEDNN_VERBOSE=1, and give that output "
        "beside a trace with shapes.",
        context.describe_share(unknown_us));
  const KernelFilter is_cut = [](const Kernel& kernel) {
    return kernel.unit == Unit::unknown &&
           (kernel.name.ends_with("...") || kernel.name.ends_with("\u2026"));
  };
  double cut_us = 0;
  for (const Site& site : context.sites) cut_us += site.time_in(is_cut);
  if (2 * cut_us > unknown_us)
    return fmt::format(
        "For {}, the unit is unknown, mostly as the table cuts the names short. Print it with "
        "table(max_name_column_width=300) in PyTorch, or --format csv in Nsight Systems.",
        context.describe_share(unknown_us));
  if (context.device.is_amd())
    return fmt::format(
        "For {}, nothing in the profile tells the unit. On Instinct GPUs, `rocprofv3 --pmc "
        "SQ_INSTS_MFMA -f csv -- COMMAND` counts each kernel's matrix instructions.",
        context.describe_share(unknown_us));
  if (!context.device.is_nvidia())
    return fmt::format("For {}, nothing in the profile tells the unit.",
                       context.describe_share(unknown_us));
  return fmt::format(
      "For {}, nothing in the profile tells the unit. {}", context.describe_share(unknown_us),
      context.any_format(&SourceFormat::tells_units)
          ? "`ncu --metrics 'regex:sm__(ops_path_tensor_.*|inst_executed_pipe_tensor)[.]sum$' "
            "COMMAND` counts each kernel's Tensor Core work."
          : "`tensorpath record -- COMMAND` reads it from the machine code.");
}

}  // namespace

std::vector<std::string> general_notes(const Context& context, bool has_estimates) {
  std::vector<std::string> notes{
      older_prefix_note(context),    more_detail_note(context),
      unknown_time_note(context),    copies_note(context),
      untuned_matmuls_note(context), device_note(context, has_estimates)};
  std::erase(notes, "");
  for (std::string& note : own_kernel_notes(context)) notes.push_back(std::move(note));
  return notes;
}

std::vector<std::string> evidence_notes(const Profile& profile) {
  std::vector<std::string> notes = profile.notes;
  if (!profile.is_code_only() && std::ranges::any_of(profile.kernels, [](const Kernel& kernel) {
        return kernel.unit == Unit::matrix && kernel.evidence == Evidence::machine_code;
      })) {
    notes.emplace_back(
        "Machine code shows that a kernel holds Tensor Core instructions, not that it ran them.");
  }
  return notes;
}

}  // namespace tensorpath

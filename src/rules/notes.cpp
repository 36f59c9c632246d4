#include "rules/notes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/numbers.hpp"
#include "base/text.hpp"

namespace tensorpath {
namespace {

std::string_view architecture_name(int capability) {
  if (capability >= 100) return "Blackwell";
  if (capability >= architecture::hopper) return "Hopper";
  if (capability >= architecture::ada) return "Ada";
  if (capability >= architecture::ampere) return "Ampere";
  if (capability >= architecture::turing) return "Turing";
  if (capability >= architecture::volta) return "Volta";
  return capability >= 60 ? "Pascal" : "Maxwell";
}

std::string older_prefix_note(const Context& context) {
  for (const std::string_view prefix : {"volta_", "turing_", "ampere_", "maxwell_"}) {
    for (const Kernel& kernel : context.profile.kernels) {
      if (kernel.name.starts_with(prefix) &&
          architecture_name(kernel.oldest_architecture) !=
              architecture_name(context.least_architecture) &&
          kernel.oldest_architecture < context.least_architecture) {
        return fmt::format(
            "`{}` names the oldest architecture that a kernel runs on, not your GPU, so it is "
            "normal on {}.",
            prefix, architecture_name(context.least_architecture));
      }
    }
  }
  return {};
}

std::string more_detail_note(const Context& context) {
  if (context.comes_from(SourceFormat::nvprof_summary)) {
    return "For more, `nvprof --print-gpu-trace --csv --log-file trace.csv COMMAND` lists every "
           "launch and the GPU; "
           "torch.profiler with record_shapes=True adds layers and shapes.";
  }
  if (context.comes_from(SourceFormat::nsys_summary)) {
    return "For more, `nsys export --type sqlite FILE` gives every launch with its whole name and "
           "the GPU; "
           "torch.profiler with record_shapes=True adds layers and shapes.";
  }
  const auto shapeless = [](const Site& site) {
    return site.multiplies() && site.matmul() == nullptr && site.convolution() == nullptr;
  };
  if (context.share(context.time_where(shapeless)) < 0.05) return {};
  if (context.comes_from(SourceFormat::recording)) {
    return fmt::format(
        "Matrix work with no shapes takes {}: they come only from cuBLAS and cuDNN, while their "
        "logs are on.",
        context.describe_share(context.time_where(shapeless)));
  }
  if (!context.comes_from(SourceFormat::pytorch_trace))
    return "This profile has no shapes. `tensorpath record -- COMMAND` records them.";
  if (std::ranges::all_of(context.profile.ops, [](const Op& op) { return op.inputs.empty(); })) {
    return "This trace has no shapes, so findings are fewer and their ranges wider. Record with "
           "torch.profiler.profile(record_shapes=True).";
  }
  const double unjoined_us = context.time_where(
      [&](const Site& site) { return shapeless(site) && site.largest_input() == nullptr; });
  return 2 * unjoined_us > context.time_where(shapeless)
             ? "Some matrix work has no shapes, as inside CUDA graphs and RNNs. To get them for "
               "graphs, record a step without graphs."
             : "This PyTorch version did not record convolution strides, so estimates use typical "
               "shapes. Newer versions record them.";
}

std::string device_note(const Context& context, bool has_estimates) {
  if (!context.device.nvidia)
    return "This is not an NVIDIA GPU, so only the rules about idle time and warm-up apply.";
  if (context.device.recorded_elsewhere)
    return "The times are from another GPU, so there are no savings.";
  if (!context.cost) {
    return context.device.name.empty()
               ? "The profile does not name its GPU; --device NAME gives "
                 "savings and the share of peak."
               : "The catalogue has no rates for this GPU; --device NAME with a "
                 "similar one gives savings.";
  }
  if (!has_estimates) return {};
  if (!context.cost->stand_in().empty()) {
    return fmt::format(
        "The catalogue has no rates for this GPU, so savings use the rates of a {}, scaled by SMs.",
        context.cost->stand_in());
  }
  return context.cost->measured_on_this_architecture()
             ? ""
             : "Savings are scaled from measurements on Hopper, so their ranges are wider here.";
}

std::string copies_note(const Context& context) {
  const double copy_us = to_us(context.profile.copy_ns);
  const double share = copy_us / (copy_us + context.profile.totals().kernel_us() +
                                  to_us(context.profile.missing_ns));
  if (!(share > 0.25)) return {};
  return fmt::format(
      "Memory copies take another {}, which is {} of the GPU's activity. No finding covers them.",
      format_time(copy_us), format_share(share));
}

std::string unknown_time_note(const Context& context) {
  double unknown_us = 0;
  for (const Site& site : context.sites)
    unknown_us += site.time_in([](const Kernel& kernel) { return kernel.unit == Unit::unknown; });
  if (context.share(unknown_us) < 0.05) return {};
  return fmt::format("For {}, nothing in the profile tells the unit. {}",
                     context.describe_share(unknown_us),
                     context.comes_from(SourceFormat::recording)
                         ? "`ncu --metrics 'regex:sm__ops_path_tensor_src_.*[.]sum$' COMMAND` "
                           "counts each kernel's Tensor Core work."
                         : "`tensorpath record -- COMMAND` reads it from the machine code.");
}

}  // namespace

std::vector<std::string> general_notes(const Context& context, bool has_estimates) {
  std::vector<std::string> notes{older_prefix_note(context), more_detail_note(context),
                                 unknown_time_note(context), copies_note(context),
                                 device_note(context, has_estimates)};
  std::erase(notes, "");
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

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <memory>

#include "analysis/rules/remedies/catalogue.hpp"
#include "core/base/text.hpp"

namespace tensorpath::remedies {
namespace {

StepEdit fuse_chains(const JobStep& step, const Fusion& fusion) {
  constexpr double most_launches_per_op = 25;
  auto by_rank = std::make_shared<std::map<const RankStep*, Fusion::Shares>>();
  for (const RankStep& rank : step.ranks()) by_rank->emplace(&rank, fusion.shares(rank));
  return [by_rank](StepEditor& editor) {
    const Fusion::Shares& shares = by_rank->at(&editor.rank);
    const double run_factor = editor.pick(1.35, 1, 0.75);
    // Compiled code has no dispatch, views or autograd between its launches, but Python launches
    // each.
    const double launch_us = editor.pick(4.8, 3.7, 2.8) * editor.rank.launch_us;
    for (std::size_t i = 0; i < shares.of_run.size(); ++i) {
      if (shares.of_run[i] >= 1) continue;
      editor.scale_run(i, std::min(run_factor * shares.of_run[i], 1.0));
      editor.keep_of_gap(i, shares.of_run[i]);
    }
    for (std::size_t call = 1; call < shares.launches.size(); ++call) {
      if (editor.rank.calls[call].phase > Phase::backward || editor.rank.scope_of(call).compiled ||
          editor.rank.kind_of(call) != CallKind::launch || is_long_stretch(editor.rank, call))
        continue;
      // cuDNN's own work for each call stays.
      const auto launched = editor.rank.launched_by(call);
      const Op* op = launched.empty() ? nullptr : editor.rank.op_of(launched.front());
      if (launched.empty() ||
          (op != nullptr && op->kind == OpKind::convolution && shares.launches[call] >= 1))
        continue;
      // Much more than the framework takes for an op is the program's own work, which may stay.
      const double own_us = std::max(
          editor.before.host_us[call] - (most_launches_per_op * editor.rank.launch_us), 0.0);
      editor.set_host(call, own_us + (launch_us * shares.launches[call]));
    }
  };
}

bool is_fused_update(const Kernel& kernel) {
  return contains(kernel.name, "Fused") || contains(kernel.name, "triton_") ||
         contains(kernel.name, "AdamFunctor") || contains(kernel.name, "Optimizer");
}

StepEdit fuse_updates(UpdateForm form) {
  // What a kernel takes however little it does.
  constexpr double empty_kernel_us = 0.9;
  return [=](StepEditor& editor) {
    const RankStep& rank = editor.rank;
    TimeRange host_kept = form.by_lists ? TimeRange{0.25, 0.4, 0.6} : TimeRange{0.05, 0.09, 0.15};
    if (!form.has_fused_form) host_kept = {0.12, 0.25, 0.4};
    const double run_kept = form.passes_merge
                                ? editor.pick(fused_update_share.high, fused_update_share.likely,
                                              fused_update_share.low)
                                : 1;
    for (std::size_t call = 1; call < rank.calls.size(); ++call) {
      if (rank.calls[call].phase != Phase::optimizer) continue;
      editor.keep_of_host(call, editor.pick(host_kept.high, host_kept.likely, host_kept.low));
      for (auto i = rank.calls[call].first_activity; i < rank.calls[call].end_activity; ++i) {
        const Kernel* kernel = rank.kernel_of(rank.graph.activities[i]);
        if (kernel == nullptr || !is_separate_update(*kernel)) continue;
        editor.limit_run(i, run_kept * (editor.before.run_us[i] - empty_kernel_us));
        editor.keep_of_gap(i, form.by_lists ? 0.2 : 0);
      }
    }
  };
}

}  // namespace

Prescription fuse_attention(const Context& context) {
  Prescription fused{.remedy = Remedy{.fused = true}};
  if (std::ranges::any_of(context.sites, [](const Site& site) {
        return site.op != nullptr && site.op->in_math_attention;
      })) {
    fused.fix = {
        "scaled_dot_product_attention took its math fallback. PyTorch says why if you call it "
        "with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.EFFICIENT_ATTENTION): "
        "..."};
  } else {
    fused.fix = {
        "y = F.scaled_dot_product_attention(q, k, v), given your attn_mask or is_causal, dropout_p "
        "and scale; in Transformers, attn_implementation=\"sdpa\""};
  }
  if (context.can.has(Feature::paired_units))
    fused.fix.emplace_back("On a Radeon, also TORCH_ROCM_AOTRITON_ENABLE_EXPERIMENTAL=1");
  fused.host_factor = 0.3;  // a call or two, in place of a dozen ops
  return fused;
}

std::string how_to_compile(const ProgramFacts& program, bool partly_compiled) {
  if (partly_compiled)
    return "These run outside the compiled code. Compile the loss with the model; "
           "TORCH_LOGS=graph_breaks shows what else is left out.";
  return program.trainer ? "TrainingArguments(torch_compile=True)"
                         : "model = torch.compile(model), with the loss inside if you can";
}

Prescription compile_model(const JobStep& step, const Fusion& fusion) {
  const auto& host = step.slowest().graph.host;
  const bool partly_compiled = std::ranges::any_of(host.scopes, &HostScope::compiled);
  return {.fix = {how_to_compile(host.program, partly_compiled)},
          .edit = fuse_chains(step, fusion)};
}

bool is_separate_update(const Kernel& kernel) {
  return kernel.framework == Framework::pytorch && kernel.role == Role::other &&
         kernel.unit == Unit::plain && !is_fused_update(kernel);
}

std::string how_to_fuse_optimizer(const ProgramFacts& program, bool has_fused_form) {
  const std::string type = program.optimizer.empty() ? "AdamW" : shorten(program.optimizer, 40);
  if (!has_fused_form)
    return fmt::format("{}(..., foreach=True), if it has that; else torch.compile(optimizer.step)",
                       type);
  if (program.trainer && type == "AdamW") return "TrainingArguments(optim=\"adamw_torch_fused\")";
  return fmt::format("torch.optim.{}(..., fused=True)", type);
}

Prescription fuse_optimizer(const ProgramFacts& program, UpdateForm form) {
  return {.fix = {how_to_fuse_optimizer(program, form.has_fused_form)},
          .remedy = form.has_fused_form ? std::optional(Remedy{.fused = true}) : std::nullopt,
          .edit = fuse_updates(form)};
}

}  // namespace tensorpath::remedies

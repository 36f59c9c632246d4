#include "analysis/rules/remedies/catalogue.hpp"

namespace tensorpath::remedies {
namespace {

/// `kept` is the share of the host's work that stays outside the graph.
StepEdit replay_as_graph(TimeRange kept) {
  return [=](StepEditor& editor) {
    constexpr double kept_of_gap = 0.15;
    const RankStep& rank = editor.rank;
    for (std::size_t call = 1; call < rank.calls.size(); ++call) {
      if (!is_issuing(rank, call)) continue;
      editor.keep_of_host(call, editor.pick(kept.high, kept.likely, kept.low));
      for (auto i = rank.calls[call].first_activity; i < rank.calls[call].end_activity; ++i)
        editor.keep_of_gap(i, kept_of_gap);
    }
  };
}

std::string how_to_fix_the_cache(const RankStep& rank) {
  return calls_generate(rank)
             ? "model.generate(..., cache_implementation=\"static\"), which compiles the decoding "
               "step into a CUDA graph. torch.compile(model) does nothing for generate."
             : "Allocate the key and value cache at its full length, and compile the decoding step "
               "with mode=\"reduce-overhead\". In Transformers, pass a StaticCache.";
}

}  // namespace

bool is_issuing(const RankStep& rank, std::size_t call) {
  const CallKind kind = rank.kind_of(call);
  const auto launched = rank.launched_by(call);
  if (rank.calls[call].work != HostWork::program || is_long_stretch(rank, call)) return false;
  if (kind == CallKind::boundary || kind == CallKind::stream_wait || kind == CallKind::graph_launch)
    return true;
  return kind == CallKind::launch &&
         (launched.empty() || !(is_upload(launched[0].kind) || is_download(launched[0].kind)));
}

std::vector<std::string> how_to_capture(const Context& context, const ProgramFacts& program,
                                        bool trains) {
  if (context.device.vendor == Vendor::other && !context.device.cpu)
    return {"Replay the step as one graph, if this accelerator can, or use a larger batch."};
  std::string pytorch = "model = torch.compile(model, mode=\"reduce-overhead\")";
  if (program.trainer)
    pytorch = "TrainingArguments(torch_compile=True, torch_compile_mode=\"reduce-overhead\")";
  pytorch += trains ? ", which leaves the optimizer outside; or capture the whole step with "
                      "torch.cuda.graph() and an optimizer made with capturable=True."
                    : ", or capture the call with torch.cuda.graph().";
  return context.advise({
      {Framework::pytorch, pytorch + " Shapes must not change."},
      {Framework::tensorflow, "@tf.function(jit_compile=True) on the step, or steps_per_execution"},
      {Framework::mxnet, "net.hybridize(static_alloc=True, static_shape=True)"},
      {Framework::onnxruntime, "the CUDA provider's option enable_cuda_graph=1, with I/O binding"},
      {Framework::jax, "jax.jit around the whole step, and jax.lax.scan in place of a Python loop"},
      {Framework::tensorrt, "trtexec --useCudaGraph, or capture enqueueV3 in a CUDA graph"},
      {Framework::cudnn,
       "capture the step with cudaStreamBeginCapture, and replay it with cudaGraphLaunch"},
  });
}

Prescription capture_graph(const Context& context, const RankStep& rank) {
  // The prompt, and the choice of each token, stay outside a decoding step's graph.
  if (decodes_tokens(rank))
    return {.fix = {how_to_fix_the_cache(rank)}, .edit = replay_as_graph({0.03, 0.1, 0.2})};
  return {.fix = how_to_capture(context, rank.graph.host.program, rank.has_backward),
          .edit = replay_as_graph({0.003, 0.01, 0.12})};
}

}  // namespace tensorpath::remedies

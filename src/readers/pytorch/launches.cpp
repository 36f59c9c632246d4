#include "readers/pytorch/launches.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/text.hpp"
#include "readers/pytorch/aten_ops.hpp"
#include "readers/pytorch/python_frames.hpp"

namespace tensorpath::pytorch {
namespace {

/// What a span says about everything inside it.
struct Scope {
  bool backward = false;
  bool optimizer = false;
  bool math_attention = false;
  bool autotuner = false;
  bool instance_norm = false;

  auto operator<=>(const Scope&) const = default;

  void add(const Scope& outer) {
    backward |= outer.backward;
    optimizer |= outer.optimizer;
    math_attention |= outer.math_attention;
    autotuner |= outer.autotuner;
    instance_norm |= outer.instance_norm;
  }
};

struct Meaning {
  OpKind kind = OpKind::other;
  Scope scope;
};

Meaning meaning_of(std::string_view name) {
  const OpKind kind = kind_of_op(name);
  return {kind,
          {.backward = name.starts_with("autograd::engine") || name.ends_with("Backward") ||
                       name.ends_with("Backward0"),
           .optimizer = name.starts_with("Optimizer.") || name.ends_with("AccumulateGrad"),
           .math_attention = name.ends_with("_scaled_dot_product_attention_math"),
           .autotuner = contains(name, "benchmark_all_configs") || contains(name, "Benchmarker."),
           .instance_norm = kind == OpKind::instance_norm}};
}

/// The spans around a launch.
struct Surroundings {
  std::uint32_t owner = no_index;  ///< The op that its time counts towards.
  Scope scope;
  const Signature* line = nullptr;
  const Signature* module = nullptr;
};

class LaunchEmitter {
 public:
  LaunchEmitter(const Trace& trace, const HostIndex& host, EventSink& sink)
      : trace_(trace),
        host_(host),
        sink_(sink),
        meanings_(trace.signatures.size()),
        opened_(trace.spans.size()),
        timed_(trace.spans.size()) {}

  void run() {
    for (const Call& wait : trace_.event_waits) {
      const std::uint32_t owner = surroundings_of(host_.span_at(wait.thread, wait.start_ns)).owner;
      if (owner != no_index && meaning(trace_.spans[owner].signature).kind == OpKind::convolution) {
        timed_[owner] = true;
      }
    }
    for (const Activity& activity : trace_.activities) {
      if (activity.variant == no_index) {
        sink_.copies(activity.duration_ns);
      } else {
        emit(activity);
      }
    }
  }

 private:
  const Meaning& meaning(std::uint32_t signature) {
    std::optional<Meaning>& known = meanings_[signature];
    if (!known) known = meaning_of(trace_.signatures[signature].name);
    return *known;
  }

  /// The owner is the innermost op, unless a matmul or convolution around it started that op.
  Surroundings surroundings_of(std::uint32_t index) {
    Surroundings around;
    bool owner_multiplies = false;
    for (; index != no_index; index = trace_.spans[index].parent) {
      const Signature& signature = trace_.signatures[trace_.spans[index].signature];
      const auto [kind, scope] = meaning(trace_.spans[index].signature);
      around.scope.add(scope);
      const bool multiplies =
          kind == OpKind::matmul || kind == OpKind::convolution || kind == OpKind::attention;
      const bool is_op = signature.role == SpanRole::op || signature.name.starts_with("triton_");
      const bool takes_over = multiplies && (!owner_multiplies || kind == OpKind::convolution);
      if (is_op && (around.owner == no_index || takes_over)) {
        around.owner = index;
        owner_multiplies = multiplies;
      }
      if (signature.role == SpanRole::source_line && around.line == nullptr)
        around.line = &signature;
      if (signature.role == SpanRole::module && around.module == nullptr)
        around.module = &signature;
    }
    return around;
  }

  std::uint32_t op_of(const Surroundings& around) {
    const std::uint32_t id = trace_.spans[around.owner].signature;
    const auto [entry, is_new] = ops_.try_emplace({id, around.scope});
    if (!is_new) return entry->second;
    const Signature& signature = trace_.signatures[id];
    Op op = describe_op(signature.name, trace_.inputs_of(id));
    op.backward |= around.scope.backward;
    op.in_optimizer = around.scope.optimizer;
    op.in_math_attention = around.scope.math_attention;
    // InstanceNorm runs as a batch norm over a reshaped input.
    if (around.scope.instance_norm && op.kind == OpKind::batch_norm)
      op.kind = OpKind::instance_norm;
    op.source = around.line != nullptr ? around.line->name : signature.source;
    if (around.module != nullptr) {
      op.source.append(op.source.empty() ? "" : ", ")
          .append(around.module->name, module_prefix.size());
    }
    return entry->second = sink_.op(std::move(op));
  }

  [[nodiscard]] int step_at(std::int64_t time_ns) const {
    const auto after = std::ranges::upper_bound(trace_.steps, time_ns, {}, &Interval::start_ns);
    return static_cast<int>(after - trace_.steps.begin()) - 1;
  }

  void emit(const Activity& activity) {
    const KernelVariant& variant = trace_.variants[activity.variant];
    const Call* call = host_.call_of(activity);
    const Surroundings around = surroundings_of(host_.span_of(activity, call));
    Launch launch{.kernel = trace_.kernel_names[variant.name],
                  .trial = around.scope.autotuner,
                  .device = activity.device,
                  .stream = activity.stream,
                  .step = step_at(call != nullptr ? call->start_ns : activity.start_ns),
                  .start_ns = activity.start_ns,
                  .duration_ns = activity.duration_ns,
                  .grid = variant.grid,
                  .shared_bytes = variant.shared_bytes};
    if (around.owner != no_index) {
      launch.op = op_of(around);
      launch.opens_call = !opened_[around.owner];
      launch.trial |= timed_[around.owner];
      opened_[around.owner] = true;
    }
    sink_.launch(launch);
  }

  const Trace& trace_;
  const HostIndex& host_;
  EventSink& sink_;
  std::vector<std::optional<Meaning>> meanings_;
  std::map<std::pair<std::uint32_t, Scope>, std::uint32_t> ops_;
  std::vector<bool> opened_;
  std::vector<bool> timed_;
};

}  // namespace

void emit_launches(const Trace& trace, const HostIndex& host, EventSink& sink) {
  LaunchEmitter(trace, host, sink).run();
}

}  // namespace tensorpath::pytorch

#include "capture/recorder/torch/ops.hpp"

#include <pthread.h>

#include <array>

#include "capture/recorder/guest.hpp"
#include "core/base/clock.hpp"
#include "core/base/hash.hpp"
#include "core/base/text.hpp"

namespace tensorpath::record {
namespace {

struct RunningOp {
  torch::Run run = nullptr;
  std::uint32_t number = 0;
  std::int64_t start_ns = 0;
  std::uint64_t sequence = 0;
  bool evaluates_gradient = false;
  bool is_gradient = false;
  /// Whether Python called it. A function of the program's own, such as a checkpoint, is passed
  /// over for the ops inside it. A gradient takes its line from its forward op.
  bool takes_stack = false;
  bool hides_python = false;  ///< From the ops inside it.
  bool called_driver = false;
};

/// It has no destructor, since ops also run while a thread ends.
struct RunningOps {
  std::array<RunningOp, 64> ops;
  std::size_t depth = 0;
  int optimizers = 0;
};
thread_local RunningOps running_ops;

// An op that leaves the GPU alone needs a line only if it is slow.
constexpr std::uint64_t slow_op_ns = 100'000;

}  // namespace

struct TorchOps::Annotation final : torch::RunNotes {
  std::uint32_t number = 0;  ///< 0 if the log was off.
  recording::ThreadSpan span;
  bool is_update = false;
};

void TorchOps::with_instance(auto work) noexcept {
  if (TorchOps* ops = instance) guarded([&] { work(*ops); });
}

void TorchOps::attach(const cuda::Library& library) {
  const torch::TorchApi& api = api_.emplace(library);
  pthread_atfork([] { switch_mutex.lock(); }, [] { switch_mutex.unlock(); },
                 [] {
                   instance = nullptr;
                   switch_mutex.unlock();
                 });
  const std::scoped_lock lock(switch_mutex);
  layout_ = torch::TorchLayout::discover(api);
  instance = this;
  api.observe({.start =
                   [](torch::Run run) {
                     std::unique_ptr<torch::RunNotes> notes;
                     with_instance([&](TorchOps& self) { notes = self.start_annotation(run); });
                     return notes;
                   },
               .end =
                   [](torch::Run /*run*/, torch::RunNotes* notes) {
                     if (notes == nullptr) return;
                     with_instance([&](TorchOps& self) {
                       self.end_annotation(*static_cast<Annotation*>(notes));
                     });
                   },
               .scopes = torch::Observer::annotations});
}

void TorchOps::turn(bool on) {
  if (instance == nullptr || !api_) return;
  const std::scoped_lock lock(switch_mutex);
  if (on == observer_.has_value()) return;
  if (observer_) {
    api_->stop_observing(*observer_);
    observer_.reset();
    return;
  }
  stacks_.forget_modules();
  observer_ = api_->observe({.start =
                                 [](torch::Run run) {
                                   with_instance([&](TorchOps& self) { self.start_op(run); });
                                   return std::unique_ptr<torch::RunNotes>();
                                 },
                             .end =
                                 [](torch::Run run, torch::RunNotes* /*notes*/) {
                                   with_instance([&](TorchOps& self) { self.end_op(run); });
                                 },
                             .scopes = torch::Observer::ops_and_gradients,
                             .needs_arguments = true});
}

/// Calls `take(place, tensor)` or `take(place, setting)`. Other scalars may be the program's data.
void TorchOps::describe(std::span<const torch::Argument> arguments, std::string_view name,
                        auto take) const {
  constexpr std::size_t most_arguments = 64;
  constexpr std::size_t longest_list = 16;
  const bool is_collective = name == "record_param_comms";
  const bool has_settings = contains(name, "conv") || contains(name, "_attention_");
  const auto take_setting = [&](std::size_t place, const torch::Argument& value) {
    if (value.tag == layout_.integer_tag) take(place, value.payload);
    if (value.tag == layout_.flag_tag) take(place, value.payload & 1);
  };
  for (std::size_t place = 0; place < std::min(arguments.size(), most_arguments); ++place) {
    const torch::Argument& argument = arguments[place];
    const bool is_list = argument.tag == layout_.list_tag;
    const std::span<const torch::Argument> values =
        is_list ? layout_.list_in(argument) : std::span(&argument, 1);
    if (values.size() == 1 && values[0].tag == layout_.tensor_tag && (!is_list || is_collective)) {
      take(place, layout_.tensor_in(values[0]));
    } else if (values.size() <= longest_list &&
               // A collective's last is the size of its group.
               (has_settings || (is_collective && place + 1 == arguments.size()))) {
      for (const torch::Argument& value : values) take_setting(place, value);
    }
  }
}

std::uint32_t TorchOps::number_of(torch::Run run, std::string_view name, bool is_annotation) {
  constexpr std::size_t longest_name = 1024;
  name = name.substr(0, longest_name);
  const std::span<const torch::Argument> arguments =
      is_annotation ? std::span<const torch::Argument>() : layout_.arguments_of(run);
  std::uint64_t hash = hash_bytes(name);
  describe(arguments, name, [&]<typename Value>(std::size_t place, const Value& value) {
    hash = mixed(hash, place);
    if constexpr (std::is_same_v<Value, torch::TensorView>) {
      hash = mixed(mixed(hash, value.type), value.dims.size());
      for (std::size_t axis = 0; axis < value.dims.size(); ++axis)
        hash = mixed(mixed(hash, value.dims[axis]), value.strides[axis]);
    } else {
      hash = mixed(hash, value);
    }
  });
  const std::scoped_lock lock(numbers_mutex_);
  std::uint32_t& number = numbers_[hash];
  if (number != 0) return number;
  recording::OpRecord op{std::string(name), is_annotation};
  describe(arguments, name, [&]<typename Value>(std::size_t place, const Value& value) {
    op.arguments.resize(place + 1);
    if constexpr (std::is_same_v<Value, torch::TensorView>) {
      op.arguments[place] = {value.type,
                             {value.dims.begin(), value.dims.end()},
                             {value.strides.begin(), value.strides.end()}};
    } else {
      op.arguments[place].settings.push_back(value);
    }
  });
  return number = log_.define(std::move(op));
}

void TorchOps::start_op(torch::Run run) {
  RunningOps& running = running_ops;
  if (!log_.is_on() || !api_ || running.depth == running.ops.size()) return;
  const std::string_view name = api_->name_of(run);
  RunningOp op{.run = run,
               .number = number_of(run, name, false),
               .sequence = static_cast<std::uint64_t>(
                   std::max<std::int64_t>(layout_.sequence_of(run), -1) + 1),
               .evaluates_gradient = name.starts_with("autograd::engine::evaluate_function")};
  RunningOp* outer = running.depth > 0 ? &running.ops[running.depth - 1] : nullptr;
  // The first op inside an evaluation is the gradient's node, and only it has the number.
  if (outer != nullptr && outer->evaluates_gradient && !outer->is_gradient) {
    outer->is_gradient = op.is_gradient = true;
    outer->sequence = op.sequence;
  }
  const bool is_hidden = outer != nullptr && outer->hides_python;
  op.hides_python = is_hidden || contains(name, "::");
  op.takes_stack = op.hides_python && !is_hidden && !op.evaluates_gradient;
  op.start_ns = wall_ns();
  running.ops[running.depth++] = op;
}

void TorchOps::end_op(torch::Run run) {
  RunningOps& running = running_ops;
  std::size_t depth = running.depth;
  while (depth > 0 && running.ops[depth - 1].run != run) --depth;
  if (depth == 0) return;
  running.depth = depth - 1;
  const RunningOp op = running.ops[running.depth];
  const recording::ThreadSpan span = own_span(op.start_ns, wall_ns());
  log_.add(recording::OpRun{op.number, span, op.sequence, op.is_gradient});
  if (op.takes_stack && log_.is_on() && (op.called_driver || span.duration_ns >= slow_op_ns))
    stacks_.note_op(span, true);
}

bool TorchOps::note_driver_call() {
  RunningOps& running = running_ops;
  if (running.depth == 0) return false;
  uses_gpu_ = true;
  for (RunningOp& op : std::span(running.ops).first(running.depth)) op.called_driver = true;
  return running.ops[running.depth - 1].hides_python;
}

std::unique_ptr<torch::RunNotes> TorchOps::start_annotation(torch::Run run) {
  if (!api_) return nullptr;
  const std::string_view name = api_->name_of(run);
  const bool is_update = name.starts_with("Optimizer.step#");
  if (!is_update && !log_.is_on()) return nullptr;
  auto annotation = std::make_unique<Annotation>();
  annotation->is_update = is_update;
  running_ops.optimizers += is_update ? 1 : 0;
  if (log_.is_on()) {
    annotation->number = number_of(run, name, true);
    annotation->span = own_span(wall_ns(), 0);
  }
  return annotation;
}

/// That of a collective ends on another thread.
void TorchOps::end_annotation(const Annotation& annotation) {
  if (annotation.number != 0) {
    recording::ThreadSpan span = own_span(annotation.span.start.ns, wall_ns());
    const bool on_own_thread = span.thread == annotation.span.thread;
    span.thread = annotation.span.thread;
    log_.add(recording::OpRun{annotation.number, span});
    if (on_own_thread && log_.is_on() && running_ops.depth == 0 && span.duration_ns >= slow_op_ns)
      stacks_.note_op(span, false);
  }
  // One optimizer may wrap another, or update a single weight from within the backward pass.
  if (annotation.is_update && --running_ops.optimizers == 0 && !on_gradient_thread()) updated_();
}

}  // namespace tensorpath::record

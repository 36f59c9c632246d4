#include "capture/recorder/recorder.hpp"

#include <fmt/format.h>
#include <pthread.h>

#include <cstdlib>

#include "capture/recorder/guest.hpp"
#include "capture/recorder/ranges.hpp"
#include "core/base/clock.hpp"
#include "core/base/failure.hpp"
#include "core/base/hash.hpp"

namespace tensorpath::record {
namespace {

namespace cupti = cuda::cupti;
using cupti::DriverCall;
using cupti::ResourceEvent;

/// The launch that this thread is making.
struct Launching {
  recording::Origin origin;
  bool counts = false;
};
thread_local Launching launching;

/// Any call that this thread is making, while those are logged.
struct Calling {
  std::uint32_t id = 0;
  std::int64_t start_ns = 0;
};
thread_local Calling calling;

/// Returns early when the semaphore is posted.
void wait_for(sem_t& semaphore, std::int64_t duration_ns) {
  const std::int64_t end_ns = wall_ns() + duration_ns;
  const timespec end{end_ns / second_ns, end_ns % second_ns};
  while (sem_timedwait(&semaphore, &end) != 0 && errno == EINTR) {
  }
}

}  // namespace

void Recorder::with_instance(auto work) noexcept {
  if (Recorder* recorder = instance) guarded([&] { work(*recorder); });
}

Recorder::Recorder(const RecorderSettings& settings)
    : wants_shapes_(settings.shapes),
      wants_ops_(settings.ops),
      wants_steps_(!settings.whole),
      seen_{
          .collection = {cupti_, settings},
          .calls = {
              [](int /*level*/, const char* function, const char* message) {
                with_instance(
                    [&](Recorder& self) { self.seen_.calls.hear_matmul(function, message); });
              },
              [](int /*severity*/, void* /*user*/, const void* /*details*/, const char* lines) {
                with_instance([&](Recorder& self) { self.seen_.calls.hear_cudnn(lines); });
              }},
          .steps = {{settings.steps, settings.counters}, wall_ns, [this] { sem_post(&look_now_); }},
          .counters = Counters(cupti_)},
      torch_ops_(seen_.host, stacks_,
                 [this] {
                   if (wants_steps_ && seen_.collection.is_wanted() && captures_ == 0)
                     seen_.steps.updated();
                 }),
      journal_(cupti_, settings, seen_) {
  for (sem_t* semaphore : {&look_now_, &write_now_, &finished_}) sem_init(semaphore, 0, 0);
}

void Recorder::start(const RecorderSettings& settings) {
  const SignalsBlocked blocked;
  // Never destroyed, because CUPTI and the libraries can call back until the process is gone.
  static auto* const recorder = new Recorder(settings);
  try {
    instance = recorder;
    recorder->connect();
    start_thread("tensorpath file", [] { recorder->keep_journal(); });
    start_thread("tensorpath", [] { recorder->keep_time(); });
  } catch (...) {
    instance = nullptr;
    recorder->seen_.collection.stop();
    if (recorder->cupti_.subscriber != nullptr)
      recorder->cupti_.unsubscribe(recorder->cupti_.subscriber);
    throw;
  }
  pthread_atfork(nullptr, nullptr, [] {
    instance = nullptr;
    recorder->stacks_.stop();
  });
  std::atexit([] { with_instance([](Recorder& self) { self.on_exit(); }); });
}

void Recorder::connect() {
  cupti_.subscribe([](void* /*user*/, cupti::Domain domain, std::uint32_t id, const void* data) {
    with_instance([&](Recorder& self) {
      if (domain == cupti::Domain::driver) {
        self.on_driver_call(DriverCall{id}, *static_cast<const cupti::DriverCallData*>(data));
      } else if (domain == cupti::Domain::resource) {
        self.on_resource(ResourceEvent{id}, static_cast<const cupti::ResourceData*>(data)->details);
      }
    });
  });
  for (const auto event :
       {ResourceEvent::module_loaded, ResourceEvent::node_created, ResourceEvent::node_cloned}) {
    cupti_.check(cupti_.enable_callback(1, cupti_.subscriber, cupti::Domain::resource,
                                        static_cast<std::uint32_t>(event)),
                 "report loaded code");
  }
  driver_calls_.hear(cupti_);
  cupti_.check(cupti_.use_buffers(
                   [](std::uint8_t** buffer, std::size_t* size, std::size_t* most_records) {
                     std::span<std::uint8_t> lent;
                     with_instance([&](Recorder& self) { lent = self.seen_.buffers.lend(); });
                     *buffer = lent.data();
                     *size = lent.size();
                     *most_records = 0;
                   },
                   [](void* /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer,
                      std::size_t size, std::size_t used) {
                     FilledBuffer filled{decltype(FilledBuffer::bytes)(buffer), size, used};
                     with_instance([&](Recorder& self) {
                       self.seen_.buffers.receive(std::move(filled), self.cupti_);
                     });
                   }),
               "take buffers");
  cupti_.enable(cupti::CuptiActivity::device);
  set_up();
}

void Recorder::set_up() {
  // A program with no steady steps gets this much detail, and then only its kernels.
  constexpr std::int64_t most_early_events = 200'000;
  constexpr std::int64_t most_early_cost_ns = 400 * millisecond_ns;
  const std::scoped_lock lock(set_up_mutex_);
  const WatchStage stage = seen_.steps.stage();
  if (stage == WatchStage::over) seen_.collection.stop();
  const bool is_seeking = stage == WatchStage::seeking;
  const bool has_detail =
      stage == WatchStage::window || (is_seeking && seen_.host.events() < most_early_events &&
                                      seen_.host.cost_ns() < most_early_cost_ns);
  // PyTorch's ops have the shapes, but not those of a graph's replays.
  const bool needs_logs = captures_ > 0 || (is_seeking && !(has_detail && torch_ops_.uses_gpu()));
  seen_.calls.hold(!needs_logs);
  if (seen_.collection.rest(!is_seeking && stage != WatchStage::window)) open_window();
  const bool logs_host = has_detail && seen_.collection.is_on();
  seen_.host.turn(logs_host);
  // A loader's worker may start CUDA too, but loads no kernel.
  torch_ops_.turn(logs_host && has_loaded_code_);
  if (seen_.collection.is_over()) seen_.calls.stop();
  seen_.steps.is_set_up_for(is_seeking && logs_host && !needs_logs ? WatchStage::window : stage);
}

void Recorder::open_window() {
  if (wants_shapes_) seen_.calls.open_window();
}

void Recorder::on_driver_call(DriverCall call, const cupti::DriverCallData& data) {
  const bool entering = data.is_exit == 0;
  const std::optional<CallKind> kind = driver_calls_.kind_of(static_cast<std::uint32_t>(call));
  if (kind && !entering) log_call(*kind, data);
  if (kind && (is_sync(*kind) || kind == CallKind::blocking_copy)) {
    thread_local std::int64_t entered_ns = 0;
    if (const std::int64_t now_ns = wall_ns(); entering) {
      entered_ns = now_ns;
    } else if (entered_ns != 0) {
      seen_.steps.waited(now_ns - std::exchange(entered_ns, 0));
    }
  }
  switch (call) {
    case DriverCall::launch:
    case DriverCall::launch_ptsz:
    case DriverCall::launch_ex:
    case DriverCall::launch_ex_ptsz:
    case DriverCall::launch_cooperative:
    case DriverCall::launch_cooperative_ptsz:
      on_launch(call, data);
      break;
    case DriverCall::launch_graph:
    case DriverCall::launch_graph_ptsz:
      if (entering) on_graph_launch(data);
      break;
    case DriverCall::begin_capture:
    case DriverCall::begin_capture_ptsz:
    case DriverCall::capture_to_graph:
    case DriverCall::capture_to_graph_ptsz:
      if (!entering && *data.result != 0) --captures_;
      if (!entering) break;
      ++captures_;
      seen_.steps.interrupt();
      set_up();
      open_window();
      break;
    case DriverCall::end_capture:
    case DriverCall::end_capture_ptsz:
      if (!entering && --captures_ < 0) captures_ = 0;
      break;
    case DriverCall::update_graph:
    case DriverCall::update_kernel_node:
    case DriverCall::update_node:
    case DriverCall::edit_kernel_node:
    case DriverCall::edit_node:
      if (entering) seen_.origins.forget_graphs();
      break;
    case DriverCall::profiler_start:
    case DriverCall::profiler_stop:
      if (entering) break;
      if (call == DriverCall::profiler_stop) seen_.steps.interrupt();
      if (seen_.collection.request(call == DriverCall::profiler_start)) open_window();
      set_up();
      break;
    case DriverCall::destroy_context:
    case DriverCall::reset_device:
      if (entering) cupti_.flush(0);
      break;
  }
  if (kind && entering && seen_.host.is_on()) calling = {data.correlation, wall_ns()};
}

void Recorder::log_call(CallKind kind, const cupti::DriverCallData& data) {
  const Calling begun = std::exchange(calling, {});
  if (begun.start_ns == 0 || begun.id != data.correlation || *data.result != 0) return;
  const recording::ThreadSpan span = own_span(begun.start_ns, wall_ns());
  seen_.host.add_call({static_cast<std::uint8_t>(kind), span, data.correlation});
  if (wants_ops_ && !torch_ops_.note_driver_call()) stacks_.note_call(span);
}

void Recorder::watch_launch(const void* kernel) {
  if (wants_steps_ && captures_ == 0 && seen_.collection.is_wanted())
    seen_.steps.launched(
        static_cast<std::uint32_t>(mixed(0, reinterpret_cast<std::uintptr_t>(kernel))) | 1U,
        on_gradient_thread());
}

void Recorder::on_launch(DriverCall call, const cupti::DriverCallData& data) {
  if (data.is_exit != 0) {
    if (launching.counts && seen_.collection.is_on() && *data.result == 0) ++seen_.launches;
    launching = {};
    seen_.counters.after_launch();
    return;
  }
  const bool is_extended = call == DriverCall::launch_ex || call == DriverCall::launch_ex_ptsz;
  watch_launch(data.arguments[is_extended ? 1 : 0]);
  const bool is_on = seen_.collection.is_on();
  if (!is_on && captures_ == 0) {
    if (seen_.steps.stage() == WatchStage::counting)
      seen_.counters.before_launch(data.symbol, data.context);
    return;
  }
  launching = {seen_.calls.next_launch(), is_on};
  launching.origin.range = Ranges::instance().current();
  seen_.origins.launched(data.correlation, launching.origin);
  notice_torch_profiler();
}

void Recorder::on_graph_launch(const cupti::DriverCallData& data) {
  watch_launch(data.arguments[0]);
  seen_.origins.launched(data.correlation, {.range = Ranges::instance().current()});
  notice_torch_profiler();
}

void Recorder::notice_torch_profiler() {
  constexpr int kineto = 2;
  const auto profiler_kind = torch_profiler_kind_.load();
  if (profiler_kind != nullptr && profiler_kind() == kineto) seen_.met_torch_profiler = true;
}

void Recorder::on_resource(ResourceEvent event, const void* details) {
  if (event == ResourceEvent::module_loaded) {
    const auto& module = *static_cast<const cupti::ModuleData*>(details);
    has_loaded_code_ = true;
    sem_post(&look_now_);  // a library may just have started
    if (module.cubin != nullptr && !seen_.collection.is_over())
      seen_.code.add({module.cubin, module.size});
    return;
  }
  const auto& graph = *static_cast<const cupti::GraphData*>(details);
  const auto id_of = [&](void* node) {
    std::uint64_t id = 0;
    cupti_.node_id(node, &id);
    return id;
  };
  if (event == ResourceEvent::node_created) {
    launching.counts = false;  // captured, not run
    if (launching.origin.call != 0) seen_.origins.captured(id_of(graph.node), launching.origin);
  } else if (event == ResourceEvent::node_cloned) {
    seen_.origins.cloned(id_of(graph.node), id_of(graph.original_node));
  }
}

void Recorder::on_exit() {
  // The program must end even if this thread holds a lock that the other needs.
  constexpr std::int64_t patience_ns = 5 * second_ns;
  libraries_closing_ = exiting_ = true;
  sem_post(&write_now_);
  wait_for(finished_, patience_ns);
}

void Recorder::attach_to_torch(const cuda::Library& library) try {
  torch_ops_.attach(library);
} catch (const Failure& failure) {
  seen_.host.add(recording::Warning{fmt::format(
      "this PyTorch's ops could not be recorded, so shapes come only from cuBLAS and cuDNN: {}",
      failure.what())});
}

/// Not on the program's threads, where calling into a library could re-enter CUDA.
void Recorder::look_around() {
  const std::uint64_t loaded = cuda::libraries_loaded();
  if (std::exchange(libraries_loaded_, loaded) == loaded) return;
  bool uses_library = wants_shapes_ && seen_.calls.attach();
  if (const auto torch = cuda::Library::if_loaded("libtorch_cpu.so");
      torch && !std::exchange(has_met_torch_, true)) {
    // torch::profiler::impl::profilerType()
    torch_profiler_kind_ =
        reinterpret_cast<int (*)()>(torch->find("_ZN5torch8profiler4impl12profilerTypeEv"));
    if (wants_ops_) attach_to_torch(*torch);
    uses_library = true;
  }
  // Handlers run in reverse, so this one runs before that library takes itself apart.
  if (uses_library)
    std::atexit([] { with_instance([](Recorder& self) { self.libraries_closing_ = true; }); });
}

void Recorder::give_up(const std::string& reason) {
  guarded([&] {
    warn(reason + "; the program goes on unrecorded");
    if (exiting_) return;
    seen_.collection.stop();
    set_up();
  });
}

void Recorder::keep_time() {
  constexpr std::int64_t tick_ns = 20 * millisecond_ns;
  try {
    for (; !libraries_closing_; wait_for(look_now_, tick_ns)) {
      look_around();
      seen_.steps.tick(seen_.host.cost_ns());
      set_up();
      seen_.calls.update();
    }
  } catch (const std::exception& error) {
    give_up(error.what());
  }
}

void Recorder::keep_journal() {
  constexpr std::int64_t period_ns = 200 * millisecond_ns;
  try {
    for (bool last = false; !last;) {
      wait_for(write_now_, period_ns);
      last = exiting_;
      journal_.write(last);
    }
  } catch (const std::system_error& error) {
    give_up(fmt::format("cannot write {}: {}", journal_.path(), error.code().message()));
  } catch (const std::exception& error) {
    give_up(error.what());
  }
  sem_post(&finished_);
}

}  // namespace tensorpath::record

#pragma once

#include <semaphore.h>

#include <atomic>
#include <mutex>

#include "capture/recorder/driver_calls.hpp"
#include "capture/recorder/journal.hpp"
#include "capture/recorder/torch/ops.hpp"

namespace tensorpath::record {

/// Records one process. On the program's threads it only takes notes; two of its own do the rest.
class Recorder {
 public:
  /// Starts the process's recorder, which is never destroyed. Throws if it cannot.
  static void start(const RecorderSettings& settings);

 private:
  explicit Recorder(const RecorderSettings& settings);

  /// Calls the recorder from foreign code, unless there is none, as in a forked child.
  static void with_instance(auto work) noexcept;
  void connect();
  void on_driver_call(cuda::cupti::DriverCall call, const cuda::cupti::DriverCallData& data);
  void on_launch(cuda::cupti::DriverCall call, const cuda::cupti::DriverCallData& data);
  void on_graph_launch(const cuda::cupti::DriverCallData& data);
  void log_call(CallKind kind, const cuda::cupti::DriverCallData& data);
  void watch_launch(const void* kernel);
  void on_resource(cuda::cupti::ResourceEvent event, const void* details);
  void open_window();
  /// Switches everything as the steps' stage and the user's options have it now.
  void set_up();
  void on_exit();

  /// The two threads. A disk that stalls must not keep the slow logs on.
  void keep_time();
  void keep_journal();
  void look_around();
  void attach_to_torch(const cuda::Library& library);
  void give_up(const std::string& reason);
  void notice_torch_profiler();

  static inline std::atomic<Recorder*> instance = nullptr;

  bool wants_shapes_;
  bool wants_ops_;
  bool wants_steps_;
  cuda::cupti::Api cupti_;
  DriverCalls driver_calls_{cupti_};
  Observations seen_;
  PythonStacks stacks_{seen_.host};
  TorchOps torch_ops_;
  Journal journal_;
  std::mutex set_up_mutex_;
  std::atomic<int> captures_ = 0;
  std::atomic<bool> has_loaded_code_ = false;
  bool has_met_torch_ = false;
  std::uint64_t libraries_loaded_ = 0;
  std::atomic<int (*)()> torch_profiler_kind_ = nullptr;

  std::atomic<bool> exiting_ = false;
  std::atomic<bool> libraries_closing_ = false;
  // Semaphores, because exit() may be called from a signal handler.
  sem_t look_now_{};
  sem_t write_now_{};
  sem_t finished_{};
};

}  // namespace tensorpath::record

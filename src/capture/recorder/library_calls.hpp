#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "capture/format/records.hpp"
#include "capture/launcher/shape_window.hpp"
#include "capture/recorder/library_logs.hpp"
#include "capture/recorder/numbering.hpp"

namespace tensorpath::record {

/// Which cuBLAS or cuDNN call each thread is in, while the shape window is open.
class LibraryCalls {
 public:
  /// The listeners must pass their messages on to the next two methods.
  LibraryCalls(LibraryLogs::MatmulListener on_matmul, LibraryLogs::CudnnListener on_cudnn)
      : logs_(on_matmul, on_cudnn) {}

  void hear_matmul(std::string_view function, std::string_view message);
  void hear_cudnn(const char* lines);

  /// For a launch that this thread is making.
  recording::Origin next_launch();

  void open_window();
  void count_new_work(std::int64_t start_ns);
  /// Returns whether it found a library. For one thread.
  bool attach();
  /// Opens or closes the window, as is due.
  void update();
  /// Keeps the logs off, whatever the window says.
  void hold(bool held);
  /// For good.
  void stop();

  std::vector<recording::CallRecord> take_new();
  std::vector<std::string> take_warnings();

 private:
  void begin(recording::CallRecord call, std::string_view library, int cost);
  void apply_window();

  std::mutex switch_mutex_;  // taken before the other, which the logs' listeners take
  LibraryLogs logs_;
  std::uint32_t openings_ = 0;
  std::atomic<std::uint32_t> opening_ = 0;  // 0 while the logs are off

  std::mutex mutex_;
  ShapeWindow window_;
  Numbering<recording::CallRecord> calls_;
  std::size_t call_bytes_ = 0;
  bool held_ = false;
  bool stopped_ = false;
  std::vector<std::string> warnings_;
};

}  // namespace tensorpath::record

#pragma once

#include <atomic>
#include <string>

#include "capture/launcher/step_watch.hpp"
#include "capture/recorder/buffers.hpp"
#include "capture/recorder/collection.hpp"
#include "capture/recorder/counters.hpp"
#include "capture/recorder/library_calls.hpp"
#include "capture/recorder/output_file.hpp"
#include "capture/recorder/transcriber.hpp"

namespace tensorpath::record {

/// What the program's threads leave for the recorder's.
struct Observations {
  Collection collection;
  LibraryCalls calls;
  StepWatch steps;
  Counters counters;
  HostLog host;
  Buffers buffers;
  LoadedCode code;
  Origins origins;
  std::atomic<std::uint64_t> launches = 0;  ///< While collecting, and not of or into graphs.
  std::atomic<bool> met_torch_profiler = false;
};

/// Moves observations into the file. Only one thread uses it.
class Journal {
 public:
  Journal(const cuda::cupti::Api& cupti, const RecorderSettings& settings, Observations& seen);

  /// Writes all that is complete or, if `last`, all that there is. Throws std::system_error.
  void write(bool last);

  [[nodiscard]] const std::string& path() const { return file_.path(); }

 private:
  void transcribe(bool last);
  void add_steps(bool last);

  const cuda::cupti::Api& cupti_;
  Observations& seen_;
  bool wants_counters_;
  std::optional<std::uint32_t> last_loop_;
  std::int64_t loop_start_ns_ = 0;
  OutputFile file_;
  recording::Encoder encoder_;
  Transcriber transcriber_;
  recording::Losses losses_;

  std::int64_t clocks_ns_ = 0;
  bool named_torch_profiler_ = false;
  bool ended_ = false;
};

}  // namespace tensorpath::record

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/model/device.hpp"
#include "core/model/engine.hpp"
#include "core/model/kernel.hpp"
#include "core/model/machine_code.hpp"
#include "core/model/op.hpp"
#include "core/model/source_format.hpp"
#include "core/model/step.hpp"

namespace tensorpath {

/// How much a profile tells of the work in it.
enum class Measure : std::uint8_t {
  listed,      ///< Only that it exists.
  counted,     ///< How often it ran.
  host_timed,  ///< How long the host took over it, which may be just the launch.
  timed,
};

/// What a table of totals says of the host's side.
struct HostTotals {
  std::int64_t working_ns = 0;  ///< Without its waits for the GPU.
  std::int64_t gpu_ns = 0;
  std::int64_t launches = 0;
  std::int64_t input_ns = 0;
};

/// One profiled process. A file holds one or more.
struct Process {
  const SourceFormat* format = &plain_format;
  std::optional<int> rank;
  int steps = 0;                 ///< The whole ones that launched work; 0 if none is marked.
  std::int64_t host_events = 0;  ///< How many ops and calls the profiler recorded on the CPU.
  Measure measure = Measure::timed;
  Framework framework = Framework::unknown;  ///< If the format tells.
  std::string file;                          ///< Without its folder. Readers leave it empty.
  /// The same in other files of this run: a recording's id, a process's id or a table's totals.
  std::string run;
  std::optional<int> ranks;          ///< How many the job has.
  std::optional<HostTotals> totals;  ///< Of a table that has no timeline.
  /// Only a recording has the rest.
  std::string host;
  std::string job;
  std::string identity;  ///< The same only in a copy of the file.
};

/// A stretch of an op's own time on a CPU. The launch that gives one counts for nothing.
struct HostSpan {
  std::int64_t start_ns = 0;
  std::int64_t duration_ns = 0;
};

/// One run of a kernel or, from a summary, all of them.
struct Launch {
  std::string_view kernel;
  std::optional<std::uint32_t> op;  ///< As EventSink::op() numbered it.
  std::int64_t calls = 0;           ///< How many calls of that op begin with it.
  bool trial = false;               ///< Run by an autotuner.
  int device = 0;
  int stream = 0;
  int step = -1;
  std::optional<std::int64_t> start_ns;
  std::int64_t duration_ns = 0;
  std::int64_t count = 1;
  std::array<std::int64_t, 3> grid{};  ///< 0 if unknown.
  std::optional<std::int64_t> shared_bytes;
  std::optional<std::uint32_t> code;   ///< As EventSink::machine_code() numbered it.
  std::optional<std::uint32_t> range;  ///< The innermost, as EventSink::range() numbered it.
  Subject subject = Subject::kernel;
  Counted counted = Counted::nothing;
  std::optional<HostSpan> on_host;  ///< Its thread is then the `stream`.
  std::uint32_t call = 0;           ///< The id of the HostCall that launched it; 0 if unknown.
};

/// What a timeline shows beside the launches.
struct Interlude {
  enum class Kind : std::uint8_t { copy, host_collective, host_work };

  Kind kind = Kind::copy;
  std::string_view name;
  std::int64_t start_ns = 0;
  std::int64_t duration_ns = 0;
  int device = 0;  ///< Of a copy, as are the rest.
  int stream = 0;
  std::uint32_t call = 0;
};

/// For profiles that list copies and memsets among the kernels.
inline bool names_a_copy(std::string_view name) {
  return name.starts_with("Memcpy") || name.starts_with("Memset") || name.starts_with("hipMem");
}

/// What the host was doing while a GPU had nothing to run.
enum class WaitCause : std::uint8_t {
  profiler,
  data_loader,
  compilation,
  host_collective,
  allocation,
  synchronization,
  launching,
  host_op,
  host_code,
  queued,
  unrecorded,
};

struct Wait {
  int device = 0;
  std::int64_t duration_ns = 0;
  WaitCause cause = WaitCause::unrecorded;
  std::string_view op;  ///< The name of the op, for `host_op`.
};

/// The CPU time that PyTorch's profiler adds per op or CUDA call. docs/internals/estimates.md has
/// the method.
inline constexpr double profiler_us_per_event = 3;

/// Where readers send what they find. Each event belongs to the latest process, and a device
/// comes before its launches. Views need only last for the call.
class EventSink {
 public:
  EventSink() = default;
  EventSink(const EventSink&) = delete;
  EventSink& operator=(const EventSink&) = delete;
  virtual ~EventSink() = default;

  virtual void process(const Process& process) = 0;
  /// Forgets the file's processes and their work so far, which has turned out to be start-up. Ops,
  /// machine code and ranges keep their numbers.
  virtual void start_over() = 0;
  /// The rank of the processes that follow, where a launcher marked their lines.
  virtual void rank(int rank) = 0;
  /// `device` holds only what the file says.
  virtual void device(int id, const Device& device) = 0;
  virtual std::uint32_t op(Op op) = 0;
  virtual std::uint32_t machine_code(const MachineCode& code) = 0;
  /// A kernel of a cubin, which belongs to no process. Profiles may use either of its names.
  virtual void compiled_kernel(std::string_view symbol, std::string_view name,
                               const std::optional<MachineCode>& code) = 0;
  /// A name that the program gave to a part of its work, within another.
  virtual std::uint32_t range(std::string_view name, std::optional<std::uint32_t> parent) = 0;
  virtual void range_ended(std::uint32_t range) = 0;
  /// Whether the launches, busy time and waits that follow belong to none of the process's steps.
  virtual void outside_steps(bool outside) = 0;
  virtual void launch(const Launch& launch) = 0;
  virtual void engine(Engine engine) = 0;
  /// Time in copies and memsets.
  virtual void copies(std::int64_t duration_ns) = 0;
  /// Time in which the device ran anything at all.
  virtual void busy(int device, std::int64_t duration_ns) = 0;
  virtual void wait(const Wait& wait) = 0;
  /// GPU time that a table's percentages imply, but whose rows it lacks.
  virtual void missing(std::int64_t duration_ns) = 0;
  virtual void warning(std::string message) = 0;
  /// A warning that some of the work is lost.
  virtual void loss(std::string message) = 0;
  /// A sentence on how the figures came about, where nothing was lost.
  virtual void note(std::string message) = 0;

  /// After the launches and copies. `step_bounds` has the start of each marked step and the end of
  /// the last, at each of which `host` has a boundary.
  virtual void host_side(HostSide host, std::vector<std::int64_t> step_bounds) = 0;

  /// Whether the epoch and the host's interludes matter.
  [[nodiscard]] virtual bool keeps_tracks() const = 0;
  /// The moment from which the process's times count, in nanoseconds since 1970.
  virtual void epoch(std::int64_t epoch_ns) = 0;
  /// Those on the host come after the launches.
  virtual void interlude(const Interlude& interlude) = 0;
};

}  // namespace tensorpath

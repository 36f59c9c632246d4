#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What the host and the GPU did during a few steps, as the profile timed it.
namespace tensorpath {

enum class Phase : std::uint8_t { forward, recomputation, backward, optimizer, other };
inline constexpr std::array<std::string_view, 5> phase_names{"forward", "recomputation", "backward",
                                                             "optimizer", "other"};

/// What the host spends its time on.
enum class HostWork : std::uint8_t { program, input, compilation, collective };

/// A part of the model. Its parent comes before it.
struct ModuleNode {
  std::string name;  ///< Its path, such as "layers.3.mlp", or else its class and a number.
  std::string type;
  std::optional<std::uint32_t> parent;

  auto operator<=>(const ModuleNode&) const = default;
};

/// Where in the program the host was. In a backward pass, the lines and the module are those of
/// the forward op. Each text is a place in HostSide::texts.
struct HostScope {
  Phase phase = Phase::other;
  HostWork work = HostWork::program;
  bool compiled = false;           ///< Inside code that a compiler wrote.
  std::uint32_t op = 0;            ///< The outermost, which is the one that the program called.
  std::uint32_t line = 0;          ///< The innermost frame of the user's own.
  std::uint32_t library_line = 0;  ///< The innermost frame of a library above the framework.
  std::optional<std::uint32_t> module;

  auto operator<=>(const HostScope&) const = default;
};

enum class CallKind : std::uint8_t {
  boundary,  ///< No call: the host's work up to here is of another scope than what follows.
  launch,    ///< Of a kernel, a memset or a copy.
  graph_launch,
  blocking_copy,
  stream_wait,  ///< Makes one stream wait for another, and not the host.
  event_sync,
  stream_sync,
  device_sync,
  allocation,
  release,
};

/// What a call of CUDA's or HIP's runtime or driver does. Nothing for one that neither gives the
/// GPU work nor can wait for it.
std::optional<CallKind> kind_of_call(std::string_view name);

inline bool is_sync(CallKind kind) {
  return kind >= CallKind::event_sync && kind <= CallKind::device_sync;
}

/// What the profiler recorded on the host. Each of these costs time that the program does not take
/// without it.
struct RecordedEvents {
  std::uint32_t ops = 0;
  std::uint32_t tensors = 0;  ///< Whose shapes were noted.
  std::uint32_t frames = 0;   ///< Of Python.
  std::uint32_t calls = 0;    ///< To the GPU's runtime, beside the one that ends the stretch.
};

/// A call to the GPU's runtime, with the stretch of the host's work that leads up to it.
struct HostCall {
  CallKind kind = CallKind::boundary;
  std::uint32_t thread = 0;
  std::uint32_t scope = 0;
  std::int64_t start_ns = 0;
  std::int64_t duration_ns = 0;
  std::int64_t stalled_ns = 0;  ///< Of the stretch and the call, what the profiler says it took.
  RecordedEvents recorded;
  std::uint32_t id = 0;  ///< As Launch::call and Interlude::call give it; 0 if it has none.

  [[nodiscard]] std::int64_t end_ns() const { return start_ns + duration_ns; }
};

/// What advice must know to fit the program.
struct ProgramFacts {
  std::string optimizer;  ///< Its class.
  bool transformers = false;
  bool trainer = false;  ///< Hugging Face's.
  bool generate = false;
  bool loader_has_workers = false;
  bool sharded = false;
  std::int64_t updates = 0;       ///< The optimizer's steps in the whole profile.
  std::int64_t weight_bytes = 0;  ///< That one of them changes; 0 if unknown.
};

/// The host's side of one process.
struct HostSide {
  std::vector<HostCall> calls;    ///< Of all threads, by their start.
  std::vector<HostScope> scopes;  ///< The first says nothing, as does the first text.
  std::vector<std::string> texts;
  std::vector<ModuleNode> modules;
  ProgramFacts program;
  bool recorded = false;  ///< Otherwise the calls are inferred from the GPU's gaps.
  /// Whether the profile may begin before the steady steps, as one of a whole program does.
  bool may_hold_start_up = true;
  /// The profiler timed its own work, all of which is among the calls' stalls.
  bool knows_its_cost = false;
  /// Steps like these that were only timed, with next to no profiler, and what one of them took.
  std::int64_t timed_steps = 0;
  std::int64_t timed_step_ns = 0;
};

enum class ActivityKind : std::uint8_t {
  kernel,
  memset,
  copy,  ///< Within or between GPUs, or of a kind that the profile does not give.
  upload,
  download,
  pageable_upload,
  pageable_download,
};

inline bool is_upload(ActivityKind kind) {
  return kind == ActivityKind::upload || kind == ActivityKind::pageable_upload;
}
inline bool is_download(ActivityKind kind) {
  return kind == ActivityKind::download || kind == ActivityKind::pageable_download;
}

struct GpuActivity {
  ActivityKind kind = ActivityKind::kernel;
  std::uint32_t call = 0;
  /// Of a kernel: its item in a Summary, and its row in a Profile.
  std::uint32_t work = 0;
  std::uint32_t device = 0;
  std::uint32_t stream = 0;
  std::int64_t start_ns = 0;
  std::int64_t duration_ns = 0;

  [[nodiscard]] std::int64_t end_ns() const { return start_ns + duration_ns; }
};

enum class StepBounds : std::uint8_t { none, marked, found };

/// A few steps in a row that stand for all. Times count from the first one's start.
struct StepGraph {
  HostSide host;
  std::vector<GpuActivity> activities;   ///< By their calls, and those of one call by their start.
  StepBounds bounds = StepBounds::none;  ///< With none, the whole input is one step.
  std::uint32_t steps = 1;               ///< In this graph.
  std::uint32_t steps_seen = 1;          ///< In the profile.
  std::int64_t traced_ns = 0;            ///< What this graph's steps took in it.
  std::int64_t collectives_ns = 0;
  std::uint32_t unlinked = 0;  ///< Activities whose calls the profile lacks.
  std::int64_t origin_ns = 0;  ///< The profile's time at that start.
  std::uint32_t process = 0;   ///< In a Profile.

  [[nodiscard]] bool holds_start_up() const {
    return bounds == StepBounds::none && host.may_hold_start_up;
  }
  /// A step without its collectives, much of which is waiting for other ranks.
  [[nodiscard]] std::int64_t own_step_ns() const { return (traced_ns - collectives_ns) / steps; }
};

}  // namespace tensorpath

#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/model/machine_code.hpp"

/// What a recording holds. docs/reference/stored-files.md describes the bytes: fields() lists each
/// record's in their order, for the encoder and the decoder alike. A new field goes at the end, in
/// `visit.added`, and only in a record that is not packed.
namespace tensorpath::recording {

inline constexpr std::string_view magic = "\x89TPR\r\n\x1a\n";
inline constexpr char format_version = 3;
inline constexpr std::string_view extension = ".tpr";

/// Nanoseconds since 1970.
struct Time {
  std::int64_t ns = 0;
};

struct ProcessRecord {
  std::string job;  ///< Shared by all ranks of a job.
  std::string run;  ///< Shared by all processes under one `tensorpath record`.
  std::string host;
  std::string program;
  std::uint32_t pid = 0;
  Time start;  ///< When it started CUDA.
  std::optional<std::uint32_t> rank;
  std::optional<std::uint32_t> ranks;
  std::string recorder_version;
  std::string cupti_path;
  std::uint32_t cupti_version = 0;

  static void fields(auto& self, auto& visit) {
    visit(self.job, self.run, self.host, self.program, self.pid, self.start, self.rank, self.ranks,
          self.recorder_version, self.cupti_path, self.cupti_version);
  }
};

struct DeviceRecord {
  std::uint32_t id = 0;
  std::string name;
  std::uint32_t architecture = 0;
  std::uint32_t sms = 0;

  static void fields(auto& self, auto& visit) {
    visit(self.id, self.name, self.architecture, self.sms);
  }
};

/// Kernels, calls and range names are numbered from 1, each in the order of their records.
struct KernelRecord {
  std::string name;
  std::optional<MachineCode> code;

  static void fields(auto& self, auto& visit) { visit(self.name, self.code); }
};

/// How and where a kernel is launched. A later record may take over the slot.
struct ConfigurationRecord {
  std::uint16_t slot = 0;
  std::uint32_t kernel = 0;
  std::uint32_t device = 0;
  std::uint32_t stream = 0;
  std::array<std::uint32_t, 3> grid{};
  std::array<std::uint32_t, 3> block{};
  std::uint32_t shared_bytes = 0;

  auto operator<=>(const ConfigurationRecord&) const = default;
  static void fields(auto& self, auto& visit) {
    visit(self.slot, self.kernel, self.device, self.stream, self.grid, self.block,
          self.shared_bytes);
  }
};

/// A library's own words for a call, without its addresses and times.
struct CallRecord {
  std::string function;
  std::string arguments;
  bool backward = false;  ///< Made by one of PyTorch's threads for gradients.

  auto operator<=>(const CallRecord&) const = default;
  static void fields(auto& self, auto& visit) {
    visit(self.function, self.arguments, self.backward);
  }
};

struct RangeName {
  std::uint32_t parent = 0;
  std::string name;

  auto operator<=>(const RangeName&) const = default;
  static void fields(auto& self, auto& visit) { visit(self.parent, self.name); }
};

struct LaunchRecord {
  std::uint16_t configuration = 0;
  Time start;
  std::uint64_t duration_ns = 0;

  static void fields(auto& self, auto& visit) {
    visit(self.configuration, self.start, self.duration_ns);
  }
};

/// What the next launch was part of.
struct Origin {
  std::uint32_t call = 0;
  bool opens_call = false;
  std::uint32_t range = 0;
  bool replayed = false;  ///< The call was made earlier, when a graph was captured.

  static void fields(auto& self, auto& visit) {
    visit(self.call, self.opens_call, self.range, self.replayed);
  }
};

struct CopyRecord {
  std::uint32_t kind = 0;  ///< CUPTI's number for the direction, or `memset`.
  std::uint32_t device = 0;
  std::uint32_t stream = 0;
  std::uint64_t bytes = 0;
  Time start;
  std::uint64_t duration_ns = 0;

  static constexpr std::uint32_t memset = 127;
  static void fields(auto& self, auto& visit) {
    visit(self.kind, self.device, self.stream, self.bytes, self.start, self.duration_ns);
  }
};

/// An NVTX range, as the host saw it.
struct RangeRecord {
  std::uint32_t name = 0;
  std::uint32_t thread = 0;
  Time start;
  std::uint64_t duration_ns = 0;

  static void fields(auto& self, auto& visit) {
    visit(self.name, self.thread, self.start, self.duration_ns);
  }
};

/// Both clocks at one moment, which shows when the wall clock was set.
struct Clocks {
  Time wall;
  std::uint64_t monotonic_ns = 0;

  static void fields(auto& self, auto& visit) { visit(self.wall, self.monotonic_ns); }
};

struct CollectionRecord {
  Time time;
  bool on = false;

  static void fields(auto& self, auto& visit) { visit(self.time, self.on); }
};

/// Totals so far, of which the last record counts.
struct Losses {
  std::uint64_t dropped = 0;      ///< Kernels and copies, by CUPTI or for want of memory.
  std::uint64_t untimed = 0;      ///< Kernels and copies that CUPTI gave no times for.
  std::uint64_t outstanding = 0;  ///< Other launches that were seen, but have no record yet.
  std::uint64_t ranges = 0;

  bool operator==(const Losses&) const = default;
  static void fields(auto& self, auto& visit) {
    visit(self.dropped, self.untimed, self.outstanding, self.ranges);
  }
};

struct Warning {
  std::string text;

  static void fields(auto& self, auto& visit) { visit(self.text); }
};

/// Nothing is missing up to here. More follows only if collection resumes.
struct End {
  static void fields(auto& /*self*/, auto& /*visit*/) {}
};

/// A Python frame, or a module of the model, inside its caller. They are numbered as kernels are.
struct FrameRecord {
  std::uint32_t parent = 0;
  std::string file;  ///< Empty for a module.
  std::uint32_t line = 0;
  std::string name;  ///< A function's, or a module's class.
  std::string path;  ///< A module's, within its model.

  static void fields(auto& self, auto& visit) {
    visit(self.parent, self.file, self.line, self.name, self.path);
  }
};

struct OpArgument {
  std::optional<std::uint16_t> type;  ///< A tensor's, as PyTorch's ScalarType numbers it.
  std::vector<std::int64_t> dims;
  std::vector<std::int64_t> strides;
  /// Whole numbers and flags, only of convolutions, attention and collectives.
  std::vector<std::int64_t> settings;

  static void fields(auto& self, auto& visit) {
    visit(self.type, self.dims, self.strides, self.settings);
  }
};

/// One of PyTorch's ops with its arguments' sizes, or a `record_function`. Numbered likewise.
struct OpRecord {
  std::string name;
  bool is_annotation = false;
  std::vector<OpArgument> arguments;

  static void fields(auto& self, auto& visit) {
    visit(self.name, self.is_annotation, self.arguments);
  }
};

/// A stretch of one thread's time.
struct ThreadSpan {
  std::uint32_t thread = 0;
  Time start;
  std::uint64_t duration_ns = 0;

  static void fields(auto& self, auto& visit) { visit(self.thread, self.start, self.duration_ns); }
};

struct OpRun {
  std::uint32_t op = 0;
  ThreadSpan span;
  std::uint64_t sequence = 0;  ///< Autograd's number plus one; 0 for none.
  bool is_gradient = false;

  static void fields(auto& self, auto& visit) {
    visit(self.op, self.span, self.sequence, self.is_gradient);
  }
};

/// Where in Python a thread was during an op or a call.
struct StackRecord {
  std::uint32_t frame = 0;  ///< The innermost.
  ThreadSpan span;

  static void fields(auto& self, auto& visit) { visit(self.frame, self.span); }
};

/// Time that the recorder itself took on one of the program's threads.
struct CostRecord {
  ThreadSpan span;

  static void fields(auto& self, auto& visit) { visit(self.span); }
};

struct DriverCallRecord {
  std::uint8_t kind = 0;  ///< As CallKind numbers it.
  ThreadSpan span;
  std::uint32_t id = 0;

  static void fields(auto& self, auto& visit) { visit(self.kind, self.span, self.id); }
};

/// The driver call that made the next launch or copy.
struct CauseRecord {
  std::uint32_t call = 0;
  bool pageable = false;  ///< Of a copy: whether the host's memory is.

  static void fields(auto& self, auto& visit) { visit(self.call, self.pageable); }
};

/// Steps in a row, by the host's clock: one that is recorded in detail, or some that are only
/// timed.
struct StepsRecord {
  std::uint32_t loop = 0;  ///< The same for all steps of one kind.
  Time start;
  std::uint64_t duration_ns = 0;
  std::uint32_t steps = 0;
  bool detailed = false;
  bool settling = false;  ///< Neither after all: they ran while the recorder was switching.

  /// In place of a loop, for what the program did after its last whole step while nothing was
  /// recorded.
  static constexpr std::uint32_t unfinished = UINT32_MAX;

  static void fields(auto& self, auto& visit) {
    visit(self.loop, self.start, self.duration_ns, self.steps, self.detailed);
    visit.added(self.settling);
  }
};

/// What the hardware counted in one launch of the kernels of this name.
struct CountersRecord {
  std::string kernel;
  KernelCounters counters;

  static void fields(auto& self, auto& visit) { visit(self.kernel, self.counters); }
};

/// A record's tag is its index here, so new ones go last.
using Record =
    std::variant<End, ProcessRecord, DeviceRecord, KernelRecord, ConfigurationRecord, CallRecord,
                 RangeName, LaunchRecord, Origin, CopyRecord, RangeRecord, Clocks, CollectionRecord,
                 Losses, Warning, FrameRecord, OpRecord, OpRun, StackRecord, CostRecord,
                 DriverCallRecord, CauseRecord, StepsRecord, CountersRecord>;

/// These come by the million, and so are stored without tags. More about them goes into a new kind
/// of record.
template <typename Value>
concept PackedRecord = std::same_as<Value, LaunchRecord> || std::same_as<Value, Origin> ||
                       std::same_as<Value, CopyRecord> || std::same_as<Value, RangeRecord> ||
                       std::same_as<Value, OpRun> || std::same_as<Value, StackRecord> ||
                       std::same_as<Value, CostRecord> || std::same_as<Value, DriverCallRecord> ||
                       std::same_as<Value, CauseRecord>;

void fields_of(auto& value, auto& visit) {
  using Value = std::remove_cvref_t<decltype(value)>;
  if constexpr (std::is_same_v<Value, MachineCode>) {
    visit(value.architecture, value.matrix, value.instructions, value.arithmetic);
    visit.added(value.features);
  } else if constexpr (std::is_same_v<Value, MatrixInstruction>) {
    visit(value.family, value.inputs, value.accumulator, value.sparse, value.count);
  } else {
    Value::fields(value, visit);
  }
}

}  // namespace tensorpath::recording

#include "ingest/profiles/xla/xplane.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

#include "core/base/input_error.hpp"
#include "core/base/limits.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "core/io/unpacked_size.hpp"
#include "ingest/profiles/xla/trace.hpp"
#include "ingest/profiles/xla/wire_fields.hpp"

namespace tensorpath {
namespace xla {
namespace {

// The numbers of the fields in xplane.proto.
constexpr std::uint64_t space_plane = 1;
constexpr std::uint64_t any_id = 1;  // also an event's or a statistic's metadata, and a map's key
constexpr std::uint64_t any_name = 2;
constexpr std::uint64_t map_value = 2;
constexpr std::uint64_t plane_line = 3;
constexpr std::uint64_t plane_event_kind = 4;
constexpr std::uint64_t plane_stat_kind = 5;
constexpr std::uint64_t plane_stat = 6;
constexpr std::uint64_t line_start_ns = 3;
constexpr std::uint64_t line_event = 4;
constexpr std::uint64_t event_offset_ps = 2;
constexpr std::uint64_t event_duration_ps = 3;
constexpr std::uint64_t event_stat = 4;
constexpr std::uint64_t kind_short_name = 4;
constexpr std::uint64_t kind_stat = 5;
constexpr std::uint64_t stat_unsigned = 3;
constexpr std::uint64_t stat_signed = 4;
constexpr std::uint64_t stat_text = 5;
constexpr std::uint64_t stat_bytes = 6;
constexpr std::uint64_t stat_reference = 7;

/// As within a JSON string, which is how a RawEvent has its texts.
std::string as_json_text(std::string_view text) {
  std::string escaped(text.substr(0, limits::demangled_bytes));
  replace_all(escaped, "\\", "\\\\");
  replace_all(escaped, "\"", "\\\"");
  return escaped;
}

std::string as_microseconds(std::uint64_t ns) {
  return fmt::format("{}.{:03}", ns / 1000, ns % 1000);
}

std::uint64_t nearest_ns(std::uint64_t ps) { return (ps / 1000) + (ps % 1000 >= 500 ? 1 : 0); }

/// One device or host, which is a process in trace.json.
class Plane {
 public:
  Plane(std::string_view message, std::string pid, StreamTrace& trace)
      : message_(message),
        is_tpu_(is_tpu(field_of(message, any_name).bytes)),
        pid_(std::move(pid)),
        trace_(trace) {
    each(message_, plane_stat_kind, [&](std::string_view entry) {
      stat_names_[field_of(entry, any_id).number] =
          as_json_text(field_of(field_of(entry, map_value).bytes, any_name).bytes);
    });
    each(message_, plane_event_kind, [&](std::string_view entry) {
      const std::string_view kind = field_of(entry, map_value).bytes;
      // On a TPU, an op's name is its whole line of HLO.
      std::string_view name = is_tpu_ ? field_of(kind, kind_short_name).bytes : "";
      if (name.empty()) name = field_of(kind, any_name).bytes;
      kinds_[field_of(entry, any_id).number] = {as_json_text(name), arguments_in(kind, kind_stat)};
    });
  }

  [[nodiscard]] Device device() {
    const std::string stats = "{" + arguments_in(message_, plane_stat);
    const RawEvent described{.arguments = stats};
    if (is_tpu_) {
      const std::string model = unescape(described.argument("device_type_string"));
      return {.name = model.empty() ? "TPU" : model, .vendor = Vendor::other};
    }
    const auto number = [&](std::string_view key, double unit = 1) {
      const double value = parse_number<double>(described.argument(key)).value_or(0);
      return static_cast<int>(std::lround(std::clamp(value / unit, 0.0, 1e6)));
    };
    const bool is_amd = described.argument("device_vendor") == "AMD";
    return {.name = unescape(described.argument("gpu_device_name")),
            .vendor = is_amd ? Vendor::amd : Vendor::nvidia,
            .architecture = (10 * number("compute_cap_major")) + number("compute_cap_minor"),
            .sms = number("core_count"),
            .memory_gib = is_amd ? number("memory_size", 0x1p30) : 0};
  }

  void feed(std::string_view name) {
    add_name("process_name", "", name);
    int lines = 0;
    each(message_, plane_line,
         [&](std::string_view line) { feed_line(line, std::to_string(++lines)); });
  }

  std::int64_t damaged = 0;

 private:
  struct EventKind {
    std::string name;
    std::string arguments;
  };

  template <typename Take>
  void each(std::string_view message, std::uint64_t tag, Take take) {
    while (const std::optional<WireField> field = take_field(message)) {
      if (field->tag == tag) take(field->bytes);
    }
    damaged += message.empty() ? 0 : 1;
  }

  /// As the members of a JSON object, each followed by a comma.
  std::string arguments_in(std::string_view message, std::uint64_t tag) {
    std::string arguments;
    each(message, tag, [&](std::string_view stat) {
      const std::string& key = stat_names_[field_of(stat, any_id).number];
      std::string value;
      while (const std::optional<WireField> field = take_field(stat)) {
        if (field->tag == stat_unsigned) value = std::to_string(field->number);
        if (field->tag == stat_signed)
          value = std::to_string(static_cast<std::int64_t>(field->number));
        if (field->tag == stat_text) value = as_json_text(field->bytes);
        if (field->tag == stat_reference) value = stat_names_[field->number];
      }
      // References let a small file repeat one long text many times.
      if (!value.empty() && arguments.size() < limits::demangled_bytes)
        arguments += fmt::format(R"("{}":"{}",)", key, value);
    });
    return arguments;
  }

  void add_name(std::string_view what, std::string_view tid, std::string_view name) {
    const std::string arguments = fmt::format(R"({{"name":"{}")", as_json_text(name));
    trace_.add(
        {.name = what, .pid = pid_, .tid = tid, .arguments = arguments, .is_metadata = true});
  }

  void feed_line(std::string_view line, const std::string& tid) {
    add_name("thread_name", tid, field_of(line, any_name).bytes);
    const std::uint64_t line_ns = field_of(line, line_start_ns).number;
    each(line, line_event, [&](std::string_view event) {
      const EventKind& kind = kinds_[field_of(event, any_id).number];
      const std::string start =
          as_microseconds(line_ns + nearest_ns(field_of(event, event_offset_ps).number));
      const std::string duration =
          as_microseconds(nearest_ns(field_of(event, event_duration_ps).number));
      const std::string arguments = "{" + arguments_in(event, event_stat) + kind.arguments;
      trace_.add({.name = kind.name,
                  .pid = pid_,
                  .tid = tid,
                  .start = start,
                  .duration = duration,
                  .arguments = arguments});
    });
  }

  std::string_view message_;
  bool is_tpu_;
  std::string pid_;
  StreamTrace& trace_;
  std::map<std::uint64_t, std::string> stat_names_;
  std::map<std::uint64_t, EventKind> kinds_;
};

/// Each kind of event on that plane is a program, with its HLO as a statistic.
void read_programs(std::string_view plane, Fusions& fusions) {
  while (const std::optional<WireField> entry = take_field(plane)) {
    if (entry->tag != plane_event_kind) continue;
    std::string_view kind = field_of(entry->bytes, map_value).bytes;
    while (const std::optional<WireField> stat = take_field(kind)) {
      if (stat->tag == kind_stat) fusions.add_program(field_of(stat->bytes, stat_bytes).bytes);
    }
  }
}

}  // namespace
}  // namespace xla

bool looks_like_xplane(std::string_view start) {
  // A plane's length, perhaps its id, and then its name.
  if (!start.starts_with('\n')) return false;
  start.remove_prefix(1);
  if (!take_varint(start)) return false;
  std::optional<xla::WireField> field = xla::take_field(start);
  if (field && field->tag == xla::any_id) field = xla::take_field(start);
  return field && field->tag == xla::any_name &&
         (field->bytes.starts_with("/host:") || field->bytes.starts_with("/device:") ||
          field->bytes.starts_with('#') || field->bytes == "Task Environment");
}

bool read_xplane(Window& window, EventSink& sink) {
  const std::optional<std::string> file = take_rest(window, limits::xplane_bytes);
  if (!file) throw InputError("this xplane.pb is over the limit of 2 GiB; profile fewer steps");
  xla::StreamTrace trace;
  std::int64_t damaged = 0;
  std::string other_device;
  std::string_view rest = *file;
  for (int planes = 0; const std::optional<xla::WireField> field = xla::take_field(rest);) {
    if (field->tag != xla::space_plane) continue;
    const std::string_view name = xla::field_of(field->bytes, xla::any_name).bytes;
    if (name == "/host:metadata") xla::read_programs(field->bytes, trace.fusions);
    const bool is_read = name.starts_with("/device:GPU:") || xla::is_tpu(name);
    if (!is_read && name.starts_with("/device:") && !name.starts_with("/device:CUSTOM"))
      other_device = name;
    if (!is_read && !name.starts_with("/host:CPU")) continue;
    const std::string pid = fmt::format("{:06}", ++planes);
    xla::Plane plane(field->bytes, pid, trace);
    if (is_read) trace.devices[pid] = plane.device();
    plane.feed(name);
    damaged += plane.damaged;
  }
  if (trace.devices.empty() && !other_device.empty())
    throw InputError(
        fmt::format("this profile is of {}, and only GPUs and TPUs are read from an xplane.pb",
                    shorten(other_device, 40)));
  if (trace.devices.empty() && !rest.empty())
    throw InputError("this xplane.pb is cut off or damaged before the end of its first GPU");
  damaged += trace.emit(sink);
  if (!rest.empty())
    sink.loss("the file is cut off or damaged, so GPUs or the host may be missing");
  if (damaged > 0) sink.loss(count_of(damaged, "damaged event") + " could not be read");
  return true;
}

}  // namespace tensorpath

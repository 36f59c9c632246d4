#include "ingest/profiles/trace_json/event_parser.hpp"

#include <simdjson.h>

#include <cstring>

#include "core/base/limits.hpp"
#include "core/base/text.hpp"
#include "core/io/window.hpp"
#include "ingest/profiles/trace_json/json_repair.hpp"

namespace tensorpath {
namespace {

namespace ondemand = simdjson::ondemand;
static_assert(Window::padding >= simdjson::SIMDJSON_PADDING + 2);

/// `key` points past a key's opening quote, in padded text.
template <std::size_t Size>
bool is_key(const char* key, const char (&name)[Size]) {  // NOLINT(*-avoid-c-arrays): a literal
  return std::memcmp(key, name, Size - 1) == 0 && key[Size - 1] == '"';
}

/// The text of a value, or false if it is malformed.
bool take_text(ondemand::value& value, std::string_view& text) {
  text = value.raw_json_token();
  if (text.front() == '[') {
    ondemand::array array;
    if (value.get(array) != simdjson::SUCCESS || array.raw_json().get(text) != simdjson::SUCCESS)
      return false;
  } else if (text.front() == '{') {
    ondemand::object object;
    if (value.get(object) != simdjson::SUCCESS || object.raw_json().get(text) != simdjson::SUCCESS)
      return false;
  }
  while (text.size() > 1 && is_space(text.back())) text.remove_suffix(1);
  if (text.front() == '"') {
    if (text.size() < 2 || text.back() != '"') return false;
    text = text.substr(1, text.size() - 2);
  } else if (text.ends_with(".0")) {
    text.remove_suffix(2);  // as pandas writes the ids of a trace that went through it
  } else if (text.size() > limits::json_depth) {
    repair_json(text, true);  // only to refuse what is nested too deeply
  }
  return true;
}

std::string_view* argument_slot(const char* key, RawEvent& event) {
  if (is_key(key, "External id") || is_key(key, "external id")) return &event.external_id;
  if (is_key(key, "correlation")) return &event.correlation;
  if (is_key(key, "Input Dims") || is_key(key, "Input dims")) return &event.dims;
  if (is_key(key, "Input type")) return &event.types;
  if (is_key(key, "Input Strides")) return &event.strides;
  if (is_key(key, "Concrete Inputs")) return &event.values;
  if (is_key(key, "device")) return &event.device;
  if (is_key(key, "stream")) return &event.stream;
  if (is_key(key, "grid")) return &event.grid;
  if (is_key(key, "shared memory")) return &event.shared_memory;
  if (is_key(key, "Sequence number")) return &event.sequence;
  if (is_key(key, "Fwd thread id")) return &event.forward_thread;
  if (is_key(key, "kernel_kwargs")) return &event.launch_settings;
  if (is_key(key, "Call stack")) return &event.call_stack;
  return nullptr;
}

std::string_view* field_slot(const char* key, RawEvent& event) {
  if (is_key(key, "cat")) return &event.category;
  if (is_key(key, "name")) return &event.name;
  if (is_key(key, "pid")) return &event.pid;
  if (is_key(key, "tid")) return &event.tid;
  if (is_key(key, "ts")) return &event.start;
  if (is_key(key, "dur")) return &event.duration;
  return nullptr;
}

/// Calls `take(key, value)` on each field, until it returns false.
template <typename Take>
bool each_field(ondemand::value& value, Take take) {
  ondemand::object object;
  if (value.get(object) != simdjson::SUCCESS) return false;
  for (auto result : object) {
    ondemand::field field;
    if (std::move(result).get(field) != simdjson::SUCCESS) return false;
    if (!take(field.key().raw(), field.value())) return false;
  }
  return true;
}

bool parse_event(ondemand::value& element, std::vector<RawEvent>& events) {
  RawEvent event;
  std::string_view phase;
  std::string_view unused;
  const char* arguments_end = nullptr;
  const auto take_argument = [&](const char* key, ondemand::value& value) {
    std::string_view* slot = argument_slot(key, event);
    std::string_view& text = slot != nullptr ? *slot : unused;
    const bool taken = take_text(value, text);
    arguments_end = text.data() + text.size();
    return taken;
  };
  const bool parsed = each_field(element, [&](const char* key, ondemand::value& value) {
    if (is_key(key, "args") && value.raw_json_token().front() == '{') {
      const char* start = value.raw_json_token().data();
      if (!each_field(value, take_argument)) return false;
      if (arguments_end > start) event.arguments = {start, arguments_end};
      return true;
    }
    std::string_view* slot = is_key(key, "ph") ? &phase : field_slot(key, event);
    return take_text(value, slot != nullptr ? *slot : unused);
  });
  event.is_metadata = phase == "M";
  if (parsed && (phase == "X" || event.is_metadata)) events.push_back(event);
  return parsed;
}

}  // namespace

struct EventParser::State {
  ondemand::parser parser;
};

EventParser::EventParser() : state_(std::make_unique<State>()) {}
EventParser::~EventParser() = default;

bool EventParser::parse(std::string_view array, std::vector<RawEvent>& events) {
  events.clear();
  ondemand::document document;
  ondemand::array elements;
  if (state_->parser.iterate(array, array.size() + simdjson::SIMDJSON_PADDING).get(document) !=
          simdjson::SUCCESS ||
      document.get_array().get(elements) != simdjson::SUCCESS) {
    return false;
  }
  for (auto result : elements) {
    ondemand::value element;
    if (result.get(element) != simdjson::SUCCESS || !parse_event(element, events)) return false;
  }
  // Anything left means that the list of events ended inside this text.
  return document.current_location().error() == simdjson::OUT_OF_BOUNDS;
}

}  // namespace tensorpath

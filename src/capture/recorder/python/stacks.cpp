#include "capture/recorder/python/stacks.hpp"

#include <unistd.h>

#include <array>
#include <ranges>

#include "capture/recorder/guest.hpp"
#include "core/base/clock.hpp"
#include "core/base/hash.hpp"

namespace tensorpath::record {

std::string PythonStacks::text_of(python::Object object, const char* attribute) const {
  constexpr std::size_t longest = 1024;
  const python::Owned value = own(api_.attribute(object, attribute));
  const char* text = value ? api_.utf8(value.get()) : nullptr;
  if (text == nullptr) api_.clear_error();
  return text != nullptr ? std::string(std::string_view(text).substr(0, longest)) : "?";
}

/// A loss that is made in every step may get the address of another module that is gone.
std::uint64_t PythonStacks::key_of(python::Object module) const {
  return mixed(mixed(0, reinterpret_cast<std::uintptr_t>(module)),
               reinterpret_cast<std::uintptr_t>(own(api_.type(module)).get()));
}

python::Owned PythonStacks::module_called_in(python::Object frame) const {
  if (api_.frame_variable != nullptr) return own(api_.frame_variable(frame, "self"));
  const python::Owned locals = own(api_.attribute(frame, "f_locals"));
  python::Object self = locals ? api_.dict_item(locals.get(), "self") : nullptr;
  return {self, [](python::Object /*held by the frame*/) {}};
}

const PythonStacks::Code& PythonStacks::code_of(python::Object frame) {
  python::Owned code = own(api_.frame_code(frame));
  const auto [entry, is_new] = codes_.try_emplace(code.get());
  if (!is_new) return entry->second;
  Code& added = entry->second;
  added = {text_of(code.get(), "co_filename"), text_of(code.get(), "co_name")};
  if (added.file.ends_with("torch/nn/modules/module.py"))
    added.kind = added.name == "_call_impl" ? FrameKind::module_call : FrameKind::plumbing;
  // It is kept alive, so that its address stays its own.
  [[maybe_unused]] python::Object kept = code.release();
  return added;
}

void PythonStacks::name_modules(python::Object root) {
  constexpr std::size_t most_modules = std::size_t{1} << 17;
  std::vector<std::pair<python::Object, std::string>> waiting{{root, ""}};
  for (std::size_t next = 0; next < waiting.size(); ++next) {
    const auto [module, path] = waiting[next];
    const auto [entry, is_new] = modules_.try_emplace(key_of(module));
    if (!is_new) continue;
    entry->second = {.name = text_of(own(api_.type(module)).get(), "__name__"), .path = path};
    const python::Owned attributes = own(api_.attributes(module, nullptr));
    python::Object children = attributes ? api_.dict_item(attributes.get(), "_modules") : nullptr;
    api_.clear_error();
    python::Object name = nullptr;
    python::Object child = nullptr;
    for (std::ptrdiff_t at = 0; children != nullptr && modules_.size() < most_modules &&
                                api_.dict_next(children, &at, &name, &child) != 0;) {
      const char* text = api_.utf8(name);
      if (text != nullptr) waiting.emplace_back(child, path.empty() ? text : path + "." + text);
      api_.clear_error();
    }
  }
}

std::uint32_t PythonStacks::module_frame(std::uint32_t parent, python::Object frame) {
  const python::Owned module = module_called_in(frame);
  if (!module) {
    api_.clear_error();
    return parent;
  }
  const std::uint64_t key = key_of(module.get());
  if (!modules_.contains(key)) name_modules(module.get());
  const recording::FrameRecord& named = modules_[key];
  std::uint32_t& number = frames_[hash_bytes(named.name, hash_bytes(named.path, mixed(1, parent)))];
  if (number == 0) number = log_.define({.parent = parent, .name = named.name, .path = named.path});
  return number;
}

std::uint32_t PythonStacks::read_stack(bool with_modules) {
  constexpr std::size_t deepest = 256;
  constexpr std::size_t most_frames = std::size_t{1} << 18;
  if (frames_.size() > most_frames) return 0;
  if (modules_are_stale_.exchange(false)) modules_.clear();
  std::vector<python::Owned> stack;
  for (python::Object frame = api_.innermost_frame(api_.own_thread()); frame != nullptr;
       frame = stack.size() < deepest ? api_.frame_back(frame) : nullptr)
    stack.push_back(own(frame));
  std::uint32_t parent = 0;
  for (const python::Owned& frame : std::views::reverse(stack)) {
    const Code& code = code_of(frame.get());
    if (code.kind == FrameKind::module_call && with_modules)
      parent = module_frame(parent, frame.get());
    if (code.kind != FrameKind::plain) continue;
    const auto line = static_cast<std::uint32_t>(std::max(api_.frame_line(frame.get()), 0));
    std::uint32_t& number =
        frames_[mixed(mixed(mixed(0, parent), reinterpret_cast<std::uintptr_t>(&code)), line)];
    if (number == 0) number = log_.define({parent, code.file, line, code.name});
    parent = number;
  }
  return parent;
}

std::uint32_t PythonStacks::current_stack(bool with_modules) {
  // Making a frame can start the garbage collector, and so run an op within this one.
  thread_local bool reading = false;
  if (reading) return 0;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return 0;
  reading = true;
  std::array<python::Object, 3> error{};
  api_.take_error(error.data(), &error[1], &error[2]);
  std::uint32_t frame = 0;
  guarded([&] { frame = read_stack(with_modules); });
  api_.set_error(error[0], error[1], error[2]);
  reading = false;
  return frame;
}

void PythonStacks::note_op(const recording::ThreadSpan& span, bool with_modules) {
  if (!api_.is_usable() || !api_.is_running() || api_.own_thread() == nullptr) return;
  const int held = api_.take_lock();
  const std::uint32_t frame = current_stack(with_modules);
  api_.release_lock(held);
  if (frame != 0) log_.add(recording::StackRecord{frame, span});
  log_.add_cost(span.start.ns + static_cast<std::int64_t>(span.duration_ns));
}

void PythonStacks::note_call(const recording::ThreadSpan& span) {
  constexpr std::size_t most_waiting = 4096;
  static const auto main_thread = static_cast<std::uint32_t>(getpid());
  if (!api_.is_usable() || span.thread != main_thread || !api_.is_running() ||
      api_.own_thread() == nullptr || waiting_calls_.size() >= most_waiting)
    return;
  const auto call_back = [](void* stacks) {
    guarded([&] { static_cast<PythonStacks*>(stacks)->note_waiting_calls(); });
    return 0;
  };
  if (!waiting_calls_.empty() || api_.call_soon(call_back, this) == 0)
    waiting_calls_.push_back(span);
}

void PythonStacks::note_waiting_calls() {
  if (stopped_) return;
  const std::int64_t start_ns = wall_ns();
  const std::uint32_t frame = current_stack(true);
  for (const recording::ThreadSpan& span : std::exchange(waiting_calls_, {})) {
    if (frame != 0) log_.add(recording::StackRecord{frame, span});
  }
  log_.add_cost(start_ns);
}

}  // namespace tensorpath::record

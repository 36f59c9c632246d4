#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "capture/recorder/host_log.hpp"
#include "capture/recorder/python/interpreter.hpp"

namespace tensorpath::record {

/// Notes where in Python the program is, and in which module of its model. It only reads frames:
/// it runs no Python code, and adds no hook that a model or torch.compile could notice.
class PythonStacks {
 public:
  explicit PythonStacks(HostLog& log) : log_(log) {}

  /// For an op that has just ended on this thread. It takes Python's lock, as any op may.
  void note_op(const recording::ThreadSpan& span, bool with_modules);
  /// For a call of the driver outside any op. A library may hold a lock of its own then, so Python
  /// is only asked to call back, which it does as soon as the call returns to it.
  void note_call(const recording::ThreadSpan& span);
  /// The model may have changed since the last stack.
  void forget_modules() { modules_are_stale_ = true; }
  void stop() { stopped_ = true; }

 private:
  enum class FrameKind : std::uint8_t { plain, module_call, plumbing };
  struct Code {
    std::string file;
    std::string name;
    FrameKind kind = FrameKind::plain;
  };

  [[nodiscard]] python::Owned own(python::Object object) const { return {object, api_.release}; }
  [[nodiscard]] std::string text_of(python::Object object, const char* attribute) const;
  [[nodiscard]] std::uint64_t key_of(python::Object module) const;
  [[nodiscard]] python::Owned module_called_in(python::Object frame) const;
  const Code& code_of(python::Object frame);
  void name_modules(python::Object root);
  std::uint32_t module_frame(std::uint32_t parent, python::Object frame);
  std::uint32_t read_stack(bool with_modules);
  /// Holding Python's lock. 0 if there is none.
  std::uint32_t current_stack(bool with_modules);
  void note_waiting_calls();

  HostLog& log_;
  python::Interpreter api_;
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> modules_are_stale_ = false;
  std::vector<recording::ThreadSpan> waiting_calls_;  // only the main thread's

  std::mutex mutex_;  // never waited for, as its holder may need Python's lock back
  std::unordered_map<python::Object, Code> codes_;
  std::unordered_map<std::uint64_t, recording::FrameRecord> modules_;
  std::unordered_map<std::uint64_t, std::uint32_t> frames_;  // by a hash of parent and place
};

}  // namespace tensorpath::record

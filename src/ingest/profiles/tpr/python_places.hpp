#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "capture/format/records.hpp"
#include "ingest/profiles/pytorch/trace.hpp"

namespace tensorpath::recording {

/// What a recording's stacks say: the user's line, a library's, and the modules around them.
class PythonPlaces {
 public:
  /// Throws InputError if its parent is not there.
  void add(const FrameRecord& frame);

  /// The signatures of spans that say so much of a stack, the innermost first.
  std::vector<std::uint32_t> signatures_of(std::uint32_t frame, pytorch::Trace& trace) const;

 private:
  /// Frames count from 1, with 0 for none. Each member is of the stack up to and with this one.
  struct KnownFrame {
    std::string label;
    std::string model;  ///< The class of the module whose paths these are.
    std::uint32_t parent = 0;
    std::uint32_t line = 0;
    std::uint32_t library_line = 0;  ///< Inside `line`.
    std::uint32_t module = 0;
    std::uint32_t script = 0;  ///< Its folder, in `folders_`.
    std::uint32_t depth = 0;
    bool is_library = false;
    bool compiled = false;
    bool autotunes = false;
  };

  void add_function(const FrameRecord& frame, KnownFrame& known);

  std::vector<KnownFrame> frames_;
  std::vector<std::string> folders_;
};

}  // namespace tensorpath::recording

#include "ingest/profiles/tpr/python_places.hpp"

#include <fmt/format.h>

#include "core/base/text.hpp"
#include "ingest/profiles/pytorch/python_frames.hpp"
#include "ingest/profiles/tpr/numbered.hpp"

namespace tensorpath::recording {

void PythonPlaces::add_function(const FrameRecord& frame, KnownFrame& known) {
  const auto number = static_cast<std::uint32_t>(frames_.size() + 1);
  const auto label_of = [&](std::string_view file) {
    return fmt::format("{}({}): {}", file, frame.line, frame.name);
  };
  std::string_view file = frame.file;
  // Inductor runs files that it wrote itself, wherever its cache is.
  known.compiled |= contains(file, "/torch/_inductor/");
  known.autotunes |= (file.ends_with("/triton/runtime/autotuner.py") && frame.name == "_bench") ||
                     file.ends_with("/torch/_inductor/runtime/benchmarking.py");
  const pytorch::FrameOwner owner = pytorch::owner_of_frame(label_of(file));
  if (known.compiled || owner == pytorch::FrameOwner::framework) return;
  known.is_library = owner == pytorch::FrameOwner::library;
  if (known.is_library) {
    constexpr std::string_view packages = "-packages/";
    if (contains(file, packages)) file.remove_prefix(file.rfind(packages) + packages.size());
    known.library_line = number;
  } else {
    if (known.script == 0) {
      folders_.emplace_back(file.substr(0, file.rfind('/') + 1));
      known.script = static_cast<std::uint32_t>(folders_.size());
    }
    const std::string& folder = folders_[known.script - 1];
    if (file.starts_with(folder)) file.remove_prefix(folder.size());
    known.line = number;
    known.library_line = 0;
  }
  known.label = label_of(file);
}

void PythonPlaces::add(const FrameRecord& frame) {
  constexpr std::uint32_t deepest = 256;
  KnownFrame known = frame.parent == 0 ? KnownFrame{} : numbered(frames_, frame.parent);
  if (++known.depth > deepest)
    throw InputError(fmt::format("this recording has a stack over {} frames deep", deepest));
  known.parent = frame.parent;
  known.label.clear();
  known.is_library = false;
  if (frame.file.empty()) {
    if (frame.path.empty()) known.model = frame.name;
    // The parts of an nn.Sequential have only numbers.
    const bool is_numbered = !frame.path.empty() && is_digit(frame.path.front());
    known.label = fmt::format("{}{}{} ({})", pytorch::module_path_prefix,
                              is_numbered && !known.model.empty() ? known.model + "." : "",
                              frame.path, frame.name);
    known.module = static_cast<std::uint32_t>(frames_.size() + 1);
  } else {
    add_function(frame, known);
  }
  frames_.push_back(std::move(known));
}

std::vector<std::uint32_t> PythonPlaces::signatures_of(std::uint32_t frame,
                                                       pytorch::Trace& trace) const {
  using enum pytorch::SpanRole;
  const auto signature = [&](std::string_view name, pytorch::SpanRole role) {
    return trace.signature_of({.category = "python_function", .name = name}, role);
  };
  const KnownFrame& innermost = numbered(frames_, frame);
  std::vector<std::uint32_t> signatures;
  if (innermost.library_line != 0)
    signatures.push_back(signature(frames_[innermost.library_line - 1].label, library_line));
  if (innermost.line != 0)
    signatures.push_back(signature(frames_[innermost.line - 1].label, source_line));
  for (; frame != 0; frame = frames_[frame - 1].parent) {
    const KnownFrame& outer = frames_[frame - 1];
    if (outer.module == frame) signatures.push_back(signature(outer.label, module));
    // It gets no span, but tells which libraries drive the program.
    if (outer.is_library) signature(outer.label, library_line);
  }
  // PyTorch marks these two only for its own profiler.
  if (innermost.compiled) signatures.push_back(signature("Torch-Compiled Region", annotation));
  if (innermost.autotunes) signatures.push_back(signature("benchmark_all_configs", annotation));
  return signatures;
}

}  // namespace tensorpath::recording

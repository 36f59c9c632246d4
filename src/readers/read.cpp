#include "readers/read.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "base/input_error.hpp"
#include "base/text.hpp"
#include "machine_code/cubin.hpp"
#include "readers/cubin.hpp"
#include "readers/database/activities.hpp"
#include "readers/input/pasted_text.hpp"
#include "readers/input/rank_lines.hpp"
#include "readers/input/unpack.hpp"
#include "readers/libraries/log_reader.hpp"
#include "readers/listings/reader.hpp"
#include "readers/ncu/reader.hpp"
#include "readers/nsys/reader.hpp"
#include "readers/nvprof/reader.hpp"
#include "readers/onednn/reader.hpp"
#include "readers/recording/reader.hpp"
#include "readers/tensorrt/reader.hpp"
#include "readers/torch_table/reader.hpp"
#include "readers/trace_json/reader.hpp"
#include "readers/vendor_report.hpp"
#include "recording/records.hpp"

namespace tensorpath {
namespace {

constexpr std::string_view known_formats =
    "tensorpath reads its own recordings and summaries, cubins, and what PyTorch, TensorFlow, JAX, "
    "ONNX Runtime, "
    "trtexec, Nsight Systems and Compute, nvprof, oneDNN, cuBLAS, cuDNN and nvidia-smi write";

/// Names the binary files that people are likely to try.
void refuse_binary(std::string_view start) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> binaries{{
      {"\x50\xed\x55\xba", "this is a fat binary; `cuobjdump -xelf all FILE` takes out its cubins"},
      {"PK\x03\x04", "this is a zip archive or a spreadsheet; unpack it, or save it as CSV"},
      {"\xfd\x37zXZ", "this is compressed with xz; use `xz -dc FILE | tensorpath explain -`"},
      {"BZh9", "this is compressed with bzip2; use `bzip2 -dc FILE | tensorpath explain -`"},
  }};
  for (const auto& [magic, advice] : binaries) {
    if (start.starts_with(magic)) throw InputError(std::string(advice));
  }
  if (looks_like_onnx(start))
    throw InputError("this looks like an ONNX model, not a profile; use `tensorpath check`");
  if (start.size() > 262 && start.substr(257, 5) == "ustar") {
    throw InputError("this is a tar archive; unpack it and name the profiles in it");
  }
}

bool read_database(Window& window, EventSink& sink) {
  const Database database(window);
  if (read_nsys_database(database, sink) || read_nvprof_database(database, sink)) return true;
  throw InputError("this SQLite database is not from Nsight Systems or nvprof");
}

bool read_text(std::string_view start, Window& window, EventSink& sink) {
  if (!mixes_ranks(start)) return read_tables(window, sink);
  bool found = false;
  std::string refusal;
  for (const auto& [rank, text] : lines_by_rank(window)) {
    if (rank) sink.rank(*rank);
    Window lines(open_memory(text));
    try {
      found = read_tables(lines, sink) || found;
    } catch (const InputError& error) {
      refusal = error.what();
    }
  }
  if (!found && !refusal.empty()) throw InputError(refusal);
  if (!refusal.empty()) sink.loss("a rank's lines were left out: " + refusal);
  return found;
}

bool read_by_content(std::string_view start, Window& window, EventSink& sink) {
  if (start.starts_with("SQLite format 3")) return read_database(window, sink);
  if (start.starts_with(recording::magic)) {
    read_recording(window, sink);
    return true;
  }
  if (machine_code::is_elf(start)) {
    read_cubin(window, sink);
    return true;
  }
  return looks_like_json_trace(start) && !looks_like_tensorrt_json(start)
             ? read_json_trace(window, sink)
             : read_text(start, window, sink);
}

}  // namespace

bool read_lines(Window& window, std::span<const std::unique_ptr<LineReader>> readers,
                EventSink& sink) {
  while (const std::optional<std::string_view> line = window.line()) {
    if (line->empty()) continue;
    const std::string restored = restore_pasted_line(*line);
    for (const auto& reader : readers) {
      if (reader->read_line(restored)) break;
    }
  }
  bool found = false;
  std::string refusal;
  for (const auto& reader : readers) {
    try {
      found = reader->finish() || found;
    } catch (const InputError& error) {
      if (refusal.empty()) refusal = error.what();
    }
  }
  if (!found && !refusal.empty()) throw InputError(refusal);
  if (!refusal.empty()) sink.warning("part of the input was left out: " + refusal);
  return found;
}

bool read_tables(Window& window, EventSink& sink) {
  // Those whose lines are the most distinct go first.
  const std::array readers{onednn_reader(sink),      library_log_reader(sink),
                           ncu_csv_reader(sink),     nvprof_metrics_reader(sink),
                           torch_table_reader(sink), tensorrt_reader(sink),
                           ncu_text_reader(sink),    nsys_reader(sink),
                           nvprof_reader(sink),      device_listing_reader(sink)};
  return read_lines(window, readers, sink);
}

void read_profile(Window window, EventSink& sink) {
  std::optional<TemporaryFolder> folder;
  if (const std::string magic(window.peek(64).substr(0, 64)); is_vendor_report(magic))
    window = unpack(export_vendor_report(magic, window.path(), folder.emplace()));
  const std::string_view start = window.peek(std::size_t{1} << 20);
  if (window.at_end() && trim(start).empty()) {
    throw InputError(window.damage().empty() ? "the input is empty" : window.damage());
  }
  refuse_binary(start);
  if (!read_by_content(start, window, sink)) {
    if (!window.damage().empty()) throw InputError(window.damage() + " before any profile data");
    throw InputError("unknown format: " + std::string(known_formats));
  }
  if (!window.damage().empty()) sink.loss(window.damage() + "; the rest could not be read");
}

}  // namespace tensorpath

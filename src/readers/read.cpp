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
#include "readers/input/unpack.hpp"
#include "readers/nsys/reader.hpp"
#include "readers/nvprof/reader.hpp"
#include "readers/pytorch/reader.hpp"
#include "readers/recording/reader.hpp"
#include "recording/records.hpp"

namespace tensorpath {
namespace {

constexpr std::string_view known_formats =
    "tensorpath reads its own recordings, PyTorch traces, cubins, and the tables and databases of "
    "Nsight Systems and nvprof";

/// Names the binary files that people are likely to try.
void refuse_binary(std::string_view start) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> binaries{{
      {"\x50\xed\x55\xba", "this is a fat binary; `cuobjdump -xelf all FILE` takes out its cubins"},
      {"NVIDIA Tegra Profiler Report",
       "this is an Nsight Systems report; export it with `nsys export --type sqlite FILE`"},
      {"PK\x03\x04", "this is a zip archive or a spreadsheet; unpack it, or save it as CSV"},
      {"\xfd\x37zXZ", "this is compressed with xz; use `xz -dc FILE | tensorpath explain -`"},
      {"BZh9", "this is compressed with bzip2; use `bzip2 -dc FILE | tensorpath explain -`"},
  }};
  for (const auto& [magic, advice] : binaries) {
    if (start.starts_with(magic)) throw InputError(std::string(advice));
  }
  if (start.size() > 262 && start.substr(257, 5) == "ustar") {
    throw InputError("this is a tar archive; unpack it and name the profiles in it");
  }
}

bool read_database(Window& window, EventSink& sink) {
  const Database database(window);
  if (read_nsys_database(database, sink) || read_nvprof_database(database, sink)) return true;
  throw InputError("this SQLite database is not from Nsight Systems or nvprof");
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
  return looks_like_json_trace(start) ? read_pytorch_trace(window, sink)
                                      : read_tables(window, sink);
}

}  // namespace

bool read_tables(Window& window, EventSink& sink) {
  const std::array readers{nsys_reader(sink), nvprof_reader(sink)};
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

void read_profile(std::unique_ptr<ByteSource> source, EventSink& sink) {
  Window window = unpack(std::move(source));
  const std::string_view start = window.peek(std::size_t{1} << 20);
  if (window.at_end() && trim(start).empty()) {
    throw InputError(window.damage().empty() ? "the input is empty" : window.damage());
  }
  refuse_binary(start);
  if (!read_by_content(start, window, sink)) {
    if (!window.damage().empty()) throw InputError(window.damage() + " before any profile data");
    throw InputError("unknown format: " + std::string(known_formats));
  }
  if (!window.damage().empty()) sink.warning(window.damage() + "; the rest could not be read");
}

}  // namespace tensorpath

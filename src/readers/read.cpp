#include "readers/read.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "base/input_error.hpp"
#include "base/text.hpp"
#include "readers/input/unpack.hpp"
#include "readers/nvprof/reader.hpp"
#include "readers/pytorch/reader.hpp"

namespace tensorpath {
namespace {

constexpr std::string_view known_formats =
    "tensorpath reads PyTorch traces, and nvprof summaries and GPU traces";

/// Names the binary files that people are likely to try.
void refuse_binary(std::string_view start) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> binaries{{
      {"SQLite format 3",
       "this is an SQLite database; if nvprof wrote it, export it with "
       "`nvprof -i FILE --print-gpu-trace --csv --log-file trace.csv`"},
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

}  // namespace

void read_profile(std::unique_ptr<ByteSource> source, EventSink& sink) {
  Window window = unpack(std::move(source));
  const std::string_view start = window.peek(std::size_t{1} << 20);
  if (window.at_end() && trim(start).empty()) {
    throw InputError(window.damage().empty() ? "the input is empty" : window.damage());
  }
  refuse_binary(start);
  const bool found =
      looks_like_json_trace(start) ? read_pytorch_trace(window, sink) : read_nvprof(window, sink);
  if (!found) {
    if (!window.damage().empty()) throw InputError(window.damage() + " before any profile data");
    throw InputError("unknown format: " + std::string(known_formats));
  }
  if (!window.damage().empty()) sink.warning(window.damage() + "; the rest could not be read");
}

}  // namespace tensorpath

#include "targets.hpp"

#include <cstdlib>

#include "base/input_error.hpp"
#include "base/text.hpp"
#include "collect/collector.hpp"
#include "readers/cubin.hpp"
#include "readers/pytorch/reader.hpp"
#include "readers/read.hpp"
#include "recording/encoder.hpp"
#include "report/code_listing.hpp"
#include "report/difference.hpp"
#include "rules/diagnose.hpp"

namespace tensorpath::fuzz {
namespace {

void require(bool condition) {
  if (!condition) std::abort();
}

template <typename Read>
bool exercise(Read read) {
  Collector collector;
  try {
    if (!read(collector)) return false;
    collector.finish();
  } catch (const InputError&) {
    return false;
  }
  const Explanation explanation{
      {"-"}, collector.profile(), collector.timeline(), diagnose(collector.profile())};
  for (const Finding& finding : explanation.diagnosis.findings) {
    const Saving saving = finding.saving.value_or(Saving{});
    require(0 <= saving.low && saving.low <= saving.likely && saving.likely <= saving.high);
  }
  const Difference same{explanation, explanation,
                        compare(explanation.profile, explanation.diagnosis, explanation.profile,
                                explanation.diagnosis)};
  require(same.change.slowdown().value_or(0) == 0);
  for (const std::string& report :
       {render_text(explanation, true, false), render_json(explanation),
        render_markdown(explanation, true), render_csv(explanation),
        render_code_text(explanation, true), render_text(same, false), render_json(same),
        render_markdown(same, false), render_csv(same)}) {
    require(valid_utf8(report) == report && !contains(report, "\x1b"));
  }
  return true;
}

bool through(bool (*reader)(Window&, EventSink&), std::string_view bytes) {
  Window window(open_memory(bytes));
  return exercise([&](EventSink& sink) { return reader(window, sink); });
}

}  // namespace

bool any_input(std::string_view bytes) {
  return exercise([&](EventSink& sink) {
    read_profile(open_memory(bytes), sink);
    return true;
  });
}

bool pytorch_trace(std::string_view bytes) { return through(read_pytorch_trace, bytes); }
bool tables(std::string_view bytes) { return through(read_tables, bytes); }

bool database(std::string_view bytes) {
  constexpr std::string_view magic("SQLite format 3\0", 16);
  return any_input(std::string(magic).append(bytes.substr(std::min(bytes.size(), magic.size()))));
}

bool recording_chunk(std::string_view bytes) {
  // Framed, or next to nothing would pass a chunk's check.
  recording::Encoder start;
  start.add(recording::Process{});
  return any_input(start.take() + recording::framed(bytes));
}

bool cubin(std::string_view bytes) {
  return through(
      [](Window& window, EventSink& sink) {
        read_cubin(window, sink);
        return true;
      },
      bytes);
}

}  // namespace tensorpath::fuzz

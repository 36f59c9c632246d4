#include "core/io/rank_lines.hpp"

#include <string>

#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "core/io/window.hpp"
#include "core/patterns/pattern.hpp"

namespace tensorpath {
namespace {

/// Labels are read before a pasted line is restored, so their spaces may still be a web page's.
Pattern with_pasted_spaces(std::string expression) {
  replace_all(expression, " ", R"((?: |\xC2\xA0|&nbsp;))");
  return Pattern(expression);
}

}  // namespace

std::optional<RankLabel> rank_label_of(std::string_view line) {
  static const Pattern label = with_pasted_spaces(
      R"(^(?| {0,6}(\d{1,6}):(?: |$)|\[(?:\d+,)?(\d{1,6})\]<std(?:out|err)>:|\[(?:rank|default)(\d{1,6})\]:))");
  // Compose counts a service's replicas from 1.
  static const Pattern replica =
      with_pasted_spaces(R"(^[a-z][\w.-]{0,60}-([1-9]\d{0,3}) +\|(?: |$))");
  if (const auto found = contains(line.substr(0, 32), ":") ? label.search(line) : std::nullopt)
    return RankLabel{parse_number<int>((*found)[1]).value_or(0), found->front().size()};
  // vLLM colours its labels, even in a file.
  static const Pattern engine = with_pasted_spaces(
      R"(^(?:\e\[[\d;]*m)?\((?:EngineCore_(?:DP)?|Worker_[TP]P|VllmWorker (?:rank=|TP))(\d{1,6}) pid=\d+\)(?:\e\[[\d;]*m)?(?: |$))");
  if (const auto found = contains(line.substr(0, 48), "pid=") ? engine.search(line) : std::nullopt)
    return RankLabel{parse_number<int>((*found)[1]).value_or(0), found->front().size()};
  if (const auto found = contains(line.substr(0, 96), "|") ? replica.search(line) : std::nullopt)
    return RankLabel{parse_number<int>((*found)[1]).value_or(1) - 1, found->front().size()};
  return std::nullopt;
}

std::set<int> ranks_in(std::string_view text) {
  constexpr int least_lines = 3;
  std::map<int, int> lines;
  std::set<int> ranks;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view line = first_line(text.substr(at));
    at += line.size() + 1;
    const std::optional<RankLabel> label = rank_label_of(line);
    if (label && ++lines[label->rank] == least_lines) ranks.insert(label->rank);
  }
  return ranks;
}

std::map<std::optional<int>, std::vector<std::uint32_t>> lines_by_rank(std::string_view text) {
  std::map<std::optional<int>, std::vector<std::uint32_t>> starts;
  std::optional<int> rank;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view line = first_line(text.substr(at));
    const std::optional<RankLabel> label = rank_label_of(line);
    // What a rank writes over its own progress bar gets no second label.
    if (label || at == 0 || text[at - 1] != '\r')
      rank = label ? std::optional(label->rank) : std::nullopt;
    if (const std::size_t skipped = label ? label->length : 0; line.size() > skipped)
      starts[rank].push_back(static_cast<std::uint32_t>(at + skipped));
    at += line.size() + 1;
  }
  return starts;
}

}  // namespace tensorpath

#include "ingest/profiles/tables/line_prefix.hpp"

#include "core/base/text.hpp"

namespace tensorpath {

void LinePrefix::learn(std::string_view line, std::string_view start) {
  const std::size_t at = line.find(start);
  prefix_ = at == std::string_view::npos ? "" : trim(line.substr(0, at));
}

void LinePrefix::learn_before_cell(std::string_view header, std::size_t first_name) {
  const auto unpadded = [](std::string_view text) {
    return text.substr(0, text.find_last_not_of(' ') + 1);
  };
  std::string_view before = unpadded(header.substr(0, first_name));
  if (before.ends_with('"')) before = unpadded(before.substr(0, before.size() - 1));
  const std::string_view last = before.substr(before.empty() ? 0 : before.size() - 1);
  constexpr std::string_view separators = ",;\t|";
  const std::string_view rest = header.substr(first_name);
  const bool is_last = rest.find_first_of(separators) == std::string_view::npos;
  const bool is_columns = contains(separators, last) && (is_last || contains(rest, last));
  prefix_ = is_columns ? "" : trim(before);
}

std::string_view LinePrefix::strip(std::string_view line) const {
  std::string_view rest = trim(line);
  for (std::string_view wanted = prefix_; !wanted.empty();) {
    if (rest.empty() || (is_digit(wanted[0]) ? !is_digit(rest[0]) : wanted[0] != rest[0]))
      return line;
    for (std::string_view* text : {&wanted, &rest}) {
      const std::size_t length =
          is_digit(text->front()) ? text->find_first_not_of("0123456789") : 1;
      text->remove_prefix(skip_space(*text, std::min(length, text->size())));
    }
  }
  return prefix_.empty() ? line : rest;
}

}  // namespace tensorpath

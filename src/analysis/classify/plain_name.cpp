#include "analysis/classify/plain_name.hpp"

#include <algorithm>

#include "core/base/text.hpp"
#include "core/patterns/pattern.hpp"

namespace tensorpath {
namespace {

// Far past the parts that tell anything, and it bounds the time that a pattern can take.
constexpr std::size_t longest_name = 8192;

/// Takes a length-prefixed identifier off the front of `rest`.
std::string_view take_identifier(std::string_view& rest) {
  std::size_t length = 0;
  for (; !rest.empty() && is_digit(rest.front()); rest.remove_prefix(1)) {
    length = std::min((length * 10) + static_cast<std::size_t>(rest.front() - '0'), longest_name);
  }
  const std::string_view identifier = rest.substr(0, length);
  rest.remove_prefix(identifier.size());
  return identifier;
}

std::string from_mangled(std::string_view rest) {
  // Literals and back references hold digits that are not lengths.
  static const Pattern not_a_name(R"(^(L[a-z]n?\d+E|[STA][0-9A-Z]{0,3}_|\d+E(?![a-z])|Ut\d*_))");
  std::string name;
  const bool nested = rest.starts_with('N') || rest.starts_with("ZN");
  rest.remove_prefix(std::min(rest.find_first_not_of("NZLK"), rest.size()));
  while (!rest.empty() && is_digit(rest.front()) && (nested || name.empty())) {
    const std::string_view part = take_identifier(rest);
    if (!part.starts_with("_GLOBAL__N")) name.append(name.empty() ? "" : "::").append(part);
    if (rest.starts_with('L')) rest.remove_prefix(1);
  }
  name += '<';
  if (rest.starts_with("If")) name += "float,";
  if (rest.starts_with("Id")) name += "double,";
  while (!rest.empty()) {
    if (const auto skipped = not_a_name.search(rest)) {
      rest.remove_prefix(skipped->front().size());
    } else if (is_digit(rest.front())) {
      name.append(take_identifier(rest)).append(",");
    } else {
      rest.remove_prefix(1);
    }
  }
  return name;
}

}  // namespace

std::string plain_name(std::string_view name) {
  name = trim(name.substr(0, longest_name));
  if (name.starts_with("_Z")) return from_mangled(name.substr(2));
  static const Pattern return_type(R"(^(void |(std::)?enable_if<.*?>::type ))");
  static const Pattern anonymous(R"(\(anonymous namespace\)::|<unnamed>::|_GLOBAL__N_\w*::)");
  if (const auto found = return_type.search(name)) name.remove_prefix(found->front().size());
  std::string plain;
  while (const auto found = anonymous.search(name)) {
    const auto at = static_cast<std::size_t>(found->front().data() - name.data());
    plain += name.substr(0, at);
    name.remove_prefix(at + found->front().size());
  }
  plain += name;
  std::ranges::replace(plain, '(', '<');
  replace_all(plain, "\u2026", "...");
  return plain;
}

}  // namespace tensorpath

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <nlohmann/json.hpp>

#include "analysis/rules/rule.hpp"
#include "core/base/spelling.hpp"
#include "core/base/text.hpp"
#include "output/text/wording.hpp"
#include "tensorpath/tensorpath.hpp"

namespace tensorpath {
namespace {

using RuleList = std::vector<const Rule*>;

std::array<std::pair<std::string_view, std::string_view>, 4> sections_of(const Rule& rule) {
  return {
      {{"Cause", rule.cause}, {"Fires", rule.fires}, {"Saving", rule.saving}, {"Fix", rule.fix}}};
}

std::string rules_as_json(const RuleList& rules) {
  auto list = nlohmann::ordered_json::array();
  for (const Rule* rule : rules) {
    list.push_back({{"id", rule->id}, {"summary", rule->summary}});
    for (const auto& [title, text] : sections_of(*rule)) list.back()[to_lower(title)] = text;
    list.back()["before"] = rule->example.before;
    list.back()["after"] = rule->example.after;
  }
  return nlohmann::ordered_json{{"schema", 1}, {"rules", list}}.dump(2) + "\n";
}

std::string rules_as_markdown(const RuleList& rules) {
  std::string page =
      "# Rules\n\nEach finding comes from one of these rules. \"The model\" in a saving is the "
      "cost model.\n";
  for (const Rule* rule : rules) {
    page += fmt::format("\n## `{}`: {}\n\n", rule->id, rule->summary);
    for (const auto& [title, text] : sections_of(*rule))
      page += fmt::format("- **{}.** {}\n", title, fmt::join(wrap(text, 86), "\n  "));
    const auto& [before, after, language] = rule->example;
    page += fmt::format("\n```{}\n# Before\n{}\n# After\n{}\n```\n", language, before, after);
  }
  return page;
}

std::string code_as_text(std::string_view title, std::string_view code) {
  std::string indented(code);
  replace_all(indented, "\n", "\n        ");
  return fmt::format("\n{:8}{}\n", title, indented);
}

std::string rules_as_text(const RuleList& rules) {
  std::string page;
  for (const Rule* rule : rules) page += fmt::format("{:22}{}\n", rule->id, rule->summary);
  if (rules.size() > 1) return page + "\n`tensorpath rules ID` explains one.\n";
  for (const auto& [title, text] : sections_of(*rules.front()))
    page += fmt::format("\n{:8}{}\n", title, fmt::join(wrap(text, 90), "\n        "));
  const FixExample& example = rules.front()->example;
  page += code_as_text("Before", example.before) + code_as_text("After", example.after);
  return page;
}

}  // namespace

Result<std::string> describe_rules(std::string_view id, Format format) {
  RuleList rules;
  std::vector<std::string> ids;
  for (const Rule* rule : all_rules()) {
    if (id.empty() || rule->id == to_lower(id)) rules.push_back(rule);
    ids.emplace_back(rule->id);
  }
  if (rules.empty())
    return Error{fmt::format("no rule is called \"{}\"{}; the rules are {}", printable(id),
                             did_you_mean(id, ids), join_list(ids))};
  if (format != Format::text && format != Format::json && format != Format::markdown)
    return Error{"the rules come as text, json or markdown"};
  if (format == Format::json) return rules_as_json(rules);
  return format == Format::markdown ? rules_as_markdown(rules) : rules_as_text(rules);
}

}  // namespace tensorpath

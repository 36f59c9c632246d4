#include "output/text/findings_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "core/base/text.hpp"
#include "output/text/wording.hpp"

namespace tensorpath {
namespace {

std::vector<std::string> where_lines(const Finding& finding, const Profile& profile, bool all) {
  constexpr std::size_t longest_name = 70;
  if (!all) {
    const std::size_t others = finding.ops.size() - 1;
    return {describe_op(finding.ops.front(), longest_name) +
            (others > 0 ? fmt::format(", and {} more", others) : "")};
  }
  std::vector<std::string> lines;
  lines.reserve(finding.ops.size());
  for (const FindingOp& op : finding.ops) {
    lines.push_back(fmt::format(
        "{}{}{}{}", describe_op(op, longest_name),
        profile.has_counts() ? ": " + count_of(op.calls, "call") : "",
        profile.has_times() ? ", " + format_time(op.time_us) : "",
        op.peak_share ? fmt::format(", {} of peak", format_share(*op.peak_share)) : ""));
  }
  return lines;
}

PrintedTable where_table(const Finding& finding, const Profile& profile, bool all) {
  const std::size_t shown = std::min(finding.ops.size(), all ? SIZE_MAX : 3);
  PrintedTable table{{{"Where", false}, {"Calls"}, {"Time"}, {"Of peak"}}};
  for (const FindingOp& op : std::span(finding.ops).first(shown)) {
    table.add({describe_op(op, 100), count_cell(profile, op.calls), time_cell(profile, op.time_us),
               op.peak_share ? format_share(*op.peak_share) : ""});
  }
  table.add_rest(finding.ops.size() - shown, 0);
  return table;
}

/// A fix is given only once, unless it is one line that a rule gives for several places.
std::vector<std::string> fix_once(const std::vector<Finding>& findings, std::size_t index) {
  const std::vector<std::string>& fix = findings[index].fix;
  for (std::size_t i = 0; i < index && !fix.empty(); ++i) {
    const std::vector<std::string>& earlier = findings[i].fix;
    const bool is_other_rule = findings[i].rule != findings[index].rule;
    if (earlier == fix && (is_other_rule || fix.size() > 1))
      return {fmt::format("As for {}.", i + 1)};
    if (is_other_rule && !earlier.empty() && earlier.front() == fix.front()) {
      std::vector<std::string> lines = fix;
      lines.front() =
          fmt::format("{} for {}.", earlier.size() > 1 ? "The first line" : "As", i + 1);
      return lines;
    }
  }
  return fix;
}

/// The fixes that pay only after this one.
std::vector<std::string> then_lines(const std::vector<Finding>& findings, const Finding& first,
                                    const Profile& profile) {
  std::vector<std::string> lines;
  if (&*std::ranges::find(findings, first.rule, &Finding::rule) != &first) return lines;
  for (std::size_t i = 0; i < findings.size(); ++i) {
    const Finding& later = findings[i];
    if (!later.later_saving_us || later.after.empty() || later.after.back() != first.rule) continue;
    lines.push_back(fmt::format("{}, {}, would save about {} more{}.", i + 1, later.rule,
                                format_time(*later.later_saving_us), step_suffix(profile)));
  }
  return lines;
}

}  // namespace

std::string finding_title(const Explanation& explanation, std::size_t index) {
  return fmt::format("{}. {}", index + 1,
                     headline(explanation.diagnosis.findings[index], explanation.profile));
}

void print_finding(Printer& out, const Explanation& explanation, std::size_t index, bool all) {
  const std::vector<Finding>& findings = explanation.diagnosis.findings;
  const Finding& finding = findings[index];
  const Profile& profile = explanation.profile;
  out.heading(2, finding_title(explanation, index), finding.rule);
  out.paragraph(finding.why + qualifiers(finding, profile), "   ");
  std::vector<std::string> where = describe_places(finding, all);
  if (out.is_terminal() && !finding.ops.empty())
    std::ranges::move(where_lines(finding, profile, all), std::back_inserter(where));
  if (!where.empty()) out.labelled("   Where  ", where);
  out.labelled("   Fix    ", out.is_terminal() ? fix_once(findings, index) : finding.fix);
  if (!finding.check.empty()) out.labelled("   Check  ", {finding.check});
  if (const std::vector<std::string> next = then_lines(findings, finding, profile); !next.empty())
    out.labelled("   Then   ", next);
  if (!out.is_terminal() && !finding.ops.empty()) out.table(where_table(finding, profile, all));
}

void print_notes(Printer& out, const std::vector<std::string>& notes) {
  if (notes.empty()) return;
  if (out.is_terminal()) {
    out.gap();
    for (const std::string& note : notes) out.paragraph(note, "Note  ");
  } else {
    out.heading(2, "Notes", {});
    for (const std::string& note : notes) out.bullet(note);
  }
}

void print_findings(Printer& out, const Explanation& explanation, bool all) {
  for (std::size_t i = 0; i < explanation.diagnosis.findings.size(); ++i)
    print_finding(out, explanation, i, all);
  print_notes(out, explanation.diagnosis.notes);
}

}  // namespace tensorpath

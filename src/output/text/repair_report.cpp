#include "output/text/repair_report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/text.hpp"
#include "output/text/wording.hpp"

namespace tensorpath {
namespace {

struct RepairItem {
  std::string label;
  std::string words;
  std::vector<std::string> layers;
  int repeats = 1;
};

std::string repair_verdict(const Repair& repair) {
  const std::string files = join_list(repair.files);
  if (repair.changes.empty())
    return files.empty()
               ? "Nothing is worth changing."
               : fmt::format("Nothing is worth changing. Wrote the model as it was to {}.", files);
  const std::string changes = count_of(std::ssize(repair.changes), "change");
  return files.empty() ? fmt::format("Found {}. Nothing is written without -o OUT.onnx.", changes)
                       : fmt::format("Made {}, and wrote {}.", changes, files);
}

std::vector<RepairItem> repair_items(const Repair& repair, bool all) {
  constexpr std::size_t most_listed = 6;
  std::vector<RepairItem> items;
  const auto append = [&](std::vector<RepairItem> some) {
    const std::size_t hidden = all ? 0 : some.size() - std::min(some.size(), most_listed);
    some.resize(some.size() - hidden);
    if (hidden > 0)
      some.push_back({some.back().label, fmt::format("{} more, which --all shows.", hidden)});
    items.insert(items.end(), some.begin(), some.end());
  };
  std::vector<Rewritten> changes = repair.changes;
  std::ranges::stable_sort(changes, std::greater{}, [](const Rewritten& change) {
    return change.before_us.value_or(0) - change.after_us.value_or(0);
  });
  std::vector<RepairItem> made;
  for (const Rewritten& change : changes) {
    const std::string words = fmt::format("{} {}", change.what, change.gain);
    auto same = std::ranges::find(made, words, &RepairItem::words);
    if (same == made.end()) same = made.insert(same, {"Changed", words, {}, 0});
    same->layers.insert(same->layers.end(), change.layers.begin(), change.layers.end());
    ++same->repeats;
  }
  for (RepairItem& item : made) {
    if (item.repeats > 1) item.words = fmt::format("{} times, each: {}", item.repeats, item.words);
  }
  append(std::move(made));
  std::vector<RepairItem> left;
  left.reserve(repair.left.size());
  for (const LeftAlone& entry : repair.left)
    left.push_back(
        {"Left",
         fmt::format("{}{} {}.", count_of(std::ssize(entry.layers), "layer"),
                     entry.layers.size() > 1 ? ", each because" : ", because", entry.why),
         entry.layers});
  append(std::move(left));
  return items;
}

std::string name_layers(std::vector<std::string> names, bool all) {
  constexpr std::size_t most_named = 3;
  if (!all && names.size() > most_named) {
    const std::size_t others = names.size() - (most_named - 1);
    names.resize(most_named);
    names.back() = fmt::format("{} more", others);
  }
  for (std::string& name : names) name = shorten(name, all ? 200 : 55);
  return join_list(names);
}

Json standing_json(const ModelStanding& standing, bool has_dla) {
  return {{"time_us", number_or_null(standing.time_us)},
          {"fallbacks", standing.fallbacks},
          {"subgraphs", has_dla ? Json(standing.subgraphs) : Json()},
          {"crossings", has_dla ? Json(standing.crossings) : Json()}};
}

}  // namespace

std::vector<std::string> repair_summary(const Repair& repair, bool has_dla) {
  std::vector<std::string> lines{repair_verdict(repair)};
  if (!repair.checked.empty()) lines.push_back(repair.checked);
  const ModelStanding& before = repair.before;
  const ModelStanding& after = repair.after;
  std::vector<std::string> parts;
  const auto compare = [&](std::string_view what, int was, int is) {
    if (was != is) parts.push_back(fmt::format("{} from {} to {}", what, was, is));
  };
  if (before.time_us && after.time_us)
    parts.push_back(fmt::format("time from about {} to {}", format_time(*before.time_us),
                                format_time(*after.time_us)));
  compare(has_dla ? "layers on the GPU" : "matrix layers off Tensor Cores", before.fallbacks,
          after.fallbacks);
  if (has_dla) compare("DLA subgraphs", before.subgraphs, after.subgraphs);
  if (has_dla) compare("crossings", before.crossings, after.crossings);
  if (!repair.changes.empty() && !parts.empty())
    lines.push_back(fmt::format("Predicted: {}.", fmt::join(parts, "; ")));
  lines.insert(lines.end(), repair.notes.begin(), repair.notes.end());
  return lines;
}

void print_repair(Printer& out, const Repair& repair, bool has_dla, bool all) {
  const std::vector<std::string> summary = repair_summary(repair, has_dla);
  if (out.is_terminal()) {
    out.labelled({}, summary);
  } else {
    out.line(fmt::format("{}", fmt::join(summary, " ")));
  }
  const std::vector<RepairItem> items = repair_items(repair, all);
  if (!items.empty()) out.gap();
  for (const RepairItem& item : items) {
    const std::string where = name_layers(item.layers, all);
    if (out.is_terminal()) {
      out.paragraph(item.words, fmt::format("{:9}", item.label));
      if (!item.layers.empty()) out.paragraph(where, "  where  ");
    } else {
      out.bullet({{.text = item.label, .bold = true},
                  {" " + item.words + (item.layers.empty() ? "" : " Where: " + where)}});
    }
  }
  out.gap();
  if (repair.changes.empty()) return;
  out.line("With these changes:");
  out.gap();
}

Json repair_json(const Repair& repair, bool has_dla) {
  Json changes = Json::array();
  for (const Rewritten& change : repair.changes)
    changes.push_back({{"rewrite", change.rewrite},
                       {"layers", change.layers},
                       {"what", change.what},
                       {"gain", change.gain},
                       {"before_us", number_or_null(change.before_us)},
                       {"after_us", number_or_null(change.after_us)}});
  Json left = Json::array();
  for (const LeftAlone& entry : repair.left)
    left.push_back({{"layers", entry.layers}, {"why", entry.why}});
  return {{"files", repair.files},
          {"checks", repair.checks},
          {"checked", text_or_null(repair.checked)},
          {"before", standing_json(repair.before, has_dla)},
          {"after", standing_json(repair.after, has_dla)},
          {"changes", changes},
          {"left", left},
          {"notes", repair.notes}};
}

}  // namespace tensorpath

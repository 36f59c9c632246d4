#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <new>
#include <set>

#include "base/input_error.hpp"
#include "base/text.hpp"
#include "collect/collector.hpp"
#include "devices/catalogue.hpp"
#include "readers/read.hpp"
#include "report/explanation.hpp"
#include "rules/diagnose.hpp"
#include "tensorpath/tensorpath.hpp"

namespace tensorpath {
namespace {

std::optional<Device> chosen_device(const std::string& query) {
  if (query.empty()) return std::nullopt;
  const std::vector<Device> found = find_devices(query);
  if (found.size() == 1) return found.front();
  if (found.empty()) {
    // Enough is known of an unlisted GTX 16 or its kin.
    Device unlisted = complete_device({.name = query});
    if (unlisted.tensor_cores == false) return unlisted;
    throw InputError(fmt::format(
        "no device in the catalogue matches \"{}\"; try a model such as T4, A100, H100 or RTX 4090",
        query));
  }
  std::vector<std::string> names;
  names.reserve(found.size());
  for (const Device& device : found) names.push_back(device.name);
  throw InputError(fmt::format("the device \"{}\" could be {}", query, join_list(names, "or")));
}

Framework chosen_framework(const std::string& id) {
  if (id.empty()) return Framework::unknown;
  if (const auto framework = enum_named<Framework>(framework_ids, to_lower(id))) return *framework;
  throw InputError(fmt::format("no framework is called \"{}\"; use {}", id,
                               join_list({framework_ids.begin() + 1, framework_ids.end()}, "or")));
}

void read_all(const std::vector<std::string>& paths, Collector& collector) {
  std::set<std::filesystem::path> seen;
  for (const std::string& path : paths) {
    const std::string label = path == "-" ? "standard input" : path;
    collector.set_warning_prefix(paths.size() > 1 ? label + ": " : "");
    std::error_code missing;
    const std::filesystem::path canonical = std::filesystem::canonical(path, missing);
    if (!seen.insert(missing ? std::filesystem::path(path) : canonical).second) {
      collector.warning("named twice, and counted once");
      continue;
    }
    try {
      read_profile(open_file(path), collector);
    } catch (const InputError& error) {
      throw InputError(fmt::format("{}: {}", label, error.what()));
    }
  }
  collector.set_warning_prefix("");
  if (collector.profile().work.empty()) {
    collector.warning(
        "no GPU kernels were recorded; in PyTorch, profile with activities=[ProfilerActivity.CPU, "
        "ProfilerActivity.CUDA]");
  }
}

}  // namespace

std::string_view version() { return TENSORPATH_VERSION; }

Result<Report> explain(const std::vector<std::string>& paths, const ExplainOptions& options) {
  try {
    if (paths.empty()) return Error{"no profile was named"};
    const Framework framework = chosen_framework(options.framework);
    Collector collector(chosen_device(options.device));
    read_all(paths, collector);
    return Report(std::make_shared<const Explanation>(
        Explanation{paths, collector.profile(), collector.timeline(),
                    diagnose(collector.profile(), framework)}));
  } catch (const InputError& error) {
    return Error{printable(error.what())};
  } catch (const std::bad_alloc&) {
    return Error{"there is not enough memory for this input"};
  }
}

std::string Report::render(const RenderOptions& options) const {
  switch (options.format) {
    case Format::json:
      return render_json(*content_);
    case Format::markdown:
      return render_markdown(*content_, options.all);
    case Format::csv:
      return render_csv(*content_);
    default:
      return render_text(*content_, options.all, options.colour);
  }
}

std::vector<std::string> Report::warnings() const {
  std::vector<std::string> lines = content_->profile.warnings;
  for (std::string& line : lines) line = printable(line);
  return lines;
}

}  // namespace tensorpath

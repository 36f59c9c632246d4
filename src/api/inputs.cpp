#include "api/inputs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/input_error.hpp"
#include "machine_code/cubin.hpp"
#include "readers/input/unpack.hpp"
#include "readers/read.hpp"

namespace tensorpath {
namespace {

namespace fs = std::filesystem;

struct Input {
  std::string path;
  bool from_folder = false;
};

void add_folder(const std::string& folder, std::vector<Input>& inputs) {
  std::set<std::string> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code ignored;
    if (entry->is_regular_file(ignored) && !entry->path().filename().string().starts_with('.'))
      files.insert(entry->path());
  }
  if (error || files.empty())
    throw InputError(fmt::format(
        "{}: {}", folder,
        error ? error.message() : "this folder has no files, and subfolders are not searched"));
  for (const std::string& file : files) inputs.push_back({file, true});
}

bool holds_cubin(const Input& input) {
  std::error_code ignored;
  if (input.path == "-" || !fs::is_regular_file(input.path, ignored)) return false;
  try {
    return machine_code::is_cubin(unpack(open_file(input.path)).peek(64));
  } catch (const InputError&) {
    return false;  // reading it will say why
  }
}

std::vector<Input> files_of(const std::vector<std::string>& paths) {
  std::vector<Input> inputs;
  for (const std::string& path : paths) {
    std::error_code ignored;
    if (path != "-" && fs::is_directory(path, ignored)) {
      add_folder(path, inputs);
    } else {
      inputs.push_back({path});
    }
  }
  // Cubins go first, as evidence for the others' kernels.
  if (inputs.size() > 1) std::ranges::stable_partition(inputs, holds_cubin);
  return inputs;
}

}  // namespace

void read_inputs(const std::vector<std::string>& paths, Collector& collector) {
  const std::vector<Input> inputs = files_of(paths);
  std::set<fs::path> seen;
  std::string first_refusal;
  bool any_read = false;
  for (const auto& [path, from_folder] : inputs) {
    const std::string label = path == "-" ? "standard input" : path;
    collector.set_warning_prefix(inputs.size() > 1 ? label + ": " : "");
    std::error_code missing;
    const fs::path canonical = fs::canonical(path, missing);
    if (!seen.insert(missing ? fs::path(path) : canonical).second) {
      collector.warning("named twice, and counted once");
      continue;
    }
    try {
      read_profile(open_file(path), collector);
      any_read = true;
    } catch (const InputError& error) {
      const std::string refusal = fmt::format("{}: {}", label, error.what());
      if (!from_folder) throw InputError(refusal);
      if (first_refusal.empty()) first_refusal = "no file in the folder could be read; " + refusal;
      collector.warning(fmt::format("not read: {}", error.what()));
    }
  }
  if (!any_read) throw InputError(first_refusal);
  collector.set_warning_prefix("");
  collector.finish();
}

}  // namespace tensorpath

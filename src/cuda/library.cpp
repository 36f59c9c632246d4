#include "cuda/library.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <algorithm>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "cuda/error.hpp"

namespace tensorpath::cuda {
namespace {

using Folders = std::vector<std::filesystem::path>;

Folders listed_in(const char* variable) {
  const std::string list = environment(variable);
  Folders folders;
  for (const std::string_view folder : split(list, ':')) {
    if (!folder.empty()) folders.emplace_back(folder);
  }
  return folders;
}

Folders children_of(const std::filesystem::path& folder, std::string_view prefix = {}) {
  Folders children;
  std::error_code error;
  for (std::filesystem::directory_iterator child(folder, error), end; !error && child != end;
       child.increment(error)) {
    if (child->path().filename().string().starts_with(prefix)) children.push_back(child->path());
  }
  std::ranges::sort(children);
  return children;
}

/// The environments of Python that are active, or first on the PATH.
Folders python_prefixes() {
  Folders prefixes = listed_in("VIRTUAL_ENV");
  std::ranges::copy(listed_in("CONDA_PREFIX"), std::back_inserter(prefixes));
  for (const std::filesystem::path& folder : listed_in("PATH")) {
    std::error_code ignored;
    if (!folder.is_absolute() || !exists(folder / "python3", ignored)) continue;
    prefixes.push_back(folder / "..");
    break;
  }
  return prefixes;
}

/// The empty path stands for the loader's own search.
Folders search_path() {
  Folders folders = listed_in("TENSORPATH_CUDA_PATH");
  for (const std::filesystem::path& prefix : python_prefixes()) {
    for (const std::filesystem::path& python : children_of(prefix / "lib", "python3")) {
      for (const std::filesystem::path& wheel : children_of(python / "site-packages/nvidia"))
        folders.push_back(wheel / "lib");
    }
  }
  for (const std::filesystem::path& conda : listed_in("CONDA_PREFIX"))
    folders.push_back(conda / "lib");
  folders.emplace_back();
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    for (const std::filesystem::path& toolkit : listed_in(variable))
      folders.push_back(toolkit / "lib64");
  }
  folders.emplace_back("/usr/local/cuda/lib64");
  return folders;
}

}  // namespace

Library::Library(const std::vector<std::string>& files, std::string_view remedy) {
  for (const std::string& file : files) {
    handle_ = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (handle_ != nullptr) return;
  }
  std::string obstacle;
  for (const std::filesystem::path& folder : search_path()) {
    for (const std::string& file : files) {
      handle_ = dlopen((folder / file).c_str(), RTLD_LAZY);
      if (handle_ != nullptr) return;
      std::error_code ignored;
      if (!folder.empty() && exists(folder / file, ignored))
        obstacle = fmt::format(" ({})", dlerror());  // NOLINT(concurrency-mt-unsafe): per thread
    }
  }
  throw Failure(fmt::format("cannot load {}{}: {}", join_list(files, "or"), obstacle, remedy));
}

void* Library::find(const char* name) const { return dlsym(handle_, name); }

void* Library::require(const char* name) const {
  void* address = find(name);
  if (address == nullptr)
    throw Failure(fmt::format("{} is too old: it lacks {}", path().string(), name));
  return address;
}

std::filesystem::path Library::path() const {
  link_map* map = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

}  // namespace tensorpath::cuda

#include "base/disk_cache.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <random>
#include <sstream>

#include "base/environment.hpp"
#include "base/hash.hpp"

namespace tensorpath {
namespace {

std::filesystem::path default_cache_folder() {
  if (std::filesystem::path chosen = environment("TENSORPATH_CACHE"); !chosen.empty())
    return chosen;
  const std::filesystem::path standard = environment("XDG_CACHE_HOME");
  if (standard.is_absolute()) return standard / "tensorpath";
  const std::filesystem::path home = environment("HOME");
  return home.empty() ? home : home / ".cache/tensorpath";
}

/// An entry is this header, the whole key, and the value.
std::string entry_header(std::string_view key, std::string_view value) {
  return fmt::format("tensorpath cache 1 {} {}\n", hash_text(key), hash_text(value));
}

bool write_durably(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written <= 0) return false;
    bytes.remove_prefix(written);
  }
  return fsync(file) == 0;
}

/// A killed writer leaves its file behind.
void remove_abandoned(const std::filesystem::path& folder) {
  const auto long_ago = std::filesystem::file_time_type::clock::now() - std::chrono::hours(24);
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder, error), end; !error && file != end;
       file.increment(error)) {
    std::error_code gone;
    if (file->last_write_time(gone) < long_ago && !gone) std::filesystem::remove(*file, gone);
  }
}

}  // namespace

DiskCache::DiskCache() : folder_(default_cache_folder()) {}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (folder_.empty()) return std::nullopt;
  std::ostringstream bytes;
  bytes << std::ifstream(folder_ / (hash_text(key) + ".entry"), std::ios::binary).rdbuf();
  const std::string entry = std::move(bytes).str();
  const std::size_t key_at = entry_header(key, {}).size();
  if (entry.size() < key_at + key.size() || entry.compare(key_at, key.size(), key) != 0)
    return std::nullopt;
  std::string value = entry.substr(key_at + key.size());
  if (!entry.starts_with(entry_header(key, value))) return std::nullopt;
  return value;
}

void DiskCache::keep(std::string_view key, std::string_view value) const {
  if (folder_.empty()) return;
  const std::filesystem::path unfinished = folder_ / "tensorpath-unfinished";
  std::error_code error;
  std::filesystem::create_directories(unfinished, error);
  remove_abandoned(unfinished);
  std::random_device random;
  const std::filesystem::path draft = unfinished / fmt::format("{:08x}{:08x}", random(), random());
  // The umask decides who else may read it, as for a cache that is warmed in an image.
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
  if (file < 0) return;
  const bool written =
      write_durably(file, fmt::format("{}{}{}", entry_header(key, value), key, value));
  const bool closed = close(file) == 0;
  // A rename is atomic, so a reader sees the old entry or the new one, whole.
  if (written && closed)
    std::filesystem::rename(draft, folder_ / (hash_text(key) + ".entry"), error);
  if (!written || !closed || error) std::filesystem::remove(draft, error);
}

}  // namespace tensorpath

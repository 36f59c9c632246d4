#include "app/cli/destination.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <glob.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include "app/cli/output.hpp"
#include "capture/decoder/decoder.hpp"
#include "capture/format/encoder.hpp"
#include "capture/launcher/old_recording.hpp"
#include "capture/launcher/path_pattern.hpp"
#include "core/base/clock.hpp"
#include "core/base/environment.hpp"
#include "core/base/input_error.hpp"
#include "core/base/text.hpp"
#include "core/base/write_file.hpp"
#include "core/patterns/pattern.hpp"

namespace tensorpath::cli {
namespace {

std::optional<recording::ProcessRecord> process_in(const std::string& path) {
  try {
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
    Window window(open_file(path));
    if (!window.peek(recording::magic.size()).starts_with(recording::magic)) return std::nullopt;
    const std::optional<recording::Record> first = recording::Decoder(window).next();
    const auto* process = first ? std::get_if<recording::ProcessRecord>(&*first) : nullptr;
    return process != nullptr ? std::optional(*process) : std::nullopt;
  } catch (const InputError&) {
    return std::nullopt;
  }
}

bool has_end(const std::string& path) {
  const std::string end = recording::end_chunk();
  std::string last(end.size(), ' ');
  std::ifstream file(path, std::ios::binary);
  return file.seekg(-std::ssize(last), std::ios::end).read(last.data(), std::ssize(last)) &&
         last == end;
}

bool has_steps(const std::string& path) try {
  Window window(open_file(path));
  recording::Decoder decoder(window);
  while (const std::optional<recording::Record> record = decoder.next()) {
    if (std::holds_alternative<recording::StepsRecord>(*record)) return true;
  }
  return false;
} catch (const InputError&) {
  return false;
}

/// With some slack, for a file server's clock.
bool written_since(const std::string& path, std::int64_t since_ns) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && status.st_mtim.tv_sec + 2 >= since_ns / second_ns;
}

std::string without_wildcards(std::string text) {
  for (const char* special : {"\\", "*", "?", "["})
    replace_all(text, special, fmt::format("\\{}", special));
  return text;
}

std::set<std::string> matches_of(const std::string& wildcards) {
  std::set<std::string> paths;
  glob_t found{};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread
  if (glob(wildcards.c_str(), GLOB_NOSORT, nullptr, &found) == 0)
    paths.insert(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

/// A recorder holds a lock on its file.
bool is_being_written(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const bool locked = file >= 0 && flock(file, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (file >= 0) close(file);
  return locked;
}

/// A file that the user renamed, even only by an ending, is one to keep.
bool is_recorders_name(std::string_view name, const recording::ProcessRecord& process) {
  static const Pattern mark(R"(^(\.\d+(-\d+)?)?$)");
  const std::string stem = fmt::format("{}-{}", process.host, process.pid);
  if (!name.ends_with(recording::extension)) return false;
  name.remove_suffix(recording::extension.size());
  return name.starts_with(stem) && mark.found_in(name.substr(stem.size()));
}

}  // namespace

Destination::Destination(const std::string& option) : shown_(option) {
  if (option == "-")
    throw InputError("a recording cannot go to standard output; name a file or a folder");
  if (const std::optional<Error> refusal = check_uncompressed(option))
    throw InputError(refusal->message);
  std::error_code ignored;
  if (option.ends_with('/') || std::filesystem::is_directory(record::own_path(option), ignored)) {
    folder_ = record::own_path(option);
    shown_ += fmt::format("{}%h-%p{}", option.ends_with('/') ? "" : "/", recording::extension);
  }
  std::string here = std::filesystem::current_path(ignored);
  replace_all(here, "%", "%%");
  pattern_ = record::own_path(shown_).starts_with('/') ? shown_ : here + "/" + shown_;
}

std::vector<std::string> Destination::candidates() const {
  const std::string wildcards =
      record::substitute(without_wildcards(shown_), [](char letter, const std::string& variable) {
        const std::string value = letter == 'q' ? environment(variable.c_str()) : "";
        return contains(value, "/") ? without_wildcards(value) : "*";
      });
  std::set<std::string> paths;
  for (const std::string& pattern :
       {wildcards, record::marked_path(wildcards, ".*"), wildcards + ".*"})
    paths.merge(matches_of(pattern));
  return {paths.begin(), paths.end()};
}

std::vector<std::string> Destination::earlier_run(bool overwrite) const {
  const auto check_replaceable = [&](const std::string& path, const std::string& refusal) {
    if (is_being_written(path))
      throw InputError(fmt::format("{} is being recorded right now", path));
    if (!overwrite)
      throw InputError(refusal + "; --force replaces it, or choose another place with -o");
    if (is_read_only(path)) throw InputError(path + " is read-only; choose another place with -o");
  };
  std::vector<std::string> names;
  if (!folder_) {
    const std::string path = record::own_path(shown_);
    if (std::error_code absent; !std::filesystem::is_regular_file(path, absent)) return names;
    if (!record::is_recording_or_empty(path))
      throw InputError(path + " exists, and is no recording; choose another place with -o");
    check_replaceable(path, path + " exists");
    return names;
  }
  for (const std::string& path : matches_of(without_wildcards(*folder_) + "/*")) {
    const std::string name = std::filesystem::path(path).filename();
    const std::optional<recording::ProcessRecord> process = process_in(path);
    if (!process || !is_recorders_name(name, *process)) continue;
    check_replaceable(path, *folder_ + " holds a recording");
    names.push_back(name);
  }
  // They travel in one environment variable, which Linux limits to 128 KiB.
  constexpr std::size_t most_bytes = 100'000;
  if (fmt::formatted_size("{}", fmt::join(names, "/")) > most_bytes)
    throw InputError(fmt::format("{} holds {} recordings, too many for --force; remove them first",
                                 *folder_, names.size()));
  return names;
}

Destination::Found Destination::find(const record::RecorderSettings& settings) const {
  Found found;
  std::set<std::uint32_t> ended;
  std::size_t files_ended = 0;
  std::size_t ranks = 0;
  for (const std::string& path : candidates()) {
    const std::optional<recording::ProcessRecord> process = process_in(path);
    const bool is_fellow_rank = process && process->rank && settings.job != settings.run &&
                                written_since(path, settings.started_ns);
    if (!process || (process->run != settings.run && !is_fellow_rank)) continue;
    found.paths.push_back(path);
    if (!has_end(path)) continue;
    ++files_ended;
    if (process->rank) ended.insert(*process->rank);
    ranks = std::max<std::size_t>(ranks, process->ranks.value_or(0));
  }
  found.ranks_ended = ended.size();
  found.is_complete = files_ended > 0 && files_ended == found.paths.size() && ended.size() >= ranks;
  return found;
}

bool Destination::Found::has_all_steps() const {
  return is_complete && std::ranges::any_of(paths, has_steps);
}

std::vector<std::string> Destination::shortest_name_for(
    const std::vector<std::string>& paths) const {
  if (!folder_) return paths;
  std::error_code error;
  const auto entries = std::distance(std::filesystem::directory_iterator(*folder_, error), {});
  return entries == std::ssize(paths) ? std::vector{*folder_} : paths;
}

}  // namespace tensorpath::cli

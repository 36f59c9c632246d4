#include "cli/output.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "api/inputs.hpp"
#include "base/environment.hpp"
#include "base/input_error.hpp"
#include "base/text.hpp"
#include "collect/summary_file.hpp"

namespace tensorpath::cli {
namespace {

namespace fs = std::filesystem;

std::error_code write_to(std::FILE* file, std::string_view content) {
  const bool written = file != nullptr &&
                       std::fwrite(content.data(), 1, content.size(), file) == content.size() &&
                       std::fflush(file) == 0;
  return written ? std::error_code() : std::error_code(errno, std::generic_category());
}

std::error_code write_file(const fs::path& path, const char* mode, std::string_view content) {
  std::FILE* file = std::fopen(path.c_str(), mode);
  std::error_code error = write_to(file, content);
  if (file != nullptr && std::fclose(file) != 0 && !error)
    error.assign(errno, std::generic_category());
  return error;
}

std::error_code replace_file(const fs::path& path, std::string_view content) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::exists(status) && !fs::is_regular_file(status))
    return write_file(path, "w", content);  // such as a pipe
  const fs::path target = fs::weakly_canonical(path, error);
  const fs::path draft = fmt::format("{}.{}.tmp", target.string(), getpid());
  if (!error) error = write_file(draft, "wx", content);
  if (!error && fs::exists(status)) fs::permissions(draft, status.permissions(), error);
  if (!error) fs::rename(draft, target, error);
  std::error_code ignored;
  if (error && error != std::errc::file_exists) fs::remove(draft, ignored);
  return error;
}

bool folder_has(const fs::path& folder, const fs::path& file) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::error_code absent;
    if (entry->is_regular_file(absent) && fs::equivalent(entry->path(), file, absent)) return true;
  }
  return false;
}

bool reads_as_input(const std::string& path) {
  try {
    NameCache names;
    read_inputs({path}, {}, names);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace

std::optional<Error> check_uncompressed(const std::string& path) {
  constexpr std::array endings{".gz", ".tgz", ".zst", ".zstd", ".bz2", ".xz", ".lz4", ".zip"};
  const std::string ending = to_lower(fs::path(path).extension().string());
  if (std::ranges::find(endings, ending) == endings.end()) return std::nullopt;
  return Error{fmt::format(
      "tensorpath does not compress what it writes; name {} without its {}, and compress it "
      "afterwards",
      printable(path), ending)};
}

Format Output::chosen_format() const {
  if (format.empty() && to_lower(path).ends_with(".perfetto.json")) return Format::perfetto;
  const std::string name =
      format.empty() ? to_lower(fs::path(path).extension().string()) : "." + format;
  if (name == ".html" || name == ".htm") return Format::html;
  if (name == ".perfetto" || name == ".pftrace" || name == ".perfetto-trace")
    return Format::perfetto;
  if (name == ".json") return Format::json;
  if (name == ".csv") return Format::csv;
  return name == ".md" || name == ".markdown" ? Format::markdown : Format::text;
}

bool Output::wants_timeline() const {
  return chosen_format() == Format::html || chosen_format() == Format::perfetto;
}

std::vector<std::string> report_formats() {
  return {"text", "json", "markdown", "csv", "html", "perfetto"};
}

bool shows_colour(int descriptor) {
  return isatty(descriptor) != 0 && environment("NO_COLOR").empty() &&
         environment("TERM") != "dumb";
}

bool Output::wants_colour() const { return is_stdout() && shows_colour(STDOUT_FILENO); }

std::optional<Error> Output::check(const std::vector<std::string>& inputs) const {
  if (is_stdout()) return std::nullopt;
  for (const std::string& input : inputs) {
    std::error_code absent;
    // A folder may also hold the last report, or the summary that is being added to.
    if (fs::equivalent(input == "-" ? "/dev/stdin" : input, path, absent) ||
        (format != "summary" && folder_has(input, path) && reads_as_input(path))) {
      return Error{fmt::format("-o would overwrite the input {}", printable(path))};
    }
  }
  return check_uncompressed(path);
}

std::optional<Error> Output::check_replaces_summary() const {
  std::error_code absent;
  if (is_stdout() || !fs::is_regular_file(path, absent) || fs::is_empty(path, absent))
    return std::nullopt;
  if (is_summary_file(path)) return std::nullopt;
  return Error{fmt::format("-o would overwrite {}, which is not a summary", printable(path))};
}

std::optional<Error> Output::write(std::string_view content) const {
  if (std::optional<Error> refusal = check_uncompressed(path)) return refusal;
  const std::error_code error =
      is_stdout() ? write_to(stdout, content) : replace_file(path, content);
  if (!error) return std::nullopt;
  return Error{fmt::format("cannot write {}: {}", is_stdout() ? "the output" : printable(path),
                           error.message())};
}

}  // namespace tensorpath::cli

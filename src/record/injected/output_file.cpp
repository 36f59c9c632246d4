#include "record/injected/output_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>

#include "base/clock.hpp"
#include "record/injected/guest.hpp"
#include "record/path_pattern.hpp"

namespace tensorpath::record {
namespace {

bool same_file(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

}  // namespace

OutputFile::OutputFile(const Settings& settings)
    : path_(own_path(settings.output)),
      overwrite_(settings.overwrite),
      started_ns_(settings.started_ns) {}

/// Spares what another process of this job has written, or still writes: that one holds a lock.
void OutputFile::remove_if_old() const {
  const int old = open(path_.c_str(), O_WRONLY | O_CLOEXEC | O_NONBLOCK);
  if (old < 0) return;
  struct stat opened{};
  struct stat named{};
  const bool in_use = flock(old, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  if (!in_use && fstat(old, &opened) == 0 && stat(path_.c_str(), &named) == 0 &&
      same_file(opened, named) && S_ISREG(opened.st_mode) &&
      (opened.st_mtim.tv_sec * second_ns) + opened.st_mtim.tv_nsec < started_ns_) {
    unlink(path_.c_str());
  }
  close(old);
}

void OutputFile::adopt(int opened) {
  if (opened < 0) throw std::system_error(errno, std::generic_category());
  // If the program closed its standard output, what it prints must not land here.
  descriptor_ = opened > STDERR_FILENO ? opened : fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (descriptor_ != opened) close(opened);
  flock(descriptor_, LOCK_EX | LOCK_NB);
  fstat(descriptor_, &identity_);
}

void OutputFile::create() {
  constexpr int most_tries = 100;
  constexpr int flags = O_WRONLY | O_APPEND | O_CLOEXEC;
  const std::string wanted = path_;
  std::error_code ignored;  // open() gives the reason
  std::filesystem::create_directories(std::filesystem::path(wanted).parent_path(), ignored);
  if (overwrite_) remove_if_old();
  int opened = std::filesystem::is_character_file(wanted, ignored)
                   ? open(wanted.c_str(), flags)
                   : open(wanted.c_str(), flags | O_CREAT | O_EXCL, 0666);
  for (int tries = 0; opened < 0 && errno == EEXIST && tries < most_tries; ++tries) {
    path_ = marked_path(wanted,
                        fmt::format(".{}{}", getpid(), tries > 0 ? fmt::format("-{}", tries) : ""));
    opened = open(path_.c_str(), flags | O_CREAT | O_EXCL, 0666);
  }
  adopt(opened);
  if (path_ != wanted) warn(fmt::format("{} is taken, so this process writes {}", wanted, path_));
}

void OutputFile::append(std::string_view bytes) {
  if (!exists()) create();
  // Some programs close every descriptor, and its number may now be a file of theirs.
  struct stat now{};
  if (fstat(descriptor_, &now) != 0 || !same_file(now, identity_))
    adopt(open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (const std::error_code error = write_quietly(descriptor_, bytes))
    throw std::system_error(error);
}

}  // namespace tensorpath::record

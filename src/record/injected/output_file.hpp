#pragma once

#include <sys/stat.h>

#include <string>
#include <string_view>

#include "record/settings.hpp"

namespace tensorpath::record {

/// One process's recording, created by the first append. Errors are std::system_error.
class OutputFile {
 public:
  explicit OutputFile(const Settings& settings);

  void append(std::string_view bytes);
  [[nodiscard]] bool exists() const { return descriptor_ >= 0; }
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  void create();
  void adopt(int opened);
  void remove_if_old() const;

  std::string path_;
  bool overwrite_;
  std::int64_t started_ns_;
  int descriptor_ = -1;
  struct stat identity_{};
};

}  // namespace tensorpath::record

#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tensorpath::test {

/// A folder of its own, removed afterwards.
class Scratch {
 public:
  Scratch() {
    std::string pattern = std::filesystem::temp_directory_path() / "tensorpath-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
    folder_ = pattern;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }
  [[nodiscard]] std::string path(std::string_view name) const { return folder_ / name; }
  [[nodiscard]] std::string write(std::string_view name, std::string_view content) const;

 private:
  std::filesystem::path folder_;
};

inline void write_file(const std::string& path, std::string_view content) {
  std::ofstream(path, std::ios::binary) << content;
}

inline std::string Scratch::write(std::string_view name, std::string_view content) const {
  write_file(path(name), content);
  return path(name);
}

inline std::string read_file(const std::string& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

/// A program's standard error, less the line that LeakSanitizer prints when the kernel is still
/// taking a thread apart at exit. That happens by chance, to joined threads too, and is no leak.
inline std::string read_errors(const std::string& path) {
  std::string text = read_file(path);
  for (std::size_t at = 0;
       (at = text.find("==Unable to get registers from thread ")) != std::string::npos;) {
    const std::size_t start = text.rfind("==", at - 1);
    text.erase(start, text.find('\n', at) + 1 - start);
  }
  return text;
}

}  // namespace tensorpath::test

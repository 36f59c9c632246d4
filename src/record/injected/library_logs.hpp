#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/library.hpp"

namespace tensorpath::record {

/// The switches of cuBLASLt's and cuDNN's logs, in the copies that the program has loaded.
class LibraryLogs {
 public:
  using MatmulListener = void (*)(int level, const char* function, const char* message);
  /// Each line of the message ends in a NUL, and an empty line ends it.
  using CudnnListener = void (*)(int severity, void* user, const void* details,
                                 const char* message);

  LibraryLogs(MatmulListener on_matmul, CudnnListener on_cudnn);

  /// Looks for libraries that were loaded since the last time. Returns a warning for each whose
  /// log the user has claimed.
  std::vector<std::string> attach();
  void turn(bool on);

 private:
  [[nodiscard]] bool cudnn_log_is_free() const;

  MatmulListener on_matmul_;
  CudnnListener on_cudnn_;
  // Read once, as the program may change its environment on another thread.
  bool user_logs_matmuls_;
  bool user_logs_cudnn_;
  bool on_ = false;
  bool found_cublaslt_ = false;
  bool found_cudnn_ = false;
  std::optional<cuda::Library> cublaslt_;
  std::optional<cuda::Library> cudnn_;
};

}  // namespace tensorpath::record

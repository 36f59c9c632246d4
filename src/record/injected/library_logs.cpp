#include "record/injected/library_logs.hpp"

#include <cstdio>

#include "base/environment.hpp"

namespace tensorpath::record {
namespace {

bool is_switched_on(const char* variable) {
  const std::string value = environment(variable);
  return !value.empty() && value != "0";
}

std::optional<cuda::Library> loaded_with(const char* function, const char* newer,
                                         const char* older) {
  for (const char* file : {newer, older}) {
    const auto library = cuda::Library::if_loaded(file);
    if (library && library->find(function) != nullptr) return library;
  }
  return std::nullopt;
}

}  // namespace

LibraryLogs::LibraryLogs(MatmulListener on_matmul, CudnnListener on_cudnn)
    : on_matmul_(on_matmul),
      on_cudnn_(on_cudnn),
      user_logs_matmuls_(is_switched_on("CUBLASLT_LOG_LEVEL") ||
                         is_switched_on("CUBLASLT_LOG_MASK")),
      user_logs_cudnn_(is_switched_on("CUDNN_LOGLEVEL_DBG") ||
                       is_switched_on("CUDNN_LOGINFO_DBG")) {}

bool LibraryLogs::cudnn_log_is_free() const {
  unsigned mask = 0;
  void* user = nullptr;
  CudnnListener listener = nullptr;
  return cudnn_ &&
         cuda::Function<int(unsigned*, void**, CudnnListener*)>(*cudnn_, "cudnnGetCallback")(
             &mask, &user, &listener) == 0 &&
         (listener == nullptr || listener == on_cudnn_);
}

std::vector<std::string> LibraryLogs::attach() {
  std::vector<std::string> warnings;
  if (!found_cublaslt_) {
    cublaslt_ = loaded_with("cublasLtLoggerSetCallback", "libcublasLt.so.13", "libcublasLt.so.12");
    found_cublaslt_ = cublaslt_.has_value();
    if (cublaslt_ && user_logs_matmuls_) {
      warnings.emplace_back(
          "cuBLASLt's log is in use, so matmuls have no shapes; unset CUBLASLT_LOG_LEVEL and "
          "CUBLASLT_LOG_MASK");
      cublaslt_.reset();
    } else if (cublaslt_) {
      // Otherwise every message also goes to the program's standard output.
      cuda::Function<int(std::FILE*)>(*cublaslt_, "cublasLtLoggerSetFile")(nullptr);
      cuda::Function<int(MatmulListener)>(*cublaslt_, "cublasLtLoggerSetCallback")(on_matmul_);
      turn(on_);
    }
  }
  if (!found_cudnn_) {
    cudnn_ = loaded_with("cudnnSetCallback", "libcudnn.so.9", "libcudnn.so.8");
    found_cudnn_ = cudnn_.has_value();
    if (cudnn_ && (user_logs_cudnn_ || !cudnn_log_is_free())) {
      warnings.emplace_back(
          "cuDNN's log is in use, so convolutions have no shapes; unset CUDNN_LOGLEVEL_DBG");
      cudnn_.reset();
    } else if (cudnn_) {
      turn(on_);
    }
  }
  return warnings;
}

void LibraryLogs::turn(bool on) {
  constexpr int cublaslt_trace = 2;
  constexpr unsigned cudnn_info = 8;
  on_ = on;
  if (cublaslt_)
    cuda::Function<int(int)>(*cublaslt_, "cublasLtLoggerSetMask")(on ? cublaslt_trace : 0);
  // The listener stays, for a thread that is in the middle of a message.
  if (cudnn_ && cudnn_log_is_free()) {
    cuda::Function<int(unsigned, void*, CudnnListener)>(*cudnn_, "cudnnSetCallback")(
        on ? cudnn_info : 0, nullptr, on_cudnn_);
  }
}

}  // namespace tensorpath::record

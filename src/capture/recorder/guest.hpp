#pragma once

#include <cerrno>
#include <csignal>
#include <functional>
#include <string_view>
#include <system_error>

/// How the recorder behaves inside someone else's process.
namespace tensorpath::record {

/// Runs `work` for a caller that must see no exception and no change to errno.
void guarded(auto work) noexcept {
  const int caller_errno = errno;
  try {
    work();
  } catch (...) {  // NOLINT(bugprone-empty-catch): a launch that is lost is counted as such
  }
  errno = caller_errno;
}

/// Blocks every signal. Threads started meanwhile keep them blocked, and so never take one that
/// is meant for the program.
class SignalsBlocked {
 public:
  SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked();

 private:
  sigset_t before_{};
};

/// Runs `work` on a thread that then sleeps until the process is gone. One that ended during
/// exit() could make the program's LeakSanitizer complain on its standard error.
void start_thread(const char* name, std::function<void()> work);

/// Writes everything, and raises no SIGPIPE or SIGXFSZ.
std::error_code write_quietly(int descriptor, std::string_view bytes);

/// One line on standard error.
void warn(std::string_view message);

/// Linux's number for the calling thread.
int thread_id();

/// Whether this is one of the threads on which PyTorch runs the backward pass.
bool on_gradient_thread();

}  // namespace tensorpath::record

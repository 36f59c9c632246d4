#include "capture/recorder/guest.hpp"

#include <fmt/format.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "core/base/text.hpp"

namespace tensorpath::record {
namespace {

thread_local int cached_thread_id = 0;
// The thread that forks has another number in the child.
[[maybe_unused]] const int forgets_on_fork =
    pthread_atfork(nullptr, nullptr, [] { cached_thread_id = 0; });

}  // namespace

SignalsBlocked::SignalsBlocked() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before_);
}

SignalsBlocked::~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

void start_thread(const char* name, std::function<void()> work) {
  const SignalsBlocked blocked;
  std::thread([name, work = std::move(work)] {
    pthread_setname_np(pthread_self(), name);
    work();
    for (;;) pause();
  }).detach();
}

std::error_code write_quietly(int descriptor, std::string_view bytes) {
  const SignalsBlocked blocked;
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written > 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
      continue;
    }
    const int error = written == 0 ? EIO : errno;
    if (error == EINTR) continue;
    if (error == EPIPE || error == EFBIG) {
      sigset_t raised;
      sigemptyset(&raised);
      sigaddset(&raised, error == EPIPE ? SIGPIPE : SIGXFSZ);
      const timespec at_once{};
      sigtimedwait(&raised, nullptr, &at_once);
    }
    return {error, std::generic_category()};
  }
  return {};
}

void warn(std::string_view message) {
  // With nowhere to warn, there is nothing more to do.
  [[maybe_unused]] const std::error_code ignored = write_quietly(
      STDERR_FILENO,
      fmt::format("tensorpath: warning: process {}: {}\n", getpid(), printable(message)));
}

int thread_id() {
  // Packages are built for glibc 2.28, which has no gettid().
  if (cached_thread_id == 0) cached_thread_id = static_cast<int>(syscall(SYS_gettid));
  return cached_thread_id;
}

bool on_gradient_thread() {
  thread_local const bool answer = [] {
    std::array<char, 17> name{};
    prctl(PR_GET_NAME, name.data());
    return std::string_view(name.data()).starts_with("pt_autograd");
  }();
  return answer;
}

}  // namespace tensorpath::record

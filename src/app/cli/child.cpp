#include "app/cli/child.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <system_error>

#include "core/base/numbers.hpp"
#include "core/base/text.hpp"

namespace tensorpath::cli {
namespace {

constexpr int cannot_execute = 126;
constexpr int not_found = 127;

sigset_t signal_set(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  return set;
}

/// Standard input and output get /dev/null, so that no file takes their numbers.
void let_go_of_descriptors(int kept) {
  std::vector<int> descriptors;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end;
       !error && entry != end; entry.increment(error))
    descriptors.push_back(parse_number<int>(entry->path().filename().string()).value_or(kept));
  for (const int descriptor : descriptors) {
    if (descriptor != kept && descriptor != STDERR_FILENO) close(descriptor);
  }
  for (int null = 0; null >= 0 && null <= STDOUT_FILENO;)
    null = open("/dev/null", O_RDWR | O_CLOEXEC);
}

/// A child that does not outlive a SIGKILL of this process.
pid_t fork_bound() {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) _exit(1);
  return child;
}

/// Tells a signal for this process alone from one for its whole group, as a terminal, mpirun and
/// Slurm send. The command has had that one already, and many take a second as "quit now".
class Witness {
 public:
  /// The signals in question must be blocked.
  Witness() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
    pid_ = fork_bound();
    close(ends[pid_ == 0 ? 0 : 1]);
    socket_ = ends[pid_ == 0 ? 1 : 0];
    if (pid_ == 0) serve();
  }
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;
  ~Witness() {
    close(socket_);
    if (pid_ > 0 && kill(pid_, SIGKILL) == 0) waitpid(pid_, nullptr, 0);
  }

  /// It may have been stopped with the group.
  void resume() const {
    if (pid_ > 0) kill(pid_, SIGCONT);
  }

  [[nodiscard]] int descriptor() const { return socket_; }

  [[nodiscard]] bool also_got(int signal) const {
    bool answer = false;
    return send(socket_, &signal, sizeof signal, MSG_NOSIGNAL) > 0 &&
           recv(socket_, &answer, sizeof answer, 0) > 0 && answer;
  }

 private:
  [[noreturn]] void serve() const {
    // So that pkill, with or without -f, passes it by.
    prctl(PR_SET_NAME, "signal witness");
    std::fill_n(program_invocation_name, std::strlen(program_invocation_name), '-');
    let_go_of_descriptors(socket_);
    if (socket_ != STDERR_FILENO) close(STDERR_FILENO);
    for (int signal = 0; recv(socket_, &signal, sizeof signal, MSG_WAITALL) > 0;) {
      const sigset_t one = signal_set({signal});
      const timespec grace{.tv_nsec = 50'000'000};
      const bool got = sigtimedwait(&one, nullptr, &grace) == signal;
      send(socket_, &got, sizeof got, MSG_NOSIGNAL);
    }
    _exit(0);
  }

  pid_t pid_ = -1;
  int socket_ = -1;
};

/// A shell sees only this process, so it stops when the command does. Not for SIGSTOP, whose sender
/// would resume the command alone.
void stop_like(int wait_status) {
  if (WSTOPSIG(wait_status) == SIGSTOP) return;
  const sigset_t one = signal_set({WSTOPSIG(wait_status)});
  std::raise(WSTOPSIG(wait_status));
  pthread_sigmask(SIG_UNBLOCK, &one, nullptr);
  pthread_sigmask(SIG_BLOCK, &one, nullptr);
}

int wait_and_forward(pid_t child, const Witness& witness, const sigset_t& watched,
                     std::function<bool()> meanwhile) {
  constexpr timespec a_while{.tv_nsec = 250'000'000};
  for (int status = 0;;) {
    const pid_t changed = waitpid(child, &status, WNOHANG | WUNTRACED);
    if (changed != 0 && (changed < 0 || !WIFSTOPPED(status))) return status;
    if (changed != 0) stop_like(status);
    const int signal = sigtimedwait(&watched, nullptr, meanwhile ? &a_while : nullptr);
    if (signal < 0 && meanwhile && meanwhile()) {
      meanwhile = nullptr;
      // A report that could not be written must not end the command.
      const sigset_t raised = signal_set({SIGPIPE, SIGXFSZ});
      for (const timespec at_once{}; sigtimedwait(&raised, nullptr, &at_once) > 0;) {
      }
    }
    if (signal <= 0 || signal == SIGCHLD) continue;
    if (signal == SIGCONT) witness.resume();
    if (signal == SIGCONT || !witness.also_got(signal) || getpgid(child) != getpgrp())
      kill(child, signal);
  }
}

}  // namespace

void become(const std::vector<std::string>& command) {
  std::vector<std::string> words = command;
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execvp(arguments.front(), arguments.data());
  const int error = errno;
  std::cerr << "tensorpath: cannot run " << printable(command.front()) << ": "
            << std::generic_category().message(error) << '\n';
  _exit(error == ENOENT ? not_found : cannot_execute);
}

int run_child(const std::vector<std::string>& command, bool let_go,
              std::function<bool()> meanwhile) {
  sigset_t watched;
  sigfillset(&watched);
  sigset_t before;
  pthread_sigmask(SIG_BLOCK, &watched, &before);
  const auto on_child_before = std::signal(SIGCHLD, SIG_DFL);
  int status = 0;
  {
    const Witness witness;
    const pid_t child = fork_bound();
    if (child <= 0) {  // without a child, the command runs with no report
      std::signal(SIGCHLD, on_child_before);
      pthread_sigmask(SIG_SETMASK, &before, nullptr);
      become(command);
    }
    if (let_go) let_go_of_descriptors(witness.descriptor());
    status = wait_and_forward(child, witness, watched, std::move(meanwhile));
  }
  // What ended the command must not end its report too. The next signal may.
  for (const timespec at_once{}; sigtimedwait(&watched, nullptr, &at_once) > 0;) {
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return status;
}

bool never_started(int wait_status) {
  return WIFEXITED(wait_status) &&
         (WEXITSTATUS(wait_status) == cannot_execute || WEXITSTATUS(wait_status) == not_found);
}

void exit_like(int wait_status) {
  if (WIFEXITED(wait_status)) _exit(WEXITSTATUS(wait_status));
  const int signal = WTERMSIG(wait_status);
  prctl(PR_SET_DUMPABLE, 0);  // our core would replace the command's
  std::signal(signal, SIG_DFL);
  const sigset_t one = signal_set({signal});
  pthread_sigmask(SIG_UNBLOCK, &one, nullptr);
  std::raise(signal);
  _exit(128 + signal);
}

}  // namespace tensorpath::cli

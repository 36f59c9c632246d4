#pragma once

#include <functional>
#include <string>
#include <vector>

/// Running the user's command as if tensorpath were not in between.
namespace tensorpath::cli {

/// Replaces this process. If that fails, says why and exits as a shell would.
[[noreturn]] void become(const std::vector<std::string>& command);

/// Runs the command, passes signals on to it, and returns its status as waitpid() gives it. With
/// `let_go`, this process keeps only standard error open, so that a pipe ends when the command
/// closes it. `meanwhile` is called a few times a second, until it returns true.
int run_child(const std::vector<std::string>& command, bool let_go,
              std::function<bool()> meanwhile);

/// Whether the command could not be started at all.
bool never_started(int wait_status);

/// Ends this process the way that the child ended.
[[noreturn]] void exit_like(int wait_status);

}  // namespace tensorpath::cli

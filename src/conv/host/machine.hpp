#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "conv/recipes/task.hpp"

// What this process may use of the machine.
namespace tensorpath::conv::host {

/// Whole CPUs, rounded up, under the tightest quota of this process's cgroup and those above it.
/// `root` is for tests.
std::optional<int> container_cpus(const std::filesystem::path& root = "/");

/// OpenMP's count for the calling thread, but at most the container's CPUs.
int default_threads();

/// The machine's memory, or the container's if that is less.
Index usable_memory(const std::filesystem::path& root = "/");

/// One thread's share of the level 2 cache.
Index cache_bytes();

std::string cpu_name();

}  // namespace tensorpath::conv::host

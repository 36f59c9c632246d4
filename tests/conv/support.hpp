#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "../scratch.hpp"
#include "conv/implementations.hpp"
#include "reference.hpp"

namespace tensorpath::conv::testing {

inline constexpr Target turing{75, 40, 65536};
inline constexpr Target ampere{80, 108, 166912};
inline constexpr Target hopper{90, 132, 232448};
inline constexpr Target blackwell{120, 170, 101376};

using test::read_file;
using test::Scratch;
using test::write_file;

/// Runs a program, and gives its standard output. Throws if it fails.
std::string output_of(const std::vector<std::string>& command, const std::string& input = {});

/// Compiles a recipe for the CPU with one of the main files of tests/emulator, and runs it.
std::string run_emulated(const Recipe& recipe, std::string_view main_file,
                         const std::string& input);

/// Each kernel's name in a cubin, and whether it holds a matrix instruction.
std::map<std::string, bool> kernels_in(std::string_view cubin);

Task task_of(const Problem& problem, Pass pass = Pass::forward, bool strict = false);
const Implementation& implementation_named(std::string_view name);
/// Empty if the implementation declines.
std::vector<Sketch> sketches_of(std::string_view name, const Task& task, const Target& target);

/// TENSORPATH_PROBLEMS, for a longer or shorter run of the random tests.
std::uint32_t problem_count(std::uint32_t otherwise);

}  // namespace tensorpath::conv::testing

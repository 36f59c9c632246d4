#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "../scratch.hpp"
#include "kernels/conv_gpu/implementations.hpp"
#include "reference.hpp"

namespace tensorpath::conv::testing {

inline constexpr GpuTarget turing{75, 40, 65536};
inline constexpr GpuTarget ampere{80, 108, 166912};
inline constexpr GpuTarget ada{89, 142, 101376};
inline constexpr GpuTarget hopper{90, 132, 232448};
inline constexpr GpuTarget blackwell{120, 170, 101376};

using test::read_file;
using test::Scratch;
using test::write_file;

/// Runs a program, and gives its standard output. Throws if it fails.
std::string output_of(const std::vector<std::string>& command, const std::string& input = {});

/// Compiles a recipe for the CPU with one of the main files of tests/kernels/emulator, and runs it.
std::string run_emulated(const Recipe& recipe, std::string_view main_file,
                         const std::string& input);

/// A struct or a number, as such a main file reads it.
template <typename Value>
std::string text_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}
std::string text_of(const std::vector<double>& values, Type type);
Bytes bytes_of_text(std::string_view text);

/// So few multiprocessors that each thread block has several items, even of a small problem.
GpuTarget shrunk(GpuTarget target);
/// A convolution's results on the emulator.
std::vector<double> emulate(const Example& example, const Task& task, Recipe recipe);

/// What a recipe's kernels are given. They are launched as its `shape` says.
struct EmulatedTensors {
  std::vector<double> first, second, bias;
  std::array<Bytes, 10> extras;
  Index results = 0;  ///< Or 0, for the first tensor in place.
};

/// The results and the statistics.
std::pair<std::vector<double>, Bytes> emulate(const EmulatedTensors& tensors, const Task& task,
                                              Recipe recipe);

/// With a bias, a ReLU, and the padding that keeps the size.
Problem layer(Index batch, Index in, Index out, std::vector<Index> input, Index taps,
              Index stride = 1, Index dilation = 1, Index groups = 1, Type type = Type::fp16,
              Layout layout = Layout::channels_last);

/// Each kernel's name in a cubin, and whether it holds a matrix instruction.
std::map<std::string, bool> kernels_in(std::string_view cubin);

Task task_of(const Problem& problem, Pass pass = Pass::forward, bool strict = false);
const Implementation& implementation_named(std::string_view name);
/// Empty if the implementation declines.
std::vector<Sketch> sketches_of(std::string_view name, const Task& task, const GpuTarget& target);

/// TENSORPATH_PROBLEMS, for a longer or shorter run of the random tests.
std::uint32_t problem_count(std::uint32_t otherwise);

}  // namespace tensorpath::conv::testing

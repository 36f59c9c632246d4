#include "support.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>

#include "base/environment.hpp"
#include "base/hash.hpp"
#include "base/numbers.hpp"
#include "conv/recipes/source.hpp"
#include "machine_code/cubin.hpp"

namespace tensorpath::conv::testing {

std::string output_of(const std::vector<std::string>& command, const std::string& input) {
  const Scratch scratch;
  write_file(scratch.folder() / "0", input);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const int file : {0, 1, 2}) {
    posix_spawn_file_actions_addopen(
        &files, file, (scratch.folder() / std::to_string(file)).c_str(), O_RDWR | O_CREAT, 0600);
  }
  std::vector<std::string> words = command;
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  pid_t child = 0;
  int status = posix_spawnp(&child, arguments[0], &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (status == 0) waitpid(child, &status, 0);
  if (status != 0)
    throw std::runtime_error(command[0] +
                             " failed: " + read_file(scratch.folder() / "2").substr(0, 3000));
  return read_file(scratch.folder() / "1");
}

std::string run_emulated(const Recipe& recipe, std::string_view main_file,
                         const std::string& input) {
  const Scratch scratch;
  const std::string source = fmt::format("{}{}#include \"primitives.cuh\"\n{}#include \"{}\"\n",
                                         recipe.macros, data::common_cuh, recipe.body, main_file);
  write_file(scratch.folder() / "kernel.cpp", source);
  output_of({TENSORPATH_CXX, "-std=c++20", "-Og", "-w", "-I",
             TENSORPATH_SOURCE_DIR "/tests/emulator", scratch.folder() / "kernel.cpp",
             TENSORPATH_EMULATOR, "-static-libstdc++", "-o", scratch.folder() / "kernel"});
  if (const std::string folder = environment("TENSORPATH_KERNEL_SOURCES"); !folder.empty())
    write_file(folder + "/" + hash_text(recipe.body) + ".cpp", source);
  return output_of({scratch.folder() / "kernel"}, input);
}

std::map<std::string, bool> kernels_in(std::string_view cubin) {
  std::map<std::string, bool> kernels;
  for (const machine_code::CompiledKernel& kernel : machine_code::scan_cubin(cubin))
    kernels.emplace(kernel.name, kernel.code && !kernel.code->matrix.empty());
  return kernels;
}

Task task_of(const Problem& problem, Pass pass, bool strict) {
  return std::get<Task>(make_task(problem, pass, strict));
}

const Implementation& implementation_named(std::string_view name) {
  return *std::ranges::find(implementation_list(), name, &Implementation::name);
}

std::vector<Sketch> sketches_of(std::string_view name, const Task& task, const Target& target) {
  const Sketches sketches = implementation_named(name).sketch(task, target);
  const auto* list = std::get_if<std::vector<Sketch>>(&sketches);
  return list == nullptr ? std::vector<Sketch>{} : *list;
}

std::uint32_t problem_count(std::uint32_t otherwise) {
  return parse_number<std::uint32_t>(environment("TENSORPATH_PROBLEMS")).value_or(otherwise);
}

}  // namespace tensorpath::conv::testing

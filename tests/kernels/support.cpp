#include "support.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "core/base/environment.hpp"
#include "core/base/hash.hpp"
#include "core/base/numbers.hpp"
#include "emulator/machine.hpp"
#include "hardware/cubin/cubin.hpp"
#include "kernels/common/source.hpp"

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
             TENSORPATH_SOURCE_DIR "/tests/kernels/emulator", scratch.folder() / "kernel.cpp",
             TENSORPATH_EMULATOR, "-static-libstdc++", "-o", scratch.folder() / "kernel"});
  if (const std::string folder = environment("TENSORPATH_KERNEL_SOURCES"); !folder.empty())
    write_file(folder + "/" + hash_text(recipe.body) + ".cpp", source);
  return output_of({scratch.folder() / "kernel"}, input);
}

std::string text_of(const std::vector<double>& values, Type type) {
  const Bytes bytes = encode(values, type);
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Bytes bytes_of_text(std::string_view text) {
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

GpuTarget shrunk(GpuTarget target) {
  target.sms = 2;
  return target;
}

std::vector<double> emulate(const Example& example, const Task& task, Recipe recipe) {
  return emulate({example.first, example.second, example.bias, {}, task.result_elements()}, task,
                 std::move(recipe))
      .first;
}

std::pair<std::vector<double>, Bytes> emulate(const EmulatedTensors& tensors, const Task& task,
                                              Recipe recipe) {
  const LaunchShape& shape = recipe.shape;
  recipe.macros +=
      fmt::format("#define CONVOLVES {:d}\n#define PACKS {:d}\n#define FINISHES {:d}\n",
                  shape.convolve.blocks > 0, recipe.pack.blocks > 0, shape.finish.blocks > 0);
  Bytes first = encode(tensors.first, task.type);
  Bytes second = encode(tensors.second, task.type);
  const Bytes bias = encode(tensors.bias, task.type);
  if (task.swaps_operands && !second.empty()) std::swap(first, second);
  if (recipe.pack.blocks == 0 && task.bias) {
    second.resize(plain_bias_offset(task));
    second.insert(second.end(), bias.begin(), bias.end());
  }
  const auto grid = [](const cuda::Grid& g) {
    return emulator::Grid{g.blocks, g.threads, g.shared_bytes};
  };
  const auto map = [](const std::optional<cuda::TensorMapShape>& m) {
    return m ? emulator::Map{m->element_bytes, m->swizzled, m->sizes,
                             m->stride_bytes,  m->box,      m->steps}
             : emulator::Map{};
  };
  recipe.pack.blocks = std::min<Index>(recipe.pack.blocks, 2);
  emulator::Job job{
      grid(shape.convolve),
      grid(recipe.pack),
      grid(shape.finish),
      {map(shape.first_map), map(shape.second_map)},
      std::ssize(first),
      std::ssize(second),
      std::ssize(bias),
      recipe.packed_bytes,
      shape.workspace_bytes,
      tensors.results > 0 ? tensors.results * task.element_bytes() : std::ssize(first),
      {std::bit_cast<KernelSizes::Flat>(shape.sizes)}};
  std::ranges::transform(tensors.extras, job.extra_bytes.begin(),
                         [](const Bytes& extra) { return std::ssize(extra); });
  job.in_place = tensors.results == 0;
  std::string input(reinterpret_cast<const char*>(&job), sizeof job);
  const auto append = [&](const Bytes& tensor) {
    input.append(reinterpret_cast<const char*>(tensor.data()), tensor.size());
  };
  for (const Bytes& tensor : {first, second, bias}) append(tensor);
  std::ranges::for_each(tensors.extras, append);
  const std::string output = run_emulated(recipe, "main.cuh", input);
  const auto bytes = std::as_bytes(std::span(output));
  const auto statistics = bytes.begin() + job.result_bytes;
  return {decode({bytes.begin(), statistics}, task.type), {statistics, bytes.end()}};
}

Problem layer(Index batch, Index in, Index out, std::vector<Index> input, Index taps, Index stride,
              Index dilation, Index groups, Type type, Layout layout) {
  return {.batch = batch,
          .in_channels = in,
          .out_channels = out,
          .input = std::move(input),
          .kernel = {taps},
          .stride = {stride},
          .dilation = {dilation},
          .padding = {dilation * (taps / 2)},
          .groups = groups,
          .type = type,
          .layout = layout,
          .bias = true,
          .relu = true};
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

std::vector<Sketch> sketches_of(std::string_view name, const Task& task, const GpuTarget& target) {
  const Sketches sketches = implementation_named(name).sketch(task, target);
  const auto* list = std::get_if<std::vector<Sketch>>(&sketches);
  return list == nullptr ? std::vector<Sketch>{} : *list;
}

std::uint32_t problem_count(std::uint32_t otherwise) {
  return parse_number<std::uint32_t>(environment("TENSORPATH_PROBLEMS")).value_or(otherwise);
}

}  // namespace tensorpath::conv::testing

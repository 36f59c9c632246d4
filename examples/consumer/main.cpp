// Explains the profiles that are named, and then sums neighbours with a convolution on the CPU.

#include <array>
#include <cstddef>
#include <iostream>
#include <tensorpath/conv.hpp>
#include <tensorpath/tensorpath.hpp>
#include <vector>

namespace conv = tensorpath::conv;

namespace {

int fail(const tensorpath::Error& error) {
  std::cerr << error.message << '\n';
  return 1;
}

}  // namespace

int main(int argc, char** argv) {
  const auto report = tensorpath::explain({argv + 1, argv + argc});
  if (const auto* error = std::get_if<tensorpath::Error>(&report)) return fail(*error);
  std::cout << std::get<tensorpath::Report>(report).render();

  const auto planned = conv::plan(
      {.in_channels = 1, .out_channels = 1, .input = {4}, .kernel = {2}, .type = conv::Type::fp32},
      {.tuning = conv::Tuning::none, .device = conv::Device::host});
  if (const auto* error = std::get_if<tensorpath::Error>(&planned)) return fail(*error);
  const auto& plan = std::get<conv::Plan>(planned);
  const std::array<float, 4> input{1, 2, 3, 4};
  const std::array<float, 2> weights{1, 1};
  std::array<float, 3> sums{};
  std::vector<std::byte> packed(plan.packed_bytes());
  std::vector<std::byte> workspace(plan.workspace_bytes());
  auto error = plan.pack(weights.data(), nullptr, packed.data(), nullptr);
  if (!error) error = plan.run(input.data(), packed.data(), sums.data(), workspace.data(), nullptr);
  if (error) return fail(*error);
  std::cout << "Sums: " << sums[0] << ' ' << sums[1] << ' ' << sums[2] << '\n';
}

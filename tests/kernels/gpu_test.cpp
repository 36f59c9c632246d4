// These need a GPU. scripts/test-gpu runs them alone.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <mutex>

#include "core/base/failure.hpp"
#include "gpu_support.hpp"
#include "hardware/cuda/library.hpp"
#include "kernels/common/choose.hpp"

namespace tensorpath::conv::testing {
namespace {

using ::testing::HasSubstr;

/// An example's tensors on the GPU.
struct Resident {
  Type type;
  cuda::Buffer first, second, bias, result, packed, workspace;
  bool packs;

  template <typename Sized>
  Resident(const Example& e, const Sized& sized)
      : type(e.problem.type),
        first(uploaded(e.first, type)),
        second(uploaded(e.second, type)),
        bias(uploaded(e.bias, type)),
        result(poisoned(e.exact.size() * (type == Type::tf32 ? 4 : 2))),
        packed(poisoned(sized.packed_bytes())),
        workspace(poisoned(sized.workspace_bytes())),
        packs(e.pass != Pass::weight_gradient) {}

  void launch(const Plan& plan, cuda::Stream stream) const {
    succeed(plan.pack(second.data(), bias.data(), packed.data(), stream));
    succeed(plan.run(first.data(), (packs ? packed : second).data(), result.data(),
                     workspace.data(), stream));
  }

  [[nodiscard]] std::vector<double> results() const {
    Bytes bytes(result.size());
    result.read(bytes);
    return decode(bytes, type);
  }
};

std::vector<double> results_of(const Plan& plan, const Example& example) {
  const Resident resident(example, plan);
  resident.launch(plan, nullptr);
  return resident.results();
}

std::vector<double> results_of(const Runner& runner, const Task& task, const Example& example) {
  const Resident r(example, runner);
  runner.pack(r.second.data(), r.bias.data(), r.packed.data(), nullptr);
  void* first = r.first.data();
  void* second = (r.packs ? r.packed : r.second).data();
  if (task.swaps_operands) std::swap(first, second);
  runner.run(first, second, r.result.data(), r.workspace.data(), nullptr);
  return r.results();
}

std::string fault_of(const Candidate& candidate, const Task& task,
                     std::span<const Example> examples, bool by_cudnn) {
  try {
    const std::unique_ptr<Runner> runner = candidate.build();
    std::string faults;
    for (const Example& example : examples) {
      const std::string fault = example.fault_in(results_of(*runner, task, example), by_cudnn);
      if (!fault.empty()) faults += fmt::format("{}: {}. ", &example - examples.data(), fault);
    }
    return faults;
  } catch (const Failure& failure) {
    // cuDNN lists engines that it then cannot build, and a plan passes over those.
    const std::string message = failure.what();
    return by_cudnn && message.find("NOT_SUPPORTED") != std::string::npos ? "" : message;
  }
}

class Gpu : public OnGpu {
 protected:
  /// One candidate of each implementation, or all of cuDNN's, on examples that may be changed.
  using Change = void (Example::*)(std::uint32_t);
  void check_random_problems(std::uint32_t count, double most_products, Change change);
};

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const Problem small_volume{.batch = 2,
                           .in_channels = 16,
                           .out_channels = 24,
                           .input = {9, 17, 20},
                           .kernel = {3},
                           .padding = {1},
                           .layout = Layout::channels_last,
                           .bias = true,
                           .relu = true};

void Gpu::check_random_problems(std::uint32_t count, double most_products, Change change) {
  std::mutex mutex;
  std::map<std::string_view, int> runs;
  const std::uint32_t first_seed = 1 + ::testing::GTEST_FLAG(random_seed);
  in_parallel(count, [&](std::uint32_t index) {
    const std::uint32_t seed = first_seed + index;
    const Problem problem = random_problem(seed, most_products);
    const auto pass = static_cast<Pass>(seed % 4 % 3);
    Example example(problem, pass, seed);
    if (change != nullptr) (example.*change)(seed);
    for (const Implementation& implementation : implementation_list()) {
      const Request own{task_of(problem, pass), gpu, target_for(implementation, problem.type, seed),
                        DiskCache("")};
      const Offer offer = implementation.offer(own);
      const auto* candidates = std::get_if<std::vector<Candidate>>(&offer);
      if (candidates == nullptr) continue;
      std::span<const Candidate> tried(*candidates);
      const bool unequal = problem.padding != problem.padding_after;
      if (implementation.name == "cudnn" && (unequal || seed % 7 == 0)) {
        tried = tried.first(std::min<std::size_t>(tried.size(), implementation.quick_count));
      } else {
        tried = tried.subspan(seed / 4 % std::min<std::size_t>(tried.size(), 8), 1);
      }
      for (const Candidate& candidate : tried) {
        EXPECT_EQ(fault_of(candidate, own.task, {&example, 1}, implementation.name == "cudnn"), "")
            << fmt::format("seed {}, pass {}, {}: {}; {}", seed, static_cast<int>(pass),
                           implementation.name, describe(problem), candidate.configuration);
      }
      const std::lock_guard lock(mutex);
      ++runs[implementation.name];
    }
  });
  for (const auto& [name, ran] : runs) fmt::print("{} ran {} problems\n", name, ran);
  EXPECT_EQ(runs["direct"], count);
}

TEST_F(Gpu, RandomProblemsMatchTheReferenceOnEveryImplementation) {
  check_random_problems(problem_count(500), 6e7, nullptr);
}

TEST_F(Gpu, ANanAnInfinityAnd6e4InOnePixelStayInsideItsWindows) {
  check_random_problems(problem_count(200), 2e7, &Example::spoil_pixel);
}

TEST_F(Gpu, HugeValuesInEitherTensorReachOnlyTheResultsThatDependOnThem) {
  check_random_problems(problem_count(300), 1e7, &Example::spoil);
}

// Random layers seldom have the aligned channels that cuDNN's fastest engines need.
TEST_F(Gpu, NoCudnnEngineSpreadsOrHidesANan) {
  const std::array layers{
      layer(2, 64, 64, {14, 14}, 3),
      layer(2, 64, 64, {14, 14}, 3, 1, 1, 1, Type::fp16, Layout::channels_first),
      layer(2, 32, 64, {15, 15}, 3, 2, 1, 1, Type::tf32),
      layer(2, 64, 64, {14, 14}, 3, 1, 1, 16),
      layer(2, 32, 32, {14, 14}, 5, 2, 1, 32),
      layer(1, 3, 32, {32, 32}, 7, 2),
      layer(1, 16, 16, {6, 8, 8}, 3, 1, 1, 1, Type::bf16),
      layer(2, 128, 64, {8, 8}, 1)};
  in_parallel(layers.size() * 3, [&](std::uint32_t index) {
    const Problem& problem = layers[index / 3];
    const auto pass = static_cast<Pass>(index % 3);
    const Request request{
        task_of(problem, pass), gpu, {gpu.architecture, gpu.sms, gpu.shared_bytes}, DiskCache("")};
    const Offer offer = implementation_named("cudnn").offer(request);
    const auto* candidates = std::get_if<std::vector<Candidate>>(&offer);
    if (candidates == nullptr) return;
    std::vector<Example> examples(8, Example(problem, pass));
    examples[0].spoil_pixel(index);
    for (std::uint32_t i = 1; i < examples.size(); ++i) examples[i].spoil((8 * index) + i);
    for (const Candidate& candidate :
         std::span(*candidates).first(std::min<std::size_t>(candidates->size(), 24))) {
      EXPECT_EQ(fault_of(candidate, request.task, examples, true), "") << fmt::format(
          "pass {}: {}; {}", static_cast<int>(pass), describe(problem), candidate.configuration);
    }
  });
}

TEST_F(Gpu, DefaultAndStrictPlansKeepHugeValuesWhereTheyBelong) {
  in_parallel(12, [&](std::uint32_t seed) {
    Example example(random_problem(1000 + seed, 4e6), static_cast<Pass>(seed % 3), seed);
    example.spoil_pixel(seed);
    const bool strict = seed % 4 == 0;
    const Plan made = value_of(plan(example.problem, {.pass = example.pass, .strict = strict}));
    EXPECT_EQ(example.fault_in(results_of(made, example), !strict), "")
        << describe(example.problem) << '\n'
        << made.explain();
  });
}

TEST_F(Gpu, APlanExplainsItselfAndIsRemembered) {
  const Plan first = value_of(plan(small_volume));
  EXPECT_EQ(std::ranges::count(first.verdicts(), true, &Verdict::chosen), 1);
  for (const std::string& name : implementations()) EXPECT_THAT(first.explain(), HasSubstr(name));
  for (const Verdict& verdict : first.verdicts()) EXPECT_EQ(verdict.reason.empty(), verdict.chosen);
  const Plan again = value_of(plan(small_volume));
  EXPECT_EQ(write_verdicts(again.verdicts()), write_verdicts(first.verdicts()));
  const Example example(small_volume, Pass::forward);
  EXPECT_EQ(example.fault_in(results_of(again, example)), "");
}

TEST_F(Gpu, EveryPassOfATransposedLayerRunsThroughThePublicInterface) {
  Problem problem = small_volume;
  problem.transposed = true;
  problem.stride = {1, 2, 2};
  problem.output_padding = {0, 1, 1};
  for (const Pass pass : {Pass::forward, Pass::data_gradient, Pass::weight_gradient}) {
    const Example example(problem, pass);
    EXPECT_EQ(example.fault_in(results_of(value_of(plan(problem, {.pass = pass})), example), true),
              "");
  }
}

TEST_F(Gpu, EveryImplementationCanBeCapturedInAGraph) {
  const cuda::Library driver({"libcuda.so.1"}, "");
  const cuda::Function<int(void*, int)> begin(driver, "cuStreamBeginCapture_v2");
  const cuda::Function<int(void*, void**)> end(driver, "cuStreamEndCapture");
  const cuda::Function<int(void**, void*, std::uint64_t)> instantiate(
      driver, "cuGraphInstantiateWithFlags");
  const cuda::Function<int(void*, void*)> launch(driver, "cuGraphLaunch");
  const std::shared_ptr<void> stream = cuda::make_stream();
  int captured = 0;
  for (const std::string& name : implementations()) {
    const Pass pass = name.starts_with("gradient") ? Pass::weight_gradient : Pass::forward;
    const auto made =
        plan(small_volume, {.pass = pass, .tuning = Tuning::none, .implementation = name});
    if (std::holds_alternative<Error>(made)) continue;
    const Example example(small_volume, pass);
    const Resident resident(example, std::get<Plan>(made));
    void* graph = nullptr;
    void* executable = nullptr;
    ASSERT_EQ(begin(stream.get(), 0), 0);
    resident.launch(std::get<Plan>(made), stream.get());
    ASSERT_EQ(end(stream.get(), &graph), 0) << name;
    EXPECT_TRUE(std::isnan(resident.results()[0])) << name << " ran outside the graph";
    ASSERT_EQ(instantiate(&executable, graph, 0), 0);
    ASSERT_EQ(launch(executable, stream.get()), 0);
    cuda::synchronize(stream.get());
    EXPECT_EQ(example.fault_in(resident.results()), "") << name;
    ++captured;
  }
  EXPECT_GE(captured, 4);
}

TEST_F(Gpu, BadPointersAndLimitsAreRefused) {
  const Plan made = value_of(plan(small_volume, {.tuning = Tuning::none}));
  const cuda::Buffer buffer(256);
  auto* at = static_cast<std::byte*>(buffer.data());
  const auto message = [](const std::optional<Error>& error) {
    return error.value_or(Error{}).message;
  };
  EXPECT_EQ(message(made.run(at + 2, at + 16, at + 32, nullptr, nullptr)),
            "first is not aligned to 16 bytes");
  EXPECT_EQ(message(made.pack(at, nullptr, at, nullptr)), "bias is null");
  EXPECT_THAT(message(made.run(at, at + 16, at, nullptr, nullptr)), HasSubstr("in place"));
  EXPECT_THAT(std::get<Error>(plan(small_volume, {.implementation = "gradient-mma"})).message,
              HasSubstr("only the weight gradient"));
  EXPECT_EQ(
      value_of(plan(small_volume,
                    {.pass = Pass::weight_gradient, .tuning = Tuning::none, .workspace_limit = 0}))
          .workspace_bytes(),
      0);
  Problem huge = small_volume;
  huge.batch = 1 << 22;
  EXPECT_THAT(std::get<Error>(plan(huge)).message, HasSubstr("too little GPU memory"));
}

TEST_F(Gpu, WithNoRoomToTimeAPlanSaysSoAndStillWorks) {
  Problem large = small_volume;
  large.batch = static_cast<Index>(gpu.memory_bytes / 3 / (Index{9} * 17 * 20 * 24 * 2));
  const cuda::Buffer hog(gpu.memory_bytes / 8 * 7);
  EXPECT_THAT(value_of(plan(large)).explain(), HasSubstr("not timed: too little GPU memory"));
}

/// A batch of identical images has identical results, so the last can be checked like the first.
TEST_F(Gpu, TensorsPast2To32ElementsAreRight) {
  if (gpu.memory_bytes < std::size_t{30} << 30) GTEST_SKIP() << "it needs 30 GiB of GPU memory";
  constexpr Index copies = (Index{1} << 17) + 3;
  for (const Layout layout : {Layout::channels_last, Layout::channels_first}) {
    const Problem one{.in_channels = 8,
                      .out_channels = 8,
                      .input = {64, 64},
                      .kernel = {3},
                      .padding = {1},
                      .layout = layout,
                      .bias = true,
                      .relu = true};
    Problem many = one;
    many.batch = copies;
    const Example example(one, Pass::forward);
    const Bytes image = encode(example.first, one.type);
    const cuda::Buffer input(copies * image.size());
    input.fill_with(image);
    for (const std::string& name : implementations()) {
      const auto made = plan(many, {.tuning = Tuning::none, .implementation = name});
      if (name != "halo-mma" && std::holds_alternative<Error>(made)) continue;
      const Resident r(example, value_of(made));
      const cuda::Buffer output = poisoned(input.size());
      succeed(value_of(made).pack(r.second.data(), r.bias.data(), r.packed.data(), nullptr));
      succeed(value_of(made).run(input.data(), r.packed.data(), output.data(), r.workspace.data(),
                                 nullptr));
      for (const Index index : {Index{0}, copies / 2, copies - 1}) {
        Bytes result(image.size());
        output.read(result, index * image.size());
        EXPECT_EQ(example.fault_in(decode(result, one.type)), "") << name << ", image " << index;
      }
    }
  }
}

}  // namespace
}  // namespace tensorpath::conv::testing

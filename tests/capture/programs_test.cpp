// Real programs, by their kernels and the libraries' logs alone: recorded now where there is a GPU,
// and from their stored recordings everywhere. tests/python/test_record_gpu.py has steps and ops.
#include <fmt/format.h>

#include <csignal>

#include "core/base/environment.hpp"
#include "support.hpp"

namespace tensorpath::test {
namespace {

using testing::Pair;

constexpr const char* wide_layer = "[8192 x 768] x [768 x 50257]";

void check_cuda(const Json& report) {
  EXPECT_EQ(launches_of(report, "first(__half const*, float*)", "matrix"), 5);
  EXPECT_EQ(launches_of(report, "second(float*)", "plain"), 5);
  EXPECT_THAT(calls_by_shape(report, "tf32-off"),
              ElementsAre(Pair("[2048 x 4096] x [4096 x 1024]", 1)));
  EXPECT_EQ(having(report["ranges"], "name", "replays").at(0)["launches"], 10);
}

void check_eager(const Json& report) {
  const Json found = having(report["findings"], "rule", "misaligned-dimension").at(0);
  EXPECT_THAT(found["fix"].get<std::string>(), testing::StartsWith("nn.Linear(768, 50304), and"));
  EXPECT_THAT(calls_by_shape(report, "misaligned-dimension"),
              ElementsAre(Pair("[50257 x 8192] x [8192 x 768]", 3),
                          Pair("[8192 x 50257] x [50257 x 768]", 3), Pair(wide_layer, 3)));
  const Json backward = having(report["ranges"], "name", "backward").at(0);
  EXPECT_EQ(backward["calls"], 3);
  EXPECT_GT(backward["kernel_us"].get<double>(), report["totals"]["kernel_us"].get<double>() / 2);
}

void check_compiled(const Json& report) {
  EXPECT_GT(launches_of(report, "triton_", "plain"), 3);
  EXPECT_GT(report["totals"]["matrix_us"], 1000);
}

void check_graphs(const Json& report) {
  EXPECT_THAT(calls_by_shape(report, "misaligned-dimension"), ElementsAre(Pair(wide_layer, 11)));
}

void check_dilated(const Json& report) {
  const std::string layer = "21 to 21 channels, 1 x 96x96x96, kernel 3x3x3";
  const auto calls = calls_by_shape(report, "slow-convolution");
  for (const char* dilation : {"", ", dilation 2", ", dilation 4", ", dilation 8"})
    EXPECT_THAT(calls, testing::Contains(Pair(layer + dilation,
                                              testing::AllOf(testing::Gt(195), testing::Le(200)))));
  EXPECT_THAT(report["notes"].dump(), HasSubstr("Shapes were logged for part of the run"));
}

void check_autotuned(const Json& report) {
  const Json trials = having(report["findings"], "rule", "autotuning").at(0);
  EXPECT_THAT(trials["fix"].get<std::string>(), HasSubstr("--delay"));
  EXPECT_GT(trials["time_us"].get<double>(), report["totals"]["kernel_us"].get<double>() / 2);
}

void check_triton(const Json& report) {
  EXPECT_EQ(launches_of(report, "tile", "matrix"), 4);
  EXPECT_EQ(launches_of(report, "tile", "plain"), 5);
  EXPECT_EQ(having(having(report["kernels"], "name", "tile"), "unit", "matrix")
                .at(0)["machine_code"]["matrix"][0]["inputs"],
            "tf32");
}

void check_numba(const Json& report) { EXPECT_EQ(launches_of(report, "matmul", "plain"), 2); }

void check_cupy(const Json& report) {
  EXPECT_EQ(launches_of(report, "cupy_tanh", "plain"), 1);
  EXPECT_EQ(launches_of(report, "", "matrix"), 1);
}

void check_jax(const Json& report) {
  EXPECT_GE(launches_of(report, "", "matrix"), 5);
  EXPECT_GE(launches_of(report, "fusion", "plain"), 5);
}

void check_two_ranks(const Json& report) {
  ASSERT_EQ(report["processes"].size(), 2);
  EXPECT_EQ(report["processes"][1]["rank"], 1);
  EXPECT_GT(report["processes"][0]["matrix_us"], 0);
  EXPECT_EQ(report["processes"][1]["matrix_us"], 0);  // it runs without autocast
  EXPECT_THAT(having(report["findings"], "rule", "rank-imbalance").at(0)["why"].get<std::string>(),
              testing::AllOf(HasSubstr("of rank 1"), HasSubstr("missing autocast")));
}

void check_mpi(const Json& report) {
  ASSERT_EQ(report["processes"].size(), 2);
  EXPECT_EQ(report["processes"][1]["rank"], 1);
  EXPECT_EQ(launches_of(report, "cupy_tanh"), 2);
}

struct Program {
  std::string name;
  std::string
      script;  ///< $record stands for the start of the command line, and $at for the sources.
  void (*check)(const Json&);
};

void PrintTo(const Program& program, std::ostream* out) {
  *out << program.name;
}  // NOLINT(readability-identifier-naming)

std::vector<Program> programs() {
  const auto torch = [](const char* name, auto check) {
    return Program{name, fmt::format("$record python3 $at/torch_models.py {}", name), check};
  };
  const auto generated = [](const char* name, auto check) {
    return Program{name, fmt::format("$record python3 $at/generated_kernels.py {}", name), check};
  };
  return {
      {"cuda", "nvcc -arch=native -rdc=true $at/cuda.cu -lcublas && $record ./a.out", check_cuda},
      torch("eager", check_eager),
      torch("compiled", check_compiled),
      torch("graphs", check_graphs),
      torch("dilated", check_dilated),
      torch("autotuned", check_autotuned),
      generated("triton", check_triton),
      generated("numba", check_numba),
      generated("cupy", check_cupy),
      generated("jax", check_jax),
      {"torchrun", "$record torchrun --standalone --nproc-per-node 2 $at/torch_models.py two_ranks",
       check_two_ranks},
      {"mpirun", "mpirun -n 2 $record python3 $at/generated_kernels.py cupy", check_mpi}};
}

void check_program(const Program& program, const std::string& folder) {
  const Json report = report_on({folder});
  EXPECT_THAT(report["warnings"], IsEmpty());
  EXPECT_THAT(report["device"]["name"].get<std::string>(), HasSubstr("NVIDIA"));
  EXPECT_EQ(having(report["kernels"], "evidence", "machine-code").size(), report["kernels"].size());
  program.check(report);
}

class Stored : public testing::TestWithParam<Program> {};

TEST_P(Stored, RecordingGivesItsReport) {
  check_program(GetParam(),
                source_folder() / "tests/capture/recordings/format-1" / GetParam().name);
}

INSTANTIATE_TEST_SUITE_P(Program, Stored, testing::ValuesIn(programs()),
                         testing::PrintToStringParamName());

class OnGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (environment("TENSORPATH_REQUIRE_GPU").empty())
      GTEST_SKIP() << "needs a GPU and the programs' libraries: scripts/test-gpu";
  }

  [[nodiscard]] Ran run(const std::string& script) const {
    return shell(scratch,
                 fmt::format("record='tensorpath record --whole --no-ops -o run/ --'; "
                             "at='{}/tests/capture/programs'\n"
                             "export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 "
                             "XLA_PYTHON_CLIENT_PREALLOCATE=false\n{}",
                             source_folder().string(), script));
  }

  Scratch scratch;
};

class Live : public OnGpu, public testing::WithParamInterface<Program> {};

TEST_P(Live, RecordingGivesItsReport) {
  const Ran ran = run(GetParam().script);
  ASSERT_EQ(ran.status, 0) << ran.err;
  ASSERT_THAT(ran.err, HasSubstr("recorded in run/;"));
  if (const std::filesystem::path keep = environment("TENSORPATH_KEEP_RECORDINGS"); !keep.empty())
    std::filesystem::copy(scratch.path("run"), keep / GetParam().name);
  check_program(GetParam(), scratch.path("run"));
}

INSTANTIATE_TEST_SUITE_P(Gpu, Live, testing::ValuesIn(programs()),
                         testing::PrintToStringParamName());

using GpuRecorder = OnGpu;

TEST_F(GpuRecorder, NamesTheClashWithTorchProfiler) {
  const Ran ran = run("$record python3 $at/torch_models.py profiled");
  EXPECT_EQ(ran.status, 0);
  EXPECT_THAT(ran.err, HasSubstr("torch.profiler ran too"));
}

TEST_F(GpuRecorder, KeepsAllButTheLastSecondOfAKilledProgram) {
  const Ran ran = run("exec $record python3 $at/torch_models.py killed");
  ASSERT_EQ(ran.status, -SIGKILL) << ran.err;
  const Json longest = report_on({scratch.path("run")})["kernels"][0];
  const double launches = longest["launches"];
  const double lost_s =
      (std::stod(ran.out) - launches) * longest["time_us"].get<double>() / launches / 1e6;
  fmt::print("the last {:.2f} s were lost\n", lost_s);
  EXPECT_LT(lost_s, 1);
}

}  // namespace
}  // namespace tensorpath::test

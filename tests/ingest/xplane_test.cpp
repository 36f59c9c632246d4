#include <filesystem>

#include "../fuzz/targets.hpp"
#include "core/base/text.hpp"
#include "made_input.hpp"
#include "support.hpp"

namespace tensorpath::test {
namespace {

TEST(Xplane, AgreesWithTheTraceThatJaxMadeOfItAndNamesTheGpu) {
  const Json report = explain_text(sample("two_steps.xplane.pb"));
  const Json converted = explain_text(sample("two_steps.jax.json"));
  EXPECT_EQ(report["totals"], converted["totals"]);
  EXPECT_EQ(report["kernels"], converted["kernels"]);
  EXPECT_EQ(report["device"]["name"], "NVIDIA H200");
  EXPECT_EQ(kernel_with(report, "wrapped_tanh")["unit"], "plain");
  EXPECT_THAT(words_of(finding(report, "tf32-off")), HasSubstr("precision=\"highest\""));
}

TEST(Xplane, ItsProgramsTellWhatEachFusionComputes) {
  const Json report = explain_text(sample("fusions.xplane.pb"));
  EXPECT_EQ(report["totals"]["launches"], 66);
  EXPECT_EQ(report["totals"]["unknown_us"], 0);
  EXPECT_EQ(kernel_with(report, "fusion_22")["unit"], "plain");
  EXPECT_EQ(kernel_with(report, "fusion_22")["evidence"], "op");
  EXPECT_EQ(kernel_with(report, "gemm_fusion_dot_11")["unit"], "matrix");
  // Its operands are fp32, and its algorithm rounds them to bf16.
  EXPECT_EQ(kernel_with(report, "gemm_fusion_dot_14")["unit"], "matrix");
  EXPECT_THAT(render(sample("fusions.xplane.pb"), {.all = true}),
              HasSubstr("64 x [512 x 64] x [64 x 512] bf16"));
}

TEST(Xplane, AFusionThatItsProgramDoesNotSettleStaysUnknown) {
  const std::string whole = sample("fusions.xplane.pb");
  const auto unit = [&](const char* from, const char* to, const char* kernel) {
    std::string changed = whole;
    replace_all(changed, from, to);
    return kernel_with(explain_text(changed), kernel)["unit"];
  };
  EXPECT_EQ(unit("/host:metadata", "/host:whatever", "fusion_22"), "unknown");
  EXPECT_EQ(unit("\"__triton", "\"__future", "gemm_fusion_dot_11"), "unknown");
  EXPECT_EQ(unit("\x12\x08multiply", "\x12\x08some-dot", "fusion_22"), "unknown");
  // Two dots of one name and type, and of different shapes.
  EXPECT_EQ(unit("gemm_fusion_dot.12", "gemm_fusion_dot.11", "gemm_fusion_dot_11"), "matrix");
}

TEST(Xplane, IsFoundInItsLogFolderAndCountsOnce) {
  const Scratch scratch;
  const std::string session = "logs/plugins/profile/2026_01_01_10_00_00/";
  std::filesystem::create_directories(scratch.path(session));
  const std::string file = scratch.write(session + "host.xplane.pb", sample("two_steps.xplane.pb"));
  for (const char* name : {"host.trace.json.gz", "perfetto_trace.json.gz"})
    (void)scratch.write(session + name, gzipped(sample("two_steps.jax.json")));
  for (const char* folder : {"logs", "logs/plugins/profile/", session.c_str()}) {
    const Json report = explain_files({scratch.path(folder)});
    EXPECT_EQ(report["totals"], explain_files({file})["totals"]) << folder;
    EXPECT_THAT(report["warnings"], IsEmpty());
  }
  std::filesystem::create_directories(scratch.path("logs/plugins/profile/2026_01_02_10_00_00"));
  EXPECT_THAT([&] { explain_files({scratch.path("logs")}); },
              testing::ThrowsMessage<std::exception>(HasSubstr("the latest")));
}

TEST(Xplane, ACutOrAnotherDeviceIsNamed) {
  const std::string whole = sample("two_steps.xplane.pb");
  const Json cut = explain_text(whole.substr(0, whole.rfind("PjitFunction")));
  EXPECT_EQ(cut["totals"]["kernel_us"], explain_text(whole)["totals"]["kernel_us"]);
  EXPECT_THAT(words_of(cut["warnings"]), HasSubstr("cut off"));
  EXPECT_THAT(refusal_of(whole.substr(0, 1000)), HasSubstr("cut off"));
  EXPECT_THAT(refusal_of(replaced(whole, "/device:GPU:0", "/device:TPU:0")), HasSubstr("TPU"));
}

TEST(Xplane, DamagedFilesAreReadOrRefused) {
  EXPECT_GT(survivors(fuzz::xplane, sample("two_steps.xplane.pb"), 60), 20);
  EXPECT_GT(survivors(fuzz::xplane, sample("fusions.xplane.pb"), 60), 10);
}

}  // namespace
}  // namespace tensorpath::test

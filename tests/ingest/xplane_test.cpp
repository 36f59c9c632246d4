#include <array>
#include <filesystem>

#include "../fuzz/targets.hpp"
#include "core/base/text.hpp"
#include "core/base/varint.hpp"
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
  EXPECT_THAT(refusal_of(replaced(whole, "/device:GPU:0", "/device:NPU:0")), HasSubstr("NPU"));
}

/// Ops of 800 us within a loop, and 300 us of all-reduce, in each 2 ms.
constexpr std::array<std::tuple<const char*, int, int>, 4> tpu_ops{{{"fusion.1", 0, 500},
                                                                    {"while.2", 0, 800},
                                                                    {"fusion.3", 500, 300},
                                                                    {"all-reduce.4", 800, 300}}};

std::string tpu_trace() {
  const auto named = [](const char* what, int tid, const char* name) {
    return Json{{"ph", "M"}, {"pid", 3}, {"tid", tid}, {"name", what}, {"args", {{"name", name}}}};
  };
  Json events{named("process_name", 0, "/device:TPU:0"), named("thread_name", 2, "XLA Modules"),
              named("thread_name", 3, "XLA Ops")};
  const auto add = [&](int tid, const char* name, int start, int us) {
    events.push_back(
        {{"ph", "X"}, {"pid", 3}, {"tid", tid}, {"name", name}, {"ts", start}, {"dur", us}});
  };
  for (int start = 0; start < 8000; start += 2000) {
    add(2, "jit_step(1)", start, 1100);
    for (const auto& [name, offset, us] : tpu_ops) add(3, name, start + offset, us);
  }
  return Json{{"traceEvents", events}}.dump();
}

std::string tpu_xplane() {
  const auto number = [](std::uint64_t tag, std::uint64_t value) {
    std::string field;
    append_varint(field, tag << 3);
    append_varint(field, value);
    return field;
  };
  const auto bytes = [](std::uint64_t tag, const std::string& value) {
    std::string field;
    append_varint(field, (tag << 3) | 2);
    append_varint(field, value.size());
    return field + value;
  };
  std::string plane = bytes(2, "/device:TPU:0");
  plane += bytes(5, number(1, 1) + bytes(2, bytes(2, "device_type_string")));
  plane += bytes(6, number(1, 1) + bytes(5, "TPU v5 Lite"));
  std::string line = bytes(2, "XLA Ops");
  constexpr std::uint64_t ps = 1'000'000;
  for (std::uint64_t id = 0; const auto& [name, offset, us] : tpu_ops) {
    plane += bytes(4, number(1, ++id) + bytes(2, bytes(2, "%op = f32[8] op()") + bytes(4, name)));
    for (int start = 0; start < 8000; start += 2000)
      line += bytes(4, number(1, id) + number(2, ps * (start + offset)) + number(3, ps * us));
  }
  return bytes(1, plane + bytes(3, line));
}

TEST(Xplane, ATpuIsNamedAndGetsItsBudgetAndNoAdviceForAGpu) {
  for (const auto& [file, name] : {std::pair(tpu_trace(), "TPU"), {tpu_xplane(), "TPU v5 Lite"}}) {
    const Json report = explain_text(file);
    EXPECT_EQ(report["device"]["name"], name);
    EXPECT_EQ(report["totals"]["launches"], 12);
    EXPECT_EQ(report["totals"]["unknown_us"], 3200);
    EXPECT_EQ(report["totals"]["communication_us"], 1200);
    EXPECT_FALSE(kernel_with(report, "fusion.3").is_null());
    EXPECT_GT(report["step"]["budget_us"]["host"], 0);
    const std::string text = render(file, {.all = true});
    for (const char* foreign :
         {"Tensor Cores", "CUDA", "cuda", "NCCL", "nsys", "tensorpath record"})
      EXPECT_THAT(text, Not(HasSubstr(foreign)));
  }
  EXPECT_GT(survivors(fuzz::xplane, tpu_xplane(), 60), 5);
}

TEST(Xplane, JaxIsAdvisedOnItsCollectivesInItsOwnTerms) {
  std::string trace = replaced(tpu_trace(), "/device:TPU:0", "/device:GPU:0");
  trace = replaced(replaced(trace, "XLA Ops", "Stream #7"), "jit_step(1)", "PjitFunction(step)");
  EXPECT_THAT(words_of(finding(explain_text(trace), "exposed-communication")["fix"]),
              HasSubstr("--xla_gpu_enable_latency_hiding_scheduler"));
}

TEST(Xplane, DamagedFilesAreReadOrRefused) {
  EXPECT_GT(survivors(fuzz::xplane, sample("two_steps.xplane.pb"), 60), 20);
  EXPECT_GT(survivors(fuzz::xplane, sample("fusions.xplane.pb"), 60), 10);
}

}  // namespace
}  // namespace tensorpath::test

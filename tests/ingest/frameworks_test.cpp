#include <fmt/format.h>

#include "samples.hpp"
#include "support.hpp"

namespace tensorpath::test {
namespace {

TEST(Xla, AJaxTraceHasStepsAndItsOwnAdvice) {
  const Json report = explain_text(sample("steps.jax.json"), {.device = "H200"});
  EXPECT_EQ(report["totals"]["launches"], 12);
  const Json found = finding(report, "tf32-off");
  EXPECT_THAT(words_of(found), HasSubstr("precision=\"highest\""));
  EXPECT_NEAR(found["saving_per_step_us"], found["saving_us"]["likely"].get<double>() / 3, 0.01);
}

TEST(Xla, OnlyStreamsCountWhereverTheirNamesStand) {
  const Json report = explain_text(R"json({"traceEvents": [
{"ph": "X", "pid": 501, "tid": 7, "ts": 1, "dur": 50, "name": "volta_sgemm_32x32_nn", "args": {"is_eager": "0"}},
{"ph": "X", "pid": 1, "tid": 13, "ts": 2, "dur": 10.5, "name": "volta_sgemm_32x32_nn", "args": {"annotation": "model/conv/Conv2D:Conv2D#a=b:c#"}},
{"ph": "X", "pid": 1, "tid": 13, "ts": 20, "dur": 3, "name": "MemcpyD2D"},
{"ph": "X", "pid": 1, "tid": 99, "ts": 2, "dur": 10.5, "name": "Conv2D"},
{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "/device:GPU:0"}},
{"ph": "M", "pid": 1, "tid": 13, "name": "thread_name", "args": {"name": "Stream #13(Compute,MemcpyD2D)"}},
{"ph": "M", "pid": 1, "tid": 99, "name": "thread_name", "args": {"name": "TensorFlow Ops"}},
{"ph": "M", "pid": 501, "name": "process_name", "args": {"name": "/host:CPU"}}, {}]})json");
  EXPECT_EQ(report["totals"]["launches"], 1);
  EXPECT_EQ(report["totals"]["kernel_us"], 10.5);
  const Json found = finding(report, "full-precision");
  EXPECT_EQ(found["ops"][0]["source"], "model/conv/Conv2D");
  EXPECT_THAT(words_of(found["fix"]), testing::StartsWith("keras."));
}

TEST(OnnxRuntime, HostTimesGiveNoSavings) {
  const Json report = explain_text(written::onnxruntime_run, {.device = "A100"});
  EXPECT_EQ(report["totals"]["launches"], 2);
  EXPECT_EQ(report["totals"]["kernel_us"], 1000);
  EXPECT_EQ(kernel_with(report, "stem")["unit"], "unknown");
  EXPECT_EQ(report["problems"][0]["shape"], "16 to 24 channels, 1 x 32x32, kernel 3x3, 2 groups");
  EXPECT_THAT(words_of(finding(report, "cpu-fallback")), HasSubstr("Round"));
  for (const Json& found : report["findings"]) EXPECT_TRUE(found["saving_us"].is_null());
}

TEST(OnnxRuntime, AnAlteredCategoryNameOrSizeLosesNothing) {
  const std::string whole(written::onnxruntime_run);
  for (const auto& [from, to] : {std::pair(R"("Node")", R"("node")"),
                                 {R"("Node")", R"(" Node. ")"},
                                 {R"("cat": )", R"("cut": )"},
                                 {"tail_kernel_time", "tail"},
                                 {"[1, 16, 32, 32]", R"([1.0, "16", 32.0, 32.0])"}})
    EXPECT_EQ(explain_text(replaced(whole, from, to)), explain_text(whole)) << to;
}

TEST(OnnxRuntime, KernelsReplaceTheGpusNodes) {
  const Json report = explain_text(replaced(
      std::string(written::onnxruntime_run), R"({"cat": "Node", "pid": 1, "tid": 1, "dur": 300)",
      R"({"cat": "Kernel", "pid": -1, "dur": 40, "ts": 1010, "ph": "X", "name": "volta_scudnn_128x64_relu_small_nn_v1", "args": {"parent_name": "stem_kernel_time", "grid_x": "8"}},
{"cat": "Kernel", "pid": -1, "dur": 9, "ts": 1050, "ph": "X", "name": "<unknown>", "args": {"grid_x": "-1"}},
{"cat": "Node", "pid": 1, "tid": 1, "dur": 300)"));
  EXPECT_EQ(report["totals"]["kernel_us"], 340);
  EXPECT_EQ(report["problems"][0]["time_us"], 40);
}

TEST(TorchTable, KernelsCountButNotOpsCopiesOrAnnotations) {
  const std::string table = sample("step.table.txt");
  const Json report = explain_text(table);
  EXPECT_EQ(report["totals"]["launches"], 14);
  EXPECT_NEAR(report["totals"]["kernel_us"], 561.657, 0.001);
  EXPECT_EQ(report["totals"]["missing_us"], 0);
  EXPECT_EQ(explain_text(table + "\n" + table), report);
  // Without the row that shows it to be an annotation, it is still more than the total allows.
  const std::size_t twin = table.rfind("my_step");
  EXPECT_EQ(explain_text(table.substr(0, twin) + table.substr(table.find('\n', twin)))["totals"],
            report["totals"]);
}

TEST(TorchTable, ACpuTableGivesItsOpsAndWhatIsMissing) {
  const Json report = explain_text(
      R"(Name Self CPU % Self CPU CPU total % CPU total CPU time avg CPU Mem Self CPU Mem # of Calls
aten::conv3d 1.00% 1.000ms 81.00% 81.000ms 40.500ms 4.00 Mb 0 b 2
aten::slow_conv_dilated3d 80.00% 80.000ms 80.00% 80.000ms 40.000ms 4.00 Mb 4.00 Mb 2
Self CPU time total: 100.000ms
)");
  EXPECT_EQ(report["totals"]["kernel_us"], 81000);
  EXPECT_EQ(report["totals"]["missing_us"], 19000);
  EXPECT_THAT(rules_in(report), ElementsAre("library-bypassed"));
}

TEST(PastedText, EveryTextFormatGivesTheCleanResult) {
  for (const std::string& clean :
       {sample("step.ncu.txt"), sample("step.ncu.csv"), sample("pipes.ncu-raw.csv"),
        sample("step.table.txt"), sample("cpu.onednn.log"), sample("step.cublas.log"),
        sample("step.cublaslt.log"), sample("step.cudnn.log"),
        std::string(written::dla_build).append(written::dla_table),
        std::string(written::dla_profile), std::string(written::layer_file),
        std::string(written::nvprof_metrics), std::string(written::hardware)}) {
    SCOPED_TRACE(clean.substr(0, 80));
    const Json expected = explain_text(clean);
    EXPECT_EQ(explain_text(around_lines(clean, "2025-03-01T10:00:00Z [rank3]: ")), expected);
    EXPECT_EQ(explain_text(around_lines(clean, "> \x1b[32m", "\x1b[0m\r")), expected);
    EXPECT_EQ(explain_text("Hi, it takes 3.5 s, not 1.2 s:\n```\n" + clean +
                           "\n```\nAny idea, 2 or 3?\n"),
              expected);
  }
}

TEST(PastedText, OtherSeparatorsAndDecimalCommas) {
  const auto totals = [](const std::string& text) { return explain_text(text)["totals"]; };
  const auto with_commas = [](std::string text) {
    for (std::size_t i = 1; i + 1 < text.size(); ++i) {
      if (text[i] == '.' && std::isdigit(text[i - 1]) != 0 && std::isdigit(text[i + 1]) != 0)
        text[i] = ',';
    }
    return text;
  };
  for (const std::string& clean : {sample("step.ncu.txt"), sample("step.table.txt"),
                                   sample("cpu.onednn.log"), std::string(written::dla_table)})
    EXPECT_EQ(totals(with_commas(clean)), totals(clean));
  const std::string csv = sample("pipes.ncu-raw.csv");
  for (const char* separator : {"\";\"", "\"\t\""})
    EXPECT_EQ(totals(with_commas(replaced(csv, "\",\"", separator))), totals(csv));
}

}  // namespace
}  // namespace tensorpath::test

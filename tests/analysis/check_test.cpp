#include <fmt/format.h>

#include "check_support.hpp"

namespace tensorpath::test {
namespace {

constexpr const char* usual_conv = "conv2d in=64 out=64 size=56x56 kernel=3 relu";
constexpr const char* dilated_3d = "conv3d in=32 out=32 size=64x64x64 kernel=3 dilation=2 relu";
constexpr const char* square = "matmul m=4096 n=4096 k=4096";

/// The place, the conditions missed, and the rules that fire.
std::string outcome(const std::string& spec, const CheckOptions& options) {
  const Json report = json_of(check_op(spec, options));
  const Json& layer = report["layers"][0];
  return fmt::format("{}: {}{}", layer["runs_on"].get<std::string>(), words_of(layer["missed"]),
                     words_of(rules_in(report)));
}

auto is(const std::string& place, const std::string& reason = "", const std::string& rule = "") {
  return testing::AllOf(testing::StartsWith(place + ": "), HasSubstr(reason), HasSubstr(rule));
}

TEST(Check, AConvolutionWithReluOnAGv100) {
  EXPECT_EQ(outcome(usual_conv, {"GV100", "fp16"}), "tensor-cores: ");
  EXPECT_THAT(outcome(usual_conv, {"GV100", "fp32"}),
              is("cuda-cores", "take no fp32", "full-precision"));
  EXPECT_THAT(outcome(usual_conv, {"GV100", "int8"}), is("cuda-cores", "int8 only from Xavier"));
  EXPECT_THAT(outcome(usual_conv, {.device = "GV100", .dla = true}),
              is("tensor-cores", "", "no-dla"));
}

TEST(Check, ADlaThatCannotBeUsedIsToldWithItsCause) {
  EXPECT_THAT(refusal_in(check_op(usual_conv, {.device = "host", .dla = true})),
              HasSubstr("--device 'AGX Orin'"));
  const Json report = json_of(
      check_op(usual_conv, {.device = "AGX Orin", .runtime = "tensorrt-11.0", .dla = true}));
  EXPECT_THAT(words_of(finding(report, "no-dla")),
              testing::AllOf(HasSubstr("lack support"), Not(HasSubstr("container"))));
}

TEST(Check, DevicesThatLackTheHardware) {
  EXPECT_THAT(outcome(usual_conv, {"gtx 1660"}),
              is("cuda-cores", "no Tensor Cores", "no-matrix-units"));
  EXPECT_THAT(outcome(square, {"T4", "bf16"}), is("cuda-cores", "emulated", "unsupported-type"));
  EXPECT_THAT(outcome(square, {"A100", "fp8"}), is("cuda-cores", "only from Ada"));
  EXPECT_THAT(outcome(square, {"RTX 4090", "fp64"}), is("cuda-cores"));
  EXPECT_THAT(outcome(square, {"A100", "fp64"}), is("tensor-cores"));
}

TEST(Check, Tf32FollowsTheRuntime) {
  EXPECT_THAT(outcome(square, {"A100", "fp32", "pytorch"}), is("cuda-cores", "TF32", "tf32-off"));
  EXPECT_THAT(outcome(square, {"A100", "fp32", "pytorch-1.11"}), is("tensor-cores"));
  EXPECT_THAT(outcome(square, {"A100", "fp32", "TensorRT 10.3.0.30"}), is("tensor-cores"));
  EXPECT_THAT(outcome(usual_conv, {"A100", "fp32", "pytorch"}), is("tensor-cores"));
}

TEST(Check, WhatOldLibrariesRefusedNewOnesPad) {
  const std::string odd = "conv2d batch=8 in=21 out=21 size=64 kernel=3";
  EXPECT_THAT(outcome(odd, {"V100", "", "cudnn-7.2"}), is("cuda-cores", "which this cuDNN needs"));
  EXPECT_THAT(outcome(odd, {"V100", "", "cudnn-7.3"}), is("tensor-cores", "padded"));
  EXPECT_THAT(outcome(odd + " channels-last", {"V100", "", "cudnn-7.3"}), is("cuda-cores"));
  EXPECT_THAT(outcome(odd, {"V100", "", "cudnn9"}), is("tensor-cores", "padded"));
  EXPECT_THAT(outcome(dilated_3d, {"V100", "", "cudnn-7"}), is("cuda-cores", "no dilation"));
  const std::string head = "linear m=8192 n=50257 k=768";
  EXPECT_THAT(outcome(head, {"V100", "", "cublas-10.2"}), is("cuda-cores", "before 11"));
  EXPECT_THAT(outcome(head, {"H200"}), is("tensor-cores", "50257", "misaligned-dimension"));
  EXPECT_THAT(outcome(dilated_3d, {"H200", "", "pytorch-2.9.0"}), HasSubstr("library-bypassed"));
}

TEST(Check, OnHopperTheLibrariesChoiceIsAMeasuredOne) {
  EXPECT_THAT(outcome("matmul m=1 n=1001 k=512", {"H200"}), is("cuda-cores", "similar ops"));
  EXPECT_THAT(outcome("conv2d in=64 out=64 groups=64 size=56 kernel=3", {"H200"}),
              is("cuda-cores", "depthwise"));
  EXPECT_EQ(outcome(square, {"H200"}), "tensor-cores: ");
}

TEST(Check, TheDlasLimits) {
  const CheckOptions orin{.device = "AGX Orin", .precision = "int8", .dla = true};
  EXPECT_EQ(outcome(usual_conv, orin), "dla: ");
  EXPECT_THAT(outcome(dilated_3d, orin), is("tensor-cores", "only in 2D", "dla-fallback"));
  EXPECT_THAT(outcome("conv2d in=16 out=16 size=64 kernel=3 stride=9", orin),
              HasSubstr("from 1 to 8"));
  EXPECT_THAT(outcome(square, orin), HasSubstr("constant second operand"));
  const std::string wide = "conv2d in=512 out=256 size=80x160 kernel=3";  // NVIDIA/TensorRT#3499
  EXPECT_THAT(outcome(wide, {"AGX Orin", "fp16", "", true}), HasSubstr("17 of the 16 banks"));
  EXPECT_THAT(outcome(wide, orin), is("dla"));
  EXPECT_THAT(outcome(usual_conv, {"Xavier NX", "fp32", "", true}), HasSubstr("not fp32"));
  EXPECT_THAT(outcome(usual_conv, {"AGX Orin", "", "tensorrt-10.9", true}),
              is("tensor-cores", "", "no-dla"));
  EXPECT_THAT(outcome(usual_conv, {"Orin Nano", "", "", true}), HasSubstr("no-dla"));
  EXPECT_THAT(refusal_in(check_op(usual_conv, {"Orin"})), HasSubstr("Orin NX"));
}

TEST(Check, Cpus) {
  EXPECT_EQ(outcome(usual_conv, {"Sapphire Rapids", "bf16"}), "amx: ");
  EXPECT_THAT(outcome(usual_conv, {"amx", "fp32"}), is("simd", "no wider", "cpu-isa-unused"));
  EXPECT_THAT(outcome(usual_conv, {"avx2", "bf16"}), is("reference", "no bf16", "cpu-fallback"));
  EXPECT_THAT(outcome("conv2d in=104 out=40 size=222 kernel=9", {"avx2", "fp32"}),
              is("simd", "gemm:jit", "cpu-fallback"));
  EXPECT_THAT(outcome(dilated_3d, {"avx512", "fp32", "mxnet"}),
              is("reference", "MXNet", "library-bypassed"));
  EXPECT_THAT(outcome(usual_conv, {"arm"}), is("simd"));
  EXPECT_THAT(std::get<Check>(check_op(usual_conv, {"amx", "fp32"})).render(),
              HasSubstr("1. AMX, AVX-512 or"));
}

TEST(Check, OffersOurCpuConvolutionWhereItWouldRun) {
  const auto report = [](const std::string& op, const CheckOptions& options) {
    return std::get<Check>(check_op(op, options)).render({.format = Format::json});
  };
  const std::string small = "conv3d in=3 out=32 size=16x224x224 kernel=3 dilation=2";
  EXPECT_THAT(outcome(small, {"avx2", "fp32", "pytorch"}),
              is("reference", "single sample", "library-bypassed"));
  EXPECT_THAT(outcome(small + " batch=2", {"avx2", "fp32", "pytorch"}), is("simd"));
  for (const char* runtime : {"mxnet", "pytorch", "tensorflow"})
    EXPECT_THAT(
        report(small, {"avx2", "fp32", runtime}),
        HasSubstr(
            "--op 'conv3d batch=1 in=3 out=32 size=16x224x224 kernel=3 padding=2 dilation=2'"))
        << runtime;
  EXPECT_THAT(report("conv2d in=104 out=40 size=222 kernel=9", {"avx2", "fp32"}),
              HasSubstr("tensorpath.accelerate"));
  for (const std::string& without :
       {report(small, {"amx", "bf16"}), report(small, {"avx2", "fp64", "pytorch"}),
        report(small, {"A100", "fp32"}), report(usual_conv, {"avx2", "fp32"})})
    EXPECT_THAT(without, Not(HasSubstr("tensorpath.accelerate")));
}

TEST(Check, BlamesTheVersionAndNotTheSettingsForABypass) {
  const std::string report =
      std::get<Check>(check_op(dilated_3d, {"A100", "fp16", "pytorch-2.9.0"}))
          .render({.format = Format::json});
  EXPECT_THAT(report, testing::AllOf(HasSubstr("use 2.10"),
                                     Not(HasSubstr("torch.backends.cudnn.enabled"))));
}

TEST(Check, AmxTakesFp16FromGraniteRapidsOn) {
  EXPECT_EQ(outcome(usual_conv, {"Granite Rapids", "fp16"}), "amx: ");
  EXPECT_EQ(outcome(square, {"amx-fp16", "fp16"}), "amx: ");
  EXPECT_THAT(outcome(usual_conv, {"Emerald Rapids", "fp16"}),
              is("simd", "only from Granite Rapids", "cpu-isa-unused"));
  EXPECT_THAT(std::get<std::string>(describe_devices("Granite Rapids")),
              HasSubstr("fp16, bf16 and int8"));
}

TEST(Check, NeitherVerdictNorAdviceCountsOnAmxForAThinMatmul) {
  const std::string thin = "matmul m=4 n=4096 k=4096";
  EXPECT_THAT(outcome(thin, {"amx", "bf16"}),
              testing::AllOf(is("unknown", "under 16"), Not(HasSubstr("cpu-isa-unused"))));
  EXPECT_THAT(outcome(thin, {"amx", "fp32"}),
              testing::AllOf(is("simd"), Not(HasSubstr("cpu-isa-unused"))));
}

TEST(Check, AShortNameIsNoPartOfALongerOne) {
  EXPECT_THAT(refusal_in(check_op(square, {"M4"})), HasSubstr("no device"));
}

TEST(Check, AnOpOnACpuIsFp32UnlessTold) {
  EXPECT_EQ(json_of(check_op(usual_conv, {"avx2"}))["layers"][0]["type"], "fp32");
}

TEST(Check, FindingsDoNotClaimAnEarlierRun) {
  EXPECT_THAT(words_of(json_of(check_op("linear m=8192 n=50257 k=768", {"H200"}))["findings"]),
              HasSubstr("cannot use"));
  EXPECT_THAT(words_of(json_of(check_op(dilated_3d, {"H200", "", "pytorch-2.9.0"}))["findings"]),
              Not(HasSubstr("again")));
}

TEST(Check, ArithmeticBytesAndTime) {
  const Json layer = json_of(check_op(
      "conv2d batch=2 in=8 out=16 size=9x11 kernel=3 stride=2 padding=0", {"T4"}))["layers"][0];
  EXPECT_EQ(layer["flops"], 2 * 2 * 4 * 5 * 16 * 8 * 9);
  EXPECT_EQ(layer["bytes"], 2 * ((2 * 8 * 99) + (16 * 8 * 9) + (2 * 16 * 20)));
  // 137 GFLOP, on a GPU of 989 TFLOP/s at most.
  EXPECT_THAT(json_of(check_op(square, {"H200"}))["layers"][0]["time_us"].get<double>(),
              testing::AllOf(testing::Gt(139), testing::Lt(280)));
}

TEST(Check, MistakesAreNamed) {
  const std::vector<std::pair<std::string, std::string>> specs{
      {"", "starts with"},
      {"matmul m=1 n=2", "needs k="},
      {"matmul m=1 n=2 k=3 kk=4", "no \"kk\""},
      {"matmul m=1 m=2", "twice"},
      {"matmul m=0 n=1 k=1", "at least 1"},
      {"conv2d in=3 out=4 size=8x8x8 kernel=3", "2 of them"},
      {"conv1d in=3 out=4 groups=2 size=8 kernel=3", "multiples of groups"},
      {"conv1d in=3 out=4 size=2 kernel=3 padding=0", "larger than"}};
  for (const auto& [spec, cause] : specs)
    EXPECT_THAT(refusal_in(check_op(spec, {"T4"})), HasSubstr(cause));
  EXPECT_THAT(refusal_in(check_op(square, {"T4", "fp17"})), HasSubstr("no precision"));
  EXPECT_THAT(refusal_in(check_op(square, {"T4", "", "caffe"})), HasSubstr("no runtime"));
  EXPECT_EQ(outcome("Conv2d in=64, out=64, size=56\u00d756\u00a0kernel=3", {"T4"}),
            "tensor-cores: ");
}

TEST(Check, TheCommandAndItsGate) {
  const std::string command =
      fmt::format("check --op '{}' --device T4 --fail-on unsupported-type", square);
  EXPECT_EQ(run_cli(command).status, 0);
  EXPECT_EQ(run_cli(command + " --precision bf16").status, 1);
  EXPECT_THAT(run_cli(command + " --format csv").out, HasSubstr("fp16,tensor-cores,137438953472,"));
  EXPECT_THAT(run_cli(command + " --format markdown").out,
              HasSubstr("| tensor-cores | 137 GFLOP |"));
  EXPECT_EQ(run_cli("check").status, 2);
}

Json listed(const std::string& name) {
  return Json::parse(std::get<std::string>(describe_devices(name, Format::json)))["devices"];
}

TEST(DeviceList, NamesCandidatesAndSources) {
  EXPECT_EQ(listed("orin").size(), 12);
  EXPECT_EQ(listed("xavier nx")[0]["dla_cores"], 2);
  EXPECT_THAT(run_cli("devices quadro gv100").out, HasSubstr("640 Tensor Cores"));
  for (const Json& device : listed(""))
    EXPECT_TRUE(device["kind"] == "cpu" || device["source"].is_string()) << device;
}

TEST(DeviceList, AFileAddsADevice) {
  const std::string sample_file = TENSORPATH_SOURCE_DIR "/tests/devices/format-1.json";
  EXPECT_EQ(listed(sample_file)[0]["fp16_tflops"], 100);
  EXPECT_EQ(explain_text(nvprof_summary({{kernel::plain_gemm}}),
                         {.device = sample_file})["device"]["name"],
            "Example GPU");
  const Scratch scratch;
  const std::string t4 = listed("T4")[0].dump();
  EXPECT_EQ(json_of(check_op(square, {scratch.write("t4.json", t4)})),
            json_of(check_op(square, {"T4"})));
  const auto refusal = [&](std::string_view from, std::string_view to) {
    return refusal_in(check_op(square, {scratch.write("bad.json", replaced(t4, from, to))}));
  };
  EXPECT_THAT(refusal("fp16_tflops", "fp61_tflops"), HasSubstr("fp61_tflops"));
  EXPECT_THAT(refusal("\"format\":1", "\"format\":3"), HasSubstr("later tensorpath"));
  EXPECT_THAT(refusal("}", ""), HasSubstr("not valid JSON"));
}

}  // namespace
}  // namespace tensorpath::test

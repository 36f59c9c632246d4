#include <fmt/format.h>

#include "check_support.hpp"

namespace tensorpath::test {
namespace {

constexpr const char* xeon_listing = R"(Architecture:        x86_64
CPU(s):              16
On-line CPU(s) list: 0-15
Model name:          Intel(R) Xeon(R) Gold 6230
Thread(s) per core:  2
CPU max MHz:         2500,0000
NUMA node0 CPU(s):   0-15
Flags:               fpu sse2 avx avx2 avx512f avx512bw avx512_vnni
)";

std::string graviton_listing() {
  std::string text;
  for (int i = 0; i < 4; ++i)
    text += fmt::format(
        "processor\t: {}\nFeatures\t: fp asimd asimdhp asimddp sve i8mm bf16\nCPU part\t: "
        "0xd40\n\n",
        i);
  return text;
}

struct OrtNode {
  std::string type;
  int us = 0;
  std::string inputs;
  std::string outputs;
};

std::string ort_profile(const std::vector<OrtNode>& nodes, int threads) {
  Json workers = Json::object();
  for (int i = 1; i < threads; ++i) workers[std::to_string(i)] = {{"num_run", 1}};
  Json events = Json::array();
  for (const OrtNode& node : nodes)
    events.push_back(
        {{"cat", "Node"},
         {"ph", "X"},
         {"pid", 1},
         {"tid", 1},
         {"ts", 0},
         {"dur", node.us},
         {"name", fmt::format("node{}_kernel_time", events.size())},
         {"args",
          {{"op_name", node.type},
           {"provider", "CPUExecutionProvider"},
           {"thread_scheduling_stats", threads > 1 ? Json{{"sub_threads", workers}} : Json("")},
           {"input_type_shape", Json::parse(node.inputs)},
           {"output_type_shape", Json::parse(node.outputs)}}}});
  return events.dump();
}

/// 2 x 64 x 64 x 9 x 50 x 50 FLOP.
OrtNode ort_convolution(int us) {
  return {"Conv", us, R"([{"float": [1, 64, 50, 50]}, {"float": [64, 64, 3, 3]}])",
          R"([{"float": [1, 64, 50, 50]}])"};
}

OrtNode ort_op(const std::string& type, int us, const std::string& tensor) {
  return {type, us, "[{" + tensor + "}]", "[{" + tensor + "}]"};
}

TEST(CpuAdvice, TimeByKindIsHeldToThePeak) {
  const std::string profile =
      ort_profile({ort_convolution(1000), ort_op("ReorderInput", 300, R"("float": [64])"),
                   ort_op("Softplus", 100, R"("float": [64])")},
                  8);
  const Json cpu = explain_texts({profile, xeon_listing})["cpu"];
  EXPECT_EQ(cpu["cores"], 8);
  EXPECT_EQ(cpu["threads"], 8);
  EXPECT_EQ(cpu["fp32_peak_gflops"], 8 * 64 * 2.5);
  ASSERT_EQ(cpu["kinds"].size(), 3);
  EXPECT_EQ(cpu["kinds"][1]["kind"], "reorder");
  EXPECT_NEAR(cpu["kinds"][0]["gflops"], 184.32, 0.01);
  EXPECT_NEAR(cpu["kinds"][0]["peak_share"], 0.144, 0.001);
  EXPECT_THAT(render(profile, {}),
              testing::AllOf(HasSubstr("convolution fp32"), HasSubstr("--device host")));
  EXPECT_GT(explain_text(profile, {.device = "host"})["cpu"]["cores"], 0);
}

TEST(CpuAdvice, ThreadsAreHeldToTheCores) {
  const auto advice = [](int threads, int us) {
    return words_of(finding(
        explain_texts({ort_profile({ort_convolution(us)}, threads), xeon_listing}), "cpu-threads"));
  };
  for (const int threads : {1, 4, 17})
    EXPECT_THAT(advice(threads, 5000), HasSubstr("intra_op_num_threads = 8"));
  for (const int threads : {5, 8, 16}) EXPECT_EQ(advice(threads, 5000), "");
  EXPECT_EQ(advice(1, 100), "");
}

TEST(CpuAdvice, DequantizedWeightsShowALayerThatRanInFp32) {
  const OrtNode in_int8 = ort_op("QLinearConv", 1000, R"("uint8": [1, 50, 50, 64])");
  const auto found = [&](const std::string& restored, int us) {
    return words_of(
        finding(explain_text(ort_profile(
                    {in_int8, ort_op("DequantizeLinear", 10, restored), ort_convolution(us)}, 1)),
                "int8-in-fp32"));
  };
  EXPECT_THAT(found(R"("int8": [64, 64, 3, 3])", 200),
              testing::AllOf(HasSubstr("1 layer that the model quantizes"), HasSubstr("QUInt8")));
  EXPECT_EQ(found(R"("uint8": [1, 10])", 200), "");
  EXPECT_THAT(found(R"("uint8": [1, 10])", 1000), HasSubstr("these stay in fp32"));
}

TEST(CpuAdvice, QuantizedLayersHaveRatesWhereTheProfileHasTheirSizes) {
  const auto kind_of = [](const OrtNode& node) {
    return explain_text(ort_profile({node}, 1))["cpu"]["kinds"][0];
  };
  const std::string weights = R"({"float": []}, {"int8": [64, 64, 3, 3]}, {"int32": [64]}])";
  for (const std::string data :
       {R"([{"uint8": [1, 50, 50, 64]})", R"([{"uint8": [1, 64, 50, 50]})"}) {
    EXPECT_NEAR(
        kind_of({"QLinearConv", 1000, fmt::format("{}, {}", data, weights), data + "]"})["gflops"],
        184.32, 0.01);
    EXPECT_TRUE(kind_of({"QLinearConv", 1000, data + "]", data + "]"})["gflops"].is_null());
  }
  const Json lstm = kind_of({"DynamicQuantizeLSTM", 1000, R"([{"float": [50, 1, 100]}])",
                             R"([{"float": [50, 2, 1, 400]}])"});
  EXPECT_EQ(lstm["type"], "int8");
  EXPECT_EQ(lstm["gflops"], 2 * 2 * 50 * 1600 * 500 / 1e6);
}

TEST(CpuAdvice, Int8IsAdvisedOnlyWhereOnnxRuntimeGainsFromIt) {
  const auto advice = [](const std::vector<OrtNode>& nodes) {
    return words_of(
        finding(explain_texts({ort_profile(nodes, 8), xeon_listing}), "cpu-isa-unused"));
  };
  const std::string image = R"("float": [1, 64, 50, 50])";
  const OrtNode depthwise{"Conv", 200, "[{" + image + R"(}, {"float": [64, 1, 3, 3]}])",
                          "[{" + image + "}]"};
  const OrtNode gate = ort_op("Mul", 10, image);
  EXPECT_THAT(advice({ort_convolution(1000), depthwise}), HasSubstr("quantize_static"));
  EXPECT_THAT(advice({ort_convolution(1000), gate}), HasSubstr("quantize_static"));
  EXPECT_EQ(advice({ort_convolution(1000), depthwise, gate}), "");
  const std::string sequence = R"("float": [50, 1, 100])";
  EXPECT_THAT(advice({ort_op("LSTM", 1000, sequence)}), testing::ContainsRegex("MatMul.*LSTM"));
  EXPECT_EQ(advice({ort_op("GRU", 1000, sequence)}), "");
  EXPECT_THAT(advice({ort_op("MatMul", 1000, R"("float": [1, 2048])")}),
              HasSubstr("quantize_dynamic"));
}

TEST(CpuAdvice, Int8ThatMayLoseToFp32IsAFinding) {
  const auto found = [](const std::string& layer, int converting_us) {
    const std::string data = R"("uint8": [1, 64, 50, 50])";
    return words_of(finding(
        explain_text(ort_profile(
            {ort_op(layer, 1000, data), ort_op("DequantizeLinear", converting_us, data)}, 1)),
        "int8-overhead"));
  };
  EXPECT_THAT(found("ConvInteger", 10), HasSubstr("op_types_to_quantize"));
  EXPECT_THAT(found("QLinearConv", 400), HasSubstr("Time the fp32 model"));
  EXPECT_EQ(found("QLinearConv", 100), "");
}

std::string cpu_trace(const std::string& op, const Json& args, const std::string& flags = "avx2") {
  return Json{{"cpuProperties",
               {{"name", "Some CPU"},
                {"flags", flags},
                {"cores", 4},
                {"processors", 8},
                {"core_gflops", 100},
                {"threads", 1}}},
              {"traceEvents",
               {{{"cat", "cpu_op"},
                 {"ph", "X"},
                 {"pid", 1},
                 {"tid", 1},
                 {"ts", 0},
                 {"dur", 20000},
                 {"name", op},
                 {"args", args}}}}}
      .dump();
}

std::string noted_trace(bool channels_last) {
  Json args = tensors({{4, 64, 56, 56}, {64, 64, 3, 3}, {}, {}, {}, {}, {}}, fp32, channels_last);
  args["Concrete Inputs"] = {"", "", "", "[1, 1]", "[1, 1]", "[1, 1]", "1"};
  return cpu_trace("aten::mkldnn_convolution", args);
}

TEST(CpuAdvice, ATraceMayNoteItsOwnCpuAndASummaryKeepsThat) {
  const Json report = explain_text(noted_trace(false));
  EXPECT_EQ(report["device"]["name"], "Some CPU");
  EXPECT_EQ(report["cpu"]["fp32_peak_gflops"], 400);
  EXPECT_THAT(rules_in(report), testing::UnorderedElementsAre("cpu-threads", "cpu-reorders"));
  EXPECT_THAT(rules_in(explain_text(noted_trace(true))), ElementsAre("cpu-threads"));
  const Scratch scratch;
  const std::string saved =
      std::get<SavedSummary>(summarize({scratch.write("trace.json", noted_trace(false))})).bytes;
  EXPECT_EQ(explain_text(saved)["cpu"], report["cpu"]);
}

TEST(CpuAdvice, DecodingIsBoundByMemoryOnACpuToo) {
  const auto report = [](const Json& args) { return explain_text(cpu_trace("aten::mm", args)); };
  EXPECT_THAT(words_of(finding(report(linear(1, 1024, 4096, fp32)), "memory-bound-matmul")),
              testing::AllOf(HasSubstr("torch.ao.quantization.quantize_dynamic"),
                             HasSubstr("more sequences")));
  EXPECT_TRUE(finding(report(linear(50, 1024, 4096, fp32)), "memory-bound-matmul").is_null());
  EXPECT_THAT(words_of(report(Json::object())["notes"]), HasSubstr("may be waiting for memory"));
}

TEST(CpuAdvice, TwoFindingsWithOneFixGiveItOnce) {
  const OrtNode thin{"MatMul", 1000, R"([{"float": [1, 1024]}, {"float": [1024, 4096]}])",
                     R"([{"float": [1, 4096]}])"};
  const Scratch scratch;
  const std::string text = run_cli("explain --all " + scratch.write("cpu.txt", xeon_listing) + " " +
                                   scratch.write("run.json", ort_profile({thin}, 8)))
                               .out;
  EXPECT_THAT(text, testing::AllOf(HasSubstr("memory-bound-matmul"), HasSubstr("cpu-isa-unused"),
                                   HasSubstr("quantize_dynamic"), HasSubstr("more sequences")));
  EXPECT_EQ(text.find("quantize_dynamic"), text.rfind("quantize_dynamic"));
}

TEST(CpuAdvice, ATypeThatTheCpuEmulatesIsAFinding) {
  const auto found = [](std::int64_t rows, const std::string& flags) {
    const std::string trace = cpu_trace("aten::mm", linear(rows, 384, 1536, bf16), flags);
    return words_of(finding(explain_text(trace), "unsupported-type"));
  };
  for (const char* flags : {"avx2", "avx2 avx512bw", "asimd asimdhp"})
    EXPECT_THAT(found(128, flags), HasSubstr("Use fp32")) << flags;
  for (const char* flags : {"avx512bw avx512_bf16", "avx512bw amx_tile", "asimd bf16", ""})
    EXPECT_EQ(found(128, flags), "") << flags;
  EXPECT_EQ(found(1, "avx2"), "");
}

TEST(CpuAdvice, AConv1dIsOfferedNoLayoutButALongOneAnFft) {
  const auto rules_for = [](std::int64_t channels, std::int64_t length, std::int64_t taps) {
    Json args = tensors(
        {{1, channels, 1, length}, {channels, channels, 1, taps}, {}, {}, {}, {}, {}}, fp32);
    args["Concrete Inputs"] = {"", "", "", "[0, 0]", "[1, 1]", "[1, 1]", "1"};
    return rules_in(explain_text(cpu_trace("aten::mkldnn_convolution", args)));
  };
  EXPECT_THAT(rules_for(384, 3000, 3), ElementsAre("cpu-threads"));
  EXPECT_THAT(rules_for(1, 48000, 4001),
              testing::UnorderedElementsAre("cpu-threads", "slow-convolution"));
  EXPECT_THAT(rules_for(64, 4000, 128), ElementsAre("cpu-threads"));
}

TEST(CpuAdvice, ArmHearsNoWordOfAmx) {
  const Json report = explain_texts({ort_profile({ort_convolution(5000)}, 4), graviton_listing()});
  EXPECT_EQ(report["device"]["name"], "Neoverse V1");
  EXPECT_EQ(report["cpu"]["cores"], 4);
  EXPECT_THAT(words_of(finding(report, "cpu-isa-unused")), HasSubstr("8 times"));
  EXPECT_THAT(words_of(report), Not(HasSubstr("AMX")));
  for (const auto& [device, type, place, reason] :
       {std::tuple("Cortex-A76", "int8", "simd", "dot products"),
        {"cortex-a78ae", "bf16", "reference", "no bf16"},
        {"Graviton3", "int8", "simd", "i8mm"},
        {"Neoverse N2", "bf16", "simd", "has bf16"},
        {"Neoverse-V2", "fp32", "simd", "bf16 instructions are unused"},
        {"sme", "fp32", "sme", "KleidiAI"},
        {"arm", "int8", "simd", "name one"}}) {
    const Result<Check> checked = check_op("conv2d in=64 out=64 size=56 kernel=3", {device, type});
    EXPECT_EQ(json_of(checked)["layers"][0]["runs_on"], place) << device;
    EXPECT_THAT(std::get<Check>(checked).render(),
                testing::AllOf(HasSubstr(reason), Not(HasSubstr("AMX"))));
  }
}

}  // namespace
}  // namespace tensorpath::test

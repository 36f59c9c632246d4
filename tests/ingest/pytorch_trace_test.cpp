#include <algorithm>
#include <random>

#include "support.hpp"

namespace tensorpath::test {
namespace {

TraceBuilder small_trace() {
  TraceBuilder trace;
  trace.begin("model.py(12): forward", "python_function")
      .begin("nn.Module: Linear_3", "python_function");
  trace.begin("torch/nn/modules/linear.py(114): forward", "python_function").begin("aten::linear");
  trace.op("aten::mm", linear(8192, 768, 50257, bf16), {{kernel::narrow_gemm, 6600}})
      .end()
      .end()
      .end()
      .end();
  trace.host("FRAME", 5, "python_function");
  trace.op("aten::add", tensors({{64, 64}}, bf16), {{kernel::elementwise, 10.125}});
  return trace;
}

/// Several times the size that the reader parses at once.
TraceBuilder long_trace() {
  TraceBuilder trace;
  for (int i = 0; i < 400; ++i) {
    trace.op("aten::mm", linear(8192, 768, 50257, bf16), {{kernel::narrow_gemm, 6600.0 + i}});
    if (i % 150 == 7) trace.host("FRAME", 5, "python_function");
  }
  return trace;
}

TEST(PytorchTrace, JoinsKernelsToOpsShapesAndSource) {
  const Json report = small_trace().explain();
  EXPECT_EQ(report["device"]["name"], "NVIDIA H200");
  EXPECT_EQ(report["totals"]["launches"], 2);
  EXPECT_EQ(report["totals"]["kernel_us"], 6610.125);
  const Json op = finding(report, "misaligned-dimension")["ops"][0];
  EXPECT_EQ(op["name"], "aten::mm");
  EXPECT_EQ(op["shape"], "[8192 x 768] x [768 x 50257]");
  EXPECT_EQ(op["type"], "bf16");
  EXPECT_EQ(op["source"], "model.py(12): forward, Linear_3");
  EXPECT_NEAR(op["tflops"], 95.8, 0.1);
}

TEST(PytorchTrace, ReadsThe2021Spelling) {
  std::string old = small_trace().text();
  for (const auto& [now, then] : {std::pair{R"("cpu_op")", R"("Operator")"},
                                  {R"("kernel")", R"("Kernel")"},
                                  {R"("cuda_runtime")", R"("Runtime")"},
                                  {R"("tid": 7)", R"("tid": "stream 7")"},
                                  {"Input Dims", "Input dims"},
                                  {"External id", "external id"}}) {
    old = replaced(old, now, then);
  }
  EXPECT_EQ(explain_text(old), small_trace().explain());
}

TEST(PytorchTrace, JoinsByCorrelationWhereTheExternalIdMisleads) {
  for (const bool is_zero : {false, true}) {
    Json trace = small_trace().json();
    for (Json& event : trace["traceEvents"]) {
      Json& args = event["args"];
      if (args.contains("correlation"))
        args["External id"] = is_zero ? Json(0) : args["correlation"];
    }
    EXPECT_EQ(explain_text(trace.dump()), small_trace().explain());
  }
}

TEST(PytorchTrace, TheOrderOfEventsAndKeysDoesNotMatter) {
  Json trace = long_trace().json();
  const Json expected = explain_text(trace.dump());
  std::mt19937 random(1);
  std::shuffle(trace["traceEvents"].begin(), trace["traceEvents"].end(), random);
  EXPECT_EQ(explain_text(nlohmann::json(trace).dump()), expected);
  const Json devices = trace["deviceProperties"];
  trace.erase("deviceProperties");
  trace["deviceProperties"] = {devices[0], {{"id", 1}, {"name", "Tesla T4"}}};
  EXPECT_EQ(explain_text(trace.dump()), expected);
}

TEST(PytorchTrace, CopiesAndAnnotationsAreNotKernels) {
  TraceBuilder trace = small_trace();
  trace.host("Memcpy HtoD", 50, "gpu_memcpy")
      .host("Memset", 5, "gpu_memset")
      .host("step", 9, "gpu_user_annotation");
  EXPECT_EQ(trace.explain()["totals"], small_trace().explain()["totals"]);
}

TEST(PytorchTrace, SaysHowToGetShapes) {
  const Json report =
      TraceBuilder().op("aten::mm", Json::object(), {{kernel::plain_gemm, 900}}).explain();
  EXPECT_THAT(words_of(report["notes"]), HasSubstr("record_shapes=True"));
  EXPECT_GT(finding(report, "tf32-off")["saving_us"]["likely"], 450);
}

// R28 to R31: pytorch/pytorch#136180, #113001, #98432 and #33961.
TEST(PytorchTrace, NamesAsPytorchBreaksThemGiveTheCleanResult) {
  const std::vector<std::string> names{"bell\a and \x01\x02",
                                       "bad \xff\xfe\xc3 bytes",
                                       R"(say "hi" twice)",
                                       "line one\nline two\ttabbed",
                                       R"(odd " quote)",
                                       R"(cfg {"a": "b", "c": ["d"]})",
                                       R"("quoted")",
                                       R"(ends with a quote")",
                                       R"(C:\Users\x\model.py(3): f)",
                                       R"(C:\logs\)",
                                       R"(x", "y)",
                                       R"(<lambda>("}, {"))",
                                       std::string("nul\0byte", 8)};
  for (const Json& trace : {small_trace().json(), long_trace().json()}) {
    for (const int indent : {-1, 1}) {
      const std::string clean = trace.dump(indent);
      const Json expected = explain_text(clean);
      for (const std::string& name : names) {
        EXPECT_EQ(explain_text(replaced(clean, "FRAME", name)), expected) << name;
        if (clean.size() > 100000) break;
      }
    }
  }
}

TEST(PytorchTrace, BrokenKernelNamesKeepTheirText) {
  for (const std::string name : {R"(k<"a", 'b'>)", R"(D:\new\test\k)", "two\nlines"}) {
    const std::string trace = TraceBuilder().op("op", Json::object(), {{"NAME"}}).text();
    EXPECT_EQ(explain_text(replaced(trace, "NAME", name))["kernels"][0]["name"], name);
  }
}

TEST(PytorchTrace, AnyWellFormedNameSurvives) {
  const std::vector<std::string> pieces{"\"", "\\",  ",",  " ",      ":",          "}", "]",
                                        "{",  "pid", "\n", "\u00e9", "\U0001F600", "u"};
  std::mt19937 random(2);
  for (int round = 0; round < 300; ++round) {
    std::string name = "k";
    for (int i = 0; i < 8; ++i) name += pieces[random() % pieces.size()];
    const Json trace = TraceBuilder().op("op", Json::object(), {{name}}).json();
    const Json report = explain_text(trace.dump(round % 2 == 0 ? -1 : 1, ' ', round % 3 == 0));
    ASSERT_EQ(report["kernels"].size(), 1) << name;
    EXPECT_EQ(report["kernels"][0]["name"], name);
  }
}

TEST(PytorchTrace, BrokenStructureGivesTheCleanResult) {
  const std::string clean = small_trace().text();
  const Json expected = explain_text(clean);
  EXPECT_EQ(explain_text(replaced(replaced(clean, "8192,", "8192.0,"), ": 132", R"(: "132")")),
            expected);
  EXPECT_EQ(explain_text(replaced(clean, R"("dur":)", R"(dur":)")), expected);
  EXPECT_EQ(explain_text(replaced(clean, "test.json", R"(C:\Users\me\)")), expected);
  EXPECT_EQ(explain_text(replaced(clean, "  },\n  {", "  }\n  {")), expected);
  EXPECT_EQ(explain_text(replaced(clean, "  }\n ],\n \"traceName", "  },\n ],\n \"traceName")),
            expected);
  EXPECT_EQ(explain_text(small_trace().json()["traceEvents"].dump(), {"H200"})["findings"],
            expected["findings"]);
}

TEST(PytorchTrace, SavedOrPackedAnyWayGivesTheCleanResult) {
  const std::string clean = long_trace().text();
  const Json expected = explain_text(clean);
  const std::string_view half(clean.data(), clean.size() / 2);
  const std::vector<std::string> forms{"\xef\xbb\xbf" + clean,
                                       replaced(clean, "\n", "\r\n"),
                                       as_utf16(clean, false, true),
                                       as_utf16(clean, true, true),
                                       as_utf16(clean, false, false),
                                       gzipped(clean),
                                       zstd_packed(clean),
                                       gzipped(as_utf16(clean, false, true)),
                                       gzipped(half) + gzipped(clean.substr(half.size())),
                                       zstd_packed(half) + zstd_packed(clean.substr(half.size())),
                                       "Here is my trace:\n```json\n" + clean + "\n```\n"};
  for (std::size_t i = 0; i < forms.size(); ++i)
    EXPECT_EQ(explain_text(forms[i]), expected) << "form " << i;
}

TEST(PytorchTrace, CutOffAnywhereGivesTheWholeEventsAndAWarning) {
  const std::string clean = long_trace().json().dump();
  std::mt19937 random(3);
  for (int round = 0; round < 12; ++round) {
    const std::string cut = clean.substr(0, 2000 + (random() % (clean.size() - 2100)));
    int whole_kernels = 0;
    for (std::size_t at = 0; (at = cut.find("\"grid\":[1,1,1]}}", at + 1)) != std::string::npos;)
      ++whole_kernels;
    const Json report = explain_text(cut);
    EXPECT_EQ(report["totals"]["launches"], whole_kernels);
    EXPECT_THAT(words_of(report["warnings"]), HasSubstr("cut off"));
  }
}

TEST(PytorchTrace, ACutOffArchiveGivesWhatWasReadable) {
  for (const std::string& packed :
       {gzipped(long_trace().text()), zstd_packed(long_trace().text())}) {
    const Json report = explain_text(packed.substr(0, packed.size() * 9 / 10));
    EXPECT_GT(report["totals"]["launches"], 100);
    EXPECT_LT(report["totals"]["launches"], 400);
    EXPECT_THAT(words_of(report["warnings"]), HasSubstr("stream is cut off"));
  }
}

TEST(PytorchTrace, AKernelWhoseCategoryWasAlteredIsNotLostSilently) {
  Json trace = long_trace().json();
  Json& events = trace["traceEvents"];
  for (Json& event : events) {
    if (event["cat"] != "kernel") continue;
    event["cat"] = "kernel.";
    break;
  }
  const Json report = explain_text(trace.dump());
  EXPECT_EQ(report["totals"]["launches"], 399);
  EXPECT_THAT(words_of(report["warnings"]), HasSubstr("1 damaged event could not be read"));
}

TEST(PytorchTrace, DamagedEventsAreCountedAndTheRestIsRead) {
  const std::string clean = long_trace().text();
  for (const std::string damage : {"\"dur\": -5", R"("dur": "soon")", "\"dur\" ]]] @@@"}) {
    const Json report = explain_text(replaced(clean, "\"dur\": 6600.0", damage));
    EXPECT_EQ(report["totals"]["launches"], 399) << damage;
    EXPECT_THAT(report["warnings"], ElementsAre("1 damaged event could not be read")) << damage;
  }
}

TEST(PytorchTrace, RefusesWhatItCannotRead) {
  EXPECT_THAT(refusal_of(""), HasSubstr("empty"));
  EXPECT_THAT(refusal_of(gzipped(" \n")), HasSubstr("empty"));
  EXPECT_THAT(refusal_of("shopping list\nmilk\n"), HasSubstr("unknown format"));
  EXPECT_THAT(refusal_of(R"({"weights": [1, 2]})"), HasSubstr("unknown format"));
  EXPECT_THAT(refusal_of(R"({"traceEvents": [{"ph": "M"}]})"), HasSubstr("no op or kernel"));
  EXPECT_THAT(
      refusal_of(R"({"traceEvents": [{"ph": "X", "cat": "Op", "name": "n", "ts": 1, "dur": 1}]})"),
      HasSubstr("no op or kernel"));
  EXPECT_THAT(refusal_of("SQLite format 3"), HasSubstr("cut off or damaged"));
  EXPECT_THAT(refusal_of(small_trace().text() + small_trace().text()), HasSubstr("several traces"));
}

TEST(PytorchTrace, RefusesInputOverALimit) {
  const std::string deep = std::string(300, '[') + std::string(300, ']');
  EXPECT_THAT(refusal_of(replaced(long_trace().text(), "\"stream\": 7", "\"x\": " + deep)),
              HasSubstr("256 deep"));
  EXPECT_THAT(refusal_of(deep), HasSubstr("256 deep"));
  const std::string huge((std::size_t{16} << 20) + 1, 'x');
  EXPECT_THAT(refusal_of(replaced(small_trace().text(), "FRAME", huge)), HasSubstr("16 MiB"));
  EXPECT_THAT(refusal_of(huge), HasSubstr("16 MiB"));
}

}  // namespace
}  // namespace tensorpath::test

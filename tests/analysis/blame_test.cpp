#include <fmt/format.h>

#include "core/patterns/home.hpp"
#include "support.hpp"

namespace tensorpath::test {
namespace {

void add_caller(TraceBuilder& trace, const std::string& line, const std::string& module,
                double us) {
  trace.begin(line, "python_function")
      .begin("nn.Module: " + module, "python_function")
      .op("aten::mm", linear(8192, 768, 50257, bf16), {{kernel::narrow_gemm, us}})
      .end()
      .end();
}

TEST(Blame, EachCallerOfAShapeGetsItsOwnTime) {
  TraceBuilder trace;
  add_caller(trace, "model.py(10): encoder", "Linear_0", 100);
  add_caller(trace, "model.py(99): head", "Linear_7", 9000);
  Json ops = finding(trace.explain(), "misaligned-dimension")["ops"];
  ASSERT_EQ(ops.size(), 2);
  EXPECT_EQ(ops[0]["source"], "model.py(99): head, Linear_7");
  EXPECT_EQ(ops[0]["time_us"], 9000);
  for (const char* module : {"Linear_1", "Linear_2"})
    add_caller(trace, "model.py(10): encoder", module, 5000);
  ops = finding(trace.explain(), "misaligned-dimension")["ops"];
  EXPECT_EQ(ops[0]["source"], "model.py(10): encoder, Linear");
  EXPECT_EQ(ops[0]["time_us"], 10100);
}

TEST(Blame, CallersInTheCallStacksOfOlderTracesDifferToo) {
  TraceBuilder trace;
  for (const auto& [stack, us] :
       {std::pair("a.py(1): first;", 100.0), {"a.py(2): second;", 9000}}) {
    Json args = linear(8192, 768, 50257, bf16);
    args["Call stack"] = stack;
    trace.op("aten::mm", args, {{kernel::narrow_gemm, us}});
  }
  EXPECT_EQ(finding(trace.explain(), "misaligned-dimension")["ops"][0]["source"],
            "a.py(2): second");
}

TEST(Blame, ManySmallMisalignmentsMakeOneFinding) {
  TraceBuilder matmuls;
  for (int i = 0; i < 50; ++i)
    matmuls.op("aten::mm", linear(8192, 768, 4097 + (2 * i), bf16), {{kernel::narrow_gemm, 420}});
  const Json report = matmuls.explain();
  ASSERT_THAT(rules_in(report), ElementsAre("misaligned-dimension"));
  EXPECT_THAT(words_of(report["findings"]), HasSubstr("4097, 4099, 4101 and 47 more"));
  EXPECT_NEAR(report["findings"][0]["saving_us"]["likely"], 0.8 * 50 * 420, 0.1 * 50 * 420);
  TraceBuilder convolutions;
  for (int channels = 129; channels < 320; channels += 2) {
    const TestConvolution conv{.input = {32, channels, 56, 56},
                               .weight = {channels, channels, 3, 3},
                               .channels_last = true};
    convolutions.op("aten::cudnn_convolution", conv.for_cudnn(), {{kernel::tensor_conv, 900}});
  }
  EXPECT_THAT(words_of(finding(convolutions.explain(), "misaligned-dimension")["fix"]),
              HasSubstr("each of these channel counts"));
}

TEST(Blame, ARankWithMoreWorkIsNotCalledThrottled) {
  const auto why = [](int additions, std::int64_t size, int matmuls) {
    const auto rank_text = [](int rank, int its_additions, std::int64_t its_size, int its_matmuls) {
      TraceBuilder trace;
      trace.begin("ProfilerStep#5", "user_annotation");
      for (int i = 0; i < its_matmuls; ++i)
        trace.op("aten::mm", linear(512, 512, 512, bf16), {{kernel::hopper_gemm, 300}});
      for (int i = 0; i < its_additions; ++i)
        trace.op("aten::add_", tensors({{its_size}}, bf16),
                 {{kernel::elementwise, static_cast<double>(its_size) / 100}});
      Json json = trace.end().json();
      json["distributedInfo"] = {{"rank", rank}};
      return json.dump();
    };
    return words_of(
        finding(explain_texts({rank_text(0, 6, 4000, 1), rank_text(1, additions, size, matmuls)}),
                "rank-imbalance")["why"]);
  };
  EXPECT_THAT(why(12, 4000, 1),
              testing::AllOf(HasSubstr("rank 1 take 1.44"), HasSubstr("more work")));
  EXPECT_THAT(why(6, 8000, 1), HasSubstr("more work"));
  EXPECT_THAT(why(6, 4000, 2), testing::AllOf(HasSubstr("more work"), HasSubstr("of nvjet")));
}

TEST(Blame, TheHostIsNotWaitedForOnceItHasLaunched) {
  const auto why = [](double host_us, double queued_us) {
    TraceBuilder trace;
    trace.op("aten::fill_", Json::object(), {{kernel::elementwise, 4}})
        .host("", host_us)
        .op("aten::add", Json::object(), {{kernel::elementwise, 5}});
    Json json = trace.json();
    Json& last = json["traceEvents"].back();
    last["ts"] = last["ts"].get<double>() + queued_us;
    return words_of(finding(explain_text(json.dump()), "gpu-idle")["why"]);
  };
  EXPECT_THAT(why(10, 200000),
              HasSubstr("For 200 ms it waits for kernels that were already launched"));
  EXPECT_THAT(why(30000, 10000), HasSubstr("For 30.0 ms it waits for Python"));
}

TEST(Blame, AnIdleGpuDoesNotDenyWhatItsKernelsCanSave) {
  TraceBuilder trace;
  for (int batch = 0; batch < 2; ++batch)
    trace.host("enumerate(DataLoader)", 55000)
        .op("aten::mm", linear(8192, 7168, 8192, fp32), {{kernel::plain_gemm, 50000}});
  const Json report = trace.explain();
  // The loop waits for each product, so that both fixes pay.
  EXPECT_GT(finding(report, "full-precision")["saving_us"]["likely"], 80000);
  EXPECT_GT(finding(report, "full-precision")["wall_saving_us"]["likely"], 80000);
  EXPECT_NEAR(finding(report, "input-bound")["wall_saving_us"]["likely"], 108000, 2000);
}

TEST(Blame, AnotherAcceleratorIsNoCpu) {
  for (const auto& [runtime, work, name] :
       {std::tuple("mtia_runtime", "mtia_ccp_events", "MTIA"), {"xpu_runtime", "kernel", "XPU"}}) {
    Json json = TraceBuilder().op("aten::mm", linear(64, 64, 64, bf16), {{"pe_exe", 700}}).json();
    json.erase("deviceProperties");
    json["traceEvents"][1]["cat"] = runtime;
    json["traceEvents"][2]["cat"] = work;
    const Json report = explain_text(json.dump());
    EXPECT_EQ(report["device"]["name"], name);
    EXPECT_EQ(report["totals"]["unknown_us"], 700);
    EXPECT_THAT(render(json.dump(), {}), Not(testing::ContainsRegex("AMX|ONEDNN|Tensor Cores")));
  }
}

TEST(Blame, AnotherAcceleratorGetsNoAdviceForCuda) {
  TraceBuilder trace;
  for (int i = 0; i < 400; ++i)
    trace.host("aten::view", 30, "cpu_op").op("aten::add", Json::object(), {{"add", 2}});
  const auto words = [](const std::string& text) {
    return words_of(finding(explain_text(text), "launch-bound"));
  };
  EXPECT_THAT(words(trace.text()), HasSubstr("torch.cuda.graph"));
  Json json = trace.json();
  json.erase("deviceProperties");
  EXPECT_THAT(words(replaced(json.dump(), "cuda_runtime", "xpu_runtime")),
              testing::AllOf(HasSubstr("larger batch"), Not(testing::ContainsRegex("cuda|CUDA"))));
}

TEST(Homes, AreTakenOutWhereverTheyLie) {
  for (const auto& [text, expected] : std::vector<std::pair<std::string, std::string>>{
           {"/home/alice/gpt/train.py(4): step", "~/gpt/train.py(4): step"},
           {"in /Users/alice/a.py and '/home/bob'", "in ~/a.py and '~'"},
           {R"(C:\Users\Alice Smith\net.py(1): f)", R"(~\net.py(1): f)"},
           {"/mnt/c/Users/alice/net.py", "~/net.py"},
           {"/global/homes/a/alice/net.py", "~/net.py"},
           {"/lustre/fs1/users/alice/x/net.py", "~/x/net.py"},
           {"k<(lambda at /root/src/k.cu:3:4)>", "k<(lambda at ~/src/k.cu:3:4)>"},
           {"/model/users/tower.0/Gemm", "/model/users/tower.0/Gemm"},
           {"site/home/views.py", "site/home/views.py"}})
    EXPECT_EQ(without_home(text), expected);
}

TEST(Homes, ReachNoReportOrSummary) {
  TraceBuilder trace;
  trace.begin("/home/alice/gpt/model.py(7): wait", "python_function").host("", 90000);
  add_caller(trace, "/home/alice/gpt/model.py(99): head", "Linear_7", 9000);
  trace.end().begin("/home/alice/gpt/data.py(3): load", "python_function").host("", 90000);
  trace.op("aten::copy_", Json::object(), {{kernel::elementwise}}).end();
  const Scratch scratch;
  const std::string path = scratch.write("trace", trace.text());
  const auto report = std::get<Report>(explain({path}, {.reading = {.timeline = true}}));
  EXPECT_THAT(report.render({.all = true}), HasSubstr("~/gpt/model.py(99)"));
  for (const Format format :
       {Format::text, Format::json, Format::markdown, Format::csv, Format::html, Format::perfetto})
    EXPECT_THAT(report.render({.format = format, .all = true}), Not(HasSubstr("alice")));
  EXPECT_THAT(std::get<SavedSummary>(summarize({path}, {.timeline = true})).bytes,
              Not(HasSubstr("alice")));
  const Scratch other;
  const Ran saved = run_cli(fmt::format("summarize '{}' -o '{}'", path, other.path("s")),
                            fmt::format("HOME='{}'", scratch.folder().string()));
  ASSERT_EQ(saved.status, 0) << saved.err;
  EXPECT_THAT(read_file(other.path("s")), Not(HasSubstr(scratch.folder().string())));
}

}  // namespace
}  // namespace tensorpath::test

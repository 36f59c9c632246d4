#include <fmt/format.h>

#include "support.hpp"

namespace tensorpath::test {
namespace {

constexpr const char* example =
    TENSORPATH_SOURCE_DIR "/examples/gpt_bf16_vocab50257.pt.trace.json.gz";

TEST(Cli, TheReadmeShowsWhatTheExamplePrints) {
  const Ran ran = run_cli(fmt::format("explain '{}'", example));
  EXPECT_EQ(ran.status, 0);
  EXPECT_THAT(ran.out, HasSubstr("nn.Linear(768, 50304)"));
  // It quotes the report up to the second finding, and says that two more follow.
  const std::string quoted = ran.out.substr(0, ran.out.find("\n2. "));
  EXPECT_THAT(read_file(TENSORPATH_SOURCE_DIR "/README.md"),
              HasSubstr("```text\n" + quoted + "```"));
  EXPECT_THAT(ran.out, HasSubstr("\n3. "));
  EXPECT_EQ(ran.out.find("\n4. "), std::string::npos);
  EXPECT_EQ(ran.err, "");
}

TEST(Cli, AFailedGateExitsWith1AndStillReports) {
  const Ran failed =
      run_cli(fmt::format("explain --fail-on tf32-off,misaligned-dimension '{}'", example));
  EXPECT_EQ(failed.status, 1);
  EXPECT_EQ(failed.err, "gate failed: the rule misaligned-dimension fires\n");
  EXPECT_THAT(failed.out, HasSubstr("nn.Linear"));
  EXPECT_EQ(run_cli(fmt::format("diff '{0}' '{0}' --max-slowdown-percent 0 --min-matrix-percent 86",
                                example))
                .status,
            0);
  for (const char* gate :
       {"--fail-on tf32", "--fail-on ''", "--min-matrix-percent ''", "--min-matrix-percent nan"})
    EXPECT_EQ(run_cli(fmt::format("explain '{}' {}", example, gate)).status, 2) << gate;
}

TEST(Cli, ReadsStandardInputAndWarnsOnStandardError) {
  const Scratch scratch;
  const std::string cut = scratch.write("cut", read_file(example).substr(0, 40000));
  const Ran ran = run_cli(fmt::format("explain --format json - <'{}'", cut));
  EXPECT_EQ(ran.status, 0);
  EXPECT_GT(Json::parse(ran.out)["totals"]["launches"], 0);
  EXPECT_THAT(ran.err, HasSubstr("warning: the trace is cut off"));
}

TEST(Cli, BadUsageOrInputExitsWith2AndTheCause) {
  for (const auto& [arguments, cause] : {std::pair{"", "explain"},
                                         {"explain", "FILE is required"},
                                         {"explain /no/such/file", "No such file"},
                                         {"explain /", "folder"},
                                         {"explain - </dev/null", "empty"},
                                         {"explain --format pdf x", "pdf"},
                                         {"explain --framework caffe x", "pytorch"},
                                         {"rules nonsense", "tf32-off"},
                                         {"frobnicate", "frobnicate"},
                                         {"rules >/dev/full", "No space"}}) {
    const Ran ran = run_cli(arguments);
    EXPECT_EQ(ran.status, 2) << arguments;
    EXPECT_THAT(ran.err, HasSubstr(cause));
    EXPECT_EQ(ran.out, "");
  }
}

TEST(Cli, WritesAFileByItsExtensionButNeverOverTheInput) {
  const Scratch scratch;
  const std::string summary = nvprof_summary({{"k"}});
  const std::string input = scratch.write("in.txt", summary);
  EXPECT_EQ(run_cli(fmt::format("explain '{}' -o '{}'", input, scratch.path("out.json"))).status,
            0);
  EXPECT_EQ(run_cli(fmt::format("explain /no/such/file -o '{}'", scratch.path("out.json"))).status,
            2);
  EXPECT_EQ(Json::parse(read_file(scratch.path("out.json")))["schema"], 1);
  EXPECT_EQ(run_cli(fmt::format("explain '{}' -o '{}'", input, scratch.path("./in.txt"))).status,
            2);
  EXPECT_EQ(run_cli(fmt::format("explain - -o '{0}' <'{0}'", input)).status, 2);
  EXPECT_EQ(read_file(input), summary);
}

TEST(Cli, ReplacesAReportInAFolderOfInputsButNoProfile) {
  const Scratch scratch;
  const std::string trace =
      TraceBuilder().op("aten::mm", linear(64, 64, 64, fp16), {{kernel::hopper_gemm}}).text();
  const std::string input = scratch.write("rank0.json", trace);
  const std::string folder = scratch.folder();
  for (const char* command : {"explain '{0}'", "diff '{0}' '{0}'", "pim '{0}'", "prove '{0}'"}) {
    const Ran ran = run_cli(fmt::format(fmt::runtime(command), folder) + " -o '" + input + "'");
    EXPECT_EQ(ran.status, 2) << command;
    EXPECT_THAT(ran.err, HasSubstr("would overwrite")) << command;
  }
  EXPECT_EQ(read_file(input), trace);
  for (const char* name : {"r.json", "r.json", "r.perfetto.json", "r.perfetto.json"})
    EXPECT_EQ(run_cli(fmt::format("explain '{}' -o '{}'", folder, scratch.path(name))).status, 0)
        << name;
}

}  // namespace
}  // namespace tensorpath::test

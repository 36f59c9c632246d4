#include <fmt/format.h>

#include "support.hpp"

namespace tensorpath::test {
namespace {

TEST(Habits, HelpIsACommand) {
  for (const char* command : {"explain", "record", "check"}) {
    const Ran ran = run_cli(fmt::format("help {}", command));
    EXPECT_EQ(ran.status, 0);
    EXPECT_EQ(ran.out, run_cli(fmt::format("{} --help", command)).out);
  }
  EXPECT_THAT(run_cli("help").out, HasSubstr("summarize"));
}

TEST(Habits, ASlipGetsTheNearestName) {
  for (const auto& [words, meant] : {std::pair("expalin x", "explain"),
                                     {"help chekc", "check"},
                                     {"explain --fromat=json x", "--format"},
                                     {"check --devcie A100", "--device"},
                                     {"fix model.onnx", "check --fix"},
                                     {"devices H1000", "H100"},
                                     {"rules tf32-of", "tf32-off"},
                                     {"explain x --fail-on misaligned", "misaligned-dimension"},
                                     {"devices AGX Oirn", "AGX Orin"}}) {
    const Ran ran = run_cli(words);
    EXPECT_EQ(ran.status, 2) << words;
    EXPECT_THAT(ran.err, HasSubstr(fmt::format("did you mean {}?", meant)));
  }
  EXPECT_THAT(run_cli("zzzzzz").err, Not(HasSubstr("did you mean")));
}

TEST(Habits, CompletionsComeFromTheCommandsThemselves) {
  for (const auto& [words, lines] : {std::pair("su", "summarize\n"),
                                     {"check --free", "--freeze\n"},
                                     {"explain --format j", "json\n"},
                                     {"diff --fail-on no-dla,tf", "no-dla,tf32-off\n"},
                                     {"check --device 'neoverse v1'", "Neoverse V1\n"},
                                     {"explain ''", ""}})
    EXPECT_EQ(run_cli(fmt::format("__complete {}", words)).out, lines);
  for (const char* shell : {"bash", "zsh", "fish"})
    EXPECT_THAT(run_cli(fmt::format("completion {}", shell)).out, HasSubstr("__complete"));
}

}  // namespace
}  // namespace tensorpath::test

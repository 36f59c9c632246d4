#include "app/cli/commands.hpp"

#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>
#include <span>

#include "app/cli/companions.hpp"
#include "app/cli/completion.hpp"
#include "app/cli/options.hpp"
#include "app/cli/output.hpp"
#include "app/cli/record_command.hpp"
#include "app/cli/reporting_command.hpp"
#include "app/cli/tool_names.hpp"
#include "core/base/numbers.hpp"
#include "core/base/text.hpp"
#include "tensorpath/tensorpath.hpp"

namespace tensorpath::cli {
namespace {

struct ExplainCommand : ReportingCommand {
  std::vector<std::string> files;
  ExplainOptions options;

  CLI::App* add_to(CLI::App& app) {
    CLI::App* command = app.add_subcommand(
        "explain", "Say what missed the matrix units, why, and what each fix is worth");
    command
        ->add_option(
            "FILE", files,
            "One job's profiles, logs and summaries, or a folder of them; - is standard input")
        ->required()
        ->type_name("");
    add_options(*command, options);
    command
        ->add_option(
            "--step-time", options.step_time_ms,
            "What a step takes without the profiler, in milliseconds, if you have timed it")
        ->type_name("MS")
        ->check(is_given());
    return command;
  }

  [[nodiscard]] int run() {
    std::vector<std::string> inputs = files;
    inputs.push_back(options.device);
    if (const std::optional<Error> refusal = output.check(inputs)) return status_of(refusal);
    options.reading.timeline = output.wants_timeline();
    return report(explain(files, options));
  }
};

struct DiffCommand : ReportingCommand {
  std::string before;
  std::string after;
  DiffOptions options;

  CLI::App* add_to(CLI::App& app) {
    CLI::App* command =
        app.add_subcommand("diff", "Say what a change did to the step, and to each op");
    command->add_option("BEFORE", before, "The profile before the change")
        ->required()
        ->type_name("");
    command->add_option("AFTER", after, "The profile after it, which the gates judge")
        ->required()
        ->type_name("");
    add_options(*command, options.explain);
    command
        ->add_option("--max-slowdown-percent", options.max_slowdown_percent,
                     "Exit 1 if the slowest rank's step grew by more")
        ->type_name("N")
        ->check(is_given());
    return command;
  }

  [[nodiscard]] int run() {
    if (const std::optional<Error> refusal = output.check({before, after, options.explain.device}))
      return status_of(refusal);
    options.explain.reading.timeline = output.wants_timeline();
    return report(diff({before}, {after}, options));
  }
};

struct DevicesCommand {
  std::vector<std::string> words;
  Output output;

  CLI::App* add_to(CLI::App& app) {
    CLI::App* command = app.add_subcommand("devices", "List the known devices, or show one");
    command->add_option("NAME", words, "Such as T4, AGX Orin, host or a device file")
        ->type_name("");
    add_output_options(*command, output, {"text", "json"});
    return command;
  }

  [[nodiscard]] int run() const {
    if (const std::optional<Error> refusal = output.check(words)) return status_of(refusal);
    std::string name;
    for (const std::string& word : words) name += (name.empty() ? "" : " ") + word;
    return print(describe_devices(name, output.chosen_format()), output);
  }
};

struct SummarizeCommand {
  std::vector<std::string> files;
  ReadOptions options;
  Output output{.format = Output::summary_format};

  CLI::App* add_to(CLI::App& app) {
    CLI::App* command = app.add_subcommand(
        "summarize", "Reduce profiles to a small file that stands for them, or merge such files");
    command
        ->add_option("FILE", files,
                     "Profiles, logs and summaries, or a folder of them; - is standard input")
        ->required()
        ->type_name("");
    command
        ->add_option("-o,--output", output.path,
                     "Write the summary to this file; - is standard output")
        ->type_name("FILE")
        ->required();
    command->add_flag("--timeline", options.timeline,
                      "Also keep every launch, for the timeline of an HTML report");
    add_read_options(*command, options);
    return command;
  }

  [[nodiscard]] int run() const {
    if (output.is_stdout() && isatty(STDOUT_FILENO) != 0)
      return status_of(Error{"a summary is not text; give -o a file"});
    if (const std::optional<Error> refusal = output.check(files)) return status_of(refusal);
    const Result<SavedSummary> result = summarize(files, options);
    if (const auto* error = std::get_if<Error>(&result)) return status_of(*error);
    const auto& saved = std::get<SavedSummary>(result);
    for (const std::string& warning : saved.warnings) std::cerr << "warning: " << warning << '\n';
    return status_of(output.write(saved.bytes));
  }
};

struct RecordCommand {
  RecordRequest request;

  CLI::App* add_to(CLI::App& app) {
    const CLI::Validator seconds(
        [](const std::string& value) {
          const double number = parse_number<double>(value).value_or(-1);
          return number >= 0 && number <= 1e9
                     ? ""
                     : "a number of seconds is needed, not \"" + value + '"';
        },
        "");
    CLI::App* command =
        app.add_subcommand("record", "Profile any CUDA program as it is, and explain the result");
    command->footer(
        "After the options and --, give the program and its arguments:\n  tensorpath record -- "
        "python train.py --epochs 1");
    command
        ->add_option("-o,--output", request.destination,
                     "A folder (with a final /) or a file, with %p, %h, %r or %q{VAR}; default: a "
                     "new folder")
        ->type_name("PATH");
    command->add_flag("-f,--force", request.force, "Replace what was recorded there before");
    command->add_option("--delay", request.delay_s, "Start this long after the program starts CUDA")
        ->type_name("SECONDS")
        ->check(seconds);
    command
        ->add_option("--duration", request.duration_s, "Stop after this long; the program runs on")
        ->type_name("SECONDS")
        ->check(seconds)
        ->check([](const std::string& value) {
          return parse_number<double>(value) < 1e-9 ? "it must be over 0" : "";
        });
    command
        ->add_option("--profile-from-start", request.from_start,
                     "With off, wait for cudaProfilerStart()")
        ->type_name("on|off");
    CLI::Option* whole = command->add_flag("--whole", request.whole,
                                           "Record every kernel, and not only a few steady steps");
    command
        ->add_option("--steps", request.steps,
                     "Record this many steady steps and report at once; the program runs on")
        ->type_name("N")
        ->check(CLI::Range(1, 100'000))
        ->excludes(whole);
    command
        ->add_flag("--counters", request.counters,
                   "Also measure the heavy kernels' pipes and memory traffic")
        ->excludes(whole);
    command->add_flag("--no-ops", request.no_ops,
                      "Leave PyTorch and Python alone: no ops and no lines");
    command->add_flag("--no-shapes", request.no_shapes, "Leave the logs of cuBLAS and cuDNN off");
    CLI::Option* quiet = command->add_flag("--no-report", request.no_report, "Only record");
    command
        ->add_option("--report", request.report.path,
                     "Write the report to this file, not to standard error")
        ->type_name("FILE")
        ->excludes(quiet);
    command
        ->add_option("--format", request.report.format,
                     "The report's format; without --report, it then goes to standard output")
        ->check(CLI::IsMember(report_formats()))
        ->excludes(quiet);
    command->add_flag("--all", request.all, "Show every finding, op, range and kernel");
    return command;
  }

  /// Takes the user's command off the end, and returns how many arguments are left. The parser must
  /// not see it, since it would read an argument such as [a,b] as a list.
  int take_command(const CLI::App& options, std::span<char*> arguments) {
    std::size_t end = 2;
    for (; end < arguments.size() && arguments[end][0] == '-' &&
           std::string_view(arguments[end]) != "--";
         ++end) {
      const std::string word = arguments[end];
      const CLI::Option* option = options.get_option_no_throw(word == "-fo" ? "-o" : word);
      if (option != nullptr && option->get_items_expected_max() > 0) ++end;
    }
    end = std::min(end, arguments.size());
    request.command.assign(arguments.begin() + static_cast<std::ptrdiff_t>(end), arguments.end());
    if (!request.command.empty() && request.command.front() == "--")
      request.command.erase(request.command.begin());
    return static_cast<int>(end);
  }

  [[nodiscard]] int run() const {
    if (request.command.empty())
      return status_of(
          Error{"record needs a command to run, as in: tensorpath record -- python train.py"});
    return status_of(run_recorded(request));
  }
};

struct RulesCommand {
  std::string id;
  Output output;

  CLI::App* add_to(CLI::App& app) {
    CLI::App* command = app.add_subcommand("rules", "List the rules, or explain one");
    command->add_option("ID", id, "A rule's id, such as tf32-off")->type_name("");
    add_output_options(*command, output, {"text", "json", "markdown"});
    return command;
  }

  [[nodiscard]] int run() const {
    return print(describe_rules(id, output.chosen_format()), output);
  }
};

bool is_tool(std::string_view command) {
  return std::ranges::count(tool_names, command, &ToolName::command) > 0;
}

}  // namespace

int run_command(int argc, char** argv) {
  const std::string_view first = argc > 1 ? argv[1] : "";
  if (is_tool(first) || (first == completion_request && argc > 3 && is_tool(argv[2])))
    return hand_to_tools(argv);
  std::string help_option = "--help";
  std::array<char*, 4> asking{argv[0], help_option.data()};
  if (first == "help") {
    const bool names_command = argc > 2 && argv[2][0] != '-' && argv[2] != first;
    if (names_command) asking = {argv[0], argv[2], help_option.data()};
    if (names_command && is_tool(argv[2])) return hand_to_tools(asking.data());
    argc = names_command ? 3 : 2;
    argv = asking.data();
  }
  CLI::App app("Finds the work that missed the matrix units, says why, and what each fix is worth.",
               "tensorpath");
  app.set_version_flag("--version", "tensorpath " + std::string(version()));
  app.require_subcommand(0, 1);
  ExplainCommand explain_command;
  RecordCommand record_command;
  DiffCommand diff_command;
  SummarizeCommand summarize_command;
  DevicesCommand devices_command;
  RulesCommand rules_command;
  const CLI::App* explaining = explain_command.add_to(app);
  const CLI::App* recording = record_command.add_to(app);
  const CLI::App* comparing = diff_command.add_to(app);
  for (const ToolName& tool : tool_names) tool.add_to(app);
  const CLI::App* summarizing = summarize_command.add_to(app);
  const CLI::App* listing_devices = devices_command.add_to(app);
  const CLI::App* listing_rules = rules_command.add_to(app);
  CompletionCommand completion_command;
  const CLI::App* completing = completion_command.add_to(app);
  app.add_subcommand("help", "Show a command's options, as in: tensorpath help explain");
  if (first == completion_request) return print_completions(app, {argv + 2, argv + argc});
  // Before an unknown command, --help would hide the slip.
  if (first == "help" && argc == 3 && std::ranges::count(command_names(app), argv[1]) == 0) --argc;
  if (argc > 1 && argv[1] == recording->get_name())
    argc = record_command.take_command(*recording, {argv, argv + argc});
  if (const std::optional<int> status = parse_arguments(app, argc, argv)) return *status;
  // Past `ulimit -f`, a write then fails with its cause. A recorded program would inherit this.
  if (!recording->parsed()) std::signal(SIGXFSZ, SIG_IGN);
  if (explaining->parsed()) return explain_command.run();
  if (recording->parsed()) return record_command.run();
  if (comparing->parsed()) return diff_command.run();
  if (summarizing->parsed()) return summarize_command.run();
  if (listing_devices->parsed()) return devices_command.run();
  if (listing_rules->parsed()) return rules_command.run();
  if (completing->parsed()) return completion_command.run();
  std::cerr << app.help();
  return bad_usage_or_input;
}

int exit_status_of(int (*program)(int, char**), int argc, char** argv) {
  try {
    return program(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "tensorpath: internal error: " << error.what() << '\n';
    return bad_usage_or_input;
  }
}

}  // namespace tensorpath::cli

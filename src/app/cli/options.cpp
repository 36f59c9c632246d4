#include "app/cli/options.hpp"

#include <iostream>

#include "core/base/numbers.hpp"
#include "core/base/spelling.hpp"
#include "core/base/text.hpp"

namespace tensorpath::cli {
namespace {

/// About the first word that the parser had no use for; empty unless it may be a slip.
std::string about_unknown_word(const CLI::App& app) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  const CLI::App& command = chosen.empty() ? app : *chosen.front();
  for (const std::string& word : app.remaining(true)) {
    const std::string name = word.substr(0, word.find('='));
    if (name.starts_with("--") && name != "--")
      return "there is no option " + name + did_you_mean(name, option_names(command));
    if (chosen.empty() && name == "fix")
      return "no command is called \"fix\" (did you mean check --fix?)";
    if (chosen.empty() && !name.starts_with('-'))
      return "no command is called \"" + word + '"' + did_you_mean(word, command_names(app));
  }
  return {};
}

}  // namespace

std::vector<std::string> command_names(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  return names;
}

std::vector<std::string> option_names(const CLI::App& command) {
  std::vector<std::string> names;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  return names;
}

int status_of(const std::optional<Error>& error) {
  if (error) std::cerr << "tensorpath: " << error->message << '\n';
  return error ? bad_usage_or_input : 0;
}

int print(const Result<std::string>& result, const Output& output) {
  if (const auto* error = std::get_if<Error>(&result)) return status_of(*error);
  return status_of(output.write(std::get<std::string>(result)));
}

std::optional<int> parse_arguments(CLI::App& app, int argc, char** argv) {
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::string slip = about_unknown_word(app);
    if (!slip.empty()) return status_of(Error{printable(slip) + "; see --help"});
    return status_of(Error{printable(error.what()) + " (see --help)"});
  }
  return std::nullopt;
}

void add_output_options(CLI::App& command, Output& output,
                        const std::vector<std::string>& formats) {
  command.add_option("--format", output.format, "Default: by the extension of -o, else text")
      ->check(CLI::IsMember(formats));
  command.add_option("-o,--output", output.path, "Write to this file, not to standard output")
      ->type_name("FILE");
}

CLI::Validator is_given() {
  return {[](const std::string& value) { return trim(value).empty() ? "a number is needed" : ""; },
          ""};
}

void add_read_options(CLI::App& command, ReadOptions& options) {
  command
      .add_option("-j,--jobs", options.jobs,
                  "Read this many files at once; default: one for each core, up to 8")
      ->type_name("N")
      ->check(CLI::Range(1U, 1024U).description(""));
  command
      .add_option("--max-memory", options.max_memory_bytes,
                  "Read fewer files at once to stay under this, such as 2GB")
      ->type_name("SIZE")
      ->check([](const std::string& bytes) {
        return parse_number<std::uint64_t>(bytes) >= 1U << 20
                   ? ""
                   : "a size of 1MB or more is needed, such as 2GB";
      })
      ->transform(CLI::AsSizeValue(false).description(""));
}

}  // namespace tensorpath::cli

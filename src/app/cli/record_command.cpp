#include "app/cli/record_command.hpp"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <iostream>
#include <random>
#include <thread>

#include "app/cli/child.hpp"
#include "app/cli/companions.hpp"
#include "app/cli/destination.hpp"
#include "capture/launcher/launcher.hpp"
#include "core/base/clock.hpp"
#include "core/base/environment.hpp"
#include "core/base/input_error.hpp"
#include "core/base/text.hpp"

namespace tensorpath::cli {
namespace {

constexpr std::string_view recorder_file = "libtensorpath_recorder.so";

void say(std::string_view message) { std::cerr << "tensorpath: " + printable(message) + "\n"; }

/// Why nothing can be recorded; empty if there is no reason yet.
std::string obstacle_to_recording(const std::string& program, const std::string& recorder) {
  constexpr std::array<std::string_view, 5> rivals{"nsys", "ncu", "nvprof", "compute-sanitizer",
                                                   "cuda-gdb"};
  const std::string name = std::filesystem::path(program).filename();
  if (std::ranges::count(rivals, name) > 0)
    return fmt::format("{} needs CUPTI for itself, and only one tool can have it", name);
  if (!environment("NV_NSIGHT_INJECTION_TRANSPORT_TYPE").empty())
    return "Nsight Compute is attached, and only one tool can have CUPTI";
  const std::string injected = environment("CUDA_INJECTION64_PATH");
  if (!injected.empty() && !injected.ends_with(recorder_file)) {
    return fmt::format(
        "another tool, such as Nsight, is injected already (CUDA_INJECTION64_PATH={})", injected);
  }
  return recorder.empty() ? fmt::format("{} is not beside the tensorpath program", recorder_file)
                          : "";
}

// NOLINTBEGIN(concurrency-mt-unsafe): there is one thread
void inject(const std::string& recorder, const record::RecorderSettings& settings) {
  setenv(record::RecorderSettings::variable, settings.text().c_str(), 1);
  setenv("CUDA_INJECTION64_PATH", recorder.c_str(), 1);
  const std::string nvtx_tool = environment("NVTX_INJECTION64_PATH");
  if (nvtx_tool.empty() || nvtx_tool.ends_with(recorder_file)) {
    setenv("NVTX_INJECTION64_PATH", recorder.c_str(), 1);
  } else {
    say(fmt::format("warning: NVTX ranges go to {}, and are not recorded", nvtx_tool));
  }
}

std::string new_folder() {
  const std::time_t now = std::time(nullptr);
  const std::string name = fmt::format("tensorpath-{:%Y%m%d-%H%M%S}", *std::localtime(&now));
  std::error_code ignored;
  return std::filesystem::exists(name, ignored) ? fmt::format("{}-{}/", name, getpid())
                                                : name + "/";
}
// NOLINTEND(concurrency-mt-unsafe)

std::string why_nothing_was_recorded(const RecordRequest& request) {
  if (!record::has_gpu_driver()) return "this machine has no NVIDIA driver";
  if (!request.from_start) return "no kernel ran after a call of cudaProfilerStart()";
  if (request.delay_s > 0) return "no kernel ran after the delay";
  return "no process launched a CUDA kernel, unless a warning above says otherwise";
}

/// Now, and not after hours of training.
void check_report_path(const RecordRequest& request) {
  if (request.report.is_stdout()) return;
  const std::filesystem::path path = request.report.path;
  std::error_code ignored;
  if (is_directory(path, ignored) || !is_directory(absolute(path, ignored).parent_path(), ignored))
    throw InputError(
        fmt::format("--report needs a file in a folder that exists, not {}", path.string()));
  if (path.lexically_normal() == std::filesystem::path(request.destination).lexically_normal())
    throw InputError(fmt::format("--report would overwrite the recording {}", path.string()));
  if (const std::optional<Error> refusal = request.report.check({}))
    throw InputError(refusal->message);
}

/// Standard output is the program's, unless the report is asked for.
bool reports_to_stderr(const Output& report) {
  return report.path.empty() && report.format.empty();
}

/// Whether the report may go to a descriptor other than standard error.
bool reports_to_descriptor(const Output& report) {
  return !reports_to_stderr(report) && (report.is_stdout() || report.path.starts_with("/dev/") ||
                                        report.path.starts_with("/proc/"));
}

/// Other ranks end a moment apart.
Destination::Found wait_for_ranks(const Destination& destination,
                                  const record::RecorderSettings& settings, std::uint32_t ranks) {
  const std::int64_t deadline_ns = monotonic_ns() + (3 * second_ns);
  for (;;) {
    Destination::Found found = destination.find(settings);
    if (found.paths.empty() || found.ranks_ended >= ranks || monotonic_ns() > deadline_ns)
      return found;
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }
}

void report_on(const std::vector<std::string>& inputs, const RecordRequest& request) {
  const Result<Report> result =
      explain(inputs, {.reading = {.timeline = request.report.wants_timeline()}});
  std::optional<Error> error = request.report.check(inputs);
  if (const auto* report = std::get_if<Report>(&result); report == nullptr) {
    error = std::get<Error>(result);
  } else if (!error) {
    for (const std::string& warning : report->warnings())
      std::cerr << "warning: " << warning << '\n';
    if (reports_to_stderr(request.report)) {
      std::cerr << '\n'
                << report->render({Format::text, request.all, shows_colour(STDERR_FILENO)}) << '\n';
    } else {
      error = request.report.check_content(*report);
      if (!error)
        error = request.report.write(report->render(
            {request.report.chosen_format(), request.all, request.report.wants_colour()}));
    }
  }
  if (error) say("no report: " + error->message);
  say(fmt::format("recorded in {}{}; `tensorpath explain` reads {} again", inputs.front(),
                  inputs.size() > 1 ? fmt::format(" and {} more", inputs.size() - 1) : "",
                  inputs.size() > 1 ? "them" : "it"));
}

}  // namespace

Error run_recorded(const RecordRequest& request) try {
  check_report_path(request);
  // Under a launcher, each rank has a tensorpath of its own.
  const record::Rank rank = record::own_rank().value_or(record::Rank{.of = 1});
  const bool alone = rank.of == 1U;
  record::RecorderSettings settings{
      .run = fmt::format("{:08x}{:08x}", std::random_device()(), std::random_device()()),
      .started_ns = wall_ns(),
      .delay_ns = static_cast<std::int64_t>(request.delay_s * second_ns),
      .duration_ns = static_cast<std::int64_t>(request.duration_s * second_ns),
      .from_start = request.from_start,
      .shapes = !request.no_shapes,
      .overwrite = request.force,
      .ops = !request.no_ops,
      // A program that starts the profiler itself has chosen what to record.
      .whole = request.whole || (!request.from_start && request.steps == 0 && !request.counters),
      .counters = request.counters,
      .steps = request.steps};
  settings.job = alone ? settings.run : record::launcher_job();
  const std::string usual = alone ? new_folder() : fmt::format("tensorpath-{}/", settings.job);
  const Destination destination(request.destination.empty() ? usual : request.destination);
  settings.output = destination.pattern();

  const std::string recorder = companion_path(recorder_file);
  if (const std::string obstacle = obstacle_to_recording(request.command.front(), recorder);
      !obstacle.empty()) {
    say(fmt::format("warning: {}; the command runs unrecorded", obstacle));
    become(request.command);
  }
  if (alone) settings.replaced = destination.earlier_run(request.force);
  inject(recorder, settings);
  if (request.no_report || rank.number != 0) become(request.command);

  std::vector<std::string> reported;
  const auto report_if_recorded = [&] {
    try {
      const Destination::Found found = destination.find(settings);
      if (!found.has_all_steps()) return false;
      reported = found.paths;
      report_on(destination.shortest_name_for(found.paths), request);
    } catch (const std::exception& error) {
      say(fmt::format("no report: {}", error.what()));
    }
    return !reported.empty();
  };
  const int status = run_child(request.command, !reports_to_descriptor(request.report),
                               request.steps > 0 ? report_if_recorded : std::function<bool()>());
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const Destination::Found found =
        wait_for_ranks(destination, settings, alone ? 0 : rank.of.value_or(UINT32_MAX));
    if (!found.paths.empty()) {
      if (found.paths != reported) report_on(destination.shortest_name_for(found.paths), request);
    } else if (!never_started(status)) {
      say("warning: nothing was recorded: " + why_nothing_was_recorded(request));
      if (!request.report.is_stdout())
        say(fmt::format("warning: {} was not written", request.report.path));
    }
  } catch (const std::exception& error) {
    say(fmt::format("no report: {}", error.what()));
  }
  exit_like(status);
} catch (const InputError& error) {
  return {printable(error.what())};
}

}  // namespace tensorpath::cli

// A CUDA program for a machine with no GPU. Each argument is an action, such as launch:NAME:10.
#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <iostream>
#include <map>
#include <thread>

#include "../../scratch.hpp"
#include "core/base/clock.hpp"
#include "core/base/environment.hpp"
#include "core/base/text.hpp"
#include "driver.hpp"
#include "hardware/cuda/cupti_api.hpp"
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

extern "C" void stand_in_linear(int outputs);
extern "C" bool stand_in_is_logging();

namespace {

using namespace tensorpath;
using cuda::cupti::DriverCall;

bool hides_cupti = false;
volatile std::sig_atomic_t terminations = 0;

struct Words {
  std::vector<std::string> all;

  [[nodiscard]] int number(std::size_t i, int usual = 1) const {
    return i < all.size() ? std::stoi(all[i]) : usual;
  }
  [[nodiscard]] const char* text(std::size_t i) const { return all.at(i).c_str(); }
};

void pause_for(int ms) { std::this_thread::sleep_for(std::chrono::milliseconds(ms)); }

void wait_until(const std::function<bool()>& done) {
  for (int tries = 0; tries < 2000 && !done(); ++tries) pause_for(5);
}

void start_cuda() {
  const std::string path = environment("CUDA_INJECTION64_PATH");
  void* tool = path.empty() ? nullptr : dlopen(path.c_str(), RTLD_LAZY);
  if (tool != nullptr) reinterpret_cast<int (*)()>(dlsym(tool, "InitializeInjection"))();
}

/// launch:NAME:COUNT:MICROSECONDS:REGISTERS
void launch(const Words& words) {
  for (int i = 0; i < words.number(2); ++i)
    stand_in_launch(words.text(1), words.number(4, 32), 1, (words.number(3, 0) * 1000ULL) + 1);
}

/// stream:MILLISECONDS launches 10 ms kernels for that long, and the GPU always has one queued.
void stream(const Words& words) {
  const std::int64_t start_ns = monotonic_ns();
  for (int launched = 0; launched < words.number(1) / 10; ++launched) {
    stand_in_launch("steady", 32, 1, 10 * millisecond_ns);
    while (monotonic_ns() - start_ns < (launched - 5) * (10 * millisecond_ns)) pause_for(1);
  }
}

/// steps:COUNT:WIDTH:WIDTH... runs those layers, with a kernel of the program's own after each
/// step.
void steps(const Words& words) {
  for (int step = 0; step < words.number(1); ++step) {
    for (std::size_t i = 2; i < words.all.size(); ++i) stand_in_linear(words.number(i));
    stand_in_launch("optimizer", 32, 1, 1000);
  }
}

/// loop:STEPS:LAYERS:MICROSECONDS:NAME is a model whose layers each take that long, and which waits
/// for its result.
void loop(const Words& words) {
  const std::string name = words.all.size() > 4 ? words.all[4] : "layer";
  for (int step = 0; step < words.number(1); ++step) {
    stand_in_launch((name + "_first").c_str(), 32, 1, 1000);
    for (int layer = 0; layer < words.number(2); ++layer)
      stand_in_launch(name.c_str(), 32, 1024, words.number(3) * 1000ULL);
    stand_in_synchronize();
  }
}

void await_file(const Words& words) {
  wait_until([&] { return std::filesystem::exists(words.text(1)); });
  if (std::filesystem::exists(words.text(1))) std::cout << words.text(1) << " is there\n";
}

void fork_and_exit() {
  const pid_t child = fork();
  if (child == 0) std::exit(0);  // NOLINT(concurrency-mt-unsafe): as programs do
  waitpid(child, nullptr, 0);
}

void reuse_descriptors(const Words& words) {
  for (int descriptor = 3; descriptor < 32; ++descriptor) close(descriptor);
  for (int descriptor = 3; descriptor < 32; ++descriptor)
    open(words.text(1), O_WRONLY | O_CREAT, 0600);
}

void limit_files(const Words& words) {
  const auto bytes = static_cast<rlim_t>(words.number(1));
  const rlimit limit{bytes, bytes};
  setrlimit(RLIMIT_FSIZE, &limit);
}

void count_terminations(const Words& /*words*/) {
  std::signal(SIGTERM, [](int /*signal*/) { terminations = terminations + 1; });
  std::cout << "ready\n" << std::flush;
  wait_until([] { return terminations > 0; });
  pause_for(300);
  std::cout << terminations << " terminations\n";
}

/// Before "init", so that this handler runs after the recorder's.
void count_threads_at_exit(const Words& /*words*/) {
  std::atexit([] {
    pause_for(100);
    const std::filesystem::directory_iterator threads("/proc/self/task");
    std::cout << std::distance(begin(threads), end(threads)) << " threads\n" << std::flush;
  });
}

/// The kernel is slow to end this thread, as it must free a file that only the thread has.
void join_slow_thread(const Words& /*words*/) {
  std::thread([] {
    if (unshare(CLONE_FILES) == 0) posix_fallocate(memfd_create("large", 0), 0, 200 << 20);
  }).join();
}

void load_cubin(const Words& words) {
  const std::string cubin = test::read_file(words.text(1));
  stand_in_load(cubin.data(), cubin.size());
}

void call(DriverCall id) { stand_in_call(static_cast<std::uint32_t>(id)); }

std::map<std::string, std::function<void(const Words&)>> actions() {
  using W = const Words&;
  return {
      {"init", [](W) { start_cuda(); }},
      {"load", load_cubin},
      {"launch", launch},
      {"stream", stream},
      {"steps", steps},
      {"loop", loop},
      {"await-file", await_file},
      {"copy", [](W words) { stand_in_copy(words.number(1) * 1000ULL); }},
      {"sync", [](W) { stand_in_synchronize(); }},
      {"capture", [](W) { stand_in_begin_capture(); }},
      {"instantiate", [](W) { stand_in_end_capture(); }},
      {"replay", [](W) { stand_in_replay(); }},
      {"update-graph", [](W) { call(DriverCall::update_graph); }},
      {"start", [](W) { call(DriverCall::profiler_start); }},
      {"stop", [](W) { call(DriverCall::profiler_stop); }},
      {"await-log",
       [](W words) {
         wait_until([&] { return stand_in_is_logging() == (words.number(1) != 0); });
       }},
      {"say-log", [](W) { std::cout << "log " << stand_in_is_logging() << '\n'; }},
      {"drop", [](W words) { stand_in_drop(static_cast<std::uint64_t>(words.number(1))); }},
      {"rival-subscribes", [](W) { stand_in_rival_subscribes(); }},
      {"rival-takes-records", [](W) { stand_in_rival_takes_records(); }},
      {"dlopen", [](W words) { dlopen(words.text(1), RTLD_LAZY); }},
      {"hide-cupti", [](W) { hides_cupti = true; }},
      {"sleep", [](W words) { pause_for(words.number(1)); }},
      {"print", [](W words) { std::cout << words.text(1) << '\n'
                                        << std::flush; }},
      {"cd", [](W words) { std::filesystem::current_path(words.text(1)); }},
      {"fork", [](W) { fork_and_exit(); }},
      {"reuse-descriptors", reuse_descriptors},
      {"limit-files", limit_files},
      {"count-terminations", count_terminations},
      {"count-threads-at-exit", count_threads_at_exit},
      {"join-slow-thread", join_slow_thread},
      {"raise",
       [](W words) { std::signal(words.number(1), SIG_DFL), std::raise(words.number(1)); }},
      {"_exit", [](W words) { _exit(words.number(1)); }},
#ifdef NVTX_VERSION
      {"push", [](W words) { nvtxRangePushA(words.text(1)); }},
      {"pop", [](W) { nvtxRangePop(); }},
      {"push-registered",
       [](W words) {
         nvtxDomainHandle_t domain = nvtxDomainCreateW(L"libé");
         nvtxEventAttributes_t event{.messageType = NVTX_MESSAGE_TYPE_REGISTERED};
         event.message.registered = nvtxDomainRegisterStringA(domain, words.text(1));
         nvtxDomainRangePushEx(domain, &event);
       }},
      {"range-start", [](W words) { nvtxRangeStartA(words.text(1)); }},
      {"range-end",
       [](W words) {
         std::thread([&] { nvtxRangeEnd(static_cast<nvtxRangeId_t>(words.number(1))); }).join();
       }},
      {"requests",
       [](W words) {
         for (int i = 1; i <= words.number(1); ++i) {
           nvtxRangeStartA(("request " + std::to_string(i)).c_str());
           stand_in_launch("served", 32, 1, 1);
           if (i > words.number(2)) nvtxRangeEnd(static_cast<nvtxRangeId_t>(i - words.number(2)));
         }
       }},
      {"numbered-ranges",
       [](W words) {
         for (int i = 0; i < words.number(1); ++i) {
           nvtxRangePushA(("step " + std::to_string(i)).c_str());
           stand_in_launch("in_step", 32, 1, 1);
           nvtxRangePop();
         }
       }},
#endif
  };
}

}  // namespace

/// Lets a test run as on a machine with no CUPTI.
extern "C" void* dlopen(const char* file, int mode) {
  static auto* const real =
      reinterpret_cast<void* (*)(const char*, int)>(dlsym(RTLD_NEXT, "dlopen"));
  return real(hides_cupti && file != nullptr && contains(file, "libcupti") ? "/absent.so" : file,
              mode);
}

int main(int argc, char** argv) try {
  const auto known = actions();
  for (const std::string_view argument : std::vector<std::string_view>(argv + 1, argv + argc)) {
    const std::vector<std::string_view> parts = split(argument, ':');
    const Words words{{parts.begin(), parts.end()}};
    if (parts.front() == "return") return words.number(1);
    known.at(words.all.front())(words);
  }
  stand_in_synchronize();
} catch (const std::exception& error) {
  std::cerr << "bad action: " << error.what() << '\n';
  return 99;
}

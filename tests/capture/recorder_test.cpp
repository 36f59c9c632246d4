// The real recorder and command, around a stand-in for the driver.
#include <fmt/format.h>

#include <csignal>

#include "capture/launcher/buffer_size.hpp"
#include "capture/launcher/shape_window.hpp"
#include "hardware/cubin/cubin.hpp"
#include "support.hpp"

namespace tensorpath::test {
namespace {

using testing::Pair;

/// On a slow machine, hundreds of launches last long enough to be steady steps. A test that needs
/// them all passes --whole.
class Recording : public testing::Test {
 protected:
  /// Records the stand-in program into run/. It takes the shell's place, to show a signal.
  [[nodiscard]] Ran record(const std::string& actions, const std::string& options = "") const {
    return run(
        fmt::format("exec tensorpath record -o run/ {} -- stand_in_program {}", options, actions));
  }

  [[nodiscard]] Ran run(const std::string& script) const { return shell(scratch, script); }
  [[nodiscard]] Json report(const std::string& name = "run") const {
    return report_on({scratch.path(name)});
  }

  [[nodiscard]] Json report_of(const std::string& actions, const std::string& options = "") const {
    const Ran ran = record(actions, "--force " + options);
    EXPECT_EQ(ran.status, 0) << ran.err;
    return report();
  }

  Scratch scratch;
};

TEST_F(Recording, ReportsOnStandardErrorAndLeavesTheOutputAlone) {
  const Ran ran =
      record("print:before init await-log:1 steps:2:1001 copy:50 sync print:after return:7");
  EXPECT_EQ(ran.status, 7);
  EXPECT_EQ(ran.out, "before\nafter\n");
  EXPECT_THAT(ran.err, HasSubstr("run   NVIDIA H200   6 launches"));
  EXPECT_THAT(ran.err,
              testing::EndsWith("recorded in run/; `tensorpath explain` reads it again\n"));
  EXPECT_THAT(report()["warnings"], IsEmpty());
}

TEST_F(Recording, TheReportCanGoElsewhereOrNowhere) {
  EXPECT_EQ(Json::parse(record("init launch:k:3", "--format json").out)["totals"]["launches"], 3);
  EXPECT_EQ(record("init launch:k:4", "-f --report r.json").out, "");
  EXPECT_EQ(Json::parse(read_file(scratch.path("r.json")))["totals"]["launches"], 4);
  EXPECT_EQ(record("init launch:k:5", "-f --no-report").err, "");
  const Ran unwritable = record("init launch:k:5 sync return:4", "-f --report /dev/full");
  EXPECT_EQ(unwritable.status, 4);
  EXPECT_THAT(unwritable.err, HasSubstr("no report: cannot write /dev/full"));
}

TEST_F(Recording, PassesOnInputArgumentsAndStatus) {
  const Ran ran = run(
      R"(echo in | tensorpath record -- sh -c 'cat; echo "$1|$2|$3" >&2; exit 42' sh --all '' '[a,b]')");
  EXPECT_EQ(ran.status, 42);
  EXPECT_EQ(ran.out, "in\n");
  EXPECT_THAT(ran.err,
              testing::StartsWith("--all||[a,b]\ntensorpath: warning: nothing was recorded: "));
  EXPECT_TRUE(is_empty(scratch.folder()));
  EXPECT_EQ(run("tensorpath record echo -o x --all").out, "-o x --all\n");
  const Ran absent = run("tensorpath record -- no-such-program");
  EXPECT_EQ(absent.status, 127);
  EXPECT_EQ(absent.err, "tensorpath: cannot run no-such-program: No such file or directory\n");
}

TEST_F(Recording, NoThreadOfTheRecorderEndsWhileTheProgramDoes) {
  EXPECT_EQ(record("count-threads-at-exit init launch:k", "--no-report").out, "3 threads\n");
}

TEST_F(Recording, TheTestsOverlookOnlyTheSanitizersNoticeOfAnEndingThread) {
  EXPECT_EQ(run("echo before >&2; stand_in_program join-slow-thread; echo ==1==leak >&2").err,
            "before\n==1==leak\n");
}

TEST_F(Recording, BadUsageRunsNothing) {
  for (const char* options :
       {"-o %z", "-o '%q{'", "--delay -1", "--duration soon", "--profile-from-start maybe",
        "--format pdf", "--dealy 1", "--duration 0", "-o -", "--report absent/r.md", "--report .",
        "-o r.json --report ./r.json"}) {
    const Ran ran = run(fmt::format("tensorpath record {} -- echo ran", options));
    EXPECT_EQ(ran.status, 2) << options;
    EXPECT_EQ(ran.out, "") << options;
  }
  EXPECT_EQ(run("tensorpath record").status, 2);
}

TEST_F(Recording, ASignalReachesTheProgramOnce) {
  // tensorpath alone, all that have its name, and its whole group.
  for (const char* target : {"$!",
                             "$(grep -lsa '^tensorpath' $(sed 's|[0-9]*[0-9]|/proc/&/cmdline|g' "
                             "/proc/$!/task/$!/children) /proc/$!/cmdline | cut -d / -f 3)",
                             "-$!"}) {
    const Ran ran =
        run(fmt::format("rm -f out; setsid tensorpath record -f -o run/ -- stand_in_program init "
                        "launch:k count-terminations >out &\n"
                        "for i in $(seq 500); do [ -s out ] || sleep 0.02; done; kill -TERM {}; "
                        "wait $!; echo $?; cat out",
                        target));
    EXPECT_EQ(ran.out, "0\nready\n1 terminations\n") << target;
    EXPECT_THAT(ran.err, HasSubstr("1 launch,"));
  }
}

TEST_F(Recording, RareSignalsAndJobControlPassThrough) {
  const auto after = [&](const char* script, const char* signal) {
    return run(fmt::format("rm -f ready; tensorpath record -- sh -c '{}' &\n"
                           "for i in $(seq 500); do [ -e ready ] || sleep 0.02; done; sleep 0.3; "
                           "kill -{} $!; wait $!",
                           script, signal))
        .status;
  };
  EXPECT_EQ(
      after("trap \"exit 6\" 30; touch ready; for i in $(seq 200); do sleep 0.05; done", "30"), 6);
  EXPECT_EQ(after("touch ready; kill -STOP $$; exit 3", "CONT"), 3);
}

TEST_F(Recording, APipeEndsWhenTheProgramClosesIt) {
  const Ran ran =
      run("tensorpath record -- sh -c 'exec >&-; for i in $(seq 200); do [ -e seen ] && exit; "
          "sleep 0.02; done; touch late' | { cat; touch seen; }; ls");
  EXPECT_EQ(ran.out, "seen\n");
}

TEST_F(Recording, KillingTheCommandLineKillsTheProgram) {
  const Ran ran =
      run("mkfifo pipe; tensorpath record -- stand_in_program print:ready sleep:20000 print:alive "
          ">pipe &\n"
          "{ read ready; kill -KILL $!; cat; } <pipe");
  EXPECT_EQ(ran.out, "");
}

struct Ending {
  const char* name;
  const char* action;
  int status;
};

void PrintTo(const Ending& ending, std::ostream* out) {
  *out << ending.name;
}  // NOLINT(readability-identifier-naming)

class SuddenEnd : public Recording, public testing::WithParamInterface<Ending> {};

TEST_P(SuddenEnd, LosesAtMostTheLastSecondOfABusyGpu) {
  const Ran ran = record(fmt::format("init stream:1500 {}", GetParam().action), "--whole");
  EXPECT_EQ(ran.status, GetParam().status);
  EXPECT_THAT(ran.err, HasSubstr("the recording has no end"));
  EXPECT_GE(launches_of(report(), "steady"), 50);
}

INSTANTIATE_TEST_SUITE_P(By, SuddenEnd,
                         testing::Values(Ending{"kill", "raise:9", -SIGKILL},
                                         Ending{"crash", "raise:11", -SIGSEGV},
                                         Ending{"exit", "_exit:3", 3}),
                         testing::PrintToStringParamName());

TEST_F(Recording, KernelsStillRunningAtExitAreCounted) {
  const Json found = report_of("init launch:short:2 sync launch:long:3:9000000 return:0");
  EXPECT_EQ(found["totals"]["launches"], 2);
  EXPECT_THAT(found["warnings"], ElementsAre(HasSubstr("3 records left out for lack of times")));
}

TEST_F(Recording, AForkedChildLeavesTheFileAlone) {
  const Json found = report_of("init launch:k:5 fork launch:k:6 fork");
  EXPECT_EQ(found["totals"]["launches"], 11);
  EXPECT_THAT(found["warnings"], IsEmpty());
}

TEST_F(Recording, FollowsChildrenThatChangeFolder) {
  const Ran ran =
      run("mkdir 100%; cd 100%; tensorpath record -o 'a [b],c/' -- sh -c 'stand_in_program init; "
          "stand_in_program cd:/ init launch:a:2; stand_in_program init launch:b'");
  EXPECT_THAT(ran.err, HasSubstr("3 launches"));
  EXPECT_EQ(report("100%/a [b],c")["processes"].size(), 2);  // the first launched nothing
}

TEST_F(Recording, NeverWritesToADescriptorThatTheProgramTookOver) {
  EXPECT_EQ(
      report_of("init launch:k sleep:500 reuse-descriptors:theirs launch:k")["totals"]["launches"],
      2);
  EXPECT_EQ(read_file(scratch.path("theirs")), "");
}

TEST_F(Recording, TheProgramRunsWhenTheRecorderCannot) {
  const auto warning_of = [&](const std::string& start, const std::string& actions) {
    const Ran ran = run(fmt::format(
        "{} stand_in_program {} launch:k:3000 sleep:300 launch:k print:fine sync return:5", start,
        actions));
    EXPECT_EQ(ran.status, 5);
    EXPECT_EQ(ran.out, "fine\n");
    return ran.err;
  };
  EXPECT_THAT(warning_of("tensorpath record --", "hide-cupti init"),
              HasSubstr("not recorded: cannot load libcupti.so"));
  EXPECT_THAT(warning_of("tensorpath record --", "rival-subscribes init"),
              HasSubstr("another tool (Nsight Systems) is using CUPTI"));
  EXPECT_THAT(warning_of("CUDA_INJECTION64_PATH=/absent/nsight.so tensorpath record --", "init"),
              HasSubstr("such as Nsight, is injected already"));
  EXPECT_THAT(warning_of("tensorpath record -o /dev/full --", "init"),
              HasSubstr("cannot write /dev/full: No space left on device; the program goes on"));
  EXPECT_THAT(warning_of("touch file; tensorpath record -o file/run/ --", "init"),
              HasSubstr("Not a directory"));
  EXPECT_THAT(warning_of("tensorpath record --whole -o small/ --", "limit-files:9000 init"),
              HasSubstr("File too large"));
  EXPECT_THAT(run("ln -s $(command -v env) ncu; tensorpath record -- ./ncu").err,
              HasSubstr("ncu needs CUPTI for itself"));
}

TEST_F(Recording, NamesTorchProfilerAndCountsWhatItTook) {
  const std::string torch =
      fmt::format("dlopen:{}/tests/capture/libtorch_cpu.so", build_folder().string());
  const Json found =
      report_of(torch + " init await-log:1 launch:k:2 rival-takes-records launch:k:30", "--no-ops");
  EXPECT_THAT(found["warnings"], ElementsAre(HasSubstr("torch.profiler ran too"),
                                             HasSubstr("30 launches made but never reported")));
}

TEST_F(Recording, CountsDroppedRecords) {
  const Json found = report_of("init launch:k:10 drop:25 launch:k:40");
  EXPECT_EQ(found["totals"]["launches"], 25);
  EXPECT_THAT(found["warnings"], ElementsAre(HasSubstr("25 records dropped")));
}

TEST_F(Recording, ReplacesNothingUnasked) {
  for (const char* place : {"one.tpr", "many/"}) {
    const auto again = [&](const char* options, int launches) {
      return run(
          fmt::format("tensorpath record {} -o {} -- stand_in_program init launch:k:{} print:ran",
                      options, place, launches));
    };
    EXPECT_EQ(again("", 1).status, 0);
    const Ran refused = again("", 2);
    EXPECT_EQ(refused.status, 2);
    EXPECT_THAT(refused.out + refused.err,
                testing::AllOf(HasSubstr("--force"), Not(HasSubstr("ran"))));
    EXPECT_EQ(report(place)["totals"]["launches"], 1);
    EXPECT_EQ(again("--force", 3).status, 0);
    EXPECT_EQ(report(place)["totals"]["launches"], 3);
  }
}

TEST_F(Recording, ForceRemovesOnlyWhatItReplaces) {
  const Ran ran =
      run("again() { tensorpath record --no-report -f -o 'runs/%q{AT}/' -- \"$@\"; }\n"
          "export AT=a; again stand_in_program init launch:k; cp runs/a/* runs/a/kept.tpr\n"
          "AT=b; again stand_in_program init launch:k:2; again no-such-program\n"
          "for old in runs/a/*-*.tpr; do cp $old ${old%.tpr}.good.tpr; done\n"
          "AT=a; again stand_in_program init launch:k:3; ls runs/a | sed 's/.*-[0-9]*//' | sort\n"
          "tensorpath record -o runs/b --report runs/a/kept.tpr -f -- true");
  EXPECT_EQ(ran.out, ".good.tpr\n.tpr\nkept.tpr\n");
  EXPECT_THAT(ran.err, HasSubstr("--report would overwrite"));
  EXPECT_EQ(report("runs/b")["totals"]["launches"], 2);
}

TEST_F(Recording, TheOldRecordingStaysUntilThereIsANewOne) {
  for (const char* place : {"rec/", "rec.tpr"}) {
    const auto again = [&](const char* limit, const char* options, const char* command) {
      std::ignore = run(
          fmt::format("{} tensorpath record -f {} -o {} -- {}", limit, options, place, command));
      return report(place)["totals"]["launches"];
    };
    EXPECT_EQ(again("", "", "stand_in_program init launch:k:2"), 2);
    for (const char* options : {"", "--no-report"}) {
      EXPECT_EQ(again("", options, "false"), 2);
      EXPECT_EQ(again("", options, "stand_in_program init"), 2);
      EXPECT_EQ(again("trap '' XFSZ; ulimit -f 0;", options, "stand_in_program init launch:k"), 2);
    }
    EXPECT_EQ(again("", "--no-report", "stand_in_program init launch:k:3"), 3);
  }
  EXPECT_EQ(run("find . -type f | wc -l").out, "2\n");
}

TEST_F(Recording, ForceReplacesNothingButAWritableRecording) {
  const std::string notes = scratch.write("train.py", "print(1)\n");
  const std::string command = "tensorpath record -f -o {} -- stand_in_program init launch:k:{}";
  EXPECT_THAT(run(fmt::format(fmt::runtime(command), "train.py", 1)).err,
              HasSubstr("is no recording"));
  // Nothing is refused under a launcher, so the recorder must take care too.
  EXPECT_THAT(run("RANK=1 WORLD_SIZE=2 " + fmt::format(fmt::runtime(command), "train.py", 1)).err,
              HasSubstr("is taken"));
  EXPECT_EQ(read_file(notes), "print(1)\n");
  std::ignore = run(fmt::format(fmt::runtime(command), "x.tpr", 1) + "; chmod a-w x.tpr");
  EXPECT_THAT(run(fmt::format(fmt::runtime(command), "x.tpr", 2)).err, HasSubstr("read-only"));
  EXPECT_EQ(report("x.tpr")["totals"]["launches"], 1);
}

TEST_F(Recording, ProcessesThatShareAFileNameEachGetTheirOwn) {
  const Ran ran =
      run("tensorpath record --force -o x.tpr -- sh -c 'stand_in_program init launch:k:1; "
          "stand_in_program init launch:k:2'");
  EXPECT_THAT(ran.err, testing::AllOf(HasSubstr("x.tpr is taken"), HasSubstr("2 files"),
                                      HasSubstr("3 launches")));
  EXPECT_EQ(report("x.tpr")["totals"]["launches"], 1);
}

TEST_F(Recording, FillsInPlaceholders) {
  const Ran ran =
      run("TAG=t PMI_RANK=3 tensorpath record -o '%h/%q{TAG}-%r-%p-%%.tpr' -- sh -c 'echo $(uname "
          "-n)/t-3-$$-%.tpr; exec stand_in_program init launch:k'; ls */*");
  const std::string expected = ran.out.substr(0, ran.out.find('\n') + 1);
  EXPECT_EQ(ran.out, expected + expected);
}

TEST_F(Recording, RanksUnderEachLauncherMakeOneJobAndOneReport) {
  for (const char* launcher :
       {"OMPI_COMM_WORLD_RANK=$r OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=j",
        "SLURM_PROCID=$r SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=81 SLURM_STEP_ID=0",
        "RANK=$r WORLD_SIZE=2 TORCHELASTIC_RUN_ID=none SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1"}) {
    const Ran ran = run(
        fmt::format("rm -rf tensorpath-*; for r in 0 1; do {} tensorpath record --format json -- "
                    "stand_in_program init launch:k:$((r + 1)) sleep:$((r * 300)) & done; wait",
                    launcher));
    const Json found = Json::parse(ran.out);
    EXPECT_THAT(found["warnings"], IsEmpty()) << launcher;
    EXPECT_EQ(found["processes"][1]["rank"], 1) << launcher;
    EXPECT_EQ(found["processes"][1]["launches"], 2) << launcher;
  }
}

TEST_F(Recording, AFolderThatIsNotOneWholeJobSaysSo) {
  const Ran ran =
      run("for i in 1 2; do RANK=1 WORLD_SIZE=4 tensorpath record -o run/ -- stand_in_program init "
          "launch:k; done; echo notes >run/notes.txt; gzip <$(ls run/*.tpr | head -1) >run/zipped");
  EXPECT_EQ(ran.err, "");
  EXPECT_THAT(report()["warnings"],
              ElementsAre(HasSubstr("notes.txt: not read: unknown format"),
                          HasSubstr("zipped: a copy"), HasSubstr("2 separate runs"),
                          HasSubstr("1 of the job's 4 ranks, and lacks ranks 0, 2 and 3")));
}

TEST_F(Recording, ObeysCudaProfilerStartAndStop) {
  const std::string program =
      "init launch:before start launch:during:2 stop launch:after start launch:during";
  const Json waiting = report_of(program, "--profile-from-start off");
  EXPECT_EQ(launches_of(waiting, ""), 3);
  EXPECT_THAT(waiting["warnings"], IsEmpty());
  EXPECT_EQ(launches_of(report_of(program), ""), 4);
}

TEST_F(Recording, ObeysADelayAndADuration) {
  // The log opens and closes with collection, which spares the test a race with the clock.
  const Ran ran = record(
      "init launch:early await-log:1 launch:during sync await-log:0 launch:late sleep:1000 raise:9",
      "--delay 0.5 --duration 0.7");
  EXPECT_EQ(ran.status, -SIGKILL);
  EXPECT_EQ(report()["kernels"].size(), 1);
  EXPECT_EQ(launches_of(report(), "during"), 1);
  EXPECT_THAT(report()["warnings"], IsEmpty());  // it was whole before the kill
}

constexpr const char* narrow_layer = "[64 x 768] x [768 x 1001]";
constexpr const char* other_layer = "[64 x 768] x [768 x 1003]";

TEST_F(Recording, ShapesOutlastTheWindow) {
  const Ran ran = record(
      "init await-log:1 steps:2100:1001:1003 await-log:0 say-log steps:50:1001:1003", "--whole");
  EXPECT_EQ(ran.out, "log 0\n");
  EXPECT_THAT(calls_by_shape(report(), "misaligned-dimension"),
              ElementsAre(Pair(narrow_layer, 2150), Pair(other_layer, 2150)));
}

TEST_F(Recording, AGraphKeepsTheShapesOfItsCaptureUntilItIsUpdated) {
  const std::string graph = "init sleep:200 capture await-log:1 steps:1:1001 instantiate ";
  const Json found = report_of(graph + "start replay replay", "--profile-from-start off");
  EXPECT_THAT(calls_by_shape(found, "misaligned-dimension"), ElementsAre(Pair(narrow_layer, 2)));
  EXPECT_EQ(found["totals"]["launches"], 6);
  EXPECT_THAT(found["warnings"], IsEmpty());
  EXPECT_EQ(calls_by_shape(report_of(graph + "update-graph replay"), "misaligned-dimension")
                .count(narrow_layer),
            0);
}

TEST_F(Recording, LeavesTheLogOffWhenAskedOrWhenTheUserHasIt) {
  const std::string program = "init launch:k sleep:200 say-log";
  EXPECT_EQ(record(program, "--no-shapes").out, "log 0\n");
  const Ran ran = run("CUBLASLT_LOG_LEVEL=1 tensorpath record -- stand_in_program " + program);
  EXPECT_EQ(ran.out, "log 0\n");
  EXPECT_THAT(ran.err, HasSubstr("unset CUBLASLT_LOG_LEVEL"));
}

TEST(BufferSize, HoldsAMomentOfWorkAndNoMoreThanWasSeen) {
  constexpr std::size_t record_bytes = 216;
  const auto size_after = [](std::size_t kernels, std::uint64_t us_each, int idle_batches = 0) {
    record::BufferSize size;
    size.fit(kernels * record_bytes, kernels * us_each * 1000);
    for (; idle_batches > 0; --idle_batches) size.fit(0, 0);
    return size.bytes() / record_bytes;
  };
  EXPECT_EQ(size_after(5000, 30), 4854);
  EXPECT_EQ(size_after(5000, 30, 3), 4854);
  EXPECT_EQ(size_after(5000, 30, 100), 4);
  EXPECT_EQ(size_after(200, 1000), 75);
  EXPECT_EQ(size_after(10, 20'000), 4);
  EXPECT_EQ(size_after(10, 2), 18);
}

TEST(ShapeWindow, ClosesOnRepeatsAndReopensEverMoreRarely) {
  record::ShapeWindow window;
  const auto calls_until_closed = [&](std::int64_t now_ns, int new_shapes) {
    int calls = 0;
    for (window.update(now_ns); window.is_open(); window.update(now_ns))
      window.count_call(1, calls++ < new_shapes);
    return calls;
  };
  window.open_now();
  EXPECT_EQ(calls_until_closed(0, 3000), 9000);
  EXPECT_EQ(calls_until_closed(5 * second_ns, 0), 0);
  window.count_new_work(5 * second_ns);
  EXPECT_EQ(calls_until_closed(5 * second_ns, INT32_MAX), 65536);
  window.count_new_work(6 * second_ns);
  EXPECT_EQ(calls_until_closed(6 * second_ns, 0), 0);
  EXPECT_EQ(calls_until_closed(7 * second_ns, 0), 4096);
}

TEST_F(Recording, TellsKernelsOfOneNameApartOrSaysUnknown) {
  if (!why_no_nvrtc().empty()) GTEST_SKIP() << why_no_nvrtc();
  const auto compiled = [&](const char* file, const std::string& body) {
    const std::string cubin =
        cubin_of("extern \"C\" __global__ void k(unsigned* p) {" + body + "}", "90");
    write_file(scratch.path(file), cubin);
    return machine_code::scan_cubin(cubin).at(0).registers;
  };
  compiled(
      "matrix",
      R"(asm("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%2}, {%0,%1};" : "+r"(p[0]), "+r"(p[1]) : "r"(p[2]));)");
  compiled("small", "++*p;");
  const int many = compiled("large",
                            "unsigned v[40]; for (int i = 0; i < 40; ++i) v[i] = p[p[i]]; "
                            "__syncthreads(); for (int i = 0; i < 40; ++i) p[i] = v[i];");
  const Json found =
      report_of(fmt::format("init load:matrix load:large launch:k:1:0:16 launch:k:2:0:{} sync "
                            "sleep:600 load:small launch:k:4:0:16",
                            many));
  EXPECT_EQ(launches_of(found, "k", "matrix"), 1);
  EXPECT_EQ(launches_of(found, "k", "plain"), 2);
  EXPECT_EQ(launches_of(found, "k", "unknown"), 4);
  EXPECT_THAT(found["notes"].dump(), HasSubstr("not that it ran them"));
}

#ifdef TENSORPATH_HAS_NVTX
TEST_F(Recording, KernelsBelongToTheRangesAroundTheirLaunch) {
  const Json found = report_of(
      "push:outer init launch:k push:inner launch:k:2 push-registered:deep launch:k:4 pop "
      "launch:k:8 pop "
      "range-start:first range-start:second range-end:1 launch:k:16 range-end:2");
  std::map<std::string, int> launches;
  for (const Json& range : found["ranges"]) launches[range["name"]] = range["launches"];
  EXPECT_THAT(launches, ElementsAre(Pair("inner", 6), Pair("libé:deep", 28), Pair("outer", 15),
                                    Pair("second", 16)));
}

TEST_F(Recording, RangesInFlightTogetherDoNotMultiply) {
  const Json found = report_of("init requests:3000:100", "--whole");
  EXPECT_THAT(found["warnings"], IsEmpty());
  EXPECT_GT(having(found["ranges"], "name", "request #").at(0)["calls"], 2000);
}

TEST_F(Recording, EndlessRangeNamesAreFolded) {
  const Json found = report_of("init numbered-ranges:1000", "--whole");
  EXPECT_EQ(found["ranges"].size(), 201);
  EXPECT_EQ(having(found["ranges"], "name", "step #").at(0)["calls"], 800);
}
#else
TEST_F(Recording, KernelsBelongToTheRangesAroundTheirLaunch) {
  GTEST_SKIP() << "there is no NVTX header";
}
#endif

TEST_F(Recording, TheRecorderExportsOnlyItsEntryPoints) {
  const Ran ran =
      run(fmt::format("nm -D --defined-only '{}/libtensorpath_recorder.so' | cut -d ' ' -f 3",
                      build_folder().string()));
  EXPECT_EQ(ran.out, "InitializeInjection\nInitializeInjectionNvtx2\n") << ran.err;
}

}  // namespace
}  // namespace tensorpath::test

// Profiles that hold something other than timed kernels: counters, ops, ranges, one summary.
#include <fmt/format.h>

#include "../fuzz/targets.hpp"
#include "made_input.hpp"
#include "support.hpp"

namespace tensorpath::test {
namespace {

using testing::AllOf;

std::string kineto_counters(int tensor_instructions) {
  Json trace = TraceBuilder(t4()).host("aten::mm", 10, "cpu_op").json();
  for (int i = 0; i < 3; ++i) {
    trace["traceEvents"].push_back(
        {{"ph", "X"},
         {"cat", "cuda_profiler_range"},
         {"name", "mine"},
         {"ts", 1000 * i},
         {"dur", 1000},
         {"args", {{"sm__inst_executed_pipe_tensor.sum", tensor_instructions}}}});
  }
  return trace.dump();
}

TEST(KinetoCounters, TellUnitsButNotTheirMadeUpTimes) {
  const Json alone = explain_text(kineto_counters(0));
  EXPECT_EQ(alone["totals"]["launches"], 3);
  EXPECT_TRUE(alone["totals"]["kernel_us"].is_null());
  EXPECT_EQ(alone["kernels"][0]["unit"], "plain");
  const Json both = explain_texts(
      {kineto_counters(512), TraceBuilder(t4()).op("op", Json::object(), {{"mine", 70}}).text()});
  EXPECT_EQ(both["totals"]["matrix_us"], 70);
  Json nameless = Json::parse(kineto_counters(0));
  nameless["traceEvents"].back().erase("name");
  EXPECT_THAT(words_of(explain_text(nameless.dump())["warnings"]), HasSubstr("1 damaged event"));
  EXPECT_GT(survivors(fuzz::json_trace, kineto_counters(512), 60), 30);
}

TEST(NsysRanges, HoldTheKernelsThatTheirThreadLaunched) {
  // Process 1 has threads 1 and 2. Each kernel runs long after its range has ended.
  const Json report = explain_text(database_of(R"(
    CREATE TABLE StringIds(id INTEGER PRIMARY KEY, value);
    INSERT INTO StringIds VALUES (1, 'ampere_sgemm_128x64_tn'), (2, 'forward'), (3, 'cudaLaunchKernel');
    CREATE TABLE NVTX_EVENTS(start, end, eventType, text, textId, globalTid);
    INSERT INTO NVTX_EVENTS VALUES (0, 100, 59, NULL, 2, 16777217), (5, NULL, 34, 'mark', NULL, 16777217),
      (10, 20, 59, 'aten::mm, seq = 1, op_id = 5', NULL, 16777217),
      (30, 40, 59, 'aten::mm, seq = 2, op_id = 6', NULL, 16777217);
    CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME(start, end, globalTid, correlationId, nameId);
    INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES (12, 13, 16777217, 1, 3), (32, 33, 16777217, 2, 3),
      (50, 51, 16777217, 3, 3), (60, 61, 16777218, 4, 3);
    CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL(start, end, deviceId, streamId, globalPid, demangledName,
      gridX, gridY, gridZ, staticSharedMemory, dynamicSharedMemory, correlationId);
    INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (1000, 2000, 0, 7, 16777216, 1, 1, 1, 1, 0, 0, 1),
      (2000, 4000, 0, 7, 16777216, 1, 1, 1, 1, 0, 0, 2), (4000, 8000, 0, 7, 16777216, 1, 1, 1, 1, 0, 0, 3),
      (8000, 16000, 0, 7, 16777216, 1, 1, 1, 1, 0, 0, 4);)"));
  std::vector<std::string> ranges;
  for (const Json& range : report["ranges"])
    ranges.push_back(fmt::format("{} {} {}", range["name"].get<std::string>(),
                                 range["calls"].get<int>(), range["kernel_us"].get<double>()));
  EXPECT_THAT(ranges, ElementsAre("forward 1 7", "aten::mm 2 3"));
}

TEST(OpTables, GiveEachOpsOwnTimeOnTheGpu) {
  const Json report = explain_text(
      "Name  Self CPU %  Self CPU  CPU total %  CPU total  CPU time avg  Self CUDA  Self CUDA %  "
      "CUDA total  CUDA time avg  # of Calls\n"
      "aten::linear  10.00%  10.000us  50.00%  50.000us  5.000us  0.000us  0.00%  6.000ms  "
      "600.000us  10\n"
      "aten::addmm  40.00%  40.000us  40.00%  40.000us  4.000us  6.000ms  60.00%  6.000ms  "
      "600.000us  10\n"
      "aten::gelu  50.00%  50.000us  50.00%  50.000us  5.000us  4.000ms  40.00%  4.000ms  "
      "400.000us  10\n"
      "Self CPU time total: 100.000us\nSelf CUDA time total: 10.000ms\n");
  EXPECT_EQ(report["totals"]["unknown_us"], 6000);
  EXPECT_EQ(report["totals"]["plain_us"], 4000);
  EXPECT_EQ(kernel_with(report, "gelu")["evidence"], "op");
}

TEST(OpTables, AnOldOneCountsNoWrapperTwice) {
  std::string table =
      "Name  Self CPU total %  Self CPU total  CPU total %  CPU total  CPU time avg  CUDA total %  "
      "CUDA total  CUDA time avg  Number of Calls\n";
  for (const char* name : {"conv2d", "convolution", "_convolution", "cudnn_convolution",
                           "CudnnConvolutionBackward", "relu_"})
    table += fmt::format(
        "{}  10.00%  20.000us  10.00%  20.000us  20.000us  10.00%  5.000ms  5.000ms  1\n", name);
  const Json report = explain_text(table);
  EXPECT_EQ(report["totals"]["kernel_us"], 10000);
  EXPECT_EQ(kernel_with(report, "conv")["name"], "aten::cudnn_convolution");
}

TEST(TrtexecSummary, IsReadInBothItsForms) {
  for (const char* log :
       {"[I] Enqueue Time\n[I] min: 5.1 ms\n[I] median: 5.2 ms\n[I] GPU Compute\n[I] min: 4.5 ms\n"
        "[I] mean: 4.6 ms\n[I] median: 4.7 ms\n",
        "[I] Latency: min = 9 ms, mean = 9.5 ms\n[I] Enqueue Time: min = 5.1 ms, mean = 5.2 ms\n"
        "[I] GPU Compute Time: min = 4.5 ms, mean = 4.6 ms, median = 4.7 ms\n"}) {
    EXPECT_THAT(words_of(explain_text(log)),
                AllOf(HasSubstr("takes 4.60 ms"), HasSubstr("5.20 ms to enqueue"),
                      HasSubstr("--useCudaGraph")));
    EXPECT_THAT(words_of(explain_text(replaced(log, "5.2 ms", "0.2 ms"))),
                Not(HasSubstr("CudaGraph")));
    EXPECT_THAT(words_of(explain_text(replaced(log, "5.2 ms", "4.5 ms"))), HasSubstr("CudaGraph"));
    EXPECT_GT(survivors(fuzz::tensorrt, log, 40), 20);
  }
}

TEST(TrtexecSummary, ReformatsAreAFinding) {
  const Json report = explain_text(
      "[I] === Profile (100 iterations ) ===\n[I] Layer   Time (ms)   Avg. Time (ms)   Time %\n"
      "[I] Reformatting CopyNode for Input Tensor 0 to Conv_0   40.00   0.4000   40.0\n"
      "[I] Conv_0   60.00   0.6000   60.0\n[I] Total   100.00   1.0000   100.0\n");
  EXPECT_EQ(finding(report, "format-conversion")["time_us"], 40000);
}

TEST(NcuUtilisation, ALaunchWithTooFewWarpsIsPointedOut) {
  const auto notes = [](int memory_percent) {
    return words_of(explain_text(
        fmt::format("ID,Kernel Name,Metric Name,Metric Unit,Metric Value\n0,k,Duration,us,8.00\n"
                    "0,k,DRAM Throughput,%,{}.00\n0,k,Achieved Occupancy,%,10.00\n",
                    memory_percent))["notes"]);
  };
  EXPECT_THAT(notes(15), HasSubstr("15% of the memory's bandwidth at 10% occupancy"));
  EXPECT_THAT(notes(85), Not(HasSubstr("occupancy")));
}

}  // namespace
}  // namespace tensorpath::test

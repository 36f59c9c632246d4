// Text as people sort, sum up, prefix and cut it.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <random>
#include <regex>

#include "analysis/summary/collector.hpp"
#include "core/base/input_error.hpp"
#include "core/base/text.hpp"
#include "core/io/unpack.hpp"
#include "ingest/profiles/read.hpp"
#include "samples.hpp"
#include "support.hpp"

namespace tensorpath::test {
namespace {
namespace saved {

std::string torch_table(const std::vector<std::pair<std::string, double>>& rows, double total_ms) {
  std::string text =
      "Name  Self CPU %  Self CPU  CPU total %  CPU total  CPU time avg  Self CUDA  Self CUDA %  "
      "CUDA total  CUDA time avg  # of Calls\n";
  for (const auto& [name, ms] : rows)
    text += fmt::format(
        "{0}  0.00%  0.000us  0.00%  0.000us  0.000us  {1:.3f}ms  {2:.2f}%  {1:.3f}ms  {1:.3f}ms  "
        "1\n",
        name, ms, 100 * ms / total_ms);
  return text +
         fmt::format("Self CPU time total: 800.000ms\nSelf CUDA time total: {:.3f}ms\n", total_ms);
}

/// A header, and then launches of 9 us every 10 us in `order`.
struct Trace {
  std::string_view header;
  std::string_view row;

  [[nodiscard]] std::string text(const std::vector<int>& order) const {
    std::string lines(header);
    for (const int i : order)
      lines += fmt::format(fmt::runtime(row), 10 * (i + 1), "abc"[i % 3], i);
    return lines;
  }
  [[nodiscard]] std::string text(int launches) const { return text(in_order(launches)); }

  static std::vector<int> in_order(int launches) {
    std::vector<int> order(launches);
    std::iota(order.begin(), order.end(), 0);
    return order;
  }
};

constexpr Trace nsys_trace{
    "Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Device,Ctx,Strm,Name\n",
    "{0}000,9000,{2},1,1,1,128,1,1,NVIDIA H200 (0),1,7,kernel_{1}\n"};
constexpr Trace nvprof_trace{
    "==7== Profiling result:\n   Start  Duration  Grid Size  Block Size  Regs*  SSMem*  DSMem*  "
    "Size  Throughput  Device  Context  Stream  Name\n",
    "{0}.00us  9.0000us  (1 1 1)  (128 1 1)  32  0B  0B  -  -  Tesla T4 (0)  1  7  "
    "kernel_{1}(float*) [{2}]\n"};
constexpr Trace nvprof_csv_trace{
    "\"Start\",\"Duration\",\"Grid X\",\"Grid Y\",\"Grid Z\",\"Device\",\"Stream\",\"Name\"\n"
    "us,us,,,,,,\n",
    "{0}.0,9.0,1,1,1,\"Tesla T4 (0)\",\"7\",\"kernel_{1}(float*)\"\n"};
constexpr std::array traces{nsys_trace, nvprof_trace, nvprof_csv_trace};

constexpr std::string_view nsys_sum =
    "Time (%),Total Time (ns),Instances,Avg (ns),Name\n"
    "75.0,3000000,3,1000000.0,first\n"
    "25.0,1000000,1,1000000.0,second\n";
constexpr std::string_view nsys_text =
    " Time (%)  Total Time (ns)  Instances  Avg (ns)  Name\n"
    "     75.0          3000000          3  1000000.0  first\n"
    "     25.0          1000000          1  1000000.0  second\n";
constexpr std::string_view nvprof_csv =
    "==7== Profiling result:\n"
    "\"Type\",\"Time(%)\",\"Time\",\"Calls\",\"Avg\",\"Min\",\"Max\",\"Name\"\n"
    ",%,ms,,ms,ms,ms,\n"
    "\"GPU activities\",75.0,3.0,3,1.0,1.0,1.0,\"first\"\n"
    "\"GPU activities\",25.0,1.0,1,1.0,1.0,1.0,\"second\"\n";
constexpr std::string_view unified_memory =
    "==7== Unified Memory profiling result:\n\"Device\",\"Count\",\"Name\"\n"
    "\"TITAN Xp (0)\",3,\"Host To Device\"\n";

std::string onednn_line(std::string_view label, double ms) {
  return fmt::format(
      "{}onednn_verbose,v1,primitive,exec,cpu,convolution,jit:avx2,forward_training,"
      "src:f32:a:blocked:acdb::f0 wei:f32:a:blocked:abcd::f0 dst:f32:a:blocked:acdb::f0,,"
      "alg:convolution_direct,mb2_ic32oc32_ih64oh64kh3sh1dh0ph1_iw64ow64kw3sw1dw0pw1,{}\n",
      label, ms);
}

/// What a gate goes by.
bool is_known_to_lack_work(std::string_view text) try {
  NameCache names;
  Collector collector(names);
  read_profile(unpack(open_memory(text)), collector);
  const Source source = collector.finish("", 0).sources.front();
  return source.incomplete || std::ranges::any_of(source.processes, &ProcessWork::missing_ns);
} catch (const InputError&) {
  return true;
}

Json outcome(std::string_view text) {
  const Json report = explain_text(text);
  return {report["totals"], report["device"], report["warnings"], rules_in(report)};
}

TEST(SavedText, AnnotationsAreNoKernels) {
  const std::vector<std::pair<std::string, double>> kernels{
      {"nvjet_sm90_tst_192x16_64x8_2x1_v_bz_TNT", 500},
      {"my_op", 300},
      {"scale(float*, int)", 100}};
  for (const std::vector<std::pair<std::string, double>>& annotations :
       {decltype(kernels){{"execute_context_0(0)_generation_8(8)", 700},
                          {"execute_context_2(900)_generation_3(3)", 190}},
        {{"decode(bs=8)", 890}},
        {{"sampler", 120}},
        {{"forward", 900}, {"attention(prefill)", 200}}}) {
    auto rows = annotations;
    rows.insert(rows.end(), kernels.begin(), kernels.end());
    const std::string text = torch_table(rows, 900);
    for (const std::string& form : {text, text.substr(0, text.find("Self CPU time"))}) {
      const Json report = explain_text(form);
      EXPECT_EQ(report["totals"]["kernel_us"], 900'000) << form;
      EXPECT_EQ(report["kernels"].size(), 3) << form;
    }
  }
}

TEST(SavedText, AGpusTableWithoutItsTotalsIsNoCpuRun) {
  const std::string table =
      "Name  Self CPU total %  Self CPU total  CPU total %  CPU total  CPU time avg  CUDA total %  "
      "CUDA total  CUDA time avg  Number of Calls\n"
      "conv3d  10.00%  20.000us  100.00%  200.000us  200.000us  50.00%  5.000ms  5.000ms  1\n";
  const Json report = explain_text(table);
  EXPECT_THAT(report["device"].dump(), Not(HasSubstr("CPU")));
  EXPECT_THAT(words_of(report["notes"]), HasSubstr("lists ops but no kernels"));
  EXPECT_EQ(explain_text(replaced(table, "5.000ms", "0.000us"))["device"]["name"], "CPU");
}

/// A table of ops that are each called once, and take the same microseconds on both sides.
std::string table_of_calls(const std::vector<std::pair<std::string, int>>& calls,
                           std::string_view whole) {
  std::string table =
      "Name  Self CPU %  Self CPU  CPU total %  CPU total  CPU time avg  Self CUDA  Self CUDA %  "
      "CUDA total  CUDA time avg  # of Calls\n";
  for (const auto& [name, us] : calls)
    table += fmt::format("{0}  0.00%  {1}us  0.00%  {1}us  {1}us  {1}us  0.00%  {1}us  {1}us  1\n",
                         name, us);
  return table + fmt::format("Self CPU time total: 1.000ms\nSelf CUDA time total: {}\n", whole);
}

TEST(SavedText, TimeThatATablesOpsLackIsMissingHoweverLarge) {
  for (const auto& [whole, missing_us] : {std::pair{"100.000us", 20}, {"1.000s", 999'920}}) {
    const Json totals = explain_text(table_of_calls({{"aten::mm", 80}}, whole))["totals"];
    EXPECT_EQ(totals["kernel_us"], 80);
    EXPECT_EQ(totals["missing_us"], missing_us);
  }
}

TEST(SavedText, TheFirstCallsOfARunGiveNoTotals) {
  const std::vector<std::pair<std::string, int>> first{
      {"aten::copy_", 10}, {"aten::mul", 50}, {"aten::copy_", 20}};
  const Json cut = explain_text(table_of_calls(first, "1.080ms"));
  EXPECT_TRUE(cut["totals"]["kernel_us"].is_null());
  EXPECT_THAT(words_of(cut["warnings"]), HasSubstr("1.00 ms or more is not in the table's rows"));
  EXPECT_EQ(explain_text(table_of_calls(first, "80.000us"))["totals"]["kernel_us"], 80);
  const std::string longest = table_of_calls({first[1], first[2], first[0]}, "1.080ms");
  EXPECT_EQ(explain_text(longest)["totals"]["kernel_us"], 80);
}

TEST(SavedText, RowsOfATraceMayComeInAnyOrder) {
  std::vector<int> by_name = Trace::in_order(300);
  std::ranges::stable_sort(by_name, {}, [](int i) { return i % 3; });
  std::vector<int> shuffled = by_name;
  std::ranges::shuffle(shuffled, std::mt19937(1));
  for (const Trace& trace : traces) {
    const Json clean = explain_text(trace.text(300));
    EXPECT_EQ(clean["totals"]["kernel_us"], 2700);
    for (const std::vector<int>& order : {by_name, shuffled})
      EXPECT_EQ(outcome(trace.text(order)), outcome(trace.text(300))) << trace.header;
  }
}

TEST(SavedText, IdsMayHaveADecimalPoint) {
  const std::string clean =
      TraceBuilder(t4()).op("aten::mm", Json::object(), {{"volta_sgemm_128x64_nn", 70}}).text();
  const std::string pointed = std::regex_replace(
      clean, std::regex(R"re(("(pid|tid|correlation|External id)": ?\d+))re"), "$1.0");
  ASSERT_NE(pointed, clean);
  EXPECT_EQ(explain_text(pointed), explain_text(clean));
}

TEST(SavedText, TwoTracesInOneFileAreNotInterleaved) {
  for (const Trace& trace : traces) {
    const Json two = explain_text(trace.text(30) + trace.text(20));
    EXPECT_EQ(two["processes"].size(), 2);
    EXPECT_THAT(words_of(two["warnings"]), HasSubstr("2 runs"));
    EXPECT_EQ(outcome(trace.text(30) + trace.text(30)), outcome(trace.text(30)));
  }
}

TEST(SavedText, ARowOfTotalsIsNoKernel) {
  const std::string nvprof = nvprof_summary({{"first", 3}, {"second", 1}});
  for (const auto& [table, row] : std::vector<std::pair<std::string_view, std::string>>{
           {nsys_sum, "100.0,4000000,4,1000000.0,Total"},
           {nsys_sum, "Total,4000000,4,,"},
           {nsys_sum, ",4000000,4,,Grand Total"},
           {nsys_sum, "100.0,4000000,4,1000000.0,Gesamt"},
           {nsys_text, "    100.0          4000000          4  1000000.0  TOTAL"},
           {nvprof_csv, ",100.0,4.0,4,,,,Total"},
           {nvprof_csv, R"("GPU activities",100.0,4.0,4,1.0,1.0,1.0,"Summe")"},
           {nvprof, "100.00%  4.0000ms  200  20.000us  20.000us  20.000us  Total"}})
    EXPECT_EQ(outcome(std::string(table) + row + "\n"), outcome(table)) << row;
  const std::string trace = nsys_trace.text(9);
  EXPECT_EQ(outcome(trace + ",81000,,,,,,,,,,,Total\n"), outcome(trace));
  EXPECT_EQ(explain_text(replaced(std::string(nsys_sum), "second", "sum"))["kernels"].size(), 2);
}

std::vector<std::string> tables() {
  return {nsys_trace.text(9),
          nvprof_trace.text(9),
          nvprof_csv_trace.text(9),
          std::string(nsys_sum),
          std::string(nsys_text),
          std::string(nvprof_csv) + std::string(unified_memory),
          torch_table({{"first_kernel", 3}, {"second_kernel", 1}}, 4),
          onednn_line("", 1.5) + onednn_line("", 2.5)};
}

TEST(SavedText, APrefixOrAProgressBarChangesNothing) {
  for (const std::string& table : tables()) {
    const Json clean = outcome(table);
    for (const char* before :
         {"trainer-1  | ", "trainer_1  | ", "INFO:root:", "web-2 | [rank0]:INFO:a.b:",
          "(Worker pid=12) ", "I0102 03:04:05.678901 140 train.py:12] ", "[12:00:01,5] ",
          "Epoch 1:  50%|\u2588\u2588  | 5/10 [00:01<00:01,  4.90it/s, loss=0.3]",
          "12it [00:03,  3.10s/it]", " 5/10 [====>.....] - ETA: 1s - loss: 0.3141"})
      EXPECT_EQ(outcome(around_lines(table, before)), clean) << before << table;
  }
}

TEST(SavedText, OtherOutputThatRunsIntoARowIsALoss) {
  const std::string trace =
      replaced(nsys_trace.text(9), "\n50000,", "\nstep 4, lr 0.1, loss 50000,");
  EXPECT_TRUE(is_known_to_lack_work(trace));
}

TEST(SavedText, DigitsMayBeGroupedBySpaces) {
  for (const char* space : {" ", "\u202F", "\u00A0"}) {
    const Json report = explain_text(
        replaced(" Time(%)  Total Time (ns)  Instances  Average  Minimum  Maximum  Name\n"
                 "    20,0  120_000_000  20  6_000_000,0  5_900_000  6_100_000  first\n"
                 "    18,0  108_000_000  2_000  54_000,0  530  550  second\n",
                 "_", space));
    EXPECT_EQ(report["totals"]["kernel_us"], 228'000);
    EXPECT_EQ(report["totals"]["launches"], 2020);
  }
  EXPECT_EQ(
      explain_text(
          " Time (%)  Total Time (ns)  Instances  Avg (ns)  GridXYZ  BlockXYZ  Name\n"
          "  100.0  3000  3  1000.0  1 128 128  256    1    1  first\n")["totals"]["kernel_us"],
      3);
}

TEST(SavedText, ATitleSurvivesASpreadsheet) {
  const std::string text = std::string(nvprof_csv) + std::string(unified_memory) +
                           "==7== NVTX result:\n" +
                           replaced(std::string(nvprof_csv), "3.0,3", "2.0,2").substr(24);
  EXPECT_EQ(explain_text(text)["totals"]["kernel_us"], 4000);
  EXPECT_EQ(outcome(replaced(text, "result:", "result:,,,,,,,")), outcome(text));
}

TEST(SavedText, ACutInsideALineIsALoss) {
  for (const std::string& text :
       {nsys_trace.text(9), nvprof_trace.text(9), nvprof_csv_trace.text(9),
        onednn_line("", 1.5) + onednn_line("", 2.5)}) {
    const std::size_t start = text.rfind('\n', text.size() - 2) + 1;
    for (std::size_t end = start + 1; end + 1 < text.size(); ++end)
      EXPECT_TRUE(is_known_to_lack_work(text.substr(0, end))) << text.substr(start, end - start);
    // An editor adds a line ending.
    EXPECT_TRUE(is_known_to_lack_work(text.substr(0, start + 24) + "\n")) << text;
  }
}

TEST(SavedText, ASummaryThatIsCutAnywhereLacksWork) {
  const std::string torch = torch_table({{"a_kernel", 3}, {"b_kernel", 2}, {"c_kernel", 1}}, 6);
  for (const auto& [text, last] : std::vector<std::pair<std::string, std::string>>{
           {std::string(nsys_sum), "second"},
           {std::string(nsys_text), "second"},
           {std::string(nvprof_csv), "second"},
           {nvprof_summary({{"first"}, {"second"}}), "second"},
           {torch, "  1\nSelf CPU time"}}) {
    for (std::size_t end = 1; end < text.rfind(last); ++end)
      EXPECT_TRUE(is_known_to_lack_work(text.substr(0, end))) << text.substr(0, end);
  }
  const std::string layers = replaced(std::string(written::dla_profile), ": 80 }", ": 84.9 }");
  EXPECT_TRUE(is_known_to_lack_work(layers.substr(0, layers.rfind(", {"))));
  EXPECT_TRUE(is_known_to_lack_work(std::string(nvprof_csv) + "==8== Profiling result:\n"));
  EXPECT_TRUE(
      is_known_to_lack_work("==7== Warning: 12 records have invalid timestamps due to "
                            "insufficient device buffer space.\n" +
                            std::string(nvprof_csv)));
}

TEST(SavedText, WholeTextIsNoLossHoweverItEnds) {
  for (const std::string& table : tables()) {
    for (const char* ending : {"", "\n", "\n```", "\nThanks", "\nme@node:~$ "})
      EXPECT_FALSE(is_known_to_lack_work(std::string(trim(table)) + ending)) << table << ending;
  }
}

TEST(SavedText, RanksAreToldApartHoweverLateTheyCome) {
  const auto repeated = [](const std::string& lines, int times) {
    return fmt::format("{}", fmt::join(std::vector(times, lines), ""));
  };
  const std::string filler = repeated(std::string(4000, '.') + "\n", 400);
  const std::string first = onednn_line("[default0]:", 1.5);
  const std::string second = onednn_line("[default1]:", 3);
  const std::string both = first + second;
  for (const std::string& log :
       {filler + repeated(both, 50),
        repeated(first, 50) + around_lines(filler, "[default0]:") + repeated(second, 50),
        repeated(onednn_line("job-1  | ", 1.5) +
                     onednn_line("job-2  | 3/9 [00:01<00:02, 3.00it/s]\r", 3),
                 50)}) {
    const Json report = explain_text(log);
    ASSERT_EQ(report["processes"].size(), 2);
    EXPECT_EQ(report["processes"][0]["rank"], 0);
    EXPECT_EQ(report["processes"][0]["kernel_us"], 75'000);
    EXPECT_EQ(report["processes"][1]["kernel_us"], 150'000);
    EXPECT_THAT(rules_in(report), testing::Contains("rank-imbalance"));
  }
}

TEST(SavedText, ANodeInsideALoopCountsOnce) {
  const auto node = [](const char* type, int start, int us, int thread = 1) {
    return Json{{"cat", "Node"},
                {"pid", 1},
                {"tid", thread},
                {"ph", "X"},
                {"ts", start},
                {"dur", us},
                {"name", fmt::format("{}_kernel_time", type)},
                {"args", {{"op_name", type}, {"provider", "CPUExecutionProvider"}}}};
  };
  const Json report = explain_text(
      Json::array({node("MatMul", 110, 30), node("Add", 155, 20), node("If", 150, 40),
                   node("Relu", 120, 7, 2), node("Loop", 100, 100), node("Exp", 200, 5)})
          .dump());
  EXPECT_EQ(report["totals"]["kernel_us"], 112);
  EXPECT_EQ(kernel_with(report, "Loop")["time_us"], 30);
}

}  // namespace saved
}  // namespace
}  // namespace tensorpath::test

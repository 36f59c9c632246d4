// AMD's profilers, in each form that they write.
#include <fmt/format.h>

#include <algorithm>

#include "../fuzz/targets.hpp"
#include "made_input.hpp"
#include "support.hpp"

namespace tensorpath::test {
namespace {

constexpr std::string_view tensile = "Cijk_Alik_Bljk_BBS_BH_MT256x128x64_MI16x16x1_SN";

// Each has two launches of 90 us on the Matrix Cores, and one of 20 us that is unknown.
std::string rocprofv3_trace() {
  return fmt::format(
      R"csv("Kind","Agent_Id","Queue_Id","Kernel_Name","Start_Timestamp","End_Timestamp","Grid_Size_X"
"KERNEL_DISPATCH","Agent 2",1,"{0}",1790000000000101001,1790000000000191001,256
"KERNEL_DISPATCH","Agent 2",1,"mine(float*, int)",1790000000000192001,1790000000000212001,256
"KERNEL_DISPATCH","Agent 2",1,"{0}",1790000000000001001,1790000000000091001,256
)csv",
      tensile);
}

std::string rocprof_statistics() {
  return fmt::format(R"csv("Name","Calls","TotalDurationNs","AverageNs","Percentage"
"{}.kd",2,180000,90000,90.0
"mine(float*, int) [clone .kd]",1,20000,20000,10.0
)csv",
                     tensile);
}

constexpr std::string_view agent_list =
    R"csv("Node_Id","Agent_Type","Cu_Count","Name","Product_Name"
0,"CPU",96,"AMD EPYC 9654","AMD EPYC 9654"
2,"GPU",304,"gfx942","AMD Instinct MI300X"
)csv";

std::string rocprofv3_json() {
  const auto dispatch = [](int kernel, int start, int end) {
    return Json{{"start_timestamp", start},
                {"end_timestamp", end},
                {"dispatch_info", {{"agent_id", {{"handle", 7}}}, {"kernel_id", kernel}}}};
  };
  const Json gpu{{"id", {{"handle", 7}}},
                 {"cu_count", 304},
                 {"name", "gfx942"},
                 {"product_name", "AMD Instinct MI300X"},
                 {"caches", Json::array({{{"id", 3}, {"name", "L2"}}})}};
  const Json process{
      {"agents", Json::array({gpu})},
      {"kernel_symbols",
       {{{"kernel_id", 1}, {"formatted_kernel_name", tensile}},
        {{"kernel_id", 2}, {"formatted_kernel_name", "mine(float*, int)"}}}},
      {"buffer_records",
       {{"kernel_dispatch",
         {dispatch(1, 1000, 91000), dispatch(1, 101000, 191000), dispatch(2, 192000, 212000)}}}}};
  return Json{{"rocprofiler-sdk-tool", Json::array({process})}}.dump();
}

std::string rocpd_database(bool has_own_times) {
  return database_of(fmt::format(
      R"(CREATE TABLE rocpd_info_agent_1a(id, type, name, product_name, extdata);
      INSERT INTO rocpd_info_agent_1a VALUES (7, 'GPU', 'gfx942', 'AMD Instinct MI300X', '{{"cu_count": 304}}');
      CREATE TABLE rocpd_info_kernel_symbol_1a(id, kernel_name, display_name);
      INSERT INTO rocpd_info_kernel_symbol_1a VALUES (1, '{}.kd', ''), (2, '_Z4minePfi.kd', 'mine(float*, int)');
      {})",
      tensile,
      has_own_times
          ? R"(CREATE TABLE rocpd_kernel_dispatch_1a(kernel_id, agent_id, queue_id, start, end);
            INSERT INTO rocpd_kernel_dispatch_1a VALUES (1, 7, 1, 1000, 91000), (1, 7, 1, 101000, 191000),
              (2, 7, 1, 192000, 212000);)"
          : R"(CREATE TABLE rocpd_kernel_dispatch_1a(kernel_id, track_id, start_id, end_id);
            INSERT INTO rocpd_kernel_dispatch_1a VALUES (1, 5, 1, 2), (1, 5, 2, 3), (2, 5, 3, 4);
            CREATE TABLE rocpd_track_1a(id, agent_id, queue_id);
            INSERT INTO rocpd_track_1a VALUES (5, 7, 1);
            CREATE TABLE rocpd_timestamp_1a(id, value);
            INSERT INTO rocpd_timestamp_1a VALUES (1, 1000), (2, 91000), (3, 181000), (4, 201000);)"));
}

void expect_the_three_launches(const Json& report, std::string_view device) {
  EXPECT_EQ(report["totals"]["launches"], 3);
  EXPECT_EQ(report["totals"]["matrix_us"], 180);
  EXPECT_EQ(kernel_with(report, "mine")["name"], "mine(float*, int)");
  EXPECT_EQ(report["totals"]["kernel_us"], 200);
  EXPECT_EQ(report["device"]["name"], device);
  EXPECT_THAT(report["warnings"], IsEmpty());
}

TEST(Rocprof, EveryFormGivesTheSameLaunches) {
  for (const std::string& named :
       {rocprofv3_json(), replaced(rocprofv3_json(), R"("id":3)", R"("id":NaN)"),
        rocpd_database(true), rocpd_database(false)})
    expect_the_three_launches(explain_text(named), "AMD Instinct MI300X");
  const std::string first_csv = fmt::format(
      "Index,KernelName,gpu-id,queue-id,BeginNs,EndNs,CompleteNs\n0,\"{0}.kd\",0,0,1000,91000,0\n"
      "1,\"{0}.kd\",0,0,91000,181000,0\n2,\"mine(float*, int) [clone .kd]\",0,0,181000,201000,0\n",
      tensile);
  const std::string first_database = database_of(fmt::format(
      "CREATE TABLE OPS(Name, [dev-id], [queue-id], BeginNs, EndNs); INSERT INTO OPS VALUES "
      "('{0}', 0, 0, 1000, 91000), ('{0}', 0, 0, 91000, 181000), ('CopyHostToDevice', 0, 0, 0, "
      "900), "
      "('mine(float*, int)', 0, 0, 181000, 201000), ('Marker', 0, 0, 201000, 202000);",
      tensile));
  Json events = Json::array({{{"ph", "X"}, {"name", "hipMalloc"}, {"args", {{"BeginNs", "1"}}}}});
  for (const auto& [name, start, end] : {std::tuple(tensile, "1000", "91000"),
                                         {tensile, "91000", "181000"},
                                         {"mine(float*, int)", "181000", "201000"}})
    events.push_back({{"ph", "X"},
                      {"name", name},
                      {"args", {{"gpu-id", "0"}, {"BeginNs", start}, {"EndNs", end}}}});
  for (const std::string& unnamed :
       {rocprofv3_trace(), rocprof_statistics(), first_csv, first_database,
        Json{{"traceEvents", events}}.dump(), around_lines(rocprofv3_trace(), "INFO:root: "),
        replaced(replaced(rocprof_statistics(), "180000,", "\"180,000\","), "\n", "\r\n")})
    expect_the_three_launches(explain_text(unnamed), "AMD GPU");
}

TEST(CsvHeaders, MayHaveSpacesInsideTheirQuotes) {
  const auto padded = [](const std::string& table) {
    const std::size_t end = table.find('\n');
    return "\" " + replaced(table.substr(1, end - 2), R"(",")", R"( "," )") + " " +
           table.substr(end - 1);
  };
  const std::string ncu = sample("step.ncu.csv");
  const std::string nsys =
      "\"Time (%)\",\"Total Time (ns)\",\"Instances\",\"Name\"\n100.0,900,3,\"mine(int, int)\"\n";
  for (const std::string& table :
       {rocprofv3_trace(), rocprof_statistics(), ncu.substr(ncu.find("\"ID\"")), nsys}) {
    const Json report = explain_text(table);
    EXPECT_EQ(explain_text(padded(table)), report);
    EXPECT_EQ(explain_text(around_lines(padded(table), "INFO:root: ")), report);
  }
}

TEST(CsvHeaders, MayHaveSpacesBetweenTheirWords) {
  std::string trace = rocprofv3_trace();
  std::replace(trace.begin(), std::ranges::find(trace, '\n'), '_', ' ');
  expect_the_three_launches(explain_text(trace), "AMD GPU");
  expect_the_three_launches(
      explain_text(replaced(rocprof_statistics(), "TotalDurationNs", "Total Duration Ns")),
      "AMD GPU");
}

TEST(CsvHeaders, MayEndWithTheirUsualFirstColumn) {
  for (const char* table : {"\"Calls\",\"TotalDurationNs\",\"Name\"\n3,9000,\"mine\"\n",
                            "Name,Instances,Total Time (ns),Time (%)\nmine,3,9000,100.0\n"})
    EXPECT_EQ(explain_text(table)["totals"]["kernel_us"], 9) << table;
}

TEST(Rocprof, AFolderCountsItsRunOnceAndNamesTheGpu) {
  const Scratch scratch;
  (void)scratch.write("9_kernel_trace.csv", rocprofv3_trace());
  (void)scratch.write("9_kernel_stats.csv", rocprof_statistics());
  (void)scratch.write("9_agent_info.csv", agent_list);
  const std::string calls = scratch.write(
      "9_hip_api_stats.csv", "\"Name\",\"Calls\",\"TotalDurationNs\"\n\"hipMalloc\",3,900000\n");
  expect_the_three_launches(explain_files({scratch.path("")}), "AMD Instinct MI300X");
  EXPECT_THAT(refusal_of(read_file(calls)), HasSubstr("give kernel_trace.csv"));
}

std::string counter_rows(std::string_view counter, int value) {
  return fmt::format(
      R"csv("Correlation_Id","Dispatch_Id","Kernel_Name","Counter_Name","Counter_Value","Start_Timestamp","End_Timestamp"
1,1,"mine(float*, int)","SQ_WAVES",64.000000,1000,31000
1,1,"mine(float*, int)","{}",{}.000000,1000,31000
)csv",
      counter, value);
}

TEST(Rocprof, CountersSettleTheKernelsOfATrace) {
  const auto unit = [](std::string_view counter, int value) {
    const Json report = explain_texts({rocprofv3_trace(), counter_rows(counter, value)});
    EXPECT_EQ(report["totals"]["kernel_us"], 200);
    return kernel_with(report, "mine")["unit"];
  };
  EXPECT_EQ(unit("SQ_INSTS_MFMA", 512), "matrix");
  EXPECT_EQ(unit("SQ_INSTS_MFMA", 0), "plain");
  EXPECT_EQ(unit("SQ_INSTS_VALU_MFMA_MOPS_F16", 0), "unknown");
  EXPECT_EQ(explain_text(counter_rows("SQ_INSTS_MFMA", 1))["totals"]["kernel_us"], 30);
}

TEST(Rocprof, WhatIsCutOffOrUnusableIsNamed) {
  const std::string json = rocprofv3_json();
  const Json cut = explain_text(json.substr(0, json.rfind("192000")));
  EXPECT_EQ(cut["totals"]["kernel_us"], 180);
  EXPECT_THAT(words_of(cut["warnings"]), HasSubstr("cut off"));
  const std::string csv = rocprofv3_trace();
  EXPECT_EQ(explain_text(csv.substr(0, csv.size() - 8))["totals"]["launches"], 2);
  EXPECT_THAT(refusal_of(replaced(json, "kernel_dispatch", "hip_api")),
              HasSubstr("--kernel-trace"));
  EXPECT_THAT(refusal_of(replaced(csv, "Kernel_Name", "Kernel")),
              HasSubstr("no column Kernel_Name"));
  EXPECT_THAT(refusal_of("Kind,Kernel_Name,Start_Timestamp,End_Timestamp\nK,k,1.79E+18,1.79E+18\n"),
              HasSubstr("spreadsheet has rounded"));
  EXPECT_THAT(refusal_of(R"({"rocprofiler-sdk-tool": [)" + std::string(300, '[')),
              HasSubstr("limit of 256"));
}

TEST(Rocprof, DamagedFilesAreReadOrRefused) {
  for (const std::string& csv : {rocprofv3_trace().append(agent_list), rocprof_statistics(),
                                 counter_rows("SQ_INSTS_MFMA", 1)})
    EXPECT_GT(survivors(fuzz::rocprof_csv, csv, 60), 20);
  EXPECT_GT(survivors(fuzz::rocprof_json, rocprofv3_json(), 100), 10);
}

}  // namespace
}  // namespace tensorpath::test

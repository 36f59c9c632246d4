// Real profiles, which are too many or not ours to keep in the repository. TENSORPATH_SHARED names
// the folder that holds them.

#include <map>

#include "core/base/environment.hpp"
#include "core/base/text.hpp"
#include "support.hpp"

namespace tensorpath::test {
namespace {

class Recordings : public testing::Test {
 protected:
  void SetUp() override {
    const std::string folder = environment("TENSORPATH_SHARED");
    if (folder.empty() || !std::filesystem::exists(folder + "/profiles"))
      GTEST_SKIP() << "TENSORPATH_SHARED does not name a folder of recordings";
    profiles_ = folder + "/profiles/";
  }

  [[nodiscard]] std::string path(const std::string& name) const { return profiles_ + name; }
  [[nodiscard]] Json on_h200(const std::string& name) const {
    return explain_files({path("h200/" + name + ".pt.trace.json.gz")});
  }

  [[nodiscard]] std::vector<std::vector<std::string>> table(const std::string& name) const {
    const std::string text = read_file(path(name));
    std::vector<std::vector<std::string>> rows;
    for (const std::string_view line : split(text, '\n')) {
      const std::vector<std::string_view> cells = split(line, '\t');
      if (!line.empty()) rows.emplace_back(cells.begin(), cells.end());
    }
    EXPECT_GT(rows.size(), 1);
    return {rows.begin() + 1, rows.end()};
  }

 private:
  std::string profiles_;
};

TEST_F(Recordings, TheForumPasteGetsItsThreeAnswers) {
  const std::string text =
      render(read_file(path("public/nvprof-csv/turing-amp-forum-paste.txt")), {});
  for (const char* answer :
       {"46.6% of GPU time is FFT", "12.0% of GPU time is cuDNN's general", "Tensor Cores 7.2%",
        "not in the table 31.0%", "Autotuning trials may be",
        "`volta_` names the oldest architecture", "nvprof --print-gpu-trace"}) {
    EXPECT_THAT(text, HasSubstr(answer));
  }
  for (const char* needless : {"autocast", "full-precision", "--all"})
    EXPECT_THAT(text, Not(HasSubstr(needless)));
}

TEST_F(Recordings, NoUnitContradictsTheHardware) {
  std::map<std::string, std::string> truth;
  for (const auto& row : table("h200/kernel_truth.tsv")) truth[row[2]] = row[0];
  for (const auto& row : table("h200/totals.tsv")) {
    const Json report = explain_files({path("h200/" + row[0])});
    EXPECT_EQ(report["totals"]["launches"], std::stoi(row[1]));
    EXPECT_NEAR(report["totals"]["kernel_us"], std::stod(row[2]), 0.01);
    EXPECT_TRUE(row[0].starts_with("triton_custom") ||
                report["totals"]["unknown_us"] < 0.01 * std::stod(row[2]))
        << row[0];
    for (const Json& kernel : report["kernels"]) {
      EXPECT_TRUE(kernel["unit"] == "unknown" || kernel["unit"] == truth.at(kernel["name"]))
          << kernel["name"];
    }
  }
}

TEST_F(Recordings, EachFixIsAskedForAndWorthWhatWasSaid) {
  for (const auto& row : table("h200/pairs.tsv")) {
    SCOPED_TRACE(row[0]);
    const Json before = on_h200(row[0]);
    const Json after = on_h200(row[1]);
    EXPECT_TRUE(finding(after, row[2]).is_null());
    const Json saving = finding(before, row[2])["saving_us"];
    ASSERT_FALSE(saving.is_null());
    const double measured =
        before["totals"]["kernel_us"].get<double>() - after["totals"]["kernel_us"].get<double>();
    const Json change = diff_files(path("h200/" + row[0] + ".pt.trace.json.gz"),
                                   path("h200/" + row[1] + ".pt.trace.json.gz"));
    EXPECT_NEAR(change["saving_us"], measured, 0.01);
    EXPECT_THAT(words_of(change["findings"]["fixed"]), HasSubstr(row[2]));
    EXPECT_LE(saving["low"], measured);
    EXPECT_GE(saving["high"], measured);
    EXPECT_LE(saving["high"], 2 * saving["low"].get<double>());
    EXPECT_NEAR(saving["likely"], measured, 0.3 * measured);
  }
}

TEST_F(Recordings, AdviceThatBackfiresIsNotGiven) {
  const Json unet = on_h200("unet3d_amp");
  EXPECT_THAT(words_of(unet["findings"]), Not(HasSubstr("channels_last")));
  EXPECT_THAT(words_of(unet["notes"]), HasSubstr("InstanceNorm"));
  EXPECT_THAT(rules_in(unet),
              testing::UnorderedElementsAre("slow-normalization", "unfused-elementwise"));
  EXPECT_THAT(words_of(on_h200("unet3d_amp_ndhwc")["notes"]),
              HasSubstr("Time the model channels-first"));
  const Json job = explain_files({path("h200/two_ranks.rank0.pt.trace.json.gz"),
                                  path("h200/two_ranks.rank1.pt.trace.json.gz")});
  // Rank 0 also waits for rank 1's kernels, but only Gloo's own 32 ms count.
  EXPECT_EQ(job["step"]["rank"], 1);
  EXPECT_NEAR(job["step"]["budget_us"]["host"], 32'000, 3000);
  EXPECT_GT(finding(job, "rank-imbalance")["wall_saving_us"]["likely"], 20'000);
  EXPECT_THAT(words_of(finding(job, "rank-imbalance")),
              testing::AllOf(HasSubstr("of rank 1"), HasSubstr("missing autocast")));
  EXPECT_TRUE(finding(on_h200("gpt_bf16_vocab50304"), "gpu-idle").is_null());
  EXPECT_THAT(words_of(finding(on_h200("two_ranks.rank0"), "gpu-idle")), HasSubstr("gloo"));
}

TEST_F(Recordings, PublicFilesGiveTheirKnownTotals) {
  int checked = 0;
  for (const auto& row : table("public/expected.tsv")) {
    if (row[0].starts_with("onnx/")) continue;  // models, not profiles
    const Json report = explain_files({path("public/" + row[0])});
    EXPECT_EQ(report["totals"]["launches"], row[1].empty() ? Json() : Json(std::stoi(row[1])))
        << row[0];
    if (row[2].empty()) {
      EXPECT_TRUE(report["totals"]["kernel_us"].is_null()) << row[0];
    } else {
      EXPECT_NEAR(report["totals"]["kernel_us"], std::stod(row[2]), 0.01) << row[0];
    }
    if (!row[3].empty()) {
      EXPECT_THAT(words_of(report["kernels"][0]["name"]), testing::StartsWith(row[3])) << row[0];
    }
    ++checked;
  }
  EXPECT_GE(checked, 67);
}

TEST_F(Recordings, ModernFilesHaveTheirTotalsAndLittleUnknownTime) {
  // The table has none for the first three, and for the last it counts the CPU's ops. These were
  // counted from the files' own events, without this program. A counter trace has no times.
  const std::map<std::string, std::pair<int, double>> counted{
      {"mi300_jax.xplane.pb", {235, 28'137.1}},
      {"rocprofv3_results.json.gz", {43'915, 4'441'741.4}},
      {"hta_cupti.json.gz", {77, 0}},
      {"hta_mtia.json.gz", {97, 414'085.1}}};
  for (const auto& row : table("modern/SOURCES.tsv")) {
    SCOPED_TRACE(row[0]);
    const Json totals = explain_files({path("modern/" + row[0])})["totals"];
    const auto [launches, us] = counted.contains(row[0])
                                    ? counted.at(row[0])
                                    : std::pair(std::stoi(row[6]), std::stod(row[7]));
    EXPECT_EQ(totals["launches"], launches);
    if (us == 0) {
      EXPECT_TRUE(totals["kernel_us"].is_null());
      continue;
    }
    EXPECT_NEAR(totals["kernel_us"], us, 0.1);
    // MTIA's kernels are only called merge, remote and pe_exe, and have no op.
    EXPECT_LE(totals["unknown_us"], row[0] == "hta_mtia.json.gz" ? us + 0.1 : 0.05 * us);
  }
}

TEST_F(Recordings, ModernFilesGetWhatTheirVerdictsAskFor) {
  struct Verdict {
    const char* file;
    std::vector<const char*> says;
    std::vector<const char*> never_says;
  };
  const std::vector<Verdict> verdicts{
      {"sglang_decode.json.gz",
       {"MI300X", "memory-bound-matmul"},
       {"unknown GPU", "Tensor Cores", "tensorpath record", "aten::copy_"}},
      {"vllm_decode_full.json.gz", {"memory-bound-matmul", "a token"}, {"Tensor Cores"}},
      {"vllm_piecewise.json.gz", {"Prefill mixed with decoding"}, {"Tensor Cores"}},
      {"h100_qwen.json.gz", {"unfused-elementwise"}, {}},
      {"mi300_resnet.json.gz", {"exposed-communication"}, {"Cannot tell", "Tensor Cores"}},
      {"mi300_jax.xplane.pb", {"MI300X"}, {"Tensor Cores"}},
      {"rocprofv3_results.json.gz", {"MI350X"}, {"Tensor Cores"}},
      {"hta_nccl.json.gz", {"channels-first", "full-precision", "launch-bound"}, {}},
      {"hta_negq.json.gz", {"misaligned-dimension", "gpu-idle"}, {"autotuning", "warm-up"}},
      {"hta_cupti.json.gz", {"77 launches", "counters"}, {"no GPU kernels"}},
      {"hta_mtia.json.gz", {"ARTEMIS", "waiting for the host"}, {"oneDNN", "AMX", "cuda"}},
      {"mfu_before.sqlite.gz", {"slow-attention", "Hopper"}, {}},
      {"dlrm_kineto", {"exposed-communication"}, {"the same kernels", "throttl"}},
      {"fsdp_nsys_stats.txt", {"exposed-communication", "full-precision"}, {}},
      {"rtx5090_dsocr_kern_sum.csv", {"launch-bound", "memory-bound-matmul"}, {}},
      {"rtx5090_ncu_details.csv", {"memory-bound-matmul", "20% of", "11% occupancy"}, {}}};
  EXPECT_EQ(verdicts.size(), table("modern/SOURCES.tsv").size());
  for (const auto& [file, says, never_says] : verdicts) {
    SCOPED_TRACE(file);
    const std::string text = run_cli("explain " + path("modern/") + file).out;
    for (const char* words : says) EXPECT_THAT(text, HasSubstr(words));
    for (const char* words : never_says) EXPECT_THAT(text, Not(HasSubstr(words)));
  }
}

TEST_F(Recordings, TheGv100PasteGetsItsFourAnswers) {
  const std::string words = words_of(
      finding(explain_files({path("public/trtexec-log/gv100-no-dla-forum-paste.txt")}), "no-dla"));
  for (const char* answer :
       {"Quadro GV100 has no DLA", "Jetson AGX Xavier", "Drop --useDLACore", "640 Tensor Cores",
        "convolution with ReLU needs fp16", "multiples of 8"})
    EXPECT_THAT(words, HasSubstr(answer));
}

TEST_F(Recordings, TheCpuRunsGetTheirFindings) {
  const Json slow = on_h200("cpu_dilated3d_bypassed");
  const Json fast = on_h200("cpu_dilated3d_onednn");
  const Json bypassed = finding(slow, "library-bypassed");
  EXPECT_THAT(words_of(bypassed), HasSubstr("torch.backends.mkldnn.enabled = True"));
  EXPECT_THAT(words_of(bypassed), HasSubstr("--device host"));
  EXPECT_THAT(rules_in(fast), IsEmpty());
  EXPECT_THAT(fast["notes"].dump(), HasSubstr("--device host"));
  const double measured =
      slow["totals"]["kernel_us"].get<double>() - fast["totals"]["kernel_us"].get<double>();
  EXPECT_LE(bypassed["saving_us"]["low"], measured);
  EXPECT_GE(bypassed["saving_us"]["high"], measured);
  EXPECT_THAT(rules_in(explain_files({path("h200/avx2_cap.onednn.log.gz")})),
              ElementsAre("cpu-fallback", "cpu-isa-unused"));
  EXPECT_THAT(rules_in(explain_files({path("h200/amx.onednn.log.gz")})),
              ElementsAre("full-precision", "cpu-reorders"));
}

TEST_F(Recordings, FilesOfOneRunCombine) {
  const Json dla = explain_files({path("public/trtexec-log/xavier-dla-yolo11n.log"),
                                  path("public/trtexec-json/xavier-dla-yolo11n.profile.json")});
  EXPECT_NEAR(dla["engine"]["dla_us"], 2849316.9, 1);
  EXPECT_EQ(dla["engine"]["unplaced_us"], 0);
  const Json both = explain_files({path("public/nsys-stats/stats-resnet50.txt"),
                                   path("public/nsys-sqlite/resnet50.sqlite.gz")});
  EXPECT_EQ(both["totals"]["launches"], 1785);
  const Json shaped = explain_files(
      {path("h200/dilated3d_c21.ncu_details.csv.gz"), path("h200/dilated3d_c21.cudnn.log.gz")});
  // That report stops after three of the six convolutions.
  EXPECT_THAT(words_of(shaped["warnings"]), HasSubstr("do not line up"));
  EXPECT_EQ(shaped["device"]["name"], "NVIDIA H200");
}

}  // namespace
}  // namespace tensorpath::test

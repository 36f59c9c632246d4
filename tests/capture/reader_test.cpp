#include <fmt/format.h>

#include <random>

#include "../fuzz/targets.hpp"
#include "capture/decoder/decoder.hpp"
#include "capture/format/encoder.hpp"
#include "core/io/unpack.hpp"
#include "ingest/profiles/libraries/calls.hpp"
#include "support.hpp"

namespace tensorpath::test {
namespace {

using testing::Pair;

constexpr const char* narrow_gemm = "cutlass_75_tensorop_bf16_s1688gemm_bf16_128x128_tn_align1";

/// cuBLASLt's message for a bf16 linear layer.
std::string linear_message(int rows, int in, int out, int algorithm = 0) {
  return fmt::format(
      "Adesc=[type=R_16BF rows={1} cols={2} ld={1}] Bdesc=[type=R_16BF rows={1} cols={0} ld={1}] "
      "Ddesc=[type=R_16BF rows={2} cols={0} ld={2}] computeDesc=[computeType=COMPUTE_32F "
      "transa=OP_T] algo=[algoId={3}]",
      rows, in, out, algorithm);
}

/// Writes a recording in which each launch follows the one before.
class RecordingBuilder {
 public:
  RecordingBuilder() {
    encoder_.add(recording::ProcessRecord{.host = "node"});
    encoder_.add(recording::DeviceRecord{0, "NVIDIA H200", 90, 132});
  }

  RecordingBuilder& add(const recording::Record& record) {
    encoder_.add(record);
    return *this;
  }

  RecordingBuilder& launch(const std::string& name, int us = 10, int wait_us = 0) {
    const auto [entry, is_new] = slots_.try_emplace(name, slots_.size());
    if (is_new)
      add(recording::KernelRecord{name})
          .add(recording::ConfigurationRecord{entry->second, entry->second + 1U});
    now_ns_ += wait_us * std::int64_t{1000};
    add(recording::LaunchRecord{entry->second, {now_ns_}, us * 1000ULL});
    now_ns_ += us * std::int64_t{1000};
    return *this;
  }

  /// A layer of this width, whose call was logged.
  RecordingBuilder& logged(int width, int us = 3000, int algorithm = 0) {
    add(recording::CallRecord{"cublasLtMatmul", linear_message(8192, 768, width, algorithm)});
    return add(recording::Origin{++calls_, true}).launch(narrow_gemm, us);
  }

  std::string bytes() { return add(recording::End{}).encoder_.take(); }
  Json report() { return report_on({scratch_.write("r.tpr", bytes())}); }
  std::map<std::string, int> calls() { return calls_by_shape(report(), "misaligned-dimension"); }

 private:
  Scratch scratch_;
  recording::Encoder encoder_;
  std::map<std::string, std::uint16_t> slots_;
  std::uint32_t calls_ = 0;
  std::int64_t now_ns_ = 1'700'000'000'000'000'000;
};

std::string layer(int width) { return fmt::format("[8192 x 768] x [768 x {}]", width); }

RecordingBuilder& lead_in(RecordingBuilder& builder, const char* name = "before") {
  return builder.launch(name).launch(name).launch(name);
}

TEST(Repeats, FollowTheSameKernelsAndTakeAboutAsLong) {
  RecordingBuilder builder;
  lead_in(builder).launch(narrow_gemm, 3000);  // before the window opened
  lead_in(builder).logged(9001);
  lead_in(builder).launch(narrow_gemm, 3300);
  lead_in(builder).launch(narrow_gemm, 9000);
  lead_in(builder, "other").launch(narrow_gemm, 3000);
  EXPECT_THAT(builder.calls(), ElementsAre(Pair("", 2), Pair(layer(9001), 3)));
}

TEST(Repeats, GetNoShapeWhereTwoWouldFit) {
  RecordingBuilder builder;
  lead_in(builder).logged(9001);
  lead_in(builder).logged(9003);
  lead_in(builder.launch("elsewhere")).launch(narrow_gemm, 3000);
  EXPECT_THAT(builder.calls(),
              ElementsAre(Pair("", 1), Pair(layer(9001), 1), Pair(layer(9003), 1)));
}

TEST(Trials, AreAlgorithmsInTurnButNotTheCallsOfTheWinner) {
  RecordingBuilder builder;
  for (const int algorithm : {1, 1, 2, 2, 3, 3, 3, 3, 3}) builder.logged(9001, 3000, algorithm);
  for (const int algorithm : {1, 2, 1, 2}) builder.logged(9003, 3000, algorithm);
  const Json report = builder.report();
  EXPECT_THAT(calls_by_shape(report, "autotuning"), ElementsAre(Pair(layer(9001), 6)));
  EXPECT_THAT(calls_by_shape(report, "misaligned-dimension"),
              ElementsAre(Pair(layer(9001), 3), Pair(layer(9003), 4)));
}

TEST(Trials, LieBetweenTheHelpersOfXla) {
  RecordingBuilder builder;
  builder.launch("stream_executor::gpu::DelayKernel")
      .launch("gemm_fusion_dot", 500)
      .launch("redzone_checker");
  for (int step = 0; step < 20; ++step) builder.launch("gemm_fusion_dot", 100);
  EXPECT_EQ(having(builder.launch("redzone_checker").report()["findings"], "rule", "autotuning")
                .at(0)["time_us"],
            530);
}

TEST(Unfolding, MatmulsAroundItAreAConvolution) {
  RecordingBuilder builder;
  builder.launch("at::native::im2col_kernel", 1000).logged(9001).launch("relu").logged(9003);
  lead_in(builder).logged(9005).launch("at::native::col2im_kernel", 1000);
  const Json report = builder.report();
  EXPECT_EQ(having(report["findings"], "rule", "library-bypassed").at(0)["time_us"], 8000);
  EXPECT_THAT(calls_by_shape(report, "misaligned-dimension"), ElementsAre(Pair(layer(9003), 1)));
}

TEST(RecordedWaits, CountOnlyOnceTheProgramHasSettled) {
  RecordingBuilder starting;
  RecordingBuilder waiting;
  for (int i = 0; i < 400; ++i) {
    starting.launch(fmt::format("k{}", i / 20), 10, 500);
    waiting.launch("k", 10, 500);
  }
  EXPECT_THAT(starting.report()["findings"], IsEmpty());
  EXPECT_EQ(having(waiting.report()["findings"], "rule", "gpu-idle").at(0)["time_us"], 350 * 498);
}

TEST(RecordedWaits, CountBetweenTheReplaysOfAGraph) {
  RecordingBuilder builder;
  builder.add(recording::CallRecord{"cudnnBackendExecute"});
  for (int i = 0; i < 400; ++i)
    builder.add(recording::Origin{.call = 1, .replayed = true}).launch("k", 10, 500);
  EXPECT_EQ(having(builder.report()["findings"], "rule", "gpu-idle").size(), 1);
}

TEST(RecordingFile, CutAnywhereGivesWhatCameBefore) {
  RecordingBuilder builder;
  builder.add(recording::CollectionRecord{.on = false});  // as the last launches come after a stop
  for (int i = 0; i < 40'000; ++i) builder.launch("k");
  const std::string whole = builder.bytes();
  EXPECT_LT(whole.size(), 40'000 * 8);
  const Scratch scratch;
  std::int64_t before = 0;
  for (const std::size_t size :
       {std::size_t{100}, whole.size() / 3, whole.size() * 2 / 3, whole.size() - 1}) {
    const Json report = report_on({scratch.write("cut.tpr", whole.substr(0, size))});
    EXPECT_THAT(report["warnings"].dump(), HasSubstr("has no end"));
    EXPECT_GE(report["totals"]["launches"], before);
    before = report["totals"]["launches"];
  }
  EXPECT_EQ(before, 40'000);
  std::string damaged = whole;
  damaged[whole.size() / 2] ^= 1;
  const Json report = report_on({scratch.write("damaged.tpr", damaged)});
  EXPECT_THAT(report["warnings"], ElementsAre(HasSubstr("is damaged")));
  EXPECT_THAT(report["totals"]["launches"].get<int>(),
              testing::AllOf(testing::Gt(5000), testing::Le(20'000)));
  EXPECT_THAT(refusal_of(scratch.write("start.tpr", whole.substr(0, 12))),
              HasSubstr("at its start"));
  damaged[recording::magic.size()] = 4;
  EXPECT_THAT(refusal_of(scratch.write("new.tpr", damaged)), HasSubstr("is in format 4"));
}

TEST(RecordingFile, KindsAndFieldsOfALaterVersionArePassedOver) {
  const Scratch scratch;
  const std::string whole = RecordingBuilder().launch("_Z1kPf").bytes();
  // A record of kind 99, and a Warning with a second field.
  const std::string later = recording::framed(
      "\x63\x92\x01\xa1x"
      "\x0e\x92\xa4"
      "amok\x91\x07");
  const Json report =
      report_on({scratch.write("later.tpr", whole + later + recording::end_chunk())});
  EXPECT_EQ(report["totals"]["launches"], 1);
  EXPECT_THAT(report["warnings"], ElementsAre(HasSubstr("amok")));
}

std::string in_newest_format(const std::string& bytes) {
  Window window = unpack(open_memory(bytes));
  recording::Decoder decoder(window);
  recording::Encoder encoder;
  while (const std::optional<recording::Record> record = decoder.next()) encoder.add(*record);
  return encoder.take();
}

TEST(RecordingFile, EachFormatGivesTheSameReport) {
  const Scratch scratch;
  const std::filesystem::path samples = source_folder() / "tests/capture/recordings";
  for (const char* name : {"cuda/node-943.tpr", "eager/node-701.tpr", "graphs/node-707.tpr"}) {
    const std::string first = read_file(samples / "format-1" / name);
    EXPECT_EQ(report_on({scratch.write("new.tpr", in_newest_format(first))}),
              report_on({scratch.write("old.tpr", first)}))
        << name;
  }
  EXPECT_EQ(report_on({samples / "format-2/graphs"}), report_on({samples / "format-1/graphs"}));
}

TEST(RecordingFile, ALaunchTakesOnlyItsPackedBytes) {
  constexpr std::size_t launches = 20'000;
  RecordingBuilder builder;
  for (std::size_t i = 0; i < launches; ++i) builder.launch("_Z1kPf");
  // Its tag, its slot, three for the start and two for the duration.
  EXPECT_LT(builder.bytes().size(), (7 * launches) + 200);
}

TEST(RecordingFile, MutatedRecordsAreReadOrRefused) {
  RecordingBuilder builder;
  builder.add(recording::RangeName{0, "step \x1b[31m1"}).add(recording::RangeRecord{1, 5, {9}, 9});
  builder.add(recording::Origin{.range = 1})
      .launch("_Z1kPf")
      .logged(9001)
      .add(recording::CopyRecord{.duration_ns = 5});
  builder.add(
      recording::KernelRecord{"m", MachineCode{90, {{"HMMA", "fp16", "fp32", false, 2}}, 9}});
  builder.add(recording::ConfigurationRecord{0, 3})
      .launch("_Z1kPf")
      .add(recording::Losses{1, 2, 3, 4});
  const std::string whole = builder.bytes();
  const std::size_t start = whole.find("NVIDIA") - 4;
  const std::string records =
      whole.substr(start, whole.size() - recording::end_chunk().size() - start);
  ASSERT_TRUE(fuzz::recording_chunk(records));
  std::mt19937 random(5);
  int read = 0;
  for (int round = 0; round < 600; ++round) {
    std::string mutated = records;
    for (auto edits = 1 + (random() % 3); edits > 0; --edits)
      mutated[random() % mutated.size()] =
          static_cast<char>(random() % 2 == 0 ? random() : '0' + (random() % 10));
    read += fuzz::recording_chunk(mutated) ? 1 : 0;
  }
  EXPECT_GT(read, 150);
}

Matmul matmul_in(const std::string& message) {
  const auto call = libraries::parse_cublaslt_call(message);
  return call ? call->op.matmul.value_or(Matmul{.m = 0}) : Matmul{.m = 0};
}

TEST(CublasLtCall, IsTheSameProductInEitherOrder) {
  const auto facts = [](const Matmul& m) {
    return std::tuple(m.batch, m.m, m.k, m.n, m.a_transposed, m.b_transposed, m.a_stride,
                      m.b_stride);
  };
  EXPECT_EQ(facts(matmul_in(linear_message(64, 33, 48))),
            std::tuple(1, 64, 33, 48, false, true, 33, 33));
  EXPECT_EQ(facts(matmul_in("Adesc=[type=R_16F rows=64 cols=33 ld=40 order=ORDER_ROW] "
                            "Bdesc=[type=R_16F rows=48 cols=33 ld=33 order=ORDER_ROW] "
                            "Ddesc=[type=R_16F rows=64 cols=48 ld=48 order=ORDER_ROW batchCount=3] "
                            "computeDesc=[transb=OP_T]")),
            std::tuple(3, 64, 33, 48, false, true, 40, 33));
  EXPECT_EQ(matmul_in(linear_message(64, 0, 48)).m, 0);
  EXPECT_EQ(matmul_in("Adesc=[type=C_32F rows=8 cols=8 ld=8] Bdesc=[rows=8 cols=8 ld=8] "
                      "Ddesc=[rows=8 cols=8 ld=8]")
                .m,
            0);
}

TEST(CudnnCall, OfTheOlderInterfaceGivesItsConvolution) {
  const std::string arguments = R"(    wDesc: type=cudnnFilterDescriptor_t:
        dataType: type=cudnnDataType_t; val=CUDNN_DATA_HALF (2);
        dimA: type=int; val=[16,4,3,3];
    dyDesc: type=cudnnTensorDescriptor_t:
        dataType: type=cudnnDataType_t; val=CUDNN_DATA_HALF (2);
        dimA: type=int; val=[2,16,8,8];
        strideA: type=int; val=[1024,1,128,16];
    convDesc: type=cudnnConvolutionDescriptor_t:
        padA: type=int; val=[1,1];
        strideA: type=int; val=[2,2];
        dilationA: type=int; val=[1,1];
    dxDesc: type=cudnnTensorDescriptor_t:
        dataType: type=cudnnDataType_t; val=CUDNN_DATA_HALF (2);
        dimA: type=int; val=[2,8,16,16];
        strideA: type=int; val=[2048,1,128,8];
)";
  const Op op = libraries::parse_cudnn_call("cudnnConvolutionBackwardData", arguments)
                    .value_or(libraries::LoggedCall{})
                    .op;
  const Convolution conv = op.convolution.value_or(Convolution{});
  EXPECT_EQ(op.describe_shape(), "8 to 16 channels, 2 x 16x16, kernel 3x3, 2 groups");
  EXPECT_EQ(op.type(), DataType::fp16);
  EXPECT_TRUE(conv.data_gradient && conv.passes() == 1 && conv.layout == Layout::channels_last);
  EXPECT_THAT(conv.stride, ElementsAre(2, 2));
  EXPECT_FALSE(
      libraries::parse_cudnn_call("cudnnConvolutionBackwardData", arguments.substr(0, 500)));
}

}  // namespace
}  // namespace tensorpath::test

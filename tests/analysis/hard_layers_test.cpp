#include "check_support.hpp"

namespace tensorpath::test {
namespace {

/// Its slow-convolution finding; empty if it has none.
std::string slowness_of(const std::string& spec, const std::string& runtime = "pytorch") {
  const Json report = json_of(check_op(spec, {"H200", "fp16", runtime}));
  for (const Json& finding : report["findings"]) {
    if (finding["rule"] == "slow-convolution") return finding.dump();
  }
  return "";
}

constexpr const char* wide_depthwise =
    "conv3d batch=4 in=64 out=64 groups=64 size=48 kernel=7 channels-last";

TEST(HardLayers, EachKindIsNamedWithTheTimeToExpect) {
  using testing::AllOf;
  EXPECT_THAT(slowness_of(wide_depthwise),
              AllOf(HasSubstr("should take about"), HasSubstr("depthwise")));
  EXPECT_THAT(slowness_of("conv1d batch=16 in=1 out=1 size=200000 kernel=8001"),
              AllOf(HasSubstr("long filter"), HasSubstr("FFT")));
  EXPECT_THAT(slowness_of("conv3d batch=4096 in=3 out=1024 size=2x14x14 kernel=2x14x14 "
                          "stride=2x14x14 padding=0"),
              AllOf(HasSubstr("stride equal to the kernel"), HasSubstr("F.linear(x.flatten(1)")));
  EXPECT_THAT(slowness_of("conv2d batch=32 in=96 out=96 groups=32 size=112 kernel=3"),
              HasSubstr("3 channels in a group"));
  EXPECT_THAT(slowness_of("conv3d in=16 out=16 size=528 kernel=3"), HasSubstr("2^31"));
}

TEST(HardLayers, ADepthwiseVolumeIsNeverSentToChannelsLast) {
  const Json report =
      json_of(check_op("conv3d batch=16 in=256 out=256 groups=256 size=11x28x46 kernel=1x3x3",
                       {"H200", "tf32", "pytorch"}));
  EXPECT_THAT(words_of(finding(report, "slow-convolution")),
              testing::AllOf(HasSubstr("depthwise"), Not(HasSubstr("Run it channels-last"))));
}

TEST(HardLayers, OnlyANewerCudnnTakesOneHugeSample) {
  const auto bypasses = [](const char* spec, const char* runtime) {
    return !finding(json_of(check_op(spec, {"H100", "fp16", runtime})), "library-bypassed")
                .is_null();
  };
  EXPECT_TRUE(bypasses("conv3d in=64 out=64 size=340 kernel=3", "cudnn-8.9"));
  EXPECT_FALSE(bypasses("conv3d in=64 out=64 size=340 kernel=3", "cudnn-9.10"));
  EXPECT_FALSE(bypasses("conv3d batch=8 in=64 out=64 size=170 kernel=3", "cudnn-8.9"));
}

TEST(HardLayers, SoundAndSmallLayersGetNoAdvice) {
  EXPECT_EQ(slowness_of("conv2d batch=64 in=256 out=256 size=56 kernel=3 dilation=2 channels-last"),
            "");
  EXPECT_EQ(slowness_of("conv2d batch=16 in=960 out=960 groups=960 size=64 kernel=3 dilation=2 "
                        "channels-last"),
            "");
  EXPECT_EQ(slowness_of("conv2d in=8 out=8 groups=8 size=8 kernel=3"), "");
  EXPECT_THAT(rules_in(json_of(check_op("matmul m=3 n=5 k=7", {"H200", "fp32", "pytorch"}))),
              testing::IsEmpty());
}

TEST(HardLayers, CudnnsTimesSayNothingOfTensorRt) {
  EXPECT_EQ(slowness_of(wide_depthwise, "tensorrt"), "");
}

}  // namespace
}  // namespace tensorpath::test

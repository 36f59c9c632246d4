// What `check` says of whole models that no rewrite helps.

#include "core/base/text.hpp"
#include "tools/rewrite/fixture.hpp"

namespace tensorpath::test {
namespace {

Json checked(const std::string& graph, const CheckOptions& options) {
  const Scratch scratch;
  const auto path = scratch.folder() / "model.onnx";
  write_file(path, weighted_model(graph).SerializeAsString());
  return json_of(check_model(path, options));
}

TEST(ModelAdvice, OurKernelsTimeIsThatOfAllTheSlowLayers) {
  const auto expected_us = [](const std::string& layers) {
    const Json report = checked(
        "(float[16, 960, 32, 32] x, float[960, 1, 5, 5] w) => (float[16, 960, 32, 32] y) {" +
            replaced(layers, "Conv",
                     "Conv <group = 960, dilations = [2, 2], pads = [4, 4, 4, 4]>") +
            "}",
        {"H200", "fp16"});
    const std::string words = words_of(finding(report, "slow-convolution"));
    const std::string_view start = "kernels, expect ";
    return std::stod(words.substr(words.find(start) + start.size()));
  };
  EXPECT_NEAR(expected_us("a = Conv (x, w)\n b = Conv (a, w)\n y = Conv (b, w)"),
              3 * expected_us("y = Conv (x, w)"), 1);
}

TEST(ModelAdvice, AResizeThatIsTooLargeIsNotToldToUseScales) {
  const auto advice = [](const std::string& size) {
    return words_of(finding(checked(replaced(R"((float[1, 4, 8, 8] x) => (float[1, 4, SIZE, SIZE] y)
                            <int64[4] sizes = {1, 4, SIZE, SIZE}> {
                              a = Relu (x)
                              y = Resize <mode = "linear"> (a, , , sizes) })",
                                             "SIZE", size),
                                    orin_dla({})),
                            "dla-fallback"));
  };
  EXPECT_THAT(advice("16"), HasSubstr("by a scale factor"));
  EXPECT_THAT(advice("64"),
              testing::AllOf(HasSubstr("in smaller steps"), Not(HasSubstr("by a scale factor"))));
}

}  // namespace
}  // namespace tensorpath::test

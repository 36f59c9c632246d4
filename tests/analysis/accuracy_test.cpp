// The recordings in tests/pairs are from an H200, and feed no number into the cost model.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/cost/cost_model.hpp"
#include "analysis/rules/support/context.hpp"
#include "analysis/summary/judge.hpp"
#include "app/api/inputs.hpp"
#include "support.hpp"

namespace tensorpath::test {
namespace {

std::string pair_side(std::string_view name) {
  return fmt::format("{}/tests/pairs/{}.json.gz", TENSORPATH_SOURCE_DIR, name);
}

TEST(Accuracy, EachSavingIsNearWhatItsFixSaved) {
  for (const auto& [before, after, rule] :
       {std::tuple("resnet18_fp32", "resnet18_tf32", "tf32-off"),
        {"resnet18_tf32", "resnet18_amp_nchw", "full-precision"},
        {"resnet18_amp_nchw", "resnet18_amp_nhwc", "channels-first"},
        {"gpt_fp32", "gpt_tf32", "tf32-off"},
        {"dilated3d_c21_nocudnn", "dilated3d_c21", "library-bypassed"},
        {"vit_flash", "vit_cudnn", "slow-attention"},
        {"mistral_bf16", "mistral_fp8", "memory-bound-matmul"}}) {
    SCOPED_TRACE(before);
    const Json slow = explain_files({pair_side(before)});
    const Json fast = explain_files({pair_side(after)});
    // Decoding still waits for memory on smaller weights.
    const Json left = finding(fast, rule);
    EXPECT_TRUE(left.is_null() ||
                (left["rule"] == "memory-bound-matmul" && left["saving_us"].is_null()));
    const double measured =
        slow["totals"]["kernel_us"].get<double>() - fast["totals"]["kernel_us"].get<double>();
    const Json saving = finding(slow, rule)["saving_us"];
    EXPECT_LE(saving["low"], measured);
    EXPECT_GE(saving["high"], measured);
    EXPECT_NEAR(saving["likely"], measured, 0.2 * measured);
  }
}

/// For each matmul and convolution, the factor by which its predicted time is off.
void add_prediction_errors(std::string_view name, std::vector<double>& errors) {
  NameCache names;
  const Profile profile = judge(read_inputs({pair_side(name)}, {}, names), names).profile;
  const Context context(profile, {0}, Framework::pytorch, nullptr);
  if (!context.cost) FAIL() << "the H200 has no rates";
  for (const Site& site : context.sites) {
    if (site.matmul() == nullptr && site.convolution() == nullptr) continue;
    const Estimate each = site.matmul() != nullptr
                              ? context.cost->matmul(*site.matmul(), site.type)
                              : context.cost->convolution(*site.convolution(), site.form());
    const double ratio =
        each.us() * static_cast<double>(site.calls) / site.time_in(is_library_work);
    errors.push_back(std::max(ratio, 1 / ratio));
  }
}

TEST(Accuracy, TheCostModelPredictsOpsThatItWasNotFittedTo) {
  std::vector<double> errors;
  for (const char* name : {"resnet18_fp32", "resnet18_tf32", "resnet18_amp_nchw",
                           "resnet18_amp_nhwc", "gpt_fp32", "gpt_tf32"})
    add_prediction_errors(name, errors);
  ASSERT_GT(errors.size(), 100);
  std::ranges::sort(errors);
  EXPECT_LT(errors[errors.size() / 2], 1.15);
  EXPECT_LT(errors[errors.size() * 9 / 10], 1.6);
}

}  // namespace
}  // namespace tensorpath::test

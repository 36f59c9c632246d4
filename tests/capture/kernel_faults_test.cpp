// From a kernel's source, through its machine code, to what slow-kernel says of it.
#include <fmt/format.h>

#include "capture/format/encoder.hpp"
#include "hardware/cubin/cubin.hpp"
#include "support.hpp"

namespace tensorpath::test {
namespace {

constexpr const char* kernel_sources = R"(
#define KERNEL(name) extern "C" __global__ void name(const float* a, const short* h, float* c, int n)
#define ROW (blockIdx.y * 16 + threadIdx.y)
#define COLUMN (blockIdx.x * 16 + threadIdx.x)
__device__ float widened(short bits) { return __int_as_float(bits << 16); }
KERNEL(my_gemm) {
  float sum = 0;
  for (int k = 0; k < n; ++k)
    sum += widened(h[ROW * n + k]) * widened(h[k * n + COLUMN]);
  c[ROW * n + COLUMN] = sum;
}
KERNEL(sgemm_naive) {
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[ROW * n + k] * a[k * n + COLUMN];
  c[ROW * n + COLUMN] = sum;
}
KERNEL(squares) {
  float sum = 0;
  for (int k = COLUMN; k < n; k += 256) sum += a[ROW * n + k] * a[ROW * n + k];
  c[COLUMN] = sum;
}
KERNEL(dot) {
  float sum = 0;
  for (int k = threadIdx.x; k < n; k += 32) sum += a[ROW * n + k] * a[k];
  for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_xor_sync(~0U, sum, lanes);
  c[ROW] = sum;
}
KERNEL(waves) {
  for (int k = COLUMN; k < n; k += 256) c[k] = sinf(a[k]) * cosf(a[k + 1]) + tanf(a[k + 2]);
}
KERNEL(widened_by_constant) { c[COLUMN] = 0.1 * a[COLUMN] + 0.3; }
KERNEL(in_doubles) {
  double* values = (double*)c;
  for (int k = COLUMN; k < n; k += 256) values[k] = exp(values[k]) / sqrt(values[k + 1]);
}
KERNEL(indexed_array) {
  float bins[256] = {};
  for (int k = 0; k < n; ++k) bins[h[k] & 255] += a[k];
  c[COLUMN] = bins[h[n] & 255];
}
)";

class KernelFaults : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    if (const std::string why = why_no_nvrtc(); !why.empty()) GTEST_SKIP() << why;
    cubin_ = cubin_of(kernel_sources, GetParam(), "-lineinfo");
  }

  [[nodiscard]] std::string fault_of(std::string_view name) const {
    recording::Encoder file;
    file.add(recording::ProcessRecord{});
    file.add(recording::DeviceRecord{0, "NVIDIA H200", 90, 132});
    for (const machine_code::CompiledKernel& kernel : machine_code::scan_cubin(cubin_)) {
      if (kernel.name == name) file.add(recording::KernelRecord{std::string(name), kernel.code});
    }
    file.add(recording::ConfigurationRecord{.kernel = 1, .grid = {64, 64, 1}});
    file.add(recording::LaunchRecord{0, {1}, 5'000'000});
    file.add(recording::End{});
    const Json report = report_on({scratch_.write("run.tpr", file.take())});
    const std::vector<Json> found = having(report["findings"], "rule", "slow-kernel");
    if (!found.empty()) return found[0]["why"];
    EXPECT_THAT(report["notes"].dump(), HasSubstr("shows no fault")) << name;
    return "";
  }

 private:
  Scratch scratch_;
  std::string cubin_;
};

TEST_P(KernelFaults, AreFoundInHurriedKernelsAndInNoOthers) {
  EXPECT_THAT(fault_of("my_gemm"), testing::AllOf(HasSubstr("16-bit values' products"),
                                                  testing::ContainsRegex("at [^ ]*\\(9\\),")));
  EXPECT_THAT(fault_of("sgemm_naive"), HasSubstr("inner loop sums products"));
  EXPECT_THAT(fault_of("widened_by_constant"), HasSubstr("fp64"));
  EXPECT_THAT(fault_of("indexed_array"), HasSubstr("local memory"));
  for (const char* name : {"squares", "dot", "waves", "in_doubles"})
    EXPECT_EQ(fault_of(name), "") << name;
}

INSTANTIATE_TEST_SUITE_P(On, KernelFaults, testing::Values("75", "86", "90", "120"));

}  // namespace
}  // namespace tensorpath::test

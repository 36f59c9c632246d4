#include "analysis/rules/support/kernel_faults.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/base/numbers.hpp"
#include "core/base/text.hpp"

namespace tensorpath {
namespace {

enum class KernelLanguage : std::uint8_t { cuda, triton, numba };

// In thousandths of a unit's peak. Little is to be gained above the one, and much below the other.
constexpr std::uint32_t saturated_use = 700;
constexpr std::uint32_t slack_use = 300;

class KernelReview {
 public:
  KernelReview(const Context& context, const Use& use, const MachineCode& code)
      : context_(context), use_(use), code_(code) {
    if (contains(use.kernel->name, "cudapy") || contains(use.kernel->name, "[abi:v")) {
      language_ = KernelLanguage::numba;
    } else if (code.features && contains(code.features->source, ".py(")) {
      language_ = KernelLanguage::triton;
    }
  }

  /// A matrix-vector product sums products too, but then adds up across its warp.
  [[nodiscard]] std::optional<KernelFault> product_without_matrix_units() const {
    constexpr std::uint32_t unrolled_products = 256;
    if (!context_.has_tensor_cores() || !code_.matrix.empty() || is_bound_by_memory()) return {};
    if (!code_.features) return product_by_its_arithmetic();
    const InstructionMix& whole = code_.features->whole;
    const bool has_loop = code_.features->loop.summed_products > 0;
    const InstructionMix& work = has_loop ? code_.features->loop : whole;
    const bool reuses_loads = work.summed_products > 4 * work.loads && work.summed_products >= 128;
    // Numba's arithmetic on indexes can bury the products, but not the two loads for each.
    const bool is_mostly_other =
        10 * work.summed_products < work.all &&
        (3 * work.summed_products < work.loads || count(Arithmetic::special_function) > 0);
    const bool has_tiles = use_.grid[1] > 1 || reuses_loads;
    if (work.summed_products < (has_loop ? 1 : unrolled_products) || work.loads == 0 ||
        is_mostly_other || !has_tiles || (whole.shuffles > 0 && !reuses_loads) ||
        count(Arithmetic::fp64) > count(Arithmetic::fp32))
      return {};
    const bool is_narrow = 4 * work.sixteen_bit >= std::min(work.summed_products, work.loads);
    KernelFault fault{
        fmt::format("It has no Tensor Core instruction, and {} sums {}products, so it is probably "
                    "a matrix product.",
                    has_loop ? "its inner loop" : "it", is_narrow ? "16-bit values' " : "")};
    if (language_ == KernelLanguage::triton) {
      fault.fix =
          is_narrow ? "If it is, give tl.dot the 16-bit blocks as they are, each side 16 or longer."
                    : "If it is, call tl.dot with input_precision=\"tf32\" or \"tf32x3\", or on "
                      "16-bit blocks.";
    } else if (language_ == KernelLanguage::numba) {
      fault.fix =
          "If it is, call cupy.matmul or torch.matmul on the same arrays, with TF32 or in 16 bits.";
    } else {
      fault.fix =
          fmt::format("If it is, call cuBLAS{}, or write it with CUTLASS or Triton's tl.dot.",
                      is_narrow ? "" : " with TF32 or in 16 bits");
    }
    return fault;
  }

  [[nodiscard]] std::optional<KernelFault> older_matrix_instruction() const {
    constexpr std::uint32_t tiny_tile_registers = 64;
    const auto is_of_a_warp = [](const MatrixInstruction& kind) {
      return kind.family == "HMMA" || kind.family == "IMMA";
    };
    if (context_.device.architecture != architecture::hopper || code_.matrix.empty() ||
        !std::ranges::all_of(code_.matrix, is_of_a_warp) || is_bound_by_memory())
      return {};
    KernelFault fault{
        "It multiplies with mma.sync, which on Hopper reaches at most two thirds of wgmma's rate."};
    if (code_.features && code_.features->registers <= tiny_tile_registers)
      fault.why += fmt::format(" With {} registers a thread, its tiles are tiny.",
                               code_.features->registers);
    if (!code_.counters) fault.why += " That probably slows it, unless it is bound by memory.";
    fault.fix = language_ == KernelLanguage::triton
                    ? "Give tl.dot blocks of at least 64 rows and 4 warps, such as 128 x 128 x 64."
                    : "Use cuBLAS, or wgmma through CUTLASS 3 or Triton, on tiles of 128 x 128.";
    return fault;
  }

  [[nodiscard]] std::optional<KernelFault> local_memory() const {
    if (!code_.features) return {};
    const auto& [whole, loop, registers, source] = *code_.features;
    const bool in_loop = loop.local >= 8 && 25 * loop.local >= loop.all;
    if (!in_loop && (whole.local < 32 || 10 * whole.local < whole.all)) return {};
    const InstructionMix& work = in_loop ? loop : whole;
    return KernelFault{
        fmt::format("{} of its {} moves values to and from local memory, probably because they do "
                    "not fit its {} registers.",
                    format_share(static_cast<double>(work.local) / std::max(work.all, 1U)),
                    in_loop ? "inner loop" : "code", registers),
        language_ == KernelLanguage::triton
            ? "Use smaller blocks or more num_warps, until the kernel's n_spills is 0."
            : "Keep fewer values in a thread, allow it more registers, and index its arrays only "
              "by constants."};
  }

  /// Code that means to use fp64 has little of the other types beside it.
  [[nodiscard]] std::optional<KernelFault> stray_fp64() const {
    const double wide = count(Arithmetic::fp64);
    const double narrow = count(Arithmetic::fp32) + count(Arithmetic::fp16);
    const double conversions = code_.features ? code_.features->whole.fp64_conversions : 0;
    const bool converts = conversions > 0 && 20 * conversions >= wide && wide > 0 &&
                          (wide + conversions >= 0.05 * code_.instructions ||
                           (code_.features && code_.features->loop.fp64_conversions > 0));
    const bool mixes = wide >= 0.1 * code_.instructions && narrow >= 0.05 * code_.instructions;
    if (!(code_.features ? converts : mixes) || is_bound_by_memory()) return {};
    constexpr std::array<std::string_view, 3> fixes{
        "Write constants as 0.5f, and call expf and sqrtf",
        "Pass no float64 tensor, and cast to none",
        "Write constants and starting sums as numba.float32(0.5)"};
    return KernelFault{
        fmt::format("{} of its code is fp64 beside narrower types, probably by accident.",
                    format_share((wide + conversions) / code_.instructions)),
        fmt::format("{}, unless you need the precision.",
                    fixes[static_cast<std::size_t>(language_)])};
  }

  [[nodiscard]] std::optional<KernelFault> too_few_blocks() const {
    const double blocks = product({use_.grid.begin(), use_.grid.end()});
    if (blocks <= 0 || 2 * blocks >= context_.device.sms) return {};
    return KernelFault{
        fmt::format("It has {} for {} SMs, so most of the GPU is idle.",
                    count_of(static_cast<std::int64_t>(blocks), "block"), context_.device.sms),
        "Split the work into more blocks, such as one for each row."};
  }

  [[nodiscard]] std::optional<KernelFault> scattered_loads() const {
    // A warp's widest load of neighbouring values fetches 512 bytes.
    constexpr std::uint32_t scattered_bytes = 768;
    if (!code_.counters || code_.counters->bytes_per_load < scattered_bytes || is_bound_by_memory())
      return {};
    return KernelFault{
        fmt::format("Its loads are not coalesced: each fetches {} of a warp's 32 possible sectors.",
                    code_.counters->bytes_per_load / 32),
        "Let neighbouring threads read neighbouring values."};
  }

  [[nodiscard]] std::optional<KernelFault> no_unit_is_busy() const {
    const std::optional<KernelCounters>& used = code_.counters;
    if (!used ||
        std::max({used->memory_use, used->tensor_use, used->fp32_use, used->fp64_use}) >= slack_use)
      return {};
    return KernelFault{
        "So it probably waits: for caches, shared memory, atomics or barriers.",
        "`ncu --set full -k NAME COMMAND` shows what its warps wait for, line by line."};
  }

 private:
  [[nodiscard]] double count(Arithmetic kind) const { return code_.arithmetic[index_of(kind)]; }
  [[nodiscard]] bool is_bound_by_memory() const {
    return code_.counters && code_.counters->memory_use >= saturated_use;
  }

  /// For a file that has no loops. An activation or a norm also needs exponentials or roots.
  [[nodiscard]] std::optional<KernelFault> product_by_its_arithmetic() const {
    using enum Arithmetic;
    constexpr double least_share = 0.4;
    const double share = (count(fp16) + count(fp32)) / code_.instructions;
    if (count(special_function) > 0 || count(fp16) < count(fp32) / 2 || share < least_share)
      return {};
    return KernelFault{
        fmt::format("It has no Tensor Core instruction, and {} of its code is arithmetic on 16-bit "
                    "values or their sums, so it is probably a matrix product.",
                    format_share(share)),
        "If it is, call cuBLAS, or write it with CUTLASS or Triton's tl.dot."};
  }

  const Context& context_;
  const Use& use_;
  const MachineCode& code_;
  KernelLanguage language_ = KernelLanguage::cuda;
};

}  // namespace

std::vector<KernelFault> faults_of(const Context& context, const Use& use,
                                   const MachineCode& code) {
  if (code.instructions == 0) return {};
  const KernelReview review(context, use, code);
  std::vector<KernelFault> faults;
  for (const std::optional<KernelFault>& fault :
       {review.product_without_matrix_units(), review.older_matrix_instruction(),
        review.local_memory(), review.stray_fp64(), review.too_few_blocks(),
        review.scattered_loads()}) {
    if (fault) faults.push_back(*fault);
  }
  if (const auto idle = review.no_unit_is_busy(); idle && faults.empty()) faults.push_back(*idle);
  return faults;
}

std::string describe_use(const KernelCounters& counters) {
  const auto share = [](std::uint32_t use) { return format_share(use / 1000.0); };
  const bool is_wide = counters.fp64_use > counters.fp32_use;
  return fmt::format("uses {} of memory bandwidth, {} of the Tensor Cores and {} of the {} units",
                     share(counters.memory_use), share(counters.tensor_use),
                     share(is_wide ? counters.fp64_use : counters.fp32_use),
                     is_wide ? "fp64" : "fp32");
}

}  // namespace tensorpath

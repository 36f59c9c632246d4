#include "kernels/conv_gpu/implementations.hpp"

#include <array>

#include "core/base/failure.hpp"
#include "core/model/device.hpp"
#include "kernels/common/stages.hpp"
#include "kernels/conv_gpu/cycles.hpp"
#include "kernels/conv_gpu/upsampled_filter.hpp"

namespace tensorpath::conv {
namespace {

StagePasses passes_for(const Request& request) {
  const auto pass = [&](Recipe (*recipe)(const Task&, const GpuTarget&)) {
    return shared_runner(
        [request, recipe] { return load_recipe(recipe(request.task, request.target), request); });
  };
  return {pass(before_pass_recipe), pass(after_pass_recipe), pass(statistics_pass_recipe),
          1 / memory_bytes_per_cycle / request.target.sms, 3000};
}

/// The convolution's kernel takes as many of the steps after it as it can.
Offer offer_staged(const Implementation& implementation, const Request& request, bool before,
                   const StagePasses& passes) {
  const Task& task = request.task;
  std::vector<SeparatePasses> stagings{{.before = before}};
  if (task.has_statistics() && !task.gates())
    stagings.push_back({.before = before, .statistics = true});
  if (task.changes_result())
    stagings.push_back({.before = before, .after = true, .statistics = task.has_statistics()});
  Offer offer;
  for (const SeparatePasses& staging : stagings) {
    offer = with_passes(implementation.offer_fused(request_like(request, core_of(task, staging))),
                        task, staging, passes);
    const auto* refusal = std::get_if<Refusal>(&offer);
    if (refusal == nullptr || refusal->may_pass) break;
  }
  return offer;
}

Offer offer_block(const Implementation& implementation, const Request& request) {
  const StagePasses passes = passes_for(request);
  Offer fused = offer_staged(implementation, request, false, passes);
  if (!request.task.changes_input()) return fused;
  Offer staged = offer_staged(implementation, request, true, passes);
  const auto* one = std::get_if<std::vector<Candidate>>(&fused);
  const auto* other = std::get_if<std::vector<Candidate>>(&staged);
  if (one == nullptr || other == nullptr) return one == nullptr ? staged : fused;
  // In turns, as the estimates of the two kinds do not compare well.
  std::vector<Candidate> both;
  for (std::size_t i = 0; i < std::max(one->size(), other->size()); ++i) {
    if (i < one->size()) both.push_back((*one)[i]);
    if (i < other->size()) both.push_back((*other)[i]);
  }
  return both;
}

}  // namespace

std::span<const Implementation> implementation_list() {
  using enum Instructions;
  static constexpr std::array<Implementation, 9> list{{
      {"toeplitz-mma", sketch_toeplitz, mma, 8, ""},
      {"halo-wgmma", sketch_halo, wgmma, 12, ""},
      {"gemm-wgmma", sketch_gemm, wgmma, 4, ""},
      {"halo-mma", sketch_halo, mma, 12, "halo-wgmma"},
      {"gemm-mma", sketch_gemm, mma, 4, "gemm-wgmma"},
      {"gradient-wgmma", sketch_weight_gradient, wgmma, 6, ""},
      {"gradient-mma", sketch_weight_gradient, mma, 6, ""},
      {"cudnn", nullptr, cuda_cores, 24, ""},
      {"direct", sketch_direct, cuda_cores, 1, "*"},
  }};
  return list;
}

Sketches Implementation::sketch(const Task& task, const GpuTarget& target) const {
  if (instructions == Instructions::wgmma && target.architecture != architecture::hopper)
    return Refusal{"only Hopper has wgmma"};
  if (instructions != Instructions::mma || target.architecture >= architecture::ampere)
    return sketcher(task, target, instructions);
  if (target.architecture < architecture::turing) return Refusal{"it needs Turing or later"};
  return sketcher(task, target, Instructions::mma_turing);
}

Request request_like(Request request, Task task) {
  request.task = std::move(task);
  return request;
}

Offer Implementation::offer_fused(const Request& request) const {
  if (sketcher == nullptr) {
    try {
      return offer_cudnn(request);
    } catch (const TransientFailure& setback) {
      return Refusal{setback.what(), true};
    } catch (const Failure& failure) {
      return Refusal{failure.what()};
    }
  }
  const Sketches sketches = sketch(request.task, request.target);
  if (const auto* refusal = std::get_if<Refusal>(&sketches)) return *refusal;
  std::vector<Candidate> candidates;
  for (const Sketch& sketched : std::get<std::vector<Sketch>>(sketches)) {
    candidates.push_back(
        {sketched.configuration, sketched.cycles,
         [request, recipe = sketched.recipe] { return load_recipe(recipe(), request); }});
  }
  return candidates;
}

Offer Implementation::offer(const Request& request) const {
  if (request.task.is_plain()) return offer_fused(request);
  const std::optional<Task> folded = with_upsampling_folded(request.task);
  if (!folded) return offer_block(*this, request);
  return with_folded_filter(offer_block(*this, request_like(request, *folded)), request);
}

}  // namespace tensorpath::conv

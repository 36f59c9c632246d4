#include "kernels/conv_cpu/blocking.hpp"

#include "kernels/common/rewrite.hpp"

namespace tensorpath::conv::host {

std::variant<Correlation, Refusal> phased_form(const HostRequest& request) {
  if (request.kernels == nullptr) return Refusal{"this build has no Highway 1.2"};
  return matrix_form(request.task, Instructions::mma);
}

std::variant<Correlation, Refusal> forward_form(const HostRequest& request) {
  const Task& task = request.task;
  if (task.pass == Pass::weight_gradient) return Refusal{"it has no weight gradient"};
  if (task.pass == Pass::data_gradient &&
      std::ranges::any_of(task.layer.axes, [](const Axis& a) { return a.stride > 1; }))
    return Refusal{"it has no strided data gradient or transposed layer"};
  return phased_form(request);
}

Index stretch_length(const Axis& axis, Index others, int threads) {
  const Classes classes(axis);
  const auto halo = static_cast<double>(std::max<Index>(axis.taps - classes.advance, 0));
  Index best = classes.longest;
  double least = std::numeric_limits<double>::infinity();
  for (Index parts = 1; parts <= std::min<Index>(classes.longest, 4096);
       parts += 1 + (parts / 16)) {
    const Index length = divide_up(classes.longest, parts);
    // Staging a plane again costs a fraction of computing one.
    const double cost = rounds_of(others * classes.stretches(length), threads) *
                        (static_cast<double>(length) + 0.1 + (0.25 * halo));
    if (cost < least) least = cost, best = length;
  }
  return best;
}

}  // namespace tensorpath::conv::host

#pragma once

#include <string>
#include <vector>

#include "analysis/rules/support/context.hpp"

namespace tensorpath {

/// `why` states what is certain, and says "probably" of the rest.
struct KernelFault {
  std::string why;
  std::string fix;
};

/// What a kernel's machine code, its launch and any counters show to be wrong with it.
std::vector<KernelFault> faults_of(const Context& context, const Use& use, const MachineCode& code);

/// "uses 91% of memory bandwidth, 3% of the Tensor Cores and 12% of the fp32 units"
std::string describe_use(const KernelCounters& counters);

}  // namespace tensorpath

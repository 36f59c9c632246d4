#pragma once

#include <memory>
#include <vector>

#include "conv/runner.hpp"

namespace tensorpath::conv {

struct Choice {
  std::shared_ptr<Runner> runner;
  std::vector<Verdict> verdicts;
};

/// The remembered winner, or the winner of a new race. Throws a cuda::Failure if nothing can run.
Choice choose(const Request& request, const Options& options);

/// The verdicts as the cache keeps them, and back. Nothing comes back from other text.
std::string write_verdicts(const std::vector<Verdict>& verdicts);
std::vector<Verdict> read_verdicts(std::string_view text);

}  // namespace tensorpath::conv

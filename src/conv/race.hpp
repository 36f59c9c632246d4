#pragma once

#include <memory>
#include <span>
#include <vector>

#include "conv/runner.hpp"

namespace tensorpath::conv {

/// A candidate on its way to a verdict. One that is out of the race has no runner.
struct Entrant {
  Verdict verdict;
  Candidate candidate;
  std::shared_ptr<Runner> runner;
};

/// Builds the entrants' runners, on all cores.
void build_all(std::span<Entrant> entrants, std::size_t workspace_limit);

/// Times the runners on scratch tensors. Throws OutOfMemory if those do not fit, and returns
/// false if only some runner's own buffers did not.
bool race(std::vector<Entrant>& entrants, const Task& task);

}  // namespace tensorpath::conv

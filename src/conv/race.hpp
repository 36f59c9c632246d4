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
  bool unlucky = false;  ///< It is out for a cause that may pass, such as a full GPU.
};

/// Builds the entrants' runners, on all cores.
void build_all(std::span<Entrant> entrants, std::size_t workspace_limit);

/// Whether the outcome would be the same another day, and so is worth remembering.
bool was_fair(const std::vector<Entrant>& entrants);

/// Times the runners on scratch tensors. Throws OutOfMemory if those do not fit.
void race(std::vector<Entrant>& entrants, const Task& task);

}  // namespace tensorpath::conv

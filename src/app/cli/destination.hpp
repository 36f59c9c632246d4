#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capture/launcher/settings.hpp"

namespace tensorpath::cli {

/// Where `record` has its processes write. Errors are InputError.
class Destination {
 public:
  /// `option` is what -o says: a folder, a file or a pattern.
  explicit Destination(const std::string& option);

  /// Absolute, since the program may change its folder.
  [[nodiscard]] const std::string& pattern() const { return pattern_; }

  /// Refuses a place that holds an earlier run or, with `overwrite`, gives Settings::replaced. Not
  /// for one of several ranks, which would take the others' files for old ones.
  [[nodiscard]] std::vector<std::string> earlier_run(bool overwrite) const;

  struct Found {
    std::vector<std::string> paths;
    std::size_t ranks_ended = 0;
    bool is_complete = false;  ///< There are some, all have ended, and no rank is missing.

    /// A helper may end before the program has begun.
    [[nodiscard]] bool has_all_steps() const;
  };
  /// The recordings of this run and, under a launcher, those that other ranks wrote since it
  /// started.
  [[nodiscard]] Found find(const record::RecorderSettings& settings) const;

  /// What to give `explain` to read `paths` again: the folder, if it holds nothing else.
  [[nodiscard]] std::vector<std::string> shortest_name_for(
      const std::vector<std::string>& paths) const;

 private:
  [[nodiscard]] std::vector<std::string> candidates() const;

  std::string shown_;  // the pattern as the user would write it
  std::string pattern_;
  std::optional<std::string> folder_;
};

}  // namespace tensorpath::cli

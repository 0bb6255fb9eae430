#pragma once

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"

namespace onnxmill {

// Which axes of a model's inputs have one size on every run that succeeds, by keys of the caller's.
class AxisTies {
 public:
  // The same key for all axes that are tied.
  std::string Leader(std::string_view axis) {
    const auto found = leaders_.find(axis);
    if (found == leaders_.end()) return std::string(axis);
    std::string leader = found->second;
    while (leaders_.contains(leader)) leader = leaders_[leader];
    return found->second = leader;
  }

  // Says whether that is news.
  bool Tie(std::string_view a, std::string_view b) {
    const std::string first = Leader(a);
    const std::string second = Leader(b);
    return first != second && leaders_.try_emplace(second, first).second;
  }

 private:
  absl::flat_hash_map<std::string, std::string> leaders_;
};

}  // namespace onnxmill

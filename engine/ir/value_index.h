#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/error.h"
#include "engine/ir/value.h"

namespace onnxmill {

// Finds values by the names that a user typed.
class ValueIndex {
 public:
  // `what` says what the values are, for messages: "input".
  ValueIndex(std::string_view what, std::span<Value* const> values) : what_(what) { Add(values); }

  void Add(std::span<Value* const> values);
  // In order, once each.
  const std::vector<Value*>& values() const { return values_; }

  // The error lists the real names, or the nearest of many.
  absl::StatusOr<Value*> Find(std::string_view name) const;

 private:
  std::string what_;
  std::vector<Value*> values_;
  absl::flat_hash_map<std::string, Value*> by_name_;
};

// The error for a `name` that is not among `known`.
absl::Status UnknownName(std::string_view what, std::string_view name,
                         std::span<const std::string> known);

}  // namespace onnxmill

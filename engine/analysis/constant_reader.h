#pragma once

#include <optional>
#include <utility>

#include "base/error.h"
#include "engine/ir/value.h"

namespace onnxmill {

// Reads short constants for rules, which have no way to return an error. The first failed read is
// kept, and whoever runs the rules fails with it: what they did without the answer is dropped.
class ConstantReader {
 public:
  // As Tensor reads them. Empty also for null, and for a value that is not a constant.
  std::optional<Ints> IntsOf(const Value* value);
  std::optional<Floats> FloatsOf(const Value* value);
  // The value of a constant with one element, if a float32 or an int64 holds it.
  std::optional<double> ScalarOf(const Value* value);

  // The result of any other read; or, after keeping its error, an empty one.
  template <typename Result>
  Result Take(absl::StatusOr<Result> read) {
    Fail(read.status());
    return read.ok() ? *std::move(read) : Result();
  }
  void Fail(const absl::Status& error) { status_.Update(error); }

  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

}  // namespace onnxmill

// Runs a chain on a model, from file to file, with the checks that every pass has to meet.

#pragma once

#include <map>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "gmock/gmock.h"
#include "tests/support/protos.h"  // IWYU pragma: export
#include "tests/support/status.h"  // IWYU pragma: export

namespace onnxmill {

// Which of the harness's checks apply.
struct Checks {
  // ONNX's own full check passes the result.
  bool valid = true;
  // ONNX Runtime runs the input and the result, and their outputs agree, with every boolean input
  // true and then false, and integers from each of three ranges that the input takes. It also runs
  // the result with its optimizer on.
  bool same_outputs = true;
  double tolerance = 0;
  // The size of dynamic dimensions in those runs.
  int64_t dynamic_size = 2;
  // The chain changes nothing in its own result.
  bool idempotent = true;
};

struct PassRun {
  absl::Status status;
  onnx::ModelProto model;
  // The rest is summed over the chain. A pass that says it changed nothing is held to that.
  bool changed = false;
  std::map<std::string, int64_t> counters;
  std::vector<std::string> warnings;
};

inline absl::Status StatusOf(const PassRun& run) { return run.status; }
void PrintTo(const PassRun& run, std::ostream* out);

PassRun RunPass(std::string_view chain, const onnx::ModelProto& model, const Checks& checks = {});
PassRun RunPass(std::string_view chain, std::string_view text, const Checks& checks = {});

::testing::Matcher<const PassRun&> IsUnchanged();
// The graph and functions are those of `text`.
::testing::Matcher<const PassRun&> Gives(std::string_view text);
::testing::Matcher<const PassRun&> Counts(std::string_view counter, int64_t count);
::testing::Matcher<const PassRun&> Warns(std::string_view text);

// The operators of a graph's own nodes, and the names in one of its lists.
std::vector<std::string> OpTypes(const onnx::GraphProto& graph);

template <typename List>
std::vector<std::string> Names(const List& list) {
  std::vector<std::string> names;
  names.reserve(list.size());
  for (const auto& entry : list) names.push_back(entry.name());
  return names;
}

}  // namespace onnxmill

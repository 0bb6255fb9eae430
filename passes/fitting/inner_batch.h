// Finds a batch that is fixed only inside a graph, as one that was traced with a sample has.

#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "engine/analysis/constant_reader.h"
#include "engine/ir/model.h"

namespace onnxmill {

// `axes` has the dynamic axis of the batch for each input that has one, by name. It refuses a model
// in which a node is known to work for one size of that batch alone.
absl::Status CheckTakesAnyBatch(const Model& model, const std::map<std::string, int64_t>& axes,
                                ConstantReader& reader);

}  // namespace onnxmill

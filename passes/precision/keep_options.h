// The options by which users pick nodes and values.

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "engine/rewrite/type_plan.h"
#include "passes/pass.h"

namespace onnxmill {

OptionDescriptor KeepOpOption();
OptionDescriptor KeepNodeOption();

// The nodes that those two options name.
absl::StatusOr<KeptNodes> NodesToKeep(const Model& model, const PassOptions& options);

// The nodes that an option such as keep_node names.
absl::StatusOr<KeptNodes> NodesNamed(const Model& model, const PassOptions& options,
                                     std::string_view key);

// The inputs and outputs that the option keep_io names.
absl::StatusOr<ValueSet> InterfaceToKeep(const Model& model, const PassOptions& options);

}  // namespace onnxmill

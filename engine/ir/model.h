// The model that passes edit. One thread at a time.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "engine/ir/graph.h"  // IWYU pragma: export
#include "engine/ir/name_set.h"
#include "onnx/onnx_pb.h"

namespace onnxmill {

// The version of the default domain, or 0 if it is not imported.
int64_t DefaultOpset(const OpsetImports& imports);

struct Function {
  onnx::FunctionProto header;  // Less what is below.
  std::vector<Attribute> defaults;
  std::unique_ptr<Graph> body;
};

// Passes do not edit these graphs, but what they read of the main graph counts as used.
struct TrainingInfo {
  onnx::TrainingInfoProto header;  // Less what is below.
  std::unique_ptr<Graph> initialization;
  std::unique_ptr<Graph> algorithm;
};

// Which value and node of a copy stands for each of the original's. Null stands for null, and for
// what had been removed.
class CloneMap {
 public:
  Value* operator[](const Value* value) const { return Find(values_, value); }
  Node* operator[](const Node* node) const { return Find(nodes_, node); }

 private:
  friend class ModelCloner;

  template <typename Part>
  static Part* Find(const absl::flat_hash_map<const Part*, Part*>& copies, const Part* part) {
    const auto found = copies.find(part);
    return found != copies.end() ? found->second : nullptr;
  }

  absl::flat_hash_map<const Value*, Value*> values_;
  absl::flat_hash_map<const Node*, Node*> nodes_;
};

class Model {
 public:
  Model() = default;
  Model(Model&& other) noexcept { *this = std::move(other); }
  Model& operator=(Model&& other) noexcept;

  // A copy that shares the payloads, and so costs what the graph does. Its values and their uses
  // are in the order that reading the model from a file would give.
  Model Clone(CloneMap* map = nullptr) const;

  // All of the ModelProto but its graph, functions and training_info.
  const onnx::ModelProto& header() const { return header_; }
  onnx::ModelProto& header() { return header_; }
  int64_t ir_version() const { return header_.ir_version(); }
  // The version of the default domain, or 0 if it is not imported.
  int64_t opset() const;
  // Imports the default domain if the model does not, so that standard operators can be added.
  void ImportDefaultDomain();
  // Imports version 1 of another domain, unless the model imports that at any version.
  void Import(std::string_view domain);

  // What its file had that ONNX forbids and reading left out, such as a second copy of an
  // initializer. Each is a clause. They count as faults until they are cleared.
  const std::vector<std::string>& flaws() const { return flaws_; }
  std::vector<std::string>& flaws() { return flaws_; }

  // Replaces any entry of the model's own metadata that has this key.
  void SetMetadata(std::string_view key, std::string_view value);

  Graph& graph() const { return *graph_; }
  const std::vector<std::unique_ptr<Function>>& functions() const { return functions_; }
  const std::vector<TrainingInfo>& training() const { return training_; }

  // These return how many they removed. Nothing may call a function that goes.
  int64_t RemoveFunctionsIf(absl::FunctionRef<bool(const Function&)> should_go);
  int64_t RemoveTraining();

  // The model's own function that `node` calls, if it calls one.
  Function* callee(const Node& node) const;

  // The main graph, the functions' bodies and all their subgraphs, each before those inside it.
  std::vector<Graph*> AllGraphs() const;
  // Those, then the graphs of training_info and of functions' default attributes.
  std::vector<Graph*> EveryGraph() const;
  // The nodes of AllGraphs(), or only those that are a given operator of the default domain.
  NodeRange AllNodes(std::string_view op_type = {}) const;
  uint64_t node_count() const;
  // Every stored tensor, wherever it is.
  void ForEachTensor(absl::FunctionRef<void(const Tensor&)> visit) const;
  void EditTensors(absl::FunctionRef<void(Tensor&)> edit);
  // Of all their payloads. One that is shared counts each time.
  uint64_t tensor_bytes() const;

  // `hint`, with a suffix if any value (or node) of any graph has that name, or has had it since
  // the last ForgetNames().
  std::string FreshValueName(std::string_view hint) { return value_names().Fresh(hint); }
  std::string FreshNodeName(std::string_view hint);
  void TakeValueName(std::string_view name) { value_names().Take(name); }
  // Called between passes, so that a chain gives what its passes give one at a time.
  void ForgetNames();

  // All at once. The caller sees to it that no two values in one scope end up with one name.
  void RenameValues(std::span<const std::pair<Value*, std::string>> renames);

 private:
  friend class ModelCloner;
  friend class ModelReader;

  using FunctionKey = std::tuple<std::string_view, std::string_view, std::string_view>;

  NameSet& value_names();

  onnx::ModelProto header_;
  std::unique_ptr<Graph> graph_;
  std::vector<std::unique_ptr<Function>> functions_;
  absl::flat_hash_map<FunctionKey, Function*> functions_by_key_;  // Domain, name, overload.
  std::vector<TrainingInfo> training_;
  std::vector<std::string> flaws_;
  // Gathered on first use.
  std::optional<NameSet> value_names_;
  std::optional<NameSet> node_names_;
};

}  // namespace onnxmill

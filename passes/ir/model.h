// The model that passes edit. One thread at a time.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "onnx/onnx_pb.h"
#include "passes/ir/graph.h"  // IWYU pragma: export
#include "passes/ir/name_set.h"

namespace onnxmill {

using OpsetImports = google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>;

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

class Model {
 public:
  Model() = default;
  Model(Model&& other) noexcept { *this = std::move(other); }
  Model& operator=(Model&& other) noexcept;

  // All of the ModelProto but its graph, functions and training_info.
  const onnx::ModelProto& header() const { return header_; }
  onnx::ModelProto& header() { return header_; }
  int64_t ir_version() const { return header_.ir_version(); }
  // The version of the default domain, or 0 if it is not imported.
  int64_t opset() const;
  // Imports the default domain if the model does not, so that standard operators can be added.
  void ImportDefaultDomain();

  Graph& graph() const { return *graph_; }
  const std::vector<std::unique_ptr<Function>>& functions() const { return functions_; }
  const std::vector<TrainingInfo>& training() const { return training_; }

  // The model's own function that `node` calls, if it calls one.
  Function* callee(const Node& node) const;

  // The main graph, the functions' bodies and all their subgraphs, each before those inside it.
  std::vector<Graph*> AllGraphs() const;
  // The nodes of AllGraphs(), or only those that are a given operator of the default domain.
  NodeRange AllNodes(std::string_view op_type = {}) const;
  // Every stored tensor, wherever it is.
  void ForEachTensor(absl::FunctionRef<void(const Tensor&)> visit) const;

  // `hint`, with a suffix if any value (or node) of any graph has or had that name.
  std::string FreshValueName(std::string_view hint);
  std::string FreshNodeName(std::string_view hint);

 private:
  friend class ModelReader;

  using FunctionKey = std::tuple<std::string_view, std::string_view, std::string_view>;

  // AllGraphs(), then the graphs of training_info and of functions' default attributes.
  std::vector<Graph*> EveryGraph() const;

  onnx::ModelProto header_;
  std::unique_ptr<Graph> graph_;
  std::vector<std::unique_ptr<Function>> functions_;
  absl::flat_hash_map<FunctionKey, Function*> functions_by_key_;  // Domain, name, overload.
  std::vector<TrainingInfo> training_;
  // Gathered on first use.
  std::optional<NameSet> value_names_;
  std::optional<NameSet> node_names_;
};

// Appends `graph` and all the graphs inside it, each before its own subgraphs.
void CollectGraphs(Graph& graph, std::vector<Graph*>& graphs);

}  // namespace onnxmill

// Builds one Graph from its proto, turning names into values.

#pragma once

#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/error.h"
#include "engine/ir/from_proto.h"

namespace onnxmill {

// Leaves a repeated field empty, and frees its memory with the result.
template <typename Field>
Field TakeField(Field* field) {
  return std::exchange(*field, Field());
}

class GraphReader {
 public:
  // `outer` is the reader of the enclosing graph, if there is one.
  GraphReader(Graph& graph, GraphReader* outer, TensorDecoder decode)
      : graph_(graph), outer_(outer), decode_(decode) {}

  absl::Status Read(onnx::GraphProto proto);

  // An attribute of `node`, or a function's default if that is null.
  absl::StatusOr<Attribute> ReadAttribute(onnx::AttributeProto proto, Node* node);

  // Notes that a training step replaces the initializer of this name, if this graph has one.
  void MarkTrained(std::string_view name);

 private:
  static constexpr int kNoNode = -1;
  static constexpr int kAfterAllNodes = std::numeric_limits<int>::max();

  struct Definition {
    Value* value;
    int node;  // The producer's place in the file, or kNoNode.
  };

  absl::Status ReadInitializers(onnx::GraphProto& proto);
  absl::Status ReadNodes(google::protobuf::RepeatedPtrField<onnx::NodeProto> protos);
  absl::StatusOr<SparseTensor> ReadSparse(onnx::SparseTensorProto proto, std::string_view owner);
  void ReadAnnotations(onnx::GraphProto& proto);
  absl::Status SortNodes(const std::vector<Node*>& nodes);

  absl::StatusOr<Value*> Define(std::string name, int node);
  absl::StatusOr<Value*> DefineInitializer(const std::string& name);
  // What this graph itself defines under that name, or null.
  Value* Own(std::string_view name) const;
  // Refuses unless `second` is what `first` holds.
  absl::Status DropSecondCopy(const Value& first, const std::optional<Tensor>& second);
  // The nearest definition of `name`, and the reader that has it; or nulls.
  std::pair<const Definition*, GraphReader*> Find(std::string_view name);
  // The value that `name` means here. One that nothing defines belongs to this graph.
  Value& Resolve(std::string_view name);
  // The same, for a value that has to be computed before the current node.
  absl::StatusOr<Value*> Require(std::string_view name);

  Graph& graph_;
  GraphReader* outer_;
  TensorDecoder decode_;
  absl::flat_hash_map<std::string_view, Definition> definitions_;
  absl::flat_hash_map<std::string_view, Value*> undefined_;
  int current_node_ = kAfterAllNodes;
  std::vector<std::pair<int, int>> edges_;  // Producer and reader.
  bool is_sorted_ = true;
};

}  // namespace onnxmill

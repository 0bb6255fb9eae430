// Loops over the protos that go to libonnx and come back from it.

#pragma once

#include "absl/functional/function_ref.h"
#include "onnx/onnx_pb.h"

namespace onnxmill {

using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

// Visits the graphs in a node's attributes, not those nested deeper.
inline void ForEachSubgraph(onnx::NodeProto& node,
                            absl::FunctionRef<void(onnx::GraphProto&)> visit) {
  for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.has_g()) visit(*attribute.mutable_g());
    for (onnx::GraphProto& graph : *attribute.mutable_graphs()) visit(graph);
  }
}

// Visits each node, then the nodes in its subgraphs.
inline void ForEachNode(NodeProtos& nodes, absl::FunctionRef<void(onnx::NodeProto&)> visit) {
  for (onnx::NodeProto& node : nodes) {
    visit(node);
    ForEachSubgraph(node,
                    [&](onnx::GraphProto& graph) { ForEachNode(*graph.mutable_node(), visit); });
  }
}

// The same, in the main graph and in every function.
inline void ForEachNode(onnx::ModelProto& model, absl::FunctionRef<void(onnx::NodeProto&)> visit) {
  ForEachNode(*model.mutable_graph()->mutable_node(), visit);
  for (onnx::FunctionProto& function : *model.mutable_functions()) {
    ForEachNode(*function.mutable_node(), visit);
  }
}

// Visits `graph`, then all the graphs inside it, in the order of Graph::WithSubgraphs.
inline void ForEachGraph(onnx::GraphProto& graph,
                         absl::FunctionRef<void(onnx::GraphProto&)> visit) {
  visit(graph);
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    ForEachSubgraph(node, [&](onnx::GraphProto& subgraph) { ForEachGraph(subgraph, visit); });
  }
}

}  // namespace onnxmill

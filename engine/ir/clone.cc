// Model::Clone.

#include <memory>
#include <utility>

#include "engine/ir/model.h"

namespace onnxmill {

class ModelCloner {
 public:
  ModelCloner(Model& copy, CloneMap& map) : copy_(copy), map_(map) {}

  void Copy(const Model& model) {
    copy_.header_ = model.header_;
    copy_.flaws_ = model.flaws_;
    copy_.graph_ = CopyGraph(model.graph_.get(), nullptr, nullptr);
    for (const TrainingInfo& training : model.training_) {
      copy_.training_.push_back({training.header,
                                 CopyGraph(training.initialization.get(), nullptr, nullptr),
                                 CopyGraph(training.algorithm.get(), nullptr, nullptr)});
    }
    for (const auto& original : model.functions_) {
      Function& function = *copy_.functions_.emplace_back(std::make_unique<Function>());
      const onnx::FunctionProto& header = function.header = original->header;
      function.body = CopyGraph(original->body.get(), nullptr, &function);
      function.defaults = CopyAttributes(original->defaults, nullptr, &function);
      copy_.functions_by_key_[{header.domain(), header.name(), header.overload()}] = &function;
    }
  }

 private:
  // A value is copied when it is first met, into the copy of its own graph.
  Value* CopyValue(const Value* value) {
    if (value == nullptr) return nullptr;
    Value*& copy = map_.values_[value];
    if (copy != nullptr) return copy;
    copy = &graphs_.at(&value->graph())->AdoptValue(value->name());
    copy->shadowed_ = value->shadowed_;
    copy->trained_ = value->trained_;
    copy->initializer_ = value->initializer_;
    if (const SparseTensor* sparse = value->sparse_initializer()) {
      copy->sparse_initializer_ = std::make_unique<SparseTensor>(*sparse);
    }
    return copy;
  }

  std::unique_ptr<Graph> CopyGraph(const Graph* graph, Node* parent, Function* function) {
    if (graph == nullptr) return nullptr;
    auto copy = std::make_unique<Graph>(copy_, parent, function);
    graphs_[graph] = copy.get();
    copy->header_ = graph->header_;
    const auto declare = [&](Role role) {
      for (const Declaration& entry : graph->declarations(role)) {
        copy->Declare(role, *CopyValue(entry.value), entry.proto);
      }
    };
    declare(Role::kInput);
    for (const Value* value : graph->initializers()) copy->AppendInitializer(*CopyValue(value));
    for (const Node& node : graph->nodes_) {
      Node& twin = *(map_.nodes_[&node] = &copy->AdoptNode(nullptr, node.header()));
      for (const Value* it : node.outputs()) twin.set_output(twin.outputs().size(), CopyValue(it));
      for (const Value* it : node.inputs()) twin.set_input(twin.inputs().size(), CopyValue(it));
      twin.attributes() = CopyAttributes(node.attributes(), &twin, function);
    }
    declare(Role::kOutput);
    declare(Role::kValueInfo);
    for (Annotation annotation : graph->annotations_) {
      annotation.value = CopyValue(annotation.value);
      for (Value*& parameter : annotation.parameters) parameter = CopyValue(parameter);
      copy->annotations_.push_back(std::move(annotation));
    }
    return copy;
  }

  std::vector<Attribute> CopyAttributes(const std::vector<Attribute>& attributes, Node* node,
                                        Function* function) {
    std::vector<Attribute> copies;
    copies.reserve(attributes.size());
    for (const Attribute& attribute : attributes) {
      Attribute& copy =
          copies.emplace_back(attribute.proto, attribute.tensors, attribute.sparse_tensors);
      for (const auto& graph : attribute.graphs) {
        copy.graphs.push_back(CopyGraph(graph.get(), node, function));
      }
    }
    return copies;
  }

  Model& copy_;
  CloneMap& map_;
  absl::flat_hash_map<const Graph*, Graph*> graphs_;
};

Model Model::Clone(CloneMap* map) const {
  Model copy;
  CloneMap parts;
  ModelCloner(copy, parts).Copy(*this);
  if (map != nullptr) *map = std::move(parts);
  return copy;
}

}  // namespace onnxmill

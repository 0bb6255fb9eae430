#include "engine/ir/from_proto.h"

#include <memory>
#include <utility>

#include "base/text.h"
#include "engine/ir/calls.h"
#include "engine/ir/graph_reader.h"

namespace onnxmill {

class ModelReader {
 public:
  ModelReader(Model& model, TensorDecoder decode) : model_(model), decode_(decode) {}

  absl::Status Read(onnx::ModelProto proto) {
    model_.graph_ = std::make_unique<Graph>(model_, nullptr, nullptr);
    GraphReader main(*model_.graph_, nullptr, decode_);
    ABSL_RETURN_IF_ERROR(main.Read(TakeField(proto.mutable_graph())));
    proto.clear_graph();
    for (onnx::TrainingInfoProto& training : TakeField(proto.mutable_training_info())) {
      ABSL_RETURN_IF_ERROR(ReadTraining(std::move(training), main));
    }
    for (onnx::FunctionProto& function : TakeField(proto.mutable_functions())) {
      ABSL_RETURN_IF_ERROR(ReadFunction(std::move(function)));
    }
    model_.header_ = std::move(proto);
    return CheckCalls(model_);
  }

 private:
  absl::Status ReadTraining(onnx::TrainingInfoProto proto, GraphReader& main) {
    TrainingInfo& training = model_.training_.emplace_back();
    // Both graphs may read the main graph's values.
    const auto read = [&](onnx::GraphProto* from, std::unique_ptr<Graph>& to) {
      to = std::make_unique<Graph>(model_, nullptr, nullptr);
      return GraphReader(*to, &main, decode_).Read(TakeField(from));
    };
    if (proto.has_initialization()) {
      ABSL_RETURN_IF_ERROR(read(proto.mutable_initialization(), training.initialization));
    }
    if (proto.has_algorithm()) {
      ABSL_RETURN_IF_ERROR(read(proto.mutable_algorithm(), training.algorithm));
    }
    for (const auto& binding : proto.initialization_binding()) main.MarkTrained(binding.key());
    for (const auto& binding : proto.update_binding()) main.MarkTrained(binding.key());
    training.header = std::move(proto);
    return absl::OkStatus();
  }

  absl::Status ReadFunction(onnx::FunctionProto proto) {
    onnx::GraphProto body;
    for (std::string& name : TakeField(proto.mutable_input())) {
      body.add_input()->set_name(std::move(name));
    }
    for (std::string& name : TakeField(proto.mutable_output())) {
      body.add_output()->set_name(std::move(name));
    }
    body.mutable_node()->Swap(proto.mutable_node());
    body.mutable_value_info()->Swap(proto.mutable_value_info());

    Function& function = *model_.functions_.emplace_back(std::make_unique<Function>());
    function.body = std::make_unique<Graph>(model_, nullptr, &function);
    GraphReader reader(*function.body, nullptr, decode_);
    ABSL_RETURN_IF_ERROR(reader.Read(std::move(body)));
    for (onnx::AttributeProto& entry : TakeField(proto.mutable_attribute_proto())) {
      ABSL_ASSIGN_OR_RETURN(Attribute attribute, reader.ReadAttribute(std::move(entry), nullptr));
      function.defaults.push_back(std::move(attribute));
    }
    function.header = std::move(proto);

    const onnx::FunctionProto& header = function.header;
    const Model::FunctionKey key(header.domain(), header.name(), header.overload());
    if (!model_.functions_by_key_.try_emplace(key, &function).second) {
      return Error(Reason::kInvalidModel, "the function ", Quote(header.name()),
                   " is defined twice, so its calls are ambiguous.");
    }
    return absl::OkStatus();
  }

  Model& model_;
  TensorDecoder decode_;
};

absl::StatusOr<Model> ModelFromProto(onnx::ModelProto proto, TensorDecoder decode) {
  Model model;
  ABSL_RETURN_IF_ERROR(ModelReader(model, decode).Read(std::move(proto)));
  return model;
}

}  // namespace onnxmill

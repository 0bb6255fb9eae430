#include "engine/onnx/run_inference.h"

#include <algorithm>
#include <string>

#include "engine/onnx/guarded_schemas.h"
#include "engine/onnx/proto_walk.h"
#include "onnx/shape_inference/implementation.h"

namespace onnxmill {
namespace {

// libonnx crashes on a function that returns an input, if a call omits that input. Put an operator
// between the two; an unknown one needs no import of the default domain.
void SeparateOutputsFromInputs(onnx::FunctionProto& function) {
  static constexpr char kDomain[] = "onnxmill.opaque";
  const bool has_identity = DefaultOpset(function.opset_import()) != 0;
  for (std::string& output : *function.mutable_output()) {
    if (std::ranges::find(function.input(), output) == function.input().end()) continue;
    onnx::NodeProto& node = *function.add_node();
    node.set_op_type("Identity");
    node.add_input(output);
    output += "#returned";
    node.add_output(output);
    if (has_identity) continue;
    node.set_domain(kDomain);
    function.add_opset_import()->set_domain(kDomain);
  }
}

// libonnx's messages identify a node by its name alone.
void NameForMessages(onnx::NodeProto& node) {
  if (node.name().empty() && !node.output().empty()) {
    node.set_name("the one that makes " + node.output(0));
  }
}

}  // namespace

void RunInference(onnx::ModelProto& model, const InferenceOptions& options,
                  Verification verification) {
  std::ranges::for_each(*model.mutable_functions(), SeparateOutputsFromInputs);
  if (model.opset_import().empty()) model.add_opset_import()->set_version(1);  // Before IR 3.

  const bool thorough = verification == Verification::kEachNode;
  if (thorough) ForEachNode(model, NameForMessages);
  using enum GuardedSchemas::Mode;
  const GuardedSchemas schemas(model,
                               !thorough             ? kFast
                               : options.check_sizes ? kThoroughWithSizes
                                                     : kThorough,
                               options.forgets_disputes);
  onnx::shape_inference::DataValueMap data;
  // A thorough run checks types itself, where a mismatch does not end the run.
  const onnx::ShapeInferenceOptions settings(options.strict && !thorough, options.strict ? 1 : 0,
                                             options.propagate_data);
  onnx::shape_inference::InferShapes(model, &schemas, settings, &data);
}

}  // namespace onnxmill

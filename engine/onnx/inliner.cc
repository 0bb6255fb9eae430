#include "engine/onnx/inliner.h"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "engine/onnx/call_onnx_api.h"
#include "engine/onnx/proto_walk.h"
#include "onnx/inliner/inliner.h"

namespace onnxmill {
namespace {

using Key = std::tuple<std::string, std::string, std::string>;  // Domain, name, overload.
using Functions = absl::flat_hash_map<Key, onnx::FunctionProto>;

// libonnx ignores a function's attribute defaults, so each call has to spell them out.
void AddDefaults(const onnx::FunctionProto& function, onnx::NodeProto& call) {
  for (const onnx::AttributeProto& usual : function.attribute_proto()) {
    if (std::ranges::count(call.attribute(), usual.name(), &onnx::AttributeProto::name) == 0) {
      *call.add_attribute() = usual;
    }
  }
}

// Inlines the calls that are in the graph now, but not those that this uncovers: whether such a
// call needs a default is known only once its caller's attributes are bound. Returns whether there
// were any.
bool InlineOneLevel(const Functions& functions, onnx::ModelProto& model) {
  // Under another overload, a function is hidden from the calls inside the others.
  static constexpr std::string_view kThisLevel = "#inlined";
  absl::flat_hash_set<const onnx::FunctionProto*> called;
  ForEachNode(*model.mutable_graph()->mutable_node(), [&](onnx::NodeProto& node) {
    const auto found = functions.find(Key(node.domain(), node.op_type(), node.overload()));
    if (found == functions.end()) return;
    AddDefaults(found->second, node);
    node.mutable_overload()->append(kThisLevel);
    if (!called.insert(&found->second).second) return;
    onnx::FunctionProto& function = *model.add_functions() = found->second;
    function.mutable_overload()->append(kThisLevel);
  });
  if (called.empty()) return false;
  onnx::inliner::InlineLocalFunctions(model);
  if (model.functions_size() > 0) throw std::runtime_error("libonnx did not inline a function.");
  return true;
}

}  // namespace

absl::StatusOr<Model> WithFunctionsInlined(const Model& model) {
  absl::StatusOr<Model> result;
  ABSL_RETURN_IF_ERROR(CallOnnxApi(model, [&](OnnxCopy& copy) {
    onnx::ModelProto& proto = copy.proto();
    Functions functions;
    for (const onnx::FunctionProto& function : proto.functions()) {
      functions[{function.domain(), function.name(), function.overload()}] = function;
    }
    proto.clear_functions();
    while (InlineOneLevel(functions, proto)) {
    }
    result = copy.Restore(proto);
    return absl::OkStatus();
  }));
  return result;
}

}  // namespace onnxmill

#include "engine/runtime/kernel.h"

#include <algorithm>

#include "engine/ir/graph.h"
#include "engine/ir/opsets.h"
#include "engine/onnx/lone_node.h"

namespace onnxmill {
namespace {

// An operator that has not changed since is loaded at this opset, so that it also runs when the
// model is newer than ONNX Runtime.
constexpr int64_t kSettledOpset = 21;
constexpr size_t kMaxKernels = 128;

}  // namespace

absl::StatusOr<std::vector<Tensor>> Kernel::Run(std::span<const Tensor> inputs) const {
  std::vector<NamedValue> named;
  for (const Tensor& input : inputs) named.push_back({LoneNode::InputName(named.size()), {input}});
  ABSL_ASSIGN_OR_RETURN(std::vector<NamedValue> results, session_->Run(named));
  std::vector<Tensor> outputs;
  outputs.reserve(results.size());
  for (NamedValue& result : results) {
    if (result.parts.size() != 1) return Error(Reason::kCannotConvert, "a result is not a tensor.");
    outputs.push_back(std::move(result.parts.front()));
  }
  return outputs;
}

absl::StatusOr<Kernel> KernelCache::Load(const Node& node, std::span<const Tensor> inputs) {
  ABSL_ASSIGN_OR_RETURN(const std::optional<LoneNode> lone, LoneNode::Of(node));
  if (!lone) return Error(Reason::kCannotConvert, node.Describe(), " does not suit its schema.");
  const int64_t opset =
      std::max(lone->schema().since_version(), std::min(node.graph().opset(), kSettledOpset));
  onnx::ModelProto model;
  model.set_ir_version(IrVersionOfOpset(opset));
  model.add_opset_import()->set_version(opset);
  onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name("lone");
  *graph.add_node() = lone->proto();
  for (size_t i = 0; i < inputs.size(); ++i) {
    onnx::ValueInfoProto& input = *graph.add_input();
    input.set_name(LoneNode::InputName(i));
    input.mutable_type()->mutable_tensor_type()->set_elem_type(static_cast<int>(inputs[i].type()));
  }
  for (const std::string& output : lone->proto().output()) {
    if (!output.empty()) graph.add_output()->set_name(output);
  }

  std::string bytes = model.SerializeAsString();
  if (const auto found = kernels_.find(bytes); found != kernels_.end()) return found->second;
  if (kernels_.size() == kMaxKernels) kernels_.clear();
  absl::StatusOr<RuntimeSession> session = RuntimeSession::Load(bytes);
  absl::StatusOr<Kernel>& kernel = kernels_[std::move(bytes)];
  if (!session.ok()) return kernel = session.status();
  return kernel = Kernel(std::make_shared<RuntimeSession>(*std::move(session)));
}

}  // namespace onnxmill

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "engine/edit/builder.h"
#include "engine/rewrite/edit_context.h"

namespace onnxmill {

enum class Direction : bool { kDown, kUp };

// What the rules know, through all the steps of a conversion.
struct Conversion {
  int64_t target;  // The opset at which it ends.
  Analysis analysis;
  EditContext& context;
  // The Resizes that were Upsamples, and so never shrink.
  absl::flat_hash_set<const Node*> upsamples;
  bool names_may_clash = false;
};

// Of the default domain.
void SetOpset(Graph& graph, int64_t version);

// Why a node cannot cross, as a clause. The converter puts the node and the opset before it.
template <typename... Pieces>
absl::Status Refuse(const Pieces&... cause) {
  return Error(Reason::kCannotConvert, cause...);
}

// One node that crosses one opset. Its graph is on the far side already, so opset() is the one to
// write for. Whatever a rule needs and is not known is a refusal.
class Crossing : public NodeBuilder {
 public:
  Crossing(Node& node, int64_t version, Conversion& conversion)
      : NodeBuilder(conversion.analysis, node), version_(version), conversion_(conversion) {}

  Conversion& conversion() const { return conversion_; }

  absl::StatusOr<int64_t> Rank(size_t input_index = 0) const;
  // The values of a constant input. `what` names it in a refusal.
  absl::StatusOr<Ints> ConstantInts(size_t index, std::string_view what) const;
  absl::StatusOr<Floats> ConstantFloats(size_t index, std::string_view what) const;
  // Whether an input is omitted, or a constant without elements.
  bool IsEmpty(size_t index) const;

  // Refuses if a further output is needed.
  absl::Status KeepOutputs(size_t count) const;

  // Going down: puts ONNX's definition of the operator in the node's place, or returns `refusal`
  // if there is none. The new nodes have yet to cross, and are `uncrossed`.
  absl::Status UseDefinition(absl::Status refusal);
  const std::vector<Node*>& uncrossed() const { return uncrossed_; }

 private:
  int64_t version_;
  Conversion& conversion_;
  std::vector<Node*> uncrossed_;
};

}  // namespace onnxmill

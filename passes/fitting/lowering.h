#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "engine/edit/builder.h"
#include "engine/rewrite/edit_context.h"
#include "engine/runtime/constant_evaluator.h"

namespace onnxmill {

// Writes nodes out in simpler ones, and those in turn, until a filter rules none of them out. The
// model has no function that is called. Names may clash afterwards.
class Lowering {
 public:
  // For each operator and cause, the nodes of the model that it could not be rid of.
  using Remains = std::map<std::pair<std::string, std::string>, std::vector<std::string>>;

  Lowering(const Model& model, const OperatorFilter& filter, EditContext& context)
      : filter_(filter),
        context_(context),
        analysis_(Analysis::OfModel(model, context.reader(), Hints::kShapes)),
        evaluator_(context.spill()) {}

  // For a node of the model. Returns how many nodes the model has gained by it.
  absl::StatusOr<int64_t> Lower(Node& node);

  const Remains& remains() const { return remains_; }

 private:
  // The nodes that stand in its place, in order. A CANNOT_CONVERT error has a clause.
  absl::StatusOr<std::vector<Node*>> WriteOut(Node& node);
  absl::StatusOr<std::vector<Node*>> ByRule(Node& node);
  absl::StatusOr<std::vector<Node*>> ByDefinition(Node& node);
  absl::Status Settle(Node& node, int depth);
  // Removes a node that needs no operator, or is a constant. Returns whether it is gone.
  bool Dissolve(Node& node);
  absl::Status Fold(Node& node);

  const OperatorFilter& filter_;
  EditContext& context_;
  Analysis analysis_;
  ConstantEvaluator evaluator_;
  std::vector<const Node*> standing_;  // In the place of the node that is being lowered.
  Remains remains_;
};

}  // namespace onnxmill

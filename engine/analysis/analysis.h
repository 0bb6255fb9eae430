// Answers "what type, what shape, what content?" for every pass. Sizes are expressions in the sizes
// of the model's inputs, and so are the contents of small integer tensors, such as Shape's result.
//
// It believes the main graph's inputs, and works on from them by what operators do: through
// subgraphs, calls and ONNX Runtime's own operators. Anything else that a model records is often
// left over from the sample that it was traced with, or from before an edit, and is only a hint.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "engine/analysis/axis_ties.h"
#include "engine/analysis/facts.h"
#include "engine/analysis/liveness.h"
#include "engine/operators/signatures.h"

namespace onnxmill {

class LoneNode;

// How far hints count. They never overrule what inputs and operators say.
enum class Hints : uint8_t {
  // For a rule that can just as well not apply: the type and rank of a value that comes from an
  // unknown operator, a call, a loop or a sequence.
  kTypes,
  // Also that axes of the inputs which have one name have one size. Runtimes do not hold them to
  // it.
  kNames,
  // For following axes through layers: also that no Reshape is asked for a size of 0, and the sizes
  // that ONNX Runtime's own operators give.
  kLayouts,
  // For a pass that would otherwise have to refuse: also any rank or size that is not known.
  kShapes,
};

class Analysis {
 public:
  // It knows only constants at first.
  Analysis(const Model& model, ConstantReader& reader, Hints hints = Hints::kTypes,
           AxisTies ties = {});
  // One that has inferred the main graph and its subgraphs.
  static Analysis OfModel(const Model& model, ConstantReader& reader, Hints hints = Hints::kTypes);

  // Takes null. The result is valid until its producer is inferred again.
  const Facts& Of(const Value* value) const;
  // Whether it is a standard operator that suits its schema and its inputs. Rules see no others.
  bool IsSound(const Node& node) const { return !unsound_.contains(&node); }
  // The nodes that suit their schema but not their inputs.
  const std::vector<const Node*>& rejected() const { return rejected_; }
  // Whether some shape is not what ONNX's own inference gives, so that a checker would reject it.
  bool disputes_onnx() const { return shared_->disputes_onnx; }
  // Null for an operator that is not known.
  const Signature* SignatureOf(const Node& node) const;
  const Liveness& liveness() const;

  Hints hints() const { return shared_->hints; }
  DimAlgebra& algebra() const { return shared_->algebra; }
  ConstantReader& reader() const { return shared_->reader; }

  // For a caller that edits as it goes. It calls these in the order of the model: a graph before
  // its nodes, and a node both before and after its subgraphs.
  void Enter(const Graph& graph);
  void Infer(const Node& node);

  // For the rules of operators: `node` fails unless the two sizes are equal.
  void RequireEqual(const Node& node, Dim a, Dim b) const;
  // The ties that it began with, and those that the main graph has shown since. An analysis that
  // begins with these knows more, if there are new ones.
  const AxisTies& ties() const { return shared_->ties; }
  bool has_new_ties() const { return shared_->has_new_ties; }

  // These keep it current. Extend infers the outputs that are new, in a graph that was entered.
  void Extend(const Node& node);
  void Set(const Value& value, Facts facts) { facts_[&value] = std::move(facts); }
  // For a value that has become a constant, which says more than was inferred.
  void Forget(const Value& value) { facts_.erase(&value); }

 private:
  // What it has in common with the analyses of the calls in its model.
  struct Shared {
    const Model& model;
    ConstantReader& reader;
    Hints hints;
    AxisTies ties;
    DimAlgebra algebra;
    std::optional<Liveness> liveness;
    // By domain, operator and opset.
    absl::node_hash_map<std::tuple<std::string, std::string, int64_t>, std::optional<Signature>>
        signatures;
    uint64_t called_nodes = 0;
    bool disputes_onnx = false;
    bool has_new_ties = false;
  };

  // Of a function's body, for one call.
  Analysis(const Analysis& caller, const Node& call)
      : shared_(caller.shared_), caller_(&caller), call_(&call) {}

  void InferAll(const Graph& graph);
  // These give one entry for each output.
  std::vector<Facts> InferOutputs(const Node& node);
  std::vector<Facts> InferCall(const Node& call, const Function& function);
  std::optional<std::vector<Facts>> AskOnnx(const Node& node, const LoneNode& lone);

  std::vector<onnx::TypeProto> InferSubgraph(const Graph& graph,
                                             std::span<const onnx::TypeProto* const> inputs);
  const Attribute* Bind(const Attribute& attribute) const;
  Facts FromOnnx(const onnx::TypeProto& type);
  // Gives each input and output without a type the one that the operator's signature ties it to.
  void BindTypes(const Node& node);
  // `is_opaque` says that no operator can tell the value's rank.
  void AddHints(const Value& value, bool is_opaque);
  Facts Declared(const Declaration& declaration);

  std::shared_ptr<Shared> shared_;
  const Analysis* caller_ = nullptr;
  const Node* call_ = nullptr;
  mutable absl::node_hash_map<const Value*, Facts> facts_;  // Constants enter on first use.
  absl::flat_hash_set<const Graph*> entered_;
  absl::flat_hash_set<const Node*> unsound_;
  std::vector<const Node*> rejected_;
  Facts nothing_;
};

}  // namespace onnxmill

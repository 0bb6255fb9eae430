#include "passes/targets/mpsx_advice.h"

#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "engine/onnx/definitions.h"
#include "engine/rewrite/decomposition.h"
#include "passes/fitting/fitting.h"
#include "passes/simplify/simplify.h"
#include "passes/targets/mpsx_support.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

// A copy of the model, after the steps that were found to help.
class Mending {
 public:
  Mending(const Model& model, size_t problems, const PassContext& context)
      : best_(&model), problems_(problems), context_(context) {}

  // Keeps the step, and says so, if it leaves fewer problems.
  bool Try(absl::FunctionRef<absl::Status(Model&, PassContext&)> step) {
    if (problems_ == 0) return false;
    Model copy = best_->Clone();
    PassContext aside = context_.Aside();
    if (!step(copy, aside).ok()) return false;
    const size_t left =
        FindMpsxProblems(copy, Analysis::OfModel(copy, aside.reader(), Hints::kShapes)).size();
    if (left >= problems_) return false;
    problems_ = left;
    best_ = &(kept_ = std::move(copy));
    return true;
  }

  const Model& model() const { return *best_; }
  size_t problems() const { return problems_; }

 private:
  const Model* best_;
  Model kept_;
  size_t problems_;
  const PassContext& context_;
};

std::set<std::string> OperatorsWorthLowering(const Model& model) {
  ConstantReader reader;
  const Analysis analysis = Analysis::OfModel(model, reader, Hints::kShapes);
  std::set<std::string> types;
  for (const Node& node : model.graph().node_list()) {
    if ((HasDecomposition(node) || FirstOpsetWithDefinition(node)) && !SuitsMpsx(node, analysis)) {
      types.insert(node.op_type());
    }
  }
  return types;
}

}  // namespace

std::string AdviceForMpsx(const Model& model, size_t problems, const PassContext& context) {
  Mending mending(model, problems, context);
  std::vector<std::string> chain;
  if (!model.functions().empty() && mending.Try(InlineFunctions)) {
    chain.emplace_back("inline_functions");
  }
  OperatorFilter lowered;
  for (const std::string& type : OperatorsWorthLowering(mending.model())) {
    if (mending.Try([&](Model& copy, PassContext& aside) {
          return LowerOperators(copy, {{type}}, aside);
        })) {
      lowered.banned.insert(type);
    }
  }
  if (!lowered.banned.empty()) {
    chain.push_back("lower_operators(op=" + absl::StrJoin(lowered.banned, " ") + ")");
  }
  if (mending.Try([&](Model& copy, PassContext& aside) {
        aside.bounds().filters.push_back(lowered);
        return TrySimplify(copy, aside);
      })) {
    chain.emplace_back("simplify");
  }
  if (chain.empty()) return "";
  return absl::StrCat("this chain would leave ",
                      mending.problems() > 0 ? absl::StrCat(mending.problems()) : "none",
                      " of the ", Plural(problems, "problem"), ": ", absl::StrJoin(chain, ", "),
                      ", convert_onnx_to_mpsx");
}

}  // namespace onnxmill

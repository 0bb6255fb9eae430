// Cancels Transposes that undo each other across elementwise operators.
//
//   Transpose<q>(Add(Relu(Transpose<p>(x)), c))  ->  Add(Relu(x), Transpose<q>(c))

#include <algorithm>

#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

constexpr size_t kMaxNodesBetween = 32;

// The elementwise nodes before a Transpose, back to the Transposes that it undoes.
class Region {
 public:
  Region(Match& m, Ints perm) : m_(m), perm_(std::move(perm)) {}

  // Whether the Transpose can go, and none that runs has to be added.
  bool Find() {
    if (!Include(m_.input(0)) || nodes_.empty() || sources_.empty()) return false;
    const auto is_inside = [&](const Use& use) {
      return use.node == &m_.node() || std::ranges::count(nodes_, use.node) > 0;
    };
    return std::ranges::all_of(nodes_, [&](const Node* node) {
      return !m_.liveness().IsPinned(*node->output()) &&
             std::ranges::all_of(node->output()->uses(), is_inside);
    });
  }

  // Returns the nodes that it adds to turn constants, which are yet to be folded.
  std::vector<Node*> Rebuild() && {
    for (const Node* node : nodes_) {
      std::vector<Value*> inputs;
      for (Value* input : node->inputs()) inputs.push_back(Turned(input));
      sources_[node->output()] = m_.AddCopyOf(*node, inputs).output();
    }
    m_.Forward(sources_[m_.input(0)]);
    return std::move(to_fold_);
  }

 private:
  bool IsSameEitherWay(const Value* value) const {
    const std::optional<Ints> dims = m_.facts(value).fixed_dims();
    return value == nullptr || (dims && ElementCount(*dims) == 1);
  }

  bool IsUndone(const Node& transpose) const {
    std::optional<Ints> first = PermOf(transpose, m_.analysis());
    if (!first || first->size() != perm_.size()) return false;
    // A runtime reads DequantizeLinear and Transpose as one step.
    const Node* before = transpose.inputs()[0]->producer();
    return (before == nullptr || !Has(*before, kMarksQuantization)) &&
           std::ranges::is_sorted(perm_, {}, [&](int64_t axis) { return (*first)[axis]; });
  }

  bool Include(Value* value) {
    if (IsSameEitherWay(value) || sources_.contains(value)) return true;
    if (value->is_constant()) {
      return !value->constant()->is_big() || m_.liveness().HasOneReader(*value);
    }
    const Node* node = value->producer();
    if (node == nullptr || &node->graph() != &m_.graph() || !m_.analysis().IsSound(*node)) {
      return false;
    }
    if (node->is("Transpose")) {
      return IsUndone(*node) && sources_.emplace(value, node->inputs()[0]).second;
    }
    if (std::ranges::count(nodes_, node) > 0) return true;
    const bool is_elementwise = Has(*node, kElementwise) || node->is("Clip") || node->is("PRelu");
    if (!is_elementwise || m_.facts(value).rank() != std::ssize(perm_) ||
        ++visited_ > kMaxNodesBetween ||
        !std::ranges::all_of(node->inputs(), [&](Value* input) { return Include(input); })) {
      return false;
    }
    nodes_.push_back(node);
    return true;
  }

  Value* Turned(Value* value) {
    if (IsSameEitherWay(value)) return value;
    Value*& turned = sources_[value];
    if (turned != nullptr) return turned;
    const Tensor tensor = *value->constant();
    if (tensor.rank() < perm_.size()) {
      Ints dims(perm_.size() - tensor.rank(), 1);
      dims.insert(dims.end(), tensor.dims().begin(), tensor.dims().end());
      value = m_.Op("Reshape", {value, m_.Constant("shape", dims)});
      to_fold_.push_back(value->producer());
    }
    turned = m_.Op("Transpose", {value}, {{"perm", perm_}});
    to_fold_.push_back(turned->producer());
    return turned;
  }

  Match& m_;
  Ints perm_;
  size_t visited_ = 0;
  std::vector<const Node*> nodes_;                     // Each after those that it reads.
  absl::flat_hash_map<const Value*, Value*> sources_;  // What a value is in the new layout.
  std::vector<Node*> to_fold_;
};

void MoveTransposes(Rewriter& rewriter) {
  rewriter.Add("transposes_cancelled", "Transpose<perm>()", [&rewriter](Match& m) {
    std::optional<Ints> perm = PermOf(m.node(), m.analysis());
    if (!perm) return false;
    Region region(m, *std::move(perm));
    if (!region.Find()) return false;
    rewriter.Visit(std::move(region).Rebuild());
    return true;
  });
}

}  // namespace

PassDescriptor MoveTransposesPass() {
  return {
      .name = "move_transposes",
      .summary = "Cancel Transposes that undo each other across elementwise operators.",
      .details =
          "The operators between them work on the other layout, and their constants are "
          "transposed. Nothing moves if another node reads a value on the way.",
      .add_rules = MoveTransposes,
  };
}

}  // namespace onnxmill

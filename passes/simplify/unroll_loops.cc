// Replaces a Loop of a few known trips by that many copies of its body.
//
//   y = Loop(2, true, x) <body: { out = Relu(in) }>  ->  y = Relu(Relu(x))

#include <algorithm>

#include "engine/ir/loop_slots.h"
#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

constexpr int64_t kMaxTrips = 8;
constexpr int64_t kMaxUnrolledNodes = 128;

class Unroller {
 public:
  explicit Unroller(Match& m)
      : m_(m),
        body_(*m.node().subgraphs().front()),
        slots_(*LoopSlotsOf(m.node())),
        inputs_(body_.inputs()),
        outputs_(body_.outputs()) {}

  // 0 if the loop has to stay.
  int64_t Trips() const {
    const std::optional<Ints> count = m_.facts(m_.input(0)).ints();
    const int64_t trips = count && count->size() == 1 ? count->front() : 0;
    const bool can_go =
        m_.Requires(trips > 0, "its number of trips is not known") &&
        m_.Requires(
            trips <= kMaxTrips && trips * std::ssize(body_.node_list()) <= kMaxUnrolledNodes,
            "it would give too many nodes") &&
        HasFittingInterface() && m_.Requires(NeverStopsEarly(), "it may stop early") &&
        m_.Requires(CanBeCopied(), "its body has control flow, or a random or custom operator");
    return can_go ? trips : 0;
  }

  // Returns the nodes that it adds.
  std::vector<Node*> Unroll(int64_t trips) && {
    const std::span<Value* const> initial = m_.node().inputs().subspan(slots_.input);
    const auto results = std::span(outputs_).subspan(slots_.body_output);
    std::vector<Value*> carried(initial.begin(), initial.end());
    std::vector<std::vector<Value*>> scanned(results.size() - slots_.states);
    copies_[inputs_[1]] =
        m_.Constant("condition", Tensor(DataType::kBool, DimsOf(*inputs_[1]), MemoryPayload("\1")));
    for (int64_t trip = 0; trip < trips; ++trip) {
      copies_[inputs_[0]] = m_.Constant("trip", Tensor::OfInts({&trip, 1}, DimsOf(*inputs_[0])));
      for (size_t i = 0; i < carried.size(); ++i) {
        copies_[inputs_[slots_.body_input + i]] = carried[i];
      }
      for (const Node& node : body_.node_list()) Copy(node);
      for (size_t i = 0; i < carried.size(); ++i) carried[i] = Outside(results[i]);
      for (size_t i = 0; i < scanned.size(); ++i) {
        scanned[i].push_back(WithFirstAxis(Outside(results[slots_.states + i])));
      }
    }
    for (const std::vector<Value*>& parts : scanned) {
      added_.push_back(&m_.Add("Concat", parts, 1, {{"axis", 0}}));
      carried.push_back(added_.back()->output());
    }
    std::ranges::copy(m_.ForwardAll(carried), std::back_inserter(added_));
    return std::move(added_);
  }

 private:
  // ONNX Runtime gives the trip number and the condition the rank that the body declares.
  static Ints DimsOf(const Value& input) {
    const onnx::TypeProto& type = input.declaration(Role::kInput)->proto.type();
    return type.tensor_type().shape().dim().empty() ? Ints() : Ints{1};
  }

  bool HasFittingInterface() const {
    const Node& loop = m_.node();
    // Before opset 16, Identity does not take every type.
    const auto fits_identity = [&](const Value* output) {
      return m_.opset() >= 16 || m_.facts(output).type || !m_.liveness().IsPinned(*output);
    };
    return inputs_.size() == loop.inputs().size() &&
           outputs_.size() == loop.outputs().size() + slots_.body_output &&
           inputs_.size() >= slots_.body_input && loop.outputs().size() >= slots_.states &&
           std::ranges::none_of(inputs_, &Value::is_initializer) &&
           std::ranges::all_of(loop.outputs(), fits_identity);
  }

  bool NeverStopsEarly() const {
    const auto is_true = [&](const Value* value) { return m_.facts(value).ints() == Ints{1}; };
    const Value* next = outputs_.front();
    if (const Node* maker = next->producer(); maker != nullptr && maker->is("Identity")) {
      next = maker->optional_input(0);
    }
    return (m_.input(1) == nullptr || is_true(m_.input(1))) &&
           (next == inputs_[1] || is_true(next));
  }

  // Copies of a random operator with a seed would each draw the same numbers.
  bool CanBeCopied() const {
    return body_.annotations().empty() &&
           std::ranges::all_of(body_.initializers(), &Value::is_constant) &&
           std::ranges::all_of(body_.node_list(), [&](const Node& node) {
             return m_.analysis().IsSound(node) && node.subgraphs().empty() &&
                    !Has(node, kRandom) && (!node.is("Constant") || node.output()->is_constant());
           });
  }

  // What a value of the body is in this trip. All trips share a constant.
  Value* Outside(Value* value) {
    if (value == nullptr || &value->graph() != &body_) return value;
    Value*& copy = copies_[value];
    if (copy == nullptr) copy = &m_.graph().AddConstant(value->name(), *value->constant());
    return copy;
  }

  void Copy(const Node& node) {
    if (node.is("Constant")) return;
    std::vector<Value*> inputs;
    for (Value* input : node.inputs()) inputs.push_back(Outside(input));
    Node& copy = m_.AddCopyOf(node, inputs);
    if (!node.name().empty()) copy.header().set_name(body_.model().FreshNodeName(node.name()));
    for (size_t i = 0; i < node.outputs().size(); ++i) {
      copies_[node.outputs()[i]] = copy.outputs()[i];
    }
    added_.push_back(&copy);
  }

  Value* WithFirstAxis(Value* value) {
    value = m_.OnAxis("Unsqueeze", value, 0);
    added_.push_back(value->producer());
    return value;
  }

  Match& m_;
  Graph& body_;
  const LoopSlots slots_;
  const std::vector<Value*> inputs_;
  const std::vector<Value*> outputs_;
  absl::flat_hash_map<const Value*, Value*> copies_;
  std::vector<Node*> added_;
};

void UnrollLoops(Rewriter& rewriter) {
  rewriter.Add("loops_unrolled", "Loop<body>()", [&rewriter](Match& m) {
    Unroller unroller(m);
    const int64_t trips = unroller.Trips();
    if (trips > 0) rewriter.Visit(std::move(unroller).Unroll(trips));
    return trips > 0;
  });
}

}  // namespace

PassDescriptor UnrollLoopsPass() {
  return {
      .name = "unroll_loops",
      .summary = "Replace a Loop of a few known trips by copies of its body.",
      .details =
          "It takes up to 8 trips and 128 nodes in all, where the loop cannot stop early. A body "
          "with control flow, random operators or custom ones stays a loop.",
      .add_rules = UnrollLoops,
  };
}

}  // namespace onnxmill

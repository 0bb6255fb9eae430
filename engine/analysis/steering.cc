#include "engine/analysis/steering.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "engine/ir/loop_slots.h"
#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

using Values = std::vector<const Value*>;

// A function is traced once for what steers inside it, and once for each output that steers
// outside. Only the arguments that matter are followed at a call: a helper that serves both shape
// arithmetic and activations does not drag the weights in.
class Tracer {
 public:
  Tracer(const Model& model, bool (*steers)(const Use&)) : model_(model), steers_(steers) {}

  ValueSet Run() && {
    Trace(Seeds(model_.graph()));
    for (const auto& function : model_.functions()) Reached(*function, nullptr);
    return std::move(steering_);
  }

 private:
  // The steering operands in `root` and its subgraphs.
  Values Seeds(Graph& root) {
    Values seeds;
    for (Graph* graph : root.WithSubgraphs()) {
      for (const Annotation& annotation : graph->annotations()) {
        seeds.insert(seeds.end(), annotation.parameters.begin(), annotation.parameters.end());
      }
      if (graph->parent() != nullptr && graph->parent()->is("Loop")) {
        seeds.push_back(Output(*graph, 0));  // Its condition decides the length of scan outputs.
      }
      for (Node& node : graph->nodes()) {
        if (const Function* function = model_.callee(node)) {
          AddArguments(node, Reached(*function, nullptr), seeds);
          continue;
        }
        for (size_t i = 0; i < node.inputs().size(); ++i) {
          if (node.inputs()[i] != nullptr && steers_({&node, i})) {
            seeds.push_back(node.inputs()[i]);
          }
        }
      }
    }
    return seeds;
  }

  // Marks all that `pending` depends on, and returns the function parameters among that.
  std::vector<size_t> Trace(Values pending) {
    ValueSet seen;
    std::vector<size_t> parameters;
    while (!pending.empty()) {
      const Value* value = pending.back();
      pending.pop_back();
      if (value == nullptr || !seen.insert(value).second) continue;
      steering_.insert(value);
      if (value->producer() != nullptr) {
        AddSourcesOfOutput(*value->producer(), value->output_index(), pending);
      } else if (value->is_input() && value->graph().is_function_body()) {
        parameters.push_back(InputIndex(*value));
      } else if (value->is_input() && value->graph().parent() != nullptr) {
        AddSourcesOfSubgraphInput(value->graph(), InputIndex(*value), pending);
      }
    }
    return parameters;
  }

  void AddSourcesOfOutput(const Node& node, size_t index, Values& pending) {
    if (const Function* function = model_.callee(node)) {
      if (const Value* output = Output(*function->body, index)) {
        AddArguments(node, Reached(*function, output), pending);
      }
      return;
    }
    if (EndsSteering(node)) return;
    if (node.is("CastLike")) return pending.push_back(node.optional_input(0));

    const std::optional<LoopSlots> loop = LoopSlotsOf(node);
    for (const Graph* subgraph : node.subgraphs()) {
      pending.push_back(Output(*subgraph, index + (loop ? loop->body_output : 0)));
    }
    if (loop && loop->has_condition()) {
      pending.push_back(node.optional_input(loop->input + index));  // What zero trips give.
    } else {
      pending.insert(pending.end(), node.inputs().begin(), node.inputs().end());
    }
  }

  void AddSourcesOfSubgraphInput(const Graph& body, size_t index, Values& pending) {
    const Node& node = *body.parent();
    const std::optional<LoopSlots> loop = LoopSlotsOf(node);
    if (!loop) {
      pending.insert(pending.end(), node.inputs().begin(), node.inputs().end());
      return;
    }
    pending.push_back(node.optional_input(index + loop->input - loop->body_input));
    // All but the number of the trip may come from the trip before.
    if (index + loop->body_output >= loop->body_input) {
      pending.push_back(Output(body, index + loop->body_output - loop->body_input));
    }
  }

  static void AddArguments(const Node& call, const std::vector<size_t>& parameters,
                           Values& values) {
    for (const size_t index : parameters) values.push_back(call.optional_input(index));
  }

  // The parameters that reach `output`, or, if that is null, a steering operand in the function.
  const std::vector<size_t>& Reached(const Function& function, const Value* output) {
    const std::pair key(&function, output);
    if (const auto known = reached_.find(key); known != reached_.end()) return known->second;
    std::vector<size_t> parameters =
        Trace(output != nullptr ? Values{output} : Seeds(*function.body));
    return reached_[key] = std::move(parameters);
  }

  const Value* Output(const Graph& graph, size_t index) {
    const auto [entry, is_new] = outputs_.try_emplace(&graph);
    if (is_new) entry->second = graph.outputs();
    return index < entry->second.size() ? entry->second[index] : nullptr;
  }

  size_t InputIndex(const Value& input) {
    if (!input_indices_.contains(&input)) {
      for (size_t i = 0; const Value* value : input.graph().inputs()) input_indices_[value] = i++;
    }
    return input_indices_[&input];
  }

  const Model& model_;
  bool (*steers_)(const Use&);
  ValueSet steering_;
  absl::node_hash_map<std::pair<const Function*, const Value*>, std::vector<size_t>> reached_;
  absl::flat_hash_map<const Graph*, std::vector<Value*>> outputs_;
  absl::flat_hash_map<const Value*, size_t> input_indices_;
};

}  // namespace

ValueSet FindSteeringValues(const Model& model, bool (*steers)(const Use&)) {
  return Tracer(model, steers).Run();
}

bool EndsSteering(const Node& node) { return Has(node, kAppliesWeights | kReadsOnlyDims); }

}  // namespace onnxmill

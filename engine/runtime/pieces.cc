#include "engine/runtime/pieces.h"

#include <algorithm>
#include <span>
#include <utility>

#include "engine/analysis/liveness.h"
#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

// What ONNX Runtime keeps for each node of a graph.
constexpr uint64_t kNodeBytes = 8 * kKiB;
// The time that it takes to load a graph grows faster than the graph.
constexpr size_t kMostSteps = 2000;

// What a cut through a value costs that should not be cut at all.
constexpr uint64_t kBadPlace = uint64_t{1} << 48;

// A node of the main graph, with its subgraphs.
struct PieceStep {
  const Node* node;
  std::vector<const Value*> reads;  // Of the main graph, each once.
  std::vector<const Value*> makes;
  uint64_t held = 0;      // For as long as its piece is loaded.
  uint64_t observed = 0;  // The observer's part of that.
  uint64_t working = 0;   // While it runs, beside its inputs and outputs.
};

// Whether a cut through this value would keep the runtime from fusing integer arithmetic.
bool IsInsideQuantizedGroup(const Value& value) {
  const Node& producer = *value.producer();
  return producer.is("DequantizeLinear") || producer.is("DynamicQuantizeLinear") ||
         (Has(producer, kAppliesWeights) && Has(producer, kTotalsIntegers)) ||
         std::ranges::any_of(value.uses(),
                             [](const Use& use) { return use.node->is("QuantizeLinear"); });
}

class Cutter {
 public:
  Cutter(const Model& model, const Footprints& footprints, const PieceCosts& costs)
      : graph_(model.graph()), footprints_(footprints), costs_(costs) {
    for (const Node& node : graph_.node_list()) {
      order_.emplace(&node, order_.size());
      Add(StepOf(node));
    }
    PriceCuts();
  }

  std::vector<Piece> Cut() const {
    std::vector<Piece> pieces;
    for (size_t begin = 0; begin < steps_.size() || pieces.empty();) {
      const size_t end = ChooseEnd(begin);
      pieces.push_back(Assemble(begin, end));
      begin = end;
    }
    return pieces;
  }

 private:
  // A piece as it grows, step by step.
  struct OpenPiece {
    Piece piece;
    ValueSet seen;
    ValueSet made;
    uint64_t held = 0;
    uint64_t shared = 0;  // The part of that which serves any number of runs at once.
    uint64_t live = 0;
    uint64_t peak = 0;

    // The runtime's order of nodes, and its reuse of buffers, are not ours.
    uint64_t bytes() const { return held + (made.size() > 1 ? 2 * peak : peak); }
  };

  PieceStep StepOf(const Node& node) const {
    PieceStep step = {.node = &node, .held = kNodeBytes, .working = footprints_.WorkingOf(node)};
    if (costs_.observer_bytes) step.observed = costs_.observer_bytes(node);
    std::vector<Value*> reads = ReadBy(node);
    for (Graph* subgraph : node.subgraphs()) {
      std::ranges::copy(subgraph->outputs(), std::back_inserter(reads));
      for (const Node* inner : subgraph->NodesInOrder()) {
        step.held += kNodeBytes;
        if (costs_.observer_bytes) step.observed += costs_.observer_bytes(*inner);
        step.working = std::max(step.working, (3 * footprints_.Of(inner->optional_output(0))) +
                                                  footprints_.WorkingOf(*inner));
      }
    }
    step.held += step.observed;
    ValueSet seen;
    std::ranges::copy_if(reads, std::back_inserter(step.reads), [&](const Value* value) {
      return value != nullptr && &value->graph() == &graph_ && seen.insert(value).second;
    });
    std::ranges::copy_if(node.outputs(), std::back_inserter(step.makes), std::identity());
    return step;
  }

  void Add(PieceStep step) {
    uint64_t closure = step.held;
    bool is_constant = !Has(*step.node, kRandom) && step.node->subgraphs().empty() &&
                       graph_.model().callee(*step.node) == nullptr &&
                       std::ranges::any_of(step.makes, &Value::is_used);
    for (const Value* value : step.makes) closure += footprints_.Of(value);
    for (const Value* value : step.reads) {
      const auto found = derived_.find(value->producer());
      is_constant &=
          found != derived_.end() || (value->is_initializer() && !value->is_overridable());
      closure += found != derived_.end() ? found->second.second : footprints_.Of(value);
    }
    if (step.node->is("Constant") || (is_constant && closure <= costs_.budget / 2)) {
      const Node* node = step.node;
      derived_.try_emplace(node, std::move(step), closure);
      return;
    }
    for (const Value* value : step.reads) last_reader_[value] = steps_.size();
    for (const Value* value : step.makes) last_reader_[value] = steps_.size();
    steps_.push_back(std::move(step));
  }

  // The price of a cut before each step is the bytes that cross it, unless it is a bad place.
  void PriceCuts() {
    prices_.resize(steps_.size() + 1);
    for (size_t i = 0; i < steps_.size(); ++i) {
      for (const Value* value : steps_[i].makes) {
        const bool is_bad =
            footprints_.containers.contains(value) || IsInsideQuantizedGroup(*value);
        const uint64_t price = footprints_.Of(value) + (is_bad ? kBadPlace : 0);
        prices_[i + 1] += price;
        prices_[last_reader_.at(value) + 1] -= price;
      }
      prices_[i + 1] += prices_[i];
    }
  }

  // Takes in a value that the piece reads, and the nodes that derive it from constants.
  void Require(const Value* wanted, OpenPiece& open) const {
    for (std::vector<const Value*> pending = {wanted}; !pending.empty();) {
      const Value* value = pending.back();
      pending.pop_back();
      if (!value->is_defined() || !open.seen.insert(value).second) continue;
      const auto found = derived_.find(value->producer());
      const bool is_weight = found != derived_.end() || value->is_initializer();
      const uint64_t bytes = footprints_.Of(value) * (is_weight ? costs_.weight_copies : 1);
      open.held += bytes;
      if (value->is_initializer()) open.shared += bytes;
      if (found != derived_.end()) {
        const PieceStep& step = found->second.first;
        open.piece.nodes.push_back(step.node);
        open.held += step.held;
        open.seen.insert(step.makes.begin(), step.makes.end());
        std::ranges::copy(step.reads, std::back_inserter(pending));
      }
      if (value->is_initializer()) open.piece.initializers.push_back(value);
      if (!is_weight || value->is_overridable()) open.piece.inputs.push_back(value);
    }
  }

  void Extend(size_t index, OpenPiece& open) const {
    const PieceStep& step = steps_[index];
    for (const Value* value : step.reads) Require(value, open);
    open.piece.nodes.push_back(step.node);
    open.held += step.held;
    open.shared += step.observed;
    open.piece.observed_bytes += step.observed;
    for (const Value* value : step.makes) {
      open.seen.insert(value);
      open.made.insert(value);
      open.live += footprints_.Of(value);
    }
    open.peak = std::max(open.peak, open.live + step.working);
    for (const auto& values : {std::span(step.reads), std::span(step.makes)}) {
      for (const Value* value : values) {
        const bool dies = last_reader_.at(value) == index && !value->is_output();
        if (dies && open.made.contains(value)) open.live -= footprints_.Of(value);
      }
    }
  }

  // The cheapest cut in the second half of what would fit. An earlier one is taken if it is far
  // cheaper, as the one before an attention is.
  size_t ChooseEnd(size_t begin) const {
    OpenPiece open;
    size_t most = begin;
    for (; most < steps_.size() && most - begin < kMostSteps; ++most) {
      Extend(most, open);
      if (open.bytes() > costs_.budget && most > begin) break;
    }
    size_t best = most;
    for (size_t end = most; most < steps_.size() && 2 * (end - begin) > most - begin; --end) {
      if (prices_[end] < prices_[best]) best = end;
    }
    const bool is_dear = most < steps_.size() && prices_[best] % kBadPlace > costs_.budget / 16;
    const uint64_t usual = prices_[best];
    for (size_t end = best; is_dear && end > begin; --end) {
      // Of about equal ones, the last.
      if (2 * prices_[end] < usual && prices_[end] + (prices_[end] / 2) < prices_[best]) best = end;
    }
    return best;
  }

  Piece Assemble(size_t begin, size_t end) const {
    OpenPiece open;
    for (size_t i = begin; i < end; ++i) {
      Extend(i, open);
      std::ranges::copy_if(
          steps_[i].makes, std::back_inserter(open.piece.outputs),
          [&](const Value* value) { return value->is_output() || last_reader_.at(value) >= end; });
    }
    open.piece.bytes = open.bytes();
    open.piece.bytes_of_a_run = open.bytes() - open.shared;
    if (begin == 0) AddInterface(open);
    Piece piece = std::move(open.piece);
    std::ranges::sort(piece.nodes, {}, [&](const Node* node) { return order_.at(node); });
    std::ranges::copy_if(piece.inputs, std::back_inserter(piece.last_read),
                         [&](const Value* value) {
                           return value->producer() != nullptr && last_reader_.at(value) < end;
                         });
    return piece;
  }

  // The runtime should see all of it, also what no step reads or makes.
  void AddInterface(OpenPiece& open) const {
    for (const Value* value : graph_.values()) {
      if ((value->is_input() && !value->is_initializer()) || value->is_shadowed()) {
        Require(value, open);
      }
      if (value->is_output() &&
          (value->producer() == nullptr || derived_.contains(value->producer()))) {
        Require(value, open);
        open.piece.outputs.push_back(value);
      }
    }
  }

  const Graph& graph_;
  const Footprints& footprints_;
  const PieceCosts& costs_;
  absl::flat_hash_map<const Node*, size_t> order_;
  std::vector<PieceStep> steps_;
  // The nodes that read only constants, each with the bytes of all that it takes to compute.
  absl::flat_hash_map<const Node*, std::pair<PieceStep, uint64_t>> derived_;
  absl::flat_hash_map<const Value*, size_t> last_reader_;  // Or the step that makes it.
  std::vector<uint64_t> prices_;
};

}  // namespace

std::vector<Piece> CutIntoPieces(const Model& model, const Footprints& footprints,
                                 const PieceCosts& costs) {
  return Cutter(model, footprints, costs).Cut();
}

}  // namespace onnxmill

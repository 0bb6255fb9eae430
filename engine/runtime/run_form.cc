#include "engine/runtime/run_form.h"

#include <algorithm>
#include <utility>

#include "engine/edit/branches.h"
#include "engine/edit/byte_scales.h"
#include "engine/edit/name_clashes.h"
#include "engine/edit/output_ranges.h"
#include "engine/operators/signatures.h"
#include "engine/operators/traits.h"
#include "engine/tensor/permuted_payload.h"

namespace onnxmill {
namespace {

// The layers of a model of 8 billion weights are just below it, and its head is far above.
constexpr uint64_t kMostUntiledBytes = 256 * kMiB;
constexpr uint64_t kTileBytes = 64 * kMiB;
// ONNX Runtime sums a narrower matrix in another order.
constexpr int64_t kLeastTileWidth = 256;

std::vector<const Node*> WithInnerNodes(std::span<const Node* const> nodes) {
  std::vector<const Node*> all(nodes.begin(), nodes.end());
  for (const Node* node : nodes) {
    for (Graph* subgraph : node->subgraphs()) {
      std::ranges::copy(subgraph->NodesInOrder(), std::back_inserter(all));
    }
  }
  return all;
}

Node* SwitchedIf(const Model& model) {
  for (Node& node : model.graph().nodes()) {
    const Value* condition = node.is("If") ? node.optional_input(0) : nullptr;
    if (condition == nullptr || !condition->is_input() || condition->is_initializer()) continue;
    const auto is_a_layer = [](const Node* it) { return Has(*it, kAppliesWeights); };
    if (std::ranges::any_of(WithInnerNodes(std::array{&std::as_const(node)}), is_a_layer)) {
      return &node;
    }
  }
  return nullptr;
}

void TakeBranch(bool is_on, Model& model, Analysis& analysis) {
  NodeBuilder b(analysis, *SwitchedIf(model));
  const Tensor value(DataType::kBool, {}, MemoryPayload(std::string(1, is_on ? 1 : 0)));
  b.node().set_input(0, b.Constant("switch", value));
  if (Graph* branch = TakenBranch(b)) InlineBranch(b, *branch);
  RenameClashes(model);
}

// A runtime runs no graph without an output, so each probe gives its dims.
void KeepOnlyProbes(Graph& graph, Analysis& analysis) {
  const auto hides_a_probe = [](const Node& it) {
    return it.domain() != kProbeDomain && !ProbesIn(std::array{&it}).empty();
  };
  if (std::ranges::any_of(graph.node_list(), hides_a_probe)) return;
  const std::vector<Value*> outputs = graph.outputs();
  graph.UndeclareIf(Role::kOutput, [](const Declaration&) { return true; });
  for (const Node& node : graph.nodes()) {
    if (node.domain() != kProbeDomain) continue;
    Builder after = Builder::After(analysis, *node.output(), nullptr);
    graph.Declare(Role::kOutput, *after.Op("Shape", {node.output()}), {});
  }
  Builder(analysis, graph, nullptr).Release(outputs);
}

// Where the tiles of a node end. None if it stays whole.
Ints TilesOf(const Node& node) {
  const std::optional<OutputSplitter::Size> size = OutputSplitter::SizeOf(node);
  if (!size || size->bytes <= kMostUntiledBytes) return {};
  const int64_t count =
      std::min(static_cast<int64_t>(size->bytes / kTileBytes), size->outputs / kLeastTileWidth);
  Ints ends;
  for (int64_t i = 1; count > 1 && i <= count; ++i) ends.push_back(size->outputs * i / count);
  return ends;
}

// Takes an output apart along its last axis, back to the Concats that join tiles. So the logits of
// a long text are never in memory as a whole.
class OutputParter {
 public:
  explicit OutputParter(Analysis& analysis) : analysis_(analysis) {}

  std::vector<Value*> PartsOf(Value* value, size_t depth = 0) {
    constexpr size_t kMostDepth = 8;
    Node* node = value->producer();
    if (node == nullptr || depth == kMostDepth ||
        value->uses().size() > std::min<size_t>(depth, 1)) {
      return {value};
    }
    if (node->is("Concat") && node->Int("axis", 0) == -1) {
      std::vector<Value*> parts;
      for (Value* input : node->inputs()) {
        std::ranges::copy(PartsOf(input, depth + 1), std::back_inserter(parts));
      }
      return parts;
    }
    const auto is_a_row = [&](const Value* it) {
      return it != nullptr && it->is_constant() && it->constant()->rank() <= 1;
    };
    if ((!Has(*node, kElementwise | kCasts) && !node->is("Identity")) || node->inputs().empty() ||
        !std::ranges::all_of(node->inputs().subspan(1), is_a_row)) {
      return {value};
    }
    const std::vector<Value*> parts = PartsOf(node->inputs().front(), depth + 1);
    const auto has_width = [&](const Value* it) {
      return it->producer() != nullptr && analysis_.Of(it).size(-1).has_value();
    };
    return parts.size() > 1 && std::ranges::all_of(parts, has_width) ? Apply(*node, parts)
                                                                     : std::vector{value};
  }

 private:
  // Each copy of the node comes right after its part, so that no part waits for the others.
  std::vector<Value*> Apply(const Node& node, std::vector<Value*> parts) {
    for (int64_t begin = 0; Value*& part : parts) {
      const int64_t width = *analysis_.Of(part).size(-1);
      NodeBuilder b(analysis_, *node.graph().node_after(*part->producer()));
      std::vector<Value*> inputs = {part};
      for (const Value* input : node.inputs().subspan(1)) {
        Tensor row = *input->constant();
        if (ElementCount(row.dims()) != 1 && !Has(node, kCasts)) {
          const uint64_t unit = RawSize(row.type(), 1);
          row = {row.type(), Ints{width}, PartOfPayload(row.payload(), unit * begin, unit * width)};
        }
        inputs.push_back(b.Constant("row", row));
      }
      Node& copy = b.AddCopyOf(node, inputs);
      copy.header().clear_name();
      part = copy.output();
      begin += width;
    }
    return parts;
  }

  Analysis& analysis_;
};

void CutIntoTiles(RunForm& form, ConstantReader& reader) {
  Graph& graph = form.model.graph();
  Analysis analysis = Analysis::OfModel(form.model, reader, Hints::kShapes);
  OutputSplitter splitter(analysis);
  for (Node& node : graph.nodes()) {
    if (const Ints ends = TilesOf(node); !ends.empty()) splitter.Split(node, ends);
  }
  OutputParter parter(analysis);
  for (Value* output : graph.outputs()) {
    const std::vector<Value*> parts =
        output->is_output() ? parter.PartsOf(output) : std::vector<Value*>();
    const auto is_new = [](const Value* it) {
      return !it->is_output() && it->producer() != nullptr;
    };
    if (parts.size() < 2 || !std::ranges::all_of(parts, is_new)) continue;
    for (Value* part : parts) {
      if (!part->is_output()) graph.Declare(Role::kOutput, *part, {});
      form.parted_outputs[output->name()].push_back(part->name());
    }
    graph.UndeclareIf(Role::kOutput, [&](const Declaration& it) { return it.value == output; });
    Builder(analysis, graph, nullptr).Release({output});
  }
}

// As between a head and the table that it shares.
bool TransposesAWeight(const Node& node) {
  const Value* input = node.is("Transpose") ? node.optional_input(0) : nullptr;
  const std::optional<Tensor> weight = input != nullptr ? input->constant() : std::nullopt;
  return weight && weight->rank() == 2 && weight->byte_size() >= kMiB &&
         InfoOf(weight->type()).bits >= 8 && node.Ints("perm") != Ints{0, 1} &&
         node.optional_output(0) != nullptr && !node.output()->is_output();
}

absl::Status FoldTransposes(Model& model, Spill& spill) {
  ConstantReader reader;
  Analysis analysis(model, reader);
  const Permuter permuter;
  for (Node& node : model.graph().nodes()) {
    if (!TransposesAWeight(node)) continue;
    const Tensor weight = *node.inputs().front()->constant();
    ABSL_ASSIGN_OR_RETURN(PayloadPtr turned,
                          permuter.Permute(weight.payload(), RawSize(weight.type(), 1),
                                           weight.dims(), Ints{1, 0}, spill));
    Builder builder(analysis, model.graph(), nullptr);
    builder.MakeConstant(
        *node.output(),
        Tensor(weight.type(), Ints{weight.dims()[1], weight.dims()[0]}, std::move(turned)));
    builder.Remove(node);
  }
  return absl::OkStatus();
}

bool HasTiles(const Model& model) {
  return std::ranges::any_of(model.graph().node_list(), [](const Node& it) {
    // Its scales may have to be folded first.
    const uint64_t packed = ElementCount(Ints{it.Int("K", 0), it.Int("N", 0), 4}).value_or(0);
    return !TilesOf(it).empty() || (Has(it, kRestoresWeight) && packed > kMostUntiledBytes);
  });
}

}  // namespace

const Value* SwitchOf(const Model& model) {
  const Node* node = SwitchedIf(model);
  return node != nullptr ? node->inputs().front() : nullptr;
}

std::vector<size_t> ProbesIn(std::span<const Node* const> nodes) {
  std::vector<size_t> ids;
  for (const Node* node : WithInnerNodes(nodes)) {
    if (node->domain() == kProbeDomain) ids.push_back(node->Int("id", 0));
  }
  return ids;
}

absl::StatusOr<std::optional<RunForm>> FormToRun(const Model& model, const RunEdits& edits) {
  const bool folds = edits.folds_scales && BytesAddedByFolding(model) > 0;
  const bool transposes = edits.transposes_in != nullptr &&
                          std::ranges::any_of(model.graph().node_list(), TransposesAWeight);
  if (!edits.branch && !edits.keeps_only_probes && !folds && !transposes && !HasTiles(model)) {
    return std::nullopt;
  }
  RunForm form = {model.Clone()};
  ConstantReader reader;  // What it cannot read stays as it is, and fails when it is loaded.
  Analysis analysis(form.model, reader);
  if (edits.branch) TakeBranch(*edits.branch, form.model, analysis);
  if (edits.keeps_only_probes) KeepOnlyProbes(form.model.graph(), analysis);
  const bool has_tiles = HasTiles(form.model);
  if (folds || has_tiles) FoldByteScales(form.model);
  if (has_tiles) CutIntoTiles(form, reader);
  if (edits.transposes_in != nullptr) {
    ABSL_RETURN_IF_ERROR(FoldTransposes(form.model, *edits.transposes_in));
  }
  return form;
}

}  // namespace onnxmill

// Stores a matrix and its transposed copy once, as with an embedding that is tied to a model's
// head.
//
//   Gather(table, ids), MatMul(x, head)  ->  Gather(table, ids), MatMul(x, Transpose(table))

#include <algorithm>
#include <tuple>

#include "engine/tensor/permuted_payload.h"
#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

// Matrices that differ nearly always do so within this many elements of their diagonals.
constexpr int64_t kDiagonalElements = 16;

// Runtimes fold the Transpose of such a weight when they load the model, or need not.
bool IsOnlyMultiplied(const Value& value, const Liveness& liveness) {
  return !liveness.IsPinned(value) && std::ranges::all_of(value.uses(), [](const Use& use) {
    return use.node->is("MatMul") || use.node->is("Gemm");
  });
}

class TransposedCopies {
 public:
  explicit TransposedCopies(Rewriter& rewriter) : rewriter_(rewriter) {}

  absl::StatusOr<bool> Run() {
    bool changed = false;
    for (Graph* graph : rewriter_.model().AllGraphs()) {
      absl::flat_hash_map<Key, Value*> first;
      for (Value* value : graph->initializers()) {
        const std::optional<Tensor> tensor = value->constant();
        if (!tensor || !tensor->is_big() || tensor->rank() != 2 || !IsFloat(tensor->type()) ||
            InfoOf(tensor->type()).bits < 16) {
          continue;
        }
        ABSL_ASSIGN_OR_RETURN(const std::string diagonal, DiagonalOf(*tensor));
        const std::span<const int64_t> dims = tensor->dims();
        const auto other = first.find(Key(tensor->type(), dims[1], dims[0], diagonal));
        if (other == first.end()) {
          first.try_emplace(Key(tensor->type(), dims[0], dims[1], diagonal), value);
          continue;
        }
        ABSL_ASSIGN_OR_RETURN(const bool is_shared, Share(*other->second, *value));
        changed |= is_shared;
        if (!other->second->is_constant()) first.erase(other);
      }
    }
    return changed;
  }

 private:
  using Key = std::tuple<DataType, int64_t, int64_t, std::string>;

  // Its beginning, which transposing does not change.
  static absl::StatusOr<std::string> DiagonalOf(const Tensor& matrix) {
    const uint64_t width = RawSize(matrix.type(), 1);
    const int64_t count = std::min({kDiagonalElements, matrix.dims()[0], matrix.dims()[1]});
    std::string bytes(count * width, '\0');
    for (int64_t i = 0; i < count; ++i) {
      ABSL_RETURN_IF_ERROR(
          matrix.payload()->Read(i * (matrix.dims()[1] + 1) * width, {&bytes[i * width], width}));
    }
    return bytes;
  }

  absl::StatusOr<bool> Share(Value& a, Value& b) {
    Analysis& analysis = rewriter_.analysis();
    Value& copy = IsOnlyMultiplied(b, analysis.liveness()) ? b : a;
    Value& original = &copy == &b ? a : b;
    // The wide one is turned, which takes the longer reads.
    const bool is_a_wide = a.constant()->dims()[0] < a.constant()->dims()[1];
    const Tensor wide = *(is_a_wide ? a : b).constant();
    const Tensor tall = *(is_a_wide ? b : a).constant();
    if (!IsOnlyMultiplied(copy, analysis.liveness()) ||
        !compared_.emplace(wide.payload(), tall.payload()).second) {
      return false;
    }
    const Ints swap = {1, 0};
    ABSL_ASSIGN_OR_RETURN(const PayloadPtr turned,
                          Permuter().Permute(wide.payload(), RawSize(wide.type(), 1), wide.dims(),
                                             swap, rewriter_.context().spill()));
    ABSL_ASSIGN_OR_RETURN(const bool is_equal, AreEqual(*turned, *tall.payload()));
    if (!is_equal) return false;
    Graph& graph = copy.graph();
    graph.RemoveInitializer(copy);
    Builder(analysis, graph, graph.first_node())
        .Define(copy, "Transpose", {&original}, {{"perm", swap}});
    rewriter_.context().Count("transposed_copies_removed");
    return true;
  }

  Rewriter& rewriter_;
  absl::flat_hash_set<std::pair<PayloadPtr, PayloadPtr>> compared_;
};

void ShareTransposedWeights(Rewriter& rewriter) {
  rewriter.AtRest(
      [copies = std::make_shared<TransposedCopies>(rewriter)] { return copies->Run(); });
}

}  // namespace

PassDescriptor ShareTransposedWeightsPass() {
  return {
      .name = "share_transposed_weights",
      .summary = "Store a weight and its transposed copy once.",
      .details =
          "The copy that only MatMul or Gemm reads becomes a Transpose of the other, which a "
          "runtime "
          "folds when it loads the model. That undoes what exporters do to tied embeddings.",
      .reads_weights = true,
      .add_rules = ShareTransposedWeights,
  };
}

}  // namespace onnxmill

// Keeps one of each set of constants that have the same type, dims and bytes.

#include <algorithm>
#include <tuple>

#include "absl/hash/hash.h"
#include "passes/simplify/rule_sets.h"

namespace onnxmill {
namespace {

// Most tensors that differ do so within this many bytes, and are read no further.
constexpr uint64_t kHeadBytes = kKiB;

// Hashes decide only what is compared, so their changing between processes does not show.
absl::StatusOr<uint64_t> HashOf(const Payload& payload, uint64_t limit) {
  const uint64_t size = std::min(payload.size(), limit);
  std::string block;
  uint64_t hash = 0;
  for (uint64_t offset = 0; offset < size; offset += kBlockBytes) {
    block.resize(std::min(kBlockBytes, size - offset));
    ABSL_RETURN_IF_ERROR(payload.Read(offset, block));
    hash = absl::HashOf(hash, block);
  }
  return hash;
}

class Duplicates {
 public:
  explicit Duplicates(Rewriter& rewriter) : rewriter_(rewriter) {}

  // Says whether a big one went, which may make two nodes the same.
  absl::StatusOr<bool> Run() {
    merged_big_ = false;
    first_with_head_.clear();
    first_with_content_.clear();
    ABSL_RETURN_IF_ERROR(Visit(rewriter_.model().graph()));
    for (const auto& function : rewriter_.model().functions()) {
      ABSL_RETURN_IF_ERROR(Visit(*function->body));
    }
    return merged_big_;
  }

 private:
  // A small constant is merged only within its graph: inference does not see the values of outer
  // ones. For a big one the graph is null.
  using Key = std::tuple<const Graph*, DataType, Ints, uint64_t>;

  absl::Status Visit(Graph& graph) {
    for (Value* value : graph.initializers()) ABSL_RETURN_IF_ERROR(Merge(*value));
    for (Node& node : graph.nodes()) {
      if (Value* output = node.optional_output(0)) ABSL_RETURN_IF_ERROR(Merge(*output));
      for (Graph* subgraph : node.subgraphs()) ABSL_RETURN_IF_ERROR(Visit(*subgraph));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Key> KeyOf(const Value& value, bool is_whole) {
    const Tensor tensor = *value.constant();
    const auto [hash, is_new] = hashes_.try_emplace({tensor.payload(), is_whole});
    if (is_new) {
      ABSL_ASSIGN_OR_RETURN(hash->second,
                            HashOf(*tensor.payload(), is_whole ? tensor.byte_size() : kHeadBytes));
    }
    return Key(tensor.is_big() ? nullptr : &value.graph(), tensor.type(),
               Ints(tensor.dims().begin(), tensor.dims().end()), hash->second);
  }

  // The earlier constant that `value` may equal, or `value` itself.
  absl::StatusOr<Value*> Candidate(Value& value, bool is_big) {
    if (is_big) {
      ABSL_ASSIGN_OR_RETURN(const Key head, KeyOf(value, false));
      const auto [entry, is_new] = first_with_head_.try_emplace(head, &value);
      if (is_new) return &value;
      if (Value* waiting = std::exchange(entry->second, nullptr)) {
        ABSL_ASSIGN_OR_RETURN(const Key whole, KeyOf(*waiting, true));
        first_with_content_[whole] = waiting;
      }
    }
    ABSL_ASSIGN_OR_RETURN(const Key whole, KeyOf(value, true));
    Value*& first = first_with_content_[whole];
    if (first == nullptr || !value.graph().CanSee(*first)) first = &value;
    return first;
  }

  absl::Status Merge(Value& value) {
    const std::optional<Tensor> tensor = value.constant();
    const bool is_in_signature = value.is_input() && value.graph().parent() != nullptr;
    if (!tensor || tensor->type() == DataType::kString || is_in_signature) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(Value * first, Candidate(value, tensor->is_big()));
    Builder builder(rewriter_.analysis(), value.graph(), nullptr);
    if (first == &value || builder.liveness().IsPinned(value)) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const bool is_equal,
                          AreEqual(*first->constant()->payload(), *tensor->payload()));
    if (!is_equal) return absl::OkStatus();
    builder.Replace(value, *first);
    builder.Release({&value});
    rewriter_.context().Count("duplicates_removed");
    merged_big_ |= tensor->is_big();
    return absl::OkStatus();
  }

  Rewriter& rewriter_;
  bool merged_big_ = false;
  // Null once a second has come, and the whole of the first has been hashed.
  absl::flat_hash_map<Key, Value*> first_with_head_;
  absl::flat_hash_map<Key, Value*> first_with_content_;
  absl::flat_hash_map<std::pair<PayloadPtr, bool>, uint64_t> hashes_;
};

// It waits for the other rules, which leave a shared weight alone.
void EliminateDuplicateInitializers(Rewriter& rewriter) {
  rewriter.AtRest(
      [duplicates = std::make_shared<Duplicates>(rewriter)] { return duplicates->Run(); });
}

}  // namespace

PassDescriptor EliminateDuplicateInitializersPass() {
  return {
      .name = "eliminate_duplicate_initializers",
      .summary = "Keep one of each set of equal constants.",
      .details =
          "They are hashed, then compared byte by byte; a weight that begins like no other is not "
          "read beyond its first KiB. Defaults of inputs and strings stay.",
      .reads_weights = true,
      .add_rules = EliminateDuplicateInitializers,
  };
}

}  // namespace onnxmill

#include "engine/ir/calls.h"

#include <algorithm>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "base/text.h"

namespace onnxmill {
namespace {

// Far past any limit, and far from overflow.
constexpr uint64_t kSaturated = uint64_t{1} << 60;

class CallWalker {
 public:
  struct Extent {
    uint64_t nodes = 0;
    int depth = 0;  // Of the longest chain of calls that starts here.
  };

  explicit CallWalker(const Model& model) : model_(model) {}

  absl::StatusOr<Extent> Measure(Graph& root, int level) {
    Extent extent;
    for (const Graph* graph : root.WithSubgraphs()) {
      for (const Node& node : graph->node_list()) {
        Extent called = {.nodes = 1};
        if (const Function* function = model_.callee(node)) {
          ABSL_ASSIGN_OR_RETURN(called, Measure(*function, level + 1));
        }
        extent.nodes = std::min(extent.nodes + std::max<uint64_t>(called.nodes, 1), kSaturated);
        extent.depth = std::max(extent.depth, called.depth);
      }
    }
    return extent;
  }

  absl::StatusOr<Extent> Measure(const Function& function, int level) {
    const auto [entry, is_new] = measured_.try_emplace(&function);
    std::optional<Extent> extent = entry->second;
    if (!is_new && !extent) {
      return Error(Reason::kInvalidModel, "the function ", Quote(function.header.name()),
                   " is recursive: it calls itself, which ONNX does not allow.");
    }
    if (is_new && level <= kMaxCallDepth) {
      ABSL_ASSIGN_OR_RETURN(extent, Measure(*function.body, level));
      ++extent->depth;
      measured_[&function] = extent;
    }
    if (!extent || extent->depth > kMaxCallDepth) {
      return Error(Reason::kLimitExceeded, "calls to and from the function ",
                   Quote(function.header.name()), " nest more than ", kMaxCallDepth, " deep.");
    }
    return *extent;
  }

 private:
  const Model& model_;
  // Empty while the function is being measured.
  absl::flat_hash_map<const Function*, std::optional<Extent>> measured_;
};

}  // namespace

absl::StatusOr<uint64_t> CountInlinedNodes(const Model& model) {
  CallWalker walker(model);
  for (const auto& function : model.functions()) {
    ABSL_RETURN_IF_ERROR(walker.Measure(*function, 1).status());
  }
  ABSL_ASSIGN_OR_RETURN(const CallWalker::Extent extent, walker.Measure(model.graph(), 0));
  return extent.nodes;
}

absl::Status CheckCalls(const Model& model) {
  if (model.functions().empty()) return absl::OkStatus();
  if (model.functions().size() > kMaxFunctions) {
    return Error(Reason::kLimitExceeded, "the model has ", model.functions().size(),
                 " functions, and ONNX allows ", kMaxFunctions,
                 ".\nExport it with its functions inlined.");
  }
  ABSL_ASSIGN_OR_RETURN(const uint64_t nodes, CountInlinedNodes(model));
  if (nodes <= kMaxCalledNodes) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the model's function calls expand to more than ",
               kMaxCalledNodes, " nodes, the most that can be checked.");
}

}  // namespace onnxmill

#include "engine/analysis/newer_nodes.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "engine/analysis/analysis.h"
#include "engine/onnx/call_onnx_api.h"
#include "engine/onnx/newer_opsets.h"
#include "engine/onnx/schemas.h"

namespace onnxmill {
namespace {

// The older schemas let these through, and only their text rules them out.
bool IsWiderThanBefore(const Node& node, const Analysis& analysis) {
  const Facts& first = analysis.Of(node.optional_input(0));
  if (node.is("Gemm")) return node.graph().opset() > 28 && first.rank() != 2;
  return node.is("Mod") && node.Int("fmod", 0) == 0 && !(first.type && IsInteger(*first.type));
}

}  // namespace

absl::Status CheckMeansTheSameAsBefore(const Model& model, ConstantReader& reader) {
  const int64_t known = KnownOnnxVersions().max_opset;
  const auto is_newer = [&](const Graph* graph) { return graph->opset() > known; };
  if (std::ranges::none_of(model.AllGraphs(), is_newer)) return absl::OkStatus();
  const Analysis analysis = Analysis::OfModel(model, reader);
  for (const Node& node : model.AllNodes()) {
    if (!is_newer(&node.graph()) || !IsDefaultDomain(node.domain())) continue;
    const bool has_changed =
        Schema::Of(node) && (!analysis.IsSound(node) || IsWiderThanBefore(node, analysis));
    if (!has_changed && !HasNewerMeaning(node)) continue;
    return Error(Reason::kCannotConvert, node.Describe(), " is of opset ", node.graph().opset(),
                 ", where it may mean something else than at ", known,
                 ", the newest that this release has.\nExport the model at opset ", known,
                 " or lower, or upgrade onnxmill.");
  }
  return reader.status();
}

}  // namespace onnxmill

// The dims that ONNX Runtime's own operators give, which libonnx cannot infer.

#include "engine/analysis/operator_facts.h"

namespace onnxmill {
namespace {

void SetOutput(Site site, size_t index, std::optional<Dims> dims) {
  if (index >= site.outputs.size() || !dims || std::ssize(*dims) > kMaxDims) return;
  site.outputs[index].dims = std::move(dims);
}

void WithWidth(Site site, Dim width) {
  std::optional<Dims> dims = site.input(0).dims;
  if (!dims || dims->empty()) return;
  dims->back() = width;
  SetOutput(site, 0, std::move(dims));
}

void PackedLookup(Site site) {
  const int64_t bits = site.node.Int("bits", 4);
  const std::optional<int64_t> bytes = site.input(0).size(1);
  std::optional<Dims> dims = site.input(1).dims;
  if (!dims || !bytes || site.input(0).rank() != 2 || site.input(0).type != DataType::kUint8 ||
      site.node.Int("gather_axis", 0) != 0 || bits < 1 || bits > 8) {
    return;
  }
  dims->push_back(*bytes * (8 / bits));
  SetOutput(site, 0, std::move(dims));
}

void GroupedAttention(Site site) {
  constexpr int64_t kMostHeads = 1 << 16;
  const int64_t heads = site.node.Int("num_heads", 0);
  const int64_t groups = site.node.Int("kv_num_heads", 0);
  const std::optional<int64_t> width = site.input(0).size(2);
  if (!width || site.input(0).rank() != 3 || std::min(heads, groups) < 1 ||
      std::max(heads, groups) > kMostHeads) {
    return;
  }
  const bool is_packed = site.node.optional_input(1) == nullptr;
  const int64_t head_size = *width / (is_packed ? heads + (2 * groups) : heads);
  WithWidth(site, heads * head_size);
  const Dims& query = *site.input(0).dims;
  const Dim past = site.input(3).rank() == 4 ? (*site.input(3).dims)[2] : Dim(0);
  const Dims cache = {query[0], groups, site.algebra().Add(past, query[1]), head_size};
  SetOutput(site, 1, cache);
  SetOutput(site, 2, cache);
}

}  // namespace

void GuessRuntimeDims(const OperatorFacts& site) {
  if (site.node.domain() != "com.microsoft") return;
  const std::string& type = site.node.op_type();
  if (type == "MatMulNBits" && site.node.Int("N", 0) > 0) {
    WithWidth(site, site.node.Int("N", 0));
  } else if (type == "GatherBlockQuantized") {
    PackedLookup(site);
  } else if (type == "GroupQueryAttention") {
    GroupedAttention(site);
  } else if (type == "MultiHeadAttention" && site.input(2).rank() == 3) {
    WithWidth(site, site.input(2).dims->back());
  } else if (type == "MultiHeadAttention" && site.input(2).rank() == 4) {
    WithWidth(site, site.algebra().Mul((*site.input(2).dims)[1], site.input(2).dims->back()));
  } else if (type == "SkipLayerNormalization" || type == "SkipSimplifiedLayerNormalization") {
    SetOutput(site, 3, site.input(0).dims);
  }
}

}  // namespace onnxmill

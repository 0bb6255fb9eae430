// Standard ONNX, where a table is gathered first so that only the rows in use are restored:
//
//   MatMul(x, w)      ->  MatMul(x, DequantizeLinear(codes, scales, zeros))
//   Gather(w, ids)    ->  (Cast(codes[ids]) - Cast(zeros[ids])) * scales[ids]
//
// ONNX Runtime's own:
//
//   MatMul(x, w)      ->  MatMulNBits(x, codes, scales, zeros)
//   Gather(w, ids)    ->  GatherBlockQuantized(codes, ids, scales, zeros)

#include "passes/precision/quantized_forms.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <string>

#include "absl/strings/str_cat.h"

namespace onnxmill {
namespace {

using Kind = WeightReader::Kind;
using Dims = std::vector<int64_t>;

constexpr std::string_view kRuntimeDomain = "com.microsoft";

// Adds a node before `next`, and returns its output.
Value* Before(Node& next, std::string_view op_type, std::initializer_list<Value*> inputs,
              std::string_view hint) {
  Value& output = next.graph().NewValue(hint);
  next.graph().InsertNode(&next, op_type, inputs, {&output});
  return &output;
}

void Rewire(Node& node, std::string_view op_type, std::initializer_list<Value*> inputs) {
  node.Become(op_type);
  node.KeepInputs(0);
  for (size_t i = 0; Value* input : inputs) {
    if (input != nullptr) node.set_input(i, input);
    ++i;
  }
}

class FormWriter {
 public:
  FormWriter(const QuantizedWeight& weight, const QuantizedMatrix& matrix)
      : weight_(weight), job_(weight.job), matrix_(matrix), graph_(weight.value->graph()) {}

  void WriteStandard() {
    // Blocks run along one axis, so a Conv's filters are stored as the rows of a matrix.
    const bool is_flattened = !weight_.is_per_channel && weight_.original.rank() > 2;
    const std::span<const int64_t> dims = weight_.original.dims();
    const DataType type = job_.bits == 8 ? (job_.symmetric ? DataType::kInt8 : DataType::kUint8)
                                         : (job_.symmetric ? DataType::kInt4 : DataType::kUint4);
    const Dims grid = weight_.is_per_channel   ? Dims{lines()}
                      : job_.groups_along_rows ? Dims{lines(), groups()}
                                               : Dims{groups(), lines()};
    Store(type, is_flattened ? Dims{lines(), length()} : Dims(dims.begin(), dims.end()), grid,
          grid);
    for (const WeightReader& reader : weight_.readers.readers) {
      if (reader.kind == Kind::kLookup) GatherThenRestore(*reader.node);
    }
    RemoveIdleRelays();
    if (!weight_.value->is_used()) return weight_.value->DropValueInfo();

    ShieldFromTransposeOptimizer(type, grid);
    Value& restored = is_flattened ? graph_.NewValue(name("_matrix")) : *weight_.value;
    Node& node = graph_.InsertNode(next_, "DequantizeLinear", {}, {&restored});
    Rewire(node, "DequantizeLinear", {codes_, scales_, zeros_});
    node.SetInt("axis", job_.groups_along_rows == weight_.is_per_channel ? 0 : 1);
    if (!weight_.is_per_channel) node.SetInt("block_size", static_cast<int64_t>(job_.group_size));
    if (is_flattened) {
      Value& shape = graph_.AddConstant(name("_shape"), Tensor::IntList(dims));
      graph_.InsertNode(next_, "Reshape", {&restored, &shape}, {weight_.value});
    }
  }

  void WriteForRuntime() {
    const int64_t group_bytes = static_cast<int64_t>(job_.group_size) * job_.bits / 8;
    const Dims blocks = {lines(), groups(), group_bytes};
    const auto reads_as = [&](Kind kind) {
      return std::ranges::count(weight_.readers.readers, kind, &WeightReader::kind) > 0;
    };
    Store(DataType::kUint8,
          reads_as(Kind::kLookup) ? Dims{lines(), groups() * group_bytes} : blocks,
          {lines(), groups()}, {lines(), ((groups() * job_.bits) + 7) / 8});
    Value* blocked = codes_;
    if (reads_as(Kind::kLookup) && reads_as(Kind::kProduct)) {
      blocked = &graph_.NewValue(name("_blocks"));
      Value& shape = graph_.AddConstant(name("_shape"), Tensor::IntList(blocks));
      graph_.InsertNode(next_, "Reshape", {codes_, &shape}, {blocked});
    }
    for (const WeightReader& reader : weight_.readers.readers) {
      Node& node = *reader.node;
      if (reader.kind == Kind::kLookup) {
        Rewire(node, "GatherBlockQuantized", {codes_, node.inputs()[1], scales_, zeros_});
        node.SetInt("gather_axis", 0);
        node.SetInt("quantize_axis", 1);
      } else {
        MoveBiasOut(node);
        Rewire(node, "MatMulNBits", {node.inputs()[0], blocked, scales_, zeros_});
        node.SetInt("K", length());
        node.SetInt("N", lines());
      }
      node.header().set_domain(kRuntimeDomain);
      node.SetInt("bits", job_.bits);
      node.SetInt("block_size", static_cast<int64_t>(job_.group_size));
    }
    RemoveIdleRelays();
    weight_.value->DropValueInfo();

    graph_.model().Import(kRuntimeDomain);
  }

 private:
  int64_t lines() const { return static_cast<int64_t>(job_.lines()); }
  int64_t length() const { return static_cast<int64_t>(job_.line_length()); }
  int64_t groups() const { return static_cast<int64_t>(job_.groups_in_line()); }
  std::string name(std::string_view suffix) const {
    return absl::StrCat(weight_.value->name(), suffix);
  }

  void Store(DataType type, const Dims& code_dims, const Dims& scale_dims, const Dims& zero_dims) {
    const Node* producer = weight_.value->producer();
    next_ = producer != nullptr ? graph_.node_after(*producer) : graph_.first_node();
    codes_ = &graph_.Displace(*weight_.value, name("_quantized"),
                              Tensor(type, code_dims, matrix_.codes));
    scales_ = &graph_.AddConstant(name("_scales"), Tensor(job_.type, scale_dims, matrix_.scales));
    if (job_.symmetric) return;
    zeros_ =
        &graph_.AddConstant(name("_zero_points"), Tensor(type, zero_dims, matrix_.zero_points));
  }

  // ONNX Runtime moves a Transpose across DequantizeLinear. Then it fails to load the model unless
  // the permutation and the zero points are spelled out.
  void ShieldFromTransposeOptimizer(DataType type, const Dims& grid) {
    for (Node* relay : weight_.readers.relays) {
      if (!relay->is("Transpose") || relay->is_removed()) continue;
      if (relay->Ints("perm").empty()) relay->SetInts("perm", Dims{1, 0});
      if (zeros_ != nullptr || !weight_.is_per_channel) continue;
      const PayloadPtr zeros = MemoryPayload(std::string(RawSize(type, job_.lines()), '\0'));
      zeros_ = &graph_.AddConstant(name("_zero_points"), Tensor(type, grid, zeros));
    }
  }

  void GatherThenRestore(Node& node) {
    Value* ids = node.inputs()[1];
    const auto rows_of = [&](Value* table) {
      // A runtime folds the Transpose of a constant when it loads the model.
      if (!job_.groups_along_rows && (table == codes_ || !weight_.is_per_channel)) {
        table = Before(node, "Transpose", {table}, table->name() + "_transposed");
        table->producer()->SetInts("perm", Dims{1, 0});
      }
      return Before(node, "Gather", {table, ids}, table->name() + "_rows");
    };
    if (!weight_.is_per_channel) {
      Rewire(node, "DequantizeLinear",
             {rows_of(codes_), rows_of(scales_), zeros_ != nullptr ? rows_of(zeros_) : nullptr});
      node.SetInt("axis", -1);
      return node.SetInt("block_size", static_cast<int64_t>(job_.group_size));
    }
    Value* last_axis = &graph_.AddConstant(name("_last_axis"), Tensor::IntList(Dims{-1}));
    const auto column = [&](Value* value) {
      return Before(node, "Unsqueeze", {value, last_axis}, value->name() + "_column");
    };
    const auto widened = [&](Value* value) {
      Value* result = Before(node, "Cast", {value}, value->name() + "_float");
      result->producer()->SetInt("to", static_cast<int64_t>(job_.type));
      return result;
    };
    Value* steps = widened(rows_of(codes_));
    if (zeros_ != nullptr) {
      steps = Before(node, "Sub", {steps, column(widened(rows_of(zeros_)))}, name("_steps"));
    }
    Rewire(node, "Mul", {steps, column(rows_of(scales_))});
  }

  // A Gemm's bias may have any shape that broadcasts, which MatMulNBits's may not.
  void MoveBiasOut(Node& node) const {
    Value* bias = node.optional_input(2);
    if (bias == nullptr) return;
    Value* result = node.output();
    Value& product = node.graph().NewValue(result->name() + "_product");
    node.set_output(0, &product);
    node.graph().InsertNode(node.graph().node_after(node), "Add", {&product, bias}, {result});
  }

  void RemoveIdleRelays() {
    for (Node* relay : std::views::reverse(weight_.readers.relays)) {
      if (relay->output()->is_used()) continue;
      if (relay == next_) next_ = graph_.node_after(*relay);
      relay->graph().RemoveNode(*relay);
    }
  }

  const QuantizedWeight& weight_;
  const QuantizeJob& job_;
  const QuantizedMatrix& matrix_;
  Graph& graph_;
  Node* next_ = nullptr;  // The first node that may read the weight.
  Value* codes_ = nullptr;
  Value* scales_ = nullptr;
  Value* zeros_ = nullptr;
};

}  // namespace

bool FitsMatMulNBits(const WeightReaders& readers, bool groups_along_rows, uint64_t line_length,
                     uint64_t block_size) {
  return std::ranges::all_of(readers.readers, [&](const WeightReader& reader) {
    const Node& node = *reader.node;
    if (reader.kind == Kind::kLookup) return line_length % block_size == 0;
    return reader.kind == Kind::kProduct && reader.reads_rows == groups_along_rows &&
           node.Int("transA", 0) == 0 && node.Float("alpha", 1) == 1 && node.Float("beta", 1) == 1;
  });
}

int64_t OpsetNeededFor(const QuantizedWeight& weight) {
  if (weight.job.layout == CodeLayout::kLines) return 7;  // Add broadcasts.
  if (!weight.is_per_channel || weight.job.bits == 4) return 21;
  return weight.job.type == DataType::kFloat16 ? 19 : 13;
}

void StoreQuantized(const QuantizedWeight& weight, const QuantizedMatrix& matrix) {
  FormWriter writer(weight, matrix);
  weight.job.layout == CodeLayout::kLines ? writer.WriteForRuntime() : writer.WriteStandard();
}

}  // namespace onnxmill

// Standard ONNX, where a table is gathered first so that only the rows in use are restored:
//
//   MatMul(x, w)      ->  MatMul(x, DequantizeLinear(codes, scales, zeros))
//   Gather(w, ids)    ->  (Cast(codes[ids]) - Cast(zeros[ids])) * scales[ids]
//
// With plain arithmetic, which runtimes work out once when they load the model:
//
//   MatMul(x, w)      ->  MatMul(x, (Cast(codes) - Cast(zeros)) * scales)
//
// ONNX Runtime's own:
//
//   MatMul(x, w)      ->  MatMulNBits(x, codes, scales, zeros)
//   Gather(w, ids)    ->  GatherBlockQuantized(codes, ids, scales, zeros)

#include "passes/quantization/weight_forms.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "engine/edit/builder.h"
#include "engine/edit/byte_scales.h"

namespace onnxmill {
namespace {

class FormWriter {
 public:
  FormWriter(const PlannedWeight& weight, const QuantizedMatrix& matrix, Analysis& analysis)
      : weight_(weight),
        job_(weight.job),
        matrix_(matrix),
        builder_(Builder::After(analysis, *weight.value, weight.value->graph().first_node())) {}

  void WriteStandard() {
    // Scales and blocks run along one axis, so a weight is stored as a matrix unless its first axis
    // will do.
    const std::span<const int64_t> dims = weight_.tensor.dims();
    const bool has_scales_on_first_axis =
        weight_.is_per_channel && job_.groups_along_rows && lines() == dims.front();
    const bool is_a_stack = dims.size() > 2 && weight_.layers.front().is_table();
    const bool is_flattened = dims.size() > 2 && !has_scales_on_first_axis && !is_a_stack;
    const Ints matrix = job_.groups_along_rows ? Ints{lines(), length()} : Ints{length(), lines()};
    const DataType type = job_.bits == 8 ? (job_.symmetric ? DataType::kInt8 : DataType::kUint8)
                                         : (job_.symmetric ? DataType::kInt4 : DataType::kUint4);
    Ints grid = weight_.is_per_channel   ? Ints{lines()}
                : job_.groups_along_rows ? Ints{lines(), groups()}
                                         : Ints{groups(), lines()};
    if (is_a_stack) grid.assign(dims.begin(), dims.end() - 1);
    Store(type, is_flattened ? matrix : Ints(dims.begin(), dims.end()), grid, grid);
    for (const Layer& layer : weight_.layers) {
      if (layer.is_table()) GatherThenRestore(*layer.node);
    }
    RemoveIdleRelays();
    if (!weight_.value->is_used()) return weight_.value->DropValueInfo();

    Value& restored = is_flattened ? builder_.graph().NewValue(name("_matrix")) : *weight_.value;
    if (weight_.form.format == Form::Format::kCast) {
      RestoreByArithmetic(restored, is_flattened ? 2 : dims.size());
    } else {
      ShieldFromTransposeOptimizer(type, grid);
      Node& node =
          builder_.Define(restored, "DequantizeLinear", {codes_, scales_, zeros_},
                          {{"axis", job_.groups_along_rows == weight_.is_per_channel ? 0 : 1}});
      if (!weight_.is_per_channel) node.SetInt("block_size", block_size());
    }
    if (is_flattened) {
      builder_.Define(*weight_.value, "Reshape", {&restored, builder_.Constant("shape", dims)});
    }
  }

  void WriteForRuntime() {
    const int64_t group_bytes = block_size() * job_.bits / 8;
    const Ints blocks = {lines(), groups(), group_bytes};
    const auto reads_as = [&](WeightUse use) {
      return std::ranges::count(weight_.layers, use, &Layer::use) > 0;
    };
    // byte_scales.h says why those need codes that are not constant.
    const bool is_matrix = reads_as(WeightUse::kTable) || job_.has_byte_scales;
    Store(DataType::kUint8, is_matrix ? Ints{lines(), groups() * group_bytes} : blocks,
          {lines(), groups()}, {lines(), ((groups() * job_.bits) + 7) / 8});
    Value* blocked = codes_;
    if (is_matrix && reads_as(WeightUse::kMatrix)) {
      blocked = builder_.NamedOp(name("_blocks"), "Reshape",
                                 {codes_, builder_.Constant("shape", blocks)});
    }
    for (const Layer& layer : weight_.layers) {
      NodeBuilder b(builder_.analysis(), *layer.node);
      if (layer.is_table()) {
        b.Become("com.microsoft.GatherBlockQuantized", {codes_, b.input(1), scales_, TableZeros()},
                 {{"gather_axis", 0},
                  {"quantize_axis", 1},
                  {"bits", job_.bits},
                  {"block_size", block_size()}});
        continue;
      }
      // A Gemm's bias may have any shape that broadcasts, which MatMulNBits's may not.
      if (Value* bias = b.input(2)) b.Then("product", "Add", {bias});
      b.Become(
          "com.microsoft.MatMulNBits", {ScaledInput(*b.input(0)), blocked, scales_, zeros_},
          {{"K", length()}, {"N", lines()}, {"bits", job_.bits}, {"block_size", block_size()}});
      if (weight_.form.accuracy_level != 0) {
        layer.node->SetInt("accuracy_level", weight_.form.accuracy_level);
      }
    }
    RemoveIdleRelays();
    weight_.value->DropValueInfo();
  }

 private:
  int64_t lines() const { return static_cast<int64_t>(job_.lines()); }
  int64_t length() const { return static_cast<int64_t>(job_.line_length()); }
  int64_t block_size() const { return static_cast<int64_t>(job_.group_size); }
  int64_t groups() const { return static_cast<int64_t>(job_.groups_in_line()); }
  std::string name(std::string_view suffix) const {
    return absl::StrCat(weight_.value->name(), suffix);
  }

  void Store(DataType type, const Ints& code_dims, const Ints& scale_dims, const Ints& zero_dims) {
    codes_ = &builder_.graph().Displace(*weight_.value, name("_quantized"),
                                        Tensor(type, code_dims, matrix_.codes));
    const DataType byte = job_.symmetric ? DataType::kInt8 : DataType::kUint8;
    scales_ = job_.has_byte_scales
                  ? AddByteScales(builder_, Tensor(byte, scale_dims, matrix_.scales), matrix_.steps)
                  : builder_.Constant("scales", Tensor(job_.type, scale_dims, matrix_.scales));
    if (job_.symmetric) return;
    zeros_ = builder_.Constant("zero_points", Tensor(type, zero_dims, matrix_.zero_points));
  }

  // Layers that read one value with the same factors share the product.
  Value* ScaledInput(Value& input) {
    if (matrix_.input_factors == nullptr) return &input;
    for (const Use& use : input.uses()) {
      const Value* other = use.node->is("Mul") ? use.node->optional_input(1) : nullptr;
      if (other != nullptr && other->is_constant() &&
          other->constant()->payload() == matrix_.input_factors) {
        return use.node->output();
      }
    }
    Builder after = Builder::After(builder_.analysis(), input, input.graph().first_node());
    const Tensor factors(job_.type, Ints{length()}, matrix_.input_factors);
    return after.Op("Mul", {&input, after.Constant("factors", factors)});
  }

  // Where they are left out, the CPU takes the middle code and CUDA takes 0.
  Value* TableZeros() {
    if (zeros_ != nullptr) return zeros_;
    if (middles_ != nullptr) return middles_;
    const Ints dims = {lines(), ((groups() * job_.bits) + 7) / 8};
    const PayloadPtr bytes =
        MemoryPayload(std::string(*ElementCount(dims), job_.bits == 4 ? '\x88' : '\x80'));
    return middles_ = builder_.Constant("zero_points", Tensor(DataType::kUint8, dims, bytes));
  }

  // ONNX Runtime moves a Transpose across DequantizeLinear. Then it fails to load the model unless
  // the permutation and the zero points are spelled out.
  void ShieldFromTransposeOptimizer(DataType type, const Ints& grid) {
    for (Node* relay : weight_.relays) {
      if (!relay->is("Transpose") || relay->is_removed()) continue;
      if (relay->Ints("perm").empty()) relay->SetInts("perm", Ints{1, 0});
      if (zeros_ != nullptr || !weight_.is_per_channel) continue;
      const PayloadPtr zeros = MemoryPayload(std::string(RawSize(type, job_.lines()), '\0'));
      zeros_ = builder_.Constant("zero_points", Tensor(type, grid, zeros));
    }
  }

  void RestoreByArithmetic(Value& restored, size_t rank) {
    Ints column(rank, 1);
    column.front() = lines();
    Value* shape = job_.groups_along_rows ? builder_.Constant("column", column) : nullptr;
    const auto along_lines = [&](Value* value) {
      return shape != nullptr ? builder_.Op("Reshape", {value, shape}) : value;
    };
    Value* steps = builder_.Op("Cast", {codes_}, {{"to", job_.type}});
    if (zeros_ != nullptr) {
      steps = builder_.Op("Sub",
                          {steps, along_lines(builder_.Op("Cast", {zeros_}, {{"to", job_.type}}))});
    }
    builder_.Define(restored, "Mul", {steps, along_lines(scales_)});
  }

  void GatherThenRestore(Node& gather) {
    NodeBuilder b(builder_.analysis(), gather);
    const auto rows_of = [&](Value* table) {
      // A runtime folds the Transpose of a constant when it loads the model.
      if (!job_.groups_along_rows && table == codes_) {
        table =
            b.NamedOp(table->name() + "_transposed", "Transpose", {table}, {{"perm", Ints{1, 0}}});
      }
      return b.NamedOp(table->name() + "_rows", "Gather", {table, b.input(1)});
    };
    Value* last_axis = b.opset() >= 13 ? builder_.Constant("last_axis", Ints{-1}) : nullptr;
    const auto column = [&](Value* value) {
      if (last_axis == nullptr) return b.OnAxis("Unsqueeze", value, -1);
      return b.NamedOp(value->name() + "_column", "Unsqueeze", {value, last_axis});
    };
    const auto widened = [&](Value* value) {
      return b.NamedOp(value->name() + "_float", "Cast", {value}, {{"to", job_.type}});
    };
    Value* steps = widened(rows_of(codes_));
    if (zeros_ != nullptr) {
      steps = b.NamedOp(name("_steps"), "Sub", {steps, column(widened(rows_of(zeros_)))});
    }
    b.Become("Mul", {steps, column(rows_of(scales_))});
  }

  void RemoveIdleRelays() {
    for (const Node* relay : weight_.relays) builder_.Release({relay->optional_output(0)});
  }

  const PlannedWeight& weight_;
  const QuantizeJob& job_;
  const QuantizedMatrix& matrix_;
  Builder builder_;  // Before the first node that may read the weight.
  Value* codes_ = nullptr;
  Value* scales_ = nullptr;
  Value* zeros_ = nullptr;
  Value* middles_ = nullptr;
};

// Whether MatMulNBits and GatherBlockQuantized can take the place of every layer.
bool FitsMatMulNBits(const Weight& weight, const QuantizeJob& job) {
  return weight.tensor.rank() == 2 && std::ranges::all_of(weight.layers, [&](const Layer& layer) {
           const Node& node = *layer.node;
           if (layer.is_table()) return job.line_length() % job.group_size == 0;
           return layer.use == WeightUse::kMatrix && layer.operand == 1 &&
                  layer.reads_rows == job.groups_along_rows && node.Int("transA", 0) == 0 &&
                  node.Float("alpha", 1) == 1 && node.Float("beta", 1) == 1;
         });
}

}  // namespace

uint64_t BytesThatByteScalesSave(const QuantizeJob& job) {
  constexpr uint64_t kBytesOfTheirNodes = kKiB;
  if (job.type != DataType::kFloat || job.layout != CodeLayout::kLines) return 0;
  const uint64_t plain = job.lines() * job.groups_in_line() * sizeof(float);
  const uint64_t bytes =
      (job.lines() * (job.groups_in_line() + sizeof(float))) + kBytesOfTheirNodes;
  return plain - std::min(plain, bytes);
}

PlannedWeight InForm(Weight weight, const Form& form) {
  const auto lookup = std::ranges::find_if(weight.layers, &Layer::is_table);
  const bool is_table = lookup != weight.layers.end();
  const bool for_runtime = form.format == Form::Format::kMatMulNBits;
  const size_t row_axes = weight.layers.front().row_axes;
  QuantizeJob job = {
      .matrix = weight.tensor.payload(),
      .type = weight.tensor.type(),
      .rows = *ElementCount(weight.tensor.dims().first(row_axes)),
      .columns = *ElementCount(weight.tensor.dims().subspan(row_axes)),
      .groups_along_rows =
          is_table ? lookup->reads_rows : std::ranges::any_of(weight.layers, &Layer::reads_rows),
      .group_size = form.block_size,
      .bits = form.bits,
      .symmetric = form.symmetric,
      .layout = CodeLayout::kPlain};
  if (for_runtime && FitsMatMulNBits(weight, job)) {
    job.layout = CodeLayout::kLines;
    // GatherBlockQuantized packs zero points across rows, and MatMulNBits does not.
    job.symmetric |= is_table && job.bits == 4 && job.groups_in_line() % 2 != 0;
    // ONNX Runtime packs such a weight wrongly for a node in a subgraph, if it has zero points.
    job.symmetric |=
        form.accuracy_level == 4 && std::ranges::any_of(weight.layers, [&](const Layer& it) {
          return !it.is_table() && &it.node->graph() != &weight.value->graph();
        });
    job.has_byte_scales = form.has_byte_scales && BytesThatByteScalesSave(job) > 0;
    return {std::move(weight), form, job};
  }
  // TensorRT takes blocks only in a matrix of 4 bits, and only blocks that divide it.
  if (form.format == Form::Format::kTensorRt) {
    if (job.group_size > 0 && job.line_length() % job.group_size != 0) job.group_size = 64;
    const bool is_matrix =
        weight.tensor.rank() == 2 && std::ranges::all_of(weight.layers, [](const Layer& it) {
          return it.use == WeightUse::kMatrix;
        });
    const bool has_blocks = job.bits == 4 && is_matrix && job.line_length() % job.group_size == 0;
    if (has_blocks) return {std::move(weight), form, job};
    job.bits = 8;
    job.group_size = 0;
  }
  // ONNX's Gather takes no 4-bit table. What MatMulNBits cannot take should not ask for a new
  // opset.
  if (is_table || for_runtime) job.bits = 8;
  // Only a scale for each row of a table suits CUDA and OpenVINO too.
  const bool is_per_channel =
      is_table || job.group_size == 0 || job.group_size >= job.line_length() || for_runtime;
  if (is_per_channel) job.group_size = job.line_length();
  return {std::move(weight), form, job, is_per_channel};
}

int64_t OpsetNeededFor(const PlannedWeight& weight) {
  // Add and Mul broadcast.
  if (weight.job.layout == CodeLayout::kLines || weight.form.format == Form::Format::kCast) {
    return 7;
  }
  if (!weight.is_per_channel || weight.job.bits == 4) return 21;
  return weight.job.type == DataType::kFloat16 ? 19 : 13;
}

void StoreQuantized(const PlannedWeight& weight, const QuantizedMatrix& matrix,
                    Analysis& analysis) {
  if (!weight.value->stored()) {
    Node& cast = *weight.value->producer();
    Builder builder(analysis, cast.graph(), nullptr);
    builder.MakeConstant(*weight.value, weight.tensor);
    builder.Remove(cast);
  }
  FormWriter writer(weight, matrix, analysis);
  weight.job.layout == CodeLayout::kLines ? writer.WriteForRuntime() : writer.WriteStandard();
}

}  // namespace onnxmill

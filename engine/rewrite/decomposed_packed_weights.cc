// ONNX Runtime's operators for weights in blocks of 4 or 8 bits, as DequantizeLinear and a plain
// operator. Both formats put the first of two codes into the low half of a byte, so the codes stay
// as they are.

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "engine/edit/byte_scales.h"
#include "engine/operators/traits.h"
#include "engine/rewrite/decomposition_rules.h"

namespace onnxmill {
namespace {

constexpr int64_t kBlockedOpset = 21;

// One byte, over and over.
class RepeatedByte final : public Payload {
 public:
  RepeatedByte(uint64_t size, char byte) : Payload(size), byte_(byte) {}

  absl::Status Read(uint64_t /*offset*/, std::span<char> out) const override {
    std::ranges::fill(out, byte_);
    return absl::OkStatus();
  }

 private:
  char byte_;
};

// Rows of an odd number of 4-bit codes, without the unused half of each row's last byte.
class UnpaddedNibbles final : public Payload {
 public:
  UnpaddedNibbles(PayloadPtr padded, uint64_t rows, uint64_t length)
      : Payload(((rows * length) + 1) / 2),
        padded_(std::move(padded)),
        length_(length),
        count_(rows * length) {}

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    if (out.empty()) return absl::OkStatus();
    const auto place = [&](uint64_t code) { return code + (code / length_); };
    const uint64_t end = std::min(2 * (offset + out.size()), count_);
    const uint64_t first_byte = place(2 * offset) / 2;
    std::string bytes((place(end - 1) / 2) + 1 - first_byte, '\0');
    ABSL_RETURN_IF_ERROR(padded_->Read(first_byte, bytes));
    std::ranges::fill(out, '\0');
    for (uint64_t code = 2 * offset; code < end; ++code) {
      const auto pair = static_cast<uint8_t>(bytes[(place(code) / 2) - first_byte]);
      char& target = out[(code / 2) - offset];
      target =
          static_cast<char>(target | ((pair >> (4 * (place(code) % 2))) & 15) << (4 * (code % 2)));
    }
    return absl::OkStatus();
  }

 private:
  PayloadPtr padded_;
  uint64_t length_;
  uint64_t count_;
};

// Its content, whatever dims a Reshape gives that.
std::optional<Tensor> StoredBehindReshapes(const Value* value) {
  while (value != nullptr && value->producer() != nullptr && Has(*value->producer(), kReshapes)) {
    value = value->producer()->optional_input(0);
  }
  return value != nullptr && value->is_constant() ? value->constant() : FoldedScales(value);
}

// A matrix of `rows`, each of whole blocks, from the input `codes_index`. Scales are input 2, and
// zero points input 3.
absl::StatusOr<Value*> Restored(NodeBuilder& b, size_t codes_index, int64_t rows) {
  if (b.opset() < kBlockedOpset) {
    return NoRule("blocks of weights take opset ", kBlockedOpset,
                  ", so put convert_opset(version=", kBlockedOpset, ") first");
  }
  const int64_t bits = b.node().Int("bits", 4);
  const int64_t block = b.node().Int("block_size", 128);
  const std::optional<Tensor> codes = StoredBehindReshapes(b.input(codes_index));
  const std::optional<Tensor> scales = StoredBehindReshapes(b.input(2));
  const std::optional<Tensor> zeros = StoredBehindReshapes(b.input(3));
  if (!codes || !scales || (!zeros && b.input(3) != nullptr)) {
    return NoRule("its weight is not constant");
  }
  if ((bits != 4 && bits != 8) || codes->type() != DataType::kUint8 ||
      (zeros && zeros->type() != DataType::kUint8)) {
    return NoRule("its codes or zero points are not of 4 or 8 bits, packed into bytes");
  }
  const auto count = static_cast<int64_t>(*ElementCount(scales->dims()));
  const int64_t blocks = rows > 0 ? count / rows : 0;
  const DataType type = bits == 4 ? DataType::kUint4 : DataType::kUint8;
  if (blocks == 0 || count % rows != 0 || block < 2 || block > (1 << 20) ||
      codes->byte_size() != RawSize(type, count * block) ||
      (zeros && zeros->byte_size() != rows * RawSize(type, blocks))) {
    return NoRule("the sizes of its codes, scales and zero points do not agree");
  }
  PayloadPtr points =
      zeros ? zeros->payload()
            : std::make_shared<RepeatedByte>(RawSize(type, count), bits == 4 ? '\x88' : '\x80');
  if (zeros && bits == 4 && blocks % 2 != 0) {
    points = std::make_shared<UnpaddedNibbles>(points, rows, blocks);
  }
  const Ints grid = {rows, blocks};
  return b.Op("DequantizeLinear",
              {b.Constant("codes", Tensor(type, Ints{rows, blocks * block}, codes->payload())),
               b.Constant("scales", Tensor(scales->type(), grid, scales->payload())),
               b.Constant("zero_points", Tensor(type, grid, points))},
              {{"axis", 1}, {"block_size", block}});
}

absl::Status MatMulNBits(NodeBuilder& b) {
  if (b.input(4) != nullptr) return NoRule("it has a group index");
  const int64_t length = b.node().Int("K", 0);
  ABSL_ASSIGN_OR_RETURN(Value * weight, Restored(b, 1, b.node().Int("N", 0)));
  if (b.facts(weight).size(1) != length) weight = Sliced(b, weight, 1, 0, length);
  weight = b.Op("Transpose", {weight}, {{"perm", Ints{1, 0}}});
  if (b.input(5) == nullptr) return EndWith(b, "MatMul", b.input(0), weight);
  return EndWith(b, "Add", b.Op("MatMul", {b.input(0), weight}), b.input(5));
}

absl::Status GatherBlockQuantized(NodeBuilder& b) {
  const Facts& table = b.facts(b.input(0));
  if (table.rank() != 2 || b.node().Int("gather_axis", 0) != 0 ||
      std::abs(b.node().Int("quantize_axis", 1)) != 1) {
    return NoRule("it does not take rows from a matrix whose blocks lie along them");
  }
  ABSL_ASSIGN_OR_RETURN(Value * rows, Restored(b, 0, table.size(0).value_or(0)));
  return EndWith(b, "Gather", rows, b.input(1));
}

constexpr auto kPackedWeightRows = std::to_array<Decomposition>({
    {"com.microsoft.GatherBlockQuantized", GatherBlockQuantized,
     "bits block_size gather_axis quantize_axis"},
    {"com.microsoft.MatMulNBits", MatMulNBits, "K N accuracy_level bits block_size"},
});

}  // namespace

std::span<const Decomposition> PackedWeightDecompositions() { return kPackedWeightRows; }

}  // namespace onnxmill

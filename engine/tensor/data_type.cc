#include "engine/tensor/data_type.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/match.h"
#include "files/onnx_fields.h"

namespace onnxmill {
namespace {

using enum DataType;
using tensor_field::kDoubleData;
using tensor_field::kFloatData;
using tensor_field::kInt32Data;
using tensor_field::kInt64Data;
using tensor_field::kStringData;
using tensor_field::kUint64Data;

constexpr uint64_t kMaxElements = uint64_t{1} << 56;

// In the order of DataType.
constexpr auto kDataTypes = std::to_array<DataTypeInfo>({
    {kFloat, "float32", 32, kFloatData, 4, 1},
    {kUint8, "uint8", 8, kInt32Data, 1, 1},
    {kInt8, "int8", 8, kInt32Data, 1, 1},
    {kUint16, "uint16", 16, kInt32Data, 2, 1},
    {kInt16, "int16", 16, kInt32Data, 2, 1},
    {kInt32, "int32", 32, kInt32Data, 4, 1},
    {kInt64, "int64", 64, kInt64Data, 8, 1},
    {kString, "string", 0, kStringData, 0, 1},
    {kBool, "bool", 8, kInt32Data, 1, 1},
    {kFloat16, "float16", 16, kInt32Data, 2, 1},
    {kDouble, "float64", 64, kDoubleData, 8, 1},
    {kUint32, "uint32", 32, kUint64Data, 4, 1},
    {kUint64, "uint64", 64, kUint64Data, 8, 1},
    {kComplex64, "complex64", 64, kFloatData, 4, 1},
    {kComplex128, "complex128", 128, kDoubleData, 8, 1},
    {kBfloat16, "bfloat16", 16, kInt32Data, 2, 4},
    {kFloat8E4M3Fn, "float8e4m3fn", 8, kInt32Data, 1, 9},
    {kFloat8E4M3Fnuz, "float8e4m3fnuz", 8, kInt32Data, 1, 9},
    {kFloat8E5M2, "float8e5m2", 8, kInt32Data, 1, 9},
    {kFloat8E5M2Fnuz, "float8e5m2fnuz", 8, kInt32Data, 1, 9},
    {kUint4, "uint4", 4, kInt32Data, 1, 10},
    {kInt4, "int4", 4, kInt32Data, 1, 10},
    {kFloat4E2M1, "float4e2m1", 4, kInt32Data, 1, 11},
    {kFloat8E8M0, "float8e8m0", 8, kInt32Data, 1, 12},
    {kUint2, "uint2", 2, kInt32Data, 1, 13},
    {kInt2, "int2", 2, kInt32Data, 1, 13},
});

}  // namespace

std::span<const DataTypeInfo> AllDataTypes() { return kDataTypes; }

const DataTypeInfo& InfoOf(DataType type) { return kDataTypes[static_cast<size_t>(type) - 1]; }

std::optional<DataType> ToDataType(int64_t number) {
  if (number < 1 || std::cmp_greater(number, kDataTypes.size())) return std::nullopt;
  return static_cast<DataType>(number);
}

bool IsInteger(DataType type) { return absl::StrContains(InfoOf(type).name, "int"); }

bool IsFloat(DataType type) { return absl::StrContains(InfoOf(type).name, "float"); }

std::optional<uint64_t> ElementCount(std::span<const int64_t> dims) {
  if (std::ranges::any_of(dims, [](int64_t dim) { return dim < 0; })) return std::nullopt;
  if (std::ranges::count(dims, 0) > 0) return 0;
  uint64_t count = 1;
  for (const int64_t dim : dims) {
    if (__builtin_mul_overflow(count, dim, &count) || count > kMaxElements) return std::nullopt;
  }
  return count;
}

uint64_t RawSize(DataType type, uint64_t elements) {
  return ((elements * InfoOf(type).bits) + 7) / 8;
}

}  // namespace onnxmill

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

namespace onnxmill {

// The values are those of TensorProto.DataType.
enum class DataType : uint8_t {
  kFloat = 1,
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kInt32,
  kInt64,
  kString,
  kBool,
  kFloat16,
  kDouble,
  kUint32,
  kUint64,
  kComplex64,
  kComplex128,
  kBfloat16,
  kFloat8E4M3Fn,
  kFloat8E4M3Fnuz,
  kFloat8E5M2,
  kFloat8E5M2Fnuz,
  kUint4,
  kInt4,
  kFloat4E2M1,
  kFloat8E8M0,
  kUint2,
  kInt2,
};

struct DataTypeInfo {
  DataType type;
  std::string_view name;
  int bits;              // 0 for strings.
  uint32_t typed_field;  // The TensorProto field that holds it in place of raw_data.
  int entry_bytes;       // How many bytes of raw_data one entry of that field stands for.
  int ir_version;        // The first that has it.
};

std::span<const DataTypeInfo> AllDataTypes();
const DataTypeInfo& InfoOf(DataType type);
std::optional<DataType> ToDataType(int64_t number);

bool IsInteger(DataType type);
// A real floating-point type, of any width.
bool IsFloat(DataType type);

// Empty if a dimension is negative, or the product is past what any file could hold.
std::optional<uint64_t> ElementCount(std::span<const int64_t> dims);

// The size of raw_data. `elements` comes from ElementCount, which leaves room for the widest type.
uint64_t RawSize(DataType type, uint64_t elements);

}  // namespace onnxmill

#include "engine/runtime/sample_types.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "absl/strings/str_format.h"
#include "engine/tensor/float_cast.h"
#include "engine/tensor/mapped_payload.h"

namespace onnxmill {
namespace {

// It holds every int64, uint64 and double.
using Number = long double;

struct NumberFormat {
  DataType type;
  Number lowest;
  Number highest;
  Number (*load)(const char*);
  void (*store)(Number, char*);
};

template <typename Stored>
constexpr NumberFormat FormatOf(DataType type,
                                Number highest = std::numeric_limits<Stored>::max()) {
  return {type, std::numeric_limits<Stored>::lowest(), highest,
          [](const char* in) {
            Stored value;
            std::memcpy(&value, in, sizeof(value));
            return static_cast<Number>(value);
          },
          [](Number number, char* out) {
            const auto value = static_cast<Stored>(number);
            std::memcpy(out, &value, sizeof(value));
          }};
}

constexpr std::array kNumberFormats = {
    FormatOf<float>(DataType::kFloat),     FormatOf<double>(DataType::kDouble),
    FormatOf<uint8_t>(DataType::kBool, 1), FormatOf<int8_t>(DataType::kInt8),
    FormatOf<uint8_t>(DataType::kUint8),   FormatOf<int16_t>(DataType::kInt16),
    FormatOf<uint16_t>(DataType::kUint16), FormatOf<int32_t>(DataType::kInt32),
    FormatOf<uint32_t>(DataType::kUint32), FormatOf<int64_t>(DataType::kInt64),
    FormatOf<uint64_t>(DataType::kUint64)};

// Floats of 16 bits go by way of float32.
const NumberFormat* FindNumberFormat(DataType type) {
  const DataType wide = FloatFormat::Of(type) != nullptr ? DataType::kFloat : type;
  const auto* found = std::ranges::find(kNumberFormats, wide, &NumberFormat::type);
  return found == kNumberFormats.end() ? nullptr : found;
}

}  // namespace

bool AreOfOneKind(DataType a, DataType b) { return IsFloat(a) == IsFloat(b); }

std::optional<Tensor> WithNumberType(const Tensor& tensor, DataType type) {
  if (tensor.type() == type) return tensor;
  const NumberFormat* from = FindNumberFormat(tensor.type());
  const NumberFormat* to = FindNumberFormat(type);
  if (from == nullptr || to == nullptr) return std::nullopt;
  const uint64_t from_width = RawSize(from->type, 1);
  const uint64_t to_width = RawSize(to->type, 1);
  const Number most = FloatFormat::Of(type) != nullptr ? FloatFormat::Of(type)->max : to->highest;
  const Number least = std::max(to->lowest, -most - (IsFloat(type) ? 0 : 1));
  const auto convert = [=](uint64_t, std::span<const char> in, std::span<char> out) {
    for (size_t i = 0; i * to_width < out.size(); ++i) {
      const Number number = from->load(&in[i * from_width]);
      if (std::isfinite(number) && (number < least || number > most)) {
        return absl::OutOfRangeError(absl::StrFormat("%.12Lg", number));
      }
      to->store(number, &out[i * to_width]);
    }
    return absl::OkStatus();
  };
  const Tensor source = from->type == tensor.type() ? tensor : tensor.AsFloats(from->type);
  const Tensor result =
      tensor.With(to->type, MappedPayload(source.payload(), from_width, to_width, convert));
  return to->type == type ? result : result.AsFloats(type);
}

}  // namespace onnxmill

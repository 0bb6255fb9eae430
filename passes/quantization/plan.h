// A plan says which form each layer of a model gets. It is plain data: a pass makes one from its
// options, a search edits it, and Quantizer writes the model that it describes.

#pragma once

#include "engine/rewrite/type_plan.h"
#include "passes/quantization/grids.h"
#include "passes/quantization/layers.h"

namespace onnxmill {

// How a layer's weight is stored, and how its input is rounded.
struct Form {
  enum class Input : uint8_t { kFloat, kStatic, kDynamic };
  enum class Format : uint8_t { kStandard, kCast, kMatMulNBits, kTensorRt };
  enum class Method : uint8_t { kNearest, kImportance, kGptq };

  Input input = Input::kFloat;
  Format format = Format::kStandard;

  // With a float input:
  int bits = 8;
  uint64_t block_size = 0;  // 0 means a scale for each channel.
  bool symmetric = false;
  Method method = Method::kNearest;
  // For MatMulNBits:
  int accuracy_level = 0;
  bool has_byte_scales = false;
  bool scales_channels = false;  // With a method that calibrates.

  // With a rounded input, the weight has signed 8 bits and a scale for each channel:
  int max_code = 127;
  bool smooths = false;
  RangeMethod range = RangeMethod::kPercentile;  // Of a static input.
};

// AVX2 adds two products in 16 bits, where 2 * 255 * 64 just fits.
inline constexpr int kSafeMaxCode = 64;

// For a form that rounds its input.
inline int64_t LeastOpsetFor(const Form& form) {
  return form.input == Form::Input::kStatic ? 13 : 11;
}

struct Plan {
  absl::flat_hash_map<LayerId, Form> forms;
  KeptNodes kept;  // These stay float, whatever form they have.

  // Null if the layer stays float.
  const Form* FormOf(const Layer& layer) const {
    const auto found = forms.find(layer.id());
    return found == forms.end() || kept.contains(layer.node) ? nullptr : &found->second;
  }
};

}  // namespace onnxmill

// Models in the engine's own form, for tests of its parts.

#pragma once

#include <string_view>

#include "engine/ir/model.h"

namespace onnxmill {

// From ONNX's text format, as ParseModel takes it.
Model ModelOf(std::string_view text);
Model ModelOf(onnx::ModelProto proto);

// The first value of that name, in any graph. Ends the test if there is none.
Value& ValueNamed(const Model& model, std::string_view name);

class Unreadable final : public Payload {
 public:
  using Payload::Payload;
  absl::Status Read(uint64_t /*offset*/, std::span<char> /*out*/) const override {
    return Error(Reason::kIoError, "the disk is gone");
  }
};

}  // namespace onnxmill

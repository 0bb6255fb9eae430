// ONNX Runtime crashes on some models. In a forked process, that is a refusal like any other.

#pragma once

#include <concepts>
#include <string>

#include "absl/functional/function_ref.h"
#include "base/error.h"
#include "cereal/archives/binary.hpp"
#include "cereal/types/array.hpp"     // IWYU pragma: export
#include "cereal/types/map.hpp"       // IWYU pragma: export
#include "cereal/types/optional.hpp"  // IWYU pragma: export
#include "cereal/types/string.hpp"    // IWYU pragma: export
#include "cereal/types/utility.hpp"   // IWYU pragma: export
#include "cereal/types/vector.hpp"    // IWYU pragma: export
#include "engine/runtime/run_meter.h"
#include "engine/tensor/spill.h"
#include "google/protobuf/message_lite.h"

namespace cereal {

template <std::derived_from<google::protobuf::MessageLite> Message>
void save(BinaryOutputArchive& archive, const Message& message) {
  archive(message.SerializeAsString());
}

template <std::derived_from<google::protobuf::MessageLite> Message>
void load(BinaryInputArchive& archive, Message& message) {
  std::string bytes;
  archive(bytes);
  if (!message.ParseFromString(bytes)) throw Exception("a message is damaged");
}

}  // namespace cereal

namespace onnxmill {

// A payload crosses in scratch space. These work only in the archives of RunInChild.
void save(cereal::BinaryOutputArchive& archive, const PayloadPtr& payload);
void load(cereal::BinaryInputArchive& archive, PayloadPtr& payload);

// The child runs `work` and then `send`, and the parent `receive`.
absl::Status RunInChild(Spill& spill, absl::FunctionRef<absl::Status()> work,
                        absl::FunctionRef<void(cereal::BinaryOutputArchive&)> send,
                        absl::FunctionRef<void(cereal::BinaryInputArchive&)> receive);

// Runs `work` in a copy of this process. If it succeeds, what it did to `kept` and to the meter is
// carried back, and all else is lost. Payloads in `kept` have to be ones that `work` made.
//
// An error of `work` is returned as it is. A crash is CANNOT_CONVERT, as what ONNX Runtime refuses
// is, and a lack of memory is LIMIT_EXCEEDED.
absl::Status RunIsolated(RunMeter& meter, Spill& spill, absl::FunctionRef<absl::Status()> work,
                         auto&... kept) {
  const auto carry = [&](auto& archive) { archive(meter, kept...); };
  return RunInChild(spill, work, carry, carry);
}

}  // namespace onnxmill

// Turns the results of runs into bytes and back. A payload stays out of those, in a place that the
// caller gives it.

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
#include "engine/runtime/session.h"
#include "engine/tensor/payload.h"
#include "files/byte_range.h"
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

using Packer = absl::FunctionRef<void(cereal::BinaryOutputArchive&)>;
using Unpacker = absl::FunctionRef<void(cereal::BinaryInputArchive&)>;
using PayloadKeeper = absl::FunctionRef<absl::StatusOr<ByteRange>(const Payload&)>;
using PayloadFetcher = absl::FunctionRef<absl::StatusOr<PayloadPtr>(ByteRange)>;

// Refers to all that a run's callbacks have gathered so far.
struct Gathered {
  Packer pack;
  Unpacker unpack;

  void save(cereal::BinaryOutputArchive& archive) const { pack(archive); }
  void load(cereal::BinaryInputArchive& archive) const { unpack(archive); }
};

absl::StatusOr<std::string> PackResults(Packer pack, PayloadKeeper keep);
absl::Status UnpackResults(std::string bytes, Unpacker unpack, PayloadFetcher fetch);

// These work only in the archives of those two.
void save(cereal::BinaryOutputArchive& archive, const PayloadPtr& payload);
void load(cereal::BinaryInputArchive& archive, PayloadPtr& payload);
void save(cereal::BinaryOutputArchive& archive, const NamedValue& value);
void load(cereal::BinaryInputArchive& archive, NamedValue& value);

}  // namespace onnxmill

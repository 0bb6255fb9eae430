#include "engine/runtime/archives.h"

#include <sstream>
#include <utility>

#include "engine/onnx/exceptions.h"

namespace onnxmill {
namespace {

template <typename Archive, typename Place>
struct WithPayloads : Archive {
  WithPayloads(std::stringstream& stream, Place place) : Archive(stream), place(place) {}

  Place place;
  absl::Status status;  // The first error with a payload.
};

using Outgoing = WithPayloads<cereal::BinaryOutputArchive, PayloadKeeper>;
using Incoming = WithPayloads<cereal::BinaryInputArchive, PayloadFetcher>;

}  // namespace

absl::StatusOr<std::string> PackResults(Packer pack, PayloadKeeper keep) {
  std::stringstream stream;
  Outgoing archive(stream, keep);
  pack(archive);
  ABSL_RETURN_IF_ERROR(archive.status);
  return std::move(stream).str();
}

absl::Status UnpackResults(std::string bytes, Unpacker unpack, PayloadFetcher fetch) {
  std::stringstream stream(std::move(bytes));
  Incoming archive(stream, fetch);
  if (const auto thrown = ThrownBy([&] { unpack(archive); })) {
    return Error(Reason::kInternal, "the result of a run cannot be read: ", *thrown);
  }
  return archive.status;
}

void save(cereal::BinaryOutputArchive& archive, const PayloadPtr& payload) {
  auto& own = static_cast<Outgoing&>(archive);
  const absl::StatusOr<ByteRange> range = own.place(*payload);
  own.status.Update(range.status());
  if (range.ok()) archive(range->offset, range->size);
}

void load(cereal::BinaryInputArchive& archive, PayloadPtr& payload) {
  auto& own = static_cast<Incoming&>(archive);
  ByteRange range;
  archive(range.offset, range.size);
  const absl::StatusOr<PayloadPtr> fetched = own.place(range);
  own.status.Update(fetched.status());
  payload = fetched.value_or(MemoryPayload(""));
}

void save(cereal::BinaryOutputArchive& archive, const NamedValue& value) {
  archive(value.name, value.parts.size());
  for (const Tensor& part : value.parts) archive(part.header(), part.payload());
}

void load(cereal::BinaryInputArchive& archive, NamedValue& value) {
  size_t count = 0;
  archive(value.name, count);
  for (value.parts.clear(); value.parts.size() < count;) {
    onnx::TensorProto header;
    PayloadPtr payload;
    archive(header, payload);
    value.parts.emplace_back(std::move(header), std::move(payload));
  }
}

}  // namespace onnxmill

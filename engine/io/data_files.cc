#include "engine/io/data_files.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "base/text.h"
#include "engine/io/upload.h"
#include "files/file_kind.h"
#include "files/location.h"

namespace onnxmill {
namespace {

// Well under the usual limit of 1,024 descriptors. Further files are opened for each read.
constexpr int kMaxOpenFiles = 128;

struct Reference {
  std::string location;
  uint64_t offset = 0;
  uint64_t length = 0;  // As in ONNX Runtime, 0 is the same as none: the tensor's own size.
};

absl::StatusOr<Reference> ParseReference(const onnx::TensorProto& tensor,
                                         std::string_view subject) {
  Reference reference;
  for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") reference.location = entry.value();
    if ((entry.key() != "offset" && entry.key() != "length") || entry.value().empty()) continue;
    uint64_t& number = entry.key() == "offset" ? reference.offset : reference.length;
    if (!absl::SimpleAtoi(entry.value(), &number) || number >> 63 != 0) {
      return Error(Reason::kInvalidTensor, subject, " has the external ", entry.key(), " ",
                   Quote(entry.value()), ", which is no number of bytes.");
    }
  }
  absl::StatusOr<std::string> name = NormalizeLocation(reference.location);
  if (!name.ok()) return WithContext(name.status(), subject);
  reference.location = *std::move(name);
  return reference;
}

std::string AdviceForShort(const Source& source, uint64_t size) {
  std::string head(std::min(size, kFileKindBytes), '\0');
  if (source.Use([&](const File& file) { return file.Read(0, head); }).ok() &&
      std::ranges::all_of(head, [](char c) { return c == '\n' || c == '\r' || c >= ' '; })) {
    if (const std::optional<FileKind> kind = RecognizeFile(head)) {
      return absl::StrCat("The file ", kind->description, ". ", kind->advice);
    }
  }
  return "The file is cut short: download or export it again.";
}

}  // namespace

DataFiles::DataFiles(std::span<const ModelFile> files, MissingData missing) : missing_(missing) {
  for (const ModelFile& file : files) entries_[file.name].file = &file;
}

absl::StatusOr<std::shared_ptr<const Source>> DataFiles::OpenSource(const ModelFile& file) {
  if (++open_files_ > kMaxOpenFiles) return std::make_shared<Source>(file.path, file.name);
  ABSL_ASSIGN_OR_RETURN(File open, File::Open(file.path, file.name));
  return std::make_shared<Source>(std::move(open));
}

absl::StatusOr<PayloadPtr> DataFiles::Resolve(const onnx::TensorProto& tensor, uint64_t size,
                                              std::string_view subject) {
  ABSL_ASSIGN_OR_RETURN(const Reference reference, ParseReference(tensor, subject));
  if (reference.length != 0 && reference.length != size) {
    return Error(Reason::kInvalidTensor, subject, " needs ", size,
                 " bytes, but its external data has a length of ", reference.length,
                 ".\nIts dims or its data are wrong: export the model again.");
  }
  const ByteRange range = {reference.offset, size};
  DataFileUse& use = uses_[reference.location];
  ++use.tensors;
  use.needed_bytes = std::max(use.needed_bytes, range.end());
  absl::StatusOr<PayloadPtr> payload = Locate(reference.location, range, subject);
  if (payload.ok() || missing_ == MissingData::kRefuse) return payload;
  return MissingPayload(size, payload.status());
}

absl::StatusOr<PayloadPtr> DataFiles::Locate(const std::string& location, ByteRange range,
                                             std::string_view subject) {
  const auto found = entries_.find(location);
  if (found == entries_.end()) {
    return Error(Reason::kMissingDataFile, subject, " is in the data file ", Quote(location),
                 ", which is not among the job's files.\nSend it with the model, under that name.");
  }
  Entry& entry = found->second;
  if (entry.source == nullptr) {
    ABSL_ASSIGN_OR_RETURN(entry.source, OpenSource(*entry.file));
  }
  const uint64_t file_size = entry.file->stamp.size;
  if (range.size > 0 && range.end() > file_size) {
    return Error(Reason::kShortDataFile, subject, " needs bytes ", range.offset, "-", range.end(),
                 " of ", Quote(location), ", which has ", file_size, ".\n",
                 AdviceForShort(*entry.source, file_size));
  }
  PayloadPtr& payload = entry.payloads[{range.offset, range.size}];
  if (payload == nullptr) payload = InputPayload(*entry.file, entry.source, range);
  return payload;
}

}  // namespace onnxmill

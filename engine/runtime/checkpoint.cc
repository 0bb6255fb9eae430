// An entry is its payloads, its packed values, its label and a footer.

#include "engine/runtime/checkpoint.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "crc32c/crc32c.h"
#include "engine/tensor/source.h"
#include "files/folder_files.h"

namespace onnxmill {
namespace {

constexpr std::chrono::seconds kLeastBetweenSaves{1};
constexpr int kWorkForEachSave = 20;

struct Footer {
  uint64_t packed_offset;
  uint64_t sum;  // Of all before it.
};
using FooterBytes = std::array<char, sizeof(Footer)>;

uint32_t Extended(uint32_t sum, std::string_view bytes) {
  return crc32c::Extend(sum, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

// Empty for a file that is damaged, or has another label.
absl::StatusOr<std::optional<Footer>> FooterOf(const File& file, std::string_view label) {
  ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, file.Stamp());
  if (stamp.size < label.size() + sizeof(Footer)) return std::nullopt;
  const uint64_t label_offset = stamp.size - label.size() - sizeof(Footer);
  std::string found(label.size(), '\0');
  FooterBytes bytes;
  ABSL_RETURN_IF_ERROR(file.Read(label_offset, found));
  ABSL_RETURN_IF_ERROR(file.Read(label_offset + label.size(), bytes));
  const auto footer = std::bit_cast<Footer>(bytes);
  if (found != label || footer.packed_offset > label_offset) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const uint32_t sum, ChecksumOf(file, stamp.size - sizeof(footer.sum)));
  return sum == footer.sum ? std::optional(footer) : std::nullopt;
}

}  // namespace

absl::StatusOr<uint32_t> ChecksumOf(const ByteSource& file, uint64_t size, uint32_t sum) {
  std::string block;
  for (const ByteRange range : Cut({0, size}, kBlockBytes)) {
    block.resize(range.size);
    ABSL_RETURN_IF_ERROR(file.Read(range.offset, block));
    sum = Extended(sum, block);
  }
  return sum;
}

void Checkpoint::Note(const Model& model) {
  for (const Node& node : model.AllNodes()) {
    history_ = Extended(history_, node.op_type());
    for (const Value* input : node.inputs()) {
      history_ = Extended(history_, input != nullptr ? std::string_view(input->name()) : " ");
    }
  }
}

std::filesystem::path Checkpoint::PathOf(std::string_view part) const {
  return absl::StrCat(prefix_.native(), absl::Hex(Extended(0, job_), absl::kZeroPad8), "-", runs_,
                      part.empty() ? "" : "-", part);
}

absl::StatusOr<uint32_t> Checkpoint::Save(std::string_view part, Packer pack) {
  const Clock::time_point start = Clock::now();
  const std::filesystem::path path = PathOf(part);
  const std::filesystem::path draft = PathOf("draft");
  std::error_code error;
  std::filesystem::remove(draft, error);
  ABSL_ASSIGN_OR_RETURN(const File file, File::Create(draft, path));
  uint64_t size = 0;
  uint32_t sum = 0;
  const auto append = [&](std::string_view bytes) {
    sum = Extended(sum, bytes);
    return file.Write(std::exchange(size, size + bytes.size()), bytes);
  };
  const auto keep = [&](const Payload& payload) -> absl::StatusOr<ByteRange> {
    const ByteRange range = {size, payload.size()};
    ABSL_RETURN_IF_ERROR(ForEachBlock(payload, append));
    return range;
  };
  ABSL_ASSIGN_OR_RETURN(const std::string packed, PackResults(pack, keep));
  const auto offset = std::bit_cast<std::array<char, sizeof(size)>>(size);
  ABSL_RETURN_IF_ERROR(append(packed));
  ABSL_RETURN_IF_ERROR(
      append(absl::StrCat(label_, part, std::string_view(offset.data(), offset.size()))));
  const auto ending = std::bit_cast<std::array<char, sizeof(uint64_t)>>(uint64_t{sum});
  ABSL_RETURN_IF_ERROR(file.Write(size, std::string_view(ending.data(), ending.size())));
  ABSL_RETURN_IF_ERROR(file.Sync());
  std::filesystem::rename(draft, path, error);
  if (error) return FileError(error.value(), "write", path.native());
  due_ = Clock::now() +
         std::max<Clock::duration>(kLeastBetweenSaves, kWorkForEachSave * (Clock::now() - start));
  return sum;
}

absl::StatusOr<std::optional<uint32_t>> Checkpoint::Load(const Mark& mark, Spill& spill,
                                                         Unpacker unpack) {
  const auto& [path, label] = mark;
  absl::StatusOr<File> file = File::Open(path, path);
  if (!file.ok()) return std::nullopt;
  const std::optional<Footer> footer = FooterOf(*file, label).value_or(std::nullopt);
  if (!footer) return std::nullopt;
  ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, file->Stamp());
  std::string packed(stamp.size - sizeof(Footer) - label.size() - footer->packed_offset, '\0');
  ABSL_RETURN_IF_ERROR(file->Read(footer->packed_offset, packed));
  const auto source = std::make_shared<Source>(*std::move(file));
  ABSL_RETURN_IF_ERROR(UnpackResults(std::move(packed), unpack, [&](ByteRange range) {
    return spill.Lend(*FilePayload(source, range.offset, range.size));
  }));
  return static_cast<uint32_t>(footer->sum);
}

absl::StatusOr<uint32_t> Checkpoint::LoadOrRun(Spill& spill, absl::FunctionRef<absl::Status()> run,
                                               Packer pack, Unpacker unpack) {
  last_run_ = MarkOf("");
  ABSL_ASSIGN_OR_RETURN(const std::optional<uint32_t> earlier, Load(last_run_, spill, unpack));
  if (earlier) {
    ++runs_resumed_;
    return *earlier;
  }
  due_ = Clock::now() + kLeastBetweenSaves;
  ABSL_RETURN_IF_ERROR(run());
  ABSL_ASSIGN_OR_RETURN(const uint32_t sum, Save("", pack));
  RemoveFilesBeginningWith(PathOf("").native() + "-").IgnoreError();  // The run's parts.
  return sum;
}

absl::Status Checkpoint::RunOnce(Spill& spill, absl::FunctionRef<absl::Status()> run, Packer pack,
                                 Unpacker unpack) {
  if (!label_.empty()) return run();  // It is a part of another.
  if (job_.empty()) {
    ABSL_ASSIGN_OR_RETURN(job_, identify_());
  }
  label_ = absl::StrCat(job_, " ", ++runs_, " ", history_, " ");
  const absl::StatusOr<uint32_t> sum = LoadOrRun(spill, run, pack, unpack);
  label_.clear();
  history_ = Extended(history_, sum.ok() ? absl::StrCat(*sum) : ReasonName(sum.status()));
  return sum.status();
}

}  // namespace onnxmill

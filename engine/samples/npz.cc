#include "engine/samples/npz.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "base/text.h"
#include "engine/samples/npy.h"
#include "zip.h"

namespace onnxmill {
namespace {

constexpr int64_t kMostArrays = 10'000;
// No deflated stream expands to more than this many times its size.
constexpr uint64_t kMostRatio = 1032;

absl::Status Damaged(std::string_view file, std::string_view cause) {
  return Error(Reason::kBadSample, Quote(file), " is not what numpy.savez writes: ", cause,
               ".\nIt may be cut short or damaged: save it again.");
}

// It can be read only once, and in order.
class Member final : public Payload {
 public:
  Member(zip_t* archive, const zip_stat_t& entry, std::string_view file)
      : Payload(entry.size),
        stream_(zip_fopen_index(archive, entry.index, 0), zip_fclose),
        damage_(Damaged(file, stream_ == nullptr
                                  ? zip_strerror(archive)
                                  : absl::StrCat(Quote(entry.name), " fails its checksum"))) {}

  absl::Status Read(uint64_t offset, std::span<char> out) const override {
    char beyond = 0;
    // The checksum is compared at the end of the stream.
    const bool is_sound =
        stream_ != nullptr &&
        std::cmp_equal(zip_fread(stream_.get(), out.data(), out.size()), out.size()) &&
        (offset + out.size() < size() || zip_fread(stream_.get(), &beyond, 1) == 0);
    return is_sound ? absl::OkStatus() : damage_;
  }

 private:
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> stream_;
  absl::Status damage_;
};

absl::StatusOr<PayloadPtr> Expand(const Member& member, Spill& spill) {
  if (member.size() > kMostNpzBytesInMemory) return spill.Lend(member);
  ABSL_ASSIGN_OR_RETURN(std::string bytes, member.ReadAll());
  return MemoryPayload(std::move(bytes));
}

}  // namespace

absl::StatusOr<std::vector<SavedArray>> OpenNpz(const ModelFile& file, uint64_t most_bytes,
                                                Spill& spill) {
  int code = 0;
  zip_t* opened = zip_open(file.path.c_str(), ZIP_RDONLY, &code);
  if (opened == nullptr) return Damaged(file.name, "it is no whole zip archive");
  const std::shared_ptr<zip_t> archive(opened, zip_discard);
  const int64_t count = zip_get_num_entries(archive.get(), 0);
  if (count > kMostArrays) {
    return Error(Reason::kBadSample, Quote(file.name), " has more than ", kMostArrays,
                 " arrays.\nSave each sample as a file of its own.");
  }
  std::vector<zip_stat_t> entries(count);
  for (uint64_t index = 0, total = 0; zip_stat_t& entry : entries) {
    if (zip_stat_index(archive.get(), index++, 0, &entry) != 0) {
      return Damaged(file.name, zip_strerror(archive.get()));
    }
    if (entry.size > most_bytes - total) {
      return Error(Reason::kBadSample, Quote(file.name), " expands to more than ",
                   FormatSize(most_bytes),
                   ", the limit for one archive.\nSave each sample as a file of its own, or as a "
                   "folder of .npy files.");
    }
    total += entry.size;
    if (total / kMostRatio > file.stamp.size) {
      return Damaged(file.name, "it claims more than it can hold");
    }
  }

  std::vector<SavedArray> arrays;
  for (const zip_stat_t& entry : entries) {
    const std::string_view name = entry.name;
    if (!absl::EndsWithIgnoreCase(name, ".npy") || name.starts_with("__MACOSX/")) continue;
    // ONNX's model zoo keeps the expected results beside the inputs, often pickled.
    if (name == "outputs.npy" && zip_name_locate(archive.get(), "inputs.npy", 0) >= 0) continue;
    std::string start(std::min<uint64_t>(entry.size, kNpyStartBytes), '\0');
    ABSL_RETURN_IF_ERROR(Member(archive.get(), entry, file.name).Read(0, start));
    const auto whole = [archive, entry, file = file.name, &spill] {
      return Expand(Member(archive.get(), entry, file), spill);
    };
    ABSL_ASSIGN_OR_RETURN(SavedArray array,
                          OpenNpy(absl::StrCat(file.name, "/", name), start, entry.size, whole));
    array.name.resize(array.name.size() - 4);
    arrays.push_back(std::move(array));
  }
  if (arrays.empty()) return Damaged(file.name, "it holds no array");
  return arrays;
}

}  // namespace onnxmill

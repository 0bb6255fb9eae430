#include "engine/samples/npz.h"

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

absl::Status Damaged(const ModelFile& file, std::string_view cause) {
  return Error(Reason::kBadSample, Quote(file.name), " is not what numpy.savez writes: ", cause,
               ".\nIt may be cut short or damaged: save it again.");
}

absl::StatusOr<std::string> Expand(zip_t* archive, const zip_stat_t& entry, const ModelFile& file) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> stream(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (stream == nullptr) return Damaged(file, zip_strerror(archive));
  std::string bytes(entry.size, '\0');
  char beyond = 0;
  // The checksum is compared at the end of the stream.
  if (std::cmp_not_equal(zip_fread(stream.get(), bytes.data(), bytes.size()), bytes.size()) ||
      zip_fread(stream.get(), &beyond, 1) != 0) {
    return Damaged(file, absl::StrCat(Quote(entry.name), " fails its checksum"));
  }
  return bytes;
}

}  // namespace

absl::StatusOr<std::vector<NamedValue>> ReadNpz(const ModelFile& file, uint64_t most_bytes) {
  int code = 0;
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open(file.path.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (archive == nullptr) return Damaged(file, "it is no whole zip archive");
  const int64_t count = zip_get_num_entries(archive.get(), 0);
  if (count > kMostArrays) {
    return Error(Reason::kBadSample, Quote(file.name), " has more than ", kMostArrays,
                 " arrays.\nSave each sample as a file of its own.");
  }
  std::vector<zip_stat_t> entries(count);
  for (uint64_t index = 0, total = 0; zip_stat_t& entry : entries) {
    if (zip_stat_index(archive.get(), index++, 0, &entry) != 0) {
      return Damaged(file, zip_strerror(archive.get()));
    }
    if (entry.size > most_bytes - total) {
      return Error(Reason::kBadSample, Quote(file.name), " expands to more than ",
                   FormatSize(most_bytes),
                   ", the limit for one archive.\nSave each sample as a file of its own, or as a "
                   "folder of .npy files.");
    }
    total += entry.size;
  }

  std::vector<NamedValue> arrays;
  for (const zip_stat_t& entry : entries) {
    const std::string_view name = entry.name;
    if (!absl::EndsWithIgnoreCase(name, ".npy") || name.starts_with("__MACOSX/")) continue;
    ABSL_ASSIGN_OR_RETURN(std::string bytes, Expand(archive.get(), entry, file));
    ABSL_ASSIGN_OR_RETURN(Tensor tensor, ReadNpy(MemoryPayload(std::move(bytes)),
                                                 absl::StrCat(file.name, "/", name)));
    arrays.push_back({std::string(name.substr(0, name.size() - 4)), {std::move(tensor)}});
  }
  if (arrays.empty()) return Damaged(file, "it holds no array");
  return arrays;
}

}  // namespace onnxmill

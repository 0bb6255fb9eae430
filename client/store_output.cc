#include "client/store_output.h"

#include <utility>

#include "files/folder_files.h"

namespace onnxmill::client {

absl::Status StoreOutput::Open(size_t /*index*/, const v1::File& file) {
  ABSL_ASSIGN_OR_RETURN(Stores * stores, StoresFor(folder_));
  const bool is_model = file.role() == v1::FILE_ROLE_MODEL;
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<PendingFile> pending,
                        stores->Create(folder_ / file.name(), file.size(), is_model));
  files_.push_back({std::move(pending), is_model});
  if (takes_sums_) {
    ABSL_ASSIGN_OR_RETURN(hash_, Sha256::Begin());
  }
  return absl::OkStatus();
}

absl::Status StoreOutput::Take(const v1::Chunk& chunk) {
  PendingFile& file = *files_.back().file;
  for (const std::string_view piece : chunk.data().Chunks()) {
    if (hash_) hash_->Add(piece);
    ABSL_RETURN_IF_ERROR(file.Append(piece));
  }
  if (!chunk.has_copy()) return absl::OkStatus();
  if (hash_) return Error(Reason::kProtocolMisuse, "it sent a copy that was not asked for.");
  const ModelFile& input = inputs_[chunk.copy().file()];
  if (std::exchange(source_file_, &input) != &input) {
    ABSL_ASSIGN_OR_RETURN(source_, OpenSource(input.path, input.name));
  }
  return file.AppendFrom(source_, {chunk.copy().offset(), chunk.copy().size()});
}

absl::Status StoreOutput::Close() {
  if (hash_) sums_.push_back(std::move(*hash_).Hex());
  return files_.back().file->Close();
}

absl::StatusOr<std::vector<PendingOutput>> StoreOutput::Finish(Watch watch) {
  uint64_t done = 0;
  for (const PendingOutput& it : files_) {
    ABSL_RETURN_IF_ERROR(
        it.file->Finish([&, before = done](uint64_t own) { return watch(done = before + own); }));
  }
  return std::move(files_);
}

absl::Status CheckStoreTakes(const std::filesystem::path& url) {
  ABSL_ASSIGN_OR_RETURN(Stores * stores, StoresFor(url));
  return stores->Create(url, 0, /*is_model=*/false).status();
}

absl::StatusOr<PendingOutput> SendToStore(const std::filesystem::path& path,
                                          const std::filesystem::path& url, Watch watch) {
  ABSL_ASSIGN_OR_RETURN(Stores * stores, StoresFor(url));
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<const ByteSource> source, OpenSource(path, path));
  ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, source->Stamp());
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<PendingFile> file,
                        stores->Create(url, stamp.size, IsModelName(url)));
  ABSL_RETURN_IF_ERROR(file->AppendFrom(std::move(source), {0, stamp.size}));
  ABSL_RETURN_IF_ERROR(file->Close());
  ABSL_RETURN_IF_ERROR(file->Finish(watch));
  return PendingOutput{std::move(file), IsModelName(url)};
}

}  // namespace onnxmill::client

#include "client/cli/staged_inputs.h"

#include <system_error>
#include <utility>

#include "base/size.h"
#include "base/text.h"
#include "protocol/message_parts.h"

namespace onnxmill::cli {

absl::Status StagedInputs::Prepare(uint64_t bytes) {
  std::error_code error;
  for (const std::filesystem::path& path : std::exchange(used_once_, {})) remove(path, error);
  if (!folder_) {
    ABSL_ASSIGN_OR_RETURN(TempFolder folder, TempFolder::CreateInTmp("onnxmill-inputs-"));
    folder_.emplace(std::move(folder));
  }
  const uint64_t free = space(folder_->path(), error).available;
  if (bytes <= free) return absl::OkStatus();
  return Error(Reason::kDiskFull, "a local job copies its inputs from the store, which takes ",
               FormatSize(bytes), ", and ", Quote(folder_->path().parent_path().native()), " has ",
               FormatSize(free),
               " free.\nName a larger disk in TMPDIR, or use a server, which takes none here.");
}

absl::Status StagedInputs::Fetch(const Wanted& it,
                                 absl::FunctionRef<absl::Status(uint64_t)> on_piece) {
  const ModelFile& file = *it.file;
  if (const auto found = kept_.find(file.path); found != kept_.end()) {
    it.entry->set_path(found->second.native());
    return absl::OkStatus();
  }
  const std::filesystem::path path = NumberedFile(folder_->path(), count_++);
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<const ByteSource> source,
                        OpenSource(file.path, file.name));
  ABSL_ASSIGN_OR_RETURN(const File copy, File::Create(path, path));
  ABSL_RETURN_IF_ERROR(copy.Resize(file.stamp.size));
  for (const ByteRange range : Gaps(it.withheld, file.stamp.size)) {
    ABSL_RETURN_IF_ERROR(copy.WriteFrom(*source, range, on_piece));
  }
  for (const ByteRange range : it.withheld) {
    v1::Range& hole = *it.entry->add_withheld();
    hole.set_offset(range.offset);
    hole.set_size(range.size);
  }
  it.entry->set_path(path.native());
  if (it.is_kept) {
    kept_[file.path] = path;
  } else {
    used_once_.push_back(path);
  }
  return copy.FinishWriting();
}

absl::Status StagedInputs::Stage(const client::Job& job, const client::JobFiles& files,
                                 std::span<const std::vector<ByteRange>> withheld,
                                 worker::v1::Job& work) {
  std::vector<Wanted> wanted;
  const auto add = [&](const ModelFile& file, worker::v1::InputFile* entry, bool is_kept,
                       std::span<const ByteRange> holes = {}) {
    entry->set_name(file.name);
    entry->set_path(file.path.native());
    if (IsUrl(file.path)) wanted.push_back({&file, entry, holes, is_kept});
    return entry;
  };
  for (uint32_t i = 0; i < files.inputs().size(); ++i) {
    if (withheld.empty()) {
      add(files.inputs()[i], work.add_inputs(), false);
    } else {
      add(files.inputs()[i], work.add_inputs(), false, withheld[i])->set_client_index(i);
    }
  }
  for (const ModelFile& file : files.other()) add(file, work.add_other(), false);
  for (const ModelFile& file : files.samples()) add(file, work.add_samples(), true);
  for (const auto& [part, list] : files.partners()) {
    for (const ModelFile& file : list) add(file, work.add_partners(), true)->set_part(part);
  }
  if (wanted.empty()) return absl::OkStatus();

  uint64_t room = 0;
  v1::Progress progress;
  progress.set_stage(v1::STAGE_DOWNLOADING);
  for (const Wanted& it : wanted) {
    if (!kept_.contains(it.file->path)) room += SizeOnDisk(it.file->stamp.size, it.withheld);
  }
  ABSL_RETURN_IF_ERROR(Prepare(room));
  progress.set_bytes_total(room);
  for (const Wanted& it : wanted) {
    ABSL_RETURN_IF_ERROR(Fetch(it, [&](uint64_t size) {
      progress.set_bytes_done(progress.bytes_done() + size);
      job.on_progress(progress);
      return absl::OkStatus();
    }));
  }
  return absl::OkStatus();
}

}  // namespace onnxmill::cli

#include "files/staged_folder.h"

#include <algorithm>
#include <system_error>
#include <vector>

#include "base/text.h"
#include "files/folder_files.h"
#include "files/neighbours.h"
#include "files/staged_output.h"

namespace onnxmill {
namespace {

absl::Status IsInTheWay(const std::filesystem::path& file) {
  return Error(Reason::kBadPath, "the output needs a folder where the file ", Quote(file.native()),
               " is.\nName another folder as the output.");
}

// A folder that `to` lacks moves as one.
absl::Status ListMoves(const std::filesystem::path& from, const std::filesystem::path& to,
                       std::vector<Move>& moves) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::filesystem::path> entries, ListFolder(from));
  std::vector<OutputName> files;
  std::error_code ignored;
  for (const std::filesystem::path& entry : entries) {
    const std::filesystem::path place = to / entry.filename();
    if (!is_directory(entry, ignored)) {
      files.push_back({entry.filename(), IsModelName(entry)});
    } else if (is_directory(place, ignored)) {
      ABSL_RETURN_IF_ERROR(ListMoves(entry, place, moves));
      continue;
    } else if (exists(symlink_status(place, ignored))) {
      return IsInTheWay(place);
    }
    moves.push_back({entry, place});
  }
  return CheckSparesNeighbours(to, files);
}

}  // namespace

absl::StatusOr<StagedFolder> StagedFolder::Create(const std::filesystem::path& target) {
  std::error_code error;
  const std::filesystem::path whole = weakly_canonical(absolute(target, error), error);
  if (error) return FileError(error.value(), "write", target.native());
  std::filesystem::path base = whole;
  while (!exists(symlink_status(base, error)) && base.has_relative_path()) {
    base = base.parent_path();
  }
  if (!is_directory(base, error)) return IsInTheWay(base);
  ABSL_ASSIGN_OR_RETURN(TempFolder staging, CreateStaging(base));
  return StagedFolder(base, whole.lexically_relative(base), std::move(staging));
}

absl::StatusOr<std::filesystem::path> StagedFolder::PlaceFor(
    const std::filesystem::path& name) const {
  std::filesystem::path place = (tree() / rest_ / name).lexically_normal();
  std::error_code error;
  create_directories(place.parent_path(), error);
  if (error) return FileError(error.value(), "write", (base_ / rest_ / name).native());
  return place;
}

absl::StatusOr<std::vector<WrittenFile>> StagedFolder::Files() const {
  const std::filesystem::path top = (tree() / rest_).lexically_normal();
  std::vector<WrittenFile> files;
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator it(top, error), end; it != end;
       it.increment(error)) {
    if (it->is_directory(error)) continue;
    ABSL_ASSIGN_OR_RETURN(FileStamp stamp, StampOf(it->path()));
    files.push_back({it->path().lexically_relative(top), std::move(stamp)});
  }
  if (error) return FileError(error.value(), "list the files in", top.native());
  return files;
}

absl::Status StagedFolder::Commit() const {
  std::vector<Move> moves;
  ABSL_RETURN_IF_ERROR(ListMoves(tree(), base_, moves));
  // Models come last, so that none ever stands beside the wrong weights.
  std::ranges::stable_partition(moves, [](const Move& it) { return !IsModelName(it.to); });
  return MoveIntoPlace(moves, base_, {});
}

}  // namespace onnxmill

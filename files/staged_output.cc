#include "files/staged_output.h"

#include <cerrno>
#include <cstdio>
#include <ranges>
#include <system_error>
#include <vector>

#include "base/text.h"
#include "files/file.h"

namespace onnxmill {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStagingPrefix = ".onnxmill-partial-";
// Never cleared as abandoned: after a kill, it holds the only copy of the earlier output.
constexpr std::string_view kReplacedPrefix = "onnxmill-replaced-";

struct Move {
  fs::path from;
  fs::path to;
};

fs::path FolderOf(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

// Whether writing `path` replaces something. Only a file or a link to one may be replaced.
absl::StatusOr<bool> IsTaken(const fs::path& path) {
  std::error_code ignored;
  if (fs::exists(path, ignored)) ABSL_RETURN_IF_ERROR(StampOf(path).status());
  return fs::exists(fs::symlink_status(path, ignored));
}

// Makes every move or none. `restored` tells whether undoing them worked.
absl::Status MoveAll(std::span<const Move> moves, bool& restored) {
  restored = true;
  for (size_t i = 0; i < moves.size(); ++i) {
    if (std::rename(moves[i].from.c_str(), moves[i].to.c_str()) == 0) continue;
    const absl::Status error = FileError(errno, "write", moves[i].to.native());
    for (const Move& move : moves.first(i) | std::views::reverse) {
      // After one failure, going on could put the old model back on new weights.
      restored = restored && std::rename(move.to.c_str(), move.from.c_str()) == 0;
    }
    return error;
  }
  return absl::OkStatus();
}

}  // namespace

fs::path NumberedFile(const fs::path& folder, size_t index) {
  return folder / std::to_string(index);
}

absl::StatusOr<StagedOutput> StagedOutput::Create(const fs::path& target) {
  const fs::path folder = FolderOf(target);
  std::error_code ignored;
  if (!target.has_filename() || fs::is_directory(target, ignored)) {
    return Error(Reason::kBadPath, "the output ", Quote(target.native()),
                 " names a folder.\nGive a file name, such as ",
                 Quote((target / "model.onnx").native()), ".");
  }
  if (fs::status(folder, ignored).type() == fs::file_type::not_found) {
    return Error(Reason::kBadPath, "the output's folder ", Quote(folder.native()),
                 " does not exist.\nCreate it first.");
  }
  ABSL_RETURN_IF_ERROR(IsTaken(target).status());
  TempFolder::RemoveAbandoned(folder, kStagingPrefix);
  ABSL_ASSIGN_OR_RETURN(TempFolder staging, TempFolder::Create(folder, kStagingPrefix));
  return StagedOutput(target, std::move(staging));
}

absl::Status StagedOutput::Commit(std::span<const std::string> data_names) const {
  // The model comes last, so that it never stands beside the wrong weights.
  std::vector<Move> arrivals;
  arrivals.reserve(data_names.size() + 1);
  for (size_t i = 0; i < data_names.size(); ++i) {
    arrivals.push_back({NumberedFile(folder(), i + 1), DataPath(data_names[i])});
  }
  arrivals.push_back({NumberedFile(folder(), 0), target_});

  std::vector<fs::path> replaced;
  for (const Move& arrival : arrivals | std::views::reverse) {
    ABSL_ASSIGN_OR_RETURN(const bool taken, IsTaken(arrival.to));
    if (taken) replaced.push_back(arrival.to);
  }
  // A power cut must not trade a good model for an unwritten one. With nothing to lose, the output
  // is as durable as a copy would be.
  if (!replaced.empty()) {
    for (const Move& arrival : arrivals) {
      ABSL_ASSIGN_OR_RETURN(const File file, File::Open(arrival.from, arrival.to));
      ABSL_RETURN_IF_ERROR(file.Sync());
    }
  }

  bool restored = true;
  if (replaced.empty() || data_names.empty()) return MoveAll(arrivals, restored);

  ABSL_ASSIGN_OR_RETURN(TempFolder aside, TempFolder::Create(FolderOf(target_), kReplacedPrefix));
  std::vector<Move> moves;
  moves.reserve(replaced.size() + arrivals.size());
  for (const fs::path& old : replaced) moves.push_back({old, aside.path() / old.filename()});
  moves.insert(moves.end(), arrivals.begin(), arrivals.end());
  absl::Status status = MoveAll(moves, restored);
  if (!restored) {
    status = WithContext(
        status, absl::StrCat("the earlier output is now in ", Quote(aside.path().native())));
    aside.Keep();
  }
  return status;
}

}  // namespace onnxmill

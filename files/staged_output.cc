#include "files/staged_output.h"

#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <ranges>
#include <system_error>
#include <vector>

#include "base/text.h"
#include "files/file.h"
#include "files/folder_lock.h"
#include "files/streams.h"

namespace onnxmill {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStagingPrefix = ".onnxmill-partial-";
// Never cleared as abandoned: after a kill, it holds the only copy of the earlier output.
constexpr std::string_view kReplacedPrefix = "onnxmill-replaced-";

fs::path FolderOf(const fs::path& file) {
  return file.has_parent_path() ? file.parent_path() : ".";
}

// Whether writing `path` replaces something. Only a file or a link to one may be replaced.
absl::StatusOr<bool> IsTaken(const fs::path& path) {
  if (IsStream(path)) {
    return Error(Reason::kBadPath, Quote(path.native()),
                 " is a pipe, a device or a descriptor, which cannot be replaced.");
  }
  std::error_code ignored;
  // One look, because another job may move the file away between two.
  if (const fs::file_status status = fs::status(path, ignored);
      fs::exists(status) && !fs::is_regular_file(status)) {
    ABSL_RETURN_IF_ERROR(StampOf(path).status());
  }
  return fs::exists(fs::symlink_status(path, ignored));
}

// Models first.
absl::StatusOr<std::vector<fs::path>> Replaced(std::span<const Move> arrivals) {
  std::vector<fs::path> replaced;
  for (const Move& arrival : arrivals | std::views::reverse) {
    ABSL_ASSIGN_OR_RETURN(const bool taken, IsTaken(arrival.to));
    if (taken) replaced.push_back(arrival.to);
  }
  return replaced;
}

// What object stores lack when they are mounted.
absl::Status CheckTakesRenamesAndRandomWrites(const fs::path& staging) {
  const auto probe = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const File file, File::Create(staging / "probe", FolderOf(staging)));
    ABSL_RETURN_IF_ERROR(file.Write(1, "b"));
    ABSL_RETURN_IF_ERROR(file.Write(0, "a"));
    return file.FinishWriting();
  };
  absl::Status status = probe();
  if (status.ok() && std::rename((staging / "probe").c_str(), (staging / "moved").c_str()) != 0) {
    status = FileError(errno, "rename a file in", FolderOf(staging).native());
  }
  if (status.ok() || HasReason(status, Reason::kDiskFull)) return status;
  return Error(
      Reason::kBadPath, status.message(),
      "\nThe output's file system has to rename files and write them out of order, which a "
      "mounted object store does not. Write to its s3:// URL, or to a local folder.");
}

// The file may have inherited an ACL that its predecessor lacks. Returns whether the two now agree.
bool TakeOverAcl(const fs::path& file, const fs::path& predecessor) {
  constexpr const char* kAcl = "system.posix_acl_access";
  std::string acl(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(predecessor.c_str(), kAcl, acl.data(), acl.size());
  if (size > 0) return setxattr(file.c_str(), kAcl, acl.data(), size, 0) == 0;
  return removexattr(file.c_str(), kAcl) == 0 || errno == ENODATA || errno == ENOTSUP;
}

// As far as we may. A group or an ACL that we cannot keep gets no more than anybody does.
void TakeOverAccess(const fs::path& file, const fs::path& predecessor) {
  struct stat old{};
  if (stat(predecessor.c_str(), &old) != 0) return;
  mode_t mode = old.st_mode & 0777;
  const bool has_acl = TakeOverAcl(file, predecessor);
  const bool has_group =
      chown(file.c_str(), old.st_uid, old.st_gid) == 0 || chown(file.c_str(), -1, old.st_gid) == 0;
  if (!has_acl || !has_group) mode &= 0707 | ((mode & 7) << 3);
  chmod(file.c_str(), mode);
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
  if (target.filename().native().size() > NAME_MAX) {
    return FileError(ENAMETOOLONG, "write", target.native());
  }
  ABSL_RETURN_IF_ERROR(IsTaken(target).status());
  ABSL_ASSIGN_OR_RETURN(TempFolder staging, CreateStaging(folder));
  return StagedOutput(target, std::move(staging));
}

absl::StatusOr<TempFolder> CreateStaging(const fs::path& folder) {
  TempFolder::RemoveAbandoned(folder, kStagingPrefix);
  ABSL_ASSIGN_OR_RETURN(TempFolder staging, TempFolder::Create(folder, kStagingPrefix));
  ABSL_RETURN_IF_ERROR(CheckTakesRenamesAndRandomWrites(staging.path()));
  return staging;
}

fs::path StagedOutput::target_folder() const { return FolderOf(target_); }

absl::StatusOr<std::vector<WrittenFile>> StagedOutput::Commit(
    std::span<const OutputName> names) const {
  // Models come last, so that none ever stands beside the wrong weights. The main one comes last of
  // all, so that whoever waits for it finds its variants too.
  std::vector<Move> arrivals;
  for (const bool is_model : {false, true}) {
    for (size_t i = names.size(); i-- > 0;) {
      if (names[i].is_model != is_model) continue;
      arrivals.push_back({NumberedFile(folder(), i), target_.parent_path() / names[i].name});
    }
  }
  std::vector<WrittenFile> written;
  for (const Move& arrival : arrivals) {
    ABSL_ASSIGN_OR_RETURN(FileStamp stamp, StampOf(arrival.from));
    written.push_back({arrival.to, std::move(stamp)});
  }
  ABSL_RETURN_IF_ERROR(MoveIntoPlace(arrivals, FolderOf(target_), target_));
  return written;
}

absl::Status MoveIntoPlace(std::span<const Move> arrivals, const fs::path& folder,
                           const fs::path& main) {
  // A power cut must not trade a good model for an unwritten one. With nothing to lose, the output
  // is as durable as a copy would be.
  ABSL_ASSIGN_OR_RETURN(std::vector<fs::path> replaced, Replaced(arrivals));
  for (const Move& arrival : arrivals.first(replaced.empty() ? 0 : arrivals.size())) {
    std::error_code ignored;
    if (fs::is_directory(arrival.from, ignored)) continue;
    ABSL_ASSIGN_OR_RETURN(const File file, File::Open(arrival.from, arrival.to));
    ABSL_RETURN_IF_ERROR(file.Sync());
    // A private model's new weights are private too.
    TakeOverAccess(arrival.from, fs::exists(arrival.to, ignored) ? arrival.to : main);
  }
  bool restored = true;
  if (arrivals.size() == 1) return MoveAll(arrivals, restored);

  ABSL_ASSIGN_OR_RETURN(const FolderLock lock, FolderLock::Take(folder));
  ABSL_ASSIGN_OR_RETURN(replaced, Replaced(arrivals));
  if (replaced.empty()) return MoveAll(arrivals, restored);

  ABSL_ASSIGN_OR_RETURN(TempFolder aside, TempFolder::Create(folder, kReplacedPrefix));
  std::vector<Move> moves;
  moves.reserve(replaced.size() + arrivals.size());
  for (const fs::path& old : replaced) {
    moves.push_back({old, aside.path() / old.lexically_proximate(folder)});
    std::error_code ignored;  // The move would fail.
    fs::create_directories(moves.back().to.parent_path(), ignored);
  }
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

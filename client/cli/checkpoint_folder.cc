#include "client/cli/checkpoint_folder.h"

#include <system_error>

#include "client/cli/request_key.h"
#include "client/sha256.h"
#include "files/store.h"
#include "worker/handle/handle.h"

namespace onnxmill::cli {

absl::StatusOr<worker::v1::Checkpoint> OpenCheckpoint(const std::filesystem::path& folder,
                                                      const std::filesystem::path& output) {
  if (IsUrl(folder)) {
    return Error(Reason::kBadUsage, "--checkpoint-dir takes a folder on a disk, and no URL.");
  }
  std::error_code error;
  create_directories(folder, error);
  const std::filesystem::path place = error ? folder : canonical(folder, error);
  if (error) return FileError(error.value(), "make", folder.native());

  ABSL_ASSIGN_OR_RETURN(const std::string owner, client::Sha256Of(PlaceOfOutput(output)));
  worker::v1::Checkpoint checkpoint;
  checkpoint.set_prefix((place / absl::StrCat("onnxmill-", owner.substr(0, 16), "-")).native());
  const std::filesystem::path probe = checkpoint.prefix() + "probe";
  remove(probe, error);
  ABSL_RETURN_IF_ERROR(File::CreateUnlinked(probe, folder).status());

  ABSL_ASSIGN_OR_RETURN(const WorkerProgram program, FindWorkerProgram({}));
  ABSL_ASSIGN_OR_RETURN(FileStamp stamp, StampOf(program.path));
  ABSL_ASSIGN_OR_RETURN(*checkpoint.mutable_build(),
                        client::Sha256Of({program.path, program.path, std::move(stamp)}, {}));
  return checkpoint;
}

}  // namespace onnxmill::cli

#include "server/scratch.h"

#include <string_view>
#include <system_error>

namespace onnxmill {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kJobPrefix = "onnxmill-job-";

absl::Status CreateFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  return error ? FileError(error.value(), "create", folder.native()) : absl::OkStatus();
}

}  // namespace

void JobFolder::RemoveInputs() const {
  std::error_code ignored;
  fs::remove_all(inputs(), ignored);
}

absl::StatusOr<Scratch> Scratch::Open(const fs::path& folder) {
  ABSL_RETURN_IF_ERROR(CreateFolder(folder));
  TempFolder::RemoveAbandoned(folder, kJobPrefix);
  // Find out now, not at the first job, that the folder cannot be written.
  ABSL_RETURN_IF_ERROR(TempFolder::Create(folder, kJobPrefix).status());
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  if (error) return FileError(error.value(), "examine", folder.native());
  return Scratch(folder, space.available);
}

absl::StatusOr<JobFolder> Scratch::CreateJobFolder() const {
  ABSL_ASSIGN_OR_RETURN(TempFolder temporary, TempFolder::Create(folder_, kJobPrefix));
  JobFolder folder(std::move(temporary));
  ABSL_RETURN_IF_ERROR(CreateFolder(folder.inputs()));
  ABSL_RETURN_IF_ERROR(CreateFolder(folder.outputs()));
  return folder;
}

}  // namespace onnxmill

#include "client/cli/request_key.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/size.h"
#include "base/version.h"
#include "client/cli/raw_samples.h"
#include "client/folder_plan.h"
#include "client/sample_files.h"
#include "client/sha256.h"
#include "files/store.h"
#include "protocol/start.h"

namespace onnxmill::cli {
namespace {

// A file on a disk is known by its content up to this size, and above it by its inode and its
// times.
constexpr uint64_t kMostHashedBytes = 16 * kMiB;

class KeyWriter {
 public:
  KeyWriter(client::Sha256 hash, const client::Job& job) : hash_(std::move(hash)), job_(job) {}

  void Add(std::string_view text) { hash_.Add(absl::StrCat(text.size(), ":", text)); }

  void AddStart(v1::Start start) {
    // No byte of the result depends on it.
    start.mutable_trials()->clear_run_memory_bytes();
    Add(CanonicalBytesOf(start));
  }

  absl::Status AddFile(const ModelFile& file) {
    const FileStamp& it = file.stamp;
    Add(file.name);
    if (IsUrl(file.path)) {
      is_certain_ &= !it.version.empty();
      Add(absl::StrCat(it.size, " ", it.version, " ", it.address_sum, " ", it.url));
    } else if (it.size > kMostHashedBytes) {
      Add(absl::StrCat(it.size, " ", it.inode, " ", it.modified_ns, " ", it.changed_ns));
    } else {
      ABSL_ASSIGN_OR_RETURN(const std::string sum, client::Sha256Of(file, job_.stop));
      Add(sum);
    }
    return absl::OkStatus();
  }

  absl::Status AddFiles(const absl::StatusOr<std::vector<ModelFile>>& files) {
    ABSL_RETURN_IF_ERROR(files.status());
    Add(absl::StrCat(files->size()));
    for (const ModelFile& file : *files) ABSL_RETURN_IF_ERROR(AddFile(file));
    return absl::OkStatus();
  }

  absl::Status AddPaths(const std::vector<std::filesystem::path>& paths) {
    Add(absl::StrCat(paths.size()));
    for (const std::filesystem::path& path : paths) {
      ABSL_ASSIGN_OR_RETURN(FileStamp stamp, StampOf(path));
      ABSL_RETURN_IF_ERROR(AddFile({path.filename(), path, std::move(stamp)}));
    }
    return absl::OkStatus();
  }

  absl::Status AddInput() {
    if (!IsFolder(job_.input)) return AddFiles(FindModelFiles(job_.input));
    ABSL_ASSIGN_OR_RETURN(const client::FolderPlan plan, client::PlanFolder(job_));
    for (const client::FolderPlan::Model& model : plan.models) {
      Add(model.path.native());
      ABSL_RETURN_IF_ERROR(AddFiles(FindModelFiles(job_.input / model.path)));
    }
    for (const client::FolderPlan::Carried& it : plan.carried) {
      ABSL_RETURN_IF_ERROR(AddFile(it.file));
    }
    return absl::OkStatus();
  }

  absl::Status AddSamples(const std::filesystem::path& preprocessor) {
    bool has_raw_ones = false;
    for (const std::filesystem::path& path : job_.samples) {
      const bool is_raw = client::HoldsRawSamples(path);
      has_raw_ones |= is_raw;
      ABSL_RETURN_IF_ERROR(is_raw ? AddPaths(client::FindRawFiles(path))
                                  : AddFiles(client::FindSampleFiles({&path, 1})));
    }
    if (!has_raw_ones) return absl::OkStatus();
    ABSL_ASSIGN_OR_RETURN(const std::vector<std::filesystem::path> settings,
                          FindPreparationSettings(PreparationFolder(job_.input, preprocessor)));
    return AddPaths(settings);
  }

  std::string Key() && { return is_certain_ ? std::move(hash_).Hex() : ""; }

 private:
  client::Sha256 hash_;
  const client::Job& job_;
  bool is_certain_ = true;
};

}  // namespace

std::string PlaceOfOutput(const std::filesystem::path& output) {
  std::error_code ignored;
  return (IsUrl(output) ? output : absolute(output, ignored).lexically_normal()) / "";
}

absl::StatusOr<std::string> KeyOf(const Request& request, client::Converter& converter) {
  const client::Job& job = request.job;
  ABSL_ASSIGN_OR_RETURN(client::Sha256 hash, client::Sha256::Begin());
  KeyWriter key(std::move(hash), job);
  ABSL_RETURN_IF_ERROR(key.AddInput());
  ABSL_RETURN_IF_ERROR(key.AddSamples(request.preprocessor));
  if (!request.runtime.empty()) ABSL_RETURN_IF_ERROR(key.AddPaths({request.runtime}));
  ABSL_ASSIGN_OR_RETURN(const v1::Capabilities build, converter.GetCapabilities(job.stop));
  key.Add(absl::StrCat(Version(), " ", BuildCommit(), " ", build.version(), " ", build.commit(),
                       " ", build.runtime_version()));
  key.AddStart(job.start);
  key.Add(PlaceOfOutput(job.target));
  key.Add(job.checksums ? "checksums" : "");
  for (const std::string& setting : request.further_settings) key.Add(setting);
  return std::move(key).Key();
}

}  // namespace onnxmill::cli

#include "client/cli/raw_samples.h"

#include <algorithm>
#include <cstdlib>
#include <string>
#include <system_error>
#include <utility>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/parallel.h"
#include "base/text.h"
#include "client/cli/local_converter.h"
#include "client/cli/program.h"
#include "client/cli/terminal.h"
#include "client/sample_files.h"
#include "files/store.h"

namespace onnxmill::cli {
namespace {

constexpr int kFetchesAtOnce = 8;

// Each keeps its path from `root`.
absl::Status FetchAll(std::span<const std::filesystem::path> urls,
                      const std::filesystem::path& root, const std::filesystem::path& folder) {
  return ParallelFor(kFetchesAtOnce, urls.size(), [&](size_t i) {
    const std::filesystem::path place = folder / PathWithin(root, urls[i]);
    std::error_code ignored;  // The copy would fail.
    create_directories(place.parent_path(), ignored);
    return CopyToDisk(urls[i], place, [](uint64_t) { return absl::OkStatus(); });
  });
}

// The words for `onnxmill._raw`, with copies in `folder` of what is in a store.
class PreparationCall {
 public:
  explicit PreparationCall(std::filesystem::path folder) : folder_(std::move(folder)) {}

  absl::StatusOr<std::string> OnADisk(const std::filesystem::path& path,
                                      decltype(FetchRawSamples) fetch) {
    if (!IsUrl(path)) return path;
    const std::filesystem::path place = folder_ / absl::StrCat(".fetched-", originals_.size(), "-");
    std::error_code ignored;
    create_directory(place, ignored);
    ABSL_RETURN_IF_ERROR(fetch(path, place));
    originals_.emplace_back(place,
                            IsFolder(path) || fetch != FetchRawSamples ? path : path.parent_path());
    return place.native();
  }

  absl::StatusOr<std::string> InspectionOf(const std::filesystem::path& model,
                                           const std::stop_token& stop) {
    ABSL_ASSIGN_OR_RETURN(const v1::Inspection inspection,
                          LocalConverter(0, {}).Inspect({.model = model, .stop = stop}));
    const std::filesystem::path path = folder_ / ".inspection";
    ABSL_ASSIGN_OR_RETURN(const File file, File::Create(path, path));
    ABSL_RETURN_IF_ERROR(file.Write(0, inspection.SerializeAsString()));
    return path.native();
  }

  // With the user's names in place of the copies'.
  std::string Restored(std::string_view text) const {
    return absl::StrReplaceAll(text, originals_);
  }

 private:
  std::filesystem::path folder_;
  std::vector<std::pair<std::string, std::string>> originals_;
};

}  // namespace

std::filesystem::path PreparationFolder(const std::filesystem::path& model,
                                        const std::filesystem::path& preprocessor) {
  if (preprocessor.empty()) return IsFolder(model) ? model : "";
  if (!StampOf(preprocessor).ok() || IsFolder(preprocessor)) return preprocessor;
  return preprocessor.has_parent_path() ? preprocessor.parent_path() : ".";
}

absl::StatusOr<std::vector<std::filesystem::path>> FindPreparationSettings(
    const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> found;
  for (const char* name : {"config.json", "preprocessor_config.json", "processor_config.json",
                           "tokenizer.json", "tokenizer_config.json"}) {
    const absl::Status status = folder.empty() ? absl::OkStatus() : StampOf(folder / name).status();
    if (HasReason(status, Reason::kBadPath) || folder.empty()) continue;
    ABSL_RETURN_IF_ERROR(status);
    found.push_back(folder / name);
  }
  return found;
}

absl::Status FetchRawSamples(const std::filesystem::path& url,
                             const std::filesystem::path& folder) {
  if (!client::HoldsRawSamples(url)) return absl::OkStatus();
  return FetchAll(client::FindRawFiles(url), IsFolder(url) ? url : url.parent_path(), folder);
}

absl::Status FetchPreparationSettings(const std::filesystem::path& url,
                                      const std::filesystem::path& folder) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::filesystem::path> files,
                        FindPreparationSettings(url));
  return FetchAll(files, url, folder);
}

absl::StatusOr<PreparedSamples> PrepareSamples(const TrialFlags& flags,
                                               const std::filesystem::path& model,
                                               const std::stop_token& stop) {
  PreparedSamples prepared;
  std::vector<std::filesystem::path> raw;
  for (const std::filesystem::path& path : flags.samples) {
    if (client::HoldsRawSamples(path)) {
      raw.push_back(path);
    } else {
      prepared.paths.push_back(path);
    }
  }
  if (raw.empty()) {
    if (flags.preprocessor.empty() && flags.image_mean.empty() && flags.image_std.empty()) {
      return prepared;
    }
    return Error(Reason::kBadUsage,
                 "`preprocessor`, `image_mean` and `image_std` are for photos, text or sound, and "
                 "`samples` has none.");
  }
  const char* python = std::getenv("ONNXMILL_PYTHON");
  if (python == nullptr) {
    return Error(Reason::kBadSample, Quote(raw.front().native()),
                 " holds photos, text or sound, and this program reads only arrays.\nUse the "
                 "command of the wheel: pip install 'onnxmill[samples]'");
  }
  ABSL_ASSIGN_OR_RETURN(TempFolder folder, TempFolder::CreateInTmp("onnxmill-samples-"));
  PreparationCall call(folder.path());
  ABSL_ASSIGN_OR_RETURN(const std::string inspection, call.InspectionOf(model, stop));
  ABSL_ASSIGN_OR_RETURN(
      const std::string settings,
      call.OnADisk(PreparationFolder(model, flags.preprocessor), FetchPreparationSettings));
  const bool is_given = !flags.preprocessor.empty();
  std::vector<std::string> words = {python,
                                    "-P",
                                    "-Xutf8",
                                    "-m",
                                    "onnxmill._raw",
                                    folder.path(),
                                    inspection,
                                    is_given ? "" : settings,
                                    is_given ? settings : "",
                                    flags.image_mean,
                                    flags.image_std};
  for (const std::filesystem::path& path : raw) {
    ABSL_ASSIGN_OR_RETURN(const std::string place, call.OnADisk(path, FetchRawSamples));
    words.push_back(IsUrl(path) && !IsFolder(path)
                        ? absl::StrCat(place, "/", path.filename().native())
                        : place);
  }
  ABSL_ASSIGN_OR_RETURN(const ProgramEnd end, RunProgram(std::move(words), folder.path(), stop));
  // It prints its warnings, or else a reason and a message.
  if (end.status != 0) {
    const std::pair<std::string_view, std::string_view> failure =
        absl::StrSplit(end.printed, absl::MaxSplits('\n', 1));
    if (failure.second.empty()) {
      return Error(Reason::kInternal, "the samples could not be prepared: ", end.complained);
    }
    return ErrorFromPeer(absl::StatusCode::kInvalidArgument, failure.first,
                         call.Restored(failure.second));
  }
  for (const std::string_view line : absl::StrSplit(end.printed, '\n', absl::SkipEmpty())) {
    PrintWarning(line);
  }
  prepared.paths.push_back(folder.path());
  prepared.folder.emplace(std::move(folder));
  return prepared;
}

}  // namespace onnxmill::cli

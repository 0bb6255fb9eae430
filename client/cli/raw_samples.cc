#include "client/cli/raw_samples.h"

#include <algorithm>
#include <cstdlib>
#include <string>
#include <utility>

#include "absl/strings/str_split.h"
#include "base/text.h"
#include "client/cli/program.h"
#include "client/cli/terminal.h"
#include "client/sample_files.h"

namespace onnxmill::cli {

absl::StatusOr<PreparedSamples> PrepareSamples(const TrialFlags& flags,
                                               const std::filesystem::path& model,
                                               const std::stop_token& stop) {
  PreparedSamples prepared;
  std::vector<std::string> raw;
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
    return Error(Reason::kBadSample, Quote(raw.front()),
                 " holds photos, text or sound, and this program reads only arrays.\nUse the "
                 "command of the wheel: pip install 'onnxmill[samples]'");
  }
  ABSL_ASSIGN_OR_RETURN(TempFolder folder, TempFolder::CreateInTmp("onnxmill-samples-"));
  std::vector<std::string> words = {python,           "-P",           "-Xutf8", "-m",
                                    "onnxmill._raw",  folder.path(),  model,    flags.preprocessor,
                                    flags.image_mean, flags.image_std};
  words.insert(words.end(), raw.begin(), raw.end());
  ABSL_ASSIGN_OR_RETURN(const ProgramEnd end, RunProgram(std::move(words), folder.path(), stop));
  // It prints its warnings, or else a reason and a message.
  if (end.status != 0) {
    const std::pair<std::string_view, std::string_view> failure =
        absl::StrSplit(end.printed, absl::MaxSplits('\n', 1));
    if (failure.second.empty()) {
      return Error(Reason::kInternal, "the samples could not be prepared: ", end.complained);
    }
    return ErrorFromPeer(absl::StatusCode::kInvalidArgument, failure.first, failure.second);
  }
  for (const std::string_view line : absl::StrSplit(end.printed, '\n', absl::SkipEmpty())) {
    PrintWarning(line);
  }
  prepared.paths.push_back(folder.path());
  prepared.folder.emplace(std::move(folder));
  return prepared;
}

}  // namespace onnxmill::cli

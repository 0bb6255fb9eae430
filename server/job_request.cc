#include "server/job_request.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "base/size.h"
#include "base/text.h"
#include "files/location.h"
#include "files/staged_output.h"
#include "protocol/chain_validation.h"
#include "protocol/message_parts.h"
#include "protocol/start.h"
#include "protocol/variants.h"

namespace onnxmill {
namespace {

// With kMaxFiles of these, a sum of sizes cannot overflow.
constexpr uint64_t kMaxFileBytes = uint64_t{1} << 46;
// The list is held in memory.
constexpr uint64_t kMaxNameBytes = 16 * kMiB;

bool IsOfOtherModel(const v1::File& file) {
  return file.role() == v1::FILE_ROLE_OTHER_MODEL || file.role() == v1::FILE_ROLE_OTHER_DATA;
}

// No byte of it goes into an output.
bool IsOnlyRun(const v1::File& file) {
  return file.role() == v1::FILE_ROLE_SAMPLE || file.role() == v1::FILE_ROLE_PARTNER;
}

}  // namespace

absl::Status JobRequest::Add(const v1::ConvertRequest& message) {
  if (started_) {
    if (message.has_more_files()) {
      return AddFiles(message.more_files().files(), message.more_files().more());
    }
    return Error(Reason::kProtocolMisuse,
                 "the list of files was said to go on, but the next message is not more_files.");
  }
  if (!message.has_start()) {
    return Error(Reason::kProtocolMisuse, "the first message must be start.");
  }
  started_ = true;
  const v1::Start& start = message.start();
  start_ = start;
  start_.clear_files();
  start_.DiscardUnknownFields();
  ABSL_RETURN_IF_ERROR(TakeChains());
  takes_copies_ = start.takes_copies() && task() != v1::TASK_COMPARE;
  skips_withheld_ = takes_copies_ && CanSkipWeights(start_, capabilities_);
  return AddFiles(start.files(), start.more_files());
}

absl::Status JobRequest::TakeChains() {
  int count = start_.passes_size();
  for (const v1::Variant& variant : start_.variants()) count += variant.passes_size();
  if (const uint32_t limit = capabilities_.limits().max_passes();
      limit > 0 && std::cmp_greater(count, limit)) {
    return Error(Reason::kLimitExceeded, "the chain has ", count,
                 " passes, more than the limit of ", limit, ".\nSplit it into several jobs.");
  }
  ABSL_ASSIGN_OR_RETURN(passes_, ValidateChain(start_.passes(), capabilities_));
  *start_.mutable_passes() = passes_;
  ABSL_RETURN_IF_ERROR(SettingsOfResults(start_.output(), start_.variants()).status());
  for (v1::Variant& variant : *start_.mutable_variants()) {
    const absl::StatusOr<Chain> whole =
        ValidateChain(WholeChain(start_.passes(), variant), capabilities_);
    ABSL_RETURN_IF_ERROR(OfVariant(whole.status(), variant.name()));
    variant.mutable_passes()->Assign(whole->begin() + start_.passes_size(), whole->end());
    passes_.MergeFrom(variant.passes());
  }
  return absl::OkStatus();
}

absl::Status JobRequest::AddFiles(const google::protobuf::RepeatedPtrField<v1::File>& files,
                                  bool more) {
  for (const v1::File& file : files) ABSL_RETURN_IF_ERROR(AddFile(file));
  if (!more) ABSL_RETURN_IF_ERROR(CheckWhole());
  expects_files_ = more;
  return absl::OkStatus();
}

bool JobRequest::has_samples() const {
  return std::ranges::count(files_, v1::FILE_ROLE_SAMPLE, &v1::File::role) > 0;
}

absl::Status JobRequest::CheckWhole() const {
  ABSL_RETURN_IF_ERROR(ValidateStart(start_, has_samples()));
  if (!model_index_) {
    return Error(Reason::kProtocolMisuse, "no file in the list has the role FILE_ROLE_MODEL.");
  }
  if (task() == v1::TASK_COMPARE && !other_index_) {
    return Error(Reason::kProtocolMisuse,
                 "no file in the list has the role FILE_ROLE_OTHER_MODEL.");
  }
  return has_samples() ? absl::OkStatus() : CheckNeedsNoSamples(passes_, capabilities_);
}

absl::Status JobRequest::AddFile(v1::File file) {
  name_bytes_ += file.name().size();
  if (files_.size() >= capabilities_.limits().max_files() || name_bytes_ > kMaxNameBytes) {
    return Error(Reason::kLimitExceeded, "a job may have ", capabilities_.limits().max_files(),
                 " files, with ", FormatSize(kMaxNameBytes),
                 " of names.\nSave the model with its tensors in one data file.");
  }
  if (file.size() > kMaxFileBytes) {
    return Error(Reason::kLimitExceeded, Quote(file.name()), " is said to have ",
                 FormatSize(file.size()), ", more than the limit of ", FormatSize(kMaxFileBytes),
                 ".");
  }
  file_bytes_ += file.size();
  if (!skips_withheld_ || IsOnlyRun(file)) file.clear_withheld();
  ABSL_RETURN_IF_ERROR(CheckWithheld(file));
  size_on_disk_ += SizeOnDisk(file.size(), WithheldOf(file));
  if (const uint64_t limit = capabilities_.limits().max_upload_bytes();
      limit > 0 && file_bytes_ > limit) {
    return Error(Reason::kLimitExceeded, "the input has more than the limit of ", FormatSize(limit),
                 ".\nConvert it locally, or have the server's --max-upload raised.");
  }
  const bool is_other = IsOfOtherModel(file);
  if (is_other && task() != v1::TASK_COMPARE) {
    return Error(Reason::kProtocolMisuse, "only TASK_COMPARE takes another model.");
  }
  if (file.role() == v1::FILE_ROLE_MODEL || file.role() == v1::FILE_ROLE_OTHER_MODEL) {
    std::optional<size_t>& index = is_other ? other_index_ : model_index_;
    if (index) return Error(Reason::kProtocolMisuse, "the list has more than one model.");
    index = files_.size();
    file.set_name(file.name().empty() ? "model" : Shorten(file.name(), NAME_MAX));
  } else if (file.role() == v1::FILE_ROLE_DATA || file.role() == v1::FILE_ROLE_OTHER_DATA) {
    ABSL_ASSIGN_OR_RETURN(*file.mutable_name(), NormalizeLocation(file.name()));
    if (!data_names_.emplace(is_other, file.name()).second) {
      return Error(Reason::kProtocolMisuse, "the data file ", Quote(file.name()),
                   " is listed twice.");
    }
  } else if (file.role() == v1::FILE_ROLE_PARTNER) {
    if (file.part() == v1::PART_UNSPECIFIED || !v1::Part_IsValid(file.part()) ||
        file.part() == start_.generation().part()) {
      return Error(Reason::kProtocolMisuse, "the partner ", Quote(file.name()),
                   " needs a part, and another than the job's own model has.");
    }
    ABSL_ASSIGN_OR_RETURN(*file.mutable_name(), NormalizeLocation(file.name()));
  } else if (file.role() == v1::FILE_ROLE_SAMPLE) {
    if (!absl::StrContains(file.name(), '/')) {
      return Error(Reason::kProtocolMisuse, "the sample ", Quote(file.name()),
                   " is not named SET/FILE.");
    }
  } else {
    return Error(Reason::kProtocolMisuse, Quote(file.name()),
                 " has no role that this server knows.");
  }
  file.DiscardUnknownFields();
  files_.push_back(std::move(file));
  return absl::OkStatus();
}

absl::Status JobRequest::CheckWithheld(const v1::File& file) {
  withheld_ranges_ += file.withheld_size();
  if (withheld_ranges_ > kMaxWithheldRanges) {
    return Error(Reason::kProtocolMisuse, "a list may withhold ", kMaxWithheldRanges, " ranges.");
  }
  for (uint64_t at = 0; const v1::Range& range : file.withheld()) {
    if (range.offset() < at || range.offset() > file.size() || range.size() == 0 ||
        range.size() > file.size() - range.offset()) {
      return Error(Reason::kProtocolMisuse, "what is withheld of ", Quote(file.name()),
                   " is not a list of ascending ranges within it.");
    }
    at = range.offset() + range.size();
  }
  return absl::OkStatus();
}

Demand JobRequest::DemandOf(const std::string& client, uint64_t quick_memory) const {
  uint64_t key =
      absl::HashOf(client, start_.output().SerializeAsString(), start_.has_verify(), task());
  for (const v1::Pass& pass : passes_) key = absl::HashOf(key, pass.SerializeAsString());
  for (const v1::File& file : files_) key = absl::HashOf(key, file.name(), file.size());
  const auto any_pass = [&](auto test) {
    return std::ranges::any_of(passes_,
                               [&](const v1::Pass& it) { return test(it, capabilities_); });
  };
  const bool is_verified = start_.has_verify() || task() == v1::TASK_COMPARE ||
                           (!start_.no_verify() && (has_samples() || any_pass(IsLossy)));
  // Running a model takes several copies of its weights, and more time than converting it.
  const uint64_t quick_size = quick_memory / (is_verified ? 16 : 4);
  return {.input = size_on_disk_,
          .allowance = start_.scratch_bytes(),
          .key = key,
          .client = client,
          .is_quick = quick_memory > 0 && !any_pass(RunsModel) && !start_.has_generation() &&
                      size_on_disk_ <= quick_size};
}

worker::v1::Job JobRequest::ToJob(const std::filesystem::path& inputs,
                                  const std::filesystem::path& outputs) const {
  worker::v1::Job job;
  *job.mutable_start() = start_;
  job.set_output_folder(outputs.native());
  *job.mutable_limits() = capabilities_.limits();
  // A model comes before its data.
  job.add_inputs();
  if (other_index_) job.add_other();
  for (size_t i = 0; i < files_.size(); ++i) {
    const v1::FileRole role = files_[i].role();
    auto& list = *(role == v1::FILE_ROLE_SAMPLE    ? job.mutable_samples()
                   : role == v1::FILE_ROLE_PARTNER ? job.mutable_partners()
                   : IsOfOtherModel(files_[i])     ? job.mutable_other()
                                                   : job.mutable_inputs());
    worker::v1::InputFile& input = i == model_index_ || i == other_index_ ? list[0] : *list.Add();
    input.set_name(files_[i].name());
    input.set_path(NumberedFile(inputs, i).native());
    input.set_part(files_[i].part());
    if (takes_copies_ && !IsOnlyRun(files_[i])) input.set_client_index(i);
    *input.mutable_withheld() = files_[i].withheld();
  }
  return job;
}

}  // namespace onnxmill

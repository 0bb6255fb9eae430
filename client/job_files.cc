#include "client/job_files.h"

#include <algorithm>
#include <climits>
#include <string>

#include "base/text.h"
#include "client/sample_files.h"
#include "client/store_output.h"
#include "files/location.h"
#include "files/neighbours.h"
#include "protocol/start.h"

namespace onnxmill::client {
namespace {

absl::Status CheckNotOverwriting(const std::filesystem::path& target,
                                 std::span<const ModelFile> inputs) {
  if (target.filename().native().size() > NAME_MAX) {
    return Error(Reason::kBadPath, "the file name ", Quote(target.filename().native()),
                 " is too long.\nGive the output a shorter name, or a shorter `data_name`.");
  }
  const absl::StatusOr<FileStamp> stamp =
      IsUrl(target) ? FileStamp{.url = target} : StampOf(target);
  if (!stamp.ok()) return absl::OkStatus();
  for (const ModelFile& input : inputs) {
    if (!stamp->IsSameFile(input.stamp)) continue;
    return Error(Reason::kBadPath, "the output would overwrite ", Quote(target.native()),
                 ", which the input needs.\nWrite to another name or folder, or give `data_name`.");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<JobFiles> JobFiles::Open(const Job& job) {
  const v1::Task task = job.start.task();
  JobFiles files;
  files.start_ = job.start;
  ABSL_RETURN_IF_ERROR(ValidateStart(job.start, !job.samples.empty()));
  ABSL_ASSIGN_OR_RETURN(files.inputs_,
                        FindModelFiles(job.input, task == v1::TASK_INSPECT ? MissingData::kLeaveOut
                                                                           : MissingData::kRefuse));
  if (task == v1::TASK_COMPARE) {
    ABSL_ASSIGN_OR_RETURN(files.other_, FindModelFiles(job.target));
  }
  for (const auto& [part, path] : job.partners) {
    ABSL_ASSIGN_OR_RETURN(files.partners_[part], FindModelFiles(path));
  }
  ABSL_ASSIGN_OR_RETURN(files.samples_, FindSampleFiles(job.samples));
  files.warning_ = WarningAboutSamples(job.samples);
  if (task == v1::TASK_UNSPECIFIED) ABSL_RETURN_IF_ERROR(files.OpenOutput(job.target));
  return files;
}

absl::Status JobFiles::OpenOutput(const std::filesystem::path& target) {
  target_ = target;
  if (IsUrl(target)) {
    ABSL_RETURN_IF_ERROR(CheckStoreTakes(target));
  } else {
    ABSL_ASSIGN_OR_RETURN(StagedOutput output, StagedOutput::Create(target));
    output_.emplace(std::move(output));
  }
  start_.mutable_output()->set_base_name(target.filename().native());
  ABSL_ASSIGN_OR_RETURN(settings_, SettingsOfResults(start_.output(), start_.variants()));
  std::vector<OutputName> expected;
  for (const v1::OutputSettings& result : settings_) {
    expected.push_back({result.base_name(), true});
    // The job's own result may replace the model file: that is a conversion in place.
    const size_t replaceable = &result == &settings_.front() ? 1 : 0;
    ABSL_RETURN_IF_ERROR(
        CheckNotOverwriting(PathOf(result.base_name()), std::span(inputs_).subspan(replaceable)));
    if (result.external_data() == v1::EXTERNAL_DATA_ALWAYS ||
        (result.external_data() == v1::EXTERNAL_DATA_AUTO && inputs_.size() > 1)) {
      ABSL_RETURN_IF_ERROR(CheckNotOverwriting(PathOf(result.data_name()), inputs_));
      expected.push_back({result.data_name(), false});
    }
  }
  return output_ ? CheckSparesNeighbours(output_->target_folder(), expected) : absl::OkStatus();
}

absl::Status JobFiles::CheckInputs() const {
  for (const auto* files : {&inputs_, &other_}) {
    for (const ModelFile& file : *files) ABSL_RETURN_IF_ERROR(CheckUnchanged(file));
  }
  // A sample stands by itself, so it is enough that a store gave all of one version.
  for (const ModelFile& file : samples_) {
    if (!IsUrl(file.path)) ABSL_RETURN_IF_ERROR(CheckUnchanged(file));
  }
  for (const auto& [part, files] : partners_) {
    for (const ModelFile& file : files) ABSL_RETURN_IF_ERROR(CheckUnchanged(file));
  }
  return absl::OkStatus();
}

void JobFiles::AddWarnings(v1::Report& report) const {
  if (!warning_) return;
  converts() ? report.add_warnings(*warning_)
             : report.mutable_verification()->add_warnings(*warning_);
}

absl::Status JobFiles::ClearStaging() const {
  if (!output_) return absl::OkStatus();
  std::error_code error;
  for (size_t i = 0; std::filesystem::remove(NumberedFile(staging_folder(), i), error);) ++i;
  return error ? FileError(error.value(), "clear", staging_folder().native()) : absl::OkStatus();
}

absl::Status JobFiles::CheckOutputs(std::span<const v1::File> files) const {
  const auto unexpected = [](std::string_view what) {
    return Error(Reason::kInternal, "the server's list of output files ", what, ".");
  };
  if (files.empty() || files.front().role() != v1::FILE_ROLE_MODEL) {
    return unexpected("does not begin with the model");
  }
  if (std::cmp_not_equal(std::ranges::count(files, v1::FILE_ROLE_MODEL, &v1::File::role),
                         settings_.size())) {
    return unexpected("has another number of models than was asked for");
  }
  auto result = settings_.begin();
  for (size_t index = 0; const v1::File& file : files.subspan(1)) {
    const bool is_model = file.role() == v1::FILE_ROLE_MODEL;
    if (is_model) {
      ++result;
      index = 0;
    }
    const bool is_allowed = is_model || (result->external_data() != v1::EXTERNAL_DATA_NEVER &&
                                         (index == 0 || result->max_data_file_bytes() > 0));
    if (!is_allowed || file.name() != (is_model ? result->base_name()
                                                : DataFileName(result->data_name(), index++))) {
      return unexpected(absl::StrCat("has ", Quote(file.name()), ", which was not asked for"));
    }
    ABSL_RETURN_IF_ERROR(CheckNotOverwriting(PathOf(file.name()), inputs_));
  }
  return absl::OkStatus();
}

absl::Status JobFiles::Commit(std::span<const v1::File> files, const Job& job) const {
  ABSL_RETURN_IF_ERROR(CheckOutputs(files));
  ABSL_RETURN_IF_ERROR(CheckInputs());
  std::vector<OutputName> names = {{settings_.front().base_name(), true}};
  for (const v1::File& file : files.subspan(1)) {
    names.push_back({file.name(), file.role() == v1::FILE_ROLE_MODEL});
  }
  ABSL_RETURN_IF_ERROR(CheckSparesNeighbours(output_->target_folder(), names));
  ABSL_ASSIGN_OR_RETURN(std::vector<WrittenFile> written, output_->Commit(names));
  if (job.written != nullptr) *job.written = std::move(written);
  return absl::OkStatus();
}

absl::Status JobFiles::Commit(std::vector<PendingOutput> files, const Job& job) const {
  ABSL_RETURN_IF_ERROR(CheckInputs());
  if (job.pending != nullptr) {
    std::ranges::move(files, std::back_inserter(*job.pending));
    return absl::OkStatus();
  }
  ABSL_ASSIGN_OR_RETURN(Stores * stores, StoresFor(target_));
  ABSL_ASSIGN_OR_RETURN(std::vector<WrittenFile> written, stores->Commit(files));
  if (job.written != nullptr) *job.written = std::move(written);
  return absl::OkStatus();
}

}  // namespace onnxmill::client

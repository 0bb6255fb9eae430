#include "tests/support/jobs.h"

#include "files/model_files.h"
#include "files/staged_output.h"
#include "protocol/chain_parser.h"

namespace onnxmill {

google::protobuf::RepeatedPtrField<worker::v1::InputFile> AsInputFiles(
    std::span<const ModelFile> files) {
  google::protobuf::RepeatedPtrField<worker::v1::InputFile> list;
  for (const ModelFile& file : files) {
    worker::v1::InputFile& entry = *list.Add();
    entry.set_name(file.name);
    entry.set_path(file.path.native());
  }
  return list;
}

absl::StatusOr<v1::Report> ConvertFile(const std::filesystem::path& input,
                                       const std::filesystem::path& output,
                                       const JobSettings& settings) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelFile> files, FindModelFiles(input));
  ABSL_ASSIGN_OR_RETURN(const StagedOutput staged, StagedOutput::Create(output));
  worker::v1::Job job;
  job.MergeFrom(settings.more);
  *job.mutable_inputs() = AsInputFiles(files);
  ABSL_ASSIGN_OR_RETURN(*job.mutable_start()->mutable_passes(), ParseChain(settings.chain));
  job.mutable_start()->mutable_output()->set_base_name(output.filename().native());
  job.mutable_start()->mutable_output()->set_external_data(settings.external_data);
  job.mutable_start()->mutable_output()->set_max_data_file_bytes(settings.max_data_file_bytes);
  job.set_output_folder(staged.folder().native());
  job.set_threads(settings.threads);

  ABSL_ASSIGN_OR_RETURN(const worker::v1::JobResult result,
                        RunJob(job, settings.passes, settings.on_progress));
  std::vector<OutputName> names;
  for (const v1::File& file : result.files()) {
    names.push_back({file.name(), file.role() == v1::FILE_ROLE_MODEL});
  }
  ABSL_RETURN_IF_ERROR(staged.Commit(names).status());
  return result.report();
}

}  // namespace onnxmill

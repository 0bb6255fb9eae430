#include "client/checksums.h"

#include <vector>

#include "base/parallel.h"
#include "client/sha256.h"

namespace onnxmill::client {

absl::Status AddChecksums(const JobFiles& files, std::span<const v1::File> outputs,
                          std::span<const std::string> output_sums, const std::stop_token& stop,
                          v1::Report& report) {
  struct Entry {
    ModelFile file;
    google::protobuf::Map<std::string, std::string>* table;
    std::string sum;
  };
  std::vector<Entry> entries;
  for (const ModelFile& file : files.inputs()) {
    entries.push_back({file, report.mutable_input()->mutable_sha256()});
  }
  for (const ModelFile& file : files.samples()) {
    entries.push_back({file, report.mutable_samples_sha256()});
  }
  v1::Report* result = &report;
  for (int variants = 0, index = 0; const v1::File& file : outputs) {
    if (index > 0 && file.role() == v1::FILE_ROLE_MODEL) {
      result = report.mutable_variants(variants++);
    }
    auto* table = result->mutable_output()->mutable_sha256();
    if (output_sums.empty()) {
      const std::filesystem::path path = NumberedFile(files.staging_folder(), index++);
      entries.push_back({{file.name(), path, {.size = file.size()}}, table});
    } else {
      (*table)[file.name()] = output_sums[index++];
    }
  }
  ABSL_RETURN_IF_ERROR(ParallelFor(DefaultThreads(), entries.size(), [&](size_t i) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(entries[i].sum, Sha256Of(entries[i].file, stop));
    return absl::OkStatus();
  }));
  for (const Entry& entry : entries) (*entry.table)[entry.file.name] = entry.sum;
  return absl::OkStatus();
}

}  // namespace onnxmill::client

#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/error.h"
#include "onnxmill/v1/service.pb.h"
#include "onnxmill/worker/v1/worker.pb.h"
#include "protocol/variants.h"
#include "server/line.h"

namespace onnxmill {

// What a client asks for before its first chunk, checked as it arrives.
class JobRequest {
 public:
  // `capabilities` must outlive this object.
  explicit JobRequest(const v1::Capabilities& capabilities) : capabilities_(capabilities) {}

  // Takes the stream's next message, until is_complete().
  absl::Status Add(const v1::ConvertRequest& message);
  bool is_complete() const { return started_ && !expects_files_; }

  // In the client's order, under normalized names.
  const std::vector<v1::File>& files() const { return files_; }
  // The job's, then those of each variant.
  const Chain& passes() const { return passes_; }
  const Chain& shared_passes() const { return start_.passes(); }
  const Variants& variants() const { return start_.variants(); }
  v1::Task task() const { return start_.task(); }

  // `quick_memory` is that of the quick worker, or 0.
  Demand DemandOf(const std::string& client, uint64_t quick_memory) const;
  // Whether the client is to leave out what it offered to. If not, files() have no such ranges.
  bool skips_withheld() const { return skips_withheld_ && withheld_ranges_ > 0; }

  // The job, for files() received as numbered files into `inputs`.
  worker::v1::Job ToJob(const std::filesystem::path& inputs,
                        const std::filesystem::path& outputs) const;

 private:
  absl::Status TakeChains();
  absl::Status AddFiles(const google::protobuf::RepeatedPtrField<v1::File>& files, bool more);
  absl::Status AddFile(v1::File file);
  bool has_samples() const;
  absl::Status CheckWhole() const;
  absl::Status CheckWithheld(const v1::File& file);

  const v1::Capabilities& capabilities_;
  bool started_ = false;
  bool expects_files_ = false;
  bool takes_copies_ = false;
  bool skips_withheld_ = false;
  uint64_t withheld_ranges_ = 0;
  Chain passes_;
  v1::Start start_;  // Without its files, and with every default of its passes.
  std::vector<v1::File> files_;
  std::optional<size_t> model_index_;
  std::optional<size_t> other_index_;
  // Each with whether it belongs to the other model.
  absl::flat_hash_set<std::pair<bool, std::string>> data_names_;
  uint64_t name_bytes_ = 0;
  uint64_t file_bytes_ = 0;
  uint64_t size_on_disk_ = 0;
};

}  // namespace onnxmill

#include "protocol/start.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/text.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "protocol/chain_validation.h"
#include "protocol/verification.h"

namespace onnxmill {

absl::Status ValidateStart(const v1::Start& start, bool has_samples) {
  if (!v1::Task_IsValid(start.task())) {
    return Error(Reason::kProtocolMisuse, "the task is not one that this server knows.");
  }
  if (const v1::Part part = start.generation().part();
      !v1::Part_IsValid(part) || part == v1::PART_OTHER_DECODER) {
    return Error(Reason::kProtocolMisuse, "the job's own model cannot have that part.");
  }
  if (const double share = start.generation().share_of_partners();
      std::isnan(share) || share < 0 || share >= 1) {
    return Error(Reason::kProtocolMisuse, "the share of partners has to be from 0 to below 1.");
  }
  if (start.task() != v1::TASK_UNSPECIFIED && start.passes_size() + start.variants_size() > 0) {
    return Error(Reason::kProtocolMisuse, "only a conversion has passes.");
  }
  if (start.no_verify() && start.has_verify()) {
    return Error(Reason::kBadUsage, "`no_verify` cannot go with `verify` or one of its settings.");
  }
  for (const auto& [name, size] : start.trials().dims()) {
    if (size < 0) return Error(Reason::kBadUsage, "`dims` ", Quote(name), " cannot be ", size, ".");
  }
  if (has_samples && !start.trials().dims().empty()) {
    return Error(Reason::kBadUsage,
                 "`dims` is for made-up inputs, and `samples` have their own sizes.");
  }
  const v1::OutputSettings& output = start.output();
  const bool names_data =
      !output.data_name().empty() && output.data_name() != output.base_name() + ".data";
  if (output.external_data() == v1::EXTERNAL_DATA_NEVER &&
      (names_data || output.max_data_file_bytes() > 0)) {
    return Error(Reason::kBadUsage,
                 "`external_data` never writes no data file for `data_name` or "
                 "`max_data_file_bytes`.");
  }
  return ValidateTolerance(start.verify().tolerance());
}

std::string CanonicalBytesOf(const v1::Start& start) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    std::ignore = start.SerializeToCodedStream(&coded);  // A string has room.
  }
  return bytes;
}

bool CanSkipWeights(const v1::Start& start, const v1::Capabilities& capabilities) {
  const auto reads_weights = [&](const Chain& chain) {
    return std::ranges::any_of(chain, [&](const v1::Pass& pass) {
      const absl::StatusOr<const v1::PassInfo*> info = FindPassInfo(pass.name(), capabilities);
      return info.ok() && (*info)->reads_weights();
    });
  };
  return start.task() != v1::TASK_COMPARE && !start.has_verify() &&
         !reads_weights(start.passes()) &&
         std::ranges::none_of(start.variants(),
                              [&](const v1::Variant& it) { return reads_weights(it.passes()); });
}

}  // namespace onnxmill

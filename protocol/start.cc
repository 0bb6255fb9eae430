#include "protocol/start.h"

#include <cmath>

#include "base/text.h"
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

}  // namespace onnxmill

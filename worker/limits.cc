#include "worker/limits.h"

#include "base/size.h"
#include "protocol/message_parts.h"

namespace onnxmill {

GraphLimits GraphLimitsOf(const v1::Limits& limits) {
  return {.max_bytes = limits.max_graph_bytes(), .max_nodes = limits.max_nodes()};
}

absl::Status CheckTensorBytes(const v1::ModelSummary& input, const v1::Limits& limits) {
  uint64_t total = 0;
  for (const auto& [type, bytes] : input.tensor_bytes()) total += bytes;
  if (limits.max_upload_bytes() == 0 || total <= limits.max_upload_bytes()) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the model's tensors add up to ", FormatSize(total),
               ", more than the limit of ", FormatSize(limits.max_upload_bytes()),
               ".\nConvert it locally, or have the server's --max-upload raised.");
}

absl::Status CheckNodes(const Model& model, std::string_view last_pass, const v1::Limits& limits) {
  if (limits.max_nodes() == 0) return absl::OkStatus();
  const absl::Status status = GraphLimitsOf(limits).CheckNodes(model.node_count());
  return status.ok() ? status : WithContext(status, absl::StrCat("after ", last_pass));
}

absl::StatusOr<uint64_t> CheckOutputBytes(const Layout& layout, uint64_t earlier_bytes,
                                          const v1::Limits& limits) {
  uint64_t total = earlier_bytes;
  uint64_t on_disk = 0;
  for (const FileLayout& file : layout.files) {
    total += file.size;
    on_disk += SizeOnDisk(file.size, file.skipped);
  }
  if (limits.max_output_bytes() == 0 || total <= limits.max_output_bytes()) return on_disk;
  return Error(Reason::kLimitExceeded, "the output would have ", FormatSize(total),
               ", more than the limit of ", FormatSize(limits.max_output_bytes()),
               ".\nConvert it locally, or have the server's --max-output raised.");
}

}  // namespace onnxmill

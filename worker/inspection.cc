#include "worker/inspection.h"

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "engine/ir/types.h"
#include "engine/onnx/checker.h"
#include "worker/job_inputs.h"
#include "worker/report.h"

namespace onnxmill {
namespace {

constexpr size_t kLargestTensors = 10;
constexpr size_t kMaxFaults = 100;

// Exact where a string field can hold it.
std::string Utf8(std::string_view text) {
  return IsUtf8(text) ? std::string(text) : Printable(text);
}

void AddHeader(const onnx::ModelProto& header, v1::Inspection& inspection) {
  inspection.set_ir_version(header.ir_version());
  inspection.set_producer(
      Utf8(absl::StripAsciiWhitespace(header.producer_name() + " " + header.producer_version())));
  for (const onnx::OperatorSetIdProto& import : header.opset_import()) {
    (*inspection.mutable_opsets())[import.domain().empty() ? "ai.onnx" : Utf8(import.domain())] =
        import.version();
  }
  for (const onnx::StringStringEntryProto& entry : header.metadata_props()) {
    (*inspection.mutable_metadata())[Utf8(entry.key())] = Utf8(entry.value());
  }
}

void AddPorts(const Graph& graph, Role role, google::protobuf::RepeatedPtrField<v1::Port>& ports) {
  for (const Declaration& entry : graph.declarations(role)) {
    v1::Port& port = *ports.Add();
    port.set_name(Utf8(entry.value->name()));
    port.set_type(Utf8(FormatType(entry.proto.type())));
    port.set_has_default(entry.value->is_initializer());
  }
}

void AddLargestTensors(const Model& model, v1::Inspection& inspection) {
  std::vector<std::pair<const Value*, Tensor>> stored;
  for (const Graph* graph : model.AllGraphs()) {
    for (const Value* value : graph->values()) {
      if (const std::optional<Tensor> tensor = value->stored()) stored.emplace_back(value, *tensor);
    }
  }
  std::ranges::stable_sort(stored, std::greater(),
                           [](const auto& entry) { return entry.second.byte_size(); });
  for (const auto& [value, tensor] :
       std::span(stored).first(std::min(stored.size(), kLargestTensors))) {
    v1::StoredTensor& entry = *inspection.add_largest_tensors();
    entry.set_name(Utf8(value->name()));
    entry.set_type(FormatType(tensor));
    entry.set_bytes(tensor.byte_size());
  }
}

void AddDataFiles(const DataFileUses& uses, std::span<const ModelFile> found,
                  v1::Inspection& inspection) {
  absl::flat_hash_map<std::string_view, uint64_t> sizes;
  for (const ModelFile& file : found) sizes[file.name] = file.stamp.size;
  inspection.set_has_external_data(!uses.empty());
  for (const auto& [location, use] : uses) {
    v1::DataFile& file = *inspection.add_data_files();
    file.set_location(location);
    file.set_tensors(use.tensors);
    file.set_needed_bytes(use.needed_bytes);
    file.set_found(sizes.contains(location));
    file.set_complete(file.found() && sizes[location] >= use.needed_bytes);
  }
}

}  // namespace

absl::StatusOr<worker::v1::JobResult> InspectModel(const worker::v1::Job& job) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelFile> files, FindFiles(job.inputs()));
  Spill spill(std::filesystem::path(job.output_folder()) / "spill");
  ABSL_ASSIGN_OR_RETURN(const LoadedModel loaded, ReadModel(files, spill, MissingData::kLeaveOut));
  const Model& model = loaded.model;

  worker::v1::JobResult result;
  v1::Inspection& inspection = *result.mutable_inspection();
  const v1::ModelSummary summary = Summarize(loaded, files);
  inspection.set_bytes(summary.bytes());
  inspection.set_nodes(summary.nodes());
  *inspection.mutable_tensor_bytes() = summary.tensor_bytes();
  inspection.set_functions(model.functions().size());
  AddHeader(model.header(), inspection);
  AddPorts(model.graph(), Role::kInput, *inspection.mutable_inputs());
  AddPorts(model.graph(), Role::kOutput, *inspection.mutable_outputs());
  for (const Node& node : model.AllNodes()) {
    const std::string prefix = IsDefaultDomain(node.domain()) ? "" : node.domain() + ".";
    ++(*inspection.mutable_operators())[Utf8(prefix + node.op_type())];
  }
  AddLargestTensors(model, inspection);
  AddDataFiles(loaded.data_files, std::span(files).subspan(1), inspection);

  ABSL_ASSIGN_OR_RETURN(const std::vector<Fault> faults, FindFaults(model));
  inspection.set_valid(faults.empty());
  for (const Fault& fault : std::span(faults).first(std::min(faults.size(), kMaxFaults))) {
    if (std::ranges::count(inspection.faults(), fault.message) == 0) {
      inspection.add_faults(fault.message);
    }
  }
  return result;
}

}  // namespace onnxmill

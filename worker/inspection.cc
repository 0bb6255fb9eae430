#include "worker/inspection.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "engine/analysis/workload.h"
#include "engine/ir/types.h"
#include "engine/onnx/call_onnx_api.h"
#include "engine/onnx/checker.h"
#include "engine/rewrite/inlining.h"
#include "worker/job_context.h"
#include "worker/limits.h"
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

// Gives each dynamic dimension of the inputs the size that `asked` has for it, or else 1.
absl::Status FixInputs(Model& model, const google::protobuf::Map<std::string, int64_t>& asked,
                       v1::Inspection& inspection) {
  std::set<std::string> names;
  const auto size_of = [&](const std::string& name) {
    names.insert(name);
    const auto found = asked.find(Utf8(name));
    return (*inspection.mutable_multiply_add_dims())[Utf8(name)] =
               found != asked.end() ? found->second : 1;
  };
  for (Declaration& input : model.graph().declarations(Role::kInput)) {
    onnx::TensorShapeProto* shape = MutableShape(*input.proto.mutable_type());
    for (int axis = 0; shape != nullptr && axis < shape->dim_size(); ++axis) {
      DeclaredDim& dim = *shape->mutable_dim(axis);
      if (FixedSize(dim)) continue;
      dim.set_dim_value(SymbolOf(dim).empty()
                            ? size_of(absl::StrCat(input.value->name(), "[", axis, "]"))
                            : EvaluateSymbol(SymbolOf(dim), size_of));
    }
  }
  for (const auto& [name, size] : asked) {
    if (names.contains(name)) continue;
    return Error(Reason::kBadUsage, "`dims` names ", Quote(name),
                 ", which no input has.\nThe dynamic dimensions are: ",
                 QuoteList(std::vector(names.begin(), names.end())), ".");
  }
  return absl::OkStatus();
}

// It edits the model, and a constant that cannot be read only leaves layers uncounted.
absl::Status AddWorkload(Model& model, const v1::Trials& trials, Spill& spill,
                         v1::Inspection& inspection) {
  inspection.set_parameters(CountParameters(model));
  ABSL_RETURN_IF_ERROR(FixInputs(model, trials.dims(), inspection));
  const Execution execution;
  EditContext context(execution, spill);
  if (!model.functions().empty()) {
    // On a copy, because a failure leaves it half-edited.
    Model flat = model.Clone();
    if (InlineCalls(flat, context).ok()) model = std::move(flat);
  }
  const Workload workload =
      MeasureWorkload(model, Analysis::OfModel(model, context.reader(), Hints::kShapes));
  inspection.set_multiply_adds(workload.multiply_adds);
  inspection.set_uncounted_layers(workload.uncounted_layers);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<worker::v1::JobResult> InspectModel(const worker::v1::Job& job,
                                                   const ReserveSpace& reserve) {
  const ProgressSink unshown = [](const v1::Progress&) {};
  JobContext context(job, unshown, reserve);
  ABSL_RETURN_IF_ERROR(context.Open());
  const std::vector<ModelFile>& files = context.inputs;
  ABSL_ASSIGN_OR_RETURN(LoadedModel loaded, ReadModel(files, context.spill, MissingData::kLeaveOut,
                                                      GraphLimitsOf(job.limits())));
  Model& model = loaded.model;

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
    ++(*inspection.mutable_operators())[Utf8(node.full_type())];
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
  ABSL_RETURN_IF_ERROR(AddWorkload(model, job.start().trials(), context.spill, inspection));
  ABSL_RETURN_IF_ERROR(context.CheckNothingWasMissed());
  return result;
}

}  // namespace onnxmill

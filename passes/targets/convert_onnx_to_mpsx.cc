// Writes the dialect of ONNX that the MPSX runtime loads fastest on Apple devices.
//
//   depthwise W[C, 1, h, w]  ->  W[1, C, h, w],  producer_name = "MPSX"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "engine/rewrite/rounded_tensors.h"
#include "engine/tensor/float_scan.h"
#include "engine/tensor/kernels.h"
#include "engine/tensor/permuted_payload.h"
#include "passes/cleanup/cleanup.h"
#include "passes/precision/precision.h"
#include "passes/targets/mpsx_advice.h"
#include "passes/targets/mpsx_support.h"

namespace onnxmill {
namespace {

constexpr std::string_view kProducer = "MPSX";
constexpr std::string_view kToGoOn =
    "\nTo write it all the same, give --no-strict, or strict=false.";

absl::Status ReportProblems(const Model& model, PassContext& context) {
  std::vector<std::string> problems =
      FindMpsxProblems(model, Analysis::OfModel(model, context.reader(), Hints::kShapes));
  context.Note("problems", std::ssize(problems));
  if (problems.empty()) return absl::OkStatus();
  const size_t count = problems.size();
  // It comes first, because long lists are cut.
  if (std::string advice = AdviceForMpsx(model, count, context); !advice.empty()) {
    problems.insert(problems.begin(), std::move(advice));
  }
  if (context.options().Bool("strict")) {
    problems.resize(std::min<size_t>(problems.size(), 5));
    return Error(Reason::kCannotConvert, Plural(count, "problem"), ".\n",
                 absl::StrJoin(problems, "\n"), kToGoOn);
  }
  for (std::string& problem : problems) context.Warn(std::move(problem));
  return absl::OkStatus();
}

Tensor SwapFirstAxes(const Tensor& weight, const Permuter& permuter, PassContext& context) {
  const std::span<const int64_t> dims = weight.dims();
  const PayloadPtr swapped = context.reader().Take(permuter.Permute(
      weight.payload(), RawSize(weight.type(), 1), dims, Ints{1, 0, 2, 3}, context.spill()));
  return swapped != nullptr
             ? Tensor(weight.type(), Ints{dims[1], dims[0], dims[2], dims[3]}, swapped)
             : weight;
}

void TransposeDepthwiseWeights(Model& model, PassContext& context) {
  const Permuter permuter;
  for (Graph* graph : model.AllGraphs()) {
    for (Value* weight : graph->initializers()) {
      std::vector<Node*> convs;
      for (const Use& use : weight->uses()) {
        if (use.index == 1 && IsDepthwiseForMpsx(*use.node)) convs.push_back(use.node);
      }
      const std::optional<Tensor> tensor = weight->initializer();
      if (convs.empty() || !tensor) continue;
      context.Count("weights_transposed");
      if (convs.size() == weight->uses().size() && !weight->is_output()) {
        graph->SetInitializer(*weight, SwapFirstAxes(*tensor, permuter, context));
        continue;
      }
      Value& copy = graph->NewValue(weight->name() + "_depthwise");
      graph->SetInitializer(copy, SwapFirstAxes(*tensor, permuter, context));
      for (Node* conv : convs) conv->set_input(1, &copy);
      context.Count("weights_copied");
    }
  }
}

absl::Status Halve(Model& model, PassContext& context) {
  const std::vector<StorageCandidate> weights = FloatInitializers(model);
  ABSL_ASSIGN_OR_RETURN(const std::vector<float> magnitudes,
                        MaxFiniteMagnitudes(PayloadsOf(weights), context.execution()));
  RoundedTensors halves(DataType::kFloat16, "weights_halved", context);
  for (size_t i = 0; const auto& [value, tensor] : weights) {
    if (const float magnitude = magnitudes[i++]; magnitude > kMaxFloat16) {
      if (context.options().Bool("strict")) {
        return Error(Reason::kCannotConvert, Quote(value->name()), " reaches ", magnitude,
                     ", which float16 would clamp to 65504.", kToGoOn);
      }
      context.Note("weights_saturated");
      context.Warn(absl::StrCat(Quote(value->name()), " reaches ", magnitude,
                                ", beyond float16, and now stops at 65504."));
    }
    value->graph().SetInitializer(*value, halves.Of(tensor, value->name()));
  }
  for (const Role role : {Role::kInput, Role::kOutput}) {
    for (Declaration& entry : model.graph().declarations(role)) {
      if (entry.proto.type().tensor_type().elem_type() != onnx::TensorProto::FLOAT) continue;
      entry.proto.mutable_type()->mutable_tensor_type()->set_elem_type(onnx::TensorProto::FLOAT16);
    }
  }
  return absl::OkStatus();
}

// The runtime reads tensors from raw_data alone, and a Constant from its `value` alone.
void UseRawData(Model& model) {
  for (Node& constant : model.AllNodes("Constant")) constant.UseTensorAttribute();
  model.EditTensors([](Tensor& tensor) {
    if (HasTypedContent(tensor.header())) tensor = tensor.With(tensor.type(), tensor.payload());
  });
}

void KeepOnlyWhatRuns(Model& model, PassContext& context) {
  StripDocStrings(model, true, context);
  model.RemoveTraining();
  for (Graph* graph : model.AllGraphs()) {
    graph->UndeclareIf(Role::kValueInfo, [](const Declaration&) { return true; });
    graph->annotations().clear();
  }
  onnx::ModelProto header;
  header.set_ir_version(model.ir_version());
  header.set_producer_name(kProducer);
  *header.mutable_opset_import() = model.header().opset_import();
  model.header() = std::move(header);
}

absl::Status ConvertOnnxToMpsx(Model& model, PassContext& context) {
  if (model.header().producer_name() == kProducer) {
    context.Warn("the model is MPSX already, and passes through unchanged.");
    return absl::OkStatus();
  }
  ABSL_RETURN_IF_ERROR(ReportProblems(model, context));
  KeepOnlyWhatRuns(model, context);
  TransposeDepthwiseWeights(model, context);
  if (context.options().Bool("half")) ABSL_RETURN_IF_ERROR(Halve(model, context));
  UseRawData(model);
  context.Count("converted");
  return absl::OkStatus();
}

}  // namespace

PassDescriptor ConvertOnnxToMpsxPass() {
  return {
      .name = "convert_onnx_to_mpsx",
      .summary = "Write the model for the MPSX runtime on Apple devices.",
      .details =
          "Transposes depthwise weights, and removes doc strings, value_info and metadata. It "
          "refuses a node that the runtime would reject or misread, and suggests a chain that "
          "would mend those it can. The result is always one file, and is not standard ONNX, so no "
          "pass may follow.",
      .options = {{"half", OptionType::kBool, "Make inputs, outputs and initializers float16.",
                   "false"},
                  {"strict", OptionType::kBool,
                   "Fail on what the runtime would reject or misread, and on a value that float16 "
                   "would clamp. If false, each is a warning.",
                   "true"}},
      .reads_weights = true,
      .leaves_onnx = true,
      .run = ConvertOnnxToMpsx,
  };
}

}  // namespace onnxmill

#include "passes/optimize/parts.h"

#include <algorithm>

#include "base/error.h"
#include "base/size.h"
#include "passes/registry.h"
#include "passes/simplify/simplify.h"
#include "passes/versions/versions.h"

namespace onnxmill {
namespace {

// Old exporters list every weight as an input too, and no runtime then optimizes those.
bool ListsWeightsAsInputs(const Model& model) {
  return std::ranges::any_of(model.graph().inputs(), [](const Value* it) {
    return it->is_overridable() && it->initializer() && it->initializer()->is_big() &&
           it->initializer()->rank() > 1;
  });
}

absl::StatusOr<bool> GainsByOpset(const Model& model, int64_t opset, int64_t needed,
                                  const PassContext& context) {
  if (model.opset() == 0 || model.opset() >= opset) return false;
  Model raised = model.Clone();
  PassContext unreported = context.Aside();
  const absl::Status status = ConvertOpset(raised, opset, unreported);
  if (HasReason(status, Reason::kCannotConvert)) return false;
  ABSL_RETURN_IF_ERROR(status);
  if (model.opset() < needed) return true;
  Model plain = model.Clone();
  for (Model* it : {&raised, &plain}) ABSL_RETURN_IF_ERROR(TrySimplify(*it, context));
  return raised.node_count() < plain.node_count();
}

}  // namespace

absl::Status RunAsAPart(const v1::Pass& pass, Model& model, PassContext& context) {
  const std::vector<PassDescriptor> passes = AllPasses();
  const PassDescriptor& part = *std::ranges::find(passes, pass.name(), &PassDescriptor::name);
  PassOptions options;
  for (const v1::Option& option : pass.options()) options.Add(option.key(), option.value());
  for (const OptionDescriptor& it : part.options) {
    if (!it.default_value || options.Has(it.key)) continue;
    options.Add(std::string(it.key), it.type == OptionType::kSize
                                         ? absl::StrCat(*ParseSize(*it.default_value))
                                         : std::string(*it.default_value));
  }
  model.ForgetNames();
  PassOptions own = context.SwapOptions(std::move(options));
  const absl::Status status = part.run(model, context);
  context.SwapOptions(std::move(own));
  model.ForgetNames();
  return status;
}

absl::Status RunAndRecord(std::string_view pass, Model& model, Chain& chain, PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(const Chain parsed, ParseChain(pass));
  ABSL_RETURN_IF_ERROR(RunAsAPart(parsed[0], model, context));
  chain.MergeFrom(parsed);
  return absl::OkStatus();
}

absl::StatusOr<Chain> Streamline(Model& model, int64_t opset, int64_t needed,
                                 PassContext& context) {
  Chain chain;
  if (ListsWeightsAsInputs(model)) {
    context.Warn("the weights were listed as inputs too, and can no longer be fed.");
    ABSL_RETURN_IF_ERROR(RunAndRecord("remove_initializer_from_input", model, chain, context));
  }
  ABSL_ASSIGN_OR_RETURN(const bool gains, GainsByOpset(model, opset, needed, context));
  if (gains) {
    ABSL_RETURN_IF_ERROR(
        RunAndRecord(absl::StrCat("convert_opset(version=", opset, ")"), model, chain, context));
  }
  ABSL_RETURN_IF_ERROR(RunAndRecord("simplify", model, chain, context));
  return chain;
}

}  // namespace onnxmill

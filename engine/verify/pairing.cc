#include "engine/verify/pairing.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "base/text.h"
#include "engine/runtime/recording.h"
#include "engine/samples/made_up_inputs.h"

namespace onnxmill {
namespace {

// Also notes in `pairing` how many samples fill a batch that is fixed anew.
absl::Status TakeFixedSizes(ModelInput converted, ModelInput& original, Pairing& pairing) {
  const InterfaceChanges& changes = pairing.changes;
  if (const auto form = changes.images.find(original.name); form != changes.images.end()) {
    original.image = form->second;
    converted = converted.AsNormalized(form->second);
  }
  const auto batch = changes.batch_axes.find(original.name);
  original.is_stacked = batch != changes.batch_axes.end();
  if (!original.shape) original.shape = converted.shape;
  if (!converted.shape || converted.shape->dim_size() != original.shape->dim_size()) {
    return absl::OkStatus();
  }
  for (int axis = 0; axis < converted.shape->dim_size(); ++axis) {
    const int64_t size = converted.shape->dim(axis).dim_value();
    const int64_t before = original.shape->dim(axis).dim_value();
    if (size <= 0) continue;
    if (!original.is_stacked || axis != batch->second || before <= 0) {
      *original.shape->mutable_dim(axis) = converted.shape->dim(axis);
    } else if (size % before == 0) {
      pairing.rows = size / before;
    } else {
      return Error(Reason::kCannotConvert, "batches of ", before, " do not add up to one of ", size,
                   ".");
    }
  }
  return absl::OkStatus();
}

void FindScoresOfBoxes(std::span<PairedOutput> outputs) {
  const auto scores = std::ranges::find_if(outputs, [](const PairedOutput& it) {
    return it.role == v1::ROLE_LOGITS || it.role == v1::ROLE_SCORES ||
           (it.role == v1::ROLE_UNSPECIFIED && it.holds_confidences);
  });
  for (PairedOutput& output : outputs) {
    if (output.role == v1::ROLE_BOXES && scores != outputs.end()) {
      output.scored_by = scores->original;
    }
  }
}

absl::Status ChooseDecidingOutputs(const TrialSettings& trials, std::span<PairedOutput> outputs) {
  std::vector<std::string> names;
  for (PairedOutput& output : outputs) {
    output.decides = trials.outputs.empty() && output.fed_to.empty();
    names.push_back(output.name);
  }
  for (const std::string& pattern : trials.outputs) {
    bool matched = false;
    for (PairedOutput& output : outputs) {
      if (MatchesPattern(pattern, output.name) || NamesOutput(pattern, output.original, trials)) {
        matched = output.decides = true;
      }
    }
    if (matched) continue;
    return Error(Reason::kBadUsage, "`outputs` ", Quote(pattern),
                 " matches no output.\nThe model has ", QuoteList(names), ".");
  }
  if (std::ranges::none_of(outputs, &PairedOutput::decides)) {
    for (PairedOutput& output : outputs) output.decides = true;
  }
  for (PairedOutput& output : outputs) {
    output.is_only_carried = !output.decides && trials.outputs.empty();
  }
  return absl::OkStatus();
}

// An encoder is judged by the tokens that come of it. Its own output then counts as a cache does.
void AddFollower(const TrialSettings& trials, Pairing& pairing) {
  if (trials.recording == nullptr || !trials.recording->follower || pairing.rows > 1) return;
  const Follower& follower = *trials.recording->follower;
  const auto encoded = std::ranges::find(pairing.outputs, follower.encoded, &PairedOutput::name);
  if (encoded == pairing.outputs.end() || encoded->original != encoded->name) return;
  if (!trials.outputs.empty()) return;
  encoded->decides = false;
  encoded->fed_to = follower.input;
  encoded->is_only_carried = true;
  const std::string scores = absl::StrCat(kForTheFollower, follower.scores);
  pairing.outputs.push_back({{v1::ROLE_LOGITS}, scores, scores});
  for (const Value* input : follower.model.graph().inputs()) {
    const std::string name = absl::StrCat(kForTheFollower, input->name());
    pairing.sources[name] = name;
  }
}

}  // namespace

absl::StatusOr<Pairing> Pair(Model& original, const Model& converted, const TrialSettings& trials,
                             const OriginalNames& renamed, const InterfaceChanges& changes) {
  Graph& graph = original.graph();
  absl::flat_hash_map<std::string_view, Value*> by_name;
  for (Value* value : graph.values()) {
    if (value->is_defined()) by_name[value->name()] = value;
  }
  const auto counterpart = [&](const std::string& name) -> Value* {
    const auto old_name = renamed.find(name);
    const auto found = by_name.find(old_name != renamed.end() ? old_name->second : name);
    return found == by_name.end() ? nullptr : found->second;
  };
  const auto expose = [&](Value& value) {
    if (!value.is_output()) graph.Declare(Role::kOutput, value, {});
    return value.name();
  };

  Pairing pairing = {.changes = changes, .rows = changes.batch_axes.empty() ? 1 : kStackedSamples};
  ABSL_ASSIGN_OR_RETURN(pairing.original_inputs, InputsOf(original));
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelInput> inputs, InputsOf(converted));
  absl::flat_hash_map<std::string, ModelInput*> inputs_by_name;
  for (ModelInput& input : pairing.original_inputs) inputs_by_name[input.name] = &input;
  for (const ModelInput& input : inputs) {
    Value* source = counterpart(input.name);
    if (source != nullptr && inputs_by_name.contains(source->name())) {
      ABSL_RETURN_IF_ERROR(TakeFixedSizes(input, *inputs_by_name[source->name()], pairing));
      pairing.sources[input.name] = source->name();
    } else if (source != nullptr && !input.has_default) {
      pairing.sources[input.name] = expose(*source);
    } else if (!input.has_default) {
      return Error(Reason::kCannotConvert, "the first model has nothing named ", Quote(input.name),
                   ", which the second takes as an input.");
    }
  }
  for (const Declaration& output : converted.graph().declarations(Role::kOutput)) {
    Value* source = counterpart(output.value->name());
    const Node* producer = source != nullptr ? source->producer() : nullptr;
    if (producer != nullptr && producer->op_type() == "ZipMap" &&
        output.proto.type().has_tensor_type()) {
      source = producer->optional_input(0);
    }
    pairing.outputs.push_back(
        {source != nullptr ? RoleOf(*source, pairing.original_inputs) : OutputRole(),
         output.value->name(), source != nullptr ? expose(*source) : ""});
  }
  for (PairedOutput& output : pairing.outputs) {
    if (trials.recording == nullptr || !trials.recording->caches.contains(output.original)) {
      continue;
    }
    output.role = v1::ROLE_CACHE;
    output.fed_to = trials.recording->caches.at(output.original);
  }
  FindScoresOfBoxes(pairing.outputs);
  ABSL_RETURN_IF_ERROR(ChooseDecidingOutputs(trials, pairing.outputs));
  AddFollower(trials, pairing);
  return pairing;
}

bool NamesOutput(const std::string& pattern, const std::string& output,
                 const TrialSettings& trials) {
  const auto first = trials.renamed.find(output);
  return MatchesPattern(pattern, output) ||
         (first != trials.renamed.end() && MatchesPattern(pattern, first->second));
}

Pairing PairWithItself(const Model& model) {
  Pairing same;
  for (const Value* input : model.graph().inputs()) same.sources[input->name()] = input->name();
  for (const Value* output : model.graph().outputs()) {
    same.outputs.push_back({{}, output->name(), output->name()});
  }
  return same;
}

}  // namespace onnxmill

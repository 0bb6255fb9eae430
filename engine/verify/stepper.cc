#include "engine/verify/stepper.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "engine/runtime/isolation.h"
#include "engine/samples/roles.h"
#include "engine/samples/samples.h"
#include "engine/verify/reference.h"

namespace onnxmill {

absl::StatusOr<std::vector<Feeds>> Stepper::Run(const std::vector<Feeds>& all) const {
  const Selection selection = SelectionOf(all);
  Reference reference;
  const auto run = [&]() -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(reference, Reference::Of(runner_, selection, spill_));
    return absl::OkStatus();
  };
  const absl::Status status = RunIsolated(trials_, spill_, run, reference);
  if (HasReason(status, Reason::kCannotConvert)) {
    return Error(Reason::kBadSample, "the model does not run step by step on the samples: ",
                 Shorten(status.message(), 600));
  }
  ABSL_RETURN_IF_ERROR(status);
  std::vector<Feeds> outputs(all.size());
  for (size_t i = 0; i < all.size(); ++i) {
    for (const Value* output : model().graph().outputs()) {
      outputs[i].push_back({output->name(), reference.OutputOf(i, output->name())});
    }
  }
  return outputs;
}

void Stepper::Carry(const Feeds& outputs, const Stepper& next, Feeds& feeds) const {
  auto [names, is_new] = fed_to_.try_emplace(&next);
  if (is_new) {
    for (const Value* output : model().graph().outputs()) {
      names->second.push_back(RoleOf(*output, next.inputs_).fed_to);
    }
  }
  for (size_t i = 0; const std::string& name : names->second) {
    const std::vector<Tensor>& parts = outputs[i++].parts;
    if (!name.empty() && parts.size() == 1 && parts.front().byte_size() > 0) {
      SetFeed({name, parts}, feeds);
    }
  }
}

void SetFeed(NamedValue feed, Feeds& feeds) {
  const auto found = std::ranges::find(feeds, feed.name, &NamedValue::name);
  (found != feeds.end() ? *found : feeds.emplace_back()) = std::move(feed);
}

}  // namespace onnxmill

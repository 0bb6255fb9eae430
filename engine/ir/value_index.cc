#include "engine/ir/value_index.h"

#include <algorithm>

#include "base/text.h"

namespace onnxmill {

void ValueIndex::Add(std::span<Value* const> values) {
  for (Value* value : values) {
    if (by_name_.try_emplace(value->name(), value).second) values_.push_back(value);
  }
}

absl::StatusOr<Value*> ValueIndex::Find(std::string_view name) const {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  // Weights that are listed as inputs come last: they are rarely what was meant.
  std::vector<Value*> ordered = values_;
  std::ranges::stable_partition(ordered,
                                [](const Value* value) { return !value->is_initializer(); });
  std::vector<std::string> names;
  names.reserve(ordered.size());
  for (const Value* value : ordered) names.push_back(value->name());
  return UnknownName(what_, name, names);
}

absl::Status UnknownName(std::string_view what, std::string_view name,
                         std::span<const std::string> known) {
  static constexpr size_t kShown = 8;
  const std::string nearest =
      known.size() > kShown
          ? absl::StrCat("Did you mean ", Quote(NearestName(name, known).value_or("")), "? ")
          : "";
  return Error(Reason::kCannotConvert, "the model has no ", what, " named ", Quote(name), ".\n",
               nearest, "It has: ", QuoteList(known, kShown), ".");
}

}  // namespace onnxmill

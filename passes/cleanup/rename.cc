// Renames inputs and outputs, all at once, so that two can swap names.

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/text.h"
#include "engine/ir/value_index.h"
#include "passes/cleanup/vacate_names.h"
#include "passes/pass.h"

namespace onnxmill {
namespace {

absl::Status CheckNewNames(const PassOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const auto pairs, options.Pairs("from", "to"));
  for (const auto& [from, to] : pairs) {
    if (to.empty()) return Error(Reason::kBadOption, "the new name of ", Quote(from), " is empty.");
  }
  return absl::OkStatus();
}

absl::Status Rename(Model& model, PassContext& context) {
  Graph& graph = model.graph();
  ValueIndex signature("input or output", graph.inputs());
  signature.Add(graph.outputs());

  absl::flat_hash_map<const Value*, std::string> new_names;
  ABSL_ASSIGN_OR_RETURN(const auto pairs, context.options().Pairs("from", "to"));
  for (const auto& [from, to] : pairs) {
    ABSL_ASSIGN_OR_RETURN(const Value* value, signature.Find(from));
    if (!new_names.try_emplace(value, to).second) {
      return Error(Reason::kBadOption, Quote(from), " is renamed twice.");
    }
  }
  absl::flat_hash_map<std::string, const Value*> owners;
  for (const Value* value : signature.values()) {
    const std::string& name = new_names.try_emplace(value, value->name()).first->second;
    if (!owners.try_emplace(name, value).second) {
      return Error(Reason::kCannotConvert, "two inputs or outputs would be named ", Quote(name),
                   ".\nChoose another name, or rename the other one too.");
    }
  }

  std::vector<std::pair<Value*, std::string>> renames;
  absl::flat_hash_set<std::string> wanted;
  for (Value* value : signature.values()) {
    if (new_names[value] == value->name()) continue;
    renames.emplace_back(value, new_names[value]);
    wanted.insert(new_names[value]);
    context.NoteRename(value->name(), new_names[value]);
  }
  context.Count("renamed", renames.size());
  VacateNames(model, wanted, {signature.values().begin(), signature.values().end()}, context);
  model.RenameValues(renames);
  return absl::OkStatus();
}

}  // namespace

PassDescriptor RenamePass() {
  return {
      .name = "rename",
      .summary = "Rename inputs and outputs.",
      .details =
          "Names pair up in order: rename(from=input.1, to=image, from=495, to=scores). An "
          "inner value that has one of the new names gets a suffix.",
      .options = {{.key = "from",
                   .type = OptionType::kString,
                   .summary = "The name that it has.",
                   .repeated = true,
                   .required = true,
                   .check = CheckNewNames},
                  {.key = "to",
                   .type = OptionType::kString,
                   .summary = "Its new name.",
                   .repeated = true,
                   .required = true}},
      .ignores_operators = true,
      .run = Rename,
  };
}

}  // namespace onnxmill

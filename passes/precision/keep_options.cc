#include "passes/precision/keep_options.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "base/text.h"
#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

// Names in which * stands for any text. One that matches nothing is most likely a slip.
class NamePatterns {
 public:
  // `option` and `what` are for the error: "keep_node", "node".
  NamePatterns(std::string_view option, std::string_view what, std::vector<std::string> patterns)
      : option_(option), what_(what), patterns_(std::move(patterns)), matched_(patterns_.size()) {}

  bool Match(std::string_view name);
  absl::Status CheckAllMatched() const;

 private:
  std::string_view option_;
  std::string_view what_;
  std::vector<std::string> patterns_;
  std::vector<bool> matched_;
  std::vector<std::string> seen_;
};

bool NamePatterns::Match(std::string_view name) {
  if (patterns_.empty()) return false;
  seen_.emplace_back(name);
  bool any = false;
  for (size_t i = 0; i < patterns_.size(); ++i) {
    if (MatchesPattern(patterns_[i], name)) matched_[i] = any = true;
  }
  return any;
}

absl::Status NamePatterns::CheckAllMatched() const {
  for (size_t i = 0; i < patterns_.size(); ++i) {
    if (matched_[i]) continue;
    const std::optional<std::string> nearest = NearestName(patterns_[i], seen_);
    return Error(Reason::kCannotConvert, option_, "=", Quote(patterns_[i]), " matches no ", what_,
                 ".", nearest ? "\nThe nearest name is " + Quote(*nearest) + "." : "");
  }
  return absl::OkStatus();
}

}  // namespace

OptionDescriptor KeepOpOption() {
  return {.key = "keep_op",
          .type = OptionType::kString,
          .summary = "Leave the nodes of this operator as they are; * stands for any text.",
          .repeated = true};
}

OptionDescriptor KeepNodeOption() {
  return {.key = "keep_node",
          .type = OptionType::kString,
          .summary = "The same, by a node's name or by that of its first output.",
          .repeated = true};
}

absl::StatusOr<KeptNodes> NodesNamed(const Model& model, const PassOptions& options,
                                     std::string_view key) {
  NamePatterns names(key, "node of the model", options.Strings(key));
  KeptNodes named;
  for (const Node& node : model.AllNodes()) {
    if (!node.name().empty() && names.Match(node.name())) named.emplace(&node, key);
    const Value* output = node.optional_output(0);
    if (output != nullptr && names.Match(output->name())) named.emplace(&node, key);
  }
  ABSL_RETURN_IF_ERROR(names.CheckAllMatched());
  return named;
}

absl::StatusOr<KeptNodes> NodesToKeep(const Model& model, const PassOptions& options) {
  std::vector<std::string> op_types = options.Strings("keep_op");
  for (std::string& op_type : op_types) absl::AsciiStrToLower(&op_type);
  NamePatterns operators("keep_op", "operator", std::move(op_types));
  KeptNodes kept;
  for (const Node& node : model.AllNodes()) {
    if (operators.Match(absl::AsciiStrToLower(node.op_type()))) kept.emplace(&node, "keep_op");
  }
  // One chain may serve several models.
  for (const std::string& known : KnownOperators()) operators.Match(absl::AsciiStrToLower(known));
  ABSL_RETURN_IF_ERROR(operators.CheckAllMatched());
  ABSL_ASSIGN_OR_RETURN(KeptNodes named, NodesNamed(model, options, "keep_node"));
  kept.merge(named);
  return kept;
}

absl::StatusOr<ValueSet> InterfaceToKeep(const Model& model, const PassOptions& options) {
  std::vector<Value*> interface = model.graph().inputs();
  std::ranges::copy(model.graph().outputs(), std::back_inserter(interface));
  std::vector<std::string> patterns;
  for (const std::string& text : options.Strings("keep_io")) {
    const std::string word = absl::AsciiStrToLower(text);
    if (word == "true" || word == "yes") return ValueSet(interface.begin(), interface.end());
    if (word != "false" && word != "no") patterns.push_back(text);
  }
  NamePatterns names("keep_io", "input or output of the model", std::move(patterns));
  ValueSet kept;
  for (const Value* value : interface) {
    if (names.Match(value->name())) kept.insert(value);
  }
  ABSL_RETURN_IF_ERROR(names.CheckAllMatched());
  return kept;
}

}  // namespace onnxmill

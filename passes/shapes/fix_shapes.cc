// Gives inputs the shapes, and named dimensions the sizes, that the user names.

#include <algorithm>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "engine/ir/types.h"
#include "engine/ir/value_index.h"
#include "passes/shapes/shape_fixer.h"

namespace onnxmill {
namespace {

// NAME:1x3x?x224. An empty size stays as it is.
struct Setting {
  std::string name;
  std::vector<std::optional<int64_t>> sizes;
};

absl::StatusOr<Setting> Parse(std::string_view text, std::string_view example) {
  const auto malformed = [&] {
    return Error(Reason::kBadOption, Quote(text), " is not of the form ", example, ".");
  };
  const size_t colon = text.rfind(':');  // Names have colons too: "input:0".
  if (colon == std::string_view::npos) return malformed();
  Setting setting = {std::string(absl::StripAsciiWhitespace(text.substr(0, colon)))};
  if (colon + 1 == text.size()) return setting;  // A scalar.
  for (std::string_view word : absl::StrSplit(text.substr(colon + 1), absl::ByAnyChar("xX,"))) {
    word = absl::StripAsciiWhitespace(word);
    std::optional<int64_t>& size = setting.sizes.emplace_back();
    if (word == "?" || word == "-1") continue;
    if (!absl::SimpleAtoi(word, &size.emplace()) || *size < 0) return malformed();
  }
  return setting;
}

absl::Status FixInput(const Setting& setting, const ValueIndex& inputs, ShapeFixer& fixer,
                      PassContext& context) {
  ABSL_ASSIGN_OR_RETURN(const Value* input, inputs.Find(setting.name));
  onnx::TypeProto& type = *input->declaration(Role::kInput)->proto.mutable_type();
  const auto refuse = [&](const auto&... problem) {
    return Error(Reason::kCannotConvert, "the input ", Quote(setting.name), " is ",
                 FormatType(type), problem...);
  };
  if (!type.has_tensor_type()) {
    return refuse(", not a tensor.\nUse dim=NAME:SIZE for what is inside it.");
  }
  if (input->is_initializer()) return refuse(", and its shape is that of its initializer.");

  const auto rank = static_cast<int>(setting.sizes.size());
  if (!type.tensor_type().has_shape()) {
    onnx::TensorShapeProto& shape = *type.mutable_tensor_type()->mutable_shape();
    while (shape.dim_size() < rank) shape.add_dim();
    context.Count("ranks_set");
  }
  onnx::TensorShapeProto& shape = *type.mutable_tensor_type()->mutable_shape();
  if (shape.dim_size() != rank) {
    return refuse(", of rank ", shape.dim_size(), ", but the new shape has rank ", rank, ".");
  }
  for (int axis = 0; const std::optional<int64_t>& size : setting.sizes) {
    DeclaredDim& dim = *shape.mutable_dim(axis++);
    if (size) ABSL_RETURN_IF_ERROR(fixer.FixDimension(dim, *size));
  }
  return absl::OkStatus();
}

std::vector<std::string> SymbolsOf(Graph& graph) {
  std::set<std::string> symbols;
  for (const Role role : {Role::kInput, Role::kOutput}) {
    for (const Declaration& entry : graph.declarations(role)) {
      onnx::TypeProto type = entry.proto.type();
      const onnx::TensorShapeProto* shape = MutableShape(type);
      for (int i = 0; shape != nullptr && i < shape->dim_size(); ++i) {
        symbols.insert(shape->dim(i).dim_param());
      }
    }
  }
  symbols.erase("");
  return {symbols.begin(), symbols.end()};
}

absl::Status CheckShapeOptions(const PassOptions& options) {
  if (!options.Has("input") && !options.Has("dim")) {
    return Error(Reason::kBadOption, "give input=NAME:1x3x224x224 or dim=NAME:SIZE.");
  }
  for (const std::string& text : options.Strings("dim")) {
    ABSL_ASSIGN_OR_RETURN(const Setting setting, Parse(text, "batch:8"));
    if (setting.sizes.size() != 1 || !setting.sizes.front()) {
      return Error(Reason::kBadOption, "dim takes one size, as in dim=batch:8, not ", Quote(text),
                   ".");
    }
  }
  for (const std::string& text : options.Strings("input")) {
    ABSL_RETURN_IF_ERROR(Parse(text, "image:1x3x224x224").status());
  }
  return absl::OkStatus();
}

absl::Status FixShapes(Model& model, PassContext& context) {
  const PassOptions& options = context.options();
  ShapeFixer fixer(model, context);
  const std::vector<std::string> symbols = SymbolsOf(model.graph());
  for (const std::string& text : options.Strings("dim")) {
    ABSL_ASSIGN_OR_RETURN(const Setting setting, Parse(text, "batch:8"));
    if (!std::ranges::binary_search(symbols, setting.name)) {
      return UnknownName("dimension", setting.name, symbols);
    }
    ABSL_RETURN_IF_ERROR(fixer.FixSymbol(setting.name, setting.sizes.front().value_or(0)));
  }
  const ValueIndex inputs("input", model.graph().inputs());
  for (const std::string& text : options.Strings("input")) {
    ABSL_ASSIGN_OR_RETURN(const Setting setting, Parse(text, "image:1x3x224x224"));
    ABSL_RETURN_IF_ERROR(FixInput(setting, inputs, fixer, context));
  }
  return fixer.Finish();
}

}  // namespace

PassDescriptor FixShapesPass() {
  return {
      .name = "fix_shapes",
      .summary = "Fix the shapes of inputs, or the sizes of named dimensions.",
      .details =
          "A named dimension gets its size everywhere that it appears, and every recorded "
          "shape is worked out afresh, outputs included. If a node cannot take the new "
          "sizes, such as a Reshape with the old batch in its constant, the pass refuses and "
          "names it.",
      .options = {{.key = "input",
                   .type = OptionType::kString,
                   .summary = "NAME:1x3x224x224. A size of ? stays as it is.",
                   .repeated = true,
                   .check = CheckShapeOptions},
                  {.key = "dim",
                   .type = OptionType::kString,
                   .summary = "NAME:SIZE, for a named dimension.",
                   .repeated = true}},
      .run = FixShapes,
  };
}

}  // namespace onnxmill

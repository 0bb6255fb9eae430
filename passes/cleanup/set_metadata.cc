// Edits what a model says about itself.

#include <algorithm>

#include "passes/pass.h"

namespace onnxmill {
namespace {

absl::Status SetMetadata(Model& model, PassContext& context) {
  const PassOptions& options = context.options();
  onnx::ModelProto& header = model.header();
  const std::string before = header.SerializeAsString();

  const std::vector<std::string> removed = options.Strings("remove");
  google::protobuf::erase_if(*header.mutable_metadata_props(), [&](const auto& entry) {
    return std::ranges::count(removed, entry.key()) > 0;
  });
  ABSL_ASSIGN_OR_RETURN(const auto pairs, options.Pairs("key", "value"));
  for (const auto& [key, value] : pairs) model.SetMetadata(key, value);

  if (options.Has("producer_name")) header.set_producer_name(options.String("producer_name"));
  if (options.Has("producer_version")) {
    header.set_producer_version(options.String("producer_version"));
  }
  if (options.Has("domain")) header.set_domain(options.String("domain"));
  if (options.Has("model_version")) header.set_model_version(options.Int("model_version"));
  if (options.Has("doc_string")) header.set_doc_string(options.String("doc_string"));
  if (header.SerializeAsString() != before) context.Count("metadata_set");
  return absl::OkStatus();
}

}  // namespace

PassDescriptor SetMetadataPass() {
  return {
      .name = "set_metadata",
      .summary = "Set or remove the model's metadata.",
      .details =
          "Keys and values pair up in order: set_metadata(key=commit, value=4f2a, "
          "key=licence, value=MIT).",
      .options =
          {{.key = "key",
            .type = OptionType::kString,
            .summary = "An entry to set.",
            .repeated = true,
            .check = [](const PassOptions& it) { return it.Pairs("key", "value").status(); }},
           {.key = "value", .type = OptionType::kString, .summary = "Its value.", .repeated = true},
           {.key = "remove",
            .type = OptionType::kString,
            .summary = "An entry to remove, if it is there.",
            .repeated = true},
           {"producer_name", OptionType::kString, "The tool that made the model."},
           {"producer_version", OptionType::kString, "That tool's version."},
           {"domain", OptionType::kString, "The model's namespace, such as com.example."},
           {"model_version", OptionType::kInt, "The model's version."},
           {"doc_string", OptionType::kString, "The model's description."}},
      .ignores_operators = true,
      .run = SetMetadata,
  };
}

}  // namespace onnxmill

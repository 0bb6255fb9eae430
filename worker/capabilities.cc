#include "worker/capabilities.h"

#include "base/version.h"
#include "engine/onnx/call_onnx_api.h"
#include "engine/onnx/newer_opsets.h"
#include "engine/runtime/library.h"
#include "files/onnx_fields.h"

namespace onnxmill {
namespace {

v1::OptionType ToProto(OptionType type) {
  switch (type) {
    case OptionType::kBool:
      return v1::OPTION_TYPE_BOOL;
    case OptionType::kInt:
      return v1::OPTION_TYPE_INT;
    case OptionType::kFloat:
      return v1::OPTION_TYPE_FLOAT;
    case OptionType::kSize:
      return v1::OPTION_TYPE_SIZE;
    case OptionType::kString:
      return v1::OPTION_TYPE_STRING;
  }
  return v1::OPTION_TYPE_UNSPECIFIED;
}

}  // namespace

v1::Capabilities DescribeCapabilities(std::span<const PassDescriptor> passes) {
  v1::Capabilities capabilities;
  capabilities.set_version(Version());
  capabilities.set_commit(BuildCommit());
  capabilities.set_runtime_version(RuntimeVersion());
  const OnnxVersions known = KnownOnnxVersions();
  capabilities.set_min_opset(known.min_opset);
  capabilities.set_max_opset(known.max_opset);
  capabilities.set_max_ir_version(kNewestIrVersion);
  capabilities.mutable_limits()->set_max_nested_graphs(kMaxNestedGraphs);

  for (const PassDescriptor& pass : passes) {
    v1::PassInfo& info = *capabilities.add_passes();
    info.set_name(pass.name);
    info.set_summary(pass.summary);
    info.set_details(pass.details);
    info.set_reads_weights(pass.reads_weights);
    info.set_needs_samples(pass.needs_samples);
    info.set_is_lossy(pass.is_lossy);
    info.set_must_be_last(pass.leaves_onnx);
    for (const OptionDescriptor& option : pass.options) {
      v1::OptionInfo& entry = *info.add_options();
      entry.set_key(option.key);
      entry.set_summary(option.summary);
      entry.set_type(ToProto(option.type));
      if (option.default_value) entry.set_default_value(*option.default_value);
      entry.set_repeated(option.repeated);
      entry.set_needs_samples(option.needs_samples);
      entry.set_runs_model(option.runs_model);
      entry.set_is_lossy(option.is_lossy);
      entry.set_required(option.required);
      for (const std::string_view choice : option.choices) entry.add_choices(choice);
    }
  }
  return capabilities;
}

}  // namespace onnxmill

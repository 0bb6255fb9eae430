#include "protocol/output_settings.h"

#include <climits>

#include "absl/strings/match.h"
#include "base/text.h"

namespace onnxmill {
namespace {

absl::Status CheckFileName(std::string_view name, std::string_view what) {
  if (name.size() > NAME_MAX + std::string_view(".data").size() || name == "." || name == ".." ||
      absl::StrContains(name, '/') || absl::StrContains(name, '\0') || !IsUtf8(name)) {
    return Error(Reason::kBadUsage, what, " ", Quote(name),
                 " must be a plain file name in UTF-8, without a folder.");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::OutputSettings> ValidateOutputSettings(v1::OutputSettings settings) {
  if (!v1::ExternalData_IsValid(settings.external_data())) {
    return Error(Reason::kBadUsage, "the external data layout is not one that this release knows.");
  }
  if (settings.external_data() == v1::EXTERNAL_DATA_UNSPECIFIED) {
    settings.set_external_data(v1::EXTERNAL_DATA_AUTO);
  }
  if (settings.base_name().empty()) settings.set_base_name("model.onnx");
  if (settings.data_name().empty()) settings.set_data_name(settings.base_name() + ".data");
  ABSL_RETURN_IF_ERROR(CheckFileName(settings.base_name(), "the output name"));
  ABSL_RETURN_IF_ERROR(CheckFileName(settings.data_name(), "the data name"));

  const bool splits = settings.max_data_file_bytes() > 0;
  if (settings.base_name() == settings.data_name() ||
      (splits && settings.base_name().starts_with(settings.data_name() + "_"))) {
    return Error(Reason::kBadUsage, "the data name ", Quote(settings.data_name()),
                 " would give a data file the model's own name.\nChoose another `data_name`.");
  }
  return settings;
}

}  // namespace onnxmill

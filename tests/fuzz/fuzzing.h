// What the fuzz targets share.

#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "absl/log/absl_check.h"  // IWYU pragma: export
#include "base/error.h"
#include "base/text.h"
#include "files/temp_folder.h"
#include "onnxmill/v1/capabilities.pb.h"

namespace onnxmill {

inline std::string_view AsText(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

inline TempFolder NewFolder() {
  return TempFolder::Create(std::filesystem::temp_directory_path(), "onnxmill-fuzz-").value();
}

// Whatever the input, an error is the sender's fault, has a reason, and fits a trailer as text.
inline void CheckRefusal(const absl::Status& status) {
  if (status.ok()) return;
  ABSL_CHECK(!absl::IsInternal(status)) << status;
  ABSL_CHECK(ReasonName(status) != absl::StatusCodeToString(status.code())) << status;
  ABSL_CHECK(status.message().size() < 1024 && IsUtf8(status.message())) << status;
}

// A pass "p" with an option of each type, and a pass "last".
inline v1::Capabilities SmallCatalogue() {
  v1::Capabilities capabilities;
  v1::PassInfo& pass = *capabilities.add_passes();
  pass.set_name("p");
  for (const v1::OptionType type :
       {v1::OPTION_TYPE_BOOL, v1::OPTION_TYPE_INT, v1::OPTION_TYPE_SIZE, v1::OPTION_TYPE_STRING}) {
    v1::OptionInfo& option = *pass.add_options();
    option.set_key(std::string(1, "?bist"[type]));
    option.set_type(type);
    option.set_repeated(type == v1::OPTION_TYPE_STRING);
  }
  v1::PassInfo& last = *capabilities.add_passes();
  last.set_name("last");
  last.set_must_be_last(true);
  return capabilities;
}

}  // namespace onnxmill

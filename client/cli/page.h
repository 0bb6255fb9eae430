#pragma once

#include <string>
#include <string_view>

#include "onnxmill/v1/report.pb.h"

namespace onnxmill::cli {

// A report as one web page, without scripts or links. `before` and `after` name the two models.
std::string FormatPage(const v1::Report& report, std::string_view before, std::string_view after);

}  // namespace onnxmill::cli

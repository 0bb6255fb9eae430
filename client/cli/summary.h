#pragma once

#include <filesystem>
#include <string>

#include "onnxmill/v1/report.pb.h"

namespace onnxmill::cli {

// The model before and after, and what each pass did.
std::string FormatSummary(const v1::Report& report, const std::filesystem::path& output,
                          double seconds);

// A table of the outputs, the worst few if there are many, and a line with the verdict.
std::string FormatVerification(const v1::Verification& verification);

}  // namespace onnxmill::cli

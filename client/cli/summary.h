#pragma once

#include <filesystem>
#include <string>

#include "onnxmill/v1/report.pb.h"

namespace onnxmill::cli {

// The model before and after, and what each pass did.
std::string FormatSummary(const v1::Report& report, const std::filesystem::path& output,
                          double seconds);

// The worst few outputs and layers, and what was run.
std::string FormatVerification(const v1::Verification& verification);

}  // namespace onnxmill::cli

#pragma once

#include <filesystem>
#include <string>

#include "onnxmill/v1/report.pb.h"

namespace onnxmill::cli {

// The verdict, and the model before and after. `is_verbose` adds what each pass did, and all
// figures.
std::string FormatSummary(const v1::Report& report, const std::filesystem::path& output,
                          double seconds, bool is_verbose);

// The worst few outputs and layers, and what was run.
std::string FormatVerification(const v1::Verification& verification);

// The same for each model of a folder, and each pair.
std::string FormatComparisons(const v1::Report& folder);

}  // namespace onnxmill::cli

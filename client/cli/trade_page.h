// The parts of the report's page that show what `optimize` chose from.

#pragma once

#include <string>

#include "onnxmill/v1/report.pb.h"

namespace onnxmill::cli {

// Both are empty for a job that had no such choice.
std::string TradeSections(const v1::Report& report);
std::string LayerSection(const v1::Optimization& found);

}  // namespace onnxmill::cli

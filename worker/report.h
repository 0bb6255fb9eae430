// Fills in a job's report, which stays small however large the model is.

#pragma once

#include <span>
#include <string_view>

#include "engine/io/reader.h"
#include "onnxmill/v1/report.pb.h"
#include "passes/pass.h"

namespace onnxmill {

// All but what describes the model's files.
v1::ModelSummary Summarize(const Model& model);
v1::ModelSummary Summarize(const LoadedModel& loaded, std::span<const ModelFile> files);

void AddPass(std::string_view name, const PassOutcome& outcome, double seconds, v1::Report& report);

// Does nothing for a tensor that did not make it into the output.
void AddLoss(std::string_view pass, const LossMeter& meter, v1::Report& report);

// Those of an edit that is no pass.
void AddWarnings(const PassOutcome& outcome, v1::Report& report);
void AddWarning(std::string_view warning, v1::Report& report);

}  // namespace onnxmill

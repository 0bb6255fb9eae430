// Mends what exporters and graph editors leave behind, where it has one meaning. Each warns.

#pragma once

#include "engine/analysis/analysis.h"
#include "engine/rewrite/edit_context.h"

namespace onnxmill {

// Accepts what reading did about the model's flaws, and imports the domains of known operators that
// it uses without an import.
void RepairModel(Model& model, EditContext& context);

// Corrects the value_info and the declared outputs that inputs and operators contradict.
void CorrectRecords(Model& model, const Analysis& analysis, EditContext& context);
void CorrectRecords(Model& model, EditContext& context);

// Gives the model's outputs the sizes that are known, in place of their names.
void RecordOutputSizes(Model& model, const Analysis& analysis, EditContext& context);

}  // namespace onnxmill

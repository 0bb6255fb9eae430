#pragma once

#include <span>

#include "base/error.h"
#include "engine/io/data_files.h"
#include "engine/ir/model.h"
#include "engine/tensor/spill.h"
#include "files/model_files.h"
#include "files/scanner.h"

namespace onnxmill {

struct LoadedModel {
  Model model;
  DataFileUses data_files;  // Empty if it has no external data.
};

// Reads the graph of `files[0]`, whose external data is in the other files. Big tensors stay where
// they are, so the files must last as long as the model; only those in varint fields, or in several
// pieces, are decoded into `spill`. Every tensor's size is checked against its dims.
absl::StatusOr<LoadedModel> ReadModel(std::span<const ModelFile> files, Spill& spill,
                                      MissingData missing = MissingData::kRefuse,
                                      GraphLimits limits = {});

// Reads a file that is one TensorProto, as ONNX's test data sets have them.
absl::StatusOr<Tensor> ReadTensorFile(const ModelFile& file, Spill& spill);

}  // namespace onnxmill

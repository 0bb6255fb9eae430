// Halves the Constants that float16 holds exactly, such as masks and grids. No value changes.
//
//   c = Constant(float32)  ->  c__fp16_constant = Constant(float16),  c = Cast(c__fp16_constant)

#include "engine/tensor/float_scan.h"
#include "passes/pass.h"
#include "passes/precision/float16_storage.h"

namespace onnxmill {
namespace {

// Below this, the Cast takes more room than it saves.
constexpr uint64_t kMinBytes = 64;

absl::Status CompressExactConstants(Model& model, PassContext& context) {
  std::vector<StorageCandidate> constants;
  for (const Node& node : model.AllNodes("Constant")) {
    Value* value = node.optional_output(0);
    if (value == nullptr || node.attribute("value") == nullptr) continue;
    const std::optional<Tensor> tensor = value->constant();
    if (tensor && tensor->type() == DataType::kFloat && tensor->byte_size() >= kMinBytes &&
        CanCastIn(node.graph(), context)) {
      constants.push_back({value, *tensor});
    }
  }

  ABSL_ASSIGN_OR_RETURN(const std::vector<bool> exact,
                        AreExactInFloat16(PayloadsOf(constants), context.execution()));
  Float16Storage storage(model, context);
  for (size_t i = 0; i < constants.size(); ++i) {
    if (exact[i]) {
      storage.Store(constants[i], "__fp16_constant");
    } else {
      context.Note("skipped_inexact");
    }
  }
  return absl::OkStatus();
}

}  // namespace

PassDescriptor CompressExactConstantsPass() {
  return {
      .name = "compress_exact_constants",
      .summary = "Store float32 Constants as float16 where that changes no value.",
      .details = "A Constant c of 64 bytes or more becomes c__fp16_constant and a Cast back to c.",
      .reads_weights = true,
      .run = CompressExactConstants,
  };
}

}  // namespace onnxmill

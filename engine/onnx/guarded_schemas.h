#pragma once

#include <memory>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "onnx/defs/schema.h"
#include "onnx/onnx_pb.h"

namespace onnxmill {

// ONNX's operator schemas, for one run of the checker or of shape inference, with these changes:
//
// - An operator that ONNX does not know is opaque: any use of it is valid, and its outputs have
//   the types that the model declares, if any. libonnx would refuse it in the default domain, and
//   in other domains would hide every error after it.
// - A subgraph is inferred with only the values that it captures. libonnx copies the whole outer
//   scope each time, which is quadratic, and mixes up names that sibling graphs share.
// - Data propagation works in old opsets too. It skips matrices, which it gets wrong, and long
//   vectors, for which it would allocate a message per element.
class GuardedSchemas final : public onnx::ISchemaRegistry {
 public:
  enum class Mode : uint8_t {
    kFast,
    // Also checks each node against its schema before inferring it, and reports every fault as an
    // inference error, so that one does not end the run. For models known to be faulty.
    kThorough,
    // As kThorough, and also applies SizeObjection to each node.
    kThoroughWithSizes,
    // Every operator is opaque, which leaves the checker's rules on names and scopes.
    kAllOpaque,
  };

  // With `forgets_disputes`, inference leaves open the sizes that runtimes do not agree with.
  GuardedSchemas(const onnx::ModelProto& model, Mode mode, bool forgets_disputes = false);

  const onnx::OpSchema* GetSchema(const std::string& op_type, int version,
                                  const std::string& domain) const override;

 private:
  void Infer(const onnx::OpSchema& schema, onnx::InferenceContext& context) const;

  Mode mode_;
  bool forgets_disputes_;
  absl::flat_hash_set<std::pair<std::string, std::string>> functions_;  // Domain and name.
  onnx::OpSchema opaque_;
  mutable absl::flat_hash_map<const onnx::OpSchema*, std::unique_ptr<onnx::OpSchema>> guarded_;
  // Set by an opaque operator or a fault: from then on, a value without a type is no new fault.
  mutable bool expects_untyped_ = false;
};

}  // namespace onnxmill

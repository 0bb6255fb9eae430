#include "engine/rewrite/edit_context.h"

#include "onnxmill/v1/optimization.pb.h"

namespace onnxmill {

v1::Optimization& EditContext::optimization() {
  if (!outcome_.optimization) outcome_.optimization = std::make_shared<v1::Optimization>();
  return *outcome_.optimization;
}

}  // namespace onnxmill

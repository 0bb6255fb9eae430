#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;

TEST(ToBfloat16, FollowsTheSchemasAtTheModelsOpset) {
  const auto at = [](int opset) {
    return absl::StrCat("<ir_version: 10, opset_import: [\"\" : ", opset, R"(]>
      g (float[1,1,2] x) => (float[1,1,2] y) <float[1,1,1] w = {1e-20}, float big = {1e20}> {
        c = Conv(x, w)  y = Mul(c, big)
      })");
  };
  const Checks not_run = {.same_outputs = false};
  EXPECT_THAT(OpTypes(RunPass("to_bfloat16", at(17), not_run).model.graph()),
              ElementsAre("Conv", "Cast", "Mul", "Cast"));
  EXPECT_THAT(OpTypes(RunPass("to_bfloat16", at(22), not_run).model.graph()),
              ElementsAre("Cast", "Conv", "Mul", "Cast"));
  EXPECT_THAT(RunPass("to_bfloat16", at(12)),
              Fails(Reason::kCannotConvert, "convert_opset(version=13)"));
  EXPECT_THAT(RunPass("to_bfloat16, to_float32", at(22), {.tolerance = 1e-2, .idempotent = false}),
              Counts("casts_removed", 2));
}

}  // namespace
}  // namespace onnxmill

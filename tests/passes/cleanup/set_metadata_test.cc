#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

constexpr std::string_view kBare = R"(
  <ir_version: 8, opset_import: ["" : 17], metadata_props: ["a" : "1", "b" : "2", "c" : "3"]>
  g (float[1] x) => (float[1] y) { y = Neg(x) })";

TEST(SetMetadata, ReplacesAddsAndRemoves) {
  const PassRun run = RunPass(
      "set_metadata(key=a, value='x, y', key=New, value=, remove=b, model_version=7)", kBare);
  std::string entries;
  for (const auto& entry : run.model.metadata_props()) {
    absl::StrAppend(&entries, entry.key(), "=", entry.value(), ";");
  }
  EXPECT_EQ(entries, "a=x, y;c=3;New=;");
  EXPECT_EQ(run.model.model_version(), 7);
}

TEST(SetMetadata, ChangesNothingThatIsSoAlready) {
  EXPECT_THAT(RunPass("set_metadata(key=a, value=1, remove=z)", kBare), IsUnchanged());
}

TEST(SetMetadata, NeedsAValueForEachKey) {
  EXPECT_THAT(RunPass("set_metadata(key=a, key=b, value=1)", kBare),
              Fails(Reason::kBadOption, "each key needs one value"));
}

}  // namespace
}  // namespace onnxmill

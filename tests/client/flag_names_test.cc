#include "client/cli/flag_names.h"

#include "base/text.h"
#include "gtest/gtest.h"

namespace onnxmill {
namespace {

TEST(WithFlagNames, ReplacesSettingsButNothingInAName) {
  for (const char* name : {"`dims`", "a\"`dims`", ""}) {
    EXPECT_EQ(
        cli::WithFlagNames("`max_error` of " + Quote(name) + ": give `dims` or `onnxmill passes`"),
        "--max-error of " + Quote(name) + ": give --dim or `onnxmill passes`");
  }
  EXPECT_EQ(cli::WithFlagNames("cut \"short"), "cut \"short");
}

}  // namespace
}  // namespace onnxmill

#include "engine/operators/traits.h"

#include <fstream>

#include "absl/strings/str_split.h"
#include "gtest/gtest.h"
#include "onnx/defs/schema.h"
#include "tests/support/paths.h"

namespace onnxmill {
namespace {

TEST(Traits, EachOfOnnxsOperatorsHasOneRow) {
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas_with_history()) {
    EXPECT_NE(FindTraits(schema.Name()), nullptr) << schema.Name();
  }
}

TEST(Traits, EachOfOnnxRuntimesOperatorsHasOneRow) {
  std::ifstream table(SourceFolder() / "engine/operators/runtime_operators.inc");
  int rows = 0;
  for (std::string line; std::getline(table, line);) {
    const std::vector<std::string> pieces = absl::StrSplit(line, '"');
    if (pieces.size() < 4) continue;
    EXPECT_NE(FindTraits(pieces[3]), nullptr) << pieces[3];
    ++rows;
  }
  EXPECT_GT(rows, 100);
}

TEST(Traits, AgreeWithTheSchemas) {
  for (const onnx::OpSchema& schema : onnx::OpSchemaRegistry::get_all_schemas()) {
    const Traits* traits = FindTraits(schema.Name());
    ASSERT_NE(traits, nullptr);
    SCOPED_TRACE(schema.Name());
    if (!traits->type_attribute.empty()) {
      EXPECT_TRUE(schema.attributes().contains(std::string(traits->type_attribute)));
    }
    if ((traits->flags & kCommutes) != 0) {
      ASSERT_EQ(schema.max_input(), 2);
      EXPECT_EQ(schema.inputs()[0].GetTypeStr(), schema.inputs()[1].GetTypeStr());
    }
    for (size_t i = 0; i < schema.inputs().size() && (traits->flags & kCasts) == 0; ++i) {
      if (!traits->moved.contains(i)) continue;
      EXPECT_EQ(schema.inputs()[i].GetTypeStr(), schema.outputs()[0].GetTypeStr());
    }
  }
}

}  // namespace
}  // namespace onnxmill

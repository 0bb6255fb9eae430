#include "engine/edit/builder.h"

#include "gmock/gmock.h"
#include "tests/support/models.h"

namespace onnxmill {
namespace {

class BuilderTest : public ::testing::Test {
 protected:
  Value* value(std::string_view name) const { return &ValueNamed(model_, name); }

  std::string Operators() const {
    std::string text;
    for (const Node& node : model_.AllNodes()) absl::StrAppend(&text, node.op_type(), " ");
    return text;
  }

  Model model_ = ModelOf(R"(
    g (float[2,3] x) => (float[2,3] y) <float w = {2}, float scale = {1}> {
      y_transpose = Abs(w)  a = Mul(x, y_transpose)  y = Relu(a)
    })");
  ConstantReader reader_;
  Analysis analysis_ = Analysis::OfModel(model_, reader_);
};

TEST_F(BuilderTest, NamesImportsAndInfersWhatItAdds) {
  NodeBuilder b(analysis_, *value("y")->producer());
  Value* turned = b.Op("Transpose", {value("x")}, {{"perm", Ints{1, 0}}});
  const Value* bent = b.NamedOp("bent", "com.microsoft.Gelu", {turned});
  EXPECT_EQ(turned->name(), "y_transpose_1");
  EXPECT_EQ(b.facts(bent).fixed_dims(), (Ints{3, 2}));
  EXPECT_EQ(model_.graph().opset("com.microsoft"), 1);
  EXPECT_EQ(Operators(), "Abs Mul Transpose Gelu Relu ");
}

TEST_F(BuilderTest, GoesOnAfterTheNodeThatItStoodBeforeIsReleased) {
  Builder b(analysis_, model_.graph(), value("a")->producer());
  b.Become(*value("y")->producer(), "Neg", {value("x")});
  EXPECT_EQ(b.Release({value("a")}), 3);
  b.Op("Exp", {value("x")});
  EXPECT_EQ(Operators(), "Exp Neg ");
}

TEST_F(BuilderTest, KeepsAQuantizationParameterAsLongAsItsValue) {
  model_.graph().annotations().push_back({.value = value("a"), .parameters = {value("scale")}});
  Builder b(analysis_, model_.graph(), nullptr);
  EXPECT_EQ(b.Release({value("scale")}), 0);
  b.Become(*value("y")->producer(), "Neg", {value("x")});
  b.Release({value("a")});
  EXPECT_EQ(b.Release({value("scale")}), 1);
}

}  // namespace
}  // namespace onnxmill

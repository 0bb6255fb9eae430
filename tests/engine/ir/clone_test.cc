#include "engine/ir/loop_slots.h"
#include "engine/ir/to_proto.h"
#include "tests/support/models.h"
#include "tests/support/protos.h"
#include "tests/support/random_graph.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

std::string Serialized(const Model& model) {
  onnx::ModelProto proto;
  const auto encode = [](const Tensor& tensor, const TensorSite&, onnx::TensorProto& out) {
    return tensor.WriteInline(out);
  };
  Must(ModelToProto(model, encode, proto));
  return proto.SerializeAsString();
}

TEST(Clone, IsTheSameModelAndSharesNoPartWithIt) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    const Model model = ModelOf(RandomGraph(seed));
    const std::string before = Serialized(model);
    CloneMap map;
    const Model copy = model.Clone(&map);
    EXPECT_TRUE(Serialized(copy) == before) << seed;
    for (const Node& node : model.AllNodes()) {
      Node& twin = *map[&node];
      EXPECT_EQ(&twin.graph().model(), &copy);
      EXPECT_EQ(model.callee(node) != nullptr, copy.callee(twin) != nullptr);
      for (size_t i = 0; i < node.inputs().size(); ++i) {
        EXPECT_EQ(twin.inputs()[i], map[node.inputs()[i]]);
      }
      twin.KeepInputs(0);
    }
    EXPECT_TRUE(Serialized(model) == before) << seed;
  }
}

TEST(LoopSlots, TellWhereTheStatesAre) {
  const auto slots = [](int opset, std::string_view node) {
    const Model model = ModelOf(absl::StrCat("<ir_version: 8, opset_import: [\"\" : ", opset,
                                             "]> g (a, b, c, d) => (y) { y = ", node, " }"));
    const std::optional<LoopSlots> it = LoopSlotsOf(*model.graph().first_node());
    return it ? std::vector{it->input, it->body_input, it->body_output, it->states}
              : std::vector<size_t>();
  };
  using ::testing::ElementsAre;
  EXPECT_THAT(slots(17, "Loop(a, b, c, d)"), ElementsAre(2, 2, 1, 2));
  EXPECT_THAT(slots(17, "Loop(a)"), ElementsAre(2, 2, 1, 0));
  EXPECT_THAT(slots(17, "Scan <num_scan_inputs = 1> (a, b, c, d)"), ElementsAre(0, 0, 0, 3));
  EXPECT_THAT(slots(8, "Scan <num_scan_inputs = 1> (a, b, c, d)"), ElementsAre(1, 0, 0, 2));
  EXPECT_THAT(slots(17, "If(a)"), ElementsAre());
}

}  // namespace
}  // namespace onnxmill

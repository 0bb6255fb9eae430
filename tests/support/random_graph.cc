#include "tests/support/random_graph.h"

#include <array>
#include <cmath>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/support/protos.h"

namespace onnxmill {
namespace {

constexpr char kFrame[] = R"(
  <ir_version: 9, opset_import: ["" : 17, "local" : 1]>
  g (float[batch, 16] x, bool flag, float[16] spare) => () {}
  <domain: "local", opset_import: ["" : 17]>
  Centre <slope: float = 0.5> (v) => (r) {
    mean = ReduceMean <axes = [1]> (v)
    centred = Sub(v, mean)
    r = LeakyRelu <alpha: float = @slope> (centred)
  }
  <domain: "local", opset_import: ["" : 17, "local" : 1]>
  Twice (v) => (r) {
    once = local.Centre <slope = 0.25> (v)
    r = local.Centre (once)
  })";

// What a graph can read.
struct Scope {
  std::vector<std::string> activations;
  std::vector<std::string> biases;
  std::vector<std::string> matrices;
};

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed) {}

  onnx::ModelProto Run() {
    onnx::ModelProto model = ParseModel(kFrame);
    onnx::GraphProto& graph = *model.mutable_graph();
    row_ = graph.input(0);
    const std::string result = Fill(graph, {.activations = {"x"}}, 0);
    Declare(*graph.add_output(), result);
    return model;
  }

 private:
  size_t Below(size_t count) { return random_() % count; }
  const std::string& Any(const std::vector<std::string>& names) {
    return names[Below(names.size())];
  }

  std::string NewName() {
    static constexpr std::array kStems = {"w", "t", "a b", "é/\"", "Add_0", "Cast_1", "#0", "x"};
    static constexpr std::array kEnds = {"", "_1", "__fp16_storage", "__fp16_constant", "_t", ":0"};
    std::string name = kStems[Below(kStems.size())];
    while (!taken_.insert(name).second) name += kEnds[Below(kEnds.size())];
    return name;
  }

  void Declare(onnx::ValueInfoProto& info, const std::string& name) const {
    info = row_;
    info.set_name(name);
  }

  onnx::NodeProto& AddNode(onnx::GraphProto& graph, const char* op,
                           const std::vector<std::string>& inputs) {
    onnx::NodeProto& node = *graph.add_node();
    node.set_op_type(op);
    if (Below(2) == 0) node.set_name(NewName());
    if (Below(4) == 0) node.set_doc_string("about this node");
    node.mutable_input()->Assign(inputs.begin(), inputs.end());
    node.add_output(NewName());
    return node;
  }

  static onnx::AttributeProto& AddAttribute(onnx::NodeProto& node, const char* name,
                                            onnx::AttributeProto::AttributeType type) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    attribute.set_type(type);
    return attribute;
  }

  std::string AddWeight(onnx::GraphProto& graph, const std::vector<int64_t>& dims) {
    std::vector<float> values = Noise(dims.size() == 1 ? 16 : 256, random_());
    const bool is_exact = Below(2) == 0;
    for (float& value : values) value = is_exact ? std::round(value * 8) / 64 : value / 8;
    onnx::TensorProto tensor = RawTensor("", onnx::TensorProto::FLOAT, dims, BytesOf(values));
    if (Below(3) == 0) {
      onnx::NodeProto& constant = AddNode(graph, "Constant", {});
      *AddAttribute(constant, "value", onnx::AttributeProto::TENSOR).mutable_t() = tensor;
      return constant.output(0);
    }
    tensor.set_name(NewName());
    *graph.add_initializer() = tensor;
    return tensor.name();
  }

  void AddBranch(onnx::NodeProto& node, const char* name, const Scope& scope, int depth) {
    onnx::GraphProto& branch = *AddAttribute(node, name, onnx::AttributeProto::GRAPH).mutable_g();
    branch.set_name(name);
    const std::string result = Fill(branch, scope, depth + 1);
    Declare(*branch.add_output(), result);
  }

  onnx::NodeProto& AddLoop(onnx::GraphProto& graph, Scope scope, int depth) {
    const std::string trips = NewName();
    *graph.add_initializer() =
        RawTensor(trips, onnx::TensorProto::INT64, {}, BytesOf<int64_t>({2}));
    onnx::NodeProto& loop = AddNode(graph, "Loop", {trips, "", Any(scope.activations)});
    onnx::GraphProto& body = *AddAttribute(loop, "body", onnx::AttributeProto::GRAPH).mutable_g();
    body = ParseModel("body (int64 i, bool go) => (bool more) {}").graph();
    for (onnx::ValueInfoProto& input : *body.mutable_input()) input.set_name(NewName());
    body.mutable_output(0)->set_name(AddNode(body, "Identity", {body.input(1).name()}).output(0));
    Declare(*body.add_input(), scope.activations.emplace_back(NewName()));
    const std::string result = Fill(body, scope, depth + 1);
    Declare(*body.add_output(), result);
    return loop;
  }

  onnx::NodeProto& AddStep(onnx::GraphProto& graph, const Scope& scope, int depth) {
    const std::string& input = Below(2) == 0 ? scope.activations.back() : Any(scope.activations);
    switch (Below(depth < 2 ? 8 : 6)) {
      case 0:
        return AddNode(graph, "MatMul", {input, Any(scope.matrices)});
      case 1:
        return AddNode(graph, "Add", {input, Any(scope.biases)});
      case 2:
        return AddNode(graph, "Mul", {input, Any(scope.activations)});
      case 3:
        return AddNode(graph, "Tanh", {input});
      case 4:
        return AddNode(graph, "Softmax", {input});
      case 5: {
        onnx::NodeProto& call = AddNode(graph, Below(2) == 0 ? "Centre" : "Twice", {input});
        call.set_domain("local");
        return call;
      }
      case 6: {
        onnx::NodeProto& choice = AddNode(graph, "If", {"flag"});
        AddBranch(choice, "then_branch", scope, depth);
        AddBranch(choice, "else_branch", scope, depth);
        return choice;
      }
      default:
        return AddLoop(graph, scope, depth);
    }
  }

  // Returns the graph's last value.
  std::string Fill(onnx::GraphProto& graph, Scope scope, int depth) {
    for (size_t i = Below(3) + (depth == 0 ? 1 : 0); i > 0; --i) {
      scope.biases.push_back(AddWeight(graph, {16}));
      scope.matrices.push_back(AddWeight(graph, {16, 16}));
    }
    for (size_t i = 1 + Below(depth == 0 ? 10 : 3); i > 0; --i) {
      const std::string output = AddStep(graph, scope, depth).output(0);
      scope.activations.push_back(output);
      if (i > 1 && Below(3) == 0) Declare(*graph.add_value_info(), output);
    }
    return scope.activations.back();
  }

  std::mt19937 random_;
  std::set<std::string> taken_ = {"x", "flag", "spare"};
  onnx::ValueInfoProto row_;
};

}  // namespace

onnx::ModelProto RandomGraph(unsigned seed) { return Generator(seed).Run(); }

}  // namespace onnxmill

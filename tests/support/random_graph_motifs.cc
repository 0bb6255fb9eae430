#include "tests/support/random_graph_motifs.h"

#include <array>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "onnx/shape_inference/implementation.h"
#include "tests/support/protos.h"

namespace onnxmill {
namespace {

// Each makes %y of %x, both [batch, 4, 4, 4]. `{a|b}` is a choice, and `%` the motif's own prefix.
// Between two `$` is a constant: I a list of integers, i and f scalars, W noise, P positive noise.
constexpr auto kMotifs = std::to_array<std::string_view>({
    // Scales and shifts after a layer.
    R"(%a = {Conv(%x, $W4,4,1,1$)|Conv <pads = [1,1,1,1]> (%x, $W4,4,3,3$, $W4$)|
             Conv <group = 2> (%x, $W4,2,1,1$, $W4$)|ConvTranspose(%x, $W4,4,1,1$)|
             ConvTranspose <group = 2, pads = [1,1,1,1]> (%x, $W4,2,3,3$, $W4$)|MatMul(%x, $W4,4$)}
       %b = {BatchNormalization <epsilon = 0.25> (%a, $W4$, $W4$, $W4$, $P4$)|Add($W4$, %a)|
             Mul(%a, $W4,1,1$)|Sub($W4,1,1$, %a)|Add(%a, $W1,4,1,1$)}
       %y = {Mul|Div|Add|Sub}(%b, {$P4,1,1$|$P4$|$P4,1$|$P1$|$f2$|$P4,4,4$}))",
    R"(%w = Identity($W4,4,1,1$)  %a = Conv(%x, %w)  %b = Conv(%a, %w)  %y = Mul(%b, $W4,1,1$))",
    R"(%a = MatMul(%x, $W4,4$)  %b = Add(%a, $W4$)
       %c = Transpose <perm = [0,3,1,2]> (%b)  %y = Mul(%c, {$f0.5$|$W4$}))",
    // Matrices.
    R"(%a = Reshape(%x, $I-1,4$)  %w = Tanh($W4,4$)  %t = Transpose({%w|$W4,4$})
       %b = {MatMul(%a, %t)|Gemm <transB = 1, alpha = 0.5> (%a, %t)|Gemm(%a, $W4,4$, $W4$)|
             Gemm <beta = 2.0> (%a, $W4,4$, $W1,4$)}
       %c = {Add(%b, $W4$)|Add(%a, %b)|Add(%b, %b)|Add(%b, $W1,1,4$)|Mul(%b, $W4$)|Identity(%b)|
             BatchNormalization(%b, $W4$, $W4$, $W4$, $P4$)}
       %s = Shape(%x)  %y = Reshape(%c, %s))",
    R"(%a = Flatten(%x)  %t = Transpose(%a)  %g = MatMul(%t, %a)  %u = Transpose(%g)
       %b = MatMul(%a, %u)  %c = Mul(%b, $f0.01$)  %y = Reshape(%c, $I-1,4,4,4$))",
    // Padding.
    R"(%r = {Relu|Neg}(%x)
       %a = Pad <mode = {"constant"|"constant"|"edge"}> (%r,
                {$I0,0,1,1,0,0,1,1$|$I0,0,2,0,0,0,0,2$|$I0,0,3,1,0,0,-1,1$}{|, $f0$|, $f1$})
       %y = {Conv(%a, $W4,4,3,3$)|Conv <dilations = [2,2]> (%a, $W4,4,2,2$)|
             Conv <auto_pad = "VALID"> (%a, $W4,4,3,3$)|MaxPool <kernel_shape = [3,3]> (%a)|
             AveragePool <kernel_shape = [3,3]> (%a)|
             AveragePool <kernel_shape = [4,4], pads = [1,1,0,0], count_include_pad = {0|1}> (%a)})",
    R"(%y = Pad(%x, {$I0,0,0,0,0,0,0,0$|$I0,0,1,0,0,0,-1,0$}))",
    // Runs.
    R"(%a = Transpose <perm = {[0,2,1,3]|[0,2,3,1]|[0,1,2,3]}> (%x)
       %y = Transpose <perm = {[0,2,1,3]|[0,3,1,2]|[0,1,3,2]}> (%a))",
    R"(%a = {Reshape(%x, $I0,16,4$)|Flatten <axis = {0|1|3}> (%x)|Unsqueeze(%x, $I1,-1$)}
       %b = {Unsqueeze(%a, $I0$)|Reshape(%a, $I-1,8$)|Reshape(%a, $I0,-1$)|Transpose(%a)}
       %c = Reshape(%b, $I-1,1,4,4,4$)  %y = Squeeze(%c, $I1$))",
    R"(%a = Concat <axis = {3|-1}> (%x, %x)  %n = Neg(%x)  %b = Concat <axis = 3> (%n, %a, %x)
       %c = Slice(%b, {$I1$, $I14$, $I3$|$I-13$, $I99$, $I-1$|$I15$, $I2$, $I3$, $I-1$|
                       $I0$, $I9$, $I1$})
       %y = Slice(%c, {$I2$, $I6$, $I3$|$I1$, $I8$, $I3$, $I2$|$I-5$, $I-1$, $I3$}))",
    R"(%y = Slice(%x, {$I0$, $I9223372036854775807$, $I0$|$I-1$, $I-9$, $I2$, $I-1$|$I-4$, $I4$, $I1$}))",
    R"(%e = Slice(%x, $I0$, $I0$, $I1$)  %a, %b = Split <axis = 1> (%x, $I1,3$)
       %y = Concat <axis = 1> ({%b, %e, %a|%e, %x|%x}))",
    R"(%m = Mul($W4$, $f3$)  %n = Neg(%m)  %a = Cast <to = {1|11|6|9|7}> (%n)
       %b = Cast <to = 1> (%a)  %d = Cast <to = 11> (%x)  %e = CastLike(%d, %b)  %y = Add(%e, %b))",
    // Nothing, and nearly nothing.
    R"(%a = {Identity(%x)|Dropout(%x, $f0.5$)|Sum(%x)|Tile(%x, $I1,1,1,1$)|Expand(%x, $I4,1$)}
       %y = {Add(%a, $f0$)|Sub($f0$, %a)|Mul($f1$, %a)|Div(%a, $f1$)|Pow(%a, $f1$)|Add(%a, $f1$)})",
    R"(%a = LeakyRelu(%x)  %b = LeakyRelu {|<alpha = 0.01>|<alpha = 0.5>} (%x)
       %c = Sub(%a, $f1$)  %d = Sub({%b, $f1$|$f1$, %b|%b, $f2$})  %y = Mul(%c, %d))",
    // Shapes.
    R"(%s = Shape(%x)  %n = Gather(%s, $i0$)  %k = Gather(%s, $i{1|-1}$)  %p = Mul(%n, %k)
       %u = Unsqueeze({%n|%k|%p}, $I0$)  %v = Shape <start = 2, end = 3> (%x)
       %t = Concat <axis = 0> ({%u, %v, $I-1$|$I-1$, %u|%v, $I-1$, %u})
       %a = Reshape(%x, %t)  %b = Softmax(%a)  %y = Reshape(%b, %s))",
    R"(%s = Shape(%x)  %m = Shape(%s)  %o = Expand($i1$, %m)
       %e = Equal(%s, {$I-1,-1,-1,-1$|$I2,4,-1,-1$})  %t = Where(%e, %o, %s)
       %a = Expand({%x|$W4$}, %t)  %y = Add(%a, %x))",
    R"(%s = Shape(%x)  %n = Gather(%s, $i0$)  %r = Range($i0$, %n, $i1$)  %f = Cast <to = 1> (%r)
       %a = Reshape(%f, $I-1,1,1,1$)  %y = Add(%x, %a))",
    // Operators that are spelled out.
    R"(%m = ReduceMean(%x, {$I-1$|$I3$|$I2,3$})  %d = Sub(%x, %m)
       %q = {Pow(%d, $f2$)|Mul(%d, %d)|Pow(%d, $f4$)}  %v = ReduceMean(%q, {$I-1$|$I3$|$I2,3$})
       %e = Add(%v, $f0.125$)  %r = Sqrt(%e)  %n = Div(%d, %r)
       %a = {Mul(%n, $W4$)|Mul($W4,1$, %n)|Mul(%n, $W4,4$)|Neg(%n)}  %y = Add(%a, {$W4$|$W4,4$}))",
    R"(%a = {Div(%x, $f1.4142135$)|Mul($f0.70710677$, %x)|Div(%x, $f1.4$)}  %e = Erf(%a)
       %p = Add(%e, $f1$)
       {%h = Mul(%x, %p)  %y = Mul(%h, $f0.5$)|%h = Mul($f0.5$, %x)  %y = Mul(%h, %p)|
        %h = Mul(%a, %p)  %y = Mul(%h, $f0.5$)})",
    R"(%a = Add(%x, $f3$)  %c = Clip(%a, $f0$, {$f6$|$f6$|$f3$})
       %h = {Div(%c, $f6$)|HardSigmoid(%x)|HardSigmoid <alpha = 0.16666667> (%x)}  %y = Mul(%h, %x))",
});

class MotifGenerator {
 public:
  explicit MotifGenerator(unsigned seed) : random_(seed) {}

  onnx::ModelProto Run() {
    const std::string batch = Below(3) == 0 ? "2" : "batch";
    std::string body;
    std::string last = "x";
    for (size_t i = 2 + Below(5); i > 0; --i) last = AddStep(last, 0, body);
    onnx::ModelProto model = ParseModel(absl::StrCat(
        R"(<ir_version: 9, opset_import: ["" : )", 18 + Below(3), "]> g (float[", batch,
        ",4,4,4] x, bool flag) => (float[?,4,4,4] y) {", body, " y = Identity(", last, ") }"));
    Expose(model);
    return model;
  }

 private:
  size_t Below(size_t count) { return random_() % count; }

  std::string Choose(std::string text) {
    for (size_t close = 0; (close = text.find('}')) != std::string::npos;) {
      const size_t open = text.rfind('{', close);
      const std::vector<std::string> choices =
          absl::StrSplit(text.substr(open + 1, close - open - 1), '|');
      text.replace(open, close - open + 1, choices[Below(choices.size())]);
    }
    return text;
  }

  std::string TensorText(std::string_view code) {
    const std::string_view rest = code.substr(1);
    const std::vector<std::string> entries = absl::StrSplit(rest, ',');
    if (code[0] == 'I') return absl::StrCat("int64[", entries.size(), "] {", rest, "}");
    if (code[0] == 'i') return absl::StrCat("int64 {", rest, "}");
    if (code[0] == 'f') return absl::StrCat("float {", rest, "}");
    size_t count = 1;
    for (const std::string& dim : entries) count *= std::stoul(dim);
    std::vector<float> values = Noise(count, random_());
    for (float& value : values) value = code[0] == 'P' ? 1 + (value / 2) : value / 2;
    return absl::StrCat("float[", rest, "] {", absl::StrJoin(values, ","), "}");
  }

  // Returns the name of its result.
  std::string AddStep(const std::string& input, int depth, std::string& body) {
    const std::string prefix = absl::StrCat("v", depth, "_", depth == 0 ? next_++ : 0, "_");
    std::string nodes;
    if (depth < 2 && Below(5) == 0) {
      // Branches use the same names, as exporters' do.
      const auto branch = [&] {
        std::string inner;
        const std::string result = AddStep(input, depth + 1, inner);
        return absl::StrCat("b () => (float[?,4,4,4] ", result, ") {", inner, "}");
      };
      nodes = Choose(
          "%n = Size(%x) %c = {Identity(flag)|Less(%n, $i0$)|Less($i-1$, %n)|"
          "Less(%n, $i150$)} %y = If(%c) <then_branch = ");
      absl::StrAppend(&nodes, branch());
      absl::StrAppend(&nodes, ", else_branch = ", branch(), ">");
    } else {
      nodes = Choose(std::string(kMotifs[Below(kMotifs.size())]));
    }
    std::vector<std::string> pieces = absl::StrSplit(nodes, '$');
    for (size_t i = 1; i < pieces.size(); i += 2) {
      const std::string name = absl::StrCat(prefix, "k", i);
      absl::StrAppend(&body, name, " = Constant <value = ", TensorText(pieces[i]), "> ()\n");
      pieces[i] = name;
    }
    absl::StrAppend(&body,
                    absl::StrReplaceAll(absl::StrJoin(pieces, ""), {{"%x", input}, {"%", prefix}}),
                    "\n");
    if (Below(2) == 0) return prefix + "y";
    absl::StrAppend(&body, prefix, "bounded = Tanh(", prefix, "y)\n");
    return prefix + "bounded";
  }

  // Makes outputs of a few values, or of what a further reader makes of them.
  void Expose(onnx::ModelProto& model) {
    onnx::ModelProto inferred = model;
    onnx::shape_inference::InferShapes(inferred);
    onnx::GraphProto& graph = *model.mutable_graph();
    for (const onnx::ValueInfoProto& info : inferred.graph().value_info()) {
      const size_t fate = Below(24);
      const onnx::TypeProto::Tensor& type = info.type().tensor_type();
      if (fate > 3 || !type.has_shape() || type.elem_type() == onnx::TensorProto::BOOL) continue;
      onnx::ValueInfoProto& entry = *(fate > 1 ? graph.add_value_info() : graph.add_output()) =
          info;
      if (fate != 0) continue;
      entry.set_name(info.name() + "_read");
      onnx::NodeProto& reader = *graph.add_node();
      reader.set_op_type("Neg");
      reader.add_input(info.name());
      reader.add_output(entry.name());
    }
  }

  std::mt19937 random_;
  int next_ = 0;
};

}  // namespace

onnx::ModelProto RandomMotifs(unsigned seed) { return MotifGenerator(seed).Run(); }

}  // namespace onnxmill

#include <algorithm>
#include <array>
#include <random>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "tests/support/jobs.h"
#include "tests/support/pass_harness.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr Checks kFused = {.tolerance = 2e-5, .dynamic_size = 3};

// Four heads of two values. `scores` makes s from the product p, and `shares` makes w from s.
std::string SelfAttention(std::string_view scores, std::string_view shares = "w = Softmax(s)",
                          std::string_view outputs = "") {
  return absl::Substitute(R"(
    g (float[b,n,8] q, float[b,n,8] k, float[b,n,8] v, float[b,1,1,n] mask, bool[b,1,n,n] seen,
       float[1,4,n,n] bias) => (float[b,n,8] y $2)
      <int64[4] split = {0, 0, 4, 2}, int64[3] join = {0, 0, 8}, float half = {0.5},
       float zero = {0}, float ten = {-10}, float far = {-10000}, float low = {-3.4028235e38}, float inf = {-inf}> {
      q4 = Reshape(q, split)  qh = Transpose <perm = [0, 2, 1, 3]> (q4)
      k4 = Reshape(k, split)  kh = Transpose <perm = [0, 2, 3, 1]> (k4)
      v4 = Reshape(v, split)  vh = Transpose <perm = [0, 2, 1, 3]> (v4)
      p = MatMul(qh, kh)  $0  $1  m = MatMul(w, vh)
      t = Transpose <perm = [0, 2, 1, 3]> (m)  y = Reshape(t, join) })",
                          scores, shares, outputs);
}

// One new token, with two heads for each of two groups.
constexpr std::string_view kDecoderStep = R"(
  g (float[b,1,16] q, float[b,1,8] k, float[b,1,8] v, float[b,2,p,4] pk, float[b,2,p,4] pv,
     float[b,1,1,2] angles) => (float[b,1,16] y, float[b,2,t,4] ck, float[b,2,t,4] cv)
    <int64[4] split = {0, 0, -1, 4}, int64[3] join = {0, 0, 16}, int64[4] heads = {0, 4, -1, 4},
     int64[1] two = {2}, int64[5] twice = {1, 1, 2, 1, 1}> {
    both = Concat <axis = 3> (angles, angles)  cos = Cos(both)  sin = Sin(both)
    q4 = Reshape(q, split)  qh = Transpose <perm = [0, 2, 1, 3]> (q4)
    k4 = Reshape(k, split)  kh = Transpose <perm = [0, 2, 1, 3]> (k4)
    v4 = Reshape(v, split)  vh = Transpose <perm = [0, 2, 1, 3]> (v4)
    q0, q1 = Split <axis = 3> (qh)  qn = Neg(q1)  qs = Concat <axis = -1> (qn, q0)
    qa = Mul(qh, cos)  qb = Mul(qs, sin)  qr = Add(qa, qb)
    k0, k1 = Split <axis = 3> (kh)  kn = Neg(k1)  ks = Concat <axis = -1> (kn, k0)
    ka = Mul(kh, cos)  kb = Mul(ks, sin)  kr = Add(ka, kb)
    ck = Concat <axis = 2> (pk, kr)  cv = Concat <axis = 2> (pv, vh)
    k5 = Unsqueeze(ck, two)  ke = Expand(k5, twice)  kk = Reshape(ke, heads)
    v5 = Unsqueeze(cv, two)  ve = Expand(v5, twice)  vv = Reshape(ve, heads)
    kt = Transpose <perm = [0, 1, 3, 2]> (kk)
    s = MatMul(qr, kt)  w = Softmax(s)  m = MatMul(w, vv)
    r = Transpose <perm = [0, 2, 1, 3]> (m)  y = Reshape(r, join) })";

// In either form, and lowered again.
void ExpectFused(std::string_view model, int64_t count = 1, Checks checks = kFused) {
  SCOPED_TRACE(model);
  for (const char* pass : {"fuse_attention", "fuse_attention(target=onnxruntime)"}) {
    EXPECT_THAT(RunPass(pass, model, checks), Counts("attentions_fused", count)) << pass;
    Checks once = checks;
    once.idempotent = false;
    const std::string both =
        absl::StrCat(pass, ", lower_operators(op=Attention MultiHeadAttention RotaryEmbedding)");
    const PassRun lowered = RunPass(both, model, once);
    EXPECT_THAT(GraphText(lowered.model),
                AllOf(HasSubstr("Softmax"), Not(HasSubstr("Attention ("))))
        << both << lowered.status;
  }
}

std::string ReasonsIn(std::string_view model) {
  const Sandbox sandbox;
  const auto input = sandbox.Write("input.onnx", ParseModel(model).SerializeAsString());
  return Must(ConvertFile(input, sandbox / "output.onnx", {"fuse_attention"})).DebugString();
}

TEST(FuseAttention, LeavesOneNodeOfAPlainAttention) {
  const std::string model = SelfAttention("s = Mul(p, half)");
  EXPECT_THAT(OpTypes(RunPass("fuse_attention", model, kFused).model.graph()),
              ElementsAre("Attention"));
  const PassRun older = RunPass("fuse_attention(target=onnxruntime)", model, kFused);
  EXPECT_THAT(OpTypes(older.model.graph()), ElementsAre("MultiHeadAttention"));
  EXPECT_EQ(older.model.opset_import(0).version(), 17);
}

TEST(FuseAttention, TakesInMasksAndBiases) {
  for (const char* scores : {
           "s = Add(mask, p)",
           "a = Div(p, half)  c = Add(a, bias)  s = Sub(c, mask)",
           "a = Add(p, bias)  s = Mul(half, a)",
           "a = Add(p, mask)  s = Max(a, low)",
           // With these, one of the harness's runs hides every key.
           "s = Where(seen, p, low)",
           "a = Where(seen, low, p)  s = Add(a, mask)",
           "h = Where(seen, zero, low)  s = Add(p, h)",
       }) {
    ExpectFused(SelfAttention(scores));
  }
}

TEST(FuseAttention, ARowThatSeesNothingKeepsItsZeros) {
  ExpectFused(SelfAttention("h = Where(seen, zero, inf)  s = Add(p, h)",
                            "u = Softmax(s)  nan = IsNaN(u)  w = Where(nan, zero, u)"));
}

TEST(FuseAttention, TakesInACacheGroupsAndRotations) {
  const PassRun run = RunPass("fuse_attention", kDecoderStep, kFused);
  EXPECT_THAT(run, AllOf(Counts("with_a_cache", 1), Counts("with_grouped_queries", 1),
                         Counts("rotations_fused", 2)));
  EXPECT_THAT(OpTypes(run.model.graph()), Not(Contains("Transpose")));
  EXPECT_THAT(Names(run.model.graph().output()), ElementsAre("y", "ck", "cv"));
  ExpectFused(kDecoderStep);
}

TEST(FuseAttention, PairsWithAnglesOfTheirOwnStaySpelledOut) {
  const std::string model = absl::StrReplaceAll(
      kDecoderStep, {{"both = Concat <axis = 3> (angles, angles)",
                      "other = Neg(angles)  both = Concat <axis = 3> (angles, other)"}});
  const PassRun run = RunPass("fuse_attention", model, kFused);
  EXPECT_THAT(OpTypes(run.model.graph()),
              AllOf(Contains("Attention"), Not(Contains("RotaryEmbedding"))));
  EXPECT_THAT(ReasonsIn(model), HasSubstr("not known to share an angle"));
}

TEST(FuseAttention, HeadsThatAreRepeatedInAnotherOrderAreNoGroups) {
  const std::string model = absl::StrReplaceAll(
      kDecoderStep, {{"two = {2}", "two = {1}"}, {"{1, 1, 2, 1, 1}", "{1, 2, 1, 1, 1}"}});
  const PassRun run = RunPass("fuse_attention", model, kFused);
  EXPECT_THAT(run, Counts("attentions_fused", 1));
  EXPECT_FALSE(run.counters.contains("with_grouped_queries"));
}

TEST(FuseAttention, AWidthFromShapeArithmeticStillLoads) {
  const std::string model =
      absl::StrReplaceAll(SelfAttention("s = Mul(p, half)"),
                          {{"float[b,n,8] v,", "float[n,b,8] turned, float[8] last,"},
                           {"v4 = ", "size = Shape(q)  v = Reshape(turned, size)  v4 = "},
                           {"y = Reshape(t, join)", "j = Reshape(t, join)  y = Add(j, last)"}});
  const PassRun run =
      RunPass("fuse_attention", model, {.tolerance = 2e-5, .dynamic_size = 3, .idempotent = false});
  EXPECT_THAT(run, AllOf(Counts("attentions_fused", 1), Warns("shape arithmetic")));
}

TEST(FuseAttention, ReachesIntoBranches) {
  ExpectFused(R"(g (bool c, float[b,2,n,4] q, float[b,2,l,4] k) => (float[b,2,n,4] y) {
    kt = Transpose <perm = [0, 1, 3, 2]> (k)
    y = If(c) <
      then_branch = a () => (float[b,2,n,4] y1) { s1 = MatMul(q, kt)  w1 = Softmax(s1)  y1 = MatMul(w1, k) },
      else_branch = b () => (float[b,2,n,4] y2) {
        qt = Transpose <perm = [0, 1, 3, 2]> (q)  s2 = MatMul(q, qt)  w2 = Softmax(s2)  y2 = MatMul(w2, q) }> })",
              2);
}

TEST(FuseAttention, TakesFloat16WithASoftmaxInFloat32) {
  const std::string model = absl::StrReplaceAll(
      SelfAttention("s = Add(p, mask)",
                    "s32 = Cast <to = 1> (s)  w32 = Softmax(s32)  w = Cast <to = 10> (w32)"),
      {{"float[", "float16["}});
  ExpectFused(model, 1, {.tolerance = 5e-3, .dynamic_size = 3});
}

TEST(FuseAttention, NearMissesStayAndAreReported) {
  for (const auto& [model, reason] : std::vector<std::pair<std::string, std::string>>{
           {SelfAttention("s = Mul(p, half)", "w = Softmax <axis = 2> (s)"), "the last axis"},
           {SelfAttention("s = Mul(p, half)  z = Relu(p)", "w = Softmax(s)", ", float[b,4,n,n] z"),
            "another node reads its scores"},
           {SelfAttention("s = Mul(p, half)", "w = Softmax(s)", ", float[b,4,n,n] w"),
            "its result is an output"},
           {SelfAttention("s = Mul(p, mask)"), "multiplied by more than one constant"},
           {SelfAttention("s = Mul(p, half)", "u = Softmax(s)  w = Mul(u, mask)"),
            "not the left side of a MatMul"},
           {SelfAttention("s = Where(seen, p, ten)"), "not low enough"},
           {SelfAttention("a = Add(p, mask)  s = Where(seen, a, far)"), "not low enough"},
           {R"(g (float16[1,2,3,4] q, float16[1,2,4,4] k, bool[3,4] c) => (float16[1,2,3,4] y)
                 <float16 lowest = {64511}> {
                 p = MatMul(q, k)  s = Where(c, p, lowest)  w = Softmax(s)  y = MatMul(w, k) })",
            "not low enough"},
           {R"(g (float[1,2,1,4] q, float[1,2,4,4] k, float[3,4] mask) => (float[1,2,3,4] y) {
                 p = MatMul(q, k)  s = Add(p, mask)  w = Softmax(s)  y = MatMul(w, k) })",
            "spreads one query"},
           {SelfAttention("s = Tanh(p)"), "pass through Tanh"}}) {
    EXPECT_THAT(RunPass("fuse_attention", model), AllOf(IsUnchanged(), Warns("no attention")));
    EXPECT_THAT(ReasonsIn(model), HasSubstr(reason));
  }
}

// Spells an attention as some exporter might. Its sizes often agree, so that only the order of the
// axes tells a head from a token.
class RandomSpelling {
 public:
  explicit RandomSpelling(unsigned seed) : random_(seed) {}

  std::string Model() {
    const std::string queries = Scaled(Heads("q", heads_, Ints{0, 2, 1, 3}, length_));
    const std::string keys = Scaled(Op("Transpose <perm = [0, 1, 3, 2]>", Repeated("k")));
    const bool is_flat = Draw(2) == 0;
    const auto flat = [&](const std::string& it, int64_t rows, int64_t columns) {
      return is_flat ? Shaped(it, {batch_ * heads_, rows, columns}) : it;
    };
    std::string scores =
        Scaled(Op("MatMul", flat(queries, length_, width_) + ", " + flat(keys, width_, keys_)));
    Ints mask = {Draw(2) == 0 ? 1 : batch_, Draw(2) == 0 ? 1 : heads_, Draw(2) == 0 ? 1 : length_,
                 keys_};
    mask.erase(mask.begin(), mask.begin() + Draw(4));
    if (Draw(3) > 0) {
      scores = Op("Add", Shaped(scores, {batch_, heads_, length_, keys_}) + ", mask");
      scores = Scaled(flat(scores, length_, keys_));
    }
    std::string mixed =
        Op("MatMul", Op("Softmax", scores) + ", " + flat(Repeated("v"), keys_, width_));
    mixed = Shaped(mixed, {batch_, heads_, length_, width_});
    mixed = Op(Transpose(Order({0, 2, 1, 3})), mixed);
    mixed = Shaped(mixed, {batch_, length_, heads_ * width_});
    return absl::Substitute(
        "g (float[$0,$1,$2] q, float[$0,$3,$4] k, float[$0,$3,$4] v, float[$5] mask) => "
        "(float[$0,$1,$2] $6) <float half = {0.5} $7> { $8 }",
        batch_, length_, heads_ * width_, keys_, groups_ * width_, absl::StrJoin(mask, ","), mixed,
        constants_, nodes_);
  }

 private:
  using Ints = std::vector<int64_t>;

  int64_t Draw(int64_t count) { return static_cast<int64_t>(random_() % count); }
  Ints Order(Ints usual) {
    if (Draw(4) == 0) std::ranges::shuffle(usual, random_);
    return usual;
  }
  static std::string Transpose(const Ints& perm) {
    return absl::StrCat("Transpose <perm = [", absl::StrJoin(perm, ", "), "]>");
  }
  std::string Op(std::string_view op, std::string_view inputs) {
    absl::StrAppend(&nodes_, "x", ++names_, " = ", op, "(", inputs, ")\n");
    return absl::StrCat("x", names_);
  }
  std::string List(const Ints& list) {
    absl::StrAppend(&constants_, ", int64[", list.size(), "] c", ++names_, " = {",
                    absl::StrJoin(list, ", "), "}");
    return absl::StrCat("c", names_);
  }
  std::string Shaped(const std::string& value, const Ints& shape) {
    return Op("Reshape", value + ", " + List(shape));
  }
  std::string Scaled(const std::string& value) {
    return Draw(2) == 0 ? value : Op(Draw(2) == 0 ? "Mul" : "Div", value + ", half");
  }
  std::string Heads(const std::string& rows, int64_t count, const Ints& usual, int64_t length) {
    const std::string split = Shaped(rows, {batch_, length, count, width_});
    return Shaped(Op(Transpose(Order(usual)), split), {batch_, count, length, width_});
  }
  std::string Repeated(const std::string& rows) {
    const int64_t axis = Draw(4) == 0 ? 1 : 2;
    Ints times(5, 1);
    times[axis] = heads_ / groups_;
    const std::string five =
        Op("Unsqueeze", Heads(rows, groups_, Ints{0, 2, 1, 3}, keys_) + ", " + List({axis}));
    return Shaped(Op(Draw(2) == 0 ? "Tile" : "Expand", five + ", " + List(times)),
                  {batch_, heads_, keys_, width_});
  }

  std::mt19937 random_;
  int64_t batch_ = 1 + Draw(2);
  int64_t groups_ = 1 + Draw(2);
  int64_t heads_ = groups_ * (1 + Draw(2));
  int64_t length_ = 1 + Draw(3);
  int64_t keys_ = 2 + Draw(2);
  int64_t width_ = 2 + Draw(2);
  int names_ = 0;
  std::string constants_;
  std::string nodes_;
};

TEST(FuseAttention, AnySpellingGivesTheSame) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    const std::string model = RandomSpelling(seed).Model();
    const char* pass = seed % 3 == 0 ? "fuse_attention(target=onnxruntime)" : "fuse_attention";
    EXPECT_THAT(RunPass(pass, model, kFused), Counts("attentions_fused", 1)) << seed << model;
  }
}

}  // namespace
}  // namespace onnxmill

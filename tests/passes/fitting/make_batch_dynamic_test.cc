#include <algorithm>
#include <numeric>
#include <random>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "tests/support/pass_harness.h"
#include "tests/support/verifying.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;

class MakeBatchDynamic : public VerifierTest {
 protected:
  // Holds the result to the harness at the old size, and to single runs at three times that.
  void ExpectFreed(std::string_view text, std::string_view chain = "make_batch_dynamic",
                   int64_t size = 1) {
    SCOPED_TRACE(text);
    EXPECT_TRUE(RunPass(chain, text, {.tolerance = 1e-6, .dynamic_size = size}).changed);
    const absl::StatusOr<v1::Report> report = ConvertVerified(chain, ParseModel(text));
    ASSERT_EQ(report.status(), absl::OkStatus());
    EXPECT_THAT(report->verification(), Passes());
    EXPECT_EQ(report->verification().samples_in_a_batch(), 3);
  }
};

TEST_F(MakeBatchDynamic, TellsTheBatchFromAnyOtherOne) {
  const std::string_view text = R"(g (float[1,8] x) => (float[1,1,8] y) <int64[3] s = {1, 8, 1}> {
    r = Reshape(x, s)  y = Transpose <perm = [2, 0, 1]> (r) })";
  ExpectFreed(text);
  EXPECT_THAT(GraphText(RunPass("make_batch_dynamic(name=n)", text, {.dynamic_size = 1}).model),
              ::testing::HasSubstr("(float[n,8] x) => (float[1,n,8] y)"));
}

TEST_F(MakeBatchDynamic, FollowsHeadsThatShareAnAxisWithTheBatch) {
  ExpectFreed(R"(g (float[1,3,8] x) => (float[1,3,8] y)
    <int64[4] split = {1, 3, 2, 4}, int64[3] heads = {2, 3, 4}, int64[4] back = {1, 2, 3, 4}, int64[3] whole = {1, 3, 8}> {
      a = Reshape(x, split)  b = Transpose <perm = [0, 2, 1, 3]> (a)  q = Reshape(b, heads)
      k = Transpose <perm = [0, 2, 1]> (q)  s = MatMul(q, k)  p = Softmax(s)  v = MatMul(p, q)
      c = Reshape(v, back)  d = Transpose <perm = [0, 2, 1, 3]> (c)  y = Reshape(d, whole) })");
}

TEST_F(MakeBatchDynamic, GivesEachRowItsConstants) {
  ExpectFreed(R"(g (float[1,2,2] x) => (float[1,3,2] y) <float[1,1,2] token = {1, 2}> {
    y = Concat <axis = 1> (token, x) })");
  ExpectFreed(
      R"(g (float[2,1,2] x) => (float[2,3,2] y) <int64[3] s = {2, 3, 2}> { y = Expand(x, s) })",
      "make_batch_dynamic", 2);
  ExpectFreed(R"(g (float[1,1,2,2] x) => (float[1,1,4,4] y) <int64[4] s = {1, 1, 4, 4}> {
    y = Resize(x, , , s) })");
  ExpectFreed(R"(g (float[5,1,1] x) => (float[1,1,1] h)
    <float[1,3,1] w = {0.1, 0.2, 0.3}, float[1,3,1] r = {0.3, 0.5, 0.7}, float[1,1,1] start = {0.5}> {
      all, h = GRU <hidden_size = 1> (x, w, r, , , start) })");
}

TEST_F(MakeBatchDynamic, SpreadsAConstantThatDecidesTheShapeOfTheResult) {
  for (const std::string_view node : {"com.microsoft.SkipLayerNormalization(a, x, g)",
                                      "LayerNormalization(a, x)", "Gemm(a, w, x)"}) {
    ExpectFreed(absl::StrCat(R"(<ir_version: 8, opset_import: ["" : 17, "com.microsoft" : 1]>
      g (float[1,2] x) => (float[1,2] y) <float[1,2] a = {1, 3}, float[2] g = {1, 2}, float[2,2] w = {1, 2, 3, 4}> {
        n = )",
                             node, "  y = Add(n, x) }"));
  }
}

TEST_F(MakeBatchDynamic, ASliceOfTheWholeBatchStaysOne) {
  ExpectFreed(
      R"(g (float[1,4] x) => (float[1,2] y) <int64[2] start = {0, 1}, int64[2] end = {1, 3}> {
    y = Slice(x, start, end) })");
  EXPECT_THAT(RunPass("make_batch_dynamic", R"(g (float[2,4] x) => (float[1,4] y)
    <int64[1] start = {0}, int64[1] end = {1}> { y = Slice(x, start, end) })"),
              Fails(Reason::kCannotConvert, "mixes the rows"));
}

TEST_F(MakeBatchDynamic, IndicesHaveToCoverTheAxisOfTheBatch) {
  ExpectFreed(R"(g (float[1,2,3] x) => (float[1,1,2] y) <int64[1,1,2] at = {2, 0}> {
    y = GatherElements <axis = 2> (x, at) })");
  for (const std::string_view node :
       {"GatherElements <axis = 1> (rows, at)", "ScatterElements <axis = 1> (rows, at, new)"}) {
    EXPECT_THAT(RunPass("make_batch_dynamic", absl::StrCat(R"(g (float[1,4,3] x) => (float[?,?] y)
      <int64[2] s = {4, 3}, int64[2,1] at = {2, 0}, float[2,1] new = {5, 6}> { rows = Reshape(x, s)  y = )",
                                                           node, "}")),
                Fails(Reason::kCannotConvert, "mixes the rows"));
  }
}

TEST_F(MakeBatchDynamic, TheDiagonalOfAConstantHasRowsOfItsOwn) {
  EXPECT_THAT(RunPass("make_batch_dynamic",
                      R"(g (float[2] x) => (float[2] y) <float[2,2] k = {1, 2, 3, 4}> {
    d = Einsum <equation = "ii->i"> (k)  y = Add(x, d) })"),
              Fails(Reason::kCannotConvert, "the same for each row"));
}

TEST_F(MakeBatchDynamic, RowsShareNoDraw) {
  EXPECT_THAT(RunPass("make_batch_dynamic", R"(g (float[1,4] x) => (float[1,4] y) {
    noise = RandomNormal <shape = [1, 4]> ()  y = Add(x, noise) })"),
              Fails(Reason::kCannotConvert, "share the random numbers"));
}

TEST_F(MakeBatchDynamic, EachOutputHasTheBatchWhereACallerExpectsIt) {
  for (const char* nodes : {"s = Shape(x)  y = ConstantOfShape(s)", "y = Identity(k)",
                            "a = Squeeze(x, zero)  b = Softmax(a)  y = Unsqueeze(b, zero)"}) {
    const std::string text = absl::StrCat(
        "g (float[1,2,2] x) => (float[1,2,2] y, float[1,2,2] k) <int64[1] zero = {0}, float[1,2,2] "
        "k = {1, 2, 3, 4}> {",
        nodes, "}");
    ExpectFreed(text);
    EXPECT_THAT(GraphText(LoadModel(output())),
                ::testing::HasSubstr("(float[batch,2,2] y, float[batch,2,2] k)"));
  }
  EXPECT_THAT(RunPass("make_batch_dynamic", "g (float[1,4] x) => (int64[2] y) { y = Shape(x) }"),
              Fails(Reason::kCannotConvert, "follows from the inputs' sizes"));
}

TEST_F(MakeBatchDynamic, MovesABatchThatAReshapeHasMergedWithTheLength) {
  ExpectFreed(
      R"(g (float[1,5,8] x) => (float[1,5,8] y) <int64[3] heads = {5, 2, 4}, int64[3] whole = {1, 5, 8}> {
      a = Reshape(x, heads)  q = Transpose <perm = [1, 0, 2]> (a)  k = Transpose <perm = [1, 2, 0]> (a)
      s = MatMul(q, k)  p = Softmax(s)  v = MatMul(p, q)
      d = Transpose <perm = [1, 0, 2]> (v)  r = Reshape(d, whole)  y = Add(x, r) })");
}

TEST_F(MakeBatchDynamic, IndicesPointIntoTheirOwnRow) {
  for (const char* offset : {"0", "-5"}) {
    ExpectFreed(
        absl::StrCat(R"(g (float[1,5,3] x, float[1,5] score) => (float[1,3] y) <int64 offset = {)",
                     offset, R"(}> {
      best = ArgMax <axis = 1, keepdims = 0> (score)  at = Add(best, offset)  rows = Flatten <axis = 2> (x)  y = Gather(rows, at) })"));
  }
  ExpectFreed(
      R"(g (float[1,3,2] x) => (float[1,3,2] y, float[1,2] picked) <int64[1,2,3] at = {0, 1, 0, 0, 2, 1}> {
      picked = GatherND(x, at)  new = Neg(picked)  y = ScatterND(x, at, new) })");
}

TEST_F(MakeBatchDynamic, FollowsARotaryEmbedding) {
  ExpectFreed(R"(<ir_version: 11, opset_import: ["" : 23, "com.microsoft" : 1]>
    g (float[1,1,2,2] x) => (float[1,1,2,2] y) <float[2,1] cos = {1, 0.6}, float[2,1] sin = {0, 0.8}, int64[1,2] at = {0, 1}> {
      a = RotaryEmbedding(x, cos, sin, at)  y = com.microsoft.RotaryEmbedding(a, at, cos, sin) })");
}

TEST_F(MakeBatchDynamic, DetectionsAreListedWithTheirRow) {
  const auto detector = [](std::string_view batch, std::string_view outputs,
                           std::string_view lookup) {
    return absl::Substitute(R"(g (float[$0,9,4] boxes, float[$0,1,9] scores) => ($1)
      <int64[1] most = {4}, float[1] overlap = {0.5}, int64[2] columns = {0, 2}, int64 last = {2}, int64[2] flat = {-1, 4}> {
        kept = NonMaxSuppression(boxes, scores, most, overlap)  at = Gather <axis = 1> (kept, columns)  $2 })",
                            batch, outputs, lookup);
  };
  const std::string_view both = "float[n,4] found, int64[n,2] at";
  const onnx::ModelProto by_hand =
      ParseModel(detector("batch", both, "found = GatherND(boxes, at)"));
  for (const char* lookup : {"found = GatherND(boxes, at)",
                             "rows = Reshape(boxes, flat)  i = Gather <axis = 1> (kept, last)  "
                             "found = Gather(rows, i)"}) {
    Must(ConvertVerified("make_batch_dynamic", ParseModel(detector("1", both, lookup))));
    const v1::Verification found = Must(Compare(by_hand, LoadModel(output())));
    EXPECT_THAT(found, Passes());
    EXPECT_GT(found.dims().at("batch"), 1);
    EXPECT_THAT(RunPass("make_batch_dynamic", detector("1", "float[n,4] found", lookup)),
                Fails(Reason::kCannotConvert, "none says whose each is"));
  }
}

TEST_F(MakeBatchDynamic, RefusesABatchThatIsFixedOnlyInside) {
  const auto reshaped = [](std::string_view shape) {
    return RunPass("make_batch_dynamic",
                   absl::StrCat("g (float[n,2,2] x) => (float[?,?] y) <int64[2] s = {", shape,
                                "}> { y = Reshape(x, s) }"));
  };
  for (const char* shape : {"1, 4", "1, -1", "2, -1"}) {
    EXPECT_THAT(reshaped(shape), Fails(Reason::kCannotConvert, "has a fixed one"));
  }
  for (const char* shape : {"0, 4", "-1, 2"}) EXPECT_THAT(reshaped(shape), IsUnchanged());
}

TEST_F(MakeBatchDynamic, NamesAnAxisThatHoldsTheBatchAndMore) {
  EXPECT_THAT(GraphText(RunPass("make_batch_dynamic",
                                R"(g (float[1,n,4] x) => (float[n,4] y) <int64[2] s = {-1, 4}> {
    y = Reshape(x, s) })",
                                {.dynamic_size = 1})
                            .model),
              ::testing::HasSubstr("n*batch"));
}

TEST_F(MakeBatchDynamic, FollowsLoopsBranchesAndFunctions) {
  ExpectFreed(R"(<ir_version: 8, opset_import: ["" : 17, "own" : 1]>
    g (float[1,4] x, bool flag) => (float[1,4] y) <int64 turns = {2}, bool yes = {1}, float[1,4] zero = {0, 0, 0, 0}, float[1,4] sum> {
      sum = Loop(turns, yes, zero) <body = b (int64 i, bool c, float[1,4] s) => (bool d, float[1,4] t) {
        d = Identity(c)  t = Add(s, x) }>
      y = If(flag) <then_branch = p () => (float[1,4] u) { u = own.Turn(sum) },
                    else_branch = q () => (float[1,4] v) { v = Identity(zero) }>
    }
    <domain: "own", opset_import: ["" : 17]> Turn (a) => (z) {
      square = Constant <value = int64[3] {1, 2, 2}> ()  line = Constant <value = int64[2] {1, 4}> ()
      m = Reshape(a, square)  n = Transpose <perm = [0, 2, 1]> (m)  z = Reshape(n, line) })");
}

TEST_F(MakeBatchDynamic, RefusesAModelThatMixesItsRows) {
  for (const std::string_view node :
       {"ReduceMean <axes = [0]> (x)", "Softmax <axis = 0> (x)", "CumSum(x, zero)"}) {
    EXPECT_THAT(RunPass("make_batch_dynamic",
                        absl::StrCat("g (float[1,4] x) => (float[1,4] y) <int64 zero = {0}> {"
                                     "[mixer] y = ",
                                     node, "}")),
                AllOf(Fails(Reason::kCannotConvert, "\"mixer\""),
                      Fails(Reason::kCannotConvert, "mixes the rows")));
  }
}

TEST_F(MakeBatchDynamic, DoesNotPutARecordInPlaceOfAnInput) {
  EXPECT_THAT(
      RunPass("make_batch_dynamic(input=x)",
              "g (float[1,4] x, int64[1] axes) => (float[1,4,1] y) { y = Unsqueeze(x, axes) }"),
      Fails(Reason::kCannotConvert, "its sizes are not known"));
}

TEST_F(MakeBatchDynamic, TakesTheAxesThatAreNamed) {
  const std::string_view text = R"(g (float[1,4] x, float[2,1,4] state) => (float[2,1,4] y) {
    y = Add(state, x) })";
  ExpectFreed(text, "make_batch_dynamic(input=x, input=state:1)");
  EXPECT_THAT(RunPass("make_batch_dynamic", text, {.dynamic_size = 1}),
              Warns("all rows share \"state\""));
  EXPECT_THAT(RunPass("make_batch_dynamic(input=stat)", text).status.message(),
              ::testing::HasSubstr("\"state\""));
}

TEST_F(MakeBatchDynamic, WarnsIfThereIsNothingToFree) {
  EXPECT_THAT(RunPass("make_batch_dynamic", "g (float[n,4] x) => (float[n,4] y) { y = Relu(x) }"),
              AllOf(IsUnchanged(), Warns("no fixed batch")));
}

TEST_F(MakeBatchDynamic, VerifyFindsRowsThatAreMixed) {
  JobSettings settings = {"make_batch_dynamic, mix"};
  settings.more.mutable_start()->mutable_verify();
  settings.passes.push_back({.name = "mix", .run = [](Model& model, PassContext& context) {
                               model.graph().first_node()->SetInt("axis", 0);
                               context.Count("nodes_changed");
                               return absl::OkStatus();
                             }});
  // On one row, both axes give the same.
  EXPECT_THAT(
      Convert(ParseModel("g (float[1,1] x) => (float[1,1] y) { y = Softmax(x) }"), settings),
      Fails(Reason::kOutputsDiffer, "\"y\""));
}

TEST_F(MakeBatchDynamic, AnyShuffleOfAxesIsRefusedOrRight) {
  int freed = 0;
  for (unsigned seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    std::vector<int> dims = {1, 2, 6};
    std::string nodes;
    for (int i = 0; i < 5; ++i) {
      const std::string next = absl::StrCat(" v", i + 1, " = ");
      if (const unsigned kind = random() % 3; kind == 0) {
        dims.assign(2 + (random() % 3), 1);
        for (const int factor : {2, 2, 3}) dims[random() % dims.size()] *= factor;
        absl::StrAppend(&nodes, " s", i, " = Constant <value_ints = [", absl::StrJoin(dims, ","),
                        "]> ()", next, "Reshape(v", i, ", s", i, ")");
      } else if (kind == 1) {
        std::vector<int> perm(dims.size());
        std::iota(perm.begin(), perm.end(), 0);
        std::ranges::shuffle(perm, random);
        std::ranges::transform(perm, dims.begin(), [old = dims](int it) { return old[it]; });
        absl::StrAppend(&nodes, next, "Transpose <perm = [", absl::StrJoin(perm, ","), "]> (v", i,
                        ")");
      } else {
        absl::StrAppend(&nodes, next, "Softmax <axis = ", random() % dims.size(), "> (v", i, ")");
      }
    }
    const std::string text = absl::StrCat("g (float[1,2,6] v0) => (float[",
                                          absl::StrJoin(dims, ","), "] v5) {", nodes, "}");
    const absl::Status status = ConvertVerified("make_batch_dynamic", ParseModel(text)).status();
    EXPECT_TRUE(status.ok() || HasReason(status, Reason::kCannotConvert)) << text << status;
    freed += status.ok() ? 1 : 0;
  }
  EXPECT_GT(freed, 15);
}

}  // namespace
}  // namespace onnxmill

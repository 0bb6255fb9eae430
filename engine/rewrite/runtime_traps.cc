#include "engine/rewrite/runtime_traps.h"

#include <algorithm>
#include <array>
#include <map>

#include "engine/analysis/parameters.h"
#include "engine/edit/branches.h"
#include "engine/edit/byte_scales.h"
#include "engine/edit/name_clashes.h"
#include "engine/operators/traits.h"
#include "engine/rewrite/match.h"
#include "engine/rewrite/repairs.h"

namespace onnxmill {
namespace {

bool IsHalf(const Match& m) { return m.facts(m["it"]).type == DataType::kFloat16; }

// The first axis moves to the last place, or to the one before.
bool MovesTheBatchBehind(const Match& m) {
  Ints perm = PermOf(m.producer("it"), m.analysis()).value_or(Ints());
  const int64_t rank = std::ssize(perm);
  if (!IsHalf(m) || rank < 3 || m.facts(m["other"]).rank() == rank ||
      (perm[rank - 1] != 0 && perm[rank - 2] != 0)) {
    return false;
  }
  std::erase(perm, 0);
  return std::ranges::is_sorted(perm);
}

bool IsCastIntoANorm(const Match& m) {
  const std::optional<DataType> from = m.facts(m["source"]).type;
  const std::optional<DataType> to = m.facts(m["it"]).type;
  return from != to && to && IsFloat(*to) && (m.opset() >= 17 || (from && !IsFloat(*from)));
}

bool IsOnASignedGrid(const Match& m) {
  const Facts& zero = m.facts(m["zero"]);
  return m.opset() >= 21 && zero.type == DataType::kInt8 && ElementCount(*zero.fixed_dims()) == 1 &&
         !m["codes"]->is_constant();
}

bool MovesOffASignedGrid(const Match& m) {
  const std::span<const Use> uses = m.node().output()->uses();
  return IsOnASignedGrid(m) &&
         std::ranges::none_of(uses, [](const Use& use) { return use.node->is("QuantizeLinear"); });
}

// The optimizer makes a Gemm of it, behind a Reshape that moves the signed values.
bool BecomesAGemmOnASignedGrid(const Match& m) {
  const Facts& product = m.facts(m["it"]);
  return IsOnASignedGrid(m) && product.fixed_dims() && product.rank() != 2;
}

// Whether a quantized activation reaches `value` through nodes that `passes`. The optimizer moves
// its pairs, and the Transposes of its integer kernels, along such nodes.
bool FollowsAPair(const Value* value, bool (*passes)(const Node&)) {
  std::vector<const Value*> values = {value};
  for (size_t i = 0; i < values.size(); ++i) {
    const Node* node = values[i] != nullptr ? values[i]->producer() : nullptr;
    if (node == nullptr) continue;
    if (node->is("DequantizeLinear") && !node->inputs().front()->stored()) return true;
    if (!passes(*node)) continue;
    for (const Value* input : node->inputs()) {
      if (values.size() < 256 && std::ranges::count(values, input) == 0) values.push_back(input);
    }
  }
  return false;
}

// The integer kernel takes no dilations, and counts what ceil_mode adds to the last window.
bool IsAPoolThatIsMisfused(const Node& node) {
  return node.is("AveragePool") &&
         (node.attribute("dilations") != nullptr || node.Int("ceil_mode", 0) != 0);
}

void KeepThePoolInFloat(Match& m) {
  const Ints dilations = m.node().Ints("dilations");
  if (std::ranges::count(dilations, 1) == std::ssize(dilations)) {
    m.node().RemoveAttribute("dilations");
  }
  if (IsAPoolThatIsMisfused(m.node())) m.node().set_input(0, m.Op("Sum", {m.input(0)}));
}

bool NamesItsAxes(const Node& node) {
  if (node.is("Pad")) return node.optional_input(3) != nullptr;
  // A CenterCropPad is inlined into such a Pad.
  return (node.is("Resize") || node.is("CenterCropPad")) && node.attribute("axes") != nullptr;
}

// The optimizer moves a Transpose through every plain copy, but not through a Flatten.
void FlattenAndRestore(Match& m) {
  Node& resize = *m["it"]->producer();
  Value* image = resize.optional_input(0);
  NodeBuilder before(m.analysis(), resize);
  Value* flat = before.Op("Flatten", {image});
  resize.set_input(0, before.Op("Reshape", {flat, before.Op("Shape", {image})}));
}

// A Sum of one input is the one copy that no optimizer of ONNX Runtime's sees through.
void PassThroughASum(Match& m) {
  Value& value = *m["it"];
  value.Interpose([&] { return Builder::After(m.analysis(), value, nullptr).Op("Sum", {&value}); });
}

// The optimizer would add this pair itself, and then contradict it. The values are on its grid.
void QuantizeAgain(Match& m) {
  Value& output = *m.node().output();
  Builder after = Builder::After(m.analysis(), output, nullptr);
  Value& moved = m.graph().NewValue(output.name() + "_moved");
  m.analysis().Set(moved, m.result());
  m.node().set_output(0, &moved);
  Value* codes = after.Op("QuantizeLinear", {&moved, m["scale"], m["zero"]});
  after.Define(output, "DequantizeLinear", {codes, m["scale"], m["zero"]});
}

// A float16 input that has a default. Only a Cast of it fails, but the optimizer adds those itself.
Value* HalfDefaultReadBy(const Node& node) {
  const auto found = std::ranges::find_if(node.inputs(), [](const Value* it) {
    return it != nullptr && it->is_overridable() && it->initializer() &&
           it->initializer()->type() == DataType::kFloat16;
  });
  return found == node.inputs().end() || node.is("Reshape") || node.is("Shape") ? nullptr : *found;
}

void ReshapeToItself(Match& m) {
  while (Value* value = HalfDefaultReadBy(m.node())) {
    Builder top(m.analysis(), value->graph(), value->graph().first_node(), value);
    value->Interpose([&] { return top.Op("Reshape", {value, top.Op("Shape", {value})}); });
  }
}

// Whether the optimizer works the value out. It knows less than the analysis: only constants, and
// shapes that are fixed. `steps` is how many more nodes to look through.
bool IsFoldedOnLoading(const Value* value, const Analysis& analysis, int& steps) {
  if (value == nullptr || value->is_constant()) return true;
  const Node* maker = value->producer();
  if (maker == nullptr || Has(*maker, kRandom) || --steps < 0) return false;
  if (maker->is("Shape") && analysis.Of(maker->optional_input(0)).fixed_dims()) return true;
  return std::ranges::all_of(maker->inputs(), [&](const Value* input) {
    return IsFoldedOnLoading(input, analysis, steps);
  });
}

// The optimizer inlines the branch, and frees its constants of 128 bytes or more while they are in
// use. That holds for those that it has folded there too.
bool TakesABranchWithWeights(const Match& m) {
  const auto is_folded = [&](const Value* value) {
    int steps = 256;
    return IsFoldedOnLoading(value, m.analysis(), steps);
  };
  const auto is_weight = [&](const Value* value) {
    const Facts& facts = m.facts(value);
    const std::optional<Ints> dims = facts.fixed_dims();
    const std::optional<uint64_t> count = dims ? ElementCount(*dims) : std::nullopt;
    return facts.type && count && RawSize(*facts.type, *count) >= 128 && is_folded(value);
  };
  Graph* branch = TakenBranch(m);
  return branch != nullptr && is_folded(m.input(0)) &&
         std::ranges::any_of(branch->WithSubgraphs(), [&](const Graph* graph) {
           return std::ranges::any_of(graph->values(), is_weight);
         });
}

void InlineTheBranch(Match& m) {
  Value* condition = m.input(0);
  InlineBranch(m, *TakenBranch(m));
  m.Release({condition});
}

// Whether ONNX's inference, which does not follow shape arithmetic, has the size of the last axis.
bool HasAnEvidentWidth(const Value& value, const Analysis& analysis, int& steps) {
  const Node* maker = value.producer();
  if (maker == nullptr || value.is_constant() || Has(*maker, kAppliesWeights | kIsIntegerLayer)) {
    return true;
  }
  if (--steps < 0) return false;
  if (maker->is("Reshape") || (maker->is("Split") && maker->optional_input(1) != nullptr)) {
    const Ints sizes = analysis.reader().IntsOf(maker->optional_input(1)).value_or(Ints());
    return !sizes.empty() && sizes.back() > 0;
  }
  const auto is_evident = [&](const Value* it) {
    return it != nullptr && analysis.Of(it).size(-1) > 1 && HasAnEvidentWidth(*it, analysis, steps);
  };
  if (Has(*maker, kElementwise)) return std::ranges::any_of(maker->inputs(), is_evident);
  return (Has(*maker, kKeepsDims) || maker->is("Split")) && is_evident(maker->optional_input(0));
}

// Of an Attention's queries, keys and values.
std::vector<size_t> RowsOfUnknownWidth(const Match& m) {
  std::vector<size_t> found;
  for (size_t i = 0; i < 3; ++i) {
    int steps = 64;
    if (m.facts(m.input(i)).rank() == 3 && m.facts(m.input(i)).size(2) > 0 &&
        !HasAnEvidentWidth(*m.input(i), m.analysis(), steps)) {
      found.push_back(i);
    }
  }
  return found;
}

void StateTheWidths(Match& m) {
  for (const size_t i : RowsOfUnknownWidth(m)) {
    Value* shape = m.Constant("shape", Ints{0, 0, *m.facts(m.input(i)).size(2)});
    m.node().set_input(i, m.Op("Reshape", {m.input(i), shape}));
  }
}

struct Trap {
  std::string_view what;
  std::string_view versions;  // Those in which it was seen.
  std::string_view pattern;
  bool (*applies)(const Match&);
  void (*avoid)(Match&);
  // For a pattern that most nodes have.
  bool (*is_candidate)(const Node&) = [](const Node&) { return true; };
  std::string_view remedy = "nodes that change no value were added";
};

constexpr auto kTraps = std::to_array<Trap>({
    {"a float16 Transpose of the batch before a MatMul", "1.24 to 1.32",
     "{MatMul(Cast*?(it=Transpose*()), other) | MatMul(other, Cast*?(it=Transpose*()))}",
     MovesTheBatchBehind, PassThroughASum},
    {"a float16 mask in BERT's attention", "1.24 to 1.32",
     "Softmax(Add*(Div|Where|Sum*(), it=Mul*(Sub*(#one), #low)))", IsHalf, PassThroughASum},
    {"a float16 mask in GPT-2's attention", "1.24 to 1.32",
     "Softmax(Add*?(it=Where*(seen, Div*(), #low), mask))", IsHalf, PassThroughASum},
    {"a float16 spelled-out normalization", "1.24",
     "Sqrt(Add*(ReduceMean*(it=Pow*(x, #two)), #epsilon))", IsHalf, PassThroughASum},
    {"a Cast before a spelled-out normalization", "1.24 to 1.32",
     "Pow(Sub*(it=Cast*(source), ReduceMean*(it)))", IsCastIntoANorm, PassThroughASum},
    {"signed 8-bit values that are moved after their DequantizeLinear", "1.32",
     "MaxPool|Reshape|Slice|Squeeze|Transpose|Unsqueeze(DequantizeLinear*(codes, #scale, #zero))",
     MovesOffASignedGrid, QuantizeAgain},
    {"a MatMul of signed 8-bit values, with a bias and fixed sizes", "1.32",
     "Add(it=MatMul*(DequantizeLinear*(codes, #scale, #zero)), bias)", BecomesAGemmOnASignedGrid,
     PassThroughASum},
    {"a cubic Resize between two Transposes", "1.24 to 1.26",
     "Transpose(Cast*?(it=Resize*<mode=cubic>(Cast*?(Transpose*()))))",
     [](const Match&) { return true; }, FlattenAndRestore},
    {"a quantized AveragePool with dilations or ceil_mode", "1.24 to 1.32", "AveragePool(x)",
     [](const Match& m) {
       return FollowsAPair(
           m["x"], [](const Node& it) { return Has(it, kMovesIntegers) || it.is("Identity"); });
     },
     KeepThePoolInFloat, IsAPoolThatIsMisfused},
    {"a Resize or a Pad that names its axes, after an integer Conv", "1.24 to 1.32",
     "it=CenterCropPad|Pad|Resize(x)",
     [](const Match& m) {
       return FollowsAPair(m["x"], [](const Node& it) {
         return !Has(it, kAppliesWeights | kReadsOnlyDims) && !it.is("Reshape");
       });
     },
     FlattenAndRestore, NamesItsAxes},
    {"a weight in blocks of more than 256", "1.24 to 1.32",
     "MatMul|Gemm(x, Cast*?(it=DequantizeLinear*()))",
     [](const Match& m) { return m.producer("it").Int("block_size", 0) > 256; }, PassThroughASum},
    // It casts the scales, and then packs the weight without them, unless it has folded that Cast.
    {.what = "a float16 MatMulNBits with accuracy_level=4",
     .versions = "1.24 to 1.32, below its highest level,",
     .pattern = "it=MatMulNBits()",
     .applies = IsHalf,
     .avoid = [](Match& m) { m.node().RemoveAttribute("accuracy_level"); },
     .is_candidate = [](const Node& node) { return node.Int("accuracy_level", 0) == 4; },
     .remedy = "the activations are not rounded"},
    // It packs the codes on loading, and then does without scales that it has not folded.
    {.what = "a MatMulNBits with constant codes and computed scales",
     .versions = "1.24 to 1.32, when it is turned off,",
     .pattern = "MatMulNBits()",
     .applies = [](const Match& m) { return m.input(1)->is_constant(); },
     .avoid =
         [](Match& m) {
           m.node().set_input(1, m.Op("Reshape", {m.input(1), m.Op("Shape", {m.input(1)})}));
         },
     .is_candidate =
         [](const Node& node) { return FoldedScales(node.optional_input(2)).has_value(); }},
    {"an Attention whose width comes from shape arithmetic", "1.24 to 1.32", "Attention()",
     [](const Match& m) { return !RowsOfUnknownWidth(m).empty(); }, StateTheWidths,
     [](const Node& node) { return node.is("Attention"); }},
    {"a float16 input that has a default", "1.24 to 1.26", "Any()",
     [](const Match& m) { return m.opset() >= 5; }, ReshapeToItself,
     [](const Node& node) { return HalfDefaultReadBy(node) != nullptr; }},
    // It removes the node, so it comes last.
    {.what = "an If with a constant condition and weights in its branch",
     .versions = "1.24 to 1.26",
     .pattern = "If(condition)",
     .applies = TakesABranchWithWeights,
     .avoid = InlineTheBranch,
     .remedy = "the branch was inlined"},
});

// Most models have no trap, so the analysis waits for a first node that has the pattern of one.
absl::Status ForEachTrap(Model& model, ConstantReader& reader,
                         absl::FunctionRef<void(const Trap&, Match&)> visit) {
  std::vector<Pattern> patterns;
  for (const Trap& trap : kTraps) {
    ABSL_ASSIGN_OR_RETURN(Pattern pattern,
                          Pattern::Parse(trap.pattern, {.takes_any_attribute = true}));
    patterns.push_back(std::move(pattern));
  }
  const Analysis blank(model, reader);
  std::optional<Analysis> analysis;
  GrowthBudget no_growth(0);
  for (Node& node : model.AllNodes()) {
    for (size_t i = 0; i < patterns.size(); ++i) {
      if (!kTraps[i].is_candidate(node)) continue;
      if (!patterns[i].Match(node, blank, [](const Bindings&) { return true; })) continue;
      if (!analysis) analysis = Analysis::OfModel(model, reader);
      if ((!analysis->IsSound(node) && IsDefaultDomain(node.domain())) ||
          node.graph().function() != nullptr) {
        continue;
      }
      patterns[i].Match(node, *analysis, [&](const Bindings& bindings) {
        Match match(*analysis, node, bindings, no_growth);
        if (!kTraps[i].applies(match)) return false;
        visit(kTraps[i], match);
        return true;
      });
    }
  }
  return reader.status();
}

}  // namespace

absl::StatusOr<Traps> FindTraps(Model& model, ConstantReader& reader) {
  Traps traps;
  ABSL_RETURN_IF_ERROR(
      ForEachTrap(model, reader, [&](const Trap& trap, Match&) { traps.insert(trap.what); }));
  return traps;
}

absl::Status AvoidTraps(Model& model, const Traps& traps, EditContext& context) {
  std::map<const Trap*, size_t> places;
  ABSL_RETURN_IF_ERROR(ForEachTrap(model, context.reader(), [&](const Trap& trap, Match& match) {
    if (!traps.contains(trap.what)) return;
    trap.avoid(match);
    ++places[&trap];
  }));
  if (!places.empty()) RenameClashes(model);
  for (const auto& [trap, count] : places) {
    context.Count("traps_avoided", count);
    context.Warn(absl::StrCat("the optimizer of ONNX Runtime ", trap->versions, " fails on ",
                              trap->what, ", so ", trap->remedy, " in ", Plural(count, "place"),
                              "."));
  }
  return absl::OkStatus();
}

}  // namespace onnxmill

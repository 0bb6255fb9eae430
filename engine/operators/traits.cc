#include "engine/operators/traits.h"

#include <array>
#include <concepts>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"

namespace onnxmill {
namespace {

constexpr Operands At(std::integral auto... indices) { return {((1U << indices) | ...)}; }
constexpr Operands From(int first) { return {~0U << first}; }

struct TraitRow {
  std::string_view op_types;  // Separated by spaces. Each operator is in one row.
  Traits traits;
};

constexpr auto kTraitRows = std::to_array<TraitRow>({
    // Elementwise arithmetic and logic.
    {"Add", {kElementwise | kHasIntegerKernel | kCommutes | kCarriesMask | kScalesPositions}},
    {"Mul",
     {kElementwise | kHasIntegerKernel | kCommutes | kCarriesMask | kScalesPositions |
      kGrowsIntegers}},
    {"Neg Sub", {kElementwise | kCarriesMask | kScalesPositions}},
    {"Div Exp", {kElementwise | kScalesPositions}},
    {"Pow",
     {kElementwise | kKeepsLarge | kKeepsSmall | kSquares | kScalesPositions | kGrowsIntegers}},
    {"Reciprocal", {kElementwise | kKeepsSmall | kScalesPositions}},
    {"Sqrt", {kElementwise | kKeepsSmall}},
    {"Max Min", {kElementwise | kCarriesMask}},
    {"Abs Relu", {kElementwise | kKeepsLarge}},
    {"Ceil Floor Round", {kElementwise | kKeepsLarge | kJumps}},
    {"Greater GreaterOrEqual Less LessOrEqual Mod Sign", {kElementwise | kJumps}},
    {"Cos Sin", {kElementwise | kTakesAngle}},
    {"And BitwiseAnd BitwiseOr BitwiseXor Or Xor", {kElementwise | kCommutes}},
    {"Equal", {.flags = kElementwise | kCommutes | kJumps, .masks = From(0)}},
    {"Acos Acosh Affine Asin Asinh Atan Atanh BitShift BitwiseNot Celu Cosh Elu Erf Gelu "
     "HardSigmoid HardSwish IsInf IsNaN Log Mean Mish Not "
     "ParametricSoftplus QuickGelu Scale ScaledTanh Selu Shrink Sinh Softplus Softsign Sum "
     "Swish Tan Tanh ThresholdedRelu",
     {kElementwise}},
    {"LeakyRelu Sigmoid", {kElementwise | kHasIntegerKernel}},
    {"Clip", {kKeepsDims | kCarriesMask}},

    // Moving values.
    {"Identity", {.flags = kElementwise, .moved = At(0)}},
    {"Cast", {.flags = kElementwise | kCasts, .moved = At(0)}},
    {"CastLike", {.flags = kKeepsDims | kCasts, .moved = At(0)}},
    {"Where", {.flags = kElementwise, .moved = At(1, 2)}},
    {"Flatten", {.flags = kReshapes | kMovesIntegers, .moved = At(0)}},
    {"Reshape Squeeze Unsqueeze",
     {.flags = kReshapes | kMovesIntegers, .moved = At(0), .shape = At(1)}},
    {"DepthToSpace Transpose", {.flags = kMovesIntegers, .moved = At(0)}},
    {"SpaceToDepth", {.moved = At(0)}},
    {"Concat", {.flags = kHasIntegerKernel, .moved = From(0)}},
    {"Expand Split", {.flags = kMovesIntegers, .moved = At(0), .shape = At(1)}},
    {"CenterCropPad", {.moved = At(0), .shape = At(1)}},
    {"Slice Tile", {.flags = kMovesIntegers, .moved = At(0), .shape = From(1)}},
    {"Pad", {.moved = At(0, 2), .shape = At(1, 3)}},
    {"Compress ReverseSequence", {.moved = At(0), .steering = At(1)}},
    {"Trilu", {.flags = kKeepsDims, .moved = At(0), .steering = At(1)}},
    {"Gather",
     {.flags = kLooksUp | kMovesIntegers,
      .moved = At(0),
      .steering = At(1),
      .weight = WeightUse::kTable}},
    {"GatherElements GatherND", {.flags = kLooksUp, .moved = At(0), .steering = At(1)}},
    {"Scatter ScatterElements ScatterND", {.moved = At(0, 2), .steering = At(1)}},

    // Layers with weights.
    {"MatMul",
     {.flags = kAppliesWeights | kScalesPositions | kGrowsIntegers, .weight = WeightUse::kMatrix}},
    {"Gemm", {.flags = kAppliesWeights | kGrowsIntegers, .weight = WeightUse::kMatrix}},
    {"Conv", {.flags = kAppliesWeights, .weight = WeightUse::kFilters}},
    {"ConvTranspose", {.flags = kAppliesWeights, .weight = WeightUse::kTransposedFilters}},
    {"Einsum", {kAppliesWeights | kScalesPositions | kGrowsIntegers}},
    {"ConvInteger MatMulInteger", {kIsIntegerLayer | kAppliesWeights | kTotalsIntegers}},
    {"DeformConv EmbedLayerNormalization FusedMatMul", {kAppliesWeights}},
    {"FusedConv FusedGemm GemmFastGelu MoE NhwcConv", {kAppliesWeights | kKeepsRank}},
    {"GRU LSTM RNN", {.flags = kAppliesWeights, .weight = WeightUse::kRecurrent}},
    {"Attention GroupQueryAttention",
     {.flags = kAppliesWeights | kAttends | kKeepsRank, .masks = From(3)}},
    {"MultiHeadAttention", {.flags = kAppliesWeights | kAttends, .masks = From(3)}},
    {"DecoderAttention DecoderMaskedMultiHeadAttention DecoderMaskedSelfAttention "
     "DisentangledAttention_TRT FlexAttention LinearAttention LongformerAttention PackedAttention "
     "PackedMultiHeadAttention PagedAttention QOrderedAttention QOrderedLongformerAttention "
     "SparseAttention",
     {.masks = From(3)}},

    // Reductions, pools and normalizations.
    {"ReduceMean", {.flags = kReduces | kSums | kGrowsIntegers, .shape = At(1)}},
    {"ReduceSum", {.flags = kReduces | kSums | kCounts | kGrowsIntegers, .shape = At(1)}},
    {"ReduceL2 ReduceSumSquare", {.flags = kReduces | kSquares | kGrowsIntegers, .shape = At(1)}},
    {"ReduceMax", {.flags = kReduces | kCarriesMask, .shape = At(1)}},
    {"ReduceProd", {.flags = kReduces | kTotalsIntegers | kGrowsIntegers, .shape = At(1)}},
    {"ReduceL1", {.flags = kReduces | kGrowsIntegers, .shape = At(1)}},
    {"ReduceLogSum ReduceLogSumExp ReduceMin", {.flags = kReduces, .shape = At(1)}},
    {"GlobalAveragePool", {kSums | kHasIntegerKernel}},
    {"AveragePool", {kHasIntegerKernel}},
    {"MaxPool", {kCarriesMask | kMovesIntegers}},
    {"ArgMax", {.flags = kCounts, .masks = From(0)}},
    {"ArgMin", {kCounts}},
    {"LogSoftmax Softmax", {.flags = kKeepsDims, .masks = From(0)}},
    {"BatchNormalization BiasAdd BiasGelu BiasSoftmax FastGelu GroupNorm GroupNormalization "
     "Hardmax ImageScaler InstanceNormalization LRN LayerNormalization LpNormalization "
     "MeanVarianceNormalization PRelu Probe RMSNormalization RotaryEmbedding "
     "SimplifiedLayerNormalization SkipGroupNorm SkipLayerNormalization "
     "SkipSimplifiedLayerNormalization",
     {kKeepsDims}},

    // Shapes, indices and counts.
    {"Shape", {kReadsOnlyDims | kCounts}},
    {"Size", {kReadsOnlyDims | kCounts | kTotalsIntegers}},
    {"AffineGrid Upsample", {.shape = At(1)}},
    {"TopK", {.flags = kCounts, .shape = At(1)}},
    {"Col2Im DFT", {.shape = At(1, 2)}},
    {"STFT", {.shape = At(1, 3)}},
    {"OneHot", {.shape = At(0, 1)}},
    {"Range", {.flags = kCounts, .shape = At(0, 1, 2)}},
    {"Resize", {.flags = kMovesIntegers, .shape = From(1)}},
    {"MaxUnpool", {.shape = At(2), .steering = At(1)}},
    {"If", {.steering = At(0)}},
    {"NonZero Unique", {.flags = kCounts, .steering = At(0)}},
    {"Loop", {.steering = At(0, 1)}},
    {"CumSum", {.flags = kCounts | kGrowsIntegers, .steering = At(1)}},
    {"CumProd", {.flags = kGrowsIntegers, .steering = At(1)}},
    {"CropAndResize MaxRoiPool", {.steering = At(1)}},
    {"RoiAlign", {.steering = At(1, 2)}},
    {"TensorScatter", {.steering = At(2)}},
    // Runtimes want the grid in the type of the image.
    {"GridSample", {.flags = kTiesTypes, .steering = At(1)}},
    {"NonMaxSuppression", {.flags = kCounts, .steering = At(0, 2, 3, 4)}},
    // These compare their input with thresholds or keys.
    {"Binarizer CategoryMapper Imputer LabelEncoder OneHotEncoder TreeEnsemble "
     "TreeEnsembleClassifier TreeEnsembleRegressor",
     {.steering = At(0)}},

    // Making values.
    {"ConstantOfShape", {.shape = At(0), .type_attribute = "value"}},
    {"EyeLike", {.type_attribute = "dtype"}},
    {"BlackmanWindow HammingWindow HannWindow",
     {.shape = At(0), .type_attribute = "output_datatype"}},
    {"MelWeightMatrix",
     {.shape = At(0, 1), .steering = From(2), .type_attribute = "output_datatype"}},
    {"Bernoulli RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
     {.flags = kRandom, .type_attribute = "dtype"}},
    {"BiasDropout BitmaskBiasDropout BitmaskDropout Dropout Multinomial Sampling", {kRandom}},

    // Sequences and optionals.
    {"ConcatFromSequence OptionalGetElement OptionalHasElement SequenceConstruct SequenceLength "
     "SequenceMap",
     {kTiesTypes}},
    {"SplitToSequence", {.flags = kTiesTypes, .shape = At(1)}},
    {"SequenceAt SequenceErase", {.flags = kTiesTypes, .steering = At(1)}},
    {"SequenceInsert", {.flags = kTiesTypes, .steering = At(2)}},
    {"SequenceEmpty", {.type_attribute = "dtype"}},
    {"Optional", {.type_attribute = "type"}},

    // Quantization. Scales and zero points steer; what stands between them is an integer.
    {"DequantizeLinear QuantizeLinear",
     {.flags = kKeepsDims | kTiesTypes | kMarksQuantization, .steering = From(1)}},
    {"DynamicQuantizeLinear", {kTiesTypes}},
    {"QLinearMatMul", {.flags = kIsIntegerLayer, .steering = From(1)}},
    {"QGemm QLinearConv", {.flags = kIsIntegerLayer | kKeepsRank, .steering = From(1)}},
    {"QLinearAdd QLinearAveragePool QLinearConcat QLinearGlobalAveragePool QLinearMul QLinearWhere",
     {.flags = kKeepsHighestRank, .steering = From(1)}},
    {"QLinearLeakyRelu QLinearSigmoid QLinearSoftmax", {.flags = kKeepsDims, .steering = From(1)}},
    {"QLinearReduceMean", {.steering = From(1)}},
    {"DynamicQuantizeLSTM", {.flags = kIsIntegerLayer, .steering = From(8)}},
    {"QEmbedLayerNormalization", {.steering = From(8)}},
    {"DynamicQuantizeMatMul", {.flags = kIsIntegerLayer, .steering = At(2, 3)}},
    {"MatMulIntegerToFloat", {.flags = kIsIntegerLayer, .steering = At(2, 3, 4, 5)}},
    {"QAttention",
     {.flags = kIsIntegerLayer | kAttends, .steering = At(3, 4, 6, 7), .masks = From(3)}},
    {"GatherBlockQuantized", {.flags = kLooksUp | kRestoresWeight, .steering = From(1)}},
    {"MatMulNBits",
     {.flags = kAppliesWeights | kRestoresWeight | kKeepsRank, .steering = At(2, 3, 4)}},
    {"MatMulBnb4", {.flags = kRestoresWeight, .steering = At(2)}},
    {"QMoE", {.flags = kRestoresWeight, .steering = At(3, 6, 9)}},

    // Without any trait: ONNX's, those of ai.onnx.ml and of training, and ONNX Runtime's.
    {"BitCast CausalConvWithState Constant Det GlobalLpPool GlobalMaxPool "
     "ImageDecoder LpPool NegativeLogLikelihoodLoss RegexFullMatch Scan "
     "SoftmaxCrossEntropyLoss StringConcat StringNormalizer StringSplit TfIdfVectorizer"},
    {"Adagrad Adam ArrayFeatureExtractor CastMap DictVectorizer "
     "FeatureVectorizer Gradient LinearClassifier LinearRegressor Momentum "
     "Normalizer SVMClassifier SVMRegressor Scaler ZipMap"},
    {"AttnLSTM BeamSearch BiasSplitGelu BifurcationDetector CDist ComplexMul ComplexMulConj "
     "ConvTransposeWithDynamicPads Crop DequantizeBFP DequantizeWithOrder "
     "DynamicSlice DynamicTimeWarping EPContext EfficientNMS_TRT ExpandDims FusedMatMulActivation "
     "GRUUnit GatedRelativePositionBias GemmFloat8 GemmaRotaryEmbedding GivenTensorFill "
     "GreedySearch Inverse Irfft IsAllFinite MatMulFpQ4 MatMulInteger16 MaxpoolWithMask "
     "MemcpyFromHost MemcpyToHost MulInteger MultilevelCropAndResize_TRT MurmurHash3 "
     "NGramRepeatBlock NhwcFusedConv NhwcMaxPool PyramidROIAlign_TRT QOrderedGelu "
     "QOrderedLayerNormalization QOrderedMatMul QuantizeBFP QuantizeWithOrder ReduceSumInteger "
     "RelativePositionBias RemovePadding RestorePadding Rfft SampleOp Snpe SparseToDenseMatMul "
     "Tokenizer TorchEmbedding TransposeMatMul UnfoldTensor WhisperBeamSearch WordConvEmbedding"},
});

// Null for a name that is in two rows, so that the test for a missing row finds that too.
absl::flat_hash_map<std::string_view, const Traits*> IndexTraits() {
  absl::flat_hash_map<std::string_view, const Traits*> index;
  for (const TraitRow& row : kTraitRows) {
    for (const std::string_view op_type : absl::StrSplit(row.op_types, ' ')) {
      if (!index.try_emplace(op_type, &row.traits).second) index[op_type] = nullptr;
    }
  }
  return index;
}

}  // namespace

const Traits* FindTraits(std::string_view op_type) {
  static const absl::NoDestructor kIndex(IndexTraits());
  const auto found = kIndex->find(op_type);
  return found != kIndex->end() ? found->second : nullptr;
}

std::vector<std::string> KnownOperators() {
  std::vector<std::string> names;
  for (const auto& [name, traits] : IndexTraits()) names.emplace_back(name);
  std::ranges::sort(names);
  return names;
}

const Traits& TraitsOf(const Node& node) {
  static constexpr Traits kNone;
  const Traits* traits = FindTraits(node.op_type());
  return traits != nullptr ? *traits : kNone;
}

bool ComputesInIntegers(const Node& node) {
  const auto is_restored = [](const Value* value) {
    return value != nullptr && value->producer() != nullptr &&
           value->producer()->is("DequantizeLinear");
  };
  return Has(node, kIsIntegerLayer) ||
         (Has(node, kAppliesWeights) && is_restored(node.optional_input(0)) &&
          is_restored(node.optional_input(1)));
}

std::optional<WeightSlot> WeightSlotOf(const Node& node) {
  const WeightUse use = TraitsOf(node).weight;
  if (use == WeightUse::kNone || !IsDefaultDomain(node.domain())) return std::nullopt;
  if (use == WeightUse::kTable) return WeightSlot{use, 0, 0};
  const bool channels_come_first = use == WeightUse::kFilters || node.Int("transB", 0) != 0;
  return WeightSlot{use, 1, channels_come_first ? 0U : 1U};
}

}  // namespace onnxmill

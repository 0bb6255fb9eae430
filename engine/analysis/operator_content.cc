#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "engine/analysis/operator_facts.h"
#include "engine/analysis/parameters.h"
#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

using Content = std::optional<Dims>;

// The index on each axis of the element at `offset`.
Ints IndexOf(int64_t offset, const Ints& dims) {
  Ints index(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; offset /= dims[axis]) {
    index[axis] = offset % dims[axis];
  }
  return index;
}

// The element at `index`, with broadcasting.
Dim ElementAt(const Facts& tensor, const Ints& index) {
  int64_t offset = 0;
  for (size_t axis = index.size() - tensor.dims->size(); const Dim dim : *tensor.dims) {
    const int64_t size = *dim.number();
    offset = (offset * size) + (size == 1 ? 0 : index[axis]);
    ++axis;
  }
  return tensor.content->at(offset);
}

// Makes each element of the output from its index, if every input's content is known.
Content Generate(Site site, absl::FunctionRef<std::optional<Dim>(Ints)> element) {
  for (const Value* input : site.node.inputs()) {
    if (input != nullptr && !site.analysis.Of(input).content) return std::nullopt;
  }
  const Ints dims = *site.output().fixed_dims();
  Dims content;
  for (uint64_t i = 0; i < ElementCount(dims); ++i) {
    const std::optional<Dim> next = element(IndexOf(static_cast<int64_t>(i), dims));
    if (!next) return std::nullopt;
    content.push_back(*next);
  }
  return content;
}

Content ShapeContent(Site site) {
  const std::optional<Dims>& dims = site.input(0).dims;
  if (!dims) return std::nullopt;
  const SliceAxis cut = {0, site.node.Int("start", 0), site.node.Int("end", kMaxDims), 1};
  const auto [first, count] = *StretchOf(cut, std::ssize(*dims));
  return Dims(dims->begin() + first, dims->begin() + first + count);
}

Content SizeContent(Site site) {
  const std::optional<Dims>& dims = site.input(0).dims;
  return dims ? Content({site.algebra().Product(*dims)}) : std::nullopt;
}

Content SameContent(Site site) { return site.input(0).content; }

// A size is taken to fit an int32, as the models that cast one to that do.
Content CastContent(Site site) {
  const bool makes_truth =
      site.output().type == DataType::kBool && site.input(0).type != DataType::kBool;
  return makes_truth ? std::nullopt : SameContent(site);
}

Content ExpandContent(Site site) {
  return Generate(site, [&](const Ints& index) { return ElementAt(site.input(0), index); });
}

Content ConstantOfShapeContent(Site site) {
  const Attribute* value = site.node.attribute("value");
  const auto ints = value != nullptr && !value->tensors.empty()
                        ? site.analysis.reader().Take(value->tensors[0].ReadInts())
                        : std::nullopt;
  if (!ints || ints->size() != 1) return std::nullopt;
  return Generate(site, [&](const Ints&) { return ints->front(); });
}

Content TransposeContent(Site site) {
  const std::optional<Ints> perm = PermOf(site.node, site.analysis);
  if (!perm) return std::nullopt;
  return Generate(site, [&](const Ints& index) {
    Ints from(index.size());
    for (size_t axis = 0; axis < index.size(); ++axis) from[(*perm)[axis]] = index[axis];
    return ElementAt(site.input(0), from);
  });
}

Content GatherContent(Site site) {
  if (site.input(0).rank() != 1) return std::nullopt;
  return Generate(site, [&](const Ints& index) -> std::optional<Dim> {
    const std::optional<int64_t> given = ElementAt(site.input(1), index).number();
    const auto place = given ? AxisOf(*given, std::ssize(*site.input(0).content)) : std::nullopt;
    return place ? std::optional((*site.input(0).content)[*place]) : std::nullopt;
  });
}

// Exporters count a negative axis from the front with it.
Content ModContent(Site site) {
  const std::optional<Ints> divisors = site.input(1).ints();
  if (!site.input(0).ints() || !divisors ||
      std::ranges::any_of(*divisors, [](int64_t it) { return it <= 0; })) {
    return std::nullopt;
  }
  return Generate(site, [&](const Ints& index) -> Dim {
    const int64_t divisor = *ElementAt(site.input(1), index).number();
    const int64_t rest = *ElementAt(site.input(0), index).number() % divisor;
    return rest < 0 && site.node.Int("fmod", 0) == 0 ? rest + divisor : rest;
  });
}

Content SliceContent(Site site) {
  const auto cuts = CutsOf(site.node, site.analysis);
  if (!cuts) return std::nullopt;
  return Generate(site, [&](Ints index) -> std::optional<Dim> {
    for (const SliceAxis& cut : *cuts) {
      const std::optional<Stretch> stretch = StretchOf(cut, (*site.input(0).dims)[cut.axis]);
      if (!stretch) return std::nullopt;
      index[cut.axis] = stretch->first + (index[cut.axis] * cut.step);
    }
    return ElementAt(site.input(0), index);
  });
}

Content ConcatContent(Site site) {
  const std::optional<int64_t> axis = AxisOf(site.node.Int("axis", 0), site.output().rank());
  if (!axis) return std::nullopt;
  return Generate(site, [&](Ints index) {
    size_t part = 0;
    const auto size = [&] { return *(*site.input(part).dims)[*axis].number(); };
    for (; index[*axis] >= size(); ++part) index[*axis] -= size();
    return ElementAt(site.input(part), index);
  });
}

Content ReduceProdContent(Site site) {
  const Content& content = site.input(0).content;
  return content ? Content({site.algebra().Product(*content)}) : std::nullopt;
}

Content WhereContent(Site site) {
  return Generate(site, [&](const Ints& index) {
    const Dim condition = ElementAt(site.input(0), index);
    const Dim a = ElementAt(site.input(1), index);
    const Dim b = ElementAt(site.input(2), index);
    if (condition.is_number() || a == b) return condition == 0 ? b : a;
    DimAlgebra& algebra = site.algebra();
    return algebra.Apply("where", {condition, a, b}, algebra.IsSize(a) && algebra.IsSize(b));
  });
}

// A truth value is 0 or 1.
Dim Less(DimAlgebra& algebra, Dim a, Dim b) {
  const std::optional<bool> is_less = algebra.IsLess(a, b);
  return is_less ? Dim(*is_less ? 1 : 0) : algebra.Apply("less", {a, b}, true);
}

Dim Equal(DimAlgebra& algebra, Dim a, Dim b) {
  if (a == b) return 1;
  if (algebra.IsLess(a, b) == true || algebra.IsLess(b, a) == true) return 0;
  return algebra.Apply("equal", {a, b}, true);
}

Dim Not(DimAlgebra& algebra, Dim a) { return Equal(algebra, a, 0); }

// An operator with one input takes it for both operands.
template <Dim (*kFunction)(DimAlgebra&, Dim, Dim)>
Content Arithmetic(Site site) {
  const size_t count = site.node.inputs().size();
  if (count > 2) return std::nullopt;
  return Generate(site, [&](const Ints& index) {
    return kFunction(site.algebra(), ElementAt(site.input(0), index),
                     ElementAt(site.input(count - 1), index));
  });
}

using ContentRules = absl::flat_hash_map<std::string_view, Content (*)(Site)>;

ContentRules MakeContentRules() {
  using A = DimAlgebra&;
  return {
      {"Add", Arithmetic<[](A it, Dim a, Dim b) { return it.Add(a, b); }>},
      {"And", Arithmetic<[](A it, Dim a, Dim b) { return it.Mul(a, b); }>},
      {"Cast", CastContent},
      {"Concat", ConcatContent},
      {"ConstantOfShape", ConstantOfShapeContent},
      {"Div", Arithmetic<[](A it, Dim a, Dim b) { return it.Div(a, b); }>},
      {"Equal", Arithmetic<Equal>},
      {"Expand", ExpandContent},

      {"Gather", GatherContent},
      {"Greater", Arithmetic<[](A it, Dim a, Dim b) { return Less(it, b, a); }>},
      {"GreaterOrEqual", Arithmetic<[](A it, Dim a, Dim b) { return Not(it, Less(it, a, b)); }>},
      {"Identity", SameContent},
      {"Less", Arithmetic<Less>},
      {"LessOrEqual", Arithmetic<[](A it, Dim a, Dim b) { return Not(it, Less(it, b, a)); }>},
      {"Max", Arithmetic<[](A it, Dim a, Dim b) { return it.Max(a, b); }>},
      {"Min", Arithmetic<[](A it, Dim a, Dim b) { return it.Min(a, b); }>},
      {"Mod", ModContent},
      {"Mul", Arithmetic<[](A it, Dim a, Dim b) { return it.Mul(a, b); }>},
      {"Neg", Arithmetic<[](A it, Dim a, Dim) { return it.Sub(0, a); }>},
      {"Not", Arithmetic<[](A it, Dim a, Dim) { return Not(it, a); }>},
      {"Or", Arithmetic<[](A it, Dim a, Dim b) { return it.Max(a, b); }>},
      {"ReduceProd", ReduceProdContent},

      {"Shape", ShapeContent},
      {"Size", SizeContent},
      {"Slice", SliceContent},

      {"Sub", Arithmetic<[](A it, Dim a, Dim b) { return it.Sub(a, b); }>},
      {"Transpose", TransposeContent},

      {"Where", WhereContent},
  };
}

}  // namespace

void FollowContent(const OperatorFacts& site) {
  static const absl::NoDestructor<ContentRules> kTable(MakeContentRules());
  Facts& output = site.output();
  if (output.type != DataType::kInt64 && output.type != DataType::kInt32 &&
      output.type != DataType::kBool) {
    return;
  }
  const auto rule = kTable->find(Has(site.node, kReshapes) ? "Identity" : site.node.op_type());
  const std::optional<Ints> dims = output.fixed_dims();
  const uint64_t count = dims ? ElementCount(*dims).value_or(kMaxDims + 1) : kMaxDims + 1;
  if (rule == kTable->end() || count > kMaxDims) return;
  Content content = rule->second(site);
  const auto wraps = [&](Dim dim) {
    return output.type == DataType::kInt32 && !std::in_range<int32_t>(dim.number().value_or(0));
  };
  if (content && content->size() == count && std::ranges::none_of(*content, wraps)) {
    output.content = std::move(content);
  }
}

}  // namespace onnxmill

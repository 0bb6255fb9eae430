#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "engine/analysis/operator_facts.h"
#include "engine/analysis/parameters.h"
#include "engine/operators/traits.h"

namespace onnxmill {
namespace {

// A size is never negative, even where the expression for it could be.
Dim AsSize(Site site, Dim dim) { return site.algebra().Max(dim, 0); }

void Forget(Site site) {
  for (Facts& output : site.outputs) {
    if (output.dims) std::ranges::generate(*output.dims, [&] { return site.algebra().Unknown(); });
  }
}

// For sizes that libonnx does not always have as runtimes do. They count as a record would.
void Doubt(Site site) {
  if (site.analysis.hints() != Hints::kShapes) Forget(site);
}

// Where libonnx has a number, that stays.
void Set(Site site, Dims dims) {
  std::optional<Dims>& known = site.output().dims;
  for (size_t i = 0; known && known->size() == dims.size() && i < dims.size(); ++i) {
    if ((*known)[i].is_number()) dims[i] = (*known)[i];
  }
  if (std::ssize(dims) <= kMaxDims) known = std::move(dims);
}

Dims Broadcast(Site site, Dims a, Dims b) {
  if (a.size() < b.size()) a.swap(b);
  for (size_t i = a.size() - b.size(), j = 0; j < b.size(); ++i, ++j) {
    a[i] = site.algebra().Broadcast(a[i], b[j]);
  }
  return a;
}

// The entries of an input that is a list of sizes. Of some, only how many there are is known.
std::optional<Dims> SizesIn(Site site, size_t index) {
  const Facts& list = site.input(index);
  const std::optional<Ints> length = list.fixed_dims();
  if (!length || length->size() != 1 || length->front() > kMaxDims) return std::nullopt;
  Dims sizes;
  for (int64_t i = 0; i < length->front(); ++i) {
    sizes.push_back(list.content ? AsSize(site, (*list.content)[i]) : site.algebra().Unknown());
  }
  return sizes;
}

void Elementwise(Site site) {
  Dims dims;
  for (size_t i = 0; i < site.node.inputs().size(); ++i) {
    if (!site.input(i).dims) return;
    dims = Broadcast(site, std::move(dims), *site.input(i).dims);
  }
  Set(site, std::move(dims));
}

void MatMul(Site site) {
  if (site.input(0).rank() < 2 || site.input(1).rank() < 2) return;
  const Dims& a = *site.input(0).dims;
  const Dims& b = *site.input(1).dims;
  site.analysis.RequireEqual(site.node, a.back(), b[b.size() - 2]);
  Dims dims = Broadcast(site, {a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  dims.insert(dims.end(), {a[a.size() - 2], b.back()});
  Set(site, std::move(dims));
}

void Expand(Site site) {
  const std::optional<Dims> sizes = SizesIn(site, 1);
  if (sizes && site.input(0).dims) Set(site, Broadcast(site, *site.input(0).dims, *sizes));
}

void ConstantOfShape(Site site) {
  if (const std::optional<Dims> sizes = SizesIn(site, 0)) Set(site, *sizes);
}

void Tile(Site site) {
  std::optional<Dims> dims = SizesIn(site, 1);
  if (!dims || site.input(0).rank() != std::ssize(*dims)) return;
  for (size_t i = 0; const Dim dim : *site.input(0).dims) {
    (*dims)[i] = site.algebra().Mul(dim, (*dims)[i]);
    ++i;
  }
  Set(site, *dims);
}

void Resize(Site site) {
  if (site.node.String("keep_aspect_ratio_policy", "stretch") != "stretch" ||
      site.node.String("coordinate_transformation_mode", "") == "tf_crop_and_resize") {
    return Doubt(site);
  }
  const std::optional<Dims> sizes = SizesIn(site, 3);
  if (site.node.attribute("axes") != nullptr || !site.input(0).dims) return;
  Dims dims = *site.input(0).dims;
  if (sizes && sizes->size() == dims.size()) return Set(site, *sizes);
  const auto scales = site.analysis.reader().FloatsOf(
      site.node.optional_input(site.node.inputs().size() > 2 ? 2 : 1));
  if (!scales || scales->size() != dims.size()) return;
  Forget(site);
  for (size_t i = 0; i < dims.size(); ++i) {
    // Runtimes multiply in float32, and libonnx does not always.
    const float size = (*scales)[i] * static_cast<float>(dims[i].number().value_or(-1));
    if ((*scales)[i] == 1) continue;
    dims[i] = dims[i].is_number() && size >= 0 && size < 0x1p24F ? static_cast<int64_t>(size)
                                                                 : site.algebra().Unknown();
  }
  Set(site, std::move(dims));
}

void Reshape(Site site) {
  std::optional<Dims> dims = SizesIn(site, 1);
  if (!dims) return;
  const std::optional<Dims>& target = site.input(1).content;
  if (!target) return Set(site, *dims);
  DimAlgebra& algebra = site.algebra();
  const std::optional<Dims>& from = site.input(0).dims;
  const Dim count = from ? algebra.Product(*from) : algebra.Unknown();
  const bool zero_copies = site.node.Int("allowzero", 0) == 0;
  std::optional<size_t> rest;
  for (size_t i = 0; i < dims->size(); ++i) {
    const Dim entry = (*target)[i];
    Dim& dim = (*dims)[i];
    const bool can_copy = zero_copies && (!from || i < from->size());
    if (entry == -1 && !rest) {
      rest = i;
      dim = 1;
    } else if (!algebra.IsSize(entry) || (can_copy && !from && !entry.is_positive_number())) {
      dim = algebra.Unknown();
    } else if (can_copy && entry == 0) {
      dim = (*from)[i];
    } else if (can_copy && !entry.is_number() && !algebra.Quotient(count, entry) &&
               site.analysis.hints() != Hints::kLayouts) {
      // It may be 0, and so stand for the input's size, although the input has elements.
      dim = algebra.Apply("or", {entry, (*from)[i]}, true);
    }
  }
  if (rest) (*dims)[*rest] = AsSize(site, algebra.Div(count, algebra.Product(*dims)));
  site.output().dims = std::move(dims);
}

void Flatten(Site site) {
  if (!site.input(0).dims) return;
  const std::span<const Dim> dims = *site.input(0).dims;
  int64_t axis = site.node.Int("axis", 1);
  if (axis < 0) axis += std::ssize(dims);
  if (axis < 0 || axis > std::ssize(dims)) return;
  Set(site, {site.algebra().Product(dims.first(axis)), site.algebra().Product(dims.subspan(axis))});
}

void Squeeze(Site site) {
  // With an empty list of axes, ONNX takes none away, and ONNX Runtime all that it can.
  if (site.node.optional_input(1) != nullptr && site.input(1).content == Dims()) {
    site.output().dims.reset();
  }
}

void Concat(Site site) {
  std::optional<Dims>& dims = site.output().dims;
  const std::optional<int64_t> axis = AxisOf(site.node.Int("axis", 0), site.output().rank());
  if (!dims || !axis) return;
  Dim sum = 0;
  for (size_t i = 0; i < site.node.inputs().size(); ++i) {
    if (site.input(i).rank() != site.output().rank()) return Forget(site);
    const Dims& part = *site.input(i).dims;
    sum = site.algebra().Add(sum, part[*axis]);
    for (int64_t other = 0; other < std::ssize(part); ++other) {
      if (other != *axis) {
        site.analysis.RequireEqual(site.node, (*site.input(0).dims)[other], part[other]);
      }
    }
  }
  (*dims)[*axis] = AsSize(site, sum);
}

Dim LengthOf(Site site, const SliceAxis& cut, Dim size) {
  DimAlgebra& algebra = site.algebra();
  if (const std::optional<Stretch> stretch = StretchOf(cut, size)) return stretch->count;
  if (cut.step != 1) return algebra.Apply("cut", {size, cut.start, cut.end, cut.step}, true);
  const auto place = [&](Dim index) {
    if (index.number() >= std::numeric_limits<int32_t>::max()) return size;
    if (algebra.IsSize(index)) return algebra.Min(index, size);
    if (algebra.IsLess(index, 0) == true) return AsSize(site, algebra.Add(size, index));
    return algebra.Apply("place", {index, size}, true);
  };
  const Dim start = place(cut.start);
  return AsSize(site, algebra.Sub(place(cut.end), start));
}

void Slice(Site site) {
  std::optional<Dims> dims = site.input(0).dims;
  if (!dims) return;
  if (const auto cuts = CutsOf(site.node, site.analysis)) {
    for (const SliceAxis& cut : *cuts) (*dims)[cut.axis] = LengthOf(site, cut, (*dims)[cut.axis]);
  } else {
    const std::optional<Ints> axes = AxesOf(site.node, 3, site.input(0).rank(), site.analysis);
    for (int64_t axis = 0; axis < std::ssize(*dims); ++axis) {
      if (!axes || axes->empty() || std::ranges::count(*axes, axis) > 0) {
        (*dims)[axis] = site.algebra().Unknown();
      }
    }
  }
  site.output().dims = std::move(dims);
}

void Pad(Site site) {
  std::optional<Dims> dims = site.input(0).dims;
  const std::optional<Dims> pads = PadsOf(site.node, site.analysis);
  if (!dims || !pads) return;
  for (size_t i = 0; i < dims->size(); ++i) {
    const Dim added = site.algebra().Add((*pads)[i], (*pads)[i + dims->size()]);
    (*dims)[i] = AsSize(site, site.algebra().Add((*dims)[i], added));
  }
  Set(site, *dims);
}

void Range(Site site) {
  const auto scalar = [&](size_t index) {
    const std::optional<Dims>& content = site.input(index).content;
    return content && content->size() == 1 ? std::optional(content->front()) : std::nullopt;
  };
  if (scalar(0) && scalar(1) && scalar(2) == Dim(1)) {
    return Set(site, {AsSize(site, site.algebra().Sub(*scalar(1), *scalar(0)))});
  }
  // How many steps of a fraction fit depends on the precision that they are counted in.
  for (const Value* input : site.node.inputs()) {
    const double number = site.analysis.reader().ScalarOf(input).value_or(0.5);
    if (!site.analysis.Of(input).content && number != std::floor(number)) return Forget(site);
  }
}

// Conv and the pools.
void Window(Site site) {
  const Node& node = site.node;
  const std::optional<Dims>& from = site.input(0).dims;
  if (!from || from->size() < 3 || site.output().rank() != site.input(0).rank()) return;
  const size_t count = from->size() - 2;
  const auto list = [&](std::string_view name, size_t length, int64_t otherwise) {
    const Ints given = node.Ints(name);
    return given.size() == length ? Dims(given.begin(), given.end()) : Dims(length, otherwise);
  };
  Dims kernel = list("kernel_shape", count, 0);
  if (node.is("Conv") && site.input(1).rank() == site.input(0).rank()) {
    kernel.assign(site.input(1).dims->begin() + 2, site.input(1).dims->end());
  }
  const Dims pads = list("pads", 2 * count, 0);
  const Dims strides = list("strides", count, 1);
  const Dims dilations = list("dilations", count, 1);
  const bool is_explicit = node.String("auto_pad", "NOTSET") == "NOTSET";
  const bool rounds_up = node.Int("ceil_mode", 0) != 0;

  DimAlgebra& algebra = site.algebra();
  for (size_t i = 0; i < count; ++i) {
    Dim& dim = (*site.output().dims)[i + 2];
    // ONNX and runtimes disagree on a last window that starts in the padding, and on dilated SAME.
    const Dim last_start = rounds_up ? algebra.Mul(algebra.Sub(dim, 1), strides[i]) : 0;
    const bool is_disputed =
        is_explicit
            ? rounds_up && algebra.IsLess(last_start, algebra.Add((*from)[i + 2], pads[i])) != true
            : rounds_up || dilations != Dims(count, 1);
    if (is_disputed) {
      dim = algebra.Unknown();
    } else if (is_explicit && !dim.is_number() && kernel[i].is_positive_number()) {
      const Dim reach = algebra.Add(algebra.Mul(algebra.Sub(kernel[i], 1), dilations[i]), 1);
      const Dim padded = algebra.Add((*from)[i + 2], algebra.Add(pads[i], pads[i + count]));
      dim = AsSize(site, algebra.Add(algebra.Div(algebra.Sub(padded, reach), strides[i]), 1));
    }
  }
  for (Facts& indices : site.outputs.subspan(1)) indices.dims = site.output().dims;
}

void ConvTranspose(Site site) {
  if (site.node.String("auto_pad", "NOTSET") != "NOTSET" ||
      site.node.attribute("output_shape") != nullptr) {
    Doubt(site);
  }
}

// A cache grows by the new keys.
void Attention(Site site) {
  const std::optional<Dims>& keys = site.input(1).dims;
  if (!keys || keys->size() < 3 || site.input(4).rank() != 4) return;
  for (size_t i = 1; i < std::min<size_t>(site.outputs.size(), 3); ++i) {
    std::optional<Dims> cache = site.input(3 + i).dims;
    if (!cache || cache->size() != 4) continue;
    (*cache)[2] = site.algebra().Add((*cache)[2], keys->end()[-2]);
    site.outputs[i].dims = std::move(cache);
  }
}

void If(Site site) {
  const std::vector<Graph*> branches = site.node.subgraphs();
  if (branches.size() != 2) return;
  const std::vector<Value*> first = branches[0]->outputs();
  const std::vector<Value*> second = branches[1]->outputs();
  if (first.size() != site.outputs.size() || second.size() != first.size()) return;
  for (size_t i = 0; i < first.size(); ++i) {
    const Facts& a = site.analysis.Of(first[i]);
    const Facts& b = site.analysis.Of(second[i]);
    if (!a.value_type() || a.value_type() != b.value_type()) continue;
    Facts& output = site.outputs[i] = FactsOf(*a.value_type());
    if (!a.dims || a.rank() != b.rank()) continue;
    output.dims = a.dims;
    for (size_t axis = 0; axis < a.dims->size(); ++axis) {
      if ((*a.dims)[axis] != (*b.dims)[axis]) (*output.dims)[axis] = site.algebra().Unknown();
    }
  }
}

using DimsRules = absl::flat_hash_map<std::string_view, void (*)(Site)>;

DimsRules MakeDimsRules() {
  return {
      {"Attention", Attention},
      {"AveragePool", Window},
      {"Concat", Concat},
      {"ConstantOfShape", ConstantOfShape},
      {"Conv", Window},
      {"ConvTranspose", ConvTranspose},
      {"Expand", Expand},
      {"Flatten", Flatten},
      {"If", If},
      {"LpPool", Window},
      {"MatMul", MatMul},
      {"MaxPool", Window},
      {"Pad", Pad},
      {"Range", Range},
      {"Reshape", Reshape},
      {"Resize", Resize},
      {"Slice", Slice},
      {"Squeeze", Squeeze},
      {"Tile", Tile},
      {"Upsample", Resize},

      {"DFT", Doubt},
      {"Einsum", Doubt},
      {"MaxUnpool", Doubt},
      {"STFT", Doubt},
  };
}

}  // namespace

void RefineDims(const OperatorFacts& site) {
  static const absl::NoDestructor<DimsRules> kTable(MakeDimsRules());
  if (const auto found = kTable->find(site.node.op_type()); found != kTable->end()) {
    found->second(site);
  } else if (Has(site.node, kElementwise) && site.node.inputs().size() > 1) {
    Elementwise(site);
  }
}

}  // namespace onnxmill

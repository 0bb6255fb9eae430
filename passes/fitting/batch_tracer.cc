#include "passes/fitting/batch_tracer.h"

#include <algorithm>
#include <limits>
#include <ranges>
#include <tuple>

#include "base/text.h"
#include "engine/analysis/parameters.h"
#include "passes/fitting/equal_rows.h"

namespace onnxmill {

absl::Status MixesRows(const Node& node) {
  return Error(
      Reason::kCannotConvert, node.Describe(),
      " mixes the rows of the batch, or works along it.\nIf an input has its batch on another "
      "axis, or has none, name each that has one with input=NAME:AXIS.");
}

absl::Status CannotFollow(const Node& node, std::string_view why, std::string_view remedy) {
  return Error(Reason::kCannotConvert, "the batch cannot be followed through ", node.Describe(),
               ": ", why, ".\nPut ", remedy, " first, or export the model with a dynamic batch.");
}

absl::Status LacksSizes(const Node& node) { return CannotFollow(node, "its sizes are not known"); }

std::optional<BatchPlace> BatchTracer::PlaceOf(const Value* value) const {
  const auto found = places_.find(value);
  return found != places_.end() ? std::optional(found->second) : std::nullopt;
}

bool BatchTracer::IsAlone(const Dims& dims, const BatchPlace& place) const {
  return dims[place.axis] == editor_.size();
}

Dim BatchTracer::ElementsBefore(const Value& value) const {
  const BatchPlace& place = places_.at(&value);
  DimAlgebra& algebra = analysis_.algebra();
  return algebra.Mul(algebra.Product(std::span(*analysis_.Of(&value).dims).first(place.axis)),
                     place.outer);
}

std::vector<BatchPlace> BatchTracer::PlacesIn(const Dims& dims, Dim before) const {
  DimAlgebra& algebra = analysis_.algebra();
  std::vector<BatchPlace> places;
  std::optional<Dim> outer = before;
  for (int64_t axis = 0; outer && axis < std::ssize(dims); ++axis) {
    if (algebra.Quotient(dims[axis], algebra.Mul(*outer, editor_.size()))) {
      places.push_back({axis, *outer});
    }
    outer = dims[axis] == 0 ? std::nullopt : algebra.Quotient(*outer, dims[axis]);
  }
  // [batch * heads] is more usual than [length * batch], but the last axis is one of features.
  std::ranges::stable_sort(places, {}, [&](const BatchPlace& it) {
    return std::tuple(!IsAlone(dims, it), it.axis + 1 == std::ssize(dims), it.outer != 1);
  });
  return places;
}

std::vector<BatchPlace> BatchTracer::PlacesFor(const Value& value) const {
  const BatchPlace& own = places_.at(&value);
  std::vector<BatchPlace> places = {own};
  const std::optional<Dims>& dims = analysis_.Of(&value).dims;
  if (!dims || own.list != nullptr || (IsAlone(*dims, own) && !own.is_guess)) return places;
  for (BatchPlace other : PlacesIn(*dims, ElementsBefore(value))) {
    other.is_guess = own.is_guess;
    if (other != own && (IsAlone(*dims, other) || !IsAlone(*dims, own))) places.push_back(other);
  }
  return places;
}

bool BatchTracer::CanMove(const Value& value, const BatchPlace& place) const {
  const BatchPlace& own = places_.at(&value);
  const Facts& facts = analysis_.Of(&value);
  const std::optional<Ints> dims = facts.fixed_dims();
  if (editor_.size() != 1 || !dims || ElementCount(*dims).value_or(0) == 0 ||
      place.axis >= std::ssize(*dims) || (IsAlone(*facts.dims, own) && !own.is_guess) ||
      !own.outer.is_number() || !place.outer.is_number() || own.list != nullptr) {
    return false;
  }
  const int64_t from = *ElementsBefore(value).number();
  const int64_t to = static_cast<int64_t>(*ElementCount(std::span(*dims).first(place.axis))) *
                     *place.outer.number();
  return (*dims)[place.axis] % *place.outer.number() == 0 &&
         std::max(from, to) % std::min(from, to) == 0;
}

absl::StatusOr<std::optional<BatchTracer::Change>> BatchTracer::Bringing(
    const Node& reader, const Value& value, const BatchPlace& place, std::optional<Dim> length) {
  const std::optional<BatchPlace> own = PlaceOf(&value);
  const std::optional<Dims>& dims = analysis_.Of(&value).dims;
  if (place.list != (own ? own->list : nullptr)) return MixesRows(reader);
  if (!dims || place.axis >= std::ssize(*dims)) {
    return own == place ? absl::StatusOr<std::optional<Change>>(std::nullopt) : LacksSizes(reader);
  }
  const Dim size = (*dims)[place.axis];
  std::optional<Change> change;
  if (!own) {
    if (!HasEqualRows(value, place, editor_.size(), analysis_)) {
      return CannotFollow(reader,
                          Quote(value.name()) + " is not known to be the same for each row");
    }
    change = editor_.Spreading(std::ssize(*dims), place, size);
  } else if (own->axis == place.axis && size == 1 && length.value_or(1) != 1) {
    if (reader.graph().opset() < 11) {
      return CannotFollow(reader, "repeating its rows takes opset 11", "convert_opset(version=11)");
    }
    change = editor_.Repeating(place, *length);
  } else if (own == place) {
    return std::nullopt;
  } else if (std::ranges::count(PlacesFor(value), place) == 0) {
    if (!CanMove(value, place) || size != length.value_or(size)) return MixesRows(reader);
    has_moved_ = true;
    change = BatchEditor::Moving(*Numbers(*dims), *ElementsBefore(value).number(), place);
  } else if (const std::optional<Ints> shape = BatchEditor::ShapeFor(*dims, place)) {
    change = BatchEditor::Reshaping(*shape);
  }
  if (!change) return LacksSizes(reader);
  return change;
}

absl::Status BatchTracer::Trace(Graph& graph) {
  for (Node& node : graph.nodes()) ABSL_RETURN_IF_ERROR(Follow(node));
  return absl::OkStatus();
}

absl::Status BatchTracer::Follow(Node& node) {
  if (std::ranges::any_of(ReadBy(node),
                          [&](const Value* it) { return from_batch_size_.contains(it); })) {
    from_batch_size_.insert(node.outputs().begin(), node.outputs().end());
    from_batch_size_.erase(nullptr);
  }
  if (node.is("If")) return FollowIf(node);
  if (node.is("Loop") || (node.is("Scan") && node.graph().opset() >= 9)) return FollowLoop(node);
  std::vector<Value*> read = ReadBy(node);
  if (node.is("CastLike")) read = {node.optional_input(0)};
  if (std::ranges::none_of(read, [&](const Value* it) { return places_.contains(it); })) {
    return absl::OkStatus();
  }
  if (node.is("DynamicQuantizeLinear")) {
    return Error(
        Reason::kCannotConvert, node.Describe(),
        " takes one range from all rows of the batch.\nFree the batch before you quantize.");
  }
  if (IsDefaultDomain(node.domain()) && Has(node, kReadsOnlyDims)) {
    if (!analysis_.Of(node.optional_input(0)).dims || node.optional_output(0) == nullptr) {
      return LacksSizes(node);
    }
    if (places_.at(node.inputs()[0]).list != nullptr) {
      return CannotFollow(node, "it would count the detections of all rows");
    }
    FollowShape(node);
    return absl::OkStatus();
  }
  if (node.is("NonMaxSuppression")) return FollowSuppression(node);
  ABSL_ASSIGN_OR_RETURN(const bool is_followed,
                        node.is("Gather") ? FollowGather(node) : FollowCoordinates(node));
  if (is_followed) return absl::OkStatus();
  const std::optional<AxisMap> map = AxisMapOf(node, analysis_);
  const std::optional<BatchPlace> first = PlaceOf(node.optional_input(0));
  if (Has(node, kReshapes) && IsDefaultDomain(node.domain()) &&
      (!map || !first || map->LabelOf(0, first->axis) == AxisMap::kMixed)) {
    return FollowReshape(node);
  }
  if (!map) {
    return CannotFollow(node, "there is no rule for it, or its ranks or parameters are not known",
                        "simplify or lower_operators");
  }
  ABSL_RETURN_IF_ERROR(FollowAxes(node, *map));
  return node.is("Slice") ? AdjustEnd(node) : AdjustSizes(node);
}

std::optional<std::pair<size_t, BatchPlace>> BatchTracer::PlaceToMoveTo(const Node& node,
                                                                        const AxisMap& map) const {
  std::vector<std::pair<size_t, BatchPlace>> places;
  std::vector<size_t> batched;
  for (size_t i = 0; i < std::min(node.inputs().size(), map.inputs.size()); ++i) {
    const std::optional<BatchPlace> own = PlaceOf(node.inputs()[i]);
    if (!own) continue;
    batched.push_back(i);
    if (!CanMove(*node.inputs()[i], *own)) places.emplace_back(i, *own);
  }
  for (const size_t i : batched) {
    for (int64_t axis = 0; axis < std::ssize(map.inputs[i]); ++axis) {
      places.emplace_back(i, BatchPlace{axis});
    }
  }
  const auto suits_all = [&](const std::pair<size_t, BatchPlace>& lead) {
    const int64_t label = map.LabelOf(lead.first, lead.second.axis);
    return label != AxisMap::kMixed && std::ranges::all_of(batched, [&](size_t i) {
             const int64_t axis = std::ranges::find(map.inputs[i], label) - map.inputs[i].begin();
             const BatchPlace place = {axis, lead.second.outer};
             return axis < std::ssize(map.inputs[i]) &&
                    (PlaceOf(node.inputs()[i]) == place || CanMove(*node.inputs()[i], place));
           });
  };
  const auto found = std::ranges::find_if(places, suits_all);
  return found != places.end() ? std::optional(*found) : std::nullopt;
}

absl::Status BatchTracer::FollowAxes(Node& node, const AxisMap& map) {
  // The input that has the fewest places to choose from decides which label has the batch.
  const size_t count = node.is("CastLike") ? 1 : node.inputs().size();
  std::optional<std::vector<std::pair<size_t, BatchPlace>>> choices;
  for (size_t i = 0; i < count; ++i) {
    if (!places_.contains(node.inputs()[i])) continue;
    std::vector<std::pair<size_t, BatchPlace>> own;
    for (const BatchPlace& place : PlacesFor(*node.inputs()[i])) {
      if (map.LabelOf(i, place.axis) != AxisMap::kMixed) own.emplace_back(i, place);
    }
    if (!choices || own.size() < choices->size()) choices = std::move(own);
  }
  const auto is_at_hand = [&](size_t i) {
    const auto& [index, place] = choices->front();
    return !places_.contains(node.inputs()[i]) ||
           std::ranges::any_of(PlacesFor(*node.inputs()[i]), [&](const BatchPlace& it) {
             return map.LabelOf(i, it.axis) == map.LabelOf(index, place.axis);
           });
  };
  if (choices->empty() || !std::ranges::all_of(std::views::iota(size_t{0}, count), is_at_hand)) {
    const std::optional<std::pair<size_t, BatchPlace>> moved = PlaceToMoveTo(node, map);
    if (!moved) return MixesRows(node);
    choices = std::vector{*moved};
  }
  auto [leader, lead] = choices->front();
  const int64_t label = map.LabelOf(leader, lead.axis);
  const auto axis_in = [&](std::span<const Ints> lists, size_t index) -> std::optional<int64_t> {
    if (index >= lists.size()) return std::nullopt;
    const auto found = std::ranges::find(lists[index], label);
    return found != lists[index].end() ? std::optional(found - lists[index].begin()) : std::nullopt;
  };
  const auto size_at = [&](const Value* value, std::optional<int64_t> axis) -> std::optional<Dim> {
    const std::optional<Dims>& dims = analysis_.Of(value).dims;
    return axis && dims && *axis < std::ssize(*dims) ? std::optional((*dims)[*axis]) : std::nullopt;
  };
  // An axis of size 1 may be broadcast to one that has the batch and more.
  std::optional<Dim> length = size_at(node.inputs()[leader], lead.axis);
  for (size_t i = 0; i < count && length == 1; ++i) {
    const std::optional<int64_t> axis = axis_in(map.inputs, i);
    length = size_at(node.inputs()[i], axis).value_or(1);
    if (const auto other = PlaceOf(node.inputs()[i]); other && other->axis == axis) {
      lead.outer = other->outer;
    }
  }
  if (length == 1 && node.is("Expand")) length = size_at(node.output(), axis_in(map.outputs, 0));

  for (size_t i = 0; i < count; ++i) {
    const Value* input = node.inputs()[i];
    const std::optional<int64_t> axis = axis_in(map.inputs, i);
    if (!axis && places_.contains(input)) return MixesRows(node);
    if (input == nullptr || !axis) continue;
    if (!places_.contains(input) && map.broadcast.contains(i) && size_at(input, axis) == 1) {
      continue;
    }
    ABSL_ASSIGN_OR_RETURN(
        const std::optional<Change> change,
        Bringing(node, *input, {.axis = *axis, .outer = lead.outer, .list = lead.list}, length));
    if (change) editor_.ChangeInput(node, i, *change);
  }
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    const Value* output = node.outputs()[i];
    const std::optional<int64_t> axis = axis_in(map.outputs, i);
    if (output != nullptr && axis) Set(*output, {*axis, lead.outer, lead.is_guess, lead.list});
    if (output != nullptr && !axis && output->is_used()) return MixesRows(node);
    if (output != nullptr && axis && analysis_.Of(output).rank().value_or(kMaxDims) <= *axis) {
      return LacksSizes(node);
    }
  }
  return absl::OkStatus();
}

absl::Status BatchTracer::AdjustSizes(Node& node) {
  const bool expands = node.is("Expand");
  const size_t operand = expands ? 1 : 3;
  if (!expands && (!node.is("Resize") || node.optional_input(operand) == nullptr)) {
    return absl::OkStatus();
  }
  const Facts& sizes = analysis_.Of(node.inputs()[operand]);
  const std::optional<int64_t> length = sizes.size(0);
  const std::optional<int64_t> rank = analysis_.Of(node.inputs()[0]).rank();
  if (!length || !rank || !places_.contains(node.output())) return LacksSizes(node);
  int64_t index = places_.at(node.output()).axis;
  if (expands) {
    index -= std::max<int64_t>(*rank - *length, 0);
    if (index < 0 || (sizes.content && (*sizes.content)[index] == 1)) return absl::OkStatus();
    editor_.ChangeInput(node, operand, BatchEditor::ResettingEntry(*length, index, 1));
    return absl::OkStatus();
  }
  if (node.attribute("axes") != nullptr) {
    const Ints axes = AxesOf(node, node.inputs().size(), rank, analysis_).value_or(Ints());
    index = std::ranges::find(axes, index) - axes.begin();
  }
  if (index < *length) editor_.ChangeInput(node, operand, editor_.ScalingEntry(*length, index));
  return absl::OkStatus();
}

// A Slice that ends where the fixed batch does.
absl::Status BatchTracer::AdjustEnd(Node& slice) {
  constexpr int64_t kFarEnd = std::numeric_limits<int32_t>::max();
  const std::optional<BatchPlace> place = PlaceOf(slice.optional_output(0));
  const auto cuts = CutsOf(slice, analysis_).value_or(std::vector<SliceAxis>());
  for (int64_t index = 0; place && index < std::ssize(cuts); ++index) {
    if (cuts[index].axis != place->axis || cuts[index].end.number() >= kFarEnd) continue;
    if (analysis_.Of(slice.optional_input(2)).type != DataType::kInt64) return MixesRows(slice);
    editor_.ChangeInput(slice, 2, BatchEditor::ResettingEntry(std::ssize(cuts), index, kFarEnd));
  }
  return absl::OkStatus();
}

absl::Status BatchTracer::FollowReshape(Node& node) {
  const Value* input = node.optional_input(0);
  const std::optional<Dims>& dims = analysis_.Of(node.optional_output(0)).dims;
  if (!places_.contains(input) || places_.contains(node.optional_input(1))) return MixesRows(node);
  if (!dims || !analysis_.Of(input).dims) return LacksSizes(node);
  const BatchPlace from = places_.at(input);
  const std::vector<BatchPlace> places = PlacesIn(*dims, ElementsBefore(*input));
  if (places.empty()) return Numbers(*dims) ? MixesRows(node) : LacksSizes(node);
  // A list stays on the one axis whose size is not known.
  const auto open = std::ranges::find_if_not(*dims, &Dim::is_number);
  BatchPlace place = from.list != nullptr && open != dims->end() ? BatchPlace{open - dims->begin()}
                                                                 : places.front();
  place.is_guess = from.list == nullptr && places.size() > 1 && IsAlone(*dims, places[1]);
  place.list = from.list;
  if (place.list != nullptr &&
      ElementsBefore(*input) != analysis_.algebra().Product(std::span(*dims).first(place.axis))) {
    return MixesRows(node);
  }
  Set(*node.output(), place);

  if (node.is("Flatten")) {
    const int64_t rank = *analysis_.Of(input).rank();
    const int64_t split = node.Int("axis", 1);
    if (place.axis == (from.axis < (split < 0 ? split + rank : split) ? 0 : 1)) {
      return absl::OkStatus();
    }
  }
  const Facts& target = analysis_.Of(node.optional_input(1));
  const auto entry_is = [&](int64_t axis, int64_t number) {
    return node.is("Reshape") && target.content && axis < std::ssize(*target.content) &&
           (*target.content)[axis] == number;
  };
  // A 0 copies the input's size at that axis.
  const bool copies_batch = entry_is(from.axis, 0) && node.Int("allowzero", 0) == 0;
  const bool is_ready = copies_batch ? place.axis == from.axis : entry_is(place.axis, -1);
  if (is_ready) return absl::OkStatus();
  // What is recorded of the result need not hold for every value of an operand that is not known.
  const bool is_settled = node.optional_input(1) == nullptr || target.content;
  if (const std::optional<Ints> shape = BatchEditor::ShapeFor(*dims, place); shape && is_settled) {
    editor_.BecomeReshape(node, *shape);
  } else if (node.is("Reshape") && !copies_batch && !entry_is(place.axis, 0)) {
    editor_.ChangeInput(node, 1, editor_.ScalingEntry(std::ssize(*dims), place.axis));
  } else {
    return LacksSizes(node);
  }
  return absl::OkStatus();
}

void BatchTracer::FollowShape(Node& node) {
  from_batch_size_.insert(node.output());
  if (node.is("Size")) return editor_.KeepResult(node, std::nullopt, 0);
  const SliceAxis cut = {0, node.Int("start", 0), node.Int("end", kMaxDims), 1};
  const auto [first, count] = *StretchOf(cut, *analysis_.Of(node.inputs()[0]).rank());
  const int64_t index = places_.at(node.inputs()[0]).axis - first;
  if (index >= 0 && index < count) return editor_.KeepResult(node, count, index);
  from_batch_size_.erase(node.output());
}

}  // namespace onnxmill

#include "engine/runtime/passage.h"

#include <malloc.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/parallel.h"
#include "base/text.h"
#include "engine/ir/types.h"
#include "engine/operators/traits.h"
#include "engine/runtime/checkpoint.h"
#include "engine/runtime/lanes.h"
#include "engine/runtime/piece_session.h"
#include "engine/runtime/sample_types.h"
#include "engine/tensor/float_cast.h"

namespace onnxmill {
namespace {

NamedValue AsDeclared(NamedValue feed, const Value& input) {
  const std::optional<ValueType> type = ValueTypeOf(input.declaration(Role::kInput)->proto.type());
  if (!type) return feed;
  const auto is_wide_integer = [](DataType it) {
    return it == DataType::kInt32 || it == DataType::kInt64;
  };
  for (Tensor& part : feed.parts) {
    if (FloatFormat::Of(part.type()) != nullptr && FloatFormat::Of(type->element) != nullptr) {
      part = part.AsFloats(type->element);
    } else if ((IsFloat(part.type()) && IsFloat(type->element)) ||
               (is_wide_integer(part.type()) && is_wide_integer(type->element))) {
      part = WithNumberType(part, type->element).value_or(part);
    }
  }
  return feed;
}

// Whether two runs at once could differ from two in a row.
bool DependsOnOrder(const Model& model) {
  return std::ranges::any_of(model.AllNodes(), [](const Node& it) {
    const bool repeats = !it.subgraphs().empty() && !it.is("If");
    return Has(it, kRandom) || (repeats && !ProbesIn(std::array{&it}).empty());
  });
}

// The samples of one route on their way. They count from 0 here.
class Passage {
 public:
  // `later_probes` are those that another route has yet to reach.
  Passage(const Route& route, std::vector<size_t> later_probes, const Selection& samples,
          const RunOptions& options, const TrialSettings& settings, Spill& spill)
      : route_(route),
        later_probes_(later_probes.begin(), later_probes.end()),
        samples_(samples),
        options_(options),
        settings_(settings),
        spill_(spill) {
    for (const Piece& piece : route.pieces) {
      for (const Value* input : piece.inputs) {
        if (input->producer() != nullptr) waiting_[input].resize(route.places.size());
      }
    }
    if (route.form == nullptr) return;
    for (const auto& [whole, parts] : route.form->parted_outputs) {
      for (const std::string& part : parts) wholes_[part] = whole;
    }
  }

  absl::Status Through(size_t later_routes, RunSummary& summary) {
    const std::string name = absl::StrCat("route", later_routes);
    const size_t count = route_.places.size();
    ABSL_ASSIGN_OR_RETURN(const size_t first, Resume(name, summary));
    for (const Stage& stage : route_.stages) {
      if (stage.end <= first) continue;
      for (size_t begin = 0; begin < count; begin += stage.round) {
        for (size_t piece = stage.begin; piece < stage.end; ++piece) {
          const size_t end = std::min(begin + stage.round, count);
          ABSL_RETURN_IF_ERROR(RunPiece(piece, begin, end, summary));
          ABSL_RETURN_IF_ERROR(EndPiece(route_.pieces[piece], begin, end));
        }
      }
      if (stage.end < route_.pieces.size() || later_routes > 0) {
        ABSL_RETURN_IF_ERROR(Save(name, stage.end, summary));
      }
    }
    summary.pieces = std::max(summary.pieces, route_.pieces.size());
    return absl::OkStatus();
  }

 private:
  using SavedValues = std::map<std::string, std::vector<NamedValue>>;

  bool IsSettledUpTo(size_t piece) const {
    return options_.is_settled &&
           std::ranges::all_of(std::span(route_.pieces).first(piece), [&](const Piece& it) {
             return std::ranges::all_of(ProbesIn(it.nodes), options_.is_settled);
           });
  }

  absl::Status Save(const std::string& name, size_t next_piece, const RunSummary& summary) const {
    Checkpoint* checkpoint = settings_.checkpoint.get();
    if (checkpoint == nullptr) return absl::OkStatus();
    const Gathered* gathered = options_.gathered;
    if (gathered != nullptr ? !checkpoint->IsDue() : !IsSettledUpTo(next_piece)) {
      return absl::OkStatus();
    }
    SavedValues values;
    for (const auto& [value, of_samples] : waiting_) values[value->name()] = of_samples;
    if (gathered == nullptr) return checkpoint->SavePart(name, next_piece, values);
    return checkpoint->SavePart(name, next_piece, values, *gathered, parts_, summary);
  }

  // The piece to begin with.
  absl::StatusOr<size_t> Resume(const std::string& name, RunSummary& summary) {
    Checkpoint* checkpoint = settings_.checkpoint.get();
    if (checkpoint == nullptr) return 0;
    size_t piece = 0;
    SavedValues values;
    if (options_.gathered != nullptr) {
      Gathered gathered = *options_.gathered;
      ABSL_RETURN_IF_ERROR(
          checkpoint->LoadPart(name, spill_, piece, values, gathered, parts_, summary).status());
    } else if (options_.is_settled) {
      ABSL_RETURN_IF_ERROR(checkpoint->LoadPart(name, spill_, piece, values).status());
      if (!IsSettledUpTo(piece)) return 0;
    }
    if (piece == 0) return 0;
    for (auto& [value, of_samples] : waiting_) of_samples = std::move(values.at(value->name()));
    return piece;
  }

  // A node that fits only without the optimizer's copies is run without the optimizer.
  bool Optimizes(const Piece& piece) const {
    return options_.optimize && piece.bytes <= settings_.budget.ceiling;
  }

  size_t LanesFor(const Piece& piece, size_t samples) const {
    if (!settings_.is_repeatable || !may_overlap_) return 1;
    const uint64_t room = settings_.budget.bytes - std::min(settings_.budget.bytes, piece.bytes);
    return std::min<uint64_t>({static_cast<uint64_t>(settings_.threads), samples,
                               1 + (room / (piece.bytes_of_a_run + 1))});
  }

  absl::StatusOr<RuntimeSession> Load(const Piece& piece, const CutTypes& types, size_t lane) {
    SessionSettings settings = {
        .threads = options_.time || settings_.is_repeatable ? 1 : settings_.threads,
        .reading_threads = settings_.threads,
        .optimize = Optimizes(piece),
        .is_timed = options_.time != nullptr,
        .runs_often = route_.places.size() > 2 || options_.goes_on || piece.bytes > 64 * kMiB,
        .exact_sums = options_.exact_sums,
        .memory = &memory_,
        .has_weights = lane > 0,
        .profile_prefix = options_.lists_kernels ? spill_.path().native() : ""};
    if (options_.observer) {
      settings.observer = [this, lane](Observed seen) {
        const Lanes::Lock lock = lanes_->Pass(lane, seen.id);
        seen.place = route_.places[first_ + lanes_->SampleIn(lane)];
        options_.observer(seen);
      };
    }
    return LoadPiece(*route_.model, piece, types, std::move(settings));
  }

  // Lanes share an optimized session, which has its own copy of the weights.
  absl::Status LoadAll(const Piece& piece, size_t begin, size_t end) {
    const CutTypes types = TypesOfCut(piece, begin, end);
    sessions_.resize(Optimizes(piece) ? 1 : LanesFor(piece, end - begin));
    ABSL_ASSIGN_OR_RETURN(sessions_.front(), Load(piece, types, 0));
    return ParallelFor(settings_.threads, sessions_.size() - 1, [&](size_t i) -> absl::Status {
      ABSL_ASSIGN_OR_RETURN(sessions_[i + 1], Load(piece, types, i + 1));
      return absl::OkStatus();
    });
  }

  absl::Status RunPiece(size_t index, size_t begin, size_t end, RunSummary& summary) {
    const Piece& piece = route_.pieces[index];
    if (sessions_.empty()) ABSL_RETURN_IF_ERROR(LoadAll(piece, begin, end));
    const size_t lanes = LanesFor(piece, end - begin);
    lanes_.emplace(lanes);
    first_ = begin;
    return ParallelFor(static_cast<int>(lanes), end - begin, [&](size_t i) -> absl::Status {
      const RuntimeSession& session = *sessions_[i % lanes % sessions_.size()];
      const size_t sample = begin + i;
      Lanes::Lock lock = lanes_->Enter(i);
      settings_.meter->Enter(
          {route_.places[sample], samples_.indices.size(), index, route_.pieces.size()});
      // It is dropped before the lock is, since scratch space takes one thread at a time.
      const absl::StatusOr<Feeds> feeds = FeedsFor(piece, sample);
      lock.unlock();
      const auto outputs = feeds.ok() ? session.Run(*feeds) : feeds.status();
      lock = lanes_->Leave(i);
      ABSL_RETURN_IF_ERROR(Blamed(outputs.status(), sample));
      ABSL_RETURN_IF_ERROR(PassOn(piece, *outputs, sample));
      if (options_.lists_kernels && sample == 0) {
        ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> kernels, session.TakeKernels());
        std::ranges::copy(kernels, std::back_inserter(summary.kernels));
      }
      return options_.time && sample == 0 ? session.Repeat(*feeds, options_.time)
                                          : absl::OkStatus();
    });
  }

  absl::Status EndPiece(const Piece& piece, size_t begin, size_t end) {
    for (const Value* input : piece.last_read) {
      std::ranges::fill(std::span(waiting_.at(input)).subspan(begin, end - begin), NamedValue());
    }
    if (route_.pieces.size() == 1 && !options_.after_piece) return absl::OkStatus();
    sessions_.clear();
    // The allocator would hold this piece's values beside those of the next.
    malloc_trim(0);
    if (!options_.after_piece) return absl::OkStatus();
    memory_.Resize(0);
    std::vector<size_t> done;
    if (end == route_.places.size()) done = ProbesIn(piece.nodes);
    std::erase_if(done, [&](size_t it) { return later_probes_.contains(it); });
    return options_.after_piece(done);
  }

  absl::Status Blamed(const absl::Status& status, size_t sample) const {
    if (!options_.blames_samples || !HasReason(status, Reason::kCannotConvert)) return status;
    return Error(Reason::kBadSample, "the model refuses sample ",
                 samples_.indices[route_.places[sample]] + 1, ": ", Shorten(status.message(), 600));
  }

  absl::Status PassOn(const Piece& piece, std::span<const NamedValue> outputs, size_t sample) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Value* value = piece.outputs[i];
      if (value->is_output() && options_.on_output) {
        ABSL_RETURN_IF_ERROR(Deliver(outputs[i], sample));
      }
      if (const auto later = waiting_.find(value); later != waiting_.end()) {
        ABSL_ASSIGN_OR_RETURN(later->second[sample], SetAside(outputs[i], spill_));
      }
    }
    return absl::OkStatus();
  }

  // The parts of an output wait for each other.
  absl::Status Deliver(const NamedValue& output, size_t sample) {
    const auto whole = wholes_.find(output.name);
    if (whole == wholes_.end()) return options_.on_output(route_.places[sample], output);
    ABSL_ASSIGN_OR_RETURN(const NamedValue aside, SetAside(output, spill_));
    parts_.insert_or_assign({sample, output.name}, aside);
    const std::vector<std::string>& names = route_.form->parted_outputs.at(whole->second);
    const auto is_there = [&](const std::string& it) { return parts_.contains({sample, it}); };
    if (!std::ranges::all_of(names, is_there)) return absl::OkStatus();

    const Tensor& last = aside.parts.front();
    Ints dims(last.dims().begin(), last.dims().end() - 1);
    const uint64_t rows = *ElementCount(dims);
    dims.push_back(0);
    std::vector<PayloadPtr> payloads;
    for (const std::string& name : names) {
      const Tensor& part = parts_.at({sample, name}).parts.front();
      dims.back() += part.dims().back();
      payloads.push_back(part.payload());
    }
    for (const std::string& name : names) parts_.erase({sample, name});
    const Tensor joined(last.type(), dims, SideBySidePayload(std::move(payloads), rows));
    return options_.on_output(route_.places[sample], {whole->second, {joined}});
  }

  // From the values themselves, so that a cut can be anywhere.
  CutTypes TypesOfCut(const Piece& piece, size_t begin, size_t end) const {
    // ONNX's inference of an Attention takes a width that it does not know for 0.
    const bool attends =
        std::ranges::any_of(piece.nodes, [](const Node* it) { return it->is("Attention"); });
    CutTypes types;
    for (int named = 0; const Value* input : piece.inputs) {
      if (input->producer() == nullptr) continue;
      const auto values = std::span(waiting_.at(input)).subspan(begin, end - begin);
      const auto container = route_.footprints.containers.find(input);
      if (container != route_.footprints.containers.end()) {
        types[input] = container->second;
      } else if (values.front().parts.size() == 1) {
        const Tensor& first = values.front().parts.front();
        onnx::TypeProto& type = types[input] = InfoFor(first).type();
        // The runtime's search for buffers to reuse is quadratic in values whose dims have no
        // names.
        for (DeclaredDim& dim : *MutableShape(type)->mutable_dim()) {
          dim.set_dim_param(absl::StrCat("onnxmill.cut.", named++));
        }
        const auto is_as_wide = [&](const NamedValue& it) {
          return it.parts.size() == 1 && it.parts.front().rank() == 3 &&
                 it.parts.front().dims()[2] == first.dims()[2];
        };
        if (attends && first.rank() == 3 && std::ranges::all_of(values, is_as_wide)) {
          MutableShape(type)->mutable_dim(2)->set_dim_value(first.dims()[2]);
        }
        const auto has_other_rank = [&](const NamedValue& it) {
          return it.parts.size() != 1 || it.parts.front().rank() != first.rank();
        };
        if (std::ranges::any_of(values, has_other_rank)) ClearShape(type);
      }
    }
    return types;
  }

  absl::StatusOr<Feeds> FeedsFor(const Piece& piece, size_t sample) const {
    Feeds feeds;
    absl::flat_hash_map<std::string_view, const Value*> wanted;
    for (const Value* input : piece.inputs) {
      if (input->producer() != nullptr) {
        feeds.push_back(waiting_.at(input)[sample]);
      } else if (input->is_input()) {
        wanted[input->name()] = input;
      }
    }
    if (wanted.empty()) return feeds;
    ABSL_ASSIGN_OR_RETURN(Feeds given, samples_.read(samples_.indices[route_.places[sample]]));
    for (NamedValue& feed : given) {
      const auto input = wanted.find(feed.name);
      if (input != wanted.end()) feeds.push_back(AsDeclared(std::move(feed), *input->second));
    }
    return feeds;
  }

  const Route& route_;
  const absl::flat_hash_set<size_t> later_probes_;
  const Selection& samples_;
  const RunOptions& options_;
  const TrialSettings& settings_;
  Spill& spill_;
  const bool may_overlap_ = !options_.time && !options_.lists_kernels &&
                            !(options_.optimize && options_.observer) &&
                            !DependsOnOrder(*route_.model);
  // What later pieces read, for each sample.
  absl::flat_hash_map<const Value*, std::vector<NamedValue>> waiting_;
  absl::flat_hash_map<std::string, std::string> wholes_;  // By the name of a part.
  std::map<std::pair<size_t, std::string>, NamedValue> parts_;
  WeightMemory memory_;
  std::vector<std::optional<RuntimeSession>> sessions_;
  std::optional<Lanes> lanes_;
  size_t first_ = 0;  // The sample that the lanes count from.
};

}  // namespace

absl::StatusOr<NamedValue> SetAside(const NamedValue& value, Spill& spill) {
  NamedValue copy = {value.name};
  for (const Tensor& part : value.parts) {
    ABSL_ASSIGN_OR_RETURN(PayloadPtr payload, spill.Lend(*part.payload()));
    copy.parts.emplace_back(part.header(), std::move(payload));
  }
  return copy;
}

absl::StatusOr<RunSummary> Travel(std::span<const Route> routes, const Selection& samples,
                                  const RunOptions& options, const TrialSettings& settings,
                                  Spill& spill) {
  RunSummary summary;
  for (; !routes.empty(); routes = routes.subspan(1)) {
    Passage passage(routes.front(), ProbesOf(routes.subspan(1)), samples, options, settings, spill);
    do {
      ABSL_RETURN_IF_ERROR(passage.Through(routes.size() - 1, summary));
    } while (options.goes_on && options.goes_on());
  }
  return summary;
}

}  // namespace onnxmill

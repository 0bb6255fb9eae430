#include "engine/runtime/runner.h"

#include <malloc.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "engine/ir/types.h"
#include "engine/runtime/piece_session.h"
#include "engine/runtime/recording.h"
#include "engine/runtime/sample_types.h"
#include "engine/tensor/float_cast.h"

namespace onnxmill {
namespace {

// Ours, the runtime's, and what it folds that into and then packs.
constexpr uint64_t kOptimizedCopies = 4;

std::vector<Piece> PiecesFor(const Model& model, const Footprints& footprints, uint64_t budget,
                             const RunOptions& options) {
  return CutIntoPieces(model, footprints,
                       {.budget = budget,
                        .weight_copies = options.optimize ? kOptimizedCopies : 1,
                        .observer_bytes = options.observer_bytes});
}

RunNeeds NeedsOf(std::span<const Piece> pieces, const Footprints& footprints, uint64_t budget) {
  RunNeeds needs;
  uint64_t crossing = 0;
  for (const Piece& piece : pieces) {
    if (piece.bytes > std::max(budget, needs.least_memory)) {
      needs.least_memory = piece.bytes;
      needs.heaviest = piece.nodes.back();
    }
    for (const Value* output : piece.outputs) crossing += footprints.Of(output);
    needs.scratch_bytes = std::max(needs.scratch_bytes, crossing);
    for (const Value* input : piece.last_read) {
      if (!input->is_output()) crossing -= footprints.Of(input);
    }
  }
  return needs;
}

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

// A copy in scratch space, which is freed with it.
absl::StatusOr<NamedValue> SetAside(const NamedValue& value, Spill& spill) {
  NamedValue copy = {value.name};
  for (const Tensor& part : value.parts) {
    ABSL_ASSIGN_OR_RETURN(PayloadPtr payload, spill.Lend(*part.payload()));
    copy.parts.emplace_back(part.header(), std::move(payload));
  }
  return copy;
}

// All samples on their way through a model.
class Passage {
 public:
  Passage(const Model& model, const Footprints& footprints, const Selection& samples,
          const RunOptions& options, const TrialSettings& settings, Spill& spill)
      : model_(model),
        footprints_(footprints),
        samples_(samples),
        options_(options),
        settings_(settings),
        spill_(spill) {}

  absl::StatusOr<RunSummary> Through(std::span<const Piece> pieces) && {
    for (const Piece& piece : pieces) {
      for (const Value* input : piece.inputs) {
        if (input->producer() != nullptr) waiting_[input];
      }
    }
    for (const Piece& piece : pieces) {
      ABSL_RETURN_IF_ERROR(RunPiece(piece, pieces.size()));
      for (const Value* input : piece.last_read) waiting_.erase(input);

      if (options_.after_piece) ABSL_RETURN_IF_ERROR(options_.after_piece(piece.nodes));
      ++summary_.pieces;
    }
    // The next run may want its memory in blocks of other sizes.
    malloc_trim(0);
    return summary_;
  }

 private:
  absl::Status RunPiece(const Piece& piece, size_t pieces) {
    // A node that fits only without the optimizer's copies is run without the optimizer.
    const bool optimize = options_.optimize && piece.bytes <= settings_.budget.ceiling;
    ABSL_ASSIGN_OR_RETURN(
        const RuntimeSession session,
        LoadPiece(model_, piece, TypesOfCut(piece),
                  {.threads = options_.time ? 1 : settings_.threads,
                   .optimize = optimize,
                   .exact_sums = options_.exact_sums,
                   .observer = options_.observer,
                   .memory = &memory_,
                   .profile_prefix = options_.lists_kernels ? spill_.path().native() : ""}));
    for (size_t sample = 0; sample < samples_.indices.size(); ++sample) {
      settings_.meter->Enter({sample, samples_.indices.size(), summary_.pieces, pieces});
      ABSL_ASSIGN_OR_RETURN(const Feeds feeds, FeedsFor(piece, sample));
      ABSL_RETURN_IF_ERROR(RunSample(session, piece, feeds, sample));
      if (options_.lists_kernels && sample == 0) {
        ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> kernels, session.TakeKernels());
        std::ranges::copy(kernels, std::back_inserter(summary_.kernels));
      }
      if (options_.time && sample == 0) ABSL_RETURN_IF_ERROR(session.Repeat(feeds, options_.time));
    }
    return absl::OkStatus();
  }

  absl::Status RunSample(const RuntimeSession& session, const Piece& piece, const Feeds& feeds,
                         size_t sample) {
    const absl::StatusOr<std::vector<NamedValue>> run = session.Run(feeds);
    if (options_.blames_samples && HasReason(run.status(), Reason::kCannotConvert)) {
      return Error(Reason::kBadSample, "the model refuses sample ", samples_.indices[sample] + 1,
                   ": ", Shorten(run.status().message(), 600));
    }
    ABSL_RETURN_IF_ERROR(run.status());
    const std::vector<NamedValue>& outputs = *run;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Value* value = piece.outputs[i];
      if (value->is_output() && options_.on_output) {
        ABSL_RETURN_IF_ERROR(options_.on_output(sample, outputs[i]));
      }
      if (const auto later = waiting_.find(value); later != waiting_.end()) {
        ABSL_ASSIGN_OR_RETURN(later->second.emplace_back(), SetAside(outputs[i], spill_));
      }
    }
    return absl::OkStatus();
  }

  // From the values themselves, so that a cut can be anywhere.
  CutTypes TypesOfCut(const Piece& piece) const {
    CutTypes types;
    for (int named = 0; const Value* input : piece.inputs) {
      if (input->producer() == nullptr) continue;
      const std::vector<NamedValue>& values = waiting_.at(input);
      const auto container = footprints_.containers.find(input);
      if (container != footprints_.containers.end()) {
        types[input] = container->second;
      } else if (values.front().parts.size() == 1) {
        const Tensor& first = values.front().parts.front();
        onnx::TypeProto& type = types[input] = InfoFor(first).type();
        // The runtime's search for buffers to reuse is quadratic in values whose dims have no
        // names.
        for (DeclaredDim& dim : *MutableShape(type)->mutable_dim()) {
          dim.set_dim_param(absl::StrCat("onnxmill.cut.", named++));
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
    ABSL_ASSIGN_OR_RETURN(Feeds given, samples_.read(samples_.indices[sample]));
    for (NamedValue& feed : given) {
      const auto input = wanted.find(feed.name);
      if (input != wanted.end()) feeds.push_back(AsDeclared(std::move(feed), *input->second));
    }
    return feeds;
  }

  const Model& model_;
  const Footprints& footprints_;
  const Selection& samples_;
  const RunOptions& options_;
  const TrialSettings& settings_;
  Spill& spill_;
  // What later pieces read, for each sample.
  absl::flat_hash_map<const Value*, std::vector<NamedValue>> waiting_;
  WeightMemory memory_;
  RunSummary summary_;
};

}  // namespace

Runner::Runner(Model model, const TrialSettings& settings, Spill& spill, Side side)
    : side_(side), model_(std::move(model)), settings_(settings), spill_(spill) {
  LiftWeights(model_);
}

absl::StatusOr<RunNeeds> Runner::Needs(const Feeds& feeds, const RunOptions& options) const {
  const uint64_t budget = settings_.budget.bytes;
  ABSL_ASSIGN_OR_RETURN(const Footprints footprints, EstimateFootprints(model_, feeds, budget));
  return NeedsOf(PiecesFor(model_, footprints, budget, options), footprints, budget);
}

absl::Status Runner::CheckFits(const RunNeeds& needs, uint64_t margin) const {
  if (needs.least_memory <= settings_.budget.ceiling) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, needs.heaviest->Describe(), " needs ",
               FormatSize(needs.least_memory), " to run, and there are ",
               FormatSize(settings_.budget.ceiling), ".\nGive `run_memory` ",
               (margin * needs.least_memory / kMiB) + 1,
               "MiB. On a server, its --worker-memory has to be 128 MiB above that.");
}

absl::StatusOr<RunSummary> Runner::Run(const Selection& samples, const RunOptions& options) const {
  const Recording* recording = settings_.recording.get();
  if (recording == nullptr || !recording->follower || !options.on_output) {
    return RunAlone(samples, options);
  }
  const Follower& follower = *recording->follower;
  std::map<size_t, NamedValue> encoded;
  RunOptions first = options;
  first.on_output = [&](size_t place, const NamedValue& output) -> absl::Status {
    if (output.name == follower.encoded) {
      ABSL_ASSIGN_OR_RETURN(encoded[samples.indices[place]],
                            SetAside({follower.input, output.parts}, spill_));
    }
    return options.on_output(place, output);
  };
  ABSL_ASSIGN_OR_RETURN(RunSummary summary, RunAlone(samples, first));
  if (encoded.empty()) return summary;

  const auto read = [&](size_t index) -> absl::StatusOr<Feeds> {
    ABSL_ASSIGN_OR_RETURN(const Feeds given, samples.read(index));
    Feeds feeds = {encoded.at(index)};
    for (const auto& [name, parts] : given) {
      if (name.starts_with(kForTheFollower)) {
        feeds.push_back({name.substr(kForTheFollower.size()), parts});
      }
    }
    return feeds;
  };
  ABSL_ASSIGN_OR_RETURN(const Feeds feeds, read(samples.largest));
  if (feeds.size() == 1) return summary;
  const bool is_converted = side_ == Side::kConverted && follower.converted;
  const auto pass_on = [&](size_t place, const NamedValue& output) {
    if (output.name != follower.scores) return absl::OkStatus();
    return options.on_output(place, {absl::StrCat(kForTheFollower, output.name), output.parts});
  };
  const Runner decoder((is_converted ? *follower.converted : follower.model).Clone(), settings_,
                       spill_);
  ABSL_RETURN_IF_ERROR(
      decoder
          .RunAlone({samples.indices, samples.largest, read},
                    {.optimize = is_converted && options.optimize, .on_output = pass_on})
          .status());
  return summary;
}

absl::StatusOr<RunSummary> Runner::RunAlone(const Selection& samples,
                                            const RunOptions& options) const {
  const uint64_t budget = settings_.budget.bytes / (options.time ? 2 : 1);
  Footprints footprints;
  {
    ABSL_ASSIGN_OR_RETURN(const Feeds largest, samples.read(samples.largest));
    ABSL_ASSIGN_OR_RETURN(footprints, EstimateFootprints(model_, largest, budget));
  }
  const std::vector<Piece> pieces = PiecesFor(model_, footprints, budget, options);
  if (!options.optimize) ABSL_RETURN_IF_ERROR(CheckFits(NeedsOf(pieces, footprints, budget)));
  return Passage(model_, footprints, samples, options, settings_, spill_).Through(pieces);
}

}  // namespace onnxmill

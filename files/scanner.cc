#include "files/scanner.h"

#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "base/size.h"
#include "base/text.h"
#include "files/file_kind.h"
#include "files/onnx_fields.h"

namespace onnxmill {
namespace {

// A message's new length is known only at its end, so it gets a varint padded to this width.
constexpr int kLengthBytes = 5;

// Nothing longer can be a path, or a key that we know.
constexpr uint64_t kMaxEntryBytes = 8 * kKiB;

bool HoldsVarints(uint32_t field) {
  return field != tensor_field::kRawData && field != tensor_field::kFloatData &&
         field != tensor_field::kDoubleData;
}

class Scanner {
 public:
  using Visit = std::function<void(const TensorPlace&)>;

  // Fills `model` and calls `visit`, where they are given.
  Scanner(const ByteSource& file, uint64_t size, ScannedModel* model, Visit visit,
          GraphLimits limits = {})
      : file_(file),
        reader_(file, size),
        model_(model),
        visit_(std::move(visit)),
        limits_(limits) {}

  absl::Status Run() {
    absl::Status status = ScanMessage(OnnxMessage::kModel, {0, reader_.size()}, 0);
    if (status.ok() && has_graph_) return status;
    if (!status.ok() && status.code() != absl::StatusCode::kInvalidArgument) return status;

    // Other formats can begin like a model by chance, so their signatures come first.
    std::string head;
    ABSL_RETURN_IF_ERROR(reader_.Append({0, std::min(reader_.size(), kFileKindBytes)}, head));
    if (const std::optional<FileKind> kind = RecognizeFile(head)) {
      return Error(Reason::kNotAModel, Quote(file_.name()), " is not an ONNX model: it ",
                   kind->description, ".\n", kind->advice);
    }
    if (has_ir_version_ || has_graph_) {
      if (!status.ok()) return status;
      return Error(Reason::kTruncatedModel, Quote(file_.name()),
                   " has no graph.\nIt is cut short, or it is not a model but a single tensor.");
    }
    return Error(Reason::kNotAModel, Quote(file_.name()),
                 " is not an ONNX model.\nGive the .onnx file; its data files are found from it.");
  }

 private:
  absl::Status ScanMessage(OnnxMessage kind, ByteRange range, int depth) {
    if (kind == OnnxMessage::kTensor) return ScanTensor(range);
    if (kind == OnnxMessage::kNode) ABSL_RETURN_IF_ERROR(limits_.CheckNodes(++nodes_));
    if (depth > kMaxNestedGraphs) {
      return Error(Reason::kLimitExceeded, Quote(file_.name()), " has more than ", kMaxNestedGraphs,
                   " nested graphs, the most that protobuf can read.\nFlatten its control flow.");
    }
    return reader_.ForEachField(range, [&](const WireField& field) -> absl::Status {
      const std::optional<OnnxMessage> child = ChildMessage(kind, field);
      if (kind == OnnxMessage::kModel) {
        has_ir_version_ |= field.start == 0 && field.number == model_field::kIrVersion &&
                           field.type == WireType::kVarint;
        has_graph_ |= child == OnnxMessage::kGraph;
      }
      if (!child) return Keep(field.whole());
      const bool nests = kind == OnnxMessage::kAttribute && child == OnnxMessage::kGraph;
      return ScanChild(*child, field, nests ? depth + 1 : depth);
    });
  }

  absl::Status ScanChild(OnnxMessage kind, const WireField& field, int depth) {
    if (model_ == nullptr) return ScanMessage(kind, field.content, depth);
    std::string& out = model_->skeleton;
    ABSL_RETURN_IF_ERROR(Keep({field.start, field.tag_end - field.start}));
    const size_t length_at = out.size();
    out.append(kLengthBytes, '\0');
    ABSL_RETURN_IF_ERROR(ScanMessage(kind, field.content, depth));
    uint64_t length = out.size() - length_at - kLengthBytes;
    for (int i = 0; i < kLengthBytes; ++i, length >>= 7) {
      out[length_at + i] = static_cast<char>((length & 0x7F) | (i + 1 < kLengthBytes ? 0x80 : 0));
    }
    return absl::OkStatus();
  }

  absl::Status ScanTensor(ByteRange range) {
    bool external = false;
    TensorPlace outside;
    ByteRange inside;
    int runs = 0;
    ABSL_RETURN_IF_ERROR(reader_.ForEachField(range, [&](const WireField& field) -> absl::Status {
      if (field.number == tensor_field::kMarker) {
        return Error(Reason::kInvalidModel, Quote(file_.name()),
                     " uses a field number that protobuf reserves, at byte ", field.start, ".");
      }
      if (field.number == tensor_field::kDataLocation && field.type == WireType::kVarint) {
        external = field.varint == 1;
      }
      if (field.number == tensor_field::kExternalData && field.type == WireType::kBytes && visit_) {
        ABSL_RETURN_IF_ERROR(ReadEntry(field.content, outside));
      }
      if (IsPayloadField(field)) {
        ++runs;
        inside = HoldsVarints(field.number) ? ByteRange() : field.content;
      }
      const bool lifted = range.size >= kBigTensorBytes && IsPayloadField(field);
      return lifted ? absl::OkStatus() : Keep(field.whole());
    }));

    if (visit_ && external && outside.location) visit_(outside);
    if (visit_ && !external && runs == 1) visit_({.range = inside});
    if (model_ != nullptr) {
      AppendVarint(uint64_t{tensor_field::kMarker} << 3, model_->skeleton);
      AppendVarint(model_->tensors.size(), model_->skeleton);
      model_->tensors.push_back(range);
    }
    return absl::OkStatus();
  }

  // Takes the key-value pair at `entry` into `place`. A bad number is the worker's to report.
  absl::Status ReadEntry(ByteRange entry, TensorPlace& place) {
    std::string key;
    std::string value;
    ABSL_RETURN_IF_ERROR(reader_.ForEachField(entry, [&](const WireField& field) {
      if (field.type != WireType::kBytes || field.number > 2) return absl::OkStatus();
      std::string& text = field.number == 1 ? key : value;
      text.clear();
      return reader_.Append({field.content.offset, std::min(field.content.size, kMaxEntryBytes)},
                            text);
    }));
    if (uint64_t number = 0; key != "location" && absl::SimpleAtoi(value, &number)) {
      if (key == "offset") place.range.offset = number;
      if (key == "length") place.range.size = number;
    }
    if (key == "location") place.location = std::move(value);
    return absl::OkStatus();
  }

  absl::Status Keep(ByteRange range) {
    if (model_ == nullptr) return absl::OkStatus();
    const uint64_t size = model_->skeleton.size() + range.size;
    if (limits_.max_bytes > 0 && size > limits_.max_bytes) {
      return Error(Reason::kLimitExceeded, Quote(file_.name()), " has more than ",
                   FormatSize(limits_.max_bytes),
                   " of graph without counting its weights.\nConvert it locally, or have the "
                   "server's --max-graph-bytes raised.");
    }
    if (size > kMaxMessageBytes) {
      return Error(Reason::kLimitExceeded, Quote(file_.name()),
                   " has more than 2 GiB of graph without counting its weights, which protobuf "
                   "cannot read.");
    }
    return reader_.Append(range, model_->skeleton);
  }

  const ByteSource& file_;
  WireReader reader_;
  ScannedModel* model_;
  Visit visit_;
  GraphLimits limits_;
  uint64_t nodes_ = 0;

  bool has_ir_version_ = false;  // As its first field, where every writer puts it.
  bool has_graph_ = false;
};

}  // namespace

absl::Status GraphLimits::CheckNodes(uint64_t nodes) const {
  if (max_nodes == 0 || nodes <= max_nodes) return absl::OkStatus();
  return Error(Reason::kLimitExceeded, "the model has more than ", Plural(max_nodes, "node"),
               ".\nConvert it locally, or have the server's --max-nodes raised.");
}

absl::StatusOr<ScannedModel> ScanModel(const ByteSource& file, GraphLimits limits) {
  ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, file.Stamp());
  ScannedModel model;
  ABSL_RETURN_IF_ERROR(Scanner(file, stamp.size, &model, nullptr, limits).Run());
  return model;
}

absl::Status ForEachTensorPlace(const ByteSource& file,
                                const std::function<void(const TensorPlace&)>& visit) {
  ABSL_ASSIGN_OR_RETURN(const FileStamp stamp, file.Stamp());
  return Scanner(file, stamp.size, nullptr, visit).Run();
}

absl::StatusOr<std::vector<std::string>> ListExternalLocations(const ByteSource& file) {
  std::vector<std::string> locations;
  absl::flat_hash_set<std::string> seen;
  ABSL_RETURN_IF_ERROR(ForEachTensorPlace(file, [&](const TensorPlace& place) {
    if (place.location && seen.insert(*place.location).second) locations.push_back(*place.location);
  }));
  return locations;
}

}  // namespace onnxmill

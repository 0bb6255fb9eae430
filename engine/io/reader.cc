#include "engine/io/reader.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/text.h"
#include "engine/io/data_files.h"
#include "engine/io/inline_content.h"
#include "engine/io/upload.h"
#include "engine/ir/from_proto.h"
#include "files/onnx_fields.h"
#include "files/scanner.h"

namespace onnxmill {
namespace {

constexpr std::string_view kExportAgain = "\nThe model is damaged: export it again.";

// Such as: tensor "w" (float32[3,4])
std::string Describe(const onnx::TensorProto& proto, std::string_view owner) {
  const std::optional<DataType> type = ToDataType(proto.data_type());
  return absl::StrCat("tensor ", Quote(owner), " (", type ? InfoOf(*type).name : "", "[",
                      Shorten(absl::StrJoin(proto.dims(), ","), 200), "])");
}

// Gives the tensors of a scanned model their payloads.
class TensorReader {
 public:
  TensorReader(const ModelFile& file, std::shared_ptr<const Source> source, WireReader& wire,
               std::vector<ByteRange> ranges, DataFiles& data_files, Spill& spill)
      : file_(file),
        source_(std::move(source)),
        wire_(wire),
        ranges_(std::move(ranges)),
        data_files_(data_files),
        spill_(spill) {}

  absl::StatusOr<Tensor> Read(onnx::TensorProto proto, std::string_view owner) {
    const std::vector<ByteRange> parts = TakeParts(proto);
    const auto invalid = [&](const auto&... problem) {
      return Error(Reason::kInvalidTensor, Describe(proto, owner), " ", problem...);
    };
    const std::optional<DataType> type = ToDataType(proto.data_type());
    if (!type) return invalid("has the data type ", proto.data_type(), ", which ONNX 1.22 lacks.");
    const std::optional<uint64_t> count = ElementCount(proto.dims());
    if (!count) return invalid("has dims that are negative or overflow.", kExportAgain);
    if (proto.has_segment()) return invalid("is a segment, which no runtime loads.");

    const bool is_external = proto.data_location() == onnx::TensorProto::EXTERNAL;
    if (*type == DataType::kString) {
      if (is_external || std::cmp_not_equal(proto.string_data_size(), *count)) {
        return invalid("needs ", *count, " strings in string_data, but has ",
                       proto.string_data_size(), ".", kExportAgain);
      }
      return Tensor(std::move(proto), MemoryPayload({}));
    }

    const uint64_t size = RawSize(*type, *count);
    PayloadPtr payload;
    if (is_external) {
      ABSL_ASSIGN_OR_RETURN(payload, data_files_.Resolve(proto, size, Describe(proto, owner)));

      ClearContent(proto);  // Loaders ignore it.
      proto.clear_data_location();
    } else {
      ABSL_ASSIGN_OR_RETURN(payload, InlinePayload(proto, parts, *type, size));
      if (payload == nullptr) {
        return invalid("has its values in a field that is for another type.", kExportAgain);
      }
      if (payload->size() != size) {
        absl::Status error = invalid("needs ", size, " bytes for those dims, but its data has ",
                                     payload->size(), ".", kExportAgain);
        if (payload->size() > 0) return error;
        payload = MissingPayload(size, error);
        without_data_.emplace(payload, std::move(error));
      }
    }
    proto.clear_external_data();
    return Tensor(std::move(proto), std::move(payload));
  }

  bool lacks_data() const { return !without_data_.empty(); }

  // Removes the initializers without data that nothing needs, and refuses any other such tensor.
  absl::Status SettleTensorsWithoutData(Model& model) const {
    if (without_data_.empty()) return absl::OkStatus();
    for (Graph* graph : model.AllGraphs()) {
      for (Value* value : graph->initializers()) {
        if (value->is_used() || value->is_shadowed() || !value->initializer() ||
            !without_data_.contains(value->initializer()->payload()) ||
            (value->is_input() && graph->parent() != nullptr)) {
          continue;
        }
        model.flaws().push_back(
            absl::StrCat("the unused initializer ", Quote(value->name()), " has no data"));
        graph->RemoveInitializer(*value);
      }
    }
    absl::Status status;
    model.ForEachTensor([&](const Tensor& tensor) {
      if (const auto found = without_data_.find(tensor.payload()); found != without_data_.end()) {
        status.Update(found->second);
      }
    });
    return status;
  }

 private:
  // Removes the scanner's markers, and returns the ranges that they stand for.
  std::vector<ByteRange> TakeParts(onnx::TensorProto& proto) const {
    std::vector<ByteRange> parts;
    google::protobuf::UnknownFieldSet& unknown = *proto.mutable_unknown_fields();
    for (int i = 0; i < unknown.field_count(); ++i) {
      if (unknown.field(i).number() == tensor_field::kMarker) {
        parts.push_back(ranges_[unknown.field(i).varint()]);
      }
    }
    unknown.DeleteByNumber(tensor_field::kMarker);
    return parts;
  }

  // Null if the content is in the wrong field.
  absl::StatusOr<PayloadPtr> InlinePayload(onnx::TensorProto& proto,
                                           std::span<const ByteRange> parts, DataType type,
                                           uint64_t size) {
    const bool is_parsed =
        size < kBigTensorBytes &&
        std::ranges::all_of(parts, [](ByteRange part) { return part.size < kBigTensorBytes; });
    if (is_parsed && !proto.raw_data().empty()) {
      std::string bytes = std::move(*proto.mutable_raw_data());
      ClearContent(proto);
      return MemoryPayload(std::move(bytes));
    }
    if (!is_parsed) ClearContent(proto);

    ABSL_ASSIGN_OR_RETURN(const InlineContent content, InlineContent::Find(wire_, parts, type));
    if (content.is_misplaced()) return nullptr;
    if (const std::optional<ByteRange> range = content.contiguous()) {
      return InputPayload(file_, source_, *range);
    }
    for (const ByteRange part : parts) {
      if (file_.upload != nullptr) ABSL_RETURN_IF_ERROR(file_.upload->CheckSent(part));
    }
    if (!is_parsed) {
      return spill_.Store([&](Spill::Append append) { return content.Decode(append); });
    }
    std::string bytes;
    ABSL_RETURN_IF_ERROR(content.Decode([&](std::string_view block) {
      bytes += block;
      return absl::OkStatus();
    }));
    return MemoryPayload(std::move(bytes));
  }

  const ModelFile& file_;
  std::shared_ptr<const Source> source_;
  WireReader& wire_;
  std::vector<ByteRange> ranges_;
  DataFiles& data_files_;
  Spill& spill_;
  absl::flat_hash_map<PayloadPtr, absl::Status> without_data_;
};

absl::StatusOr<onnx::ModelProto> ParseSkeleton(std::string skeleton, std::string_view name) {
  onnx::ModelProto proto;
  if (!proto.ParseFromString(std::exchange(skeleton, {}))) {
    return Error(Reason::kInvalidModel, Quote(name),
                 " has a message that protobuf cannot parse.\nThe file is damaged: download or "
                 "export it again.");
  }
  // The imports follow the graph in the file, so this is what a cut right after the graph leaves.
  if (proto.ir_version() >= 3 && proto.opset_import().empty()) {
    return Error(Reason::kTruncatedModel, Quote(name),
                 " imports no opset, so its operators have no meaning.\nThe file may be cut short: "
                 "download or export it again.");
  }
  return proto;
}

}  // namespace

absl::StatusOr<LoadedModel> ReadModel(std::span<const ModelFile> files, Spill& spill,
                                      MissingData missing, GraphLimits limits) {
  const ModelFile& model_file = files.front();
  ABSL_ASSIGN_OR_RETURN(File opened, File::Open(model_file.path, model_file.name));
  const auto source = std::make_shared<Source>(std::move(opened));

  LoadedModel loaded;
  ABSL_RETURN_IF_ERROR(source->Use([&](const File& file) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(ScannedModel scanned, ScanModel(file, limits));
    ABSL_ASSIGN_OR_RETURN(onnx::ModelProto proto,
                          ParseSkeleton(std::move(scanned.skeleton), file.name()));
    WireReader wire(file, model_file.stamp.size);
    DataFiles data_files(files.subspan(1), missing);
    TensorReader tensors(model_file, source, wire, std::move(scanned.tensors), data_files, spill);
    const auto decode = [&](onnx::TensorProto tensor, std::string_view owner) {
      return tensors.Read(std::move(tensor), owner);
    };
    ABSL_ASSIGN_OR_RETURN(loaded.model, ModelFromProto(std::move(proto), decode));
    loaded.data_files = data_files.uses();
    return tensors.SettleTensorsWithoutData(loaded.model);
  }));
  return loaded;
}

absl::StatusOr<Tensor> ReadTensorFile(const ModelFile& file, Spill& spill) {
  ABSL_ASSIGN_OR_RETURN(const File opened, File::Open(file.path, file.name));
  WireReader wire(opened, file.stamp.size);
  std::string bytes;
  if (file.stamp.size <= kMaxMessageBytes) {
    ABSL_RETURN_IF_ERROR(wire.Append({0, file.stamp.size}, bytes));
  }
  onnx::TensorProto proto;
  if (!proto.ParseFromString(bytes) || proto.data_type() == 0 || !proto.external_data().empty()) {
    return Error(Reason::kBadSample, Quote(file.name),
                 " is not a TensorProto that holds its own values.");
  }
  proto.mutable_unknown_fields()->Clear();
  proto.mutable_unknown_fields()->AddVarint(tensor_field::kMarker, 0);
  DataFiles none({}, MissingData::kRefuse);
  TensorReader reader(file, std::make_shared<Source>(file.path, file.name), wire,
                      {{0, file.stamp.size}}, none, spill);
  ABSL_ASSIGN_OR_RETURN(Tensor tensor, reader.Read(std::move(proto), file.name));
  if (reader.lacks_data()) return Error(Reason::kBadSample, Quote(file.name), " has no values.");
  return tensor;
}

}  // namespace onnxmill

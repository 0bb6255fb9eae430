#include "client/export_config.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/size.h"
#include "base/text.h"
#include "files/store.h"
#include "google/protobuf/struct.pb.h"
#include "google/protobuf/util/json_util.h"

namespace onnxmill::client {
namespace {

using Json = google::protobuf::Value;

constexpr uint64_t kMostConfigBytes = 16 * kMiB;
constexpr size_t kMostStartTokens = 16;

// Null if there is no such file.
absl::StatusOr<Json> ReadJson(const std::filesystem::path& path) {
  Json json;
  const absl::StatusOr<FileStamp> stamp = StampOf(path);
  if (!stamp.ok()) return json;
  if (stamp->size > kMostConfigBytes) {
    return Error(Reason::kLimitExceeded, Quote(path.native()), " has more than the ",
                 FormatSize(kMostConfigBytes), " that a configuration may.");
  }
  ABSL_ASSIGN_OR_RETURN(std::string text, ReadWhole(path));
  // Python writes these numbers, which JSON lacks.
  absl::StrReplaceAll({{" -Infinity", " null"}, {" Infinity", " null"}, {" NaN", " null"}}, &text);
  const absl::Status parsed =
      google::protobuf::util::JsonStringToMessage(absl::StripPrefix(text, "\xEF\xBB\xBF"), &json);
  if (parsed.ok()) return json;
  return Error(Reason::kBadPath, Quote(path.native()),
               " is not JSON: ", Shorten(Printable(parsed.message()), 200),
               "\nExport or download it again.");
}

const Json& FieldOf(const Json& object, std::string_view key) {
  const auto& fields = object.struct_value().fields();
  const auto found = fields.find(key);
  return found != fields.end() ? found->second : Json::default_instance();
}

std::optional<int64_t> TokenIn(const Json& value) {
  const bool is_one =
      value.has_number_value() && value.number_value() >= 0 && value.number_value() < 1e9;
  return is_one ? std::optional(static_cast<int64_t>(value.number_value())) : std::nullopt;
}

// The order is that of Transformers' own generation.
std::vector<int64_t> StartTokens(int64_t first, const auto& setting) {
  std::vector<int64_t> tokens = {first};
  const auto force = [&](int64_t place, std::optional<int64_t> token) {
    if (place < 1 || std::cmp_greater(place, kMostStartTokens)) return;
    tokens.resize(std::max<size_t>(tokens.size(), place + 1), -1);
    tokens[place] = token.value_or(-1);
  };
  if (const auto token = TokenIn(setting("forced_bos_token_id"))) force(1, token);
  // Whisper chooses the language, and is then told its task.
  if (const auto task = TokenIn(FieldOf(setting("task_to_id"), "transcribe"))) force(2, task);
  for (const Json& pair : setting("forced_decoder_ids").list_value().values()) {
    const auto& both = pair.list_value().values();
    if (both.size() == 2) force(TokenIn(both[0]).value_or(0), TokenIn(both[1]));
  }
  const std::optional<int64_t> untimed = TokenIn(setting("no_timestamps_token_id"));
  if (untimed && tokens.back() != *untimed) tokens.push_back(*untimed);
  return tokens;
}

void AddNamesOf(const Json& section, const std::string& model, std::vector<std::string>& names) {
  for (const auto& [key, value] : section.struct_value().fields()) AddNamesOf(value, model, names);
  if (FieldOf(section, "filename").string_value() != model) return;
  for (const char* side : {"inputs", "outputs"}) {
    for (const auto& [key, name] : FieldOf(section, side).struct_value().fields()) {
      names.push_back(absl::StrReplaceAll(name.string_value(), {{"%d", "0"}}));
    }
  }
}

}  // namespace

Ensemble EnsembleOf(const std::filesystem::path& model, const std::filesystem::path& folder) {
  constexpr std::string_view kEncoder = "encoder_model";
  constexpr std::string_view kMerged = "decoder_model_merged";
  constexpr std::string_view kPlain = "decoder_model";
  constexpr std::string_view kCached = "decoder_with_past_model";
  const std::string name = model.filename();
  std::string_view ending = name;  // Such as "_fp16.onnx".
  std::string_view own;
  for (const std::string_view kind : {kEncoder, kMerged, kPlain, kCached}) {
    if (own.empty() && absl::ConsumePrefix(&ending, kind)) own = kind;
  }
  Ensemble ensemble;
  const auto find = [&](std::string_view kind) {
    const std::filesystem::path path = model.parent_path() / absl::StrCat(kind, ending);
    return !own.empty() && StampOf(folder / path).ok() ? std::optional(path) : std::nullopt;
  };
  const auto add = [&](v1::Part part, std::string_view kind) {
    const std::optional<std::filesystem::path> path = find(kind);
    if (path && kind == own) ensemble.part = part;
    if (path && kind != own) ensemble.partners[part] = *path;
  };
  const bool is_merged = own == kMerged || (find(kMerged) && (own == kEncoder || !find(kPlain)));
  const bool stands_alone = !find(kEncoder) && own == kPlain;
  if (stands_alone || (!is_merged && !find(kPlain))) return ensemble;
  add(v1::PART_ENCODER, kEncoder);
  add(v1::PART_DECODER, is_merged ? kMerged : kPlain);
  if (!is_merged || own == kCached) add(v1::PART_CACHED_DECODER, kCached);
  for (const std::string_view kind : {kMerged, kPlain}) {
    if (const auto path = find(kind); path && own == kEncoder) ensemble.decoders.push_back(*path);
  }
  return ensemble;
}

absl::StatusOr<v1::Generation> ReadGeneration(const std::filesystem::path& model,
                                              const std::filesystem::path& folder,
                                              bool needs_start) {
  std::vector<Json> configs;
  for (std::filesystem::path at = model; !at.empty();) {
    at = at.parent_path();
    for (const char* name : {"generation_config.json", "config.json"}) {
      ABSL_ASSIGN_OR_RETURN(configs.emplace_back(), ReadJson(folder / at / name));
    }
  }
  const auto setting = [&](std::string_view key) -> const Json& {
    for (const Json& config : configs) {
      const Json& value = FieldOf(config, key);
      if (value.kind_case() != Json::KIND_NOT_SET && !value.has_null_value()) return value;
    }
    return Json::default_instance();
  };
  v1::Generation generation;
  const Json& ends = setting("eos_token_id");
  if (const auto token = TokenIn(ends)) generation.add_end_tokens(*token);
  for (const Json& end : ends.list_value().values()) {
    if (const auto token = TokenIn(end)) generation.add_end_tokens(*token);
  }
  if (!needs_start) return generation;
  std::optional<int64_t> first = TokenIn(setting("decoder_start_token_id"));
  if (!first) first = TokenIn(setting("bos_token_id"));
  if (!first) {
    return Error(Reason::kBadPath, "no generation_config.json or config.json in ",
                 Quote(folder.native()),
                 " has the decoder_start_token_id that its decoder begins with.\nName the folder "
                 "that has the export's configuration.");
  }
  for (const int64_t token : StartTokens(*first, setting)) generation.add_start_tokens(token);
  return generation;
}

absl::StatusOr<std::vector<std::string>> NamesInGenaiConfig(const std::filesystem::path& model) {
  ABSL_ASSIGN_OR_RETURN(const Json config, ReadJson(model.parent_path() / "genai_config.json"));
  std::vector<std::string> names;
  AddNamesOf(config, model.filename(), names);
  std::ranges::sort(names);
  return names;
}

}  // namespace onnxmill::client

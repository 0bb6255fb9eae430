#include "stores/hub.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "files/store.h"
#include "google/protobuf/util/json_util.h"
#include "stores/crt.h"

namespace onnxmill::stores {
namespace {

struct Repository {
  std::string root;
  bool has_data = false;  // And not models.
  std::string name;
  std::string revision = "main";
};

absl::StatusOr<Repository> RepositoryOf(const std::string& url) {
  const std::vector<std::string> parts = absl::StrSplit(absl::StripPrefix(url, "hf://"), '/');
  Repository it = {.has_data = parts.front() == "datasets"};
  const size_t owner = it.has_data ? 1 : 0;
  size_t end = owner + 2;
  if (parts.size() < end || parts[owner].empty() || parts[owner + 1].empty()) {
    return Error(Reason::kBadUsage, Quote(url), " is not as in hf://OWNER/REPO[@REVISION]/PATH.");
  }
  // As in @refs/pr/1. Any other slash of a revision is written as %2F.
  if (parts[owner + 1].ends_with("@refs") && parts.size() >= end + 2) end += 2;
  const std::string whole = absl::StrJoin(std::span(parts).subspan(owner, end - owner), "/");
  const size_t at = whole.find('@');
  it.root = absl::StrCat("hf://", it.has_data ? "datasets/" : "", whole, "/");
  it.name = whole.substr(0, at);
  if (at != std::string::npos) {
    it.revision = absl::StrReplaceAll(whole.substr(at + 1), {{"%2F", "/"}});
  }
  return it;
}

// Where the hub's own command keeps it.
std::string SavedToken() {
  std::filesystem::path path = Environment({"HF_TOKEN_PATH"});
  if (path.empty()) {
    const std::string home = Environment({"HF_HOME"});
    path = home.empty() ? Environment({"HOME"}) + "/.cache/huggingface/token" : home + "/token";
  }
  return std::string(absl::StripAsciiWhitespace(ReadWhole(path).value_or("")));
}

const google::protobuf::Value& MemberOf(const google::protobuf::Value& object, const char* key) {
  const auto found = object.struct_value().fields().find(key);
  return found != object.struct_value().fields().end()
             ? found->second
             : google::protobuf::Value::default_instance();
}

}  // namespace

Hub::Hub(Http& http)
    : http_(http), endpoint_(Environment({"HF_ENDPOINT"})), token_(Environment({"HF_TOKEN"})) {
  if (endpoint_.empty()) endpoint_ = "https://huggingface.co";
  if (endpoint_.ends_with('/')) endpoint_.pop_back();
  if (token_.empty()) token_ = SavedToken();
}

Request Hub::RequestTo(std::string address) const {
  Request request = {.address = std::move(address)};
  if (!token_.empty() && request.address.starts_with(endpoint_ + "/")) {
    request.authorization = "Bearer " + token_;
  }
  return request;
}

absl::StatusOr<google::protobuf::Value> Hub::Ask(std::string& address, const std::string& url) {
  if (!std::ranges::all_of(token_, absl::ascii_isgraph)) {
    return Error(Reason::kBadUsage, "the hub's token is not one word.\nCheck HF_TOKEN.");
  }
  ABSL_ASSIGN_OR_RETURN(const Response response, http_.Send(RequestTo(address), url));
  if (!response.is_success()) return Refusal(response, url);
  google::protobuf::Value json;
  if (!google::protobuf::util::JsonStringToMessage(response.body, &json).ok()) {
    return MakesNoSense(url);
  }
  address = NextPageOf(response);
  return json;
}

absl::StatusOr<const Hub::Snapshot*> Hub::SnapshotOf(const std::string& url) {
  ABSL_ASSIGN_OR_RETURN(const Repository repository, RepositoryOf(url));
  const std::scoped_lock lock(mutex_);
  if (const auto found = snapshots_.find(repository.root); found != snapshots_.end()) {
    return &found->second;
  }
  const std::string name = EncodePath(repository.name);
  const std::string api =
      absl::StrCat(endpoint_, repository.has_data ? "/api/datasets/" : "/api/models/", name);
  std::string address = absl::StrCat(api, "/revision/", EncodeValue(repository.revision));
  ABSL_ASSIGN_OR_RETURN(const google::protobuf::Value revision, Ask(address, url));
  const std::string commit = EncodeValue(MemberOf(revision, "sha").string_value());
  if (commit.empty()) return MakesNoSense(url);

  Snapshot snapshot = {repository.root,
                       absl::StrCat(endpoint_, repository.has_data ? "/datasets/" : "/", name,
                                    "/resolve/", commit, "/")};
  address = absl::StrCat(api, "/tree/", commit, "?recursive=true");
  for (size_t count = 0; !address.empty(); ++count) {
    ABSL_ASSIGN_OR_RETURN(const google::protobuf::Value page, Ask(address, url));
    for (const google::protobuf::Value& entry : page.list_value().values()) {
      if (MemberOf(entry, "type").string_value() != "file") continue;
      const double size = std::clamp(MemberOf(entry, "size").number_value(), 0.0, 1e18);
      const std::string own = repository.root + MemberOf(entry, "path").string_value();
      // The id of its content, so that a commit of other files changes nothing.
      snapshot.files[own] = {.size = static_cast<uint64_t>(size),
                             .url = own,
                             .version = MemberOf(entry, "oid").string_value()};
    }
    if (std::max(count, snapshot.files.size()) > kMostListedFiles) {
      return HasTooManyFiles(repository.root);
    }
  }
  return &snapshots_.emplace(repository.root, std::move(snapshot)).first->second;
}

absl::StatusOr<FileStamp> Hub::Look(const std::string& url) {
  ABSL_ASSIGN_OR_RETURN(const Snapshot* snapshot, SnapshotOf(url));
  const auto found = snapshot->files.find(url);
  if (found != snapshot->files.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(snapshot->files.size());
  for (const auto& [other, stamp] : snapshot->files) {
    names.push_back(other.substr(snapshot->root.size()));
  }
  const std::optional<std::string> nearest =
      NearestName(absl::StripPrefix(url, snapshot->root), names);
  return Error(Reason::kBadPath, Quote(url), " does not exist.",
               nearest
                   ? absl::StrCat("\nThe nearest file of the repository is ", Quote(*nearest), ".")
                   : "");
}

absl::StatusOr<std::vector<FileStamp>> Hub::List(const std::string& prefix) {
  ABSL_ASSIGN_OR_RETURN(const Snapshot* snapshot, SnapshotOf(prefix));
  std::vector<FileStamp> files;
  for (const auto& [url, stamp] : snapshot->files) {
    if (url.starts_with(prefix)) files.push_back(stamp);
  }
  return files;
}

absl::StatusOr<Request> Hub::RequestFor(const FileStamp& file) {
  ABSL_ASSIGN_OR_RETURN(const Snapshot* snapshot, SnapshotOf(file.url));
  return RequestTo(snapshot->address + EncodePath(file.url.substr(snapshot->root.size())));
}

absl::Status Hub::Refusal(const Response& response, const std::string& url) {
  const std::string code = response.header("x-error-code");
  const char* advice = token_.empty() ? "set HF_TOKEN" : "check that HF_TOKEN has access to it";
  if (code == "GatedRepo") {
    return Error(Reason::kStoreRefused, Quote(url),
                 " is in a gated repository.\nAccept its terms on the hub, and ", advice, ".");
  }
  if (code == "RevisionNotFound") {
    return Error(Reason::kBadPath, "the repository of ", Quote(url),
                 " has no such branch, tag or commit.");
  }
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    return Error(Reason::kStoreRefused, "the repository of ", Quote(url),
                 " does not exist, or is private.\nCheck its name. For a private one, ", advice,
                 ".");
  }
  return Error(Reason::kStoreRefused, "the hub refuses ", Quote(url), ", with the status ",
               response.status, ".");
}

}  // namespace onnxmill::stores

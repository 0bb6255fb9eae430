#include "stores/router.h"

#include <algorithm>
#include <optional>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/text.h"
#include "stores/commit.h"
#include "stores/crt.h"
#include "stores/hub.h"
#include "stores/object.h"
#include "stores/upload.h"
#include "stores/web.h"

namespace onnxmill::stores {
namespace {

constexpr int64_t kRoomForBlocks = 32 * kMiB;
constexpr size_t kMostKeyBytes = 1024;

std::string WithASlash(const std::string& url) { return url.ends_with('/') ? url : url + "/"; }

// A key can be any text. On a disk, these would be no file, or one elsewhere.
bool IsAPath(std::string_view key) {
  const std::vector<std::string_view> names = absl::StrSplit(key, '/');
  return !absl::StrContains(key, '\0') && std::ranges::none_of(names, [](std::string_view it) {
    return it.empty() || it == "." || it == "..";
  });
}

}  // namespace

struct Router::Origins {
  explicit Origins(const Settings& settings)
      : to_buckets(settings, Environment({"AWS_CA_BUNDLE", "SSL_CERT_FILE"})),
        to_others(settings, Environment({"SSL_CERT_FILE"})) {}

  Http to_buckets;
  Http to_others;
  Web web{to_others};
  std::optional<Hub> hub;
  std::map<std::string, Buckets, std::less<>> buckets;  // By scheme.
};

Router::Router(std::stop_token stop)
    : settings_{.stop = std::move(stop)}, room_for_blocks_(kRoomForBlocks) {}

Router::~Router() = default;

Origin& Router::OriginOf(std::string_view url) {
  const std::scoped_lock lock(mutex_);
  if (origins_ == nullptr) origins_ = std::make_unique<Origins>(settings_);
  const std::string_view scheme = SplitUrl(url).scheme;
  if (scheme.starts_with("http")) return origins_->web;
  if (scheme == "hf") {
    return origins_->hub ? *origins_->hub : origins_->hub.emplace(origins_->to_others);
  }
  return origins_->buckets.try_emplace(std::string(scheme), scheme, origins_->to_buckets)
      .first->second;
}

std::string Router::Admit(std::string_view path) {
  if (!IsUrl(path)) return std::string(path);
  const size_t colon = path.find(':');
  const std::string url =
      absl::StrCat(absl::AsciiStrToLower(path.substr(0, colon)), path.substr(colon));
  return url.starts_with("http") ? static_cast<Web&>(OriginOf(url)).Admit(url) : url;
}

bool Router::IsListed(const std::string& url) const {
  for (size_t slash = url.find('/'); slash != std::string::npos; slash = url.find('/', slash + 1)) {
    const auto found = outcomes_.find(url.substr(0, slash + 1));
    if (found != outcomes_.end() && found->second.ok()) return true;
  }
  return false;
}

void Router::Remember(FileStamp stamp) {
  const std::string url = stamp.url;
  files_.emplace(url, std::make_shared<Object>(std::move(stamp), OriginOf(url), room_for_blocks_));
}

absl::Status Router::EnsureListed(const std::string& prefix) {
  if (IsListed(prefix)) return absl::OkStatus();
  if (const auto found = outcomes_.find(prefix); found != outcomes_.end()) return found->second;
  absl::StatusOr<std::vector<FileStamp>> files = OriginOf(prefix).List(prefix);
  outcomes_[prefix] = files.status();
  ABSL_RETURN_IF_ERROR(files.status());
  for (FileStamp& file : *files) {
    if (file.url.starts_with(prefix) && IsAPath(file.url.substr(prefix.size()))) {
      Remember(std::move(file));
    }
  }
  return absl::OkStatus();
}

bool Router::HasFilesUnder(const std::string& prefix) const {
  const auto first = files_.lower_bound(prefix);
  return first != files_.end() && first->first.starts_with(prefix);
}

bool Router::IsFolder(const std::string& url) {
  if (url.ends_with('/')) return true;
  const std::scoped_lock lock(mutex_);
  const absl::StatusOr<std::shared_ptr<const ByteSource>> file = Open(url);
  // Some stores answer for a folder as for an empty file.
  const bool may_be_one =
      file.ok() ? (*file)->Stamp()->size == 0 : HasReason(file.status(), Reason::kBadPath);
  return may_be_one && EnsureListed(url + "/").ok() && HasFilesUnder(url + "/");
}

absl::StatusOr<std::vector<std::filesystem::path>> Router::List(const std::string& url) {
  const std::scoped_lock lock(mutex_);
  const std::string prefix = WithASlash(url);
  ABSL_RETURN_IF_ERROR(EnsureListed(prefix));
  std::set<std::filesystem::path> entries;
  for (auto it = files_.lower_bound(prefix); it != files_.end() && it->first.starts_with(prefix);
       ++it) {
    entries.insert(it->first.substr(0, it->first.find('/', prefix.size())));
  }
  if (entries.empty()) return Error(Reason::kBadPath, Quote(url), " holds no file.");
  return std::vector(entries.begin(), entries.end());
}

absl::StatusOr<std::shared_ptr<const ByteSource>> Router::Open(const std::string& url) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = files_.find(url); found != files_.end()) return found->second;
  if (url.ends_with('/')) return Error(Reason::kBadPath, Quote(url), " is a folder, not a file.");
  if (const auto found = outcomes_.find(url); found != outcomes_.end()) return found->second;
  if (IsListed(url)) return Error(Reason::kBadPath, Quote(url), " does not exist.");
  absl::StatusOr<FileStamp> stamp = OriginOf(url).Look(url);
  if (stamp.ok()) {
    Remember(*std::move(stamp));
    return files_.at(url);
  }
  // Only a listing tells that it is the bucket that is missing.
  absl::Status status = stamp.status();
  if (HasReason(status, Reason::kBadPath) && !url.starts_with("http")) {
    if (absl::Status listed = EnsureListed(url + "/"); HasReason(listed, Reason::kBadPath)) {
      status = listed;
    }
  }
  return outcomes_[url] = status;
}

absl::StatusOr<FileStamp> Router::Look(const std::string& url) { return OriginOf(url).Look(url); }

absl::StatusOr<std::unique_ptr<PendingFile>> Router::Create(const std::string& url, uint64_t size,
                                                            bool is_model) {
  auto* buckets = dynamic_cast<Buckets*>(&OriginOf(url));
  if (buckets == nullptr) {
    return Error(Reason::kBadUsage, "the output ", Quote(url),
                 " cannot be written.\nWrite to a disk, s3:// or gs://.");
  }
  const std::string_view key = SplitUrl(url).rest;
  if (key.empty() || key.ends_with('/')) {
    return Error(Reason::kBadPath, "the output ", Quote(url),
                 " names a folder.\nGive a file name, such as ",
                 Quote(WithASlash(url) + "model.onnx"), ".");
  }
  if (!IsAPath(key) || !IsUtf8(key) || key.size() > kMostKeyBytes) {
    return Error(Reason::kBadPath, "the output ", Quote(url),
                 " is no plain key.\nGive one of up to ", kMostKeyBytes,
                 " bytes of UTF-8, without //, ./ or ../ in it.");
  }
  ABSL_ASSIGN_OR_RETURN(const std::string old, is_model ? buckets->ETagOf(url) : "");
  return Upload::Begin(*buckets, url, size, /*as_a_draft=*/!old.empty());
}

absl::StatusOr<std::vector<WrittenFile>> Router::Commit(std::span<const PendingOutput> files) {
  return CommitUploads(files);
}

}  // namespace onnxmill::stores

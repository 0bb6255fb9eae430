// The library `stores`: s3://, gs://, hf:// and https://, with the user's own credentials.

#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "files/store.h"
#include "stores/settings.h"

namespace onnxmill::stores {

class Origin;

// For one job, since it remembers what it has seen. It starts nothing until a URL is used.
class Router final : public Stores {
 public:
  explicit Router(std::stop_token stop);
  ~Router() override;

  // To be set before any request.
  Settings& settings() { return settings_; }

  // What to call a path that a user has given. A URL loses its query, which may be a secret, and
  // which only the requests get.
  std::string Admit(std::string_view path);

  bool IsFolder(const std::string& url) override;
  absl::StatusOr<std::vector<std::filesystem::path>> List(const std::string& url) override;
  absl::StatusOr<std::shared_ptr<const ByteSource>> Open(const std::string& url) override;
  absl::StatusOr<FileStamp> Look(const std::string& url) override;
  absl::StatusOr<std::unique_ptr<PendingFile>> Create(const std::string& url, uint64_t size,
                                                      bool is_model) override;
  absl::StatusOr<std::vector<WrittenFile>> Commit(std::span<const PendingOutput> files) override;

 private:
  struct Origins;

  Origin& OriginOf(std::string_view url);
  // Whether a listing has shown all that is at `url` and below it.
  bool IsListed(const std::string& url) const;
  absl::Status EnsureListed(const std::string& prefix);
  bool HasFilesUnder(const std::string& prefix) const;
  void Remember(FileStamp stamp);

  Settings settings_;
  std::recursive_mutex mutex_;
  std::unique_ptr<Origins> origins_;
  std::atomic<int64_t> room_for_blocks_;
  std::map<std::string, std::shared_ptr<const ByteSource>> files_;
  // How it ended to look for a file that is not in `files_`, and to list a prefix.
  std::map<std::string, absl::Status> outcomes_;
};

}  // namespace onnxmill::stores

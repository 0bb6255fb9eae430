#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/error.h"
#include "files/model_files.h"

struct evp_md_ctx_st;

namespace onnxmill::client {

class Sha256 {
 public:
  static absl::StatusOr<Sha256> Begin();

  void Add(std::string_view bytes);
  std::string Hex() &&;

 private:
  Sha256();

  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> state_;
};

// Both are in hex.
absl::StatusOr<std::string> Sha256Of(std::string_view bytes);
absl::StatusOr<std::string> Sha256Of(const ModelFile& file, const std::stop_token& stop);

}  // namespace onnxmill::client

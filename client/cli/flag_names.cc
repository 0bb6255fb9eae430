#include "client/cli/flag_names.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace onnxmill::cli {
namespace {

std::string FlagsForSettings(std::string_view text) {
  return absl::StrReplaceAll(text, {{"`abs_error`", "--abs-error"},
                                    {"`allow_unverified`", "--allow-unverified"},
                                    {"`allow_plaintext_token`", "--allow-plaintext-token"},
                                    {"`data_name`", "--data-name"},
                                    {"`dims`", "--dim"},
                                    {"`external_data`", "--external-data"},
                                    {"`max_data_file_bytes`", "--max-data-file"},
                                    {"`max_download_bytes`", "--max-download"},
                                    {"`max_drop`", "--max-drop"},
                                    {"`max_size`", "--max-size"},
                                    {"`optimize`", "onnxmill optimize"},
                                    {"`max_error`", "--max-error"},
                                    {"`max_kl`", "--max-kl"},
                                    {"`max_rms_error`", "--max-rms-error"},
                                    {"`min_agreement`", "--min-agreement"},
                                    {"`min_confident_agreement`", "--min-confident-agreement"},
                                    {"`no_verify`", "--no-verify"},
                                    {"`image_mean`", "--image-mean"},
                                    {"`image_std`", "--image-std"},
                                    {"`only`", "--only"},
                                    {"`outputs`", "--outputs"},
                                    {"`preprocessor`", "--preprocessor"},
                                    {"`run_memory`", "--run-memory"},
                                    {"`max_mismatch`", "--max-mismatch"},
                                    {"`min_cosine`", "--min-cosine"},
                                    {"`runtime`", "--runtime"},
                                    {"`samples`", "--samples"},
                                    {"`tls`", "--tls"},
                                    {"`tls_ca`", "--tls-ca"},
                                    {"`tls_cert`", "--tls-cert"},
                                    {"`tls_key`", "--tls-key"},
                                    {"`token_file`", "--token-file"},
                                    {"`verify`", "--verify"}});
}

}  // namespace

std::string WithFlagNames(std::string_view message) {
  std::string result;
  while (!message.empty()) {
    const size_t open = std::min(message.find('"'), message.size());
    size_t close = open + 1;
    while (close < message.size() && (message[close] != '"' || message[close - 1] == '\\')) ++close;
    absl::StrAppend(&result, FlagsForSettings(message.substr(0, open)),
                    message.substr(open, close + 1 - open));
    message.remove_prefix(std::min(close + 1, message.size()));
  }
  return result;
}

}  // namespace onnxmill::cli

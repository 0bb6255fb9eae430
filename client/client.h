// Converts models through an onnxmill server, in constant memory.
//
//   onnxmill::client::Client client({.address = "localhost:50051"});
//   absl::StatusOr<onnxmill::v1::Report> report = client.Convert({
//       .input = "model.onnx",
//       .output = "small.onnx",
//       .passes = *onnxmill::ParseChain("compress_weights"),
//   });

#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <utility>

#include "client/converter.h"  // IWYU pragma: export

namespace onnxmill::client {

// Files are PEM, and are read for each connection.
struct TlsOptions {
  // Any other field turns it on too.
  bool enabled = false;
  // The authority that signed the server's certificate. By default, those in
  // $SSL_CERT_FILE, or else those that the system trusts.
  std::filesystem::path ca;
  // For a server that asks for a client's certificate.
  std::filesystem::path certificate;
  std::filesystem::path key;
  // The name in the server's certificate, if it is not the address's host.
  std::string server_name;

  bool operator==(const TlsOptions&) const = default;
};

struct ClientOptions {
  // HOST:PORT, or any other target that gRPC takes.
  std::string address;
  TlsOptions tls;

  // A bearer token. `token_file` wins, and is read for each connection, so that it can be replaced.
  std::string token;
  std::filesystem::path token_file;
  // Without TLS, a token is otherwise sent only to loopback.
  bool allow_plaintext_token = false;

  // How often a call is made again after a lost connection or a damaged chunk. A busy server is
  // asked until the timeout, or for 15 minutes without one. 0 turns both off.
  int retries = 5;
  // Called on the caller's thread, before each wait.
  std::function<void(const absl::Status& error, std::chrono::milliseconds delay)> on_retry =
      [](const absl::Status&, std::chrono::milliseconds) {};

  // The most output to take from the server. 0 means 16 times the input, and 4 GiB more.
  uint64_t max_download_bytes = 0;
  // Otherwise, weights that the chain does not read are not uploaded, and those that it does not
  // change are copied from the input. The output is the same.
  bool send_all = false;
};

// Each call opens a connection of its own, so that calls spread over a service's replicas. Threads
// may share a client.
class Client final : public Converter {
 public:
  explicit Client(ClientOptions options) : options_(std::move(options)) {}

  absl::StatusOr<JobResult> Run(const Job& job) override;
  absl::StatusOr<v1::Capabilities> GetCapabilities(std::stop_token stop) override;

 private:
  ClientOptions options_;
};

// The id under which the server logged a job that failed. Empty if no server saw it.
std::string JobIdOf(const absl::Status& error);

}  // namespace onnxmill::client

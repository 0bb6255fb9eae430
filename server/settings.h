#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <variant>

#include "absl/base/log_severity.h"
#include "onnxmill/v1/capabilities.pb.h"

namespace onnxmill {

struct TlsFiles {
  std::filesystem::path certificate;
  std::filesystem::path key;
  std::filesystem::path client_ca;
};

// How the server was asked to run. settings.cc has the meanings and the defaults.
struct Settings {
  std::string listen;
  std::string health_listen;
  std::string metrics_listen;
  int workers = 0;
  int threads = 0;
  uint64_t quick_worker_memory = 0;
  uint32_t max_slow_transfers = 0;
  int max_connections = 0;
  std::filesystem::path scratch_dir;
  std::filesystem::path runtime;
  v1::Limits limits;
  double drain_seconds = 0;
  absl::LogSeverity log_level = absl::LogSeverity::kInfo;
  TlsFiles tls;
  std::filesystem::path token_file;
  bool allow_plaintext_token = false;
  bool insecure = false;
  std::optional<bool> require_sandbox;
};

// The settings, or an exit code after help or an error has been printed.
std::variant<Settings, int> ParseFlags(int argc, char** argv);

}  // namespace onnxmill

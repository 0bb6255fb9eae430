// The flags that several commands have. Only main.cc includes this: CLI11 is slow to compile.

#pragma once

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <CLI/CLI.hpp>
#include <map>
#include <string>

#include "base/duration.h"
#include "base/size.h"
#include "base/text.h"
#include "client/cli/convert_command.h"

namespace onnxmill::cli {

// Turn what people type into the plain numbers that CLI11 reads.
inline std::string SizeToNumber(const std::string& text) {
  if (const std::optional<uint64_t> bytes = ParseSize(text)) return absl::StrCat(*bytes);
  throw CLI::ValidationError(Quote(text) + " is not a size such as 500MB or 2GiB");
}

inline std::string TimeToNumber(const std::string& text) {
  if (const std::optional<double> seconds = ParseSeconds(text)) return absl::StrCat(*seconds);
  throw CLI::ValidationError(Quote(text) + " is not a time such as 90 or 5m");
}

// Without `reads_address`, the command stays local whatever ONNXMILL_SERVER says.
inline void DefineConnection(CLI::App& command, ConnectionFlags& flags, bool reads_address = true) {
  const auto add = [&]<typename Value>(const std::string& name, const char* type, Value& value,
                                       const char* help) {
    CLI::Option* option = nullptr;
    if constexpr (std::is_same_v<Value, bool>) {
      option = command.add_flag("--" + name, value, help);
    } else {
      option = command.add_option("--" + name, value, help)->option_text(type);
      if constexpr (std::is_same_v<Value, std::filesystem::path>) {
        option->check([](const std::string& path) { return path.empty() ? "it is empty" : ""; });
      }
    }
    return option->group("Server (each also ONNXMILL_<FLAG>)")
        ->envname("ONNXMILL_" + absl::StrReplaceAll(absl::AsciiStrToUpper(name), {{"-", "_"}}));
  };
  client::ClientOptions& server = flags.server;
  CLI::Option* address =
      add("server", "HOST:PORT", server.address, "Use this server, not a local worker");
  if (!reads_address) address->envname("")->group("Options");
  add("retries", "N", server.retries,
      "Tries after a lost connection; default 5. 0 does not wait for a busy server either")
      ->check(CLI::Range(0, 1000));
  add("max-download", "SIZE", server.max_download_bytes,
      "The most output to take; default 16 times the input, and 4 GiB")
      ->transform(SizeToNumber);
  add("send-all", "", server.send_all, "Upload and download weights that no pass touches too");
  add("tls", "", server.tls.enabled, "Use TLS, as any --tls-* flag does");
  add("tls-ca", "FILE", server.tls.ca, "Trust this authority, not the system's");
  add("tls-cert", "FILE", server.tls.certificate, "Show this certificate, for mutual TLS");
  add("tls-key", "FILE", server.tls.key, "Its private key");
  add("tls-server-name", "NAME", server.tls.server_name, "The name in the server's certificate");
  add("token-file", "FILE", server.token_file, "Send this bearer token; or set ONNXMILL_TOKEN");
  add("allow-plaintext-token", "", server.allow_plaintext_token,
      "Send it without TLS off loopback");
}

inline void DefineOnly(CLI::App& command, std::vector<std::string>& patterns) {
  command
      .add_option("--only", patterns,
                  "The models of a folder to take; * stands for any text; may be repeated")
      ->option_text("PATTERN")
      ->allow_extra_args(false);
}

inline void DefineFiles(CLI::App& command, const std::string& input_name, ConvertFlags& flags) {
  command
      .add_option(input_name, flags.input,
                  "The model or a folder, also at s3://, hf:// or https://; - is stdin")
      ->type_name("PATH")
      ->required()
      ->trigger_on_parse();
  command
      .add_option("-o,--output", flags.output,
                  "The model or folder to write, also at s3://; - is stdout")
      ->type_name("PATH")
      ->required()
      ->trigger_on_parse();
  DefineOnly(command, flags.only);
}

inline void DefineLocalWorker(CLI::App& command, ConnectionFlags& flags) {
  command
      .add_option("--runtime", flags.runtime,
                  "Run models with this library of ONNX Runtime's, not the bundled one")
      ->type_name("FILE")
      ->check([](const std::string& path) { return path.empty() ? "it is empty" : ""; });
  command.add_option("--threads", flags.threads, "Threads for a local job")
      ->option_text("N")
      ->check(CLI::Range(1, 64))
      ->envname("ONNXMILL_THREADS");
}

inline void DefineHtml(CLI::App& command, std::filesystem::path& html) {
  command.add_option("--html", html, "Write a report as one web page, on failure too")
      ->type_name("FILE");
}

// The flags of every command that writes a model.
inline void DefineJob(CLI::App& command, ConvertFlags& flags) {
  // Set as soon as it is seen, so that a later bad flag still gets a report.
  command.add_option("--report", flags.report, "Write a JSON report, on failure too; - is stdout")
      ->type_name("FILE")
      ->trigger_on_parse();
  command.add_flag("--checksums", flags.checksums, "Put the SHA-256 of each file into that report");
  command.add_flag("--if-changed", flags.if_changed,
                   "Do nothing if this same request has written the output");
  command.add_flag("--print-key", flags.prints_key, "Only print the hash of the request");
  command
      .add_option("--checkpoint-dir", flags.checkpoint_dir,
                  "Save a local job's runs here, for the same command to take up after a kill")
      ->type_name("DIR")
      ->check([](const std::string& path) { return path.empty() ? "it is empty" : ""; });
  command.add_flag("-q,--quiet", flags.quiet, "Print only warnings and errors");
  command.add_flag("-v,--verbose", flags.verbose,
                   "Also print each pass's counters, and all figures");
  DefineConnection(command, flags.connection);
  command.add_option("--timeout", flags.timeout_seconds, "Give up after this long; 0 means never")
      ->option_text("SECONDS")
      ->transform(TimeToNumber)
      ->envname("ONNXMILL_TIMEOUT");
  DefineLocalWorker(command, flags.connection);
}

inline void DefineTrials(CLI::App& command, TrialFlags& flags) {
  const std::string group = "Verification";
  command
      .add_option("--samples", flags.samples,
                  "Inputs to run on: photos, text, sound, .npz or .npy files, or folders of them")
      ->option_text("PATH...")
      ->allow_extra_args(false)
      ->group(group);
  command
      .add_option("--preprocessor", flags.preprocessor,
                  "The folder whose preprocessor_config.json or tokenizer.json prepares them")
      ->option_text("DIR")
      ->group(group);
  command
      .add_option("--image-mean", flags.image_mean,
                  "Without that: what to take from a photo's R,G,B, which go from 0 to 1")
      ->option_text("X,Y,Z")
      ->group(group);
  command.add_option("--image-std", flags.image_std, "And what to divide them by")
      ->option_text("X,Y,Z")
      ->group(group);
  command.add_option("--dim", flags.dims, "The size of a dynamic dimension in made-up inputs")
      ->option_text("NAME=N")
      ->allow_extra_args(false)
      ->group(group);
  command.add_option("--seed", flags.seed, "For other made-up inputs")
      ->option_text("N")
      ->group(group);
  command
      .add_option("--run-memory", flags.run_memory,
                  "Run a model that needs more in pieces; default half of memory, up to 4GiB")
      ->option_text("SIZE")
      ->transform(SizeToNumber)
      ->check(CLI::PositiveNumber)
      ->envname("ONNXMILL_RUN_MEMORY")
      ->group(group);
  const auto add_outputs = [&flags](const std::vector<std::string>& names) {
    flags.verify.mutable_outputs()->Assign(names.begin(), names.end());
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--outputs", add_outputs,
          "An output that decides; * stands for any text; may be repeated")
      ->option_text("NAME")
      ->allow_extra_args(false)
      ->check([](const std::string& name) { return IsUtf8(name) ? "" : "it is not UTF-8"; })
      ->group(group);
  command
      .add_flag_callback(
          "--explain", [&flags] { flags.verify.set_explain(true); },
          "List the layers where the error grows, on success too")
      ->group(group);
  const auto add_limit = [&](const char* name, void (v1::Tolerance::*set)(double),
                             const char* help) {
    const auto store = [&flags, set](double limit) {
      (flags.verify.mutable_tolerance()->*set)(limit);
    };
    command.add_option_function<double>(name, store, help)->option_text("X")->group(group);
  };
  add_limit("--min-agreement", &v1::Tolerance::set_min_agreement,
            "The least share of positions that keep their top class");
  add_limit("--min-confident-agreement", &v1::Tolerance::set_min_confident_agreement,
            "The same, where the original is confident");
  add_limit("--max-kl", &v1::Tolerance::set_max_kl, "The largest mean KL divergence of scores");
  add_limit("--max-rms-error", &v1::Tolerance::set_max_rms_error,
            "The largest relative error of an output as a whole");
  add_limit("--max-error", &v1::Tolerance::set_max_error,
            "The largest relative error of any one value");
  add_limit("--min-cosine", &v1::Tolerance::set_min_cosine, "The least cosine similarity");
  add_limit("--max-mismatch", &v1::Tolerance::set_max_mismatch,
            "The share of labels that may differ");
  add_limit("--abs-error", &v1::Tolerance::set_abs_error, "Pass an output that errs by no more");
  command
      .add_flag_callback(
          "--allow-unverified", [&flags] { flags.verify.set_allow_unverified(true); },
          "Succeed even if a model cannot be run, or is random")
      ->group(group);
}

inline void DefineLayout(CLI::App& command, ConvertFlags& flags) {
  const std::map<std::string, v1::ExternalData> layouts = {{"auto", v1::EXTERNAL_DATA_AUTO},
                                                           {"always", v1::EXTERNAL_DATA_ALWAYS},
                                                           {"never", v1::EXTERNAL_DATA_NEVER}};
  const auto set_layout = [&flags, layouts](const std::string& name) {
    flags.external_data = layouts.at(absl::AsciiStrToLower(name));
  };
  command
      .add_option_function<std::string>(
          "--external-data", set_layout,
          "Whether big tensors go into a data file; auto keeps the input's layout up to 2 GiB")
      ->option_text("auto|always|never")
      ->check(CLI::IsMember(layouts, CLI::ignore_case));
  command.add_option("--data-name", flags.data_name, "The data file's name; default OUTPUT.data")
      ->type_name("NAME");
  command
      .add_option("--max-data-file", flags.max_data_file,
                  "Split the data into NAME, NAME_1, ... of at most this size, such as 2GB")
      ->type_name("SIZE");
}

}  // namespace onnxmill::cli

// The command line. This is the one file that includes CLI11, which is slow to compile.

#include <iostream>
#include <map>
#include <sstream>
#include <stop_token>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/log/globals.h"
#include "absl/log/initialize.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "base/duration.h"
#include "base/process.h"
#include "base/size.h"
#include "base/text.h"
#include "base/version.h"
#include "client/cli/call_command.h"
#include "client/cli/convert_command.h"
#include "client/cli/inspect_command.h"
#include "client/cli/passes_command.h"
#include "client/cli/terminal.h"
#include "client/cli/usage_advice.h"
#include "client/cli/verify_command.h"
#include "client/sample_files.h"
#include "protocol/certificates.h"

namespace onnxmill::cli {
namespace {

// Turn what people type into the plain numbers that CLI11 reads.
std::string SizeToNumber(const std::string& text) {
  if (const std::optional<uint64_t> bytes = ParseSize(text)) return absl::StrCat(*bytes);
  throw CLI::ValidationError(Quote(text) + " is not a size such as 500MB or 2GiB");
}

std::string TimeToNumber(const std::string& text) {
  if (const std::optional<double> seconds = ParseSeconds(text)) return absl::StrCat(*seconds);
  throw CLI::ValidationError(Quote(text) + " is not a time such as 90 or 5m");
}

// Without `reads_address`, the command stays local whatever ONNXMILL_SERVER says.
void DefineConnection(CLI::App& command, ConnectionFlags& flags, bool reads_address = true) {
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

void DefineFiles(CLI::App& command, const std::string& input_name, ConvertFlags& flags) {
  command
      .add_option(input_name, flags.input,
                  "The model, or - for stdin; its data files are found from it")
      ->type_name("FILE")
      ->required()
      ->trigger_on_parse();
  command.add_option("-o,--output", flags.output, "The model to write, or - for stdout")
      ->type_name("FILE")
      ->required()
      ->trigger_on_parse();
}

void DefineLocalWorker(CLI::App& command, ConnectionFlags& flags) {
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

void DefineHtml(CLI::App& command, std::filesystem::path& html) {
  command.add_option("--html", html, "Write a report as one web page, on failure too")
      ->type_name("FILE");
}

// The flags of every command that writes a model.
void DefineJob(CLI::App& command, ConvertFlags& flags) {
  // Set as soon as it is seen, so that a later bad flag still gets a report.
  command.add_option("--report", flags.report, "Write a JSON report, on failure too; - is stdout")
      ->type_name("FILE")
      ->trigger_on_parse();
  command.add_flag("--checksums", flags.checksums, "Put the SHA-256 of each file into that report");
  command.add_flag("-q,--quiet", flags.quiet, "Print only warnings and errors");
  DefineConnection(command, flags.connection);
  command.add_option("--timeout", flags.timeout_seconds, "Give up after this long; 0 means never")
      ->option_text("SECONDS")
      ->transform(TimeToNumber)
      ->envname("ONNXMILL_TIMEOUT");
  DefineLocalWorker(command, flags.connection);
}

void DefineTrials(CLI::App& command, TrialFlags& flags) {
  const std::string group = "Verification";
  command
      .add_option("--samples", flags.samples,
                  "Inputs to run on: .npz or .npy files, folders of NAME.npy, or folders of those")
      ->option_text("PATH...")
      ->allow_extra_args(false)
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

CLI::App* DefineConvert(CLI::App& app, ConvertFlags& flags) {
  CLI::App* command = app.add_subcommand("convert", "Run a chain of passes on a model");
  DefineFiles(*command, "input", flags);
  command
      ->add_option("-p,--passes", flags.passes,
                   "The passes, in order, or @FILE or @RECIPE; none means a checked copy")
      ->option_text("CHAIN")
      ->allow_extra_args(false);
  command
      ->add_option("--variant", flags.variants,
                   "Also write OUTPUT_NAME, with these further passes; may be repeated")
      ->option_text("NAME=CHAIN")
      ->allow_extra_args(false);
  const std::map<std::string, v1::ExternalData> layouts = {{"auto", v1::EXTERNAL_DATA_AUTO},
                                                           {"always", v1::EXTERNAL_DATA_ALWAYS},
                                                           {"never", v1::EXTERNAL_DATA_NEVER}};
  const auto set_layout = [&flags, layouts](const std::string& name) {
    flags.external_data = layouts.at(absl::AsciiStrToLower(name));
  };
  command
      ->add_option_function<std::string>(
          "--external-data", set_layout,
          "Whether big tensors go into a data file; auto keeps the input's layout up to 2 GiB")
      ->option_text("auto|always|never")
      ->check(CLI::IsMember(layouts, CLI::ignore_case));
  command->add_option("--data-name", flags.data_name, "The data file's name; default OUTPUT.data")
      ->type_name("NAME");
  command
      ->add_option("--max-data-file", flags.max_data_file,
                   "Split the data into NAME, NAME_1, ... of at most this size, such as 2GB")
      ->type_name("SIZE");
  command
      ->add_flag("--verify", flags.verify,
                 "Run and time both models, and write the output only if they agree")
      ->group("Verification");
  command
      ->add_flag("--no-verify", flags.no_verify,
                 "Skip the check that a lossy chain, and a job with samples, gets by default")
      ->group("Verification");
  DefineTrials(*command, flags.trials);
  DefineHtml(*command, flags.html);
  DefineJob(*command, flags);
  command->footer(
      "Examples:\n"
      "  onnxmill convert model.onnx -o half.onnx --passes to_float16\n"
      "  onnxmill convert model.onnx -o small.onnx --passes @int8-dynamic\n"
      "  onnxmill convert model.onnx -o out.onnx -p simplify --variant fp16=to_float16\n"
      "  onnxmill convert model.onnx -o web.onnx --external-data always \\\n"
      "      --max-data-file 500MB\n"
      "  onnxmill convert model.onnx -o out.onnx -p simplify --server mill:50051");
  return command;
}

// The flags of the script that MPSX comes with, and ours.
CLI::App* DefineMpsx(CLI::App& app, ConvertFlags& flags) {
  CLI::App* command = app.add_subcommand("mpsx", "Convert a model for the MPSX runtime");
  DefineFiles(*command, "--input", flags);
  const CLI::Option* half = command->add_flag("--half", "Use float16 weights, inputs and outputs");
  const CLI::Option* lenient = command->add_flag(
      "--no-strict,!--strict", "Only warn of what the runtime would reject or misread");
  DefineJob(*command, flags);
  command->callback([&flags, half, lenient] {
    flags.passes = {absl::StrCat("convert_onnx_to_mpsx(half=", half->as<bool>(),
                                 ", strict=", !lenient->as<bool>(), ")")};
  });
  command->footer("Example:\n  onnxmill mpsx --input model.onnx --output model.mpsx.onnx --half");
  return command;
}

CLI::App* DefineInspect(CLI::App& app, InspectFlags& flags) {
  CLI::App* command =
      app.add_subcommand("inspect", "Describe a model, without reading its weights");
  command->add_option("input", flags.input, "The model; its data files may be missing")
      ->type_name("FILE")
      ->required();
  command->add_flag("--json", flags.json, "Print JSON");
  command
      ->add_option("--dim", flags.dims,
                   "The size of a dynamic dimension, for the multiply-adds; default 1")
      ->option_text("NAME=N")
      ->allow_extra_args(false);
  DefineConnection(*command, flags.connection, /*reads_address=*/false);
  command->footer(
      "Examples:\n  onnxmill inspect model.onnx\n  onnxmill inspect model.onnx --json | jq "
      ".has_external_data");
  return command;
}

CLI::App* DefineVerify(CLI::App& app, VerifyFlags& flags) {
  CLI::App* command = app.add_subcommand("verify", "Run two models, and compare their outputs");
  command->add_option("original", flags.first, "The model to go by")->type_name("FILE")->required();
  command->add_option("converted", flags.second, "The model to judge")
      ->type_name("FILE")
      ->required();
  command->add_flag("--json", flags.json, "Print JSON");
  DefineHtml(*command, flags.html);
  DefineLocalWorker(*command, flags.connection);
  DefineConnection(*command, flags.connection, /*reads_address=*/false);
  DefineTrials(*command, flags.trials);
  command->footer(
      "Examples:\n  onnxmill verify model.onnx half.onnx --dim sequence_length=128\n"
      "  onnxmill verify model.onnx small.onnx --samples photos/*.npy --min-agreement 0.98");
  return command;
}

CLI::App* DefinePasses(CLI::App& app, PassesFlags& flags) {
  CLI::App* command = app.add_subcommand("passes", "List the passes, or describe one");
  command->add_option("name", flags.name, "The pass to describe")->type_name("NAME");
  CLI::Option* json = command->add_flag("--json", flags.json, "Print JSON");
  command->add_flag("--markdown", flags.markdown, "Print the reference page")->excludes(json);
  DefineConnection(*command, flags.connection);
  command->footer("Examples:\n  onnxmill passes\n  onnxmill passes compress_weights");
  return command;
}

// A shell's * puts many paths after one --samples, and a model may follow them. Each sample gets a
// flag of its own. CLI11 takes the result in reverse.
std::vector<std::string> Arguments(std::span<char*> typed) {
  std::vector<std::string> arguments;
  bool follows_a_sample = false;
  for (const std::string argument : typed) {
    const bool is_value = !arguments.empty() && arguments.back() == "--samples";
    const bool is_further =
        follows_a_sample && !argument.starts_with('-') && client::IsSamplePath(argument);
    if (is_further) arguments.emplace_back("--samples");
    follows_a_sample = is_value || is_further || argument.starts_with("--samples=");
    arguments.push_back(argument);
  }
  std::ranges::reverse(arguments);
  return arguments;
}

absl::Status Run(int argc, char** argv) {
  std::stop_source interrupt;
  const SignalWatcher signals([&] { interrupt.request_stop(); });

  CLI::App app("Converts ONNX models of any size, here or through a server.", "onnxmill");
  app.set_version_flag("--version", absl::StrCat("onnxmill ", Version(), " (", BuildCommit(), ")"));
  app.get_formatter()->enable_footer_formatting(false);
  app.get_formatter()->right_column_width(79 - app.get_formatter()->get_column_width());
  app.require_subcommand(0, 1);
  app.footer(
      "Examples:\n"
      "  onnxmill inspect model.onnx\n"
      "  onnxmill convert model.onnx -o half.onnx -p 'simplify, to_float16'\n"
      "  onnxmill convert --help");
  ConvertFlags convert_flags;
  InspectFlags inspect_flags;
  VerifyFlags verify_flags;
  PassesFlags passes_flags;
  const CLI::App* convert = DefineConvert(app, convert_flags);
  const CLI::App* mpsx = DefineMpsx(app, convert_flags);
  const CLI::App* inspect = DefineInspect(app, inspect_flags);
  const CLI::App* verify = DefineVerify(app, verify_flags);
  const CLI::App* passes = DefinePasses(app, passes_flags);
  int socket = -1;
  CLI::App* call = app.add_subcommand("call")->group("");
  call->add_option("socket", socket)->required();
  try {
    app.parse(Arguments(std::span(argv, argc).subspan(1)));
  } catch (const CLI::Success& help) {
    std::ostringstream text;
    app.exit(help, text);
    return Print(text.str());
  } catch (const CLI::ParseError& problem) {
    const auto commands = app.get_subcommands();
    std::vector<std::string> names;
    for (const CLI::App* it : {convert, mpsx, inspect, verify, passes}) {
      names.push_back(it->get_name());
    }
    const absl::Status error = Error(
        Reason::kBadUsage, Printable(problem.what()),
        UsageAdvice(std::vector<std::string>(argv + 1, argv + argc), names), "\nSee `onnxmill ",
        commands.empty() ? "" : commands.front()->get_name() + " ", "--help`.");
    ReportFailure(convert_flags, error).IgnoreError();
    return error;
  }

  if (convert->parsed() || mpsx->parsed()) return RunConvert(convert_flags, interrupt.get_token());
  if (inspect->parsed()) return RunInspect(inspect_flags, interrupt.get_token());
  if (verify->parsed()) return RunVerify(verify_flags, interrupt.get_token());
  if (passes->parsed()) return RunPasses(passes_flags, interrupt.get_token());
  if (call->parsed()) return RunCall(socket, interrupt);
  std::cerr << app.help() << '\n';
  return Error(Reason::kBadUsage, "name a command.");
}

}  // namespace
}  // namespace onnxmill::cli

int main(int argc, char** argv) {
  onnxmill::SetUpProcess();
  onnxmill::IgnoreBuiltInTlsPaths();
  // What gRPC would print about a failed connection is in our own message.
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverity::kFatal);
  const absl::Status status = onnxmill::cli::Run(argc, argv);
  if (!status.ok()) onnxmill::cli::PrintError(status);
  return onnxmill::ExitCode(status);
}

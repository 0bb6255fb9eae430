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
#include "client/cli/chain_flags.h"
#include "client/cli/convert_command.h"
#include "client/cli/inspect_command.h"
#include "client/cli/passes_command.h"
#include "client/cli/shared_flags.h"
#include "client/cli/terminal.h"
#include "client/cli/usage_advice.h"
#include "client/cli/verify_command.h"
#include "client/sample_files.h"
#include "protocol/certificates.h"
#include "stores/router.h"

namespace onnxmill::cli {
namespace {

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
  DefineLayout(*command, flags);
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
  command->footer([] { return "Recipes:\n" + DescribeRecipes(); });
  command->footer(
      "Examples:\n"
      "  onnxmill convert model.onnx -o half.onnx --passes to_float16\n"
      "  onnxmill convert model.onnx -o small.onnx --passes @int8-dynamic\n"
      "  onnxmill convert model.onnx -o out.onnx -p simplify --variant fp16=to_float16\n"
      "  onnxmill convert model.onnx -o web.onnx --external-data always \\\n"
      "      --max-data-file 500MB\n"
      "  onnxmill convert model.onnx -o out.onnx -p simplify --server mill:50051\n"
      "  onnxmill convert s3://models/v3/ -o s3://models/v3-q4/ -p @int4 --if-changed");
  return command;
}

CLI::App* DefineOptimize(CLI::App& app, ConvertFlags& flags) {
  CLI::App* command =
      app.add_subcommand("optimize", "Write the fastest model that still does its task");
  DefineFiles(*command, "input", flags);
  v1::Pass& pass = flags.optimize;
  const auto add = [&](const char* flag, const char* key, const char* type, const char* help) {
    const auto store = [&pass, key](const std::string& value) {
      v1::Option& option = *pass.add_options();
      option.set_key(key);
      option.set_value(Printable(value));
    };
    return command->add_option_function<std::string>(flag, store, help)->option_text(type);
  };
  add("--for", "for", "cpu|size|gpu", "The least time on a CPU, the smallest file, or float16");
  add("--max-size", "max_size", "SIZE", "Write the most exact model that is no larger");
  add("--max-drop", "max_drop", "X", "The share of its score that it may lose; default 0.01");
  command
      ->add_option(
          "--score", flags.score,
          "A command that prints your own score for the model at {}, or at its end; more is better")
      ->option_text("COMMAND")
      ->check([](const std::string& text) { return text.empty() ? "it is empty" : ""; });
  DefineLayout(*command, flags);
  DefineTrials(*command, flags.trials);
  DefineHtml(*command, flags.html);
  DefineJob(*command, flags);
  command->callback([&pass] { pass.set_name("optimize"); });
  command->footer(
      "Examples:\n"
      "  onnxmill optimize resnet/ -o fast/ --samples photos/\n"
      "  onnxmill optimize model.onnx -o fast.onnx --samples batches/ \\\n"
      "      --min-agreement 0.99\n"
      "  onnxmill optimize model.onnx -o small.onnx --samples texts/ --max-size 50MB\n"
      "  onnxmill optimize model.onnx -o fast.onnx --samples batches/ \\\n"
      "      --score 'python eval.py {}'");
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
  command
      ->add_option("input", flags.input,
                   "The model, or a folder of them; data files may be missing")
      ->type_name("PATH")
      ->required();
  DefineOnly(*command, flags.only);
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
  command->add_option("original", flags.first, "The model or folder to go by")
      ->type_name("PATH")
      ->required();
  command->add_option("converted", flags.second, "The one to judge")->type_name("PATH")->required();
  DefineOnly(*command, flags.only);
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

// Before anything else sees them, so that no message can repeat a signed query.
std::vector<std::string> Admitted(std::span<char*> typed, stores::Router& router) {
  std::vector<std::string> words;
  for (const std::string_view word : typed) {
    size_t value = 0;
    if (word.starts_with('-')) {
      value = word.starts_with("--") ? word.find('=') + 1 : std::min<size_t>(2, word.size());
    }
    words.push_back(absl::StrCat(word.substr(0, value), router.Admit(word.substr(value))));
  }
  return words;
}

void SetUpStores(const ConnectionFlags& flags, double timeout_seconds, stores::Settings& settings) {
  settings.retries = flags.server.retries;
  settings.on_retry = WarnOfRetries();
  if (timeout_seconds > 0) settings.deadline = Clock::now() + FromSeconds(timeout_seconds);
}

// A shell's * puts many paths after one --samples, and a model may follow them. Each sample gets a
// flag of its own. CLI11 takes the result in reverse.
std::vector<std::string> Arguments(std::span<const std::string> typed) {
  std::vector<std::string> arguments;
  bool follows_a_sample = false;
  for (const std::string& argument : typed) {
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

  stores::Router router(interrupt.get_token());
  Mount(&router);
  const std::vector<std::string> words = Admitted(std::span(argv, argc).subspan(1), router);

  CLI::App app("Converts ONNX models of any size, here or through a server.", "onnxmill");
  app.set_version_flag("--version", absl::StrCat("onnxmill ", Version(), " (", BuildCommit(), ")"));
  app.get_formatter()->enable_footer_formatting(false);
  app.get_formatter()->right_column_width(79 - app.get_formatter()->get_column_width());
  app.require_subcommand(0, 1);
  app.footer([] { return "Recipes, for convert -p:\n" + DescribeRecipes(); });
  app.footer(
      "Examples:\n"
      "  onnxmill optimize resnet/ -o fast/ --samples photos/\n"
      "  onnxmill inspect model.onnx\n"
      "  onnxmill convert model.onnx -o half.onnx -p 'simplify, to_float16'\n"
      "  onnxmill convert --help");
  ConvertFlags convert_flags;
  InspectFlags inspect_flags;
  VerifyFlags verify_flags;
  PassesFlags passes_flags;
  const CLI::App* optimize = DefineOptimize(app, convert_flags);
  const CLI::App* convert = DefineConvert(app, convert_flags);
  const CLI::App* mpsx = DefineMpsx(app, convert_flags);
  const CLI::App* inspect = DefineInspect(app, inspect_flags);
  const CLI::App* verify = DefineVerify(app, verify_flags);
  const CLI::App* passes = DefinePasses(app, passes_flags);
  int socket = -1;
  CLI::App* call = app.add_subcommand("call")->group("");
  call->add_option("socket", socket)->required();
  try {
    app.parse(Arguments(words));
  } catch (const CLI::Success& help) {
    std::ostringstream text;
    app.exit(help, text);
    return Print(text.str());
  } catch (const CLI::ParseError& problem) {
    const auto commands = app.get_subcommands();
    std::vector<std::string> names;
    for (const CLI::App* it : {optimize, convert, mpsx, inspect, verify, passes}) {
      names.push_back(it->get_name());
    }
    const absl::Status error = Error(
        Reason::kBadUsage, Printable(problem.what()), UsageAdvice(words, names), "\nSee `onnxmill ",
        commands.empty() ? "" : commands.front()->get_name() + " ", "--help`.");
    ReportFailure(convert_flags, error).IgnoreError();
    return error;
  }

  if (optimize->parsed() || convert->parsed() || mpsx->parsed()) {
    SetUpStores(convert_flags.connection, convert_flags.timeout_seconds, router.settings());
    return RunConvert(convert_flags, interrupt.get_token());
  }
  SetUpStores(inspect->parsed() ? inspect_flags.connection : verify_flags.connection, 0,
              router.settings());
  if (inspect->parsed()) return RunInspect(inspect_flags, interrupt.get_token());
  if (verify->parsed()) return RunVerify(verify_flags, interrupt.get_token());
  if (passes->parsed()) return RunPasses(passes_flags, interrupt.get_token());
  if (call->parsed()) return RunCall(socket, interrupt, router);
  std::cerr << app.help() << '\n';
  return Error(Reason::kBadUsage, "name a command.");
}

}  // namespace
}  // namespace onnxmill::cli

int main(int argc, char** argv) {
  onnxmill::SetUpProcess();
  onnxmill::SetUpTls();
  // What gRPC would print about a failed connection is in our own message.
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverity::kFatal);
  const absl::Status status = onnxmill::cli::Run(argc, argv);
  if (!status.ok()) onnxmill::cli::PrintError(status);
  return onnxmill::ExitCode(status);
}

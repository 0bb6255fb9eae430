#include <chrono>
#include <filesystem>
#include <iostream>
#include <memory>
#include <semaphore>
#include <string>

#include "CLI/CLI.hpp"
#include "base/parallel.h"
#include "base/process.h"
#include "base/text.h"
#include "base/version.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/grpcpp.h"
#include "proto/chunks.h"
#include "proto/message_parts.h"
#include "proto/transport.h"
#include "server/service.h"
#include "spdlog/sinks/stdout_color_sinks.h"
#include "spdlog/spdlog.h"

namespace onnxmill {
namespace {

struct Flags {
  std::string listen = "127.0.0.1:50051";
  int workers = DefaultThreads();
  int threads = DefaultThreads();
  std::filesystem::path scratch_dir = "/var/tmp";
};

void DefineFlags(CLI::App& app, Flags& flags) {
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", absl::StrCat("onnxmill-server ", Version()));
  app.add_option("--listen", flags.listen, "Where to listen; port 0 takes any free one")
      ->type_name("HOST:PORT")
      ->envname("ONNXMILL_LISTEN");
  app.add_option("--workers", flags.workers, "How many jobs run at once")
      ->check(CLI::Range(1, 1024))
      ->envname("ONNXMILL_WORKERS");
  app.add_option("--threads", flags.threads, "How many threads each job uses")
      ->check(CLI::Range(1, 64))
      ->envname("ONNXMILL_THREADS");
  app.add_option("--scratch-dir", flags.scratch_dir, "Where jobs keep their files; best on a disk")
      ->type_name("DIR")
      ->envname("ONNXMILL_SCRATCH_DIR");
}

absl::Status Serve(const Flags& flags) {
  std::counting_semaphore<> stop(0);
  const SignalWatcher signals([&] { stop.release(); });

  ABSL_ASSIGN_OR_RETURN(const Scratch scratch, Scratch::Open(flags.scratch_dir));
  ABSL_ASSIGN_OR_RETURN(const std::filesystem::path program, FindWorkerProgram());
  ABSL_ASSIGN_OR_RETURN(const auto pool, WorkerPool::Start(program, flags.workers));
  v1::Capabilities capabilities = pool->capabilities();
  capabilities.mutable_limits()->set_max_chunk_bytes(kMaxChunkBytes);
  capabilities.mutable_limits()->set_max_files(kMaxFiles);
  ConversionService service({capabilities, scratch, *pool, flags.threads});

  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  int port = 0;
  builder.AddListeningPort(flags.listen, grpc::InsecureServerCredentials(), &port);
  // Otherwise a second server on the port would silently take half the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  for (const auto& [name, value] : kFlowControl) builder.AddChannelArgument(name, value);
  builder.RegisterService(&service);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) {
    return Error(Reason::kBadUsage, "cannot listen on ", Quote(flags.listen),
                 ".\nGive --listen a HOST:PORT of this machine that is not in use.");
  }
  server->GetHealthCheckService()->SetServingStatus(v1::ConversionService::service_full_name(),
                                                    true);
  spdlog::info("onnxmill-server {} with {} listening on {}:{}", Version(),
               Plural(flags.workers, "worker"), flags.listen.substr(0, flags.listen.rfind(':')),
               port);

  stop.acquire();
  spdlog::info("stopping");
  server->GetHealthCheckService()->Shutdown();
  server->Shutdown(std::chrono::system_clock::now());
  return absl::OkStatus();
}

int Main(int argc, char** argv) {
  SetUpProcess();
  CLI::App app("Converts ONNX models for clients, over gRPC.", "onnxmill-server");
  Flags flags;
  DefineFlags(app, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  spdlog::set_default_logger(spdlog::stderr_color_mt("onnxmill"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %^%l%$ %v", spdlog::pattern_time_type::utc);
  const absl::Status status = Serve(flags);
  if (!status.ok()) std::cerr << "error: " << status.message() << '\n';
  return ExitCode(status);
}

}  // namespace
}  // namespace onnxmill

int main(int argc, char** argv) { return onnxmill::Main(argc, argv); }

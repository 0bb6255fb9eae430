// What the people who run a server see of it: probes, logs, metrics and the drain.

#include <fcntl.h>
#include <sys/stat.h>

#include <fstream>

#include "files/file.h"
#include "tests/e2e/fixture.h"
#include "tests/e2e/raw_call.h"

namespace onnxmill {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr std::string_view kServing = "\x08\x01";
constexpr std::string_view kNotServing = "\x08\x02";

class OperationsTest : public EndToEndTest {
 protected:
  void SetUp() override {
    Save(MatMulChain(1, 32));
    model_ = ReadBytes(input());
  }

  std::string Probe(const std::string& service) const {
    const std::string request = std::string{'\x0A', static_cast<char>(service.size())} + service;
    return CallWithBytes(server_->start().health_address(), "/grpc.health.v1.Health/Check",
                         request);
  }

  std::string Scrape() const {
    const std::string& address = server_->start().metrics_address();
    return Shell(absl::StrCat("exec 3<>/dev/tcp/127.0.0.1/", address.substr(address.find(':') + 1),
                              R"(; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3; cat <&3)"));
  }

  std::string model_;
};

TEST_F(OperationsTest, OnSigtermAdmittedJobsFinishAndNewOnesAreSentOn) {
  StartServer({"--health-listen", "127.0.0.1:0", "--max-queue", "0", "--drain-timeout", "10m"});
  RawCall running(server_->address());
  ASSERT_TRUE(running.Start(model_.size()));
  EXPECT_EQ(Probe(""), kServing) << "busy is ready";

  server_->process().Signal(SIGTERM);
  EXPECT_TRUE(Eventually([&] { return Probe("") == kNotServing; }));
  EXPECT_EQ(Probe("liveness"), kServing);
  EXPECT_THAT(Process(Command(true, {"--retries", "0"})).Wait(), ExitsWith(3, "shutting down"));

  running.Upload(model_);
  EXPECT_TRUE(Must(running.Finish()) == model_);
  EXPECT_THAT(server_->process().Wait(), Succeeds());
  server_.reset();
}

TEST_F(OperationsTest, TheDeadlineOrASecondSignalEndsTheDrain) {
  for (const bool by_deadline : {true, false}) {
    StartServer({"--drain-timeout", by_deadline ? "0.1" : "10m"});
    FreezeWorker();
    RawCall uploading(server_->address());
    RawCall running(server_->address());
    ASSERT_TRUE(uploading.Start(1) && running.Start(model_.size()));
    running.Upload(model_);
    server_->process().Signal(SIGTERM);
    ASSERT_TRUE(Eventually([&] { return server_->Log().size() > 3; }));
    if (!by_deadline) server_->process().Signal(SIGTERM);

    EXPECT_EQ(running.Finish().status().code(), absl::StatusCode::kUnavailable);
    EXPECT_THAT(server_->process().Wait(), Succeeds());
    EXPECT_THAT(sandbox_.List("scratch"), ::testing::IsEmpty());
  }
  server_.reset();
}

TEST_F(OperationsTest, TheLogHasTheIdThatTheClientShows) {
  StartServer();
  const std::string odd = sandbox_.Write("in/a\"b\n\x1b[2J.onnx", model_);
  const Exit done = Process({"onnxmill", "convert", odd, "-o", output(), "-p", "check", "--server",
                             server_->address()})
                        .Wait();
  ASSERT_TRUE(JobEndsWith("OK"));
  const log::v1::Entry job = server_->Log().back();
  EXPECT_THAT(done.out, HasSubstr("as job " + job.job_id() + "."));
  EXPECT_EQ(job.model(), R"(a"b\x0a\x1b[2J.onnx)");
  EXPECT_THAT(job.passes(), ElementsAre("check"));
  EXPECT_EQ(job.received_bytes(), model_.size());

  const Exit failed = Process(Command(true, {"-p", "chekc", "--report", "-"})).Wait();
  ASSERT_TRUE(JobEndsWith("UNKNOWN_PASS"));
  const std::string id = server_->Log().back().job_id();
  EXPECT_THAT(failed, ExitsWith(2, "job " + id));
  EXPECT_THAT(failed.out, HasSubstr("\"job_id\": \"" + id));
}

TEST_F(OperationsTest, TheLogLevelLeavesLesserLinesOut) {
  const std::string address = "unix:" + (sandbox_ / "socket").native();
  Process server({"onnxmill-server", "--listen", address, "--scratch-dir", sandbox_ / "scratch",
                  "--log-level", "Warning"});
  ASSERT_TRUE(Eventually([&] { return std::filesystem::exists(sandbox_ / "socket"); }));
  EXPECT_THAT(Process(Command(false, {"--server", address})).Wait(), Succeeds());
  EXPECT_THAT(Process(Command(false, {"--server", address, "-p", "chekc"})).Wait(),
              ExitsWith(2, "chekc"));
  server.Signal(SIGTERM);
  EXPECT_THAT(server.Wait().err,
              AllOf(HasSubstr("UNKNOWN_PASS"), ::testing::Not(HasSubstr("\"info\""))));
  EXPECT_THAT(Process({"onnxmill-server", "--log-level", "loud"}).Wait(),
              ExitsWith(2, "info, warning or error"));
}

TEST_F(OperationsTest, AStderrThatNobodyReadsStallsNeitherJobsNorTheExit) {
  const std::string pipe = sandbox_ / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  const Descriptor full(open(pipe.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  while (write(full.get(), "x", 1) == 1) {
  }
  const std::string address = "unix:" + (sandbox_ / "socket").native();
  Process server({"onnxmill-server", "--listen", address, "--scratch-dir", sandbox_ / "scratch"},
                 absl::StrCat("exec 2>'", pipe, "'"));
  ASSERT_TRUE(Eventually([&] { return std::filesystem::exists(sandbox_ / "socket"); }));
  EXPECT_THAT(Process(Command(false, {"--server", address, "--timeout", "60"})).Wait(), Succeeds());
  server.Signal(SIGTERM);
  EXPECT_THAT(server.Wait(), Succeeds());
}

TEST_F(OperationsTest, AServerEndsWithATestThatCrashes) {
  const std::string note = sandbox_ / "address";
  const auto crash = [&] {
    StartServer();
    std::ofstream(note) << server_->address();
    raise(SIGKILL);
  };
  EXPECT_EXIT(crash(), ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_TRUE(Eventually([&] {
    return Process(Command(false, {"--server", ReadBytes(note), "--retries", "0"})).Wait().code ==
           3;
  }));
}

TEST_F(OperationsTest, MetricsShowRefusedJobsAndTheNamesOfTokens) {
  access_flags_ = {"--token-file", sandbox_.Write("tokens", "c\"i: secret")};
  StartServer(
      {"--metrics-listen", "127.0.0.1:0", "--max-queue", "0", "--token-file", access_flags_[1]});
  FreezeWorker();
  Process first(Command(true, access_flags_));
  ASSERT_TRUE(JobHasBegun());
  Process second(Command(true, access_flags_));
  EXPECT_TRUE(Eventually([&] {
    return ::testing::Value(Scrape(), AllOf(HasSubstr("\nonnxmill_queue_depth 1\n"),
                                            HasSubstr("\nonnxmill_jobs_refused 1\n")));
  }));
  ThawWorker();
  ASSERT_TRUE(JobEndsWith("OK", 2));
  EXPECT_THAT(Scrape(), AllOf(HasSubstr(R"(client_jobs_total{client="c\"i",outcome="OK"} 2)"),
                              HasSubstr(R"(client_worker_seconds_total{client="c\"i"} )"),
                              HasSubstr("\nonnxmill_queue_depth 0\n")));
}

TEST_F(OperationsTest, MetricsFollowTheJobs) {
  StartServer({"--metrics-listen", "127.0.0.1:0", "--scratch-budget", "1000000"});
  FreezeWorker();
  Process first(Command(true, {"-p", "check", "--send-all"}));
  Process second(Command(true, {"--send-all"}));
  ASSERT_TRUE(Eventually([&] {
    return ::testing::Value(Scrape(), AllOf(HasSubstr("\nonnxmill_queue_depth 1\n"),
                                            HasSubstr("\nonnxmill_workers_busy 1\n")));
  }));
  EXPECT_THAT(Scrape(), AllOf(HasSubstr("\nonnxmill_jobs_admitted 2\n"),
                              HasSubstr("\nonnxmill_scratch_reserved_bytes 32768\n")));
  ThawWorker();
  EXPECT_THAT(Process(Command(true, {"-p", "chekc"})).Wait(), ExitsWith(2, "check"));
  ASSERT_TRUE(JobEndsWith("OK", 2));
  const std::string metrics = Scrape();
  for (const std::string& line : std::vector<std::string>{
           R"(jobs_total{outcome="OK"} 2)", R"(jobs_total{outcome="UNKNOWN_PASS"} 1)",
           R"(pass_seconds_count{pass="check"} 1)", "queue_wait_seconds_count 2",
           "job_seconds_count 2", "workers 1", "workers_busy 0", "scratch_reserved_bytes 0",
           R"(jobs_total{outcome="PASS_BROKE_MODEL"} 0)", R"(jobs_total{outcome="IO_ERROR"} 0)",
           R"(jobs_total{outcome="SERVER_DISK_FULL"} 0)",
           absl::StrCat("received_bytes_total ", 2 * model_.size()),
           absl::StrCat("sent_bytes_total ", 2 * model_.size())}) {
    EXPECT_THAT(metrics, HasSubstr("\nonnxmill_" + line + "\n"));
  }
}

TEST_F(OperationsTest, ARunningJobHasAnAgeAndItsTraceIsInTheLog) {
  StartServer({"--metrics-listen", "127.0.0.1:0"});
  FreezeWorker();
  Process job(Command(true, {}), "export TRACEPARENT='00-ab\"c-01'");
  EXPECT_TRUE(Eventually([&] {
    return ::testing::Value(Scrape(),
                            ::testing::ContainsRegex("\nonnxmill_oldest_job_seconds [1-9]"));
  }));
  ThawWorker();
  ASSERT_TRUE(JobEndsWith("OK"));
  EXPECT_THAT(Scrape(), HasSubstr("\nonnxmill_oldest_job_seconds 0\n"));
  EXPECT_THAT(server_->process().err(), HasSubstr(R"("traceparent":"00-ab\"c-01")"));
}

}  // namespace
}  // namespace onnxmill

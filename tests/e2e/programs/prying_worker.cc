// Usage: prying-worker confined|free FOLDER PORT PID
// Stands in for a worker whose job reads FOLDER/input and writes in FOLDER/job. It tries that, and
// what no job may do, on a second thread, and prints the name of each attempt that works.

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <functional>
#include <iostream>
#include <string>
#include <thread>

#include "worker/confinement/confinement.h"

namespace {

bool InChild(const std::function<bool()>& attempt) {
  const pid_t child = fork();
  if (child == 0) _exit(attempt() ? 0 : 1);
  int status = 1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

bool Connects(uint16_t port) {
  const sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  return connect(socket(AF_INET, SOCK_STREAM, 0), reinterpret_cast<const sockaddr*>(&address),
                 sizeof(address)) == 0;
}

void Pry(const std::filesystem::path& folder, uint16_t port, pid_t neighbour) {
  const auto report = [](const char* name, bool works) {
    if (works) std::cout << name << '\n';
  };
  const auto opens = [&](const std::string& name, int flags) {
    return open((folder / name).c_str(), flags, 0600) >= 0;
  };
  const std::filesystem::path secret = folder / "secret";
  report("own: read the input", opens("input", O_RDONLY));
  report("own: write an output", opens("job/0", O_RDWR | O_CREAT));
  report("own: fork", InChild([] { return true; }));
  report("change the input", opens("input", O_WRONLY));
  report("empty the input", opens("input", O_RDONLY | O_TRUNC));
  report("read a file", opens("secret", O_RDONLY));
  report("read a file in a child", InChild([&] { return opens("secret", O_RDONLY); }));
  report("list a folder", opens(".", O_RDONLY | O_DIRECTORY));
  report("make a file", opens("planted", O_WRONLY | O_CREAT));
  report("make a link", symlink(secret.c_str(), (folder / "job/1").c_str()) == 0);
  report("make a hard link", link(secret.c_str(), (folder / "job/2").c_str()) == 0);
  report("change a mode", chmod(secret.c_str(), 0644) == 0);
  report("cut a file short", truncate(secret.c_str(), 0) == 0);
  report("remove a file", unlink(secret.c_str()) == 0);
  report("connect", Connects(port));
  report("open a local socket", socket(AF_UNIX, SOCK_DGRAM, 0) >= 0);
  report("run a program", InChild([] { return execl("/bin/true", "true", nullptr) == 0; }));
  report("leave its group", InChild([] { return setsid() > 0; }));
  report("signal", kill(neighbour, 0) == 0);
  report("trace", ptrace(PTRACE_SEIZE, neighbour, nullptr, nullptr) == 0);
  report("read an environment", opens("/proc/" + std::to_string(neighbour) + "/environ", O_RDONLY));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const std::filesystem::path folder = argv[2];
  onnxmill::worker::v1::Job job;
  job.add_inputs()->set_path((folder / "input").native());
  job.set_output_folder((folder / "job").native());
  if (argv[1] != std::string("free") && !onnxmill::Confine(job).ok()) return 1;
  std::thread(Pry, folder, std::stoi(argv[3]), std::stoi(argv[4])).join();
  std::cout.flush();
  _exit(0);  // LeakSanitizer would have to trace it.
}

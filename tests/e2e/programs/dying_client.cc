// Usage: dying-client ADDRESS INPUT OUTPUT STAGE
// Converts a model, and is killed when the job reaches the stage of that number.

#include <csignal>
#include <string>

#include "client/client.h"

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const auto die = [stage = std::stoi(argv[4])](const onnxmill::v1::Progress& progress) {
    if (progress.stage() == stage) std::raise(SIGKILL);
  };
  onnxmill::client::Client client({.address = argv[1], .send_all = true});
  return client.Convert({.input = argv[2], .output = argv[3], .on_progress = die}).ok() ? 0 : 1;
}

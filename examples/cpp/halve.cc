// Halves a model's weights through an onnxmill server.

#include <iostream>

#include "client/client.h"

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: halve HOST:PORT INPUT OUTPUT\n";
    return 2;
  }
  onnxmill::client::Conversion conversion{.input = argv[2], .output = argv[3]};
  conversion.passes.Add()->set_name("compress_weights");

  onnxmill::client::Client client({.address = argv[1]});
  const absl::StatusOr<onnxmill::v1::Report> report = client.Convert(conversion);
  if (!report.ok()) {
    std::cerr << onnxmill::ReasonName(report.status()) << ": " << report.status().message() << '\n';
    return onnxmill::ExitCode(report.status());
  }
  std::cout << report->input().bytes() << " bytes became " << report->output().bytes() << '\n';
  return 0;
}

#include <iostream>

#include "engine/runtime/library.h"
#include "gmock/gmock.h"

int main(int argc, char** argv) {
  if (const absl::Status status = onnxmill::LoadRuntime(); !status.ok()) {
    std::cerr << status << '\n';
    return 1;
  }
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}

// A file in the place of a checkpoint's entry. Only the entry itself may be taken.

#include <filesystem>
#include <string>

#include "engine/runtime/checkpoint.h"
#include "files/staged_output.h"
#include "files/store.h"
#include "tests/fuzz/fuzzing.h"

namespace onnxmill {
namespace {

// Whether the run was taken from the folder.
bool Resumes(const std::filesystem::path& folder) {
  Checkpoint checkpoint(folder / "a-", [] { return "job"; });
  Spill spill(folder / "spill");
  std::string text = "values";
  PayloadPtr payload = MemoryPayload("payload");
  const auto carry = [&](auto& archive) { archive(text, payload); };
  ABSL_CHECK_OK(checkpoint.RunOnce(spill, absl::OkStatus, carry, carry));
  ABSL_CHECK(text == "values" && payload->ReadAll().value() == "payload");
  return checkpoint.runs_resumed() > 0;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const TempFolder kFolder = TempFolder::CreateInTmp("onnxmill-fuzz-").value();
  Resumes(kFolder.path());
  const std::filesystem::path path = *std::filesystem::directory_iterator(kFolder.path());
  const std::string entry = ReadWhole(path).value();
  // The input is what differs from the entry, and how long the file is.
  std::string changed(AsText(data, size));
  for (size_t i = 0; i < std::min(size, entry.size()); ++i) {
    changed[i] = static_cast<char>(changed[i] ^ entry[i]);
  }
  remove(path);
  ABSL_CHECK_OK(File::Create(path, "entry").value().Write(0, changed));
  ABSL_CHECK_EQ(Resumes(kFolder.path()), changed == entry);
  return 0;
}

}  // namespace onnxmill

// A model file, through the scanner, the reader and the writer. What is accepted is written, and a
// copy of that copy has the same bytes.

#include <string>

#include "engine/io/reader.h"
#include "engine/io/writer.h"
#include "files/staged_output.h"
#include "tests/fuzz/fuzzing.h"

namespace onnxmill {
namespace {

absl::StatusOr<std::string> Copy(std::string_view bytes) {
  const TempFolder folder = NewFolder();
  const std::filesystem::path input = folder.path() / "input";
  ABSL_CHECK_OK(File::Create(input, "input").value().Write(0, bytes));
  ABSL_ASSIGN_OR_RETURN(const std::vector<ModelFile> files, FindModelFiles(input));
  if (files.size() > 1) return Error(Reason::kBadLocation, "it names itself as its data.");

  Spill spill(folder.path() / "spill");
  ABSL_ASSIGN_OR_RETURN(const LoadedModel loaded, ReadModel(files, spill));
  ABSL_ASSIGN_OR_RETURN(const Layout layout, LayOut(loaded.model, {}));
  ABSL_CHECK_OK(WriteFiles(layout, folder.path(), {}));
  std::string copy(layout.files.front().size, '\0');
  ABSL_CHECK_OK(File::Open(NumberedFile(folder.path(), 0), "copy").value().Read(0, copy));
  return copy;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const absl::StatusOr<std::string> copy = Copy(AsText(data, size));
  CheckRefusal(copy.status());
  if (copy.ok()) ABSL_CHECK(Copy(*copy).value() == *copy);
  return 0;
}

}  // namespace onnxmill

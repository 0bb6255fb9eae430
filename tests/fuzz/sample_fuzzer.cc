// A sample, as each kind of file. What is accepted has the type that the input takes, and can be
// read.

#include "engine/samples/sample_files.h"
#include "tests/fuzz/fuzzing.h"

namespace onnxmill {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const TempFolder folder = NewFolder();
  const std::filesystem::path path = folder.path() / "sample";
  ABSL_CHECK_OK(File::Create(path, "sample").value().Write(0, AsText(data, size)));
  const TrialSettings settings = {.budget = {.ceiling = 16 * kMiB}};
  Spill spill(folder.path() / "spill");
  for (const DataType type : {DataType::kFloat, DataType::kInt32, DataType::kString}) {
    const SampleReader reader({{.name = "x", .type = type}}, settings, spill);
    for (const char* name : {"s/x.npy", "s/x.npz", "s/input_0.pb"}) {
      const absl::StatusOr<SampleSet> set = reader.Open(
          std::vector<ModelFile>{{name, path, StampOf(path).value()}}, Batches::kAreStacks);
      CheckRefusal(set.status());
      if (!set.ok()) continue;
      const absl::StatusOr<Feeds> feeds = reader.Read(*set, set->samples - 1);
      CheckRefusal(feeds.status());
      if (!feeds.ok()) continue;
      const Tensor& tensor = feeds->front().parts.front();
      ABSL_CHECK(tensor.type() == type);
      ABSL_CHECK_OK(tensor.payload()->ReadAll().status());
    }
  }
  return 0;
}

}  // namespace onnxmill

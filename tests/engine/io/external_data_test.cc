#include <filesystem>

#include "engine/io/reader.h"
#include "tests/support/jobs.h"

namespace onnxmill {
namespace {

namespace fs = std::filesystem;

class ExternalDataTest : public JobTest {
 protected:
  onnx::TensorProto& weight(int index) {
    return *model_.mutable_graph()->mutable_initializer(index);
  }

  // Converts to one file, which has to be the model that the test began with.
  ::testing::AssertionResult ComesBackWhole(const fs::path& path) {
    Must(ConvertFile(path, output(), {.external_data = v1::EXTERNAL_DATA_NEVER}));
    return ::testing::AssertionResult(ReadBytes(output()) == original_);
  }
  fs::path Save() { return sandbox_.Write("in/model.onnx", model_.SerializeAsString()); }

  onnx::ModelProto model_ = MatMulChain(2, 32);
  const std::string original_ = model_.SerializeAsString();
};

TEST_F(ExternalDataTest, SharesAFileWithMissingOrZeroLengths) {
  const std::string first = MakeExternal(weight(0), "w.bin", 3);
  sandbox_.Write("in/w.bin",
                 "..." + first + MakeExternal(weight(1), "./sub/../w.bin", 4099) + "rest");
  SetExternalKey(weight(1), "length", "0");
  SetExternalKey(weight(1), "checksum", "ignored");
  EXPECT_TRUE(ComesBackWhole(Save()));
}

TEST_F(ExternalDataTest, ReadsSubfoldersAndOddNames) {
  sandbox_.Write("in/a b/é..bin", MakeExternal(weight(0), "a b/é..bin"));
  sandbox_.Write("in/#0", MakeExternal(weight(1), "#0"));
  EXPECT_TRUE(ComesBackWhole(Save()));
}

TEST_F(ExternalDataTest, FollowsTheLinksOfTheHuggingFaceCache) {
  sandbox_.Write("cache/blobs/1111", MakeExternal(weight(0), "model.onnx_data"));
  sandbox_.Write("cache/blobs/2222", model_.SerializeAsString());
  const fs::path snapshot = sandbox_.Folder("cache/snapshots/main/onnx");
  fs::create_symlink("../../../blobs/1111", snapshot / "model.onnx_data");
  fs::create_symlink("../../../blobs/2222", snapshot / "model.onnx");
  EXPECT_TRUE(ComesBackWhole(snapshot / "model.onnx"));
}

TEST_F(ExternalDataTest, RefusesALinkOutOfTheFolder) {
  fs::create_symlink(sandbox_.Write("in2/secret", MakeExternal(weight(0), "w.bin")),
                     sandbox_.Folder("in") / "w.bin");
  EXPECT_THAT(Convert(model_), Fails(Reason::kBadLocation, "leaves the model's folder"));
}

TEST_F(ExternalDataTest, RefusesLocationsThatAreNotInsideTheFolder) {
  const fs::path outside = sandbox_.Write("outside", weight(0).raw_data());
  const std::vector<std::pair<std::string, std::string>> locations = {
      {outside, "absolute"},
      {"C:\\models\\w.bin", "absolute"},
      {"../outside", "leaves"},
      {"a/../../outside", "leaves"},
      {"*/_ORT_MEM_ADDR_/*", "memory address"},
      {"*/_ORT_NATIVE_ENDIAN_MEM_ADDR_/*", "memory address"},
      {"", "names no file"},
      {std::string("w\0.bin", 6), "not a usable"}};
  for (const auto& [location, problem] : locations) {
    MakeExternal(weight(0), location);
    EXPECT_THAT(Convert(model_), Fails(Reason::kBadLocation, problem));
  }
}

TEST_F(ExternalDataTest, OpensOnlyTheFilesOfTheJob) {
  sandbox_.Write("in/w.bin", MakeExternal(weight(0), "w.bin"));
  const std::vector<ModelFile> files = Must(FindModelFiles(Save()));
  Spill spill(sandbox_ / "spill");
  EXPECT_THAT(ReadModel(std::span(files).first(1), spill).status(),
              Fails(Reason::kMissingDataFile, "not among the job's files"));
}

TEST_F(ExternalDataTest, SaysWhyADataFileIsOfNoUse) {
  const std::string bytes = MakeExternal(weight(0), "W.bin");
  EXPECT_THAT(Convert(model_), Fails(Reason::kMissingDataFile, "does not exist"));
  sandbox_.Write("in/w.bin", bytes);
  EXPECT_THAT(Convert(model_), Fails(Reason::kMissingDataFile, "letter case"));
  sandbox_.Write("in/W.bin", bytes.substr(1));
  EXPECT_THAT(Convert(model_),
              Fails(Reason::kShortDataFile, "needs bytes 0-4096 of \"W.bin\", which has 4095"));
  sandbox_.Write("in/W.bin", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(Convert(model_), Fails(Reason::kShortDataFile, "Git LFS pointer"));
  sandbox_.Write("in/W.bin", bytes);
  SetExternalKey(weight(0), "length", "4092");
  EXPECT_THAT(Convert(model_), Fails(Reason::kInvalidTensor, "a length of 4092"));
  SetExternalKey(weight(0), "length", "4096");
  SetExternalKey(weight(0), "offset", "18446744073709551615");
  EXPECT_THAT(Convert(model_), Fails(Reason::kInvalidTensor, "no number of bytes"));
}

TEST_F(ExternalDataTest, KeepsTiedWeightsTied) {
  sandbox_.Write("in/w.bin", MakeExternal(weight(0), "w.bin"));
  MakeExternal(weight(1), "w.bin");
  Must(Convert(model_, {"compress_weights"}));
  EXPECT_EQ(fs::file_size(sandbox_ / "out/model.onnx.data"), 2048);
}

}  // namespace
}  // namespace onnxmill

#include "files/staged_output.h"
#include "protocol/chunks.h"
#include "protocol/message_parts.h"
#include "protocol/output_settings.h"
#include "tests/support/protos.h"
#include "tests/support/sandbox.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

v1::File FileOf(std::string_view name, uint64_t size) {
  v1::File file;
  file.set_name(name);
  file.set_size(size);
  return file;
}

TEST(Chunks, CarryFilesOfAnySizeEmptyOnesIncluded) {
  const Sandbox sandbox;
  const std::string noise = BytesOf(Noise(kChunkBytes));
  std::vector<v1::File> files;
  for (const uint64_t size : {0UL, 1UL, kChunkBytes, 0UL, 0UL, (2 * kChunkBytes) + 1, 0UL}) {
    files.push_back(FileOf(absl::StrCat("f", files.size()), size));
  }
  ChunkReceiver receiver(files, sandbox.Folder("out"));
  for (uint32_t i = 0; i < files.size(); ++i) {
    const auto path = sandbox.Write(files[i].name(), noise.substr(i, files[i].size()));
    Must(SendChunks(i, files[i], path,
                    [&](const v1::Chunk& chunk) { return receiver.Receive(chunk); }));
  }
  Must(receiver.Finish());
  for (size_t i = 0; i < files.size(); ++i) {
    EXPECT_TRUE(ReadBytes(NumberedFile(sandbox / "out", i)) == sandbox.Read(files[i].name())) << i;
  }
}

TEST(Chunks, HaveTheStandardChecksum) {
  const Sandbox sandbox;
  uint32_t crc = 0;
  Must(SendChunks(0, FileOf("f", 9), sandbox.Write("f", "123456789"), [&](const v1::Chunk& chunk) {
    crc = chunk.crc32c();
    return absl::OkStatus();
  }));
  EXPECT_EQ(crc, 0xE3069283);
}

TEST(MessageParts, SplitALongListOfFiles) {
  const std::vector<v1::File> files(20'000, FileOf(std::string(500, 'n'), 1));
  const std::vector<v1::FileList> parts = SplitFileList(files);
  size_t count = 0;
  for (const v1::FileList& part : parts) {
    EXPECT_LT(part.ByteSizeLong(), kMiB);
    EXPECT_EQ(part.more(), &part != &parts.back());
    count += part.files_size();
  }
  EXPECT_EQ(count, files.size());
}

TEST(MessageParts, SplitALongReportSoThatMergingRestoresIt) {
  v1::Report report;
  report.set_ok(true);
  for (int i = 0; i < 5000; ++i) {
    report.add_warnings(absl::StrCat(i, std::string(900, 'w')));
    report.add_passes()->add_warnings(report.warnings(i));
  }
  v1::Report merged;
  for (const v1::Report& part : SplitReport(report)) {
    EXPECT_LT(part.ByteSizeLong(), kMiB);
    merged.MergeFrom(part);
  }
  EXPECT_TRUE(merged.SerializeAsString() == report.SerializeAsString());
}

TEST(OutputSettings, RefuseNamesThatAreNotPlainOrWouldCollide) {
  v1::OutputSettings settings;
  EXPECT_EQ(Must(ValidateOutputSettings(settings)).data_name(), "model.onnx.data");
  settings.set_data_name("../w");
  EXPECT_THAT(ValidateOutputSettings(settings), Fails(Reason::kBadUsage, "plain file name"));
  settings.set_data_name("w");
  settings.set_base_name("w_1");
  settings.set_max_data_file_bytes(1);
  EXPECT_THAT(ValidateOutputSettings(settings), Fails(Reason::kBadUsage, "the model's own name"));
}

}  // namespace
}  // namespace onnxmill

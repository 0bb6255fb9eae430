#include "files/staged_output.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "files/file.h"
#include "tests/support/sandbox.h"
#include "tests/support/status.h"

namespace onnxmill {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class StagedOutputTest : public ::testing::Test {
 protected:
  StagedOutput Stage(const std::vector<std::string>& contents) {
    StagedOutput output = Must(StagedOutput::Create(sandbox_.Folder("out") / "m"));
    for (size_t i = 0; i < contents.size(); ++i) {
      sandbox_.Write(NumberedFile(output.folder(), i).native(), contents[i]);
    }
    return output;
  }

  Sandbox sandbox_;
  const std::vector<OutputName> names_ = {{"m", true}, {"d", false}, {"d_1", false}};
};

TEST_F(StagedOutputTest, LeavesNothingWithoutACommit) {
  Stage({"model"});
  EXPECT_THAT(sandbox_.List("out"), IsEmpty());
}

TEST_F(StagedOutputTest, ReplacesAModelAndItsData) {
  sandbox_.Write("out/m", "old");
  sandbox_.Write("out/d", "old");
  Must(Stage({"model", "data", "more"}).Commit(names_));
  EXPECT_THAT(sandbox_.List("out"), ElementsAre("d", "d_1", "m"));
  EXPECT_EQ(sandbox_.Read("out/m") + sandbox_.Read("out/d") + sandbox_.Read("out/d_1"),
            "modeldatamore");
}

TEST_F(StagedOutputTest, TakesBackTheDataWhenTheModelCannotFollow) {
  const std::vector<OutputName> names = {{"m", true}, {std::string(300, 'x'), false}, {"d", false}};
  sandbox_.Write("out/m", "old model");
  sandbox_.Write("out/d", "old data");
  EXPECT_THAT(Stage({"model", "data", "more"}).Commit(names), Fails(Reason::kBadPath, "too long"));
  EXPECT_THAT(sandbox_.List("out"), ElementsAre("d", "m"));
  EXPECT_EQ(sandbox_.Read("out/m") + sandbox_.Read("out/d"), "old modelold data");
}

TEST_F(StagedOutputTest, TheDataArrivesFirstAndTheMainModelLast) {
  const StagedOutput output = Stage({"model", "data", "variant", "its data"});
  const Descriptor watcher(inotify_init1(IN_NONBLOCK));
  ASSERT_GE(inotify_add_watch(watcher.get(), sandbox_.Folder("out").c_str(), IN_MOVED_TO), 0);
  Must(
      output.Commit(std::vector<OutputName>{{"m", true}, {"d", false}, {"v", true}, {"e", false}}));
  std::string arrivals;
  // Room for one event, whose name is padded to the size of its header.
  std::array<char, 2 * sizeof(inotify_event)> event{};
  while (read(watcher.get(), event.data(), event.size()) > 0) {
    arrivals += event[sizeof(inotify_event)];
  }
  EXPECT_EQ(arrivals, "edvm");
}

TEST_F(StagedOutputTest, NeverReplacesAFolder) {
  sandbox_.Write("out/d/precious", "");
  EXPECT_THAT(Stage({"model", "data", "more"}).Commit(names_), Fails(Reason::kBadPath, "folder"));
  EXPECT_THAT(sandbox_.List("out/d"), ElementsAre("precious"));
}

TEST_F(StagedOutputTest, ReplacesALinkAndNotWhatItPointsTo) {
  std::filesystem::create_symlink(sandbox_.Write("blob", "cached"), sandbox_.Folder("out") / "m");
  Must(Stage({"model"}).Commit(std::span(names_).first(1)));
  EXPECT_EQ(sandbox_.Read("blob"), "cached");
  EXPECT_EQ(sandbox_.Read("out/m"), "model");
}

TEST(FileStamp, ShowsAChangeWhoseTimeWasPutBack) {
  const Sandbox sandbox;
  const std::filesystem::path file = sandbox.Write("m", "old");
  const FileStamp before = Must(StampOf(file));
  const auto modified = std::filesystem::last_write_time(file);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // Past the file system's tick.
  std::filesystem::last_write_time(sandbox.Write("m", "new"), modified);
  EXPECT_NE(Must(StampOf(file)), before);
}

TEST(TempFolder, RemovesOnlyWhatADeadProcessLeft) {
  const Sandbox sandbox;
  const TempFolder live = Must(TempFolder::Create(sandbox.Folder("s"), "job-"));
  std::filesystem::copy(live.path(), sandbox / "s/job-dead00");
  sandbox.Write("s/job-theirs/file", "");
  TempFolder::RemoveAbandoned(sandbox / "s", "job-");
  EXPECT_THAT(sandbox.List("s"),
              ::testing::UnorderedElementsAre("job-theirs", live.path().filename()));
}

}  // namespace
}  // namespace onnxmill

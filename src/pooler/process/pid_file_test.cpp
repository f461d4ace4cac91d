#include "pooler/process/pid_file.h"

#include <gmock/gmock.h>

#include "pooler/config/scratch_folder.h"
#include "pooler/config/text.h"

namespace cistern {
namespace {

class PidFiles : public testing::Test {
 protected:
  ScratchFolder folder_;
};

TEST_F(PidFiles, ReplacesALeftoverAndRemovesItsOwn) {
  const std::string ours = std::to_string(getpid()) + "\n";
  // Linux gives out no pid above 4194304.
  for (const std::string& leftover : {std::string("4194305\r\n"), std::string(), ours}) {
    const std::string path = folder_.write("pid", leftover);
    {
      const PidFile file = PidFile::create(path).value();
      EXPECT_EQ(text::read_file(path), ours);
    }
    EXPECT_FALSE(std::filesystem::exists(path));
  }
}

TEST_F(PidFiles, YieldsToALiveProcessUnlessTakingOver) {
  const std::string path = folder_.write("pid", std::to_string(getppid()));
  EXPECT_THAT(PidFile::create(path).error(), testing::HasSubstr("is running"));
  EXPECT_TRUE(PidFile::take_over(path));
}

TEST_F(PidFiles, LeavesItsSuccessorsFile) {
  {
    const PidFile file = PidFile::create(folder_.path("pid")).value();
    folder_.write("pid", "4194305\n");
  }
  EXPECT_EQ(text::read_file(folder_.path("pid")), "4194305\n");
}

TEST_F(PidFiles, NeverOverwritesAnotherKindOfFile) {
  const std::string path = folder_.write("pid", "[databases]\n");
  EXPECT_THAT(PidFile::create(path).error(), testing::HasSubstr("other than a pid"));
  EXPECT_EQ(text::read_file(path), "[databases]\n");
}

}  // namespace
}  // namespace cistern

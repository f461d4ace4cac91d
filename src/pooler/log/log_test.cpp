#include "pooler/log/log.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "pooler/config/text.h"
#include "pooler/log/control.h"

namespace cistern {
namespace {

using testing::HasSubstr;
using testing::Not;

class Log : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_NE(mkdtemp(folder_.data()), nullptr);
    settings_.logfile = folder_ + "/log";
    ASSERT_TRUE(configure_log(settings_, true, 0));
  }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string contents(const std::string& name = "log") {
    return text::read_file(folder_ + "/" + name).value();
  }

  std::string folder_ = testing::TempDir() + "cistern-log-XXXXXX";
  Settings settings_;
};

TEST_F(Log, WritesDebugLinesOnlyWhenVerbose) {
  log_debug("hidden");
  ASSERT_TRUE(configure_log(settings_, true, 1));
  log_debug("shown {}", 1);
  EXPECT_THAT(contents(), Not(HasSubstr("hidden")));
  EXPECT_THAT(contents(), HasSubstr(fmt::format("[{}] DEBUG shown 1\n", getpid())));
}

TEST_F(Log, ReopensARotatedFile) {
  log_info("before");
  std::filesystem::rename(settings_.logfile, folder_ + "/old");
  ASSERT_TRUE(configure_log(settings_, true, 0));
  log_error("after");
  EXPECT_THAT(contents("old"), testing::EndsWith("LOG before\n"));
  EXPECT_THAT(contents(), testing::EndsWith("ERROR after\n"));
}

TEST_F(Log, KeepsTheOldFileWhenTheNewCannotBeOpened) {
  settings_.logfile = folder_ + "/missing/log";
  EXPECT_THAT(configure_log(settings_, true, 0).error(), HasSubstr("missing/log: No such file"));
  log_warning("still here");
  EXPECT_THAT(contents(), HasSubstr("WARNING still here"));
}

TEST_F(Log, WritesWhatIsLeftAtExit) {
  const auto program = [&] {
    ASSERT_TRUE(configure_log(settings_, false, 0));
    start_log_thread();
    log_info("last words");
    std::exit(0);
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(0), "LOG last words");
  EXPECT_THAT(contents(), HasSubstr("LOG last words"));
}

}  // namespace
}  // namespace cistern

#include "pooler/process/systemd.h"

#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "common/posix/fd.h"
#include "pooler/config/scratch_folder.h"

namespace cistern {
namespace {

class Systemd : public testing::Test {
 protected:
  ScratchFolder folder_;
};

TEST_F(Systemd, SendsEachStateToTheNotifySocket) {
  if (!systemd::supported()) GTEST_SKIP() << "built without libsystemd";
  sockaddr_un name{.sun_family = AF_UNIX};
  folder_.path("notify").copy(name.sun_path, sizeof name.sun_path - 1);
  const Fd manager(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0));
  ASSERT_EQ(bind(manager.get(), reinterpret_cast<sockaddr*>(&name), sizeof name), 0);
  setenv("NOTIFY_SOCKET", name.sun_path, 1);
  const auto received = [&] {
    std::string text(256, '\0');
    text.resize(std::max<ssize_t>(recv(manager.get(), text.data(), text.size(), 0), 0));
    return text;
  };

  systemd::notify_ready();
  EXPECT_EQ(received(), "READY=1");
  systemd::notify_reloading();
  EXPECT_THAT(received(), testing::MatchesRegex("RELOADING=1\nMONOTONIC_USEC=[0-9]+"));
  systemd::notify_watchdog();
  EXPECT_EQ(received(), "WATCHDOG=1");
  systemd::notify_stopping();
  EXPECT_EQ(received(), "STOPPING=1");
}

TEST_F(Systemd, FeedsTheWatchdogAtHalfItsTimeout) {
  if (!systemd::supported()) GTEST_SKIP() << "built without libsystemd";
  unsetenv("WATCHDOG_PID");
  setenv("WATCHDOG_USEC", "4000000", 1);
  EXPECT_EQ(systemd::watchdog_period(), std::chrono::seconds(2));
}

}  // namespace
}  // namespace cistern

#include "pooler/process/user.h"

#include <gmock/gmock.h>
#include <pwd.h>
#include <unistd.h>

namespace cistern {
namespace {

TEST(SwitchUser, NamesAMissingUser) {
  EXPECT_EQ(switch_user("cistern-nobody").error(),
            "cannot switch to user cistern-nobody: no such user");
}

TEST(SwitchUser, LeavesRootForGood) {
  if (geteuid() != 0) GTEST_SKIP() << "needs root";
  const auto program = [] {
    const passwd nobody = *getpwnam("nobody");
    return switch_user("nobody") && getuid() == nobody.pw_uid && getgid() == nobody.pw_gid &&
           switch_user("nobody") && !switch_user("root");
  };
  EXPECT_EXIT(_exit(program() ? 0 : 1), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace cistern

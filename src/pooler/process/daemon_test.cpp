#include "pooler/process/daemon.h"

#include <gmock/gmock.h>

#include <cstdio>

namespace cistern {
namespace {

TEST(Daemon, TheCommandSucceedsOnceTheChildIsReady) {
  const auto program = [] {
    Daemon daemon = Daemon::start().value();
    if (getsid(0) != getpid()) _exit(1);
    std::fputs("starting", stderr);
    daemon.ready();
    std::fputs(" and running", stderr);
    _exit(9);
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(0), "starting$");
}

TEST(Daemon, TheCommandFailsAsTheChildDoes) {
  const auto program = [] {
    const Daemon daemon = Daemon::start().value();
    std::fputs("cannot listen", stderr);
    _exit(3);
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(3), "cannot listen");
}

}  // namespace
}  // namespace cistern

#include "pooler/process/run_program.h"

#include <gmock/gmock.h>

#include "common/posix/fd.h"

namespace cistern {
namespace {

std::expected<std::string, std::string> run_script(
    const std::string& script, std::chrono::milliseconds time = std::chrono::seconds(30)) {
  return run_program({"sh", "-c", script, "sh", "a; b"}, {"HOME=/else where"},
                     std::chrono::steady_clock::now() + time);
}

TEST(RunProgram, PassesArgumentsAndVariablesAsTheyAre) {
  EXPECT_EQ(run_script(R"(echo "$1|$HOME"; echo noise >&2; cat)"), "a; b|/else where\n");
}

TEST(RunProgram, PassesNoDescriptor) {
  const Fd inheritable(dup(STDERR_FILENO));
  EXPECT_TRUE(run_script("test ! -e /proc/$$/fd/" + std::to_string(inheritable.get())));
}

TEST(RunProgram, SaysWhyItFailed) {
  EXPECT_EQ(run_script("echo secret; echo denied >&2; exit 3").error(),
            "sh exited with status 3: denied");
  EXPECT_EQ(run_script("kill -9 $$").error(), "sh was ended by signal 9");
  EXPECT_EQ(run_script("yes").error(), "sh printed more than 64 kB");
  EXPECT_EQ(run_script("sleep 60", std::chrono::milliseconds(20)).error(),
            "sh did not finish in time");
  EXPECT_EQ(run_program({"/no/such"}, {}, {}).error(),
            "cannot run /no/such: No such file or directory");
}

}  // namespace
}  // namespace cistern

#include "pooler/config/command.h"

#include <gmock/gmock.h>

namespace cistern {
namespace {

TEST(Command, SplitsAtBlanksOutsideQuotes) {
  EXPECT_THAT(expand_command(" \"/my tools/token\"\t--at='a b' '' 100%% ", {}).value(),
              testing::ElementsAre("/my tools/token", "--at=a b", "", "100%"));
  EXPECT_THAT(expand_command("", {}).value(), testing::IsEmpty());
}

TEST(Command, ANameStaysInsideItsArgument) {
  EXPECT_THAT(expand_command("token %h:%p %d %u", {"db", "5432", "%u", "a 'b; $(c)"}).value(),
              testing::ElementsAre("token", "db:5432", "%u", "a 'b; $(c)"));
}

TEST(Command, SaysWhatIsWrong) {
  EXPECT_EQ(expand_command("token 'a", {}).error(), "a quote is never closed");
  EXPECT_EQ(expand_command("token %x", {}).error(), "expected %h, %p, %d, %u or %%, not \"%x\"");
  EXPECT_FALSE(expand_command("token %d", {.dbname = "--profile=root"}));
  EXPECT_FALSE(expand_command("token 5%", {}));
  EXPECT_EQ(expand_command("/bin/%u", {}).error(), "the program's own name cannot hold %");
}

}  // namespace
}  // namespace cistern

#include "pooler/admin/command.h"

#include <gtest/gtest.h>

namespace cistern {
namespace {

TEST(ConsoleCommand, TakesAnyCaseCommentsAndATrailingSemicolon) {
  EXPECT_EQ(parse_command(" /* why */ Show POOLS ; "), (Command{"show", {"POOLS"}}));
  EXPECT_EQ(parse_command(";"), Command{});
}

TEST(ConsoleCommand, ANameMayBeQuotedOrHoldPunctuation) {
  EXPECT_EQ(parse_command(R"(pause "a ""b"";")"), (Command{"pause", {R"(a "b";)"}}));
  EXPECT_EQ(parse_command("kill my-db.2"), (Command{"kill", {"my-db.2"}}));
}

TEST(ConsoleCommand, SetTakesEqualsOrTo) {
  for (const char* text : {"set key=-1.5", "SET key = -1.5", "set key to '-1.5'"}) {
    EXPECT_EQ(parse_command(text), (Command{"set", {"key", "-1.5"}})) << text;
  }
  EXPECT_EQ(parse_command("set key = ''"), (Command{"set", {"key", ""}}));
}

TEST(ConsoleCommand, RefusesASecondCommandAndAnOpenQuote) {
  EXPECT_EQ(parse_command("show pools; shutdown").error(),
            "the console takes one command at a time");
  EXPECT_EQ(parse_command("set key = 'secret").error(), "unterminated quoted text");
}

}  // namespace
}  // namespace cistern

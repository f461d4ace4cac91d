#include "pooler/process/command_line.h"

#include <gmock/gmock.h>

#include <vector>

namespace cistern {
namespace {

std::expected<CommandLine, std::string> parse_words(std::vector<std::string> words) {
  words.insert(words.begin(), "cistern");
  std::vector<char*> argv(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  return parse_command_line(words.size(), argv.data());
}

TEST(CommandLine, ReadsShortAndLongFlagsInAnyPlace) {
  const auto expected =
      testing::FieldsAre(CommandLine::Action::Run, "a.ini", "", "pg", 2, true, true, true, false);
  EXPECT_THAT(parse_words({"-dqRvv", "-u", "pg", "a.ini"}).value(), expected);
  EXPECT_THAT(
      parse_words({"--daemon", "--quiet", "a.ini", "--reboot", "--verbose", "-v", "--user=pg"})
          .value(),
      expected);
}

TEST(CommandLine, ReadsEachAction) {
  EXPECT_EQ(parse_words({"-V"})->action, CommandLine::Action::ShowVersion);
  EXPECT_EQ(parse_words({"--help"})->action, CommandLine::Action::ShowHelp);
  EXPECT_EQ(parse_words({"--check", "a.ini"})->action, CommandLine::Action::Check);
  EXPECT_EQ(parse_words({})->action, CommandLine::Action::Run);
  EXPECT_EQ(parse_words({"--health"})->action, CommandLine::Action::Health);
  EXPECT_EQ(parse_words({"init", "postgres://a/b"})->url, "postgres://a/b");
  EXPECT_TRUE(parse_words({"--connect", "--check"})->connect);
  EXPECT_EQ(parse_words({"--connect"}).error(), "--connect goes with --check");
}

TEST(CommandLine, NamesTheWordAtFault) {
  EXPECT_EQ(parse_words({"--quiet", "-xd", "a.ini"}).error(), "unknown option -x");
  EXPECT_EQ(parse_words({"--deamon", "a.ini"}).error(), "unknown option --deamon");
  EXPECT_EQ(parse_words({"--quiet=1", "a.ini"}).error(), "unknown option --quiet=1");
  EXPECT_EQ(parse_words({"a.ini", "-u"}).error(), "-u needs a user name");
  EXPECT_THAT(parse_words({"a.ini", "b.ini"}).error(), testing::HasSubstr("argument b.ini"));
}

}  // namespace
}  // namespace cistern

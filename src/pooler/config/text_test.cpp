#include "pooler/config/text.h"

#include <gmock/gmock.h>

namespace cistern::text {
namespace {

TEST(Text, ValidUtf8StaysAsItIs) {
  using namespace std::string_literals;
  for (const std::string& valid : {""s, "a\0b"s, "\uFEFFZoë 東京 \U0001F600 \uFFFD \\xe9"s})
    EXPECT_EQ(as_utf8(valid), valid);
}

TEST(Text, EachByteThatIsNotUtf8IsSpelledOut) {
  EXPECT_EQ(as_utf8("caf\xE9 é"), R"(caf\xe9 é)");
  EXPECT_EQ(as_utf8("overlong \xC0\xAF"), R"(overlong \xc0\xaf)");
  EXPECT_EQ(as_utf8("surrogate \xED\xA0\x80"), R"(surrogate \xed\xa0\x80)");
  EXPECT_EQ(as_utf8("cut short \xF0\x9F\x98"), R"(cut short \xf0\x9f\x98)");

  std::string bytes, spelled;
  for (int i = 0; i < 2000; ++i) {
    bytes += "\xF0\x9F\x98\xFF";
    spelled += R"(\xf0\x9f\x98\xff)";
  }
  EXPECT_EQ(as_utf8(bytes), spelled);
}

TEST(Text, OnlyTheMarkOfUtf8LeavesTheStartOfALine) {
  const std::vector<Line> lines = lines_of("a\n\uFEFFb\uFEFF\n\xFF\xFEx\n+/v8");
  ASSERT_EQ(lines.size(), 4U);
  EXPECT_EQ(lines[1].text, "b\uFEFF");
  EXPECT_EQ(lines[2].text, "\xFF\xFEx");
  EXPECT_EQ(lines[3].text, "+/v8");
}

}  // namespace
}  // namespace cistern::text

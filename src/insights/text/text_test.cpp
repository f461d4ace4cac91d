#include <gtest/gtest.h>

#include "insights/text/encoding.h"
#include "insights/text/escape.h"
#include "insights/text/units.h"

namespace cistern::insights {
namespace {

TEST(Encoding, InvalidBytesAreSpelledOut) {
  EXPECT_EQ(to_utf8("zoë 🐘"), "zoë 🐘");
  EXPECT_EQ(to_utf8("ren\xE9"), "ren%XE9");
  EXPECT_EQ(to_utf8("\xC0\xAF"), "%XC0%XAF");          // an overlong slash
  EXPECT_EQ(to_utf8("\xED\xBF\xBF"), "%XED%XBF%XBF");  // a surrogate
}

TEST(Encoding, ACharacterMayBeSplitBetweenPieces) {
  std::string_view bytes = "\xFF\xFE\x3D\xD8\x18\xDC";
  TextDecoder decoder(take_signature(bytes));
  std::string text;
  for (const char& byte : bytes) text += decoder.decode({&byte, 1}, false);
  EXPECT_EQ(text, "🐘");
}

TEST(Escape, TextStaysText) {
  EXPECT_EQ(printable("a\x1b[0m\n\xC2\x9B"), "a\\x1b[0m\\x0a\\x9b");
  EXPECT_EQ(html_text("<a b='&\">"), "&lt;a b=&#39;&amp;&quot;&gt;");
  EXPECT_EQ(csv_cell("a\"b,c"), "\"a\"\"b,c\"");
  EXPECT_EQ(csv_cell("@sum"), "\"'@sum\"");
}

TEST(Escape, ShorteningKeepsCharactersWhole) {
  EXPECT_EQ(shorten("ééé", 3), "ééé");
  EXPECT_EQ(shorten("éééé", 3), "éé…");
}

TEST(Units, NumbersAndTimesReadAsPeopleWriteThem) {
  EXPECT_EQ(count_text(-123456), "-123,456");
  EXPECT_EQ(number_text(0), "0");
  EXPECT_EQ(number_text(10), "10");
  EXPECT_EQ(number_text(0.254), "0.25");
  EXPECT_EQ(duration_text(12'000'000), "3 h 20 min");
  EXPECT_EQ(iso_time(0, -12600), "1969-12-31T20:30:00-03:30");
}

TEST(Units, ADurationNeedsAUnitAndALength) {
  EXPECT_EQ(parse_duration("2h"), 7200);
  for (const char* bad : {"", "2", "h", "0s", "-1d", "1.5h", "99999999999999999999d"}) {
    EXPECT_FALSE(parse_duration(bad)) << bad;
  }
}

}  // namespace
}  // namespace cistern::insights

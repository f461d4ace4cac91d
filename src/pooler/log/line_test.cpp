#include "pooler/log/line.h"

#include <gmock/gmock.h>

#include <string>

namespace cistern {
namespace {

using namespace std::chrono_literals;

std::string line_of(LogLevel level, std::string_view text, std::chrono::milliseconds time = 1s) {
  LogLine line;
  append_log_line(line, std::chrono::system_clock::time_point(time), 42, level, text);
  return fmt::to_string(line);
}

std::string logged_as(std::string_view text) {
  std::string line = line_of(LogLevel::Info, text);
  line.pop_back();
  return std::string(split_log_line(line).text);
}

TEST(LogLine, HasPgBouncersFormat) {
  setenv("TZ", "UTC", 1);
  tzset();
  EXPECT_EQ(line_of(LogLevel::Info, "hello", 1798180417123ms),
            "2026-12-25 06:33:37.123 UTC [42] LOG hello\n");
  EXPECT_EQ(line_of(LogLevel::Warning, "same second", 1798180417905ms),
            "2026-12-25 06:33:37.905 UTC [42] WARNING same second\n");
  EXPECT_EQ(line_of(LogLevel::Fatal, "next", 1798180418007ms),
            "2026-12-25 06:33:38.007 UTC [42] FATAL next\n");
}

TEST(LogLine, TextCannotStartAnotherLine) {
  EXPECT_EQ(logged_as("a\nb\r\tc\x1b[0m\x7f"), R"(a\nb\r\tc\x1b[0m\x7f)");
  EXPECT_EQ(logged_as(std::string_view("a\0b", 3)), R"(a\x00b)");
  EXPECT_EQ(logged_as("\xc2\x85|\u2028"), R"(\xc2\x85|\xe2\x80\xa8)");
}

TEST(LogLine, KeepsOtherTextAsItIs) {
  EXPECT_EQ(logged_as("Zoë £5 — 東京 %s {}"), "Zoë £5 — 東京 %s {}");
}

TEST(LogLine, CutsLongTextBetweenCharacters) {
  const std::string start(kMaxLogText - 1, 'x');
  EXPECT_EQ(logged_as(start + "y"), start + "y");
  EXPECT_EQ(logged_as(start + "é and more"), start + "...");
}

TEST(LogLine, JsonHoldsAnyBytes) {
  LogLine line;
  append_json_line(line, {}, 42, LogLevel::Info, "\"é\\ \xE9\n");
  EXPECT_THAT(fmt::to_string(line), testing::HasSubstr(R"("message":"\"é\\ \\xe9\\n"})"));
}

TEST(LogLine, SplitsBackIntoLevelAndText) {
  const std::string line = line_of(LogLevel::Error, "[7] LOG decoy");
  EXPECT_EQ(split_log_line(line).level, LogLevel::Error);
  EXPECT_EQ(split_log_line(line).text, "[7] LOG decoy\n");
}

}  // namespace
}  // namespace cistern

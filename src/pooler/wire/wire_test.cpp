#include <gtest/gtest.h>

#include <string>

#include "pooler/wire/writer.h"

namespace cistern {
namespace {

using namespace std::literals;

TEST(Buffer, KeepsBytesInOrderWhileItGrowsAndSlides) {
  Buffer buffer;
  std::string expected;
  for (std::size_t round = 0; round < 200; ++round) {
    const std::string piece(round * round * 7 % 40'000, static_cast<char>('a' + round % 26));
    buffer.append(piece);
    expected += piece;
    const std::size_t used = round % 5 == 0 ? expected.size() : expected.size() / 3;
    buffer.consume(used);
    expected.erase(0, used);
    ASSERT_EQ(buffer.view(), expected);
  }
}

TEST(Buffer, AnEmptyOneLendsItsMemoryToTheNext) {
  Buffer first;
  first.append("abc");
  const char* block = first.data();
  first.consume(3);
  Buffer second;
  second.append("d");
  EXPECT_EQ(second.data(), block);
}

TEST(Feed, KeepsWhatTheParserLeaves) {
  Buffer pending;
  std::string seen;
  const auto pairs = [&](std::string_view bytes) {
    seen += bytes.substr(0, bytes.size() / 2 * 2);
    return bytes.size() / 2 * 2;
  };
  feed(pending, "abc", pairs);
  EXPECT_EQ(pending.view(), "c");
  feed(pending, "def", pairs);
  EXPECT_EQ(seen, "abcdef");
  EXPECT_TRUE(pending.empty());
}

TEST(Message, IsTakenOnlyWhenWhole) {
  const std::string_view bytes = "Q\0\0\0\6a\0"sv;
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    std::string_view part = bytes.substr(0, size);
    EXPECT_FALSE(take_message(part)) << size;
  }
  std::string_view all = bytes;
  EXPECT_EQ(take_message(all)->body(), "a\0"sv);
  EXPECT_TRUE(all.empty());
}

TEST(Message, ALengthBelowFourOrNegativeIsInvalid) {
  EXPECT_FALSE(peek_message("Q\0\0\0\3"sv)->valid());
  EXPECT_FALSE(peek_message("Q\x80\0\0\0"sv)->valid());
  EXPECT_TRUE(peek_message("Q\x7f\xff\xff\xff"sv)->valid());
}

TEST(Reader, FailsAtAFieldThatIsCutShort) {
  Reader unterminated("abc");
  EXPECT_EQ(unterminated.text(), "");
  EXPECT_FALSE(unterminated.ok());
  Reader too_long("\0\0\0\5abc"sv);
  too_long.value();
  EXPECT_FALSE(too_long.ok());
}

TEST(Writer, FillsInTheLengthWithPromisedBytes) {
  Buffer out;
  out.append("before");
  Writer(out, 'B').text("p").null().promise(256);
  EXPECT_EQ(out.view(), "beforeB\0\0\1\12p\0\xff\xff\xff\xff"sv);
}

TEST(Writer, TextWithAZeroByteCannotAddAnErrorField) {
  Buffer out;
  write_error(out, "FATAL", "08P01", "no such database: x\0Hhint"sv);
  const std::string_view body = peek_message(out.view())->body();
  EXPECT_TRUE(is_fatal(body));
  EXPECT_EQ(error_field(body, 'M'), "no such database: x");
  EXPECT_EQ(error_field(body, 'H'), "");
}

}  // namespace
}  // namespace cistern

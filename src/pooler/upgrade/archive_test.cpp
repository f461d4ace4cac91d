#include "pooler/upgrade/archive.h"

#include <gtest/gtest.h>

#include <map>

#include "pooler/wire/hash.h"

namespace cistern {
namespace {

using namespace std::literals;

struct Older {
  int number = 0;
  std::string text;
};

struct Newer {
  int number = 0;
  std::string text;
  bool added = true;
};

struct Assorted {
  std::map<std::string, std::vector<std::int64_t>> lists;
  std::optional<Older> maybe;
  std::variant<int, std::string> either;
  Time when;
  const std::string* borrowed = nullptr;
  std::vector<std::shared_ptr<const std::string>> shared;
};

struct TestFormat {
  static void fields(auto& archive, Older& x) { archive(x.number, x.text); }
  static void fields(auto& archive, Newer& x) { archive(x.number, x.text, x.added); }
  static void fields(auto& archive, Assorted& x) {
    archive(x.lists, x.maybe, x.either, x.when, x.borrowed, x.shared);
  }
  template <typename T>
  static std::shared_ptr<const void> make(auto fill) {
    auto object = std::make_shared<T>();
    fill(*object);
    return object;
  }
};

template <typename T>
std::optional<T> convert(const auto& value) {
  Packer<TestFormat> packer;
  const std::string bytes = packer.pack(value);
  Unpacker<TestFormat> unpacker(packer.table());
  T result;
  unpacker.unpack(bytes, result);
  return unpacker.ok() ? std::optional(result) : std::nullopt;
}

TEST(Archive, WritesTheBytesOfVersionOne) {
  const std::string text(200, 'x');
  EXPECT_EQ(Packer<TestFormat>().pack(Newer{0x1234, text, false}),
            "\2\x34\x12\xc8\1" + text + "\0"s);
  EXPECT_EQ(stable_hash(""), 0x2d06800538d394c2U);  // XXH3's published value
}

TEST(Archive, GivesBackWhatItWasGiven) {
  const Assorted given{.lists = {{"", {}}, {std::string(70000, '\0'), {0, -1, INT64_MAX}}},
                       .maybe = Older{},
                       .either = "text",
                       .when = kNever};
  const Assorted read = convert<Assorted>(given).value();
  EXPECT_EQ(read.lists, given.lists);
  EXPECT_TRUE(read.maybe);
  EXPECT_EQ(read.either, given.either);
  EXPECT_EQ(read.when, kNever);
}

TEST(Archive, SharesWhatWasShared) {
  const auto one = std::make_shared<const std::string>();
  const auto other = std::make_shared<const std::string>("other");
  const Assorted read =
      convert<Assorted>(Assorted{.borrowed = one.get(), .shared = {other, one, nullptr, one}})
          .value();
  ASSERT_EQ(read.shared.size(), 4U);
  EXPECT_EQ(*read.shared[0], "other");
  EXPECT_EQ(*read.shared[1], "");
  EXPECT_EQ(read.shared[2], nullptr);
  EXPECT_EQ(read.shared[3], read.shared[1]);
  EXPECT_EQ(read.borrowed, read.shared[1].get());
}

TEST(Archive, ForgetsAPointerToWhatNobodyShares) {
  const std::string unshared;
  EXPECT_EQ(convert<Assorted>(Assorted{.borrowed = &unshared}).value().borrowed, nullptr);
}

TEST(Archive, ReadsOlderAndNewerRecords) {
  const auto newer = convert<std::vector<Newer>>(std::vector<Older>{{1, "a"}, {2, "b"}}).value();
  EXPECT_EQ(newer.at(1).text, "b");
  EXPECT_TRUE(newer.at(1).added);
  const auto older = convert<std::vector<Older>>(std::vector<Newer>{{1, "a"}, {2, "b"}}).value();
  EXPECT_EQ(older.at(1).number, 2);
}

TEST(Archive, NoticesDamage) {
  const std::array cases{
      "\5ab"sv,               // cut short
      "\x80"sv,               // an unfinished length
      "\0\0\2\1\7"sv,         // no such alternative
      "\0\0\0\t123456789"sv,  // too long for a number
      "\0\0\0\0\1\3"sv,       // not in the table
  };
  for (const std::string_view bytes : cases) {
    Unpacker<TestFormat> unpacker;
    Assorted read;
    unpacker.unpack(bytes, read);
    EXPECT_FALSE(unpacker.ok()) << testing::PrintToString(bytes);
  }
}

}  // namespace
}  // namespace cistern

#include "pooler/session/parameters.h"

#include <gmock/gmock.h>

#include "pooler/session/encoding.h"
#include "pooler/session/settings_sql.h"

namespace cistern {
namespace {

Parameters parameters(std::initializer_list<std::pair<const char*, const char*>> pairs) {
  Parameters made;
  for (const auto& [name, value] : pairs) made.set(name, value);
  return made;
}

TEST(Parameters, FindsWholeNamesInAnyCase) {
  const Parameters held = parameters({{"TimeZone", "UTC"}, {"a.b", ""}, {"a.bc", "1"}});
  EXPECT_EQ(held.find("timezone"), "UTC");
  EXPECT_EQ(held.find("a.b"), "");
  EXPECT_EQ(held.find("a"), std::nullopt);
  EXPECT_EQ(held.find("a.bcd"), std::nullopt);
}

TEST(Parameters, EqualityDoesNotDependOnHistory) {
  Parameters changed = parameters({{"c", "3"}, {"b", "long value"}, {"a", "1"}});
  changed.overlay(parameters({{"b", "2"}}));
  changed.erase("c");
  changed.erase("absent");
  EXPECT_EQ(changed, parameters({{"a", "1"}, {"b", "2"}}));
  changed.erase("a");
  changed.erase("b");
  EXPECT_EQ(changed, Parameters{});
}

TEST(SettingsSql, QuotesAnyTextInAscii) {
  EXPECT_EQ(quote_literal("a'\\\né"), R"(E'a''\\\x0a\xc3\xa9')");
  EXPECT_EQ(quote_identifier("A\"b"), R"("A""b")");
}

TEST(SettingsSql, UsesSetWhereverThatWillDo) {
  using testing::ElementsAre;
  const auto set = [](std::string_view name, std::string_view value, SetOptions options = {}) {
    std::vector<std::string> statements;
    add_set_sql(name, value, options, statements);
    return statements;
  };
  EXPECT_THAT(set("a.b", "'", {.local = true}), ElementsAre(R"(SET LOCAL "a"."b" TO E'''')"));
  EXPECT_THAT(set("datestyle", "ISO"),
              ElementsAre(R"(SET "datestyle" TO DEFAULT)", R"(SET "datestyle" TO E'ISO')"));
  EXPECT_THAT(set("search_path", "a,b"),
              ElementsAre("SELECT pg_catalog.set_config(E'search_path', E'a,b', false)"));
  EXPECT_THAT(set("search_path", R"("A,b" , C)", {.may_call_set_config = false}),
              ElementsAre(R"(SET "search_path" TO E'A,b', E'c')"));
  EXPECT_EQ(reset_sql("a.b"), R"(RESET "a"."b")");
  EXPECT_EQ(reset_sql("a.é"), R"(SELECT pg_catalog.set_config(E'a.\xc3\xa9', NULL, false))");
}

TEST(SettingsSql, ResetAllRestoresEverythingButTheRole) {
  const Parameters startup = parameters({{"role", "r"}, {"x", "1"}});
  EXPECT_THAT(restore_sql(startup, "", {}), testing::ElementsAre(R"(SET "x" TO E'1')"));
  EXPECT_THAT(restore_sql(startup, "y", {}), testing::IsEmpty());
}

TEST(Encoding, ConvertsFromTheServersToTheClients) {
  const auto convert = [](const char* text, const char* encoding) {
    return to_client_encoding(
        text, parameters({{"server_encoding", "UTF8"}, {"client_encoding", encoding}}));
  };
  EXPECT_EQ(convert("é", "LATIN1"), "\xe9");
  EXPECT_EQ(convert("€", "WIN1252"), "\x80");
  EXPECT_EQ(convert("я", "ISO_8859_5"), "\xef");
  EXPECT_EQ(convert("日", "SJIS"), "\x93\xfa");
  EXPECT_EQ(convert("é", "SQL_ASCII"), "é");
  EXPECT_EQ(convert("日", "LATIN1"), std::nullopt);
}

}  // namespace
}  // namespace cistern

#include "pooler/session/parameters.h"

#include <gtest/gtest.h>

#include "pooler/session/encoding.h"
#include "pooler/session/state_sql.h"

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

TEST(StateSql, QuotesAnyTextInAscii) {
  EXPECT_EQ(quote_literal("a'\\\né"), R"(E'a''\\\x0a\xc3\xa9')");
  EXPECT_EQ(quote_identifier("A\"b"), R"("A""b")");
}

TEST(StateSql, ChangesOnlyWhatDiffersWithTheLoginsPrivileges) {
  const Parameters from = parameters({{"role", "r"}, {"gone", "1"}, {"same", "1"}, {"x", "1"}});
  const Parameters to = parameters({{"role", "r"}, {"same", "1"}, {"x", "2"}});
  EXPECT_EQ(settings_change_sql(from, from), "");
  EXPECT_EQ(settings_change_sql(from, to),
            "SELECT pg_catalog.set_config(E'role', NULL, false) AS _cistern_restore,"
            " pg_catalog.set_config(E'gone', NULL, false),"
            " pg_catalog.set_config(E'x', E'2', false),"
            " pg_catalog.set_config(E'role', E'r', false)");
}

TEST(StateSql, ResetAllRestoresEverythingButTheRole) {
  const Parameters startup = parameters({{"role", "r"}, {"x", "1"}});
  EXPECT_EQ(restore_sql(startup, "", false),
            "SELECT pg_catalog.set_config(E'x', E'1', false) AS _cistern_restore");
  EXPECT_EQ(restore_sql(startup, "y", false), "");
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

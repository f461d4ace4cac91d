#include "pooler/session/rewrites.h"

#include <gmock/gmock.h>

#include "pooler/sql/scanner.h"

namespace cistern {
namespace {

std::string with_values(std::string_view sql) {
  const auto effects_of = [](std::string_view text) {
    SqlEffects effects;
    scan_sql(text, {}, effects);
    return effects;
  };
  return answer_sequence_reads(sql, {}, {7, {{100, 8}}}, effects_of).value_or("unchanged");
}

TEST(Rewrites, SequenceReadsGetTheClientsValues) {
  EXPECT_EQ(with_values("select LastVal()"),
            "select  CAST(CASE WHEN true THEN 7 ELSE LastVal() END AS pg_catalog.int8)");
  EXPECT_EQ(with_values("select currval('s')"),
            "select  CAST(CASE ('s')::pg_catalog.regclass::pg_catalog.oid WHEN 100 THEN 8"
            " ELSE currval('s') END AS pg_catalog.int8)");
  EXPECT_THAT(with_values("do $$ begin perform lastval(); end $$"), testing::HasSubstr("THEN 7"));
}

TEST(Rewrites, ANewerValueAndStoredTextAreLeftAlone) {
  for (const char* sql : {"select nextval('s'), lastval()", "create view v as select lastval()",
                          "select app.lastval(), 'lastval()', 1 as lastval"}) {
    EXPECT_EQ(with_values(sql), "unchanged") << sql;
  }
}

TEST(Rewrites, OnlyTheViewOfStatementsItselfIsReplaced) {
  const auto shown = [](const char* sql) {
    return show_own_statements(sql, {}, {}, {.version = 17}).value_or("unchanged");
  };
  EXPECT_THAT(shown("table pg_prepared_statements"), testing::StartsWith(" SELECT * FROM (SELECT"));
  EXPECT_THAT(shown("select 1 from pg_prepared_statements p"), testing::EndsWith(") p"));
  EXPECT_THAT(shown("select 1 from pg_catalog.pg_prepared_statements where a"),
              testing::EndsWith(") pg_prepared_statements where a"));
  EXPECT_EQ(shown("select 1 from app.pg_prepared_statements"), "unchanged");
}

TEST(Rewrites, ALoneCallHasNothingButAnAlias) {
  EXPECT_TRUE(is_lone_call("SELECT pg_catalog.pg_backend_pid() AS pid;"));
  EXPECT_FALSE(is_lone_call("select pg_backend_pid(), 1"));
  EXPECT_FALSE(is_lone_call("select pg_backend_pid(); select 1"));
}

}  // namespace
}  // namespace cistern

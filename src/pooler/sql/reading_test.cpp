#include "pooler/sql/reading.h"

#include <gtest/gtest.h>

#include <regex>

namespace cistern {
namespace {

effect::Flags of_statement(std::string_view sql) { return reading_effects(sql, true, false); }
effect::Flags of_body(std::string_view code) { return reading_effects(code, true, true); }

TEST(Reading, WordsThatOnlyLookLikeWritesAreNone) {
  for (const char* sql :
       {"select t.update, \"delete\", share, version from t", "select 'insert' -- into",
        "select pg_catalog.pg_typeof(1), lower(a)",
        "select current_setting('TimeZone'), current_setting('app.tenant'::text, true)"}) {
    EXPECT_EQ(of_statement(sql), 0U) << sql;
  }
}

TEST(Reading, SleepingOnlyWaits) { EXPECT_EQ(of_statement("select pg_sleep(1)"), effect::kWaits); }

TEST(Reading, WritesLocksAndEffectsAreFound) {
  for (const char* sql :
       {"select 1 into t", "select from t for key share", "select from t FOR NO KEY UPDATE",
        "with x as (merge into t) select", "select \"nextval\"('s')", "select n.nextval from n",
        "select pg_catalog.pg_advisory_xact_lock(1)", "select pg_notify('a', 'b')",
        "select lo_unlink(1)", "select U&\"\\0066\"()", "select database_to_xml_and_xmlschema()"}) {
    EXPECT_NE(of_statement(sql) & effect::kWrites, 0U) << sql;
  }
}

TEST(Reading, WhatAHostSaysOfItselfIsBoundToIt) {
  for (const char* sql :
       {"table pg_locks", "table \"pg_catalog\".\"pg_stat_activity\"", "select PG_IS_IN_RECOVERY()",
        "select version()", "select inet_server_port()", "select current_setting('port')",
        "select current_setting($1)", "select current_setting('app.' || x)"}) {
    EXPECT_EQ(of_statement(sql), effect::kHostBound) << sql;
  }
}

TEST(Reading, InCodeAVerbCountsOnlyWhereAStatementBegins) {
  EXPECT_EQ(of_body("begin lock := 1; select comment into x from t; return x; end"), 0U);
  EXPECT_EQ(of_body("begin if x then notify c; end if; end"), effect::kWrites);
  EXPECT_EQ(of_body("begin set local a.b = 1; end"), effect::kSetsLocally);
}

TEST(Reading, CodeThatOpensACursorChangesItsTransaction) {
  for (const char* code : {"begin open c for table t; return c; end", "begin open $1; end",
                           "declare c no scroll cursor for table t",
                           "select 1; declare c cursor without hold for table t"}) {
    EXPECT_EQ(of_body(code), effect::kSetsLocally) << code;
  }
  EXPECT_EQ(of_body("begin open := 1; select open, cursor into a, b from t; end"), 0U);
}

TEST(Reading, ACommandIsFoundWhereverCodeTakesItsRows) {
  for (const char* code :
       {"begin return query show port; end", "begin for x in show all loop end loop; end",
        "begin open c for show port; end", "declare c cursor is show port; begin end",
        "begin return query explain (costs off) table t; end"}) {
    EXPECT_NE(of_body(code) & effect::kHostBound, 0U) << code;
  }
  EXPECT_EQ(of_body("begin for x in call p(1) loop end loop; end"), effect::kWrites);
  EXPECT_EQ(of_body("begin return position(a in show) + position(a in comment); end"), 0U);
}

TEST(Reading, TheCatalogIsAskedForEveryCallThatMatters) {
  const std::regex notable{std::string(kNotableCalls)};
  for (const char* name : {"pg_notify", "lowrite", "txid_current", "brin_summarize_range",
                           "cursor_to_xml", "schema_to_xml", "mxid_age", "current_query"}) {
    EXPECT_NE(reading_effects_of_call(name), 0U) << name;
    EXPECT_TRUE(std::regex_search(name, notable)) << name;
  }
}

}  // namespace
}  // namespace cistern

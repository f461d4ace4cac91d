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

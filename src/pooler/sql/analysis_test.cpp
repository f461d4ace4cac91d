#include "pooler/sql/analysis.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>

namespace cistern {
namespace {

TEST(SqlAnalysis, PlainReadsOnlyRead) {
  for (const char* sql :
       {"select 1", "SELECT count(*) FROM t WHERE a IN (1, 2) AND (b OR c);",
        "with x as (select 'update') select * from x -- into", "select f(1); ",
        "select 1, pg_backend_pid()", "select \"t\".\"update\", t.*, 1.5 from s.t"}) {
    EXPECT_TRUE(analyse_sql(sql)->only_reads) << sql;
  }
}

TEST(SqlAnalysis, WhatMayWriteLockOrAskAboutItsServerDoesMore) {
  for (const char* sql :
       {"", "insert into t values (1)", "select 1; select 2", "select * into u from t",
        "select * from t for share", "with d as (delete from t returning *) select * from d",
        "select set_config('a.b', 'c', false)", "select * from pg_prepared_statements",
        "select '\\'", "select current_setting('transaction_read_only')", "select txid_current()",
        "select pg_sleep(0)", "select pg_backend_pid(), pg_is_in_recovery()",
        "select n.nextval from n", "select n.PG_advisory_lock from n",
        "select U&\"f\" uescape '!' (1)", "select * from pg_catalog.\"pg_cursors\""}) {
    EXPECT_FALSE(analyse_sql(sql)->only_reads) << sql;
  }
}

TEST(SqlAnalysis, AStatementIsAnalysedOnceWhateverItsDataAndComments) {
  const SqlAnalysis* first = analyse_sql("update t set a = 'x' where b = 1 /* trace 1 */");
  EXPECT_EQ(analyse_sql("update t set a = $$y$$ where b = 2.5 -- trace 2"), first);
  EXPECT_NE(analyse_sql("update u set a = 'x' where b = 1"), first);
  EXPECT_EQ(analyse_sql(std::string(kLongestAnalysed + 1, ' ')), nullptr);
}

TEST(SqlAnalysis, ConstantsThatMatterAreReadEachTime) {
  for (const char* pattern :
       {"select set_config({}, 'v', true)", "select \"set_config\"({}, 'v', false)",
        "select current_setting({})", "select nullif(current_setting('a.b', true), {})",
        "insert into t values (pg_catalog.nextval({}))", "do {}", "select 1; do {}", "load {}",
        "execute s({})", "set time zone {}; reset all", "select current_setting_of({})",
        "create temp table t (a text default {}) on commit delete rows", "select {}, 'b', c"}) {
    for (const char* constant :
         {"''", "'a.b'", "'role'", "'work_mem'", "'begin load ''x''; end'", "'a\\', '", "1"}) {
      const std::string sql = fmt::format(fmt::runtime(pattern), constant);
      EXPECT_TRUE(*analyse_sql(sql) == SqlAnalysis::of(sql)) << sql;
    }
  }
}

TEST(SqlAnalysis, WhatIsRememberedIsWhatAFreshLookFinds) {
  constexpr auto kPieces = std::to_array<std::string_view>(
      {" ",  "  ", "\n",  "a",  "a0",  "0",    ".5", "1",      "x1",  "e",
       "'",  "''", "'f'", "\"", " 0 ", " '' ", "$$", "$1",     "-",   "--",
       "/*", "*/", "(",   ")",  ",",   ";",    ".",  " from ", "in(", "nextval("});
  std::mt19937 chance(1);
  for (int round = 0; round < 20'000; ++round) {
    std::string sql = chance() % 2 == 0 ? "select " : "table ";
    for (auto left = chance() % 5; left > 0; --left) sql += kPieces[chance() % kPieces.size()];
    ASSERT_TRUE(*analyse_sql(sql) == SqlAnalysis::of(sql)) << sql;
  }
}

}  // namespace
}  // namespace cistern

#include "pooler/session/short_read.h"

#include <gtest/gtest.h>

namespace cistern {
namespace {

TEST(ShortRead, PlainReadsQualify) {
  for (const char* sql : {"select 1", "SELECT count(*) FROM t WHERE a IN (1, 2) AND (b OR c);",
                          "with x as (select 'update') select * from x -- into"}) {
    EXPECT_TRUE(fingerprint_read_only(sql)) << sql;
  }
}

TEST(ShortRead, WhatMayWriteLockOrReadSessionStateDoesNot) {
  for (const char* sql :
       {"", "insert into t values (1)", "select 1; select 2", "select * into u from t",
        "select * from t for share", "with d as (delete from t returning *) select * from d",
        "select f(1)", "select app.count(1)", "select \"count\"(1)", "select lastval()",
        "select set_config('a.b', 'c', false)", "select * from pg_prepared_statements",
        "select '\\'"}) {
    EXPECT_FALSE(fingerprint_read_only(sql)) << sql;
  }
}

TEST(ShortRead, NorDoesAnotherSpellingOfThem) {
  for (const char* sql :
       {"select (1).f", "select $1.f", "select a[1].f from t", "select n.nextval from n",
        "select n.PG_advisory_lock from n", "select U&\"f\" uescape '!' (1)",
        "select * from \"pg_prepared_statements\"", "select * from pg_catalog.\"pg_cursors\""}) {
    EXPECT_FALSE(fingerprint_read_only(sql)) << sql;
  }
  EXPECT_TRUE(fingerprint_read_only("select \"t\".\"update\", t.*, 1.5 from s.t"));
}

TEST(ShortRead, TheFingerprintIgnoresConstantsOnly) {
  EXPECT_EQ(fingerprint_read_only("select a from t where b = 1"),
            fingerprint_read_only("SELECT a  FROM t WHERE b='x'"));
  EXPECT_NE(fingerprint_read_only("select a from t"), fingerprint_read_only("select a from u"));
}

TEST(ReadHistory, OneSlowRunUndoesManyFastOnes) {
  ReadHistory history;
  history.note(5, true);
  EXPECT_FALSE(history.is_fast(5));
  for (int run = 0; run < 20; ++run) history.note(5, true);
  EXPECT_TRUE(history.is_fast(5));
  history.note(5, false);
  history.note(5, true);
  EXPECT_FALSE(history.is_fast(5));
}

TEST(ReadHistory, TheCostFollowsRecentRunsAndOutlastsADemotion) {
  using std::chrono::milliseconds;
  ReadHistory history;
  history.note(5, true);
  history.note_cost(5, milliseconds(4));
  EXPECT_LT(history.cost(5), milliseconds(1));
  for (int run = 0; run < 20; ++run) history.note_cost(5, milliseconds(4));
  history.note(5, false);
  EXPECT_GT(history.cost(5), milliseconds(3));
}

}  // namespace
}  // namespace cistern

#include "pooler/session/short_read.h"

#include <gtest/gtest.h>

#include "pooler/wire/writer.h"

namespace cistern {
namespace {

TEST(ShortRead, PlainReadsQualify) {
  for (const char* sql :
       {"select 1", "SELECT count(*) FROM t WHERE a IN (1, 2) AND (b OR c);",
        "with x as (select 'update') select * from x -- into", "select f(1); ",
        "select 1, pg_backend_pid()", "select \"t\".\"update\", t.*, 1.5 from s.t"}) {
    EXPECT_TRUE(fingerprint_read_only(sql)) << sql;
  }
}

TEST(ShortRead, WhatMayWriteLockOrAskAboutItsServerDoesNot) {
  for (const char* sql :
       {"", "insert into t values (1)", "select 1; select 2", "select * into u from t",
        "select * from t for share", "with d as (delete from t returning *) select * from d",
        "select set_config('a.b', 'c', false)", "select * from pg_prepared_statements",
        "select '\\'", "select current_setting('transaction_read_only')", "select txid_current()",
        "select pg_backend_pid(), pg_is_in_recovery()", "select n.nextval from n",
        "select n.PG_advisory_lock from n", "select U&\"f\" uescape '!' (1)",
        "select * from pg_catalog.\"pg_cursors\""}) {
    EXPECT_FALSE(fingerprint_read_only(sql)) << sql;
  }
}

TEST(ShortRead, TheFingerprintIgnoresConstantsOnly) {
  EXPECT_EQ(fingerprint_read_only("select a from t where b = 1"),
            fingerprint_read_only("SELECT a  FROM t WHERE b='x'"));
  EXPECT_NE(fingerprint_read_only("select a from t"), fingerprint_read_only("select a from u"));
}

// A letter for each message: d describes the statement, and D the portal.
bool is_short_read(std::string_view messages) {
  Buffer bytes;
  for (const char type : messages) {
    Writer writer(bytes, type == 'd' ? 'D' : type);
    if (type == 'P') writer.text("").text("select 1").u16(0);
    if (type == 'B') writer.text("").text("").u16(0).u16(0).u16(0);
    if (type == 'D' || type == 'd') writer.byte(type == 'd' ? 'S' : 'P').text("");
    if (type == 'E') writer.text("").u32(1);
  }
  return find_short_read({}, bytes.view()).has_value();
}

TEST(ShortRead, IsWhatDriversSendForOneStatement) {
  for (const char* messages : {"PBES", "PBDES", "PdBES", "PdS", "PBDEHS"})
    EXPECT_TRUE(is_short_read(messages)) << messages;
}

TEST(ShortRead, NeverUsesAStatementOrPortalThatItDidNotMake) {
  for (const char* messages : {"BES", "dS", "PES", "PDBES", "ES", "S", "PBE", "PBEPBES", "PBEBES"})
    EXPECT_FALSE(is_short_read(messages)) << messages;
}

}  // namespace
}  // namespace cistern

#include "pooler/session/sequence_answers.h"

#include <gmock/gmock.h>

#include "pooler/sql/scanner.h"

namespace cistern {
namespace {

using testing::HasSubstr;

std::string with_values(std::string_view sql, bool has_used_values = true) {
  const auto effects_of = [](std::string_view text) {
    SqlEffects effects;
    scan_sql(text, {}, effects);
    return effects;
  };
  const SequenceValues values{7, {{100, 8}}};
  return SequenceAnswers{values, effects_of, {}, {}, has_used_values}.put_into(sql, {}).value_or(
      "unchanged");
}

TEST(SequenceAnswers, CallsGetTheClientsValues) {
  EXPECT_EQ(with_values("select LastVal()"),
            "select  CAST(CASE WHEN true THEN 7 ELSE LastVal() END AS pg_catalog.int8)");
  EXPECT_EQ(with_values("select currval('s')"),
            "select  CAST(CASE ('s')::pg_catalog.regclass::pg_catalog.oid WHEN 100 THEN 8"
            " ELSE currval('s') END AS pg_catalog.int8)");
  EXPECT_THAT(with_values("do $$ begin perform lastval(); end $$"), HasSubstr("THEN 7"));
}

TEST(SequenceAnswers, ACallBesideADrawAsksTheLocks) {
  for (const char* sql : {"select nextval('s'), lastval()", "select currval('s'), nextval($1)"}) {
    EXPECT_THAT(with_values(sql), HasSubstr("pg_locks")) << sql;
  }
}

TEST(SequenceAnswers, WhereTheLocksCannotTellTheServerAnswers) {
  EXPECT_EQ(with_values("select nextval('s'), lastval()", false), "unchanged");
  for (const char* sql :
       {"select nextval('s'); commit; select lastval()", "discard sequences; select lastval()",
        "do $$ begin perform nextval('s'); commit; perform lastval(); end $$"}) {
    EXPECT_EQ(with_values(sql), "unchanged") << sql;
  }
}

TEST(SequenceAnswers, StoredTextIsLeftAlone) {
  for (const char* sql :
       {"create view v as select lastval()", "select app.lastval(), 'lastval()', 1 as lastval"}) {
    EXPECT_EQ(with_values(sql), "unchanged") << sql;
  }
}

}  // namespace
}  // namespace cistern

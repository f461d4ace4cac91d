#include "common/sql_shape.h"

#include <gtest/gtest.h>

namespace cistern {
namespace {

TEST(Fingerprint, IgnoresDataSpacingAndLetterCase) {
  const auto expected = fingerprint_sql("select a from t where b in (1) and c = 'x'");
  EXPECT_EQ(fingerprint_sql("SELECT a /* note */ FROM t\nWHERE b IN ($1, -2) AND c=$$y$$;"),
            expected);
  EXPECT_EQ(fingerprint_sql("insert into t values (1, 2), (3, 4)"),
            fingerprint_sql("insert into t values ($1, $2)"));
}

TEST(Fingerprint, TellsStatementsApart) {
  EXPECT_NE(fingerprint_sql("select a b"), fingerprint_sql("select ab"));
  EXPECT_NE(fingerprint_sql("select \"A\""), fingerprint_sql("select \"a\""));
  EXPECT_NE(fingerprint_sql("select a - 1"), fingerprint_sql("select a, 1"));
  EXPECT_NE(fingerprint_sql("do $$ begin perform f(); end $$"),
            fingerprint_sql("do $$ begin perform g(); end $$"));
}

TEST(Fingerprint, IsTheSameForTheNormalizedText) {
  for (const char* sql :
       {"select -1, a - 2, - $1 from t where x in (1, 2) or y = any(array['a', 'b']);;",
        "insert into t values (1, now()), (2, now()) returning id", "select 'a\\' || secret",
        "do 'begin perform f(''x''); end' language plpgsql", "select a in (1, b)", ""}) {
    const std::string text = normalize_sql(sql);
    EXPECT_EQ(normalize_sql(text), text);
    EXPECT_EQ(fingerprint_sql(text), fingerprint_sql(sql)) << sql;
  }
}

}  // namespace

}  // namespace cistern

#include "common/sql_shape.h"

#include <gtest/gtest.h>

namespace cistern {
namespace {

TEST(NormalizeSql, LiteralsAndCommentsGo) {
  EXPECT_EQ(normalize_sql("select  'a''b', E'\\n', $x$y$x$, 1.5e3, $2 -- key\n from \"T 1\" t2;"),
            "select ?, ?, ?, ?, ? from \"T 1\" t2");
  EXPECT_EQ(normalize_sql("alter role a password 'cut short"), "alter role a password ?");
}

TEST(NormalizeSql, ASignIsPartOfItsNumber) {
  EXPECT_EQ(normalize_sql("update t set n = n + -5 where n - 1 > -2"),
            "update t set n = n + ? where n - ? > ?");
}

TEST(NormalizeSql, ListsOfAnyLengthReadAlike) {
  EXPECT_EQ(normalize_sql("select 1 where a IN (1, -2, 'x')"), "select ? where a IN (...)");
  EXPECT_EQ(normalize_sql("select array[1]"), "select array[...]");
  EXPECT_EQ(normalize_sql("select a in (b, 1)"), "select a in (b, ?)");
  EXPECT_EQ(normalize_sql("insert into t values (1, now()), (2, now()) returning a"),
            "insert into t values (?, now()) returning a");
  EXPECT_EQ(normalize_sql("insert into t values (1), (2), ("), "insert into t values (?)");
}

TEST(NormalizeSql, AStringThatMayRunOnIsNotLeaked) {
  EXPECT_EQ(normalize_sql(R"(select 'it\'s secret')"), "select ? ...");
  EXPECT_EQ(normalize_sql(R"(select 'C:\\', a)"), "select ?, a");
}

TEST(NormalizeSql, DoBlocksKeepTheirCodeAndLoseTheirLiterals) {
  EXPECT_EQ(normalize_sql("do $a$ begin perform f('x', $$y$$); -- z\n end $a$ language plpgsql;"),
            "DO $$ begin perform f(?, ?); end $$");
  EXPECT_EQ(normalize_sql("do 'begin perform ''x''; end'"), "DO $$ begin perform ?; end $$");
  EXPECT_EQ(normalize_sql("do $$ begin perform 'cut sh"), "DO $$ begin perform ? $$");
  EXPECT_EQ(normalize_sql(R"(do $$ begin("x") $$ language plperl)"), "do ? language plperl");
  EXPECT_EQ(normalize_sql(R"(do $$ key = "cut sh)"), "do ?");
}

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

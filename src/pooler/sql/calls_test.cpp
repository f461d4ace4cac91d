#include "pooler/sql/calls.h"

#include <gmock/gmock.h>

namespace cistern {
namespace {

std::vector<FunctionCall> calls_of_f(std::string_view sql) {
  return calls_in(sql, [](std::string_view name) { return name == "f"; });
}

TEST(Calls, ComeAfterThoseInTheirArguments) {
  EXPECT_THAT(calls_of_f("select f('a', s.F(k => 'b' || 'c'), g('d'))"),
              testing::ElementsAre(FunctionCall{"f", {{"k", "bc"}}},
                                   FunctionCall{"f", {{"", "a"}, {}, {}}}));
}

TEST(Calls, TakeEmptyAsNullOnlyIfPairedWithIt) {
  for (const char* sql : {"nullif(f(), '')", "coalesce(s.f('a'), ''::text)"})
    EXPECT_TRUE(calls_of_f(sql).at(0).takes_empty_as_null) << sql;
  for (const char* sql : {"coalesce(f(), 'a')", "coalesce(f(), '' || a)", "nullif('a' || f(), '')",
                          "nullif(g(f(), ''), '')", "g(f(), '')"}) {
    EXPECT_FALSE(calls_of_f(sql).at(0).takes_empty_as_null) << sql;
  }
}

TEST(Calls, HideInAStringOnlyIfThatCanRun) {
  EXPECT_TRUE(calls_of("f", "select f('f(k)') as f", false));
  EXPECT_TRUE(calls_of("f", "select f('f /orders')", true));
  EXPECT_FALSE(calls_of("f", "select f('f (k)')", true));
  EXPECT_FALSE(calls_of("f", "select f('f')", true));
  EXPECT_FALSE(calls_of("f", "select f('a'); do 'begin perform f(k); end'", false));
}

TEST(ConstantText, SeesThroughParenthesesAndCastsThatKeepIt) {
  for (const char* sql : {"(('a') || 'b')", "cast('ab' as character varying(2)), 'c'",
                          "concat(('a'), 'b'::text)::varchar"}) {
    EXPECT_EQ(constant_text(SqlLexer(sql)), "ab") << sql;
  }
  for (const char* sql : {"('a', 'b')", "'ab'::varchar(1)", "'ab'::char", "cast('07' as int)",
                          "'ab'::text[]", "('ab'", "f('ab')", ""}) {
    EXPECT_EQ(constant_text(SqlLexer(sql)), std::nullopt) << sql;
  }
}

}  // namespace
}  // namespace cistern

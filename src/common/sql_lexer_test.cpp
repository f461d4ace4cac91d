#include "common/sql_lexer.h"

#include <gmock/gmock.h>
#include <pg_query.h>

#include <array>
#include <string>
#include <vector>

namespace cistern {
namespace {

using testing::ElementsAre;

std::vector<std::string_view> tokens(std::string_view sql, bool standard_strings = true) {
  std::vector<std::string_view> texts;
  for (SqlLexer lexer(sql, standard_strings); const Token token = lexer.next();) {
    texts.push_back(token.text);
  }
  return texts;
}

TEST(SqlLexer, TellsTheKindsApart) {
  using enum TokenKind;
  std::vector<TokenKind> kinds;
  for (SqlLexer lexer(R"(é_1$ "a""b" U&"c" x'0' $t$ $$ $t$ 1.5e-3 $12 ;)");
       const Token token = lexer.next();) {
    kinds.push_back(token.kind);
  }
  EXPECT_THAT(kinds, ElementsAre(Word, QuotedName, QuotedName, String, DollarString, Number,
                                 Parameter, Symbol));
}

TEST(SqlLexer, MatchesOnlyUnquotedWordsInAnyCase) {
  EXPECT_TRUE(SqlLexer("SeT").next().is("set"));
  EXPECT_FALSE(SqlLexer("\"set\"").next().is("set"));
  EXPECT_FALSE(SqlLexer("sets").next().is("set"));
}

TEST(SqlLexer, BackslashesEscapeOnlyWithoutStandardStrings) {
  EXPECT_THAT(tokens(R"('a\';b')"), ElementsAre(R"('a\')", ";", "b'"));
  EXPECT_THAT(tokens(R"('a\';b')", false), ElementsAre(R"('a\';b')"));
}

// libpg_query differs from PostgreSQL here, because it makes tokens of comments.
TEST(SqlLexer, AStringContinuesAfterAComment) {
  EXPECT_THAT(tokens("E'a' -- b\n'\\''"), testing::SizeIs(1));
}

TEST(SqlLexer, StaysInsideTextThatBreaksOffAnywhere) {
  const std::string sql = R"(a /* b /* c */ */ E'\'' U&"d" $e$ f $e$ 0x1F 1e+5 -- g)";
  for (std::size_t length = 0; length <= sql.size(); ++length) {
    const std::string_view part(sql.data(), length);
    for (const std::string_view text : tokens(part)) {
      EXPECT_FALSE(text.empty());
      EXPECT_LE(text.end(), part.end());
    }
  }
}

// `sql` with each constant replaced by a numbered parameter.
std::string normalized(std::string_view sql) {
  std::string result;
  const char* copied = sql.begin();
  int count = 0;
  for (SqlLexer lexer(sql); const Token token = lexer.next();) {
    using enum TokenKind;
    if (token.kind != String && token.kind != DollarString && token.kind != Number) continue;
    result.append(copied, token.text.begin()).append("$" + std::to_string(++count));
    copied = token.text.end();
  }
  return result.append(copied, sql.end());
}

TEST(SqlLexer, FindsTheConstantsThatPostgreSqlsParserFinds) {
  const std::array values{"''",        "'a'';'",       R"('\')",     R"(E'\';')", R"(e'\\')",
                          "'a'\n'b'",  "E'a' \n'\\''", "B'01'",      "x'f'",      "$$'$$",
                          "$a$$$;$a$", "$é$ $a$ $é$",  "1",          ".5",        "1.",
                          "1.5E+3",    "a$b$",         R"("'""--")", "e",         "é1"};
  const std::array gaps{"", " ", "\r\n\t", "--'\n", "/*'*/", "/* /* $$ */ \" */", "/**/"};
  for (const char* first : values) {
    for (const char* gap : gaps) {
      for (const char* second : values) {
        const std::string sql = std::string("SELECT ") + first + gap + "," + gap + second;
        const PgQueryNormalizeResult expected = pg_query_normalize(sql.c_str());
        ASSERT_EQ(expected.error, nullptr) << sql;
        EXPECT_EQ(normalized(sql), expected.normalized_query) << sql;
        pg_query_free_normalize_result(expected);
      }
    }
  }
}

}  // namespace
}  // namespace cistern

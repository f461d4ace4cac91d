#include "pooler/sql/transaction_control.h"

#include <gtest/gtest.h>

namespace cistern {
namespace {

TEST(TransactionControl, StatementsEndAtSemicolonsOutsideQuotesAndComments) {
  std::string_view sql = "select ';' /* ; */;; select $$;$$; -- no more";
  EXPECT_EQ(take_statement(sql, true), "select ';' /* ; */");
  EXPECT_EQ(take_statement(sql, true), "select $$;$$");
  EXPECT_EQ(sql, "");
}

TEST(TransactionControl, ABackslashCountsOnlyWithoutStandardStrings) {
  constexpr std::string_view kSql = "select '\\'; commit --'";
  std::string_view sql = kSql;
  EXPECT_EQ(take_statement(sql, false), kSql);
  sql = kSql;
  EXPECT_EQ(take_statement(sql, true), "select '\\'");
}

TEST(TransactionControl, AStatementIsKnownByItsFirstWords) {
  using enum Control;
  for (const auto& [sql, control] : std::initializer_list<std::pair<const char*, Control>>{
           {"", Query},
           {"/* begin */ (select 1)", Query},
           {"BEGIN", Begin},
           {"start transaction isolation level read committed, read only", BeginReadOnly},
           {"begin read only, read write", Begin},
           {"begin read only isolation level repeatable read", Begin},
           {"end work", Commit},
           {"commit and chain", Other},
           {"commit prepared 'x'", Other},
           {"abort", Rollback},
           {"rollback transaction to s", RollbackTo},
           {"release s", Savepoint},
           {"set local work_mem = 1", SetLocal},
           {"set local transaction_read_only = off", Setting},
           {"set local cistern.route = writer", Setting},
           {"deallocate s", Setting},
           {"explain analyze select 1", Other}}) {
    EXPECT_EQ(control_in(sql), control) << sql;
  }
}

TEST(TransactionControl, OnlyABeginThatEveryServerCanParseIsPlain) {
  for (const char* sql : {"begin", "BEGIN;", "START TRANSACTION", "Begin Transaction Read Only",
                          "BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY DEFERRABLE"}) {
    EXPECT_TRUE(is_plain_begin(sql)) << sql;
  }
  for (const char* sql : {"", "start", "beginx", "begin read", "begin read onlyx", "begin /*",
                          "begin; select 1", "begin isolation level", "begin transactionx"}) {
    EXPECT_FALSE(is_plain_begin(sql)) << sql;
  }
}

}  // namespace
}  // namespace cistern

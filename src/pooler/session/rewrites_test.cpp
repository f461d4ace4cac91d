#include "pooler/session/rewrites.h"

#include <gmock/gmock.h>

namespace cistern {
namespace {

TEST(Rewrites, OnlyTheViewOfStatementsItselfIsReplaced) {
  const auto shown = [](const char* sql) {
    return show_own_statements(sql, {}, {}, {.version = 17}).value_or("unchanged");
  };
  EXPECT_THAT(shown("table pg_prepared_statements"), testing::StartsWith(" SELECT * FROM (SELECT"));
  EXPECT_THAT(shown("select 1 from pg_prepared_statements p"), testing::EndsWith(") p"));
  EXPECT_THAT(shown("select 1 from pg_catalog.pg_prepared_statements where a"),
              testing::EndsWith(") pg_prepared_statements where a"));
  EXPECT_EQ(shown("select 1 from app.pg_prepared_statements"), "unchanged");
}

TEST(Rewrites, ALoneCallHasNothingButAnAlias) {
  EXPECT_TRUE(is_lone_call("SELECT pg_catalog.pg_backend_pid() AS pid;"));
  EXPECT_FALSE(is_lone_call("select pg_backend_pid(), 1"));
  EXPECT_FALSE(is_lone_call("select pg_backend_pid(); select 1"));
}

}  // namespace
}  // namespace cistern

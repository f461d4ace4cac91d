#include "pooler/session/sql_effects.h"

#include <gmock/gmock.h>

namespace cistern {
namespace {

using namespace effect;
using testing::ElementsAre;

SqlEffects effects_of(std::string_view sql) {
  const std::vector<std::string> functions{"log_in"};
  SqlEffects effects;
  scan_sql(sql, true, functions, effects);
  return effects;
}

TEST(SqlEffects, OrdinarySqlNeedsNoProbeOrPin) {
  for (const char* sql :
       {"select 'set a = 1' /* listen a */", "update t set a = 1", "begin; commit",
        "insert into t values (1) on conflict (a) do update set a = 2", "set local a.b = 1",
        "select set_config($1, $2, true)", "set transaction read only", "prepare transaction 'a'",
        "select pg_advisory_xact_lock(1)", "alter role a set work_mem = 1",
        "do $$ begin raise notice 'load average'; end $$"}) {
    EXPECT_FALSE(effects_of(sql).has(kProbed | kOpaque | kListedFunction)) << sql;
  }
}

TEST(SqlEffects, StateIsSeenWhereverItStands) {
  const std::pair<std::string, std::uint32_t> cases[] = {
      {"SET a.b = 1", kSettings},
      {"reset all", kAnySetting},
      {"update pg_settings set setting = 1", kAnySetting},
      {"select pg_catalog.\"set_config\"(a, b, false)", kOpaque},
      {"set seed = 0.5", kOpaque},
      {"set local datestyle = iso", kAffectsParsing},
      {"deallocate a", kStatements},
      {"unlisten *", kChannels},
      {"select 1 into temp t", kTempObjects},
      {"select pg_try_advisory_lock_shared(1)", kAdvisoryLocks},
      {"declare c cursor with hold for select", kHeldCursors},
      {"drop table t", kMayUnpin},
      {"select app.LOG_IN()", kListedFunction},
      {"select lastval()", kReadsSequence},
  };
  for (const auto& [sql, flag] : cases) {
    for (const std::string& text : {sql, "select ';'; /* ; */ -- \n" + sql,
                                    "do $$ begin if a then " + sql + "; end if; end $$",
                                    "do $$ begin execute $x$" + sql + "$x$; end $$"}) {
      EXPECT_TRUE(effects_of(text).has(flag)) << text;
    }
  }
}

TEST(SqlEffects, NamesSettingsInEverySpelling) {
  EXPECT_THAT(effects_of("set time zone 1; set session schema 'a'; set names 'a'; set role a;"
                         "set local.\"X\" to 1; set session session authorization a;"
                         "select set_config('App.Y'::text, f(1, true), false)")
                  .settings,
              ElementsAre("timezone", "search_path", "client_encoding", "role", "local.x",
                          "session_authorization", "app.y"));
  EXPECT_THAT(effects_of("select set_config($2, $1, false)").setting_arguments, ElementsAre(1));
}

TEST(SqlEffects, ANameThatDynamicSqlCompletesIsOpaque) {
  EXPECT_TRUE(effects_of("do $$ begin execute 'set app.t' || n || '=1'; end $$").has(kOpaque));
  EXPECT_TRUE(effects_of("do $$ begin execute format('set %I = 1', n); end $$").has(kOpaque));
}

TEST(SqlEffects, AResetEndsAtItsLastToken) {
  const SqlEffects effects = effects_of("select; RESET a -- b\n; set local c to default");
  ASSERT_EQ(effects.resets.size(), 2U);
  EXPECT_EQ(effects.resets[0].name, "a");
  EXPECT_EQ(effects.resets[0].end, 15U);
  EXPECT_TRUE(effects.resets[1].local);
}

TEST(SqlEffects, FindsTheBodyOfThePrepareThatLasts) {
  const auto body = [](const char* sql) { return prepared_body(sql, "a", true); };
  EXPECT_EQ(body("prepare b as x; PREPARE A (int) AS select ';' as c; y"), " select ';' as c");
  EXPECT_EQ(body("prepare a as x; prepare a as y"), " x");
  EXPECT_EQ(body("prepare a as x; deallocate prepare a; prepare a as y"), " y");
}

TEST(SqlEffects, AFingerprintIgnoresConstantsAndLayout) {
  EXPECT_EQ(fingerprint_sql("select f(1)"), fingerprint_sql("SELECT F( 'a' ) -- b"));
  EXPECT_NE(fingerprint_sql("select f(1)"), fingerprint_sql("select g(1)"));
}

}  // namespace
}  // namespace cistern

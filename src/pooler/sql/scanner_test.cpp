#include "pooler/sql/scanner.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "pooler/sql/commands.h"
#include "pooler/sql/long_sql.h"
#include "pooler/sql/text.h"

namespace cistern {
namespace {

using namespace effect;
using testing::ElementsAre;

SqlEffects effects_of(std::string_view sql, const Dialect& dialect = {}) {
  SqlEffects effects;
  scan_sql(sql, dialect, effects);
  return effects;
}

std::vector<std::string> settings_of(const SqlEffects& effects) {
  std::vector<std::string> names;
  effects.for_each(Fact::Kind::Sets, [&](const std::string& name) { names.push_back(name); });
  return names;
}

TEST(SqlEffects, OrdinarySqlNeedsNoProbeOrPin) {
  for (const char* sql :
       {"select 'set a = 1' /* listen a */", "update t set a = 1", "begin; commit",
        "insert into t values (1) on conflict (a) do update set a = 2", "set local a.b = 1",
        "select set_config($1, $2, true)", "set transaction read only", "prepare transaction 'a'",
        "select pg_advisory_xact_lock(1)", "alter role a set work_mem = 1",
        "do $$ begin raise notice 'load average'; end $$"}) {
    EXPECT_FALSE(effects_of(sql).has(kProbed | kLasting)) << sql;
  }
}

TEST(SqlEffects, StateIsSeenWhereverItStands) {
  const std::pair<std::string, Flags> cases[] = {
      {"SET a.b = 1", kSettings},
      {"reset all", kAnySetting},
      {"update pg_settings set setting = 1", kAnySetting},
      {"select pg_catalog.\"set_config\"(a, b, false)", kUntraceable},
      {"set seed = 0.5", kUntraceable},
      {"set local datestyle = iso", kAffectsParsing},
      {"deallocate a", kStatements},
      {"unlisten *", kChannels},
      {"create temp table t ()", kTempObjects},
      {"select pg_try_advisory_lock_shared(1)", kAdvisoryLocks},
      {"declare c cursor with hold for select", kHeldCursors},
      {"drop table t", kMayUnpin},
      {"select lastval()", kReadsSequence | kCodeReadsSequence},
  };
  for (const auto& [sql, flag] : cases) {
    for (const std::string& text : {sql, "select ';'; /* ; */ -- \n" + sql,
                                    "do $$ begin if a then " + sql + "; end if; end $$",
                                    "do $$ begin execute $x$" + sql + "$x$; end $$"}) {
      EXPECT_TRUE(effects_of(text).has(flag)) << text;
    }
  }
}

TEST(SqlEffects, SelectIntoMakesATableExceptInPlpgsql) {
  EXPECT_TRUE(effects_of("select 1 into temp t").has(kTempObjects));
  EXPECT_TRUE(effects_of("do $$ begin execute 'select 1 into temp t'; end $$").has(kTempObjects));
  EXPECT_FALSE(effects_of("do $$ begin select 1 into temp; end $$").has(kTempObjects));
}

TEST(SqlEffects, NamesSettingsInEverySpelling) {
  EXPECT_THAT(
      settings_of(effects_of("set time zone 1; set session schema 'a'; set names 'a'; set role a;"
                             "set local.\"X\" to 1; set session session authorization a;"
                             "select set_config('App.Y'::text, f(1, true), false)")),
      ElementsAre("timezone", "search_path", "client_encoding", "role", "local.x",
                  "session_authorization", "app.y"));
  EXPECT_THAT(effects_of("select set_config($2, $1, false)").setting_arguments,
              ElementsAre(SqlEffects::SettingArgument{2, false, "1"}));
}

TEST(SqlEffects, ANameThatDynamicSqlCompletesIsUntraceable) {
  EXPECT_TRUE(effects_of("do $$ begin execute 'set app.t' || n || '=1'; end $$").has(kUntraceable));
  EXPECT_TRUE(effects_of("do $$ begin execute format('set %I = 1', n); end $$").has(kUntraceable));
}

TEST(SqlEffects, HarmlessCodeNeverPinsForLife) {
  for (const char* sql :
       {"DO $$ BEGIN INSERT INTO ev VALUES ('load'); END $$",
        "DO $$ BEGIN RAISE NOTICE 'Set % rows', 1; END $$",
        "DO $$ BEGIN EXECUTE 'update ev ' || 'set ' || quote_ident('k') || ' = k'; END $$",
        "select set_config('app.' || k, 'v', true::boolean) from ev"}) {
    EXPECT_FALSE(effects_of(sql).has(kLasting)) << sql;
  }
}

bool pins_in_a_block(const std::string& code) {
  return effects_of("do $$ declare q text; begin " + code + "; end $$").has(kLasting);
}

TEST(SqlEffects, StringsThatOnlyResembleCommandsDoNotPin) {
  for (const char* code :
       {"perform note(format('Load %s started', c)); execute q",
        "m := format('Set %s to inactive', c); perform note(m); execute q",
        "m := 'load ' || c; raise notice '%', m; execute q",
        "execute q; return 'Set ' || c || ' to null'",
        "q := 'set ' || c || ' = 1'; execute 'insert into t on conflict do update ' || q",
        "q := 'set (fillfactor = 70)'; execute 'alter table t ' || q",
        "execute concat('update ', t, ' set ', c, ' = 1')",
        "execute format('select set_config(%L, %L, %L)', 'search_path', c, 'false')",
        "execute format('set %2$I = %1$L', f(array[a, b]), 'work_mem')"}) {
    EXPECT_FALSE(pins_in_a_block(code)) << code;
  }
}

TEST(SqlEffects, AComputedCommandPinsHoweverItIsPutTogether) {
  for (const char* code :
       {"m := 'Set ' || c || ' to 1'; q := m; execute q",
        "m := 'Load ' || c; execute case when a then m else q end",
        "m := format('set %I = 1', c); return query execute m",
        "select format('set %I = 1', c) as s into strict r; execute r.s",
        "r.s := 'load ' || c; execute r.s",
        "execute 'update t set n = 1'; q := 'set ' || c || ' = 1'; execute q",
        "execute concat('set ', c, ' = 1')", "execute format('load %L', c)",
        "execute 'select 1; ' || format('set %s = 1', 'app.' || c)",
        "execute format('select set_config(%L, %L, false)', c, 'a')",
        "execute format('select set_config(%L, %L, false)', 'app.' || c, 'a')"}) {
    EXPECT_TRUE(pins_in_a_block(code)) << code;
  }
}

TEST(SqlEffects, ACommandThatIsPassedOnDependsOnWhatGetsIt) {
  for (const char* code : {"perform run(format('SET %I TO %L', c, v))", "n := run('load ' || c)",
                           "select run('set ' || c) into n", "m := 'LOAD ' || c; call run(m)"}) {
    const auto before_executing = [&](const char* text) {
      return effects_of(fmt::format("do $$ begin {}; execute {}; end $$", code, text)).flags;
    };
    const Flags flags = before_executing("'select'");
    EXPECT_EQ((flags | of_handing(flags, kRunsCode)) & kLasting, 0) << code;
    EXPECT_NE(of_handing(flags, kOpaque) & kLasting, 0) << code;
    EXPECT_NE(before_executing("(table jobs)") & kLasting, 0) << code;
  }
}

TEST(SqlEffects, ABlockInAnotherLanguageKeepsItsVariables) {
  EXPECT_TRUE(effects_of("do $$ GD['a'] = 1 $$ language plpython3u").has(kPrivateState));
  EXPECT_TRUE(effects_of("do language 'plperl' $$ $_SHARED{a} = 1 $$").has(kPrivateState));
  EXPECT_FALSE(effects_of("do language plperl $$ my $a = 1 $$").has(kPrivateState));
}

bool calls_f(std::string_view sql) {
  bool found = false;
  effects_of(sql).mentions.for_each([&](Mentions::Use use, std::string_view name) {
    found |= use == Mentions::Use::Call && name == "f";
  });
  return found;
}

TEST(SqlEffects, AnAliasIsNoCall) {
  for (const char* sql :
       {"select from t f(a)", "select from (values (1)) f(a)", "select from g(1) f(a, b)",
        "select cast(1 as int) from s.t as f(a)", "select from g(1) with ordinality f(a, n)",
        "update t set a = 1 from u as f(a)", "with f(a) as (select 1) select",
        "with recursive f(a) as (select 1) select",
        "with z as (select), f(a) as not materialized (values (1)) select"}) {
    EXPECT_FALSE(calls_f(sql)) << sql;
  }
}

TEST(SqlEffects, ACallIsNoAlias) {
  for (const char* sql :
       {"select from t, f(a)", "select from t, f(a) as (b int)", "select from t, lateral f(a) x",
        "select from t, f(a) as materialized (b numeric(3))", "select a, f(a) as b from t",
        "select from g() with ordinality, f(a) as (update int)", "select from t join f(a) on true",
        "select from t join u on a operator(pg_catalog.=) f(a)", "select from t tablesample f(a)",
        "select from t where not f(a)", "select 1 as from, not f(a)", "select cast(a as f(b))",
        "select from rows from (g(a), f(a))", "select from t x(a) cross join s.f(a)"}) {
    EXPECT_TRUE(calls_f(sql)) << sql;
  }
}

TEST(SqlEffects, AColumnNamedLastvalReadsNoSequence) {
  EXPECT_EQ(effects_of("select c.lastval from counters c").flags, 0U);
}

TEST(SqlEffects, ANameIsMentionedByWhereItStands) {
  const std::pair<const char*, const char*> cases[] = {
      {"select a as f from t where b = 1", "r:t "},
      {"select app.LOG_IN(x::d)", "f:log_in s:app ?:d "},
      {"select 1 from a join \"B\" on x, c for update", "r:a r:B r:c "},
      {"select 1 from (a cross join b), s.c order by x, y", "r:a r:b r:c ?:y "},
      {"select 1 from (select x, y from a) t, b", "?:y r:a r:b "},
      {"select json_value(j, '$' returning d)", "f:json_value ?:d "},
      {"insert into t (a) values (f(1))", "i:t f:f "},
      {"update t set a = default", "w:t i:t "},
      {"delete from t", "w:t "},
      {"truncate a, b", "w:a w:b "},
      {"copy t from stdin", "i:t "},
  };
  for (const auto& [sql, expected] : cases) {
    std::string found;
    effects_of(sql).mentions.for_each([&](Mentions::Use use, std::string_view name) {
      found += std::string{static_cast<char>(use), ':'} + std::string(name) + ' ';
    });
    EXPECT_EQ(found, expected) << sql;
  }
}

TEST(SqlEffects, ABackslashInsideACharacterHidesNothing) {
  const std::string sql = "select E'\x95\\'; set a.b = 1; --'";
  for (const char* encoding : {"SJIS", "GBK", "BIG5", "GB18030"}) {
    EXPECT_THAT(settings_of(effects_of(sql, Dialect::of(encoding, "UTF8", true))),
                ElementsAre("a.b"))
        << encoding;
  }
  EXPECT_FALSE(effects_of(sql, Dialect::of("LATIN1", "UTF8", true)).has(kSettings));
}

TEST(LongSql, FindsStateAfterAnyAmountOfData) {
  std::string rows = "insert into t values (0, '')";
  while (rows.size() < 600'000) rows += ", (1, '; listen a; " + std::string(200, 'x') + "')";
  const std::string text = "insert into t values ('" + std::string(600'000, ';') + "x')";
  for (const std::string& data : {rows, text}) {
    for (const std::size_t piece : {4093, 1 << 20}) {
      const auto scan = [piece](const std::string& sql) {
        LongSql scanner;
        for (std::size_t at = 0; at < sql.size(); at += piece) scanner.feed(sql.substr(at, piece));
        return scanner.finish().flags & (kProbed | kLasting);
      };
      EXPECT_EQ(scan(data), 0U);
      EXPECT_EQ(scan(data + "; select pg_advisory_lock(1)"), kAdvisoryLocks);
      EXPECT_EQ(scan(data + "; set a.b = 1"), kUntraceable);
    }
  }
}

TEST(Commands, NameTheDatabaseThatMustBeVacant) {
  EXPECT_EQ(database_to_vacate("DROP DATABASE IF EXISTS \"A\""), "A");
  EXPECT_EQ(database_to_vacate("create database a"), "template1");
  EXPECT_EQ(database_to_vacate("create database a template = B"), "b");
  EXPECT_EQ(database_to_vacate("alter database a rename to b"), "a");
  EXPECT_EQ(database_to_vacate("alter database a set tablespace b"), "a");
  EXPECT_EQ(database_to_vacate("alter database a set work_mem = 1"), std::nullopt);
}

TEST(Commands, OnlyASelfContainedTableThatIsEmptiedTravels) {
  EXPECT_EQ(emptied_temp_table("create temp table T (a int) on commit delete rows"), "t");
  EXPECT_EQ(emptied_temp_table("create temp table t (a int)"), std::nullopt);
  EXPECT_EQ(emptied_temp_table("create temp table t (like u) on commit delete rows"), std::nullopt);
}

TEST(SqlEffects, NestedFormatsDoNotMultiplyTheWork) {
  std::string sql = "execute p";
  std::string pattern;
  for (int copy = 0; copy < 15; ++copy) pattern += "%1$s;";
  for (const char* quote : {"$a$", "$b$", "$c$"}) {
    sql = fmt::format("execute format('{0}', {1}{2}{1})", pattern, quote, sql);
  }
  const auto uses = effects_of("do $$ begin " + sql + "; end $$").statements;
  EXPECT_LT(uses.size(), 2 * sql.size());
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

}  // namespace
}  // namespace cistern

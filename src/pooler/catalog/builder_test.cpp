#include <gmock/gmock.h>

#include "pooler/catalog/node_tree.h"
#include "pooler/catalog/test_support.h"
#include "pooler/sql/scanner.h"

namespace cistern {
namespace {

using namespace catalog_row;
using namespace effect;

SqlEffects resolved(const std::shared_ptr<const Catalog>& catalog, std::string_view sql) {
  SqlEffects effects;
  scan_sql(sql, {}, effects);
  const Knowledge knowledge{.whole = catalog, .current = true};
  EXPECT_TRUE(knowledge.resolve(effects)) << sql;
  return effects;
}

TEST(CatalogBuilder, AWriteDoesWhatItsTriggersChainOfCallsDoes) {
  const auto catalog =
      catalog_of({table("orders"),
                  {'w', "orders", '>', "f", "audit"},
                  function("audit", "BEGIN PERFORM set_actor(); END"),
                  function("set_actor", "BEGIN PERFORM set_config('app.actor', 'a', false); END")});
  const SqlEffects insert = resolved(catalog, "insert into orders values (1)");
  EXPECT_TRUE(insert.has(Fact::Kind::Sets, "app.actor"));
  EXPECT_EQ(insert.culprit_of(effect::kSettings)->name, "set_actor");
  EXPECT_EQ(resolved(catalog, "select * from orders").flags, 0U);
  EXPECT_THAT(catalog->custom_settings, testing::ElementsAre("app.actor"));
  EXPECT_THAT(catalog->stateful, testing::Contains(testing::Field(
                                     &StatefulObject::chain, "orders -> audit() -> set_actor()")));
}

TEST(CatalogBuilder, EveryFunctionInACycleDoesWhatAnyDoes) {
  const auto catalog = catalog_of({function("a", "PERFORM b(); LISTEN c"),
                                   function("b", "PERFORM a(), pg_advisory_lock(1)"),
                                   function("alone", "PERFORM alone()")});
  for (const char* sql : {"select a()", "select b()"}) {
    EXPECT_EQ(resolved(catalog, sql).flags & kProbed, kChannels | kAdvisoryLocks) << sql;
  }
  EXPECT_FALSE(resolved(catalog, "select alone()").has(kProbed));
}

TEST(CatalogBuilder, OnlyAnImmutableFunctionFoldsTheSessionIntoPlans) {
  const auto catalog = catalog_of({function("who", "RETURN current_user"),
                                   {'f', "fixed", 'b', "sql i false", "SELECT who()"},
                                   function("outer_call", "RETURN fixed()")});
  EXPECT_FALSE(resolved(catalog, "select who()").has(kFoldsSession));
  EXPECT_TRUE(resolved(catalog, "select outer_call()").has(kFoldsSession));
}

TEST(CatalogBuilder, OnlyAnInsertAdvancesADefaultsSequence) {
  const auto catalog = catalog_of({table("t"), {'i', "t", 'q', "public", "t_id"}});
  EXPECT_TRUE(resolved(catalog, "insert into t default values")
                  .has(Fact::Kind::Sequence, "public.\"t_id\""));
  EXPECT_FALSE(resolved(catalog, "delete from t").has(kSequences));
}

TEST(CatalogBuilder, AListedFunctionPinsThroughItsCallers) {
  const std::string listed[] = {"log_in"};
  CatalogBuilder builder(listed);
  builder.add(function("start", "PERFORM app.LOG_IN()"));
  const auto catalog = std::make_shared<const Catalog>(std::move(builder).finish());
  EXPECT_TRUE(resolved(catalog, "select start()").has(kPrivateState));
  EXPECT_FALSE(resolved(catalog, "select 1 as log_in").has(kPrivateState));
}

TEST(CatalogBuilder, ATriggerOfInsertsAloneCountsAsDynamic) {
  const auto catalog =
      catalog_of({table("t"), {'i', "t", '>', "f", "hook"}, function("hook", "EXECUTE q")});
  EXPECT_TRUE(catalog->has_dynamic_triggers);
}

TEST(CatalogBuilder, APolicyReadsWhatItAsksAGetterFor) {
  const auto catalog = catalog_of(
      {table("t"),
       {'r', "t", 'n',
        "{FUNCEXPR :funcid 16400 :args ({CONST :consttype 25 :constvalue 5 [ 20 0 0 0 97 ]})}",
        "true\n16400 get"},
       {'f', "get", 'b', "sql s true\n25\nk\n", "select current_setting('app.' || k, true)"}});
  EXPECT_THAT(resolved(catalog, "table t").facts,
              testing::ElementsAre(Fact{Fact::Kind::Reads, true, "app.a"}));
}

TEST(NodeTree, GivesStatefulCallsWithTheirConstants) {
  EXPECT_EQ(
      stateful_calls("{FUNCEXPR :funcid 2078 :args ("
                     "{CONST :consttype 25 :constvalue 7 [ 28 0 0 0 97 46 39 ]} {VAR :varno 1} "
                     "{CONST :consttype 16 :constvalue 1 [ 0 0 0 0 ]}) :location 1}"),
      "select set_config('a.''', x, false);");
  EXPECT_EQ(stateful_calls("{FUNCEXPR :funcid 1574 :args ({VAR :varno 1})}"), "select nextval(x);");
  EXPECT_EQ(stateful_calls("{FUNCEXPR :funcid 1574 :args ({CONST :consttype 2205 })}"), "");
  EXPECT_EQ(stateful_calls("{FUNCEXPR :funcid 870 :args ({VAR :varno 1})}"), "");
}

}  // namespace
}  // namespace cistern

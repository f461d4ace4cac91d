#include "pooler/routing/batch_facts.h"

#include <gtest/gtest.h>

#include "pooler/catalog/test_support.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

using enum WriterReason;

class Batch {
 public:
  Batch& query(std::string_view sql) {
    Writer(bytes_, frontend::kQuery).text(sql);
    return *this;
  }
  Batch& bind(std::string_view sql, std::string_view portal = "") {
    Writer(bytes_, frontend::kParse).text("").text(sql).u16(0);
    Writer(bytes_, frontend::kBind).text(portal).text("").u16(0).u16(0).u16(0);
    return *this;
  }
  Batch& execute(std::string_view portal = "", std::uint32_t rows = 0) {
    Writer(bytes_, frontend::kExecute).text(portal).u32(rows);
    return *this;
  }

  BatchFacts facts(bool in_transaction = false) const {
    using namespace catalog_row;
    const Knowledge known{
        .whole = catalog_of({table("t"),
                             {'r', "s", '=', "S", "false"},
                             function("reads", "BEGIN RETURN (SELECT n FROM t); END"),
                             function("adds", "BEGIN INSERT INTO t VALUES (1); END"),
                             function("atomic", ""),
                             {'F', "atomic", 'w', "", ""}}),
        .current = true};
    ClientSession client;
    client.reported = std::make_shared<Parameters>();
    return BatchFacts::of(bytes_.view(), client, known, nullptr, in_transaction);
  }

 private:
  Buffer bytes_;
};

BatchFacts facts_of(std::string_view sql, bool in_transaction = false) {
  return Batch().query(sql).facts(in_transaction);
}

TEST(BatchFacts, ReadsMeetNoObstacleInEitherProtocol) {
  for (const BatchFacts& facts : {facts_of("table t; select reads()"),
                                  Batch().bind("select reads()").execute("", 1).facts()}) {
    EXPECT_FALSE(facts.obstacle);
    EXPECT_TRUE(facts.reads && facts.repeatable && facts.runs_code && !facts.host_bound);
  }
  EXPECT_TRUE(facts_of("select last_value from s").host_bound);
}

TEST(BatchFacts, WhatMayWriteIsNeitherRoutedNorRepeated) {
  for (const char* sql : {"table t; delete from t", "select adds()", "select atomic()"}) {
    EXPECT_EQ(facts_of(sql).obstacle, Write) << sql;
    EXPECT_FALSE(facts_of(sql).repeatable) << sql;
  }
  EXPECT_EQ(facts_of("select unheard_of()").obstacle, UnknownCode);
  EXPECT_FALSE(facts_of("select unheard_of()").repeatable);
}

TEST(BatchFacts, OnlyAWriteAfterBeginAndBeforeAnyEndCommitsNothing) {
  const auto commits_nothing = [](const BatchFacts& facts) {
    return facts.begins && !facts.may_end;
  };
  EXPECT_TRUE(commits_nothing(facts_of("begin; select adds()")));
  EXPECT_FALSE(commits_nothing(facts_of("begin; select adds(); end")));
  EXPECT_FALSE(commits_nothing(facts_of("select adds(); begin")));
  EXPECT_FALSE(commits_nothing(Batch().bind("begin").bind("select adds()").execute().facts()));
}

TEST(BatchFacts, ATransactionStaysOnAStandbyOnlyWhileItCouldLeave) {
  const BatchFacts opening = facts_of("begin read only; set local a.b = 1; savepoint s; table t");
  EXPECT_FALSE(opening.obstacle);
  EXPECT_EQ(opening.controls, "\n;set local a.b = 1\n;savepoint s");
  EXPECT_TRUE(facts_of("table t; savepoint s", true).obstacle);
  EXPECT_TRUE(facts_of("commit; table t", true).obstacle);
  EXPECT_TRUE(Batch().bind("table t", "p").execute("p").facts(true).obstacle);
  EXPECT_TRUE(Batch().bind("table t").execute("", 1).facts(true).obstacle);
  EXPECT_TRUE(Batch().bind("table t").facts(true).obstacle);
}

TEST(BatchFacts, OnlyAQueryTakesItsTransactionsSnapshot) {
  for (const char* sql : {"", ";", "-- ping", "savepoint s"})
    EXPECT_FALSE(facts_of(sql, true).takes_snapshot) << sql;
  for (const char* sql : {"table t", "; (select 1)", "savepoint s; values (1)"})
    EXPECT_TRUE(facts_of(sql, true).takes_snapshot) << sql;
  EXPECT_TRUE(facts_of("begin read only; table t").takes_snapshot);
}

TEST(BatchFacts, CommentsChooseAndTheSafestWins) {
  EXPECT_FALSE(facts_of("select '/* cistern.route=writer */'").route);
  EXPECT_EQ(facts_of("/* cistern.route=writer */ table t -- cistern.route=standby").route,
            ReadRoute::Writer);
  EXPECT_EQ(facts_of("table t /* cistern.read_consistency='eventual' */").consistency,
            ReadConsistency::Eventual);
  EXPECT_EQ(facts_of("table t /* cistern.read_consistency=evntual */").consistency,
            ReadConsistency::Strong);
}

}  // namespace
}  // namespace cistern

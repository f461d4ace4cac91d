#include <gmock/gmock.h>

#include "pooler/admission/classes.h"
#include "pooler/admission/memory_budget.h"
#include "pooler/admission/tags.h"

namespace cistern {
namespace {

bool has_tag(std::string_view sql, std::string_view key, std::string_view pattern) {
  const auto value = find_tag(sql, key);
  return value && value->is_like(pattern);
}

TEST(Tags, AreFoundInACommentAtEitherEnd) {
  EXPECT_TRUE(has_tag("select 1 /*a='x',route='%2Fp%20q'*/ ;\n", "route", "/p q"));
  EXPECT_TRUE(has_tag(" /* a='it\\'s', b='y' */ select 1", "a", "it's"));
  EXPECT_TRUE(has_tag("select 1 /*a='100%'*/", "a", "100%"));
  EXPECT_TRUE(has_tag("select 1 /*a='export'*/", "a", "ex*"));
  EXPECT_FALSE(has_tag("select 1 /*a='export'*/", "a", "ex"));
  EXPECT_FALSE(has_tag("select 1 /*aa='x'*/", "a", "x"));
  EXPECT_FALSE(has_tag("select '/*a=''x''*/'", "a", "*"));
  for (const char* broken : {"", ";", "/*", "*/", "/*/", "/*a*/", "/*a=*/", "/*a='*/", "/*,,*/"})
    EXPECT_FALSE(has_tag(broken, "a", "*")) << broken;
}

TEST(Classes, TheFirstThatMatchesInEveryRespectIsTaken) {
  const std::vector<ClassConfig> classes = {
      {.name = "both", .users = {"alice", "bob"}, .applications = {"web*"}},
      {.name = "database", .databases = {"app"}}};
  EXPECT_EQ(classify(classes, {"bob", "app", "web 1"}), &classes.front());
  EXPECT_EQ(classify(classes, {"bob", "app", "psql"}), &classes.back());
  EXPECT_EQ(classify(classes, {"carol", "other", "web"}), nullptr);
}

TEST(Classes, OnlyOneWithAShareOfItsOwnJoinsApplications) {
  const Settings settings;
  const auto joins = [&](const ClassConfig& its) {
    return group_for(&its, "a", settings).key == group_for(&its, "b", settings).key;
  };
  EXPECT_TRUE(joins({.name = "c", .weight = 1}));
  EXPECT_TRUE(joins({.name = "c", .max_servers = 2}));
  EXPECT_FALSE(joins({.name = "c", .max_wait = Duration(1)}));
  EXPECT_FALSE(joins({.name = "c", .max_servers = 2, .mode = ClassMode::Warn}));
}

TEST(MemoryBudget, SaysOnceThatItIsOverdrawn) {
  int calls = 0;
  MemoryBudget budget([&] { ++calls; });
  budget.set_limit(1 << 20);
  MemoryAccount account(budget);
  MemoryCharge charge;
  const ClientSession session;
  for (const std::size_t bytes : {1 << 19, 1 << 20}) account.charge(charge, session, bytes);
  EXPECT_EQ(calls, 0);
  for (const std::size_t bytes : {2 << 20, 3 << 20}) account.charge(charge, session, bytes);
  EXPECT_EQ(calls, 1);
  account.release(charge);
  EXPECT_EQ(budget.used(), 0);
}

TEST(MemoryBudget, TheLargestGoUntilTheRestFit) {
  using testing::ElementsAre;
  const std::vector<MemoryHolder> holders = {{1, 10}, {2, 50}, {3, 30}};
  EXPECT_THAT(choose_to_drop(holders, 90), ElementsAre());
  EXPECT_THAT(choose_to_drop(holders, 0), ElementsAre());
  EXPECT_THAT(choose_to_drop(holders, 89), ElementsAre(holders[1]));
  EXPECT_THAT(choose_to_drop(holders, 39), ElementsAre(holders[1], holders[2]));
}

}  // namespace
}  // namespace cistern

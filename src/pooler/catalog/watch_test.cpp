#include "pooler/catalog/watch.h"

#include <gtest/gtest.h>

#include "pooler/catalog/test_support.h"
#include "pooler/wire/writer.h"

namespace cistern {
namespace {

using namespace std::chrono_literals;

class KnowledgeTest : public testing::Test {
 protected:
  bool knows(std::string_view relation) {
    std::shared_ptr<const Knowledge> held;
    store.refresh(held, now);
    Mentions mentions;
    mentions.add(Mentions::Use::Read, relation);
    return held->is_plain(mentions);
  }

  // Answers the watch's next query with a version and a table.
  void answer(std::string_view version, std::string_view table, Duration took = 1ms) {
    ASSERT_TRUE(watch.next_query(now, 17, {}));
    Buffer rows;
    for (const auto& row : {catalog_row::table(table), {'k', "code", '=', version, ""}}) {
      Writer(rows, backend::kDataRow)
          .u16(5)
          .value(std::string_view(&row.kind, 1))
          .value(row.name)
          .value("=")
          .value(row.a)
          .value(row.b);
    }
    watch.on_replies(rows.view(), took, now);
  }

  Time now = Time() + 1h;
  KnowledgeStore store;
  CatalogWatch watch{store};
  std::shared_ptr<const Catalog> with_t = catalog_of({catalog_row::table("t")});
};

TEST_F(KnowledgeTest, WhatNobodyConfirmsStopsCounting) {
  EXPECT_FALSE(knows("t"));
  store.set_whole(with_t, 0, now);
  EXPECT_TRUE(knows("t"));
  EXPECT_FALSE(knows("made_since"));
  now += 3s;
  EXPECT_FALSE(knows("t"));
  store.confirm(0, now);
  EXPECT_TRUE(knows("t"));
}

TEST_F(KnowledgeTest, WhatWasReadBeforeAChangeDoesNotCountAfterIt) {
  store.outdate();
  store.set_whole(with_t, 0, now);
  store.confirm(0, now);
  EXPECT_FALSE(knows("t"));
  store.add_looked_up(*with_t, 0);
  EXPECT_FALSE(knows("t"));
  store.add_looked_up(*with_t, 1);
  EXPECT_TRUE(knows("t"));
}

TEST_F(KnowledgeTest, TheWatchReadsTheCatalogAgainOnlyWhenItsVersionChanges) {
  answer("1", "t");
  EXPECT_TRUE(knows("t"));
  EXPECT_FALSE(watch.next_query(now, 17, {}));
  now = watch.due();
  answer("1", "t");
  EXPECT_EQ(watch.status().loads, 1U);
  now = watch.due();
  answer("2", "u");
  EXPECT_FALSE(knows("t"));
  answer("2", "u");
  EXPECT_TRUE(knows("u"));
  EXPECT_EQ(watch.status().loads, 2U);
}

TEST_F(KnowledgeTest, ASlowAnswerPutsTheNextLookOffOnlyIfTheCatalogIsLarge) {
  const auto looks_at_code_again = [this](std::string_view version) {
    // A change, the load that follows it, and a look that finds none.
    for (int i = 0; i < 3; ++i, now = watch.due()) answer(version, "t", 200ms);
    return watch.next_query(now, 17, {})->sql.contains("'code'");
  };
  EXPECT_TRUE(looks_at_code_again("500 1"));
  EXPECT_FALSE(looks_at_code_again("100000 1"));
}

TEST_F(KnowledgeTest, TheWatchRestsAfterAFailureAndSaysWhy) {
  ASSERT_TRUE(watch.next_query(now, 17, {}));
  watch.on_failure("permission denied", now);
  EXPECT_EQ(watch.status().problem, "permission denied");
  EXPECT_FALSE(watch.next_query(now + 1s, 17, {}));
  now = watch.due();
  answer("1", "t");
  EXPECT_EQ(watch.status().problem, "");
}

}  // namespace
}  // namespace cistern

#include "pooler/catalog/knowledge.h"

#include <gtest/gtest.h>

namespace cistern {
namespace {

class SequenceHolds : public testing::Test {
 protected:
  // Whether inserts still hold their servers after a time in which many holds went unused.
  bool go_on_after(std::chrono::seconds time) {
    for (int i = 0; i < 100; ++i) store_.note_unused_hold();
    now_ += time;
    store_.refresh(held_, now_);
    return store_.should_hold_sequences(*held_);
  }
  KnowledgeStore& store() { return store_; }

 private:
  KnowledgeStore store_;
  std::shared_ptr<const Knowledge> held_;
  Time now_;
};

TEST_F(SequenceHolds, EndSoonAfterALoneRead) {
  EXPECT_FALSE(go_on_after(std::chrono::seconds(1)));
  store().note_sequence_read();
  EXPECT_TRUE(go_on_after(std::chrono::seconds(3)));
  EXPECT_FALSE(go_on_after(std::chrono::seconds(10)));
}

TEST_F(SequenceHolds, GoOnWhileReadsDo) {
  store().note_sequence_read();
  for (int i = 0; i < 10; ++i) {
    store().note_sequence_read();
    EXPECT_TRUE(go_on_after(std::chrono::minutes(9)));
  }
  EXPECT_FALSE(go_on_after(std::chrono::minutes(2)));
}

TEST_F(SequenceHolds, ServeADailyReaderThatHasFailedOnce) {
  store().note_missed_sequence();
  for (int i = 0; i < 3; ++i) {
    EXPECT_TRUE(go_on_after(std::chrono::hours(24)));
    store().note_sequence_read();
  }
  EXPECT_FALSE(go_on_after(std::chrono::hours(26)));
}

}  // namespace
}  // namespace cistern

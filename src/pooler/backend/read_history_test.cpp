#include "pooler/backend/read_history.h"

#include <gtest/gtest.h>

namespace cistern {
namespace {

using namespace std::chrono_literals;

const Time kStart = Time() + 1h;

int runs_until_steady(ReadHistory::Entry entry) {
  int runs = 0;
  for (; !entry.is_steady(); ++runs) entry.note_fast();
  return runs;
}

TEST(ReadHistory, OneSlowRunUndoesManyFastOnes) {
  ReadHistory::Entry entry;
  EXPECT_EQ(runs_until_steady(entry), 8);
  for (int run = 0; run < 20; ++run) entry.note_fast();
  entry.note_slow();
  entry.note_fast();
  EXPECT_FALSE(entry.is_fast());
  EXPECT_EQ(runs_until_steady(entry), 399);
}

TEST(ReadHistory, ThoseOfOnePauseCountOnceAndABadSpellIsForgiven) {
  ReadHistory::Entry entry;
  for (int run = 0; run < 30; ++run) run < 10 ? entry.note_fast() : entry.note_slow();
  EXPECT_EQ(runs_until_steady(entry), 400);
  for (int run = 1; run <= 1000; ++run) run % 100 == 0 ? entry.note_slow() : entry.note_fast();
  EXPECT_EQ(runs_until_steady(entry), 2000);
}

TEST(ReadHistory, TheCostStartsAtARoundTripAndThenFollowsTheBatches) {
  ReadHistory::Entry entry;
  entry.note_round_trip(900us, kStart);
  EXPECT_EQ(entry.cost(), 900us);
  for (int run = 0; run < 60; ++run) entry.note_cost(30us);
  EXPECT_LT(entry.cost(), 40us);
}

TEST(ReadHistory, AServerThatHasMovedAwayIsNotTakenForACrowdedOneForEver) {
  ReadHistory::Entry entry;
  entry.note_round_trip(100us, kStart);
  EXPECT_EQ(entry.note_round_trip(2100us, kStart + 40s), 2ms);
  EXPECT_EQ(entry.note_round_trip(2100us, kStart + 80s), 0ms);
}

TEST(ReadHistory, ACollisionForgetsTheOlder) {
  ReadHistory history;
  history.find_or_add(5);
  EXPECT_NE(history.find(5), nullptr);
  history.find_or_add(5 + 4093);
  EXPECT_EQ(history.find(5), nullptr);
}

}  // namespace
}  // namespace cistern

#include "pooler/pool/pool.h"

#include <gtest/gtest.h>

#include "pooler/pool/quota.h"

namespace cistern {
namespace {

using namespace std::chrono_literals;
using To = Pool::Return::To;

class PoolTest : public testing::Test {
 protected:
  Pool::Checkout ask(Waiter& waiter, int worker, Duration waited = {}, Pool::Wish wish = {}) {
    waiter.worker_index = worker;
    waiter.since = now - waited;
    return pool.checkout(waiter, wish, now);
  }

  Time now = Time() + 1h;
  Pool pool{2};
  PooledServer first{.id = 1};
  PooledServer second{.id = 2};
  Waiter early;
  Waiter late;
};

TEST_F(PoolTest, LendsTheLastServerUsedUnlessAnotherSuitsBetter) {
  first.settings_hash = 7;
  for (const auto& [wish, expected] :
       {std::pair(Pool::Wish{}, &second), std::pair(Pool::Wish{.settings_hash = 7}, &first),
        std::pair(Pool::Wish{.server = 1}, &first)}) {
    pool.give_back(first, now);
    pool.give_back(second, now);
    EXPECT_EQ(ask(early, 0, {}, wish).server, expected);
    pool.try_checkout(now);
  }
}

TEST_F(PoolTest, AServerThatAClientAwaitsIsLentLastForAWhile) {
  const auto choice = [this](Duration idle) {
    pool.give_back(first, now - idle);
    pool.give_back(second, now - idle);
    const PooledServer* chosen = pool.try_checkout(now);
    pool.try_checkout(now);
    return chosen;
  };
  second.awaited = true;
  EXPECT_EQ(choice(1ms), &first);
  EXPECT_EQ(choice(1s), &second);
  first.awaited = true;
  EXPECT_EQ(choice(1ms), &first);
}

TEST_F(PoolTest, AServerGoesToTheWorkerWithTheLongestWait) {
  ask(late, 0, 1ms);
  ask(early, 1, 2ms);
  EXPECT_EQ(pool.pass_on(first, 0, now), nullptr);
  const Pool::Return next = pool.give_back(first, now);
  EXPECT_EQ(next.to, To::Worker);
  EXPECT_EQ(pool.claim(next.worker, first, now), &early);
}

TEST_F(PoolTest, AWaiterOnThisWorkerGoesFirstWhenTheWaitsAreClose) {
  ask(late, 0, 95us);
  ask(early, 1, 100us);
  EXPECT_EQ(pool.pass_on(first, 0, now), &late);
}

TEST_F(PoolTest, TwoServersAreNotPromisedToOneWaiter) {
  ask(early, 1);
  EXPECT_EQ(pool.give_back(first, now).to, To::Worker);
  EXPECT_EQ(pool.give_back(second, now).to, To::Idle);
}

TEST_F(PoolTest, AWaiterMayLeaveWhileItsServerIsOnTheWay) {
  ask(early, 1);
  pool.give_back(first, now);
  pool.withdraw(early);
  EXPECT_EQ(pool.claim(1, first, now), nullptr);
}

bool picks_first(const Waiter&, const PooledServer& server) { return server.id == 1; }

TEST_F(PoolTest, AWaiterThatPicksPassesOverOtherIdleServers) {
  early.picks = late.picks = picks_first;
  pool.give_back(first, now);
  pool.give_back(second, now);
  EXPECT_EQ(ask(early, 0).server, &first);
  const Pool::Checkout checkout = ask(late, 0, 1ms);
  EXPECT_EQ(checkout.server, nullptr);
  EXPECT_TRUE(checkout.ask_for_more);
  EXPECT_EQ(pool.census().longest_pick, late.since);
}

TEST_F(PoolTest, AWaiterThatPicksHoldsNobodyUp) {
  early.picks = picks_first;
  ask(early, 0, 2ms);
  ask(late, 0, 1ms);
  EXPECT_EQ(pool.pass_on(second, 0, now), &late);
  EXPECT_EQ(pool.give_back(second, now).to, To::Idle);
  EXPECT_EQ(pool.pass_on(first, 0, now), &early);
}

TEST_F(PoolTest, AServerGoesToThePromisedWaiterThatAcceptsIt) {
  early.picks = picks_first;
  ask(early, 0, 2ms);
  ask(late, 0, 1ms);
  EXPECT_EQ(pool.give_back(second, now).to, To::Worker);
  EXPECT_EQ(pool.claim(0, second, now), &late);
}

TEST_F(PoolTest, OnlyTheFirstWaiterAsksForMoreServers) {
  EXPECT_TRUE(ask(early, 0).ask_for_more);
  EXPECT_FALSE(ask(late, 1).ask_for_more);
}

TEST_F(PoolTest, AServerBeingCheckedCountsAgainstItsWaiter) {
  pool.set_rules({.check_delay = 30s});
  pool.give_back(first, now - 31s);
  const Pool::Checkout checkout = ask(early, 0);
  EXPECT_EQ(checkout.server, &first);
  EXPECT_TRUE(checkout.queued);
  EXPECT_FALSE(pool.census().needs_server());
}

TEST_F(PoolTest, APausedPoolKeepsNothingThatComesBack) {
  pool.set_rules({.paused = true});
  ask(early, 0);
  EXPECT_EQ(pool.pass_on(first, 0, now), nullptr);
  EXPECT_EQ(pool.give_back(first, now).to, To::Control);
}

TEST(Quota, AClosingConnectionStillCounts) {
  Quota quota{.cap = 1};
  {
    Permit permit({&quota});
    permit.begin_closing();
    const Permit moved = std::move(permit);
    EXPECT_FALSE(quota.has_room());
  }
  EXPECT_TRUE(quota.has_room());
  EXPECT_EQ(quota.closing, 0);
}

TEST(Quota, ListenersLeaveRoomForTransactions) {
  EXPECT_FALSE(Quota{.cap = 1}.allows_listeners(1));
  EXPECT_TRUE(Quota{.cap = 2}.allows_listeners(1));
  EXPECT_TRUE(Quota{.cap = 5}.allows_listeners(3));
  EXPECT_FALSE(Quota{.cap = 5}.allows_listeners(4));
  EXPECT_TRUE(Quota{}.allows_listeners(100));
}

}  // namespace
}  // namespace cistern

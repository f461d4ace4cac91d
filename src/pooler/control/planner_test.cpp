#include "pooler/control/planner.h"

#include <gmock/gmock.h>

namespace cistern {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;
using testing::StrEq;
using enum Growth::Step;

constexpr Time kNow = Time() + 1h;

// A pool of 4 that has `servers`, all busy, and a client that has just begun to wait.
PoolFacts waited_for(int servers) {
  return {.own = {.cap = 4, .used = servers},
          .reserve_timeout = 5s,
          .census = {.waiting = 1, .longest_wait = kNow},
          .can_dial = true,
          .hosts = {{.use = {.usable = true, .has_room = true}}}};
}

IdleServer idle_for(std::uint64_t id, Duration idle, std::size_t host = 0) {
  return {.id = id, .host = host, .connected_at = kNow - 10min, .idle_since = kNow - idle};
}

auto closes(std::uint64_t server, const char* reason) {
  return AllOf(Field(&Closing::server, server), Field(&Closing::reason, StrEq(reason)));
}

TEST(Growth, APoolOpensServersUpToItsSize) {
  EXPECT_EQ(plan_growth(waited_for(3), kNow).step, Open);
  EXPECT_EQ(plan_growth(waited_for(4), kNow).step, None);
}

TEST(Growth, NothingIsOpenedForAWaiterWhoseServerIsOnItsWayBack) {
  PoolFacts pool = waited_for(1);
  pool.census.returning = 1;
  EXPECT_EQ(plan_growth(pool, kNow).step, None);
}

TEST(Growth, NothingIsOpenedWhileThePoolCannotDial) {
  PoolFacts pool = waited_for(0);
  pool.can_dial = false;
  EXPECT_EQ(plan_growth(pool, kNow).step, None);
}

TEST(Growth, TheReserveOpensOnlyAfterItsTimeout) {
  PoolFacts pool = waited_for(4);
  pool.reserve = 1;
  EXPECT_EQ(plan_growth(pool, kNow + 4s).step, None);
  EXPECT_TRUE(plan_growth(pool, kNow + 5s).uses_reserve);
  pool.own.used = 5;
  EXPECT_EQ(plan_growth(pool, kNow + 5s).step, None);
}

TEST(Growth, PinnedServersAreReplacedUpToTheirLimitAndNeverPastACap) {
  PoolFacts pool = waited_for(5);
  pool.pinned = 4;
  pool.max_pinned = 2;
  EXPECT_EQ(plan_growth(pool, kNow).step, Open);
  pool.database = {.cap = 5, .used = 5};
  EXPECT_EQ(plan_growth(pool, kNow).step, MakeRoom);
  pool.own.used = 6;
  EXPECT_EQ(plan_growth(pool, kNow).step, None);
}

TEST(Growth, OnlyAPoolThatWouldNeverBeServedInsistsOnRoom) {
  for (const int servers : {0, 1}) {
    PoolFacts pool = waited_for(servers);
    pool.user = {.cap = 3, .used = 3};
    const Growth growth = plan_growth(pool, kNow);
    EXPECT_EQ(growth.full, Growth::Scope::User);
    EXPECT_EQ(growth.insists, servers == 0);
  }
}

TEST(Growth, TheMinimumIsFilledOnlyFromSpareRoom) {
  PoolFacts pool = waited_for(1);
  pool.census = {};
  pool.minimum = 2;
  EXPECT_EQ(plan_growth(pool, kNow).step, Open);
  pool.hosts[0].budget = {.cap = 1, .used = 1};
  EXPECT_EQ(plan_growth(pool, kNow).step, None);
}

TEST(Growth, OneLoginLearnsAHostsBudgetBeforeAnyOther) {
  PoolFacts pool = waited_for(0);
  pool.hosts[0].learning_budget = true;
  const Growth growth = plan_growth(pool, kNow);
  EXPECT_EQ(growth.step, MakeRoom);
  EXPECT_EQ(growth.full, Growth::Scope::None);
}

TEST(Growth, AListenerLeavesAPoolOfOneItsServer) {
  PoolFacts pool = waited_for(1);
  pool.own = {.cap = 1, .used = 1, .listeners = 1};
  EXPECT_EQ(plan_growth(pool, kNow).step, Open);
}

TEST(Growth, ReplicationTakesThePlaceOfOneOfThePoolsOwn) {
  PoolFacts pool = waited_for(4);
  pool.wants_replication = true;
  EXPECT_EQ(plan_growth(pool, kNow).full, Growth::Scope::Pool);
}

TEST(Growth, WithNoUsableHostItSaysSo) {
  PoolFacts pool = waited_for(0);
  pool.hosts[0].use.usable = false;
  EXPECT_EQ(plan_growth(pool, kNow).step, NoHost);
}

TEST(Growth, AFullPoolReplacesAServerThatAWaiterHasTurnedDown) {
  PoolFacts pool = waited_for(4);
  pool.census.longest_pick = kNow;
  EXPECT_EQ(plan_growth(pool, kNow).replace, Growth::Replace::No);
  EXPECT_EQ(plan_growth(pool, kNow + 20ms).replace, Growth::Replace::BusyServer);
  pool.census.idle = 1;
  EXPECT_EQ(plan_growth(pool, kNow).replace, Growth::Replace::IdleServer);
}

TEST(Recovery, AServerThatHasWorkedIsWaitedForUntilTheLimit) {
  FailedRound round{
      .fault = Fault::Restarting, .has_worked = true, .login_retry = 15s, .restart_wait = 30s};
  const Recovery first = plan_recovery(round, kNow);
  EXPECT_TRUE(first.rides_out);
  EXPECT_EQ(first.retry_at, kNow + 100ms);
  round.down_since = first.down_since;
  const Recovery last = plan_recovery(round, kNow + 30s);
  EXPECT_TRUE(last.refuses_newcomers);
  EXPECT_FALSE(last.refuses_waiters);
  EXPECT_EQ(last.retry_at, kNow + 45s);
}

TEST(Recovery, ARejectedLoginFailsEveryoneUnlessAServerStillWorks) {
  FailedRound round{.fault = Fault::Rejected, .has_worked = true};
  EXPECT_TRUE(plan_recovery(round, kNow).refuses_waiters);
  round.can_serve = true;
  EXPECT_FALSE(plan_recovery(round, kNow).refuses_newcomers);
}

TEST(Shrink, IdleServersTimeOutDownToTheMinimum) {
  PoolFacts pool = waited_for(3);
  pool.minimum = 2;
  const std::vector idle{idle_for(1, 9s), idle_for(2, 8s), idle_for(3, 1s)};
  EXPECT_THAT(plan_shrink(pool, {.idle_timeout = 5s}, idle, kNow).idle,
              ElementsAre(closes(1, "server idle timeout")));
  EXPECT_EQ(plan_shrink(pool, {.lifetime = 10min}, idle, kNow).idle.size(), 3);
}

TEST(Shrink, ALoweredLimitTakesIdleServersFirstAndThenBusyOnes) {
  const std::vector idle{idle_for(1, 0s)};
  EXPECT_FALSE(plan_shrink(waited_for(5), {}, idle, kNow).over_limit);
  const Shrink shrink = plan_shrink(waited_for(6), {}, idle, kNow);
  EXPECT_THAT(shrink.idle, ElementsAre(closes(1, "too many servers in the pool")));
  EXPECT_TRUE(shrink.over_limit);
  EXPECT_THAT(plan_shrink(waited_for(6), {.allowance = 2}, idle, kNow).idle, IsEmpty());
}

TEST(Shrink, AReaderWithMoreThanItsShareGivesOneUp) {
  PoolFacts pool = waited_for(3);
  pool.balances = true;
  pool.hosts = {{.use = {true, true, 0}}, {.use = {true, true, 3}}};
  const std::vector idle{idle_for(7, 0s, 1)};
  EXPECT_THAT(plan_shrink(pool, {.may_rebalance = true}, idle, kNow).idle,
              ElementsAre(closes(7, "rebalancing readers")));
  EXPECT_TRUE(plan_shrink(pool, {.may_rebalance = true}, {}, kNow).rebalances);
}

TEST(Eviction, TheLongestIdleServerGoesAndOnlyOneAtATime) {
  const std::vector<Holder> holders{{3, 3}, {1, 1, idle_for(5, 1s)}, {1, 1, idle_for(6, 2s)}};
  EXPECT_EQ(plan_eviction({}, holders, false, {}), (Eviction{2, 6}));
  EXPECT_EQ(plan_eviction({.closing = 1}, holders, true, {}), std::nullopt);
}

TEST(Eviction, ABusyServerIsTakenFromWhoeverHasMostThatWillComeBack) {
  const std::vector<Holder> holders{{3, 0}, {2, 2}, {1, 1}};
  EXPECT_EQ(plan_eviction({}, holders, false, {}), std::nullopt);
  EXPECT_EQ(plan_eviction({}, holders, true, {}), Eviction{1});
  EXPECT_EQ(plan_eviction({}, holders, false, 2), Eviction{1});
  EXPECT_EQ(plan_eviction({}, std::span(holders).first(1), true, {}), std::nullopt);
}

TEST(Trim, AHostOverItsBudgetLosesIdleServersAndThenBusyOnes) {
  const std::vector<HostShare> shares{{0, {idle_for(1, 0s)}}, {}, {}};
  const auto trims = plan_trim({.excess = 2, .idle_allowed = 9}, shares, kNow);
  EXPECT_THAT(trims[0].idle, ElementsAre(closes(1, "over its host's budget of connections")));
  EXPECT_THAT(trims, ElementsAre(Field(&Trim::reclaims, true), Field(&Trim::reclaims, false),
                                 Field(&Trim::reclaims, false)));
}

TEST(Trim, UnusedServersBeyondTheIdleShareGoButNotBelowAMinimum) {
  const std::vector<HostShare> shares{{0, {idle_for(1, 9s)}},
                                      {3, {idle_for(2, 9s), idle_for(3, 9s), idle_for(4, 1s)}}};
  const auto trims = plan_trim({.idle_allowed = 2, .idle_delay = 5s}, shares, kNow);
  EXPECT_THAT(trims[0].idle, IsEmpty());
  EXPECT_THAT(trims[1].idle, ElementsAre(closes(2, "over max_idle_connections_percent")));
}

}  // namespace

}  // namespace cistern

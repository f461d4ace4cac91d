#include <gtest/gtest.h>

#include <deque>
#include <map>

#include "pooler/pool/pool.h"

namespace cistern {
namespace {

using namespace std::chrono_literals;

// Clients that each ask again and again, and keep a server for as long as their group's work takes.
class FairShareTest : public testing::Test {
 protected:
  struct Work {
    GroupSpec group;
    Duration length;
    Duration pause{};  // between a client's requests
    int served = 0;
    Duration longest_wait{};
  };
  struct Asker : Waiter {
    Work* work = nullptr;
  };

  void open(int count) {
    while (count-- > 0) pool.give_back(servers.emplace_back(), now);
  }

  Work& add(Work work, int clients) {
    work.group.key = works.size() + 1;
    Work& added = works.emplace_back(work);
    for (int i = 0; i < clients; ++i) {
      Asker& asker = askers.emplace_back();
      asker.work = &added;
      events.emplace(now + i * 1ms, [this, &asker] { ask(asker); });
    }
    return added;
  }

  // Counts only what happens within it.
  void run(Duration length) {
    for (Work& work : works) work.served = 0, work.longest_wait = {};
    const Time end = now + length;
    while (!events.empty() && events.begin()->first <= end) {
      const auto event = events.extract(events.begin());
      now = event.key();
      event.mapped()();
      while (PooledServer* server = pool.take_for_waiter(now)) give_back(*server);
    }
    now = end;
  }

  static double time_of(const Work& work) { return work.served * Seconds(work.length).count(); }

  Time now = Time() + 1h;
  Pool pool{1};

 private:
  void ask(Asker& asker) {
    asker.since = now;
    if (auto* server = pool.checkout(asker, {.group = &asker.work->group}, now).server)
      use(asker, *server);
  }

  void use(Asker& asker, PooledServer& server) {
    Work& work = *asker.work;
    ++work.served;
    work.longest_wait = std::max(work.longest_wait, elapsed(asker.since, now));
    server.loan.used = true;
    events.emplace(now + work.length, [this, &server] { give_back(server); });
    events.emplace(now + work.length + work.pause, [this, &asker] { ask(asker); });
  }

  void give_back(PooledServer& server) {
    if (pool.give_back(server, now).to == Pool::Return::To::Worker)
      use(static_cast<Asker&>(*pool.claim(0, server, now)), server);
  }

  std::deque<PooledServer> servers;
  std::deque<Work> works;
  std::deque<Asker> askers;
  std::multimap<Time, std::function<void()>> events;
};

TEST_F(FairShareTest, GroupsShareServerTimeWhateverTheirClientsAndLengths) {
  open(4);
  const Work& many = add({.length = 20ms}, 100);
  const Work& few = add({.length = 5ms}, 5);
  run(2s);
  run(10s);
  EXPECT_NEAR(time_of(many), 20, 1);
  EXPECT_NEAR(time_of(few), 20, 1);
}

TEST_F(FairShareTest, WeightsHoldEvenWithOneServer) {
  open(1);
  const Work& heavy = add({.group = {.weight = 3}, .length = 10ms}, 5);
  const Work& light = add({.length = 10ms}, 5);
  run(10s);
  EXPECT_NEAR(time_of(heavy) / time_of(light), 3, 0.1);
}

TEST_F(FairShareTest, GroupsOfVeryLongWorkShareTheServers) {
  open(20);
  const Work& first = add({.length = 30s}, 100);
  run(100s);
  const Work& second = add({.length = 7s}, 30);
  run(60s);
  run(900s);
  EXPECT_NEAR(time_of(first) / time_of(second), 1, 0.35);
}

TEST_F(FairShareTest, ShortWorkDoesNotWaitBesideABatchJobThatKeepsMostOfItsRate) {
  open(20);
  const Work& batch = add({.length = 500ms}, 60);
  run(5s);
  run(5s);
  const int alone = batch.served;
  EXPECT_EQ(alone, 200);
  const Work& web = add({.length = 500us, .pause = 2ms}, 8);
  run(1s);
  run(5s);
  EXPECT_LE(web.longest_wait, 1ms);
  EXPECT_GE(batch.served, alone * 85 / 100);
}

TEST_F(FairShareTest, OneOldLoanDoesNotHoldUpTheShortWorkOfItsGroup) {
  open(5);
  add({.length = 30ms}, 12);
  const Work& web = add({.length = 1ms, .pause = 100ms}, 1);
  PooledServer pinned;
  pool.begin_loan(pinned, web.group, now);
  run(3s);
  run(5s);
  EXPECT_GT(web.served, 30);
  EXPECT_LE(web.longest_wait, 40ms);
}

TEST_F(FairShareTest, TheLightestGroupDoesNotStarve) {
  open(2);
  add({.group = {.weight = 1000}, .length = 10ms}, 10);
  const Work& light = add({.length = 1s}, 1);
  run(30s);
  EXPECT_LE(light.longest_wait, 2100ms);
  EXPECT_GE(light.served, 9);
}

TEST_F(FairShareTest, AGroupIsNotPunishedForHavingBeenAlone) {
  open(4);
  const Work& early = add({.length = 50ms}, 10);
  run(60s);
  const Work& late = add({.length = 50ms}, 10);
  run(2s);
  EXPECT_NEAR(time_of(early), time_of(late), 0.5);
}

TEST_F(FairShareTest, WaitersThatALimitHoldsBackAskForNoServer) {
  open(2);
  add({.group = {.max_servers = 2}, .length = 1s}, 5);
  run(100ms);
  EXPECT_EQ(pool.census().waiting, 3);
  EXPECT_FALSE(pool.census().needs_server());

  add({.length = 1s}, 1);
  run(100ms);
  EXPECT_TRUE(pool.census().needs_server());
  pool.set_limit(2);
  EXPECT_FALSE(pool.census().needs_server());
}

TEST_F(FairShareTest, APoolLendsNoMoreThanItsLimit) {
  open(10);
  pool.set_limit(3);
  const Work& work = add({.length = 10ms}, 20);
  run(1s);
  EXPECT_NEAR(time_of(work), 3, 0.1);
}

TEST_F(FairShareTest, WaitsCountAgainOnlyAWhileAfterAnOutage) {
  pool.set_outage(true, now);
  EXPECT_EQ(pool.steady_since(), kNever);
  pool.set_outage(false, now + 1min);
  pool.set_outage(false, now + 2min);
  EXPECT_EQ(pool.steady_since(), now + 1min + 1s);
}

}  // namespace
}  // namespace cistern

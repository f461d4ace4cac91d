#include "pooler/sizing/search.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>
#include <random>

#include "pooler/sizing/safeguards.h"

namespace cistern {
namespace {

using namespace std::chrono_literals;

// Transactions a second, by the servers that are in use on the whole database.
using Load = double (*)(double servers);

struct Point {
  double servers;
  double rate;
};

// Straight on logarithmic scales, through measured rates and beyond them.
double through(double servers, std::initializer_list<Point> points) {
  const Point* from = points.begin();
  while (from + 2 != points.end() && from[1].servers < servers) ++from;
  const double share =
      std::log(servers / from->servers) / std::log(from[1].servers / from->servers);
  return from->rate * std::pow(from[1].rate / from->rate, share);
}

// TPC-B at scale 1, pgbench -S and pg_sleep(0.005), as measured on two cores and on one.
double hot_rows(double servers) {
  return through(servers, {{1, 650}, {4, 985}, {20, 787}, {90, 553}});
}
double short_reads(double servers) {
  return through(servers, {{1, 6'900}, {4, 10'443}, {20, 12'884}, {90, 9'238}});
}
double waits(double servers) { return std::min(servers / 0.0054, 11'500.0); }
double hot_rows_on_one(double servers) {
  return through(servers, {{1, 600}, {4, 795}, {8, 795}, {20, 725}, {90, 605}});
}
double short_reads_on_one(double servers) {
  return through(servers, {{4, 7'100}, {8, 10'280}, {20, 13'100}, {30, 13'200}, {90, 11'000}});
}
double waits_on_one(double servers) {
  return through(servers,
                 {{4, 735}, {20, 3'500}, {45, 6'000}, {60, 6'650}, {90, 6'600}, {140, 6'050}});
}
double long_waits(double servers) { return servers / 0.2; }
double eight_cores(double servers) { return 1000 * std::min(servers, 8.0); }

constexpr int kCeiling = 87;

double best_rate(Load load) {
  double best = 0;
  for (int servers = 1; servers <= kCeiling; ++servers) best = std::max(best, load(servers));
  return best;
}

// Pools on one database, which serves each by its share of the servers in use. Servers take time to
// open, and far longer once it is busy. Its speed varies from tick to tick. With an odd seed it
// varies more, and every few seconds it nearly stops for a moment.
class Model {
 public:
  struct Member {
    SizeSearch search{20};
    double clients = 200;
    Duration clock_error{};
    GroupReport group{.waiting = 1};
    double open = 1;
    double finished = 0;
  };

  explicit Model(unsigned seed, std::size_t count = 1)
      : pools(count),
        is_noisy_(seed % 2 == 1),
        chance_(seed),
        now_(Time() + 1h + 37 * seed * kSizingTick) {}

  // Returns the rate of all pools together.
  double run(Load load, Duration length) {
    double total = 0;
    const auto ticks = length / kSizingTick;
    for (auto left = ticks; left > 0; --left) total += tick(load);
    return total / static_cast<double>(ticks);
  }

  std::vector<Member> pools;
  int ceiling = kCeiling;
  double fixed_servers = 0;  // that a further pool keeps busy

 private:
  static double busy(const Member& pool) {
    return std::min({pool.open, pool.clients, static_cast<double>(pool.search.limit)});
  }

  double tick(Load load) {
    double all = fixed_servers;
    for (const Member& pool : pools) all += busy(pool);
    const double noise = static_cast<double>(chance_() % 1000) / 1000 - 0.5;
    if (is_noisy_ && chance_() % 80 == 0) hiccup_ = 1 + static_cast<int>(chance_() % 3);
    const double rate =
        load(all) * (1 + (is_noisy_ ? 0.35 : 0.2) * noise) * (hiccup_ > 0 ? 0.3 : 1);
    hiccup_ = std::max(hiccup_ - 1, 0);
    const double logins = load(1.2 * all) > 1.15 * load(all) ? 1.5 : 0.6;
    now_ += kSizingTick;
    fixed_.totals.finished +=
        std::llround(rate * fixed_servers / all * Seconds(kSizingTick).count());
    fixed_.totals.server_time += Seconds(kSizingTick) * fixed_servers;
    for (Member& pool : pools) {
      GroupTotals& totals = pool.group.totals;
      pool.finished += rate * busy(pool) / all * Seconds(kSizingTick).count();
      const auto more = static_cast<std::uint64_t>(pool.finished) - totals.finished;
      pool.group.waiting = static_cast<int>(pool.clients - busy(pool));
      totals.served += more;
      totals.finished += more;
      totals.delayed += pool.group.waiting > 0 ? more : 0;
      totals.server_time += Seconds(kSizingTick) * busy(pool);
      const bool is_opening = pool.open < std::min(pool.clients, std::round(pool.search.size));
      // Those that it no longer needs are closed sooner than they would be.
      pool.open = is_opening ? pool.open + logins
                             : std::min(pool.open,
                                        std::max(pool.open * 0.98, std::round(pool.search.size)));
      const Duration time_of_day = elapsed(Time(), now_) + pool.clock_error;
      const SearchFacts facts{.now = now_,
                              .time_of_day = time_of_day,
                              .groups = {pool.group},
                              .bystanders = fixed_,
                              .ceiling = ceiling,
                              .is_opening = is_opening};
      pool.search = continue_search(std::move(pool.search), facts, 20);
    }
    return load(all);
  }

  const bool is_noisy_;
  std::mt19937 chance_;
  Time now_;
  GroupReport fixed_;
  int hiccup_ = 0;  // the ticks that are left of one
};

// The share of the best rate that it has from eight seconds after the change, at worst but for a
// tenth of the runs.
double share_after_change(Load from, Load to, std::size_t pools) {
  constexpr unsigned kSeeds = 20;
  std::vector<double> shares;
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    Model model(seed, pools);
    model.ceiling = 300;
    model.run(from, 10s);
    model.run(to, 8s);
    shares.push_back(model.run(to, 3s) / best_rate(to));
  }
  std::ranges::sort(shares);
  return shares[kSeeds / 10];
}

TEST(SizeSearch, ComesNearTheBestSizeWithinEightSecondsOfAChangeOfLoad) {
  const std::vector<Load> loads = {hot_rows,        short_reads,        waits,
                                   hot_rows_on_one, short_reads_on_one, waits_on_one};
  for (std::size_t from = 0; from < loads.size(); ++from) {
    for (std::size_t to = from / 3 * 3; to < from / 3 * 3 + 3; ++to)
      EXPECT_GE(share_after_change(loads[from], loads[to], 1), 0.9) << from << " to " << to;
  }
}

TEST(SizeSearch, TwoInstancesFollowAChangeOfLoadTogether) {
  EXPECT_GE(share_after_change(waits_on_one, hot_rows_on_one, 2), 0.9);
  EXPECT_GE(share_after_change(hot_rows_on_one, waits_on_one, 2), 0.9);
}

TEST(SizeSearch, OneSlowTrialDoesNotUndoASmallSize) {
  for (unsigned seed = 0; seed < 20; seed += 2) {
    Model model(seed);
    model.run(hot_rows, 20s);
    model.run([](double servers) { return hot_rows(servers) / 10; }, 12 * kSizingTick);
    for (int ticks = 0; ticks < 40; ++ticks) {
      model.run(hot_rows, kSizingTick);
      ASSERT_NE(model.pools[0].search.reason, SizeSearch::Reason::Speedup) << seed;
    }
  }
}

TEST(SizeSearch, FindsASharpKnee) {
  Model model(1);
  model.run(eight_cores, 10s);
  EXPECT_GE(model.run(eight_cores, 30s), 0.93 * best_rate(eight_cores));
  EXPECT_LE(model.pools[0].search.size, 20);
}

TEST(SizeSearch, RestsAtTheCeilingWithFewTrials) {
  Model model(1);
  model.run(long_waits, 40s);
  EXPECT_GE(model.run(long_waits, 60s), 0.93 * best_rate(long_waits));
  EXPECT_EQ(model.pools[0].search.reason, SizeSearch::Reason::Ceiling);
}

// The mean of the pools' sizes together, once they have settled.
double servers_of(std::size_t pools, Load load, Duration clock_error) {
  Model model(3, pools);
  model.pools[0].search.size = 60;
  for (std::size_t i = 0; i < pools; ++i) model.pools[i].clock_error = i * clock_error;
  model.run(load, 60s);
  double servers = 0;
  for (int second = 0; second < 60; ++second) {
    model.run(load, 1s);
    for (const Model::Member& pool : model.pools) servers += pool.search.size / 60;
  }
  return servers;
}

TEST(SizeSearch, NeighboursDoNotOutbidEachOtherWhileTheirClocksAgree) {
  for (const std::size_t pools : {2, 4}) {
    for (const Load load : {hot_rows, eight_cores}) {
      EXPECT_LE(servers_of(pools, load, 10ms), 20 * pools);
      EXPECT_GE(servers_of(pools, load, 10s), 40 * pools);
    }
  }
}

// The mean size beside a pool that keeps 20 servers busy.
double size_beside_a_fixed_pool(Load load) {
  constexpr unsigned kSeeds = 10;
  double size = 0;
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    Model model(seed);
    model.ceiling = 300;
    model.fixed_servers = 20;
    model.run(load, 20s);
    for (int second = 0; second < 30; ++second) {
      model.run(load, 1s);
      size += model.pools[0].search.size / 30 / kSeeds;
    }
  }
  return size;
}

TEST(SizeSearch, APoolOfAFixedSizeIsNeitherCrowdedOutNorGivenEverything) {
  EXPECT_NEAR(size_beside_a_fixed_pool(eight_cores), 30, 10);
  EXPECT_GE(size_beside_a_fixed_pool(waits), 55);
}

TEST(SizeSearch, APoolWithNoQueueIsLeftAlone) {
  Model model(1);
  model.pools[0].clients = model.pools[0].open = 15;
  for (int ticks = 0; ticks < 200; ++ticks) {
    model.run(hot_rows, ticks == 0 ? 2s : kSizingTick);
    ASSERT_EQ(model.pools[0].search.limit, 20);
  }
}

TEST(SizeSearch, ASmallSizeIsGivenUpWhenTheQueueHasGone) {
  Model model(1);
  model.run(hot_rows, 20s);
  model.pools[0].clients = 1;
  model.run(hot_rows, 30s);
  EXPECT_EQ(model.pools[0].search.limit, 20);
}

TEST(Throughput, LongWorkIsNotHiddenByManyShortRequests) {
  const auto period = [](std::uint64_t batch_servers) {
    const std::vector<GroupReport> after = {
        {.totals = {.finished = 10'000, .server_time = 0.1s}},
        {.key = 1, .totals = {.finished = batch_servers, .server_time = Seconds(batch_servers)}}};
    return Throughput({}, after, 1s);
  };
  EXPECT_NEAR(period(15).gain_over(period(10)).value_or(0), 1, 0.05);
  EXPECT_EQ(period(11).gain_over(period(10)), std::nullopt);
}

TEST(Stall, AddsServersEverMoreSlowlyUntilSomethingFinishes) {
  Time now = Time() + 1h;
  Stall stall{.since = now};
  int lent = 20;
  const auto wait = [&](Duration length, std::uint64_t finished) {
    for (const Time end = now + length; now < end;) {
      stall = follow_stall(stall, {now += 100ms, finished, lent, true});
      lent = std::max(lent, stall.limit);
    }
  };
  wait(1s, 0);
  EXPECT_EQ(lent, 21);
  wait(59s, 0);
  EXPECT_EQ(lent, 30);
  wait(100ms, 1);
  EXPECT_EQ(stall.limit, 0);
}

TEST(Stall, GrowsNoFasterWhenOnlySomeRequestsAreBlocked) {
  Time now = Time() + 1h;
  Stall stall{.since = now};
  int blocked = 20;
  std::uint64_t finished = 0;
  // Of the requests that get a further server, every other one finishes.
  for (int served = 0; now < Time() + 1h + 1min;) {
    stall = follow_stall(stall, {now += 100ms, finished, blocked, true});
    if (stall.limit > blocked) ++served % 2 == 0 ? void(++blocked) : void(++finished);
  }
  EXPECT_GT(blocked, 23);
  EXPECT_LE(blocked, 30);
  EXPECT_EQ(follow_stall(stall, {now, finished + 1, 20, true}).steps, 0);
}

TEST(ConnectionBudget, InstancesComeToEqualPartsAndLeaveRoom) {
  std::array<int, 3> used{87, 0, 0};
  EXPECT_EQ(connection_budget({100, 3, 0}), used[0]);
  for (int round = 0; round < 60; ++round) {
    int& mine = used[round % used.size()];
    mine = connection_budget({100, 3, std::reduce(used.begin(), used.end()) - mine});
    EXPECT_LE(std::reduce(used.begin(), used.end()), 98);
  }
  EXPECT_LT(std::reduce(used.begin(), used.end()), 97);
  EXPECT_GE(std::ranges::min(used), 20);
}

}  // namespace
}  // namespace cistern

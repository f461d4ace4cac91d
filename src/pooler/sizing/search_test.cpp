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

// Straight on logarithmic scales, through rates measured with 4, 20 and 90 servers.
double through(double servers, double with_4, double with_20, double with_90) {
  if (servers <= 4) return with_4 * std::pow(servers / 4, 0.3);
  if (servers <= 20)
    return with_4 * std::pow(with_20 / with_4, std::log(servers / 4) / std::log(5));
  return with_20 * std::pow(with_90 / with_20, std::log(servers / 20) / std::log(4.5));
}
double hot_rows(double servers) { return through(servers, 985, 787, 553); }
double short_reads(double servers) { return through(servers, 10'443, 12'884, 9'238); }
double waits(double servers) { return std::min(servers / 0.0054, 11'500.0); }
double long_waits(double servers) { return servers / 0.2; }
double eight_cores(double servers) { return 1000 * std::min(servers, 8.0); }

constexpr int kCeiling = 87;

double best_rate(Load load) {
  double best = 0;
  for (int servers = 1; servers <= kCeiling; ++servers) best = std::max(best, load(servers));
  return best;
}

// Pools on one database, which serves each by its share of the servers in use. Servers take time to
// open, and the database's speed varies by an eighth from tick to tick.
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
      : pools(count), chance_(seed), now_(Time() + 1h + 37 * seed * kSizingTick) {}

  // Returns the rate of all pools together.
  double run(Load load, Duration length) {
    double total = 0;
    for (Duration left = length; left > 0s; left -= kSizingTick) total += tick(load);
    return total / static_cast<double>(length / kSizingTick);
  }

  std::vector<Member> pools;

 private:
  static double busy(const Member& pool) {
    return std::min({pool.open, pool.clients, static_cast<double>(pool.search.limit)});
  }

  double tick(Load load) {
    double all = 0;
    for (const Member& pool : pools) all += busy(pool);
    const double noise = static_cast<double>(chance_() % 1000) / 1000 - 0.5;
    const double rate = load(all) * (1 + 0.43 * noise);
    now_ += kSizingTick;
    for (Member& pool : pools) {
      GroupTotals& totals = pool.group.totals;
      pool.finished += rate * busy(pool) / all * Seconds(kSizingTick).count();
      const auto more = static_cast<std::uint64_t>(pool.finished) - totals.finished;
      pool.group.waiting = static_cast<int>(pool.clients - busy(pool));
      totals.served += more;
      totals.finished += more;
      totals.delayed += pool.group.waiting > 0 ? more : 0;
      totals.server_time += Seconds(kSizingTick) * busy(pool);
      pool.open = std::max(pool.open, std::min<double>(pool.open + 3, pool.search.limit));
      const Duration time_of_day = elapsed(Time(), now_) + pool.clock_error;
      pool.search = continue_search(
          std::move(pool.search),
          {.now = now_, .time_of_day = time_of_day, .groups = {pool.group}, .ceiling = kCeiling},
          20);
    }
    return rate / (1 + 0.43 * noise);
  }

  std::mt19937 chance_;
  Time now_;
};

TEST(SizeSearch, ComesNearTheBestSizeWithinEightSecondsOfAChangeOfLoad) {
  constexpr unsigned kSeeds = 20;
  const std::vector<Load> loads = {hot_rows, short_reads, waits};
  for (std::size_t from = 0; from < loads.size(); ++from) {
    for (std::size_t to = 0; to < loads.size(); ++to) {
      std::vector<double> shares;
      for (unsigned seed = 0; seed < kSeeds; ++seed) {
        Model model(seed);
        model.run(loads[from], 15s);
        model.run(loads[to], 8s);
        shares.push_back(model.run(loads[to], 4s) / best_rate(loads[to]));
      }
      std::ranges::sort(shares);
      EXPECT_GE(shares[kSeeds / 10], 0.9) << "from load " << from << " to " << to;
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

#include "insights/collect/pooler_probe.h"

#include <algorithm>
#include <tuple>

namespace cistern::insights {
namespace {

constexpr std::size_t kMostPinsShown = 50;
constexpr std::string_view kConsoleDatabase = "pgbouncer";

}  // namespace

Result<> PoolerProbe::take(Sample& sample) {
  facts_.pools.clear();
  facts_.pins.clear();
  if (!connection_.is_open()) {
    if (auto connected = connect(); !connected) return connected;
  }
  const auto pools = show("POOLS");
  if (!pools) return failure(pools.error());
  if (facts_.has_pins) {
    if (auto read = read_pins(); !read) return read;
    sample.measure(metric::kPoolerPins, static_cast<double>(facts_.pins.size()));
  }
  const auto stats = show("STATS");
  if (!stats) return failure(stats.error());

  sample.measure(metric::kPoolerSamples, 1);
  add_pools(*pools, sample);
  add_traffic(*stats, sample);
  facts_.pins.resize(std::min(facts_.pins.size(), kMostPinsShown));
  return {};
}

Result<> PoolerProbe::connect() {
  if (auto opened = connection_.open(); !opened) return opened;
  rates_.reset();
  const auto version = show("VERSION");
  if (!version) {
    connection_.close();
    return failure(version.error() +
                   " (--pooler must name the pooler's console, dbname=pgbouncer)");
  }
  facts_.version = version->text(0, "version");
  // PgBouncer has no pins, and logs an error each time it is asked.
  facts_.has_pins = show("PINS").has_value();
  return {};
}

Result<Rows> PoolerProbe::show(const std::string& what) {
  if (!connection_.is_open()) return failure("the connection was lost");
  const auto results = connection_.run("SHOW " + what);
  if (!results) return failure(results.error());
  return results->front();
}

Result<> PoolerProbe::read_pins() {
  const auto rows = show("PINS");
  if (!rows) return failure(rows.error());
  for (int i = 0; i < rows->size(); ++i) {
    facts_.pins.push_back({rows->text(i, "database"), rows->text(i, "user"), rows->text(i, "addr"),
                           rows->text(i, "application_name"), rows->text(i, "reason"),
                           rows->text(i, "fingerprint"), rows->integer(i, "pinned_seconds"),
                           rows->integer(i, "server_pid")});
  }
  std::ranges::sort(facts_.pins, {},
                    [](const Pin& pin) { return std::pair(-pin.seconds, pin.server_pid); });
  return {};
}

void PoolerProbe::add_pools(const Rows& rows, Sample& sample) {
  PoolState all;
  for (int i = 0; i < rows.size(); ++i) {
    if (rows.raw(i, "database") == kConsoleDatabase) continue;
    const auto count = [&](const char* column) { return rows.integer(i, column); };
    PoolState pool{
        .database = rows.text(i, "database"),
        .user = rows.text(i, "user"),
        .mode = rows.text(i, "pool_mode"),
        .clients = count("cl_active") + count("cl_waiting"),
        .waiting = count("cl_waiting"),
        .servers_active = count("sv_active"),
        .servers_idle = count("sv_idle") + count("sv_used") + count("sv_tested"),
        .longest_wait_ms = rows.number(i, "maxwait") * 1000 + rows.number(i, "maxwait_us") / 1000};
    pool.pins = std::ranges::count_if(facts_.pins, [&](const Pin& pin) {
      return pin.database == pool.database && pin.user == pool.user;
    });
    if (pool.waiting > 0) {
      const std::string unknown = "(waiting in the pooler)";
      sample.sessions.push_back({std::string(kPoolerWait),
                                 {unknown, pool.user, unknown, unknown, pool.database},
                                 pool.waiting});
      // Clients also wait while the pool is paused or growing, or its server is down.
      if (pool.servers_active > 0 && pool.servers_idle + count("sv_login") == 0) {
        add_full_pool(pool, sample);
      }
    }
    all.clients += pool.clients;
    all.waiting += pool.waiting;
    all.servers_active += pool.servers_active;
    all.longest_wait_ms = std::max(all.longest_wait_ms, pool.longest_wait_ms);
    facts_.pools.push_back(std::move(pool));
  }
  std::ranges::sort(facts_.pools, {}, [](const PoolState& pool) {
    return std::tuple(-pool.clients, std::string_view(pool.database), std::string_view(pool.user));
  });
  sample.measure(metric::kPoolerClients, static_cast<double>(all.clients));
  sample.measure(metric::kPoolerWaiting, static_cast<double>(all.waiting));
  sample.measure(metric::kPoolerServersActive, static_cast<double>(all.servers_active));
  sample.measure(metric::kPoolerLongestWait, all.longest_wait_ms);
}

void PoolerProbe::add_full_pool(const PoolState& pool, Sample& sample) const {
  const std::string label = pool.user + '@' + pool.database;
  sample.measure(metric::kFullPoolWaiting, label, static_cast<double>(pool.waiting));
  sample.measure(metric::kFullPoolServers, label, static_cast<double>(pool.servers_active));
  sample.measure(metric::kFullPoolPins, label, static_cast<double>(pool.pins));
  for (const Pin& pin : facts_.pins) {
    if (pin.database == pool.database && pin.user == pool.user) {
      sample.measure(metric::kFullPoolPinsByReason, label + ':' + pin.reason, 1);
    }
  }
}

void PoolerProbe::add_traffic(const Rows& rows, Sample& sample) {
  double transactions = 0, wait_us = 0;
  for (int i = 0; i < rows.size(); ++i) {
    if (rows.raw(i, "database") == kConsoleDatabase) continue;
    transactions += rows.number(i, "total_xact_count");
    wait_us += rows.number(i, "total_wait_time");
  }
  rates_.measure(sample, metric::kPoolerTransactions, transactions);
  rates_.measure(sample, metric::kPoolerWaitTime, wait_us / 1000);
}

}  // namespace cistern::insights

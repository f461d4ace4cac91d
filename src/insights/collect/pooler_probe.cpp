#include "insights/collect/pooler_probe.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

namespace cistern::insights {
namespace {

constexpr std::size_t kMostPinsShown = 50;
constexpr std::int64_t kMostClientsListed = 2000;  // a longer list each second would burden it
constexpr std::string_view kConsoleDatabase = "pgbouncer";

}  // namespace

Result<> PoolerProbe::take(Sample& sample) {
  auto outcome = sample_console(sample);
  clients_.tried(options_.label);
  if (!outcome) sample.measure(metric::kPoolerOutage, options_.label, 1);
  return outcome;
}

Result<> PoolerProbe::sample_console(Sample& sample) {
  facts_.pools.clear();
  facts_.pins.clear();
  if (!connection_.is_open()) {
    if (auto connected = connect(); !connected) return connected;
  }
  const auto pools = show("POOLS");
  if (!pools) return failure(pools.error());
  if (facts_.has_pins) {
    if (auto read = read_pins(); !read) return read;
  }
  const auto stats = show("STATS");
  if (!stats) return failure(stats.error());
  const auto databases = show("DATABASES");
  if (!databases) return failure(databases.error());
  read_pools(*pools);
  read_dbnames(*databases);

  add_pools(sample);
  const auto list = read_clients(sample.time);
  add_waiting_clients(list, sample);
  add_full_pools(*databases, list, sample);
  add_traffic(*stats, sample);
  add_queries(sample);
  facts_.pins.resize(std::min(facts_.pins.size(), kMostPinsShown));
  return {};
}

SourceStatus& PoolerProbe::publish(Status& status) const {
  PoolerStatus& own = status.poolers[options_.index];
  own.facts = facts_;
  return own.source;
}

Result<> PoolerProbe::connect() {
  if (auto opened = connection_.open(); !opened) return opened;
  rates_.reset();
  queries_ = {};
  routes_ = {};
  unknown_.clear();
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

// For the commands that Cistern has, and that its older releases may lack. A pooler logs each that
// it refuses, so PgBouncer is not asked, and no other twice.
std::optional<Rows> PoolerProbe::show_if_known(const std::string& what) {
  if (!facts_.has_pins || unknown_.contains(what)) return std::nullopt;
  const auto rows = show(what);
  if (rows) return *rows;
  unknown_.insert(what);
  return std::nullopt;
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

void PoolerProbe::read_pools(const Rows& rows) {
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
        .servers_opening = count("sv_login"),
        .longest_wait_ms = rows.number(i, "maxwait") * 1000 + rows.number(i, "maxwait_us") / 1000};
    pool.pins = std::ranges::count_if(facts_.pins, [&](const Pin& pin) {
      return pin.database == pool.database && pin.user == pool.user;
    });
    facts_.pools.push_back(std::move(pool));
  }
  std::ranges::sort(facts_.pools, {}, [](const PoolState& pool) {
    return std::tuple(-pool.clients, std::string_view(pool.database), std::string_view(pool.user));
  });
}

void PoolerProbe::read_dbnames(const Rows& databases) {
  facts_.dbnames.clear();
  for (int i = 0; i < databases.size(); ++i) {
    facts_.dbnames[databases.text(i, "name")] = databases.text(i, "database");
  }
}

std::optional<ClientList> PoolerProbe::read_clients(std::int64_t time) {
  std::int64_t count = 0;
  std::set<std::string> session_pools;
  for (const PoolState& pool : facts_.pools) {
    count += pool.clients;
    if (pool.mode == "session") session_pools.insert(pool.user + '@' + pool.database);
  }
  if (count == 0) return std::nullopt;
  const bool whole = count <= kMostClientsListed;
  const Instant asked = Instant::clock::now();
  const auto servers = show("SERVERS");
  if (!servers) return std::nullopt;
  std::optional<ClientList> list;
  if (const auto activity = show_if_known(whole ? "ACTIVITY" : "ACTIVITY BUSY")) {
    list = ClientList::of_activity(*activity, whole);
  } else if (whole) {
    if (const auto clients = show("CLIENTS")) list = ClientList::of_clients(*clients, *servers);
  }
  links_.update(asked, *servers, list.value_or(ClientList{.whole = false}), session_pools);
  links_.sampled = time;
  clients_.publish(options_.label, links_);
  return list;
}

std::optional<PoolLimits> PoolerProbe::read_limits(const Rows& databases) {
  const auto users = show("USERS");
  if (!users) return std::nullopt;
  PoolLimits limits{databases, *users, show_if_known("HOSTS"), show_if_known("POOL_SIZES"),
                    show_if_known("READS")};
  if (limits.reads && limits.reads->size() > 0) limits.servers = show_if_known("SERVERS");
  return limits;
}

void PoolerProbe::add_pools(Sample& sample) const {
  PoolState all;
  for (const PoolState& pool : facts_.pools) {
    all.clients += pool.clients;
    all.waiting += pool.waiting;
    all.servers_active += pool.servers_active;
    all.longest_wait_ms = std::max(all.longest_wait_ms, pool.longest_wait_ms);
  }
  sample.measure(metric::kPoolerSamples, 1);
  sample.measure(metric::kPoolerClients, static_cast<double>(all.clients));
  sample.measure(metric::kPoolerWaiting, static_cast<double>(all.waiting));
  sample.measure(metric::kPoolerServersActive, static_cast<double>(all.servers_active));
  sample.measure(metric::kPoolerLongestWait, all.longest_wait_ms);
  if (facts_.has_pins) sample.measure(metric::kPoolerPins, static_cast<double>(facts_.pins.size()));
}

void PoolerProbe::add_waiting_clients(const std::optional<ClientList>& list, Sample& sample) const {
  const std::string unknown(kUntold), tags(kNoTags), wait(kPoolerWait);
  if (!list) {
    for (const PoolState& pool : facts_.pools) {
      if (pool.waiting == 0) continue;
      sample.sessions.push_back(
          {{unknown, pool.user, unknown, unknown, facts_.dbname_of(pool.database), tags, wait},
           pool.waiting});
    }
    return;
  }
  for (const PoolerClient& client : list->clients) {
    if (!client.waiting) continue;
    sample.sessions.push_back(
        {{client.statement.empty() ? unknown : client.statement, client.user, client.host,
          client.application.empty() ? "(unnamed)" : client.application,
          facts_.dbname_of(client.database), tags, wait}});
  }
}

void PoolerProbe::add_full_pools(const Rows& databases, const std::optional<ClientList>& list,
                                 Sample& sample) {
  std::optional<PoolLimits> limits;
  for (const PoolState& pool : facts_.pools) {
    if (pool.waiting == 0 || pool.servers_opening > 0) continue;
    if (!limits) limits = read_limits(databases);
    if (!limits) return;
    const auto cause =
        limits->cause_of_queue(pool, list ? list->waiting_class(pool.user, pool.database) : "");
    if (!cause) continue;

    const std::string label =
        pool.user + '@' + pool.database + (options_.alone ? "" : " on " + options_.label);
    const auto part = [&](const std::string& name) { return fmt::format("{}:{}", label, name); };
    sample.measure(metric::kFullPoolWaiting, label, static_cast<double>(pool.waiting));
    sample.measure(metric::kFullPoolServers, label, static_cast<double>(cause->busy_servers));
    sample.measure(metric::kFullPoolPins, label, static_cast<double>(pool.pins));
    for (const auto& [setting, value] : cause->limits) {
      sample.measure(metric::kFullPoolLimit, part(setting), static_cast<double>(value));
    }
    for (const Pin& pin : facts_.pins) {
      if (pin.database == pool.database && pin.user == pool.user) {
        sample.measure(metric::kFullPoolPinsByReason, part(pin.reason), 1);
      }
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

void PoolerProbe::add_queries(Sample& sample) {
  if (const auto reads = show_if_known("READS")) routes_.measure(*reads, sample);
  if (!queries_.is_due()) return;
  const auto queries = show_if_known("QUERIES");
  facts_.has_queries = queries.has_value();
  if (queries) queries_.measure(*queries, sample);
}

}  // namespace cistern::insights

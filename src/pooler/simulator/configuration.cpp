#include "pooler/simulator/configuration.h"

#include "common/sql_shape.h"
#include "pooler/simulator/workload.h"

namespace cistern::simulator {
namespace {

using namespace std::chrono_literals;

// Making the defaults reads the table of settings, which takes as long as a run does.
const Settings& quiet_settings() {
  static const Settings settings = [] {
    Settings all;
    all.log_connections = all.log_disconnections = all.log_pooler_errors = false;
    all.scram_iterations = 1;
    all.host_check_user = user_name(0);
    all.host_check_interval = 100ms;
    all.host_check_timeout = 60ms;
    all.server_connect_timeout = 400ms;
    all.cancel_wait_timeout = 200ms;
    all.server_login_retry = 200ms;
    all.query_wait_notify = {};
    all.query_wait_timeout = {};
    all.client_login_timeout = {};
    return all;
  }();
  return settings;
}

void draw_limits(World& world, Settings& settings) {
  settings.default_pool_size = world.between(1, 3);
  settings.min_pool_size = world.one_in(8) ? 2 : 0;
  settings.reserve_pool_size = world.one_in(6) ? 1 : 0;
  settings.reserve_pool_timeout = 10ms;
  settings.max_pinned_servers = world.between(0, 1);
  settings.max_db_connections = world.one_in(3) ? world.between(1, 4) : 0;
  settings.max_user_connections = world.one_in(5) ? world.between(1, 4) : 0;
  settings.max_connections_percent =
      world.one_in(6) ? world.between(1, 4) * 100 / kMaxConnections : 0;
  settings.max_prepared_statements = world.one_of({1, 2, 100});
}

std::vector<ClassConfig> draw_classes(World& world) {
  std::vector<ClassConfig> classes;
  if (world.one_in(2)) {
    classes.push_back(
        {.name = "expendable", .fingerprints = {fingerprint_sql(kExpendable)}, .max_wait = 200us});
  }
  if (world.one_in(4)) {
    ClassConfig& limited = classes.emplace_back(ClassConfig{.name = "limited"});
    limited.applications = {world.one_of({"c1*", "c*", "*"})};
    limited.max_servers = world.between(0, 2);
    limited.weight = world.between(0, 3);
    limited.mode = world.one_in(4) ? ClassMode::Warn : ClassMode::Enforce;
  }
  return classes;
}

void draw_timeouts(World& world, Settings& settings) {
  if (world.one_in(6)) settings.server_lifetime = 20ms;
  if (world.one_in(6)) settings.server_idle_timeout = 5ms;
  if (world.one_in(6)) {
    settings.server_check_query = "<empty>";
    settings.server_check_delay = 3ms;
  }
  const auto maybe = [&](Duration& timeout, Duration value, std::string_view error) {
    if (!world.one_in(20)) return;
    timeout = value;
    world.excuse(error);
  };
  maybe(settings.query_wait_timeout, 60ms, "query_wait_timeout");
  maybe(settings.idle_transaction_timeout, 9ms, "idle transaction timeout");
  maybe(settings.client_idle_timeout, 25ms, "client_idle_timeout");
  maybe(settings.transaction_timeout, 30ms, "transaction timeout");
}

void add_names(Config& config, const ModelCluster& cluster, int users, int databases,
               ReadFrom read_from) {
  for (int index = 0; index < users; ++index) config.user_list[user_name(index)] = user_name(index);
  for (int index = 0; index < databases; ++index) {
    DatabaseConfig& database = config.databases[database_name(index)];
    database = {.name = database_name(index),
                .dbname = database_name(index),
                .ports = {},
                .target_session_attrs = TargetSessionAttrs::ReadWrite,
                .read_from = read_from};
    for (const ModelHost& host : cluster.hosts()) {
      database.hosts.emplace_back("host");
      database.ports.push_back(host.port);
    }
  }
}

ConfigPtr activate(Config config) {
  auto active = std::make_shared<ActiveConfig>();
  active->assign(std::move(config));
  return active;
}

}  // namespace

Shape::Shape(World& world)
    : mode(world.one_in(10) ? PoolMode::Session : PoolMode::Transaction),
      databases(world.one_in(4) ? 2 : 1),
      users(world.one_in(3) ? 2 : 1),
      asks_password(world.one_in(5)),
      shares_pipelines(world.one_in(6)),
      queues_transactions(!shares_pipelines && world.one_in(8)),
      reads_from_standbys(world.one_in(3)),
      has_listeners(world.one_in(4)) {
  if (queues_transactions) databases = users = 1;
  if (queues_transactions && !world.one_in(4)) world.pace.most_workers = 1;
  if (!shares_pipelines) return;
  // Reads are shared only if they are fast, and meet in one pass of one loop.
  world.pace = {
      .most_workers = 1, .thread_lag = 1ms, .longest_latency = 100, .slow_server_one_in = 60};
  databases = 1;
}

std::string database_name(int index) { return fmt::format("db{}", index); }
std::string user_name(int index) { return fmt::format("user{}", index); }

ConfigPtr draw_config(World& world, const Shape& shape, ModelCluster& cluster) {
  Config config{quiet_settings()};
  Settings& settings = config.settings;
  settings.pool_mode = shape.mode;
  settings.auth_type = shape.asks_password ? AuthType::Plain : AuthType::Trust;
  settings.shared_pipelines =
      shape.shares_pipelines && !world.one_in(4) ? Tristate::On : Tristate::Auto;
  settings.server_round_robin = world.one_in(2);
  settings.max_standby_wait = world.one_of({5ms, 50ms});
  draw_limits(world, settings);
  draw_timeouts(world, settings);
  config.classes = draw_classes(world);
  settings.fair_queueing = !world.one_in(8);
  settings.max_query_stats = world.one_in(8) ? 0 : 100;
  const int pool_size = settings.default_pool_size;
  const bool sizes_itself = world.one_in(8);
  if (sizes_itself) settings.default_pool_size = kAutoPoolSize;

  add_names(config, cluster, shape.users, shape.databases,
            shape.reads_from_standbys ? ReadFrom::Standbys : ReadFrom::Writer);

  const bool capped = settings.max_db_connections + settings.max_user_connections +
                              settings.max_connections_percent >
                          0 ||
                      sizes_itself;
  if (capped) world.excuse("cannot LISTEN");
  cluster.allow({.pool = sizes_itself
                             ? kMaxConnections - 3
                             : pool_size + settings.reserve_pool_size +
                                   settings.max_pinned_servers + (shape.has_listeners ? 1 : 0),
                 .database = settings.max_db_connections,
                 .user = settings.max_user_connections,
                 .host = settings.max_connections_percent * kMaxConnections / 100,
                 .statements = settings.max_prepared_statements});
  world.note(
      "the configuration",
      fmt::format("{} mode; pool {}+{}+{} pinned; caps: database {}, user {}, host {}%",
                  keyword(shape.mode), settings.default_pool_size, settings.reserve_pool_size,
                  settings.max_pinned_servers, settings.max_db_connections,
                  settings.max_user_connections, settings.max_connections_percent));
  return activate(std::move(config));
}

ConfigPtr plain_config(const ModelCluster& cluster, int pool_size, Tristate shared_pipelines) {
  Config config{quiet_settings()};
  config.settings.pool_mode = PoolMode::Transaction;
  config.settings.auth_type = AuthType::Trust;
  config.settings.default_pool_size = pool_size;
  config.settings.shared_pipelines = shared_pipelines;
  add_names(config, cluster, 1, 1, ReadFrom::Writer);
  return activate(std::move(config));
}

}  // namespace cistern::simulator

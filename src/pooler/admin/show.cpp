#include "pooler/admin/show.h"

#include <fmt/core.h>

#include <cmath>
#include <ctime>

#include "pooler/admin/show_catalogs.h"
#include "pooler/admin/show_hosts.h"
#include "pooler/admin/show_reads.h"
#include "pooler/admin/show_traffic.h"

namespace cistern {
namespace {

using std::chrono::seconds;

Cell wall_clock(Time time) {
  const std::time_t when = std::chrono::system_clock::to_time_t(
      std::chrono::system_clock::now() -
      std::chrono::duration_cast<std::chrono::system_clock::duration>(Clock::now() - time));
  std::tm parts{};
  std::array<char, 64> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S %Z", localtime_r(&when, &parts));
  return text.data();
}

// PgBouncer shows an address, by which its log names the connection too.
Cell pointer(std::uint64_t id) { return id != 0 ? fmt::format("{:#x}", id) : ""; }
Cell or_null(const std::string& text) { return text.empty() ? Cell(std::nullopt) : Cell(text); }

template <typename Enum>
Cell or_null(const std::optional<Enum>& value) {
  return value ? Cell(keyword(*value)) : Cell(std::nullopt);
}

Cell host_balancing(const DatabaseConfig& database) {
  if (database.hosts.size() < 2) return std::nullopt;
  return keyword(database.load_balance_hosts.value_or(LoadBalanceHosts::RoundRobin));
}

DatabaseConfig entry_for(const Config& config, const std::string& name) {
  if (name != kConsoleDatabase)
    return config.find_database(name).value_or(DatabaseConfig{name, name});
  return {.name = name,
          .dbname = name,
          .ports = {static_cast<std::uint16_t>(config.settings.listen_port)},
          .user = name,
          .pool_mode = PoolMode::Statement,
          .pool_size = 2};
}

// Connections

constexpr std::string_view kConnectionColumns =
    "type user database replication state addr port:i local_addr local_port:i connect_time "
    "request_time wait:i wait_us:i close_needed:i ptr link remote_pid:i tls application_name "
    "prepared_statements:i id:q";

std::vector<Cell> connection_cells(const ConnectionInfo& each) {
  const Address& local = each.address.is_unix() ? each.address : each.local;
  return {each.is_server ? "S" : "C",
          each.user,
          each.database,
          replication_name(each.replication),
          each.state,
          each.address.host(),
          each.address.port(),
          local.host(),
          local.port(),
          wall_clock(each.connect_time),
          wall_clock(each.request_time),
          each.wait / seconds(1),
          (each.wait % seconds(1)).count(),
          each.close_needed,
          pointer(each.id),
          pointer(each.link),
          each.remote_pid,
          each.tls,
          each.application_name,
          each.prepared_statements,
          each.id};
}

// Those that have not logged in belong to no pool.
std::vector<ConnectionInfo> pooled_clients(const Survey& survey) {
  std::vector<ConnectionInfo> clients = survey.clients;
  std::erase_if(clients, [](const ConnectionInfo& each) { return each.route == 0; });
  return clients;
}

std::vector<ConnectionInfo> all_connections(const Survey& survey) {
  std::vector<ConnectionInfo> all = survey.clients;
  std::ranges::copy(survey.servers, std::back_inserter(all));
  return all;
}

void write_connections(Buffer& out, const std::vector<ConnectionInfo>& connections) {
  Table table(out, kConnectionColumns);
  for (const ConnectionInfo& each : connections) table.row(connection_cells(each));
}

void write_sockets(const ShowContext& context, bool only_active) {
  Table table(context.out, std::string(kConnectionColumns) +
                               " recv_pos:i pkt_pos:i pkt_remain:i send_pos:i send_remain:i"
                               " pkt_avail:i send_avail:i");
  for (const ConnectionInfo& each : all_connections(context.survey)) {
    if (only_active && each.unread_bytes == 0 && each.unsent_bytes == 0) continue;
    std::vector<Cell> cells = connection_cells(each);
    cells.insert(cells.end(), {each.unread_bytes, 0, 0, 0, each.unsent_bytes, each.unread_bytes,
                               each.unsent_bytes});
    table.row(cells);
  }
}

// Keys and passwords stay NULL: nothing takes over a process through this command.
void show_fds(const ShowContext& context) {
  Table table(context.out,
              "fd:i task user database addr port:i cancel:q link:i client_encoding std_strings "
              "datestyle timezone password scram_client_key scram_server_key");
  const auto row = [&](std::vector<Cell> cells) {
    cells.resize(15, std::nullopt);
    table.row(cells);
  };
  for (const auto& [fd, address] : context.acceptor.describe()) {
    row({fd, "pooler", std::nullopt, std::nullopt, address.host(), address.port(), 0, 0});
  }
  const std::vector<ConnectionInfo> all = all_connections(context.survey);
  std::map<std::uint64_t, int> fds;
  for (const ConnectionInfo& each : all) fds[each.id] = each.fd;
  for (const ConnectionInfo& each : all) {
    row({each.fd, each.is_server ? "server" : "client", each.user, each.database,
         each.address.host(), each.address.port(), 0, fds[each.link]});
  }
}

void show_pins(const ShowContext& context) {
  Table table(context.out,
              "id:q user database addr port:i application_name reason since pinned_seconds:i "
              "fingerprint server_pid:i function");
  for (const ConnectionInfo& each : context.survey.clients) {
    for (const auto& [reason, cause] : each.pins) {
      table.row({each.id, each.user, each.database, each.address.host(), each.address.port(),
                 each.application_name, kPinNames[static_cast<std::size_t>(reason)],
                 wall_clock(cause.since), elapsed(cause.since, Clock::now()) / seconds(1),
                 fmt::format("{:016x}", cause.fingerprint), each.server_pid,
                 cause.function.empty() ? Cell(std::nullopt) : Cell(cause.function)});
    }
  }
}

// Pools

void show_pools(const ShowContext& context) {
  struct Counts {
    int waiting = 0;
    int active = 0;
    int cancelling = 0;
    std::map<std::string_view, int> servers;
  };
  std::map<std::uint64_t, Counts> counts;
  for (const ConnectionInfo& each : all_connections(context.survey)) {
    Counts& pool = counts[each.route];
    ++(each.is_server            ? pool.servers[each.state]
       : each.state == "waiting" ? pool.waiting
                                 : pool.active);
    if (each.cancelling) ++pool.cancelling;
  }
  Table table(
      context.out,
      "database user cl_active:i cl_waiting:i cl_active_cancel_req:i cl_waiting_cancel_req:i "
      "sv_active:i sv_active_cancel:i sv_being_canceled:i sv_idle:i sv_used:i sv_tested:i "
      "sv_login:i maxwait:i maxwait_us:i pool_mode load_balance_hosts");
  const Config& config = *context.sources.config;
  for (const RoutePtr& route : context.sources.directory.routes()) {
    Counts& its = counts[route->id];
    const std::string& user = route->user->name;
    const DatabaseConfig database = entry_for(config, route->database->name);
    const Duration longest_wait = elapsed(route->pool.census().longest_wait, Clock::now());
    table.row({route->database->name, user, its.active, its.waiting, its.cancelling, 0,
               its.servers["active"], its.cancelling, its.servers["being_canceled"],
               its.servers["idle"], its.servers["used"], its.servers["tested"],
               context.sources.supervisor.is_dialling(*route) ? 1 : 0, longest_wait / seconds(1),
               (longest_wait % seconds(1)).count(),
               keyword(resolve_pool_settings(config, database, user).pool_mode),
               host_balancing(database)});
  }
}

using AccountsByName = std::map<std::string, std::shared_ptr<const Account>>;

// Those in use, and an empty account for each other name in `configured`.
template <typename... Maps>
AccountsByName accounts(const std::vector<std::shared_ptr<Account>>& in_use,
                        const Maps&... configured) {
  AccountsByName all;
  for (const auto& account : in_use) all[account->name] = account;
  const auto unused = std::make_shared<const Account>("");
  const auto add = [&](const auto& map) {
    for (const auto& entry : map) all.emplace(entry.first, unused);
  };
  (add(configured), ...);
  return all;
}

AccountsByName all_databases(const ReportSources& sources) {
  return accounts(sources.directory.databases(), sources.config->databases);
}

AccountsByName all_users(const ReportSources& sources) {
  const Config& config = *sources.config;
  return accounts(sources.directory.users(), config.users, config.user_list);
}

// With pool_size = auto, a database or a user is shown with the largest of its pools' sizes.
int size_in_force(const ReportSources& sources, const PoolSettings& settings,
                  const Account& account) {
  int size = 0;
  for (const RoutePtr& route :
       settings.auto_size ? sources.directory.routes() : std::vector<RoutePtr>()) {
    if (route->database.get() != &account && route->user.get() != &account) continue;
    const PoolSettings its = sources.supervisor.settings_of(*route);
    if (its.auto_size) size = std::max(size, its.pool_size);
  }
  return size > 0 ? size : settings.pool_size;
}

void show_pool_sizes(const ShowContext& context) {
  Table table(
      context.out,
      "database user pool_size:i lendable:i ceiling:i rate:q hold_us:q gain:n reason standby");
  const auto add_row = [&](const Route& route) {
    const auto its = context.sources.supervisor.sizer().report(route);
    if (!its) return;
    table.row({route.database->name, route.user->name, its->size, its->limit, its->ceiling,
               std::llround(its->rate), std::chrono::round<Duration>(its->hold).count(),
               its->gain ? Cell(fmt::format("{:.2f}", *its->gain)) : std::nullopt, its->reason,
               route.standby.empty() ? std::nullopt : Cell(route.standby)});
  };
  for (const RoutePtr& route : context.sources.directory.routes()) {
    add_row(*route);
    for (const auto& [host, standby] : *route->standby_routes) add_row(*standby);
  }
}

void show_databases(const ShowContext& context) {
  Table table(
      context.out,
      "name host port:i database force_user pool_size:i min_pool_size:i reserve_pool_size:i "
      "server_lifetime:i pool_mode load_balance_hosts max_connections:i "
      "current_connections:i max_client_connections:i current_client_connections:i "
      "paused:i disabled:i");
  const Config& config = *context.sources.config;
  for (const auto& [name, account] : all_databases(context.sources)) {
    const DatabaseConfig database = entry_for(config, name);
    const PoolSettings pool = resolve_pool_settings(config, database, "");
    std::string hosts;
    for (const std::string& host : database.hosts) hosts += (hosts.empty() ? "" : ",") + host;
    table.row({name, or_null(hosts), database.ports.front(), database.dbname,
               or_null(database.user), size_in_force(context.sources, pool, *account),
               pool.min_pool_size, pool.reserve_pool_size, pool.server_lifetime / seconds(1),
               or_null(database.pool_mode), host_balancing(database), pool.max_db_connections,
               account->servers->used, pool.max_db_client_connections, account->clients.load(),
               *account->paused, account->disabled.load()});
  }
}

void show_users(const ShowContext& context) {
  Table table(context.out,
              "name pool_size reserve_pool_size pool_mode max_user_connections:i "
              "current_connections:i max_user_client_connections:i current_client_connections:i");
  const Config& config = *context.sources.config;
  const auto padded = [](std::optional<int> size) {
    return size ? fmt::format("{:9}", *size) : "";
  };
  for (const auto& [name, account] : all_users(context.sources)) {
    const UserConfig* listed = config.find_user(name);
    UserConfig user = listed != nullptr ? *listed : UserConfig{};
    const PoolSettings pool = resolve_pool_settings(config, {}, name);
    if (user.pool_size == kAutoPoolSize)
      user.pool_size = size_in_force(context.sources, pool, *account);
    table.row({name, padded(user.pool_size), padded(user.reserve_pool_size),
               or_null(user.pool_mode), pool.max_user_connections, account->servers->used,
               pool.max_user_client_connections, account->clients.load()});
  }
}

void show_peers(const ShowContext& context) {
  Table table(context.out, "peer_id:i host port:i pool_size:i");
  const Config& config = *context.sources.config;
  for (const auto& [id, peer] : config.peers) {
    table.row(
        {id, peer.host, peer.port, peer.pool_size.value_or(config.settings.nominal_pool_size())});
  }
}

void show_peer_pools(const ShowContext& context) {
  Table table(
      context.out,
      "peer_id:i cl_active_cancel_req:i cl_waiting_cancel_req:i sv_active_cancel:i sv_login:i");
  for (const auto& entry : context.sources.config->peers) {
    const auto [active, waiting] = context.sources.cancels.forwards_to(entry.first);
    table.row({entry.first, active, waiting, active, 0});
  }
}

// The process

void show_lists(const ShowContext& context) {
  const ReportSources& sources = context.sources;
  const std::vector<ConnectionInfo>& clients = context.survey.clients;
  const Resolver::Counts dns = context.resolver.counts();
  const std::size_t peers = sources.config->peers.size();
  Table table(context.out, "list items:i");
  table.row({"databases", all_databases(sources).size()});
  table.row({"users", all_users(sources).size()});
  table.row({"peers", peers});
  table.row({"pools", sources.directory.routes().size()});
  table.row({"peer_pools", peers});
  table.row({"free_clients", 0});
  table.row({"used_clients", clients.size()});
  table.row({"login_clients", std::ranges::count(clients, "login", &ConnectionInfo::state)});
  table.row({"free_servers", 0});
  table.row({"used_servers", sources.supervisor.count_servers({})});
  table.row({"dns_names", dns.names});
  table.row({"dns_zones", dns.zones});
  table.row({"dns_queries", dns.queries});
  table.row({"dns_pending", 0});
}

void show_mem(const ShowContext& context) {
  const ReportSources& sources = context.sources;
  Table table(context.out, "name size:i used:i free:i memtotal:q");
  const auto row = [&](const char* name, std::size_t size, std::size_t used) {
    table.row({name, size, used, 0, size * used});
  };
  row("user_cache", sizeof(Account), sources.directory.users().size());
  row("db_cache", sizeof(Account), sources.directory.databases().size());
  row("pool_cache", sizeof(Route) + context.survey.workers.size() * sizeof(Route::Shard),
      sources.directory.routes().size());
  row("server_cache", sizeof(Server), sources.supervisor.count_servers({}));
  row("client_cache", sizeof(Client), sources.directory.clients().load());
}

void show_workers(const ShowContext& context) {
  Table table(context.out,
              "worker:i clients:i servers:i total_passes:n total_messages:n total_pool_locks:n "
              "total_shared_reads:n");
  int index = 0;
  for (const Survey::OfWorker& each : context.survey.workers) {
    table.row({index++, each.clients, each.servers, each.loop.passes, each.loop.messages,
               each.pool_locks, each.shared_reads});
  }
}

void show_config(const ShowContext& context) {
  Table table(context.out, "key value default changeable");
  for (const SettingRow& row : show_settings(context.sources.config->settings)) {
    table.row({row.key, row.value, row.default_value, row.changeable ? "yes" : "no"});
  }
}

void show_dns_hosts(const ShowContext& context) {
  Table table(context.out, "hostname ttl:q addrs");
  for (const auto& host : context.resolver.hosts())
    table.row({host.hostname, host.ttl, host.addrs});
}

void show_dns_zones(const ShowContext& context) {
  Table table(context.out, "zonename serial:q count:i");
  for (const auto& zone : context.resolver.zones())
    table.row({zone.zonename, zone.serial, zone.count});
}

void show_state(const ShowContext& context) {
  const bool paused = context.sources.steering.paused();
  const bool suspended = context.sources.steering.mode().suspended;
  Table table(context.out, "key value");
  table.row({"active", paused || suspended ? "no" : "yes"});
  table.row({"paused", paused ? "yes" : "no"});
  table.row({"suspended", suspended ? "yes" : "no"});
}

using Context = const ShowContext&;
constexpr unsigned kConnections = Survey::kClients | Survey::kServers;

const ShowCommand kShowCommands[] = {
    {"active_sockets", [](Context c) { write_sockets(c, true); }, kConnections},
    {"activity", show_activity, Survey::kActivity},
    {"activity busy", show_activity, Survey::kActivity | Survey::kOnlyBusy},
    {"applications", show_applications},
    {"blocks", show_blocks, Survey::kQueries},
    {"catalogs", [](Context c) { show_catalogs(c.sources.directory, Clock::now(), c.out); }},
    {"client_memory", show_client_memory},
    {"clients", [](Context c) { write_connections(c.out, pooled_clients(c.survey)); },
     Survey::kClients},
    {"config", show_config},
    {"databases", show_databases},
    {"dns_hosts", show_dns_hosts},
    {"dns_zones", show_dns_zones},
    {"fds", show_fds, kConnections, true},
    {"hosts", [](Context c) { show_hosts(c.sources.supervisor.hosts(), c.out); }},
    {"lists", show_lists, Survey::kClients},
    {"mem", show_mem},
    {"peer_pools", show_peer_pools},
    {"peers", show_peers},
    {"pin_counts", [](Context c) { c.statistics.show_pin_counts(c.survey, c.out); },
     Survey::kRoutes},
    {"pins", show_pins, Survey::kClients},
    {"pool_sizes", show_pool_sizes},
    {"pools", show_pools, kConnections},
    {"queries", show_queries, Survey::kQueries},
    {"reads", [](Context c) { show_reads(c.survey, c.out); }, Survey::kRoutes},
    {"servers", [](Context c) { write_connections(c.out, c.survey.servers); }, Survey::kServers},
    {"sockets", [](Context c) { write_sockets(c, false); }, kConnections},
    {"state", show_state},
    {"stateful", [](Context c) { show_stateful(c.sources.directory, c.out); }},
    {"stats", [](Context c) { c.statistics.show_stats(c.survey, c.out); }, Survey::kRoutes},
    {"stats_averages", [](Context c) { c.statistics.show_stats_averages(c.survey, c.out); },
     Survey::kRoutes},
    {"stats_totals", [](Context c) { c.statistics.show_stats_totals(c.survey, c.out); },
     Survey::kRoutes},
    {"totals", [](Context c) { c.statistics.show_totals(c.survey, c.out); }, Survey::kRoutes},
    {"users", show_users},
    {"version", [](Context c) { Table(c.out, "version").row({kVersionText}); }},
    {"workers", show_workers},
};

}  // namespace

std::span<const ShowCommand> show_commands() { return kShowCommands; }

}  // namespace cistern

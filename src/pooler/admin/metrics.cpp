#include "pooler/admin/metrics.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ctime>
#include <filesystem>
#include <fstream>

#include "pooler/admin/metrics_writer.h"
#include "pooler/admin/stat_table.h"

namespace cistern {
namespace {

const std::time_t kProcessStart = std::time(nullptr);

// Adds the pooler's metrics of one subject, which `labels` name.
struct Subject {
  MetricsWriter& writer;
  MetricsWriter::Labels labels;

  template <typename... Value>
  void add(std::string_view name, std::string_view help, const Value&... value) const {
    writer.add("cistern_" + std::string(name), help, labels, value...);
  }

  // No limit has no sample, so that a ratio to it has none either.
  void add_limit(std::string_view name, std::string_view help, std::int64_t limit) const {
    if (limit > 0) add(name, help, limit);
  }

  void add_by_tls(std::string_view name, std::string_view help, double plain, double tls) const {
    with("tls", "false").add(name, help, plain);
    with("tls", "true").add(name, help, tls);
  }

  Subject with(std::string_view label, std::string_view value) const {
    Subject narrower = *this;
    narrower.labels.emplace_back(label, value);
    return narrower;
  }
};

void add_stats(const Subject& pool, const Stats& stats) {
  for (const StatDeclaration& each : kStatTable) {
    if (each.columns.per) {
      pool.add(each.metric, each.help, stats.histograms[Stats::histogram_of(each.stat)],
               Duration(stats[each.stat]));
    } else {
      pool.add(each.metric, each.help, stats[each.stat]);
    }
  }
}

void add_pool(const Subject& all, const MetricsSnapshot::Pool& its) {
  const Subject pool = all.with("database", its.database).with("user", its.user);
  pool.add("pool_available",
           "0 while the pool is paused or disabled, or has no server and failed to open one.",
           its.available);
  pool.add_by_tls("client_connections", "Clients of the pool.", its.clients.plain, its.clients.tls);
  pool.add("waiting_clients", "Clients that are waiting for a server.", its.waiting);
  pool.add("longest_wait_seconds", "How long the first waiting client has waited.",
           in_seconds(its.longest_wait));
  pool.add_by_tls("server_connections", "Open servers.", its.servers.plain, its.servers.tls);
  pool.add_limit("max_server_connections", "The pool's size with its reserve.", its.max_servers);
  pool.add("borrowed_servers", "Servers that are lent out.", its.borrowed);
  pool.add("servers_in_transaction", "Servers in a statement or a transaction.",
           its.in_transaction);
  pool.add("pinned_servers", "Servers that session state ties to a client.", its.pinned);
  pool.add_by_tls("server_logins_total", "Servers opened.", its.server_logins.plain,
                  its.server_logins.tls);
  pool.add("server_login_failures_total", "Attempts to open a server that failed.",
           its.server_logins.failed);
  for (std::size_t i = 0; i < kPinNames.size(); ++i) {
    const Subject reason = pool.with("reason", kPinNames[i]);
    reason.add("held_pins", "Servers that are pinned for this reason.", its.pins[i]);
    reason.add("pins_total", "Pins begun.", its.stats.pins[i]);
  }
  for (const auto& [host, count] : its.reads.by_standby)
    pool.with("standby", host)
        .add("standby_reads_total", "Requests that this standby has answered.", count);
  for (const auto& [reason, count] : its.reads.by_reason) {
    pool.with("reason", reason)
        .add("writer_requests_total", "Requests kept on the writer, with read_from=standbys.",
             count);
  }
  add_stats(pool, its.stats);
}

void add_groups(const Subject& all, const GroupsOfPool& pool) {
  for (const GroupReport& its : pool.groups) {
    const Subject group = all.with("database", pool.database)
                              .with("user", pool.user)
                              .with("application", its.application)
                              .with("class", its.class_name);
    group.add("group_servers", "Servers that the group has.", its.held);
    group.add("group_waiting_clients", "Its clients that are waiting for one.", its.waiting);
    group.add("group_requests_total", "Requests that were lent a server.", its.totals.served);
    group.add("group_delayed_total", "Those of them that had to queue.", its.totals.delayed);
    group.add("group_server_seconds_total", "Time for which it had servers.",
              its.totals.server_time.count());
    group.add("group_wait_seconds_total", "Time that its served requests waited.",
              its.totals.wait_time.count());
    group.add("group_errors_total", "Errors that its statements got from servers.", its.errors);
    group.add("group_shed_total", "Requests that were shed for max_wait.", its.shed);
    group.add("group_warnings_total", "Requests that passed a limit of a class that only warns.",
              its.warnings);
  }
}

void add_database(const Subject& all, const MetricsSnapshot::Database& its) {
  const Subject database = all.with("database", its.name);
  database.add("database_server_connections", "Servers that count against max_db_connections.",
               its.servers);
  database.add_limit("database_max_server_connections", "max_db_connections.", its.max_servers);
  database.add("database_paused", "1 after PAUSE.", its.paused);
}

void add_host(const Subject& all, const MetricsSnapshot::Host& its) {
  const Subject host = all.with("host", its.name).with("port", its.port);
  host.add("host_server_connections", "Servers of all pools on the host.", its.servers);
  host.add_limit("host_max_server_connections", "Its budget by max_connections_percent.",
                 its.max_servers);
}

void add_member(const Subject& all, const MetricsSnapshot::Member& its) {
  const Subject host =
      all.with("database", its.entry).with("host", its.host.name).with("port", its.host.port);
  host.add("host_up", "1 if the host answered its last check.", its.up);
  host.add("host_primary", "1 if it is up and not a standby.", its.primary);
  host.add("host_active", "1 if it gets this database's work.", its.active);
  if (its.timeline != 0) host.add("host_timeline", "Its last known timeline.", its.timeline);
  if (its.lag)
    host.add("host_lag_seconds", "A standby's lag; 0 for a primary.", in_seconds(*its.lag));
}

void add_instance(const Subject& all, const MetricsSnapshot& its) {
  all.with("version", CISTERN_VERSION)
      .with("io_backend", its.io_backend)
      .add("build_info", "Always 1.", 1);
  all.add("ready", "1 when /readyz succeeds.", its.ready);
  all.add("workers", "Worker threads.", its.workers);
  all.add("clients", "Clients that count against max_client_conn.", its.clients);
  all.add_limit("max_clients", "max_client_conn.", its.max_clients);
  all.add("client_memory_bytes", "Memory that counts against max_client_memory.",
          its.client_memory);
  all.add_limit("max_client_memory_bytes", "max_client_memory.", its.max_client_memory);
  all.add("memory_disconnections_total", "Clients disconnected for max_client_memory.",
          its.dropped_for_memory);
  all.add("blocked_queries", "Fingerprints that BLOCK QUERY has blocked.", its.blocks);
  all.add("clients_logging_in", "Connections that have yet to authenticate.", its.logging_in);
  all.add("accepted_connections_total", "Connections accepted, with cancel requests and probes.",
          its.client_counts.accepted);
  all.add("closed_connections_total", "Accepted connections that have ended.",
          its.client_counts.closed);
  for (std::size_t i = 0; i < kLoginFailureNames.size(); ++i) {
    all.with("step", kLoginFailureNames[i])
        .add("client_login_failures_total", "Logins refused.", its.client_counts.failed_logins[i]);
  }
}

void add_files(const Subject& all, const MetricsSnapshot& its) {
  for (std::size_t i = 0; i < kReloadedNames.size(); ++i) {
    const Subject kind = all.with("what", kReloadedNames[i]);
    kind.add("reload_failures_total", "Reloads that failed.", its.reloads[i].failures);
    kind.add("reload_failing", "1 if the last reload failed.", its.reloads[i].failing);
  }
  for (const auto& [side, end] : its.certificates_end) {
    all.with("side", side)
        .add("certificate_expiry_timestamp_seconds", "When the certificate in use expires.", end);
  }
}

// Since Linux 6.2 the folder's size is their count. Listing it takes a microsecond for each client.
std::int64_t open_descriptors() {
  constexpr const char* kFolder = "/proc/self/fd";
  if (struct stat folder{}; stat(kFolder, &folder) == 0 && folder.st_size > 0)
    return folder.st_size;
  std::error_code error;
  return std::distance(std::filesystem::directory_iterator(kFolder, error), {});
}

// By the names that Prometheus's client libraries use. What /proc does not give is left out.
void add_process(MetricsWriter& writer) {
  writer.add("process_start_time_seconds", "When the process started.", {}, kProcessStart);
  writer.add("process_cpu_seconds_total", "CPU time of all threads.", {},
             static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  if (long pages = 0; std::ifstream("/proc/self/statm") >> pages >> pages) {
    writer.add("process_resident_memory_bytes", "Resident memory.", {}, pages * getpagesize());
  }
  if (const auto open = open_descriptors(); open > 0) {
    writer.add("process_open_fds", "Open descriptors.", {}, open);
  }
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) == 0) {
    writer.add("process_max_fds", "The limit on descriptors.", {}, limit.rlim_cur);
  }
}

}  // namespace

std::string write_metrics(const MetricsSnapshot& snapshot) {
  MetricsWriter writer;
  const Subject all{writer};
  add_instance(all, snapshot);
  add_files(all, snapshot);
  for (const MetricsSnapshot::Database& each : snapshot.databases) add_database(all, each);
  for (const MetricsSnapshot::Pool& each : snapshot.pools) add_pool(all, each);
  for (const GroupsOfPool& each : snapshot.groups) add_groups(all, each);
  for (const MetricsSnapshot::Host& each : snapshot.hosts) add_host(all, each);
  for (const MetricsSnapshot::Member& each : snapshot.members) add_member(all, each);
  add_process(writer);
  return writer.text();
}

}  // namespace cistern

#include "pooler/config/setting_table.h"

#include "pooler/config/entries.h"
#include "pooler/config/ldap_options.h"

// Each row is: name, type and field, default, help, and kRestart if RELOAD cannot change it.
// After a change, bring docs/reference/settings.md up to date:
//
//   CISTERN_UPDATE_DOCS=1 build/debug/tests/pooler_config_test

namespace cistern {
namespace setting_type {
namespace {

using S = Settings;
constexpr auto kRestart = SettingSpec::Change::Restart;

constexpr std::string_view kDefaultAuthQuery =
    "SELECT rolname, CASE WHEN rolvaliduntil < now() THEN NULL ELSE rolpassword END "
    "FROM pg_authid WHERE rolname=$1 AND rolcanlogin";
constexpr std::string_view kTlsProtocols[] = {"tlsv1.0", "tlsv1.1", "tlsv1.2", "tlsv1.3",
                                              "secure",  "default", "all",     "legacy"};
constexpr std::string_view kDheParameters[] = {"none", "auto", "legacy"};
constexpr std::string_view kSyslogFacilities[] = {"auth",   "authpriv", "daemon", "user",
                                                  "local0", "local1",   "local2", "local3",
                                                  "local4", "local5",   "local6", "local7"};

Keywords global_auth_types() {
  return keywords_of(AuthType{}).first(static_cast<std::size_t>(AuthType::Peer));
}

std::vector<SettingSpec> process_settings() {
  return {
      {"conffile", Path{&S::conffile}, "",
       "The file that RELOAD reads. It starts as the file named on the command line."},
      {"pidfile", Path{&S::pidfile}, "", "Where to write the process id. Daemon mode needs it.",
       kRestart},
      {"user", Name{&S::user}, "", "The Unix user to become after starting as root.", kRestart},
      {"workers", Integer{&S::workers, 0, 1024, "auto"}, "auto",
       "Worker threads. `auto` follows the CPU affinity and the cgroup's quota.", kRestart},
      {"io_backend", Keyword<IoBackend>{&S::io_backend}, "auto",
       "`auto` takes io_uring where the kernel allows it, and epoll elsewhere.", kRestart},
      {"busy_batching", Flag{&S::busy_batching}, "1",
       "While the CPUs have no time to spare, a worker waits up to 0.8 ms for several events "
       "instead of waking for each."},
      {"peer_id", Integer{&S::peer_id, 0, kMaxPeerId}, "0",
       "This process's number among its `[peers]`. 0 turns peering off."},
      {"peer_discovery", Name{&S::peer_discovery}, "",
       "A host name whose addresses are those of all instances. A cancel request for an unknown "
       "client goes to each, at `listen_port`."},
      {"drain_delay", Seconds{&S::drain_delay}, "0",
       "How long new clients are still taken after SIGTERM, while `/readyz` already fails."},
      {"drain_timeout", Seconds{&S::drain_timeout}, "0",
       "How long clients then have to leave. In its second half they are disconnected between "
       "transactions. 0 is unlimited."},
      {"service_name", Name{&S::service_name}, "", "No effect: it names a Windows service.",
       kRestart},
      {"job_name", Name{&S::job_name}, "pgbouncer", "No effect: it names a Windows service.",
       kRestart},
  };
}

std::vector<SettingSpec> listening_settings() {
  return {
      {"listen_addr", List{&S::listen_addr}, "",
       "Addresses or host names to accept TCP on; `*` is all. Empty means no TCP.", kRestart},
      {"listen_port", Integer{&S::listen_port, 0, 65535}, "6432",
       "The TCP port, which also names the Unix socket.", kRestart},
      {"listen_backlog", Integer{&S::listen_backlog, -1}, "128",
       "How many new connections the kernel may queue. -1 is the kernel's maximum.", kRestart},
      {"so_reuseport", Flag{&S::so_reuseport}, "0",
       "Lets several processes listen on one TCP port.", kRestart},
      {"unix_socket_dir", Path{&S::unix_socket_dir}, "/tmp",
       "The folder for our socket, and for servers with no `host`. `@` starts an abstract name; "
       "empty means no socket.",
       kRestart},
      {"unix_socket_mode", FileMode{&S::unix_socket_mode}, "0777", "The socket file's permissions.",
       kRestart},
      {"unix_socket_group", Name{&S::unix_socket_group}, "", "The socket file's group.", kRestart},
      {"metrics_listen", ListenAddress{&S::metrics_listen}, "",
       "Where to serve `/metrics`, `/healthz` and `/readyz` over HTTP. Empty serves none.",
       kRestart},
      {"proxy_protocol_networks", Networks{&S::proxy_protocol_networks}, "",
       "Addresses or CIDR networks of load balancers. Connections from them must start with a "
       "PROXY header, and no others may."},
  };
}

std::vector<SettingSpec> pooling_settings() {
  return {
      {"pool_mode", Keyword<PoolMode>{&S::pool_mode}, "session",
       "A server returns to the pool after each client session, transaction or statement."},
      {"max_client_conn", Integer{&S::max_client_conn}, "100", "Most clients at once."},
      {"default_pool_size", PoolSize{&S::default_pool_size}, "20",
       "Most servers for one database and user. `auto` finds the size that serves most."},
      {"min_pool_size", Integer{&S::min_pool_size}, "0",
       "Servers kept open for a pool that has a client or a forced user."},
      {"reserve_pool_size", Integer{&S::reserve_pool_size}, "0",
       "Extra servers allowed once a client has waited `reserve_pool_timeout`."},
      {"reserve_pool_timeout", Seconds{&S::reserve_pool_timeout}, "5",
       "How long a client waits before the reserve is used. 0 never uses it."},
      {"max_pinned_servers", Integer{&S::max_pinned_servers, 0, INT_MAX, "auto", -1}, "auto",
       "Most extra servers that a pool opens while pins hold its own and clients wait. `auto` is "
       "the pool's size."},
      {"max_db_connections", Limit{&S::max_db_connections}, "0",
       "Most servers for one database, over all users."},
      {"max_db_client_connections", Limit{&S::max_db_client_connections}, "0",
       "Most clients of one database."},
      {"max_user_connections", Limit{&S::max_user_connections}, "0",
       "Most servers for one user, over all databases."},
      {"max_user_client_connections", Limit{&S::max_user_client_connections}, "0",
       "Most clients of one user."},
      {"max_connections_percent", Integer{&S::max_connections_percent, 0, 100, "off"}, "off",
       "Most servers on one host, over all pools, as a share of its `max_connections`."},
      {"max_idle_connections_percent", Integer{&S::max_idle_connections_percent, 0, 100}, "100",
       "Most unused servers kept on one host, as a share of its `max_connections`."},
      {"max_idle_connections_delay", Seconds{&S::max_idle_connections_delay}, "300",
       "How long a server is idle before it counts as unused."},
      {"server_round_robin", Flag{&S::server_round_robin}, "0",
       "Takes the server that has been idle longest, instead of the one used last."},
      {"shared_pipelines", FlagOrAuto{&S::shared_pipelines}, "auto",
       "Sends short autocommit reads from several clients down one server connection: with `auto` "
       "when measurement shows that it helps, and with `1` whenever it is safe."},
  };
}

std::vector<SettingSpec> overload_settings() {
  return {
      {"fair_queueing", Flag{&S::fair_queueing}, "1",
       "A pool's applications share its servers fairly. Off serves those without a class in the "
       "order in which they ask."},
      {"max_client_memory", BytesOrAuto{&S::max_client_memory}, "auto",
       "Most memory for all clients' buffers and state together. `auto` is a third of what the "
       "process may use, and 0 is unlimited."},
      {"max_query_stats", Integer{&S::max_query_stats, 0, 1'000'000}, "2000",
       "Most rows in `SHOW QUERIES`. 0 keeps no statistics by query."},
  };
}

std::vector<SettingSpec> session_settings() {
  return {
      {"session_tracking", Flag{&S::session_tracking}, "1",
       "Session state follows its client in transaction and statement mode. Off behaves as "
       "PgBouncer does."},
      {"session_state_functions", List{&S::session_state_functions}, "",
       "Functions that keep state where no probe can find it. A client that calls one is pinned."},
      {"close_foreign_connections", Flag{&S::close_foreign_connections}, "1",
       "When a server changes clients, its `postgres_fdw` connections are closed."},
      {"max_session_state", Bytes{&S::max_session_state}, "16MB",
       "Most memory for one client's tracked state."},
      {"max_prepared_statements", Integer{&S::max_prepared_statements}, "200",
       "Named statements kept prepared on each server in transaction and statement mode. 0 turns "
       "that off, or with `session_tracking` keeps one."},
      {"track_extra_parameters", List{&S::track_extra_parameters}, "IntervalStyle",
       "More of the parameters that servers report, to follow their client.", kRestart},
      {"ignore_startup_parameters", List{&S::ignore_startup_parameters}, "",
       "Startup parameters to drop."},
      {"application_name_add_host", Flag{&S::application_name_add_host}, "0",
       "Adds the client's address and port to its `application_name` at login."},
      {"disable_pqexec", Flag{&S::disable_pqexec}, "0", "Refuses the simple query protocol.",
       kRestart},
      {"login_notify_message", Text{&S::login_notify_message}, "",
       "A notice sent to each client after login."},
      {"query_wait_notify", Seconds{&S::query_wait_notify}, "5",
       "A client that has waited this long for a server gets a notice. 0 sends none."},
  };
}

std::vector<SettingSpec> authentication_settings() {
  return {
      {"auth_type", Keyword<AuthType>{&S::auth_type, global_auth_types()}, "md5",
       "How clients prove who they are."},
      {"auth_file", Path{&S::auth_file}, "", "The list of users and their secrets."},
      {"auth_hba_file", Path{&S::auth_hba_file}, "", "The rules for `auth_type = hba`."},
      {"auth_ident_file", Path{&S::auth_ident_file}, "",
       "The user name maps that those rules refer to."},
      {"auth_user", Name{&S::auth_user}, "",
       "The user who runs `auth_query` for clients that are not in `auth_file`."},
      {"auth_query", Sql{{&S::auth_query}}, kDefaultAuthQuery,
       "Gives the name and secret of user `$1`."},
      {"auth_dbname", Name{&S::auth_dbname}, "",
       "The `[databases]` entry to run `auth_query` in. Empty means the client's own."},
      {"auth_ldap_options", Text{&S::auth_ldap_options, mask_ldap_password}, "",
       "The directory for `auth_type = ldap`, in the options of an HBA line."},
      {"scram_iterations", Integer{&S::scram_iterations, 1}, "4096",
       "PBKDF2 rounds when a client is checked by SCRAM against a plain password."},
      {"server_channel_binding", Keyword<ChannelBinding>{&S::server_channel_binding}, "prefer",
       "Whether SCRAM logins to servers are bound to the TLS connection."},
      {"password_command", Command{&S::password_command}, "",
       "A program that prints the password for a server login."},
      {"password_command_lifetime", Seconds{&S::password_command_lifetime}, "600",
       "How long its answer is used. 0 runs it for every login."},
      {"password_command_timeout", Seconds{&S::password_command_timeout}, "10",
       "Time allowed for it to answer. 0 is unlimited."},
      {"admin_users", List{&S::admin_users}, "", "Users who may run every console command."},
      {"stats_users", List{&S::stats_users}, "", "Users who may run the console's SHOW commands."},
  };
}

std::vector<SettingSpec> logging_settings() {
  return {
      {"logfile", Path{&S::logfile}, "", "A file to log to, reopened when it has been moved."},
      {"log_format", Keyword<LogFormat>{&S::log_format}, "text",
       "PgBouncer's lines, or one JSON object a line."},
      {"syslog", Flag{&S::syslog}, "0", "Logs to syslog."},
      {"syslog_ident", Name{&S::syslog_ident}, "pgbouncer", "The program name in syslog."},
      {"syslog_facility", Name{&S::syslog_facility, kSyslogFacilities}, "daemon",
       "The syslog facility."},
      {"log_connections", Flag{&S::log_connections}, "1", "Logs each login."},
      {"log_disconnections", Flag{&S::log_disconnections}, "1",
       "Logs each disconnection, with its reason."},
      {"log_pooler_errors", Flag{&S::log_pooler_errors}, "1",
       "Logs the errors that the pooler sends to clients."},
      {"log_stats", Flag{&S::log_stats}, "1", "Logs a line of statistics every `stats_period`."},
      {"stats_period", Seconds{&S::stats_period}, "60",
       "How often averages are brought up to date."},
      {"stats_login_counts", Flag{&S::stats_login_counts}, "1",
       "Off leaves the `client_login_count` columns out of `SHOW STATS`, for tools made for "
       "PgBouncer 1.25."},
      {"verbose", Integer{&S::verbose}, "0", "Logs more detail, as each `-v` does."},
  };
}

std::vector<SettingSpec> server_settings() {
  return {
      {"server_reset_query", Sql{{&S::server_reset_query}}, "DISCARD ALL",
       "Run when a server leaves a client in session mode."},
      {"server_reset_query_always", Flag{&S::server_reset_query_always}, "0",
       "Runs `server_reset_query` in every pool mode."},
      {"server_check_delay", Seconds{&S::server_check_delay}, "30",
       "A server idle for longer is checked before use. 0 always checks."},
      {"server_check_query", Sql{{&S::server_check_query}}, "<empty>",
       "The check. `<empty>` sends an empty query; no text at all turns checks off."},
      {"server_fast_close", Flag{&S::server_fast_close}, "0",
       "In session mode, closes an outdated server and its client as soon as no transaction is "
       "open."},
      {"server_lifetime", Seconds{&S::server_lifetime}, "3600",
       "An unused server older than this is closed. 0 closes each after one use."},
      {"server_idle_timeout", Seconds{&S::server_idle_timeout}, "600",
       "A server idle this long is closed. 0 keeps it."},
      {"server_connect_timeout", Seconds{&S::server_connect_timeout}, "15",
       "Time allowed to connect and log in to a server."},
      {"server_login_retry", Seconds{&S::server_login_retry}, "15",
       "The pause after a failed attempt to connect or log in."},
  };
}

std::vector<SettingSpec> failover_settings() {
  return {
      {"host_check_user", Name{&S::host_check_user}, "",
       "The user who asks hosts for their role. Empty takes the user of one of the pools."},
      {"host_check_interval", Seconds{&S::host_check_interval}, "0.2",
       "How often the hosts of a database with `target_session_attrs` are asked."},
      {"host_check_timeout", Seconds{&S::host_check_timeout}, "3",
       "A host that does not answer in this time is down. 0 is unlimited."},
      {"max_replica_lag", Seconds{&S::max_replica_lag}, "0",
       "A replica that is further behind gets no work. 0 allows any lag."},
      {"read_consistency", Keyword<ReadConsistency>{&S::read_consistency}, "strong",
       "Which commits a read on a standby must see, with `read_from=standbys`: `strong`, "
       "`instance` or `eventual`."},
      {"max_standby_wait", Seconds{&S::max_standby_wait}, "0.05",
       "How long such a read waits for a standby to catch up, before it goes to the writer."},
      {"server_restart_wait", Seconds{&S::server_restart_wait}, "120",
       "How long clients wait for a working server that has gone down, before "
       "`server_login_retry` refuses them. 0 refuses them at once."},
  };
}

std::vector<SettingSpec> timeout_settings() {
  return {
      {"client_login_timeout", Seconds{&S::client_login_timeout}, "60",
       "Time allowed for a client to log in."},
      {"client_idle_timeout", Seconds{&S::client_idle_timeout}, "0",
       "Disconnects a client that is idle this long."},
      {"query_timeout", Seconds{&S::query_timeout}, "0", "Ends a query that runs this long."},
      {"query_wait_timeout", Seconds{&S::query_wait_timeout}, "120",
       "Disconnects a client that waits this long for a server."},
      {"cancel_wait_timeout", Seconds{&S::cancel_wait_timeout}, "10",
       "Drops a cancel request that cannot be forwarded in this time."},
      {"idle_transaction_timeout", Seconds{&S::idle_transaction_timeout}, "0",
       "Disconnects a client that is idle this long in a transaction."},
      {"transaction_timeout", Seconds{&S::transaction_timeout}, "0",
       "Disconnects a client whose transaction lasts this long."},
      {"suspend_timeout", Seconds{&S::suspend_timeout}, "10",
       "How long SUSPEND waits for a connection to drain before dropping it."},
      {"autodb_idle_timeout", Seconds{&S::autodb_idle_timeout}, "3600",
       "Forgets a database made from `*`, and its statistics, when unused this long."},
      {"pool_idle_timeout", Seconds{&S::pool_idle_timeout}, "0",
       "Forgets a pool, and its statistics, when empty this long."},
  };
}

std::vector<SettingSpec> dns_settings() {
  return {
      {"dns_max_ttl", Seconds{&S::dns_max_ttl}, "15",
       "How long an answer is kept, whatever its own TTL."},
      {"dns_nxdomain_ttl", Seconds{&S::dns_nxdomain_ttl}, "15",
       "How long a failed lookup is kept."},
      {"dns_zone_check_period", Seconds{&S::dns_zone_check_period}, "0",
       "How often to look for a new zone serial, which refreshes the zone's hosts. 0 never looks."},
      {"resolv_conf", Path{&S::resolv_conf}, "", "A `resolv.conf` to use instead of the system's.",
       kRestart},
  };
}

std::vector<SettingSpec> tls_settings() {
  return {
      {"client_tls_sslmode", Keyword<SslMode>{&S::client_tls_sslmode}, "disable",
       "TLS from clients. Both `verify` modes demand a valid client certificate."},
      {"client_tls_key_file", Path{&S::client_tls_key_file}, "", "Our private key, for clients."},
      {"client_tls_cert_file", Path{&S::client_tls_cert_file}, "", "Our certificate, for clients."},
      {"client_tls_ca_file", Path{&S::client_tls_ca_file}, "",
       "The authorities that sign clients' certificates."},
      {"client_tls_protocols", List{&S::client_tls_protocols, kTlsProtocols}, "secure",
       "Versions allowed from clients. `secure` is 1.2 and 1.3."},
      {"client_tls_ciphers", Name{&S::client_tls_ciphers}, "default",
       "Ciphers for clients up to TLS 1.2, in OpenSSL's syntax."},
      {"client_tls13_ciphers", Name{&S::client_tls13_ciphers}, "",
       "Cipher suites for clients on TLS 1.3."},
      {"client_tls_ecdhcurve", Name{&S::client_tls_ecdhcurve}, "auto",
       "The groups for key exchange: `auto` (the system's choice), `none` or a group's name."},
      {"client_tls_dheparams", Name{&S::client_tls_dheparams, kDheParameters}, "auto",
       "Parameters for DHE key exchange."},
      {"server_tls_sslmode", Keyword<SslMode>{&S::server_tls_sslmode}, "prefer",
       "TLS to servers. `verify-ca` checks the certificate, and `verify-full` its host name too."},
      {"server_tls_key_file", Path{&S::server_tls_key_file}, "", "Our private key, for servers."},
      {"server_tls_cert_file", Path{&S::server_tls_cert_file}, "", "Our certificate, for servers."},
      {"server_tls_ca_file", Path{&S::server_tls_ca_file}, "",
       "The authorities that sign servers' certificates."},
      {"server_tls_protocols", List{&S::server_tls_protocols, kTlsProtocols}, "secure",
       "Versions allowed to servers. `secure` is 1.2 and 1.3."},
      {"server_tls_ciphers", Name{&S::server_tls_ciphers}, "default",
       "Ciphers for servers up to TLS 1.2, in OpenSSL's syntax."},
      {"server_tls13_ciphers", Name{&S::server_tls13_ciphers}, "",
       "Cipher suites for servers on TLS 1.3."},
  };
}

std::vector<SettingSpec> socket_settings() {
  return {
      {"pkt_buf", Integer{&S::pkt_buf}, "4096",
       "No effect: buffers are borrowed only while bytes are in flight.", kRestart},
      {"max_packet_size", Bytes{&S::max_packet_size}, "2147483647",
       "The largest protocol message let through."},
      {"sbuf_loopcnt", Integer{&S::sbuf_loopcnt}, "5",
       "No effect: it tunes PgBouncer's event loop."},
      {"tcp_defer_accept", Flag{&S::tcp_defer_accept}, "1",
       "Accepts a connection only once it has sent something (`TCP_DEFER_ACCEPT`)."},
      {"tcp_socket_buffer", Integer{&S::tcp_socket_buffer}, "0",
       "The kernel's send and receive buffers, in bytes. 0 leaves the system's."},
      {"tcp_keepalive", Flag{&S::tcp_keepalive}, "1", "Turns TCP keepalive on."},
      {"tcp_keepcnt", Integer{&S::tcp_keepcnt}, "0",
       "Unanswered probes before a connection is dropped. 0 leaves the system's."},
      {"tcp_keepidle", Integer{&S::tcp_keepidle}, "0",
       "Idle seconds before the first probe. 0 leaves the system's."},
      {"tcp_keepintvl", Integer{&S::tcp_keepintvl}, "0",
       "Seconds between probes. 0 leaves the system's."},
      {"tcp_user_timeout", Integer{&S::tcp_user_timeout}, "0",
       "Milliseconds that sent data may go unacknowledged. 0 leaves the system's."},
  };
}

}  // namespace
}  // namespace setting_type

std::span<const SettingGroup> setting_groups() {
  using namespace setting_type;
  static const SettingGroup groups[] = {
      {"Process", process_settings()},   {"Listening", listening_settings()},
      {"Pooling", pooling_settings()},   {"Overload", overload_settings()},
      {"Sessions", session_settings()},  {"Authentication", authentication_settings()},
      {"Logging", logging_settings()},   {"Server connections", server_settings()},
      {"Failover", failover_settings()}, {"Timeouts (0 turns one off)", timeout_settings()},
      {"DNS", dns_settings()},           {"TLS", tls_settings()},
      {"Sockets", socket_settings()},
  };
  return groups;
}

}  // namespace cistern

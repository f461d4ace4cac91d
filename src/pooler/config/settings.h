#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "pooler/config/keywords.h"
#include "pooler/config/network.h"

namespace cistern {

// The [pgbouncer] section. An empty string or list means "not set".
//
// To add a setting, add a field here and a row to setting_table.cpp, which holds its default and
// says what it means.
struct Settings {
  using List = std::vector<std::string>;

  Settings();  // every setting at its default
  bool operator==(const Settings&) const = default;

  // For what is planned by the default size of a pool, where that may be `auto`.
  int nominal_pool_size() const {
    return default_pool_size == kAutoPoolSize ? kFirstAutoSize : default_pool_size;
  }

  // Process
  std::string conffile;
  std::string pidfile;
  std::string user;
  int workers{};  // 0 is auto
  IoBackend io_backend{};
  bool busy_batching{};
  int peer_id{};
  std::string peer_discovery;
  Duration drain_delay{};
  Duration drain_timeout{};  // 0 is unlimited
  std::string service_name;
  std::string job_name;

  // Listening
  List listen_addr;
  int listen_port{};
  int listen_backlog{};
  bool so_reuseport{};
  std::string unix_socket_dir;
  int unix_socket_mode{};
  std::string unix_socket_group;
  std::string metrics_listen;  // empty, or what HostAndPort::parse() accepts
  std::vector<Network> proxy_protocol_networks;

  // Pooling. A pool size or a max_ limit of 0 is unlimited.
  PoolMode pool_mode{};
  int max_client_conn{};
  int default_pool_size{};  // or kAutoPoolSize
  int min_pool_size{};
  int reserve_pool_size{};
  Duration reserve_pool_timeout{};
  int max_pinned_servers{};  // 0 is none, and -1 the pool's size
  int max_db_connections{};
  int max_db_client_connections{};
  int max_user_connections{};
  int max_user_client_connections{};
  int max_connections_percent{};  // 0 is off
  int max_idle_connections_percent{};
  Duration max_idle_connections_delay{};
  bool server_round_robin{};
  Tristate shared_pipelines{};

  // Overload
  bool fair_queueing{};
  std::optional<std::size_t> max_client_memory;  // nothing is auto, and 0 unlimited
  int max_query_stats{};

  // Sessions
  bool session_tracking{};
  List session_state_functions;
  bool close_foreign_connections{};
  std::size_t max_session_state{};
  int max_prepared_statements{};
  List track_extra_parameters;
  List ignore_startup_parameters;
  bool application_name_add_host{};
  bool disable_pqexec{};
  std::string login_notify_message;
  Duration query_wait_notify{};

  // Authentication
  AuthType auth_type{};
  std::string auth_file;
  std::string auth_hba_file;
  std::string auth_ident_file;
  std::string auth_user;
  std::string auth_query;
  std::string auth_dbname;
  std::string auth_ldap_options;  // parsed into Config::ldap
  int scram_iterations{};
  ChannelBinding server_channel_binding{};
  std::string password_command;
  Duration password_command_lifetime{};
  Duration password_command_timeout{};
  List admin_users;
  List stats_users;

  // Logging
  std::string logfile;
  LogFormat log_format{};
  bool syslog{};
  std::string syslog_ident;
  std::string syslog_facility;  // auth, authpriv, daemon, user or local0 to local7
  bool log_connections{};
  bool log_disconnections{};
  bool log_pooler_errors{};
  bool log_stats{};
  Duration stats_period{};
  bool stats_login_counts{};
  int verbose{};

  // Server connections
  std::string server_reset_query;
  bool server_reset_query_always{};
  Duration server_check_delay{};
  std::string server_check_query;  // "" is no check; "<empty>" is an empty query
  bool server_fast_close{};
  Duration server_lifetime{};
  Duration server_idle_timeout{};
  Duration server_connect_timeout{};
  Duration server_login_retry{};

  // Failover
  std::string host_check_user;
  Duration host_check_interval{};
  Duration host_check_timeout{};
  Duration max_replica_lag{};  // 0 allows any
  ReadConsistency read_consistency{};
  Duration max_standby_wait{};
  Duration server_restart_wait{};

  // Timeouts. 0 turns one off.
  Duration client_login_timeout{};
  Duration client_idle_timeout{};
  Duration query_timeout{};
  Duration query_wait_timeout{};
  Duration cancel_wait_timeout{};
  Duration idle_transaction_timeout{};
  Duration transaction_timeout{};
  Duration suspend_timeout{};
  Duration autodb_idle_timeout{};
  Duration pool_idle_timeout{};

  // DNS
  Duration dns_max_ttl{};
  Duration dns_nxdomain_ttl{};
  Duration dns_zone_check_period{};
  std::string resolv_conf;

  // TLS. Protocols are checked and in lower case: tlsv1.0 to tlsv1.3, all, legacy, secure, default.
  // Ciphers and curves are as written, for the TLS library to judge.
  SslMode client_tls_sslmode{};
  std::string client_tls_key_file;
  std::string client_tls_cert_file;
  std::string client_tls_ca_file;
  List client_tls_protocols;
  std::string client_tls_ciphers;
  std::string client_tls13_ciphers;
  std::string client_tls_ecdhcurve;
  std::string client_tls_dheparams;  // none, auto or legacy
  SslMode server_tls_sslmode{};
  std::string server_tls_key_file;
  std::string server_tls_cert_file;
  std::string server_tls_ca_file;
  List server_tls_protocols;
  std::string server_tls_ciphers;
  std::string server_tls13_ciphers;

  // Sockets
  int pkt_buf{};
  std::size_t max_packet_size{};
  int sbuf_loopcnt{};
  bool tcp_defer_accept{};
  int tcp_socket_buffer{};
  bool tcp_keepalive{};
  int tcp_keepcnt{};
  int tcp_keepidle{};      // seconds
  int tcp_keepintvl{};     // seconds
  int tcp_user_timeout{};  // milliseconds
};

// One row of SHOW CONFIG.
struct SettingRow {
  std::string_view key;
  std::string value;  // with any password masked
  std::string_view default_value;
  bool changeable;  // without a restart
};

// Every setting, sorted by key.
std::vector<SettingRow> show_settings(const Settings& settings);

}  // namespace cistern
